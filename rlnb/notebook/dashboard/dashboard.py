"""The live dashboard of `rlnb.train`, which a picture replaces when the run ends."""

import html
import threading
import traceback
from dataclasses import asdict
from typing import Any

import ipywidgets
from IPython.display import display

from rlnb.notebook.dashboard import sliders
from rlnb.notebook.dashboard.history_sync import HistorySync
from rlnb.notebook.dashboard.panels import changes, other_panels, panel_rows
from rlnb.notebook.dashboard.preview import Preview
from rlnb.notebook.dashboard.status import status
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import CommandWidget, picture_html, picture_output, synced
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.run import Run

CLOCK_POINTS = 100


class DashboardWidget(CommandWidget):
    """Sends every metric, because the browser cannot request one while the kernel is busy training.

    Only the browser writes `_choices`: the selected charts, x axis and smoothing.
    """

    _esm, _css = load_js(__file__), load_css(__file__)
    _status, _panels, _base, _tail = synced(), synced(), synced(), synced()
    _clip, _sliders, _choices = synced(), synced(), synced()

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self._history_sync = run, HistorySync(run.model.history)
        self._refreshing = threading.Lock()
        self._clock, self._clock_gap = [(run._first_step, 0.0)], 0.0

    def refresh(self) -> float:
        """Send the latest state, and return the seconds until the next refresh. Longer runs refresh less often."""
        with self._refreshing, self.hold_sync():
            run, model = self._run, self._run.model
            rows = panel_rows(model)
            usual, others = [panel for row in rows for panel in row], other_panels(model, rows)
            widths: dict[str, int] = {}
            for line in (line for panel in usual + others for line in panel.lines):
                widths[line.name] = max(widths.get(line.name, 0), line.column + 1)
            steps, _, seconds = run._progress()
            self._panels = {"usual": list(map(asdict, usual)), "others": list(map(asdict, others))}
            for name, value in self._history_sync.changes(widths).items():
                setattr(self, f"_{name}", value)
            self._status = status(run) | {
                "clock": self._sample_clock(steps, seconds),
                "episodes": model.history._count("episode/return"),
                "changes": changes(model.history),
            }
            # A kernel that is running a cell receives no clicks, so a blocking run has no buttons or sliders.
            if run._background:
                self._sliders = {"sliders": sliders.describe(model)}
        return min(max(seconds / 30, 0.25), 1.0)

    def show_clip(self, clip: dict[str, Any]) -> None:
        with self._refreshing:
            self._clip = clip

    def _sample_clock(self, steps: int, seconds: float) -> list[tuple[int, float]]:
        """(steps, seconds) pairs spread evenly over this run, which the browser interpolates for a time axis."""
        if seconds > self._clock[-1][1] + self._clock_gap:
            self._clock.append((steps, seconds))
        if len(self._clock) > CLOCK_POINTS:
            self._clock, self._clock_gap = self._clock[::2], 2 * seconds / CLOCK_POINTS
        return [*self._clock, (steps, seconds)]

    def _do_press(self, button: str) -> None:
        if self._run._outcome is None:
            {"Pause": self._run.pause, "Resume": self._run.resume, "Stop": self._run.stop}[button]()
        if self._run._outcome is None:
            self.refresh()

    def _do_set_hyperparameter(self, name: str, value: float) -> None:
        if self._run._outcome is None:
            sliders.set_hyperparameter(self._run.model, name, value)
            self.refresh()


class Dashboard:
    """The display for a notebook: the live widget during the run, and a picture afterwards."""

    def __init__(self, model: BaseAlgorithm, preview_env: Any) -> None:
        self._timer: RefreshTimer | None = None
        self._preview = None if preview_env is False else Preview(model, preview_env)

    def open(self, run: Run) -> None:
        self._widget = DashboardWidget(run)
        self._box = ipywidgets.VBox([self._widget])
        self._widget.refresh()
        if self._preview is not None:
            self._preview.start(self._widget.show_clip)
        bundle = self._box._repr_mimebundle_() | {
            "text/plain": "The live dashboard of rlnb.train. It needs a running kernel."
        }
        self._output: Any = display(bundle, raw=True, display_id=True)
        self._timer = RefreshTimer(self._widget.refresh, max_seconds=1.0)

    def close(self, run: Run) -> None:
        if self._preview is not None:
            self._preview.close()
        if self._timer is None:
            return
        self._timer.stop()
        self._widget.refresh()
        static_output, page = _final_picture(run)
        self._output.update(raw=True, **static_output)
        # After a page reload the display id no longer works, so the widget shows the picture too.
        self._box.children = [ipywidgets.HTML(page)]
        self._widget.close()
        self._widget.layout.close()


class StaticDashboard:
    """The display for static mode, which shows only the final picture."""

    _output: Any = None

    def open(self, run: Run) -> None:
        self._output = display({"text/plain": f"Training {status(run)['title']}."}, raw=True, display_id=True)

    def close(self, run: Run) -> None:
        if self._output is not None:
            self._output.update(raw=True, **_final_picture(run)[0])


def _final_picture(run: Run) -> tuple[dict[str, Any], str]:
    """The final picture, as keyword arguments of `display` and as HTML."""
    # Imported late, so that the dashboard appears without waiting for matplotlib.
    from rlnb.notebook.dashboard.picture import draw_run

    now = status(run)
    text = f"{now['title']}, {now['state']}: {now['facts']}"
    png = draw_run(now, panel_rows(run.model), run.model.history)
    static_output, page = picture_output(png, text), picture_html(png, text)
    # A blocking run raises its error in its cell. A background run can only show it here.
    if run.state == "failed" and run._background and run._error is not None:
        report = "".join(traceback.format_exception(run._error))
        page = _failure_html(run._error, report) + page
        static_output["obj"] |= {"text/plain": f"{text}\n{report}", "text/html": page}
    return static_output, page


def _failure_html(error: BaseException, report: str) -> str:
    headline = html.escape(f"Training failed. {type(error).__name__}: {error}")
    return (
        f'<p role="alert" style="color: var(--jp-error-color1, #b00020)"><b>{headline}</b></p>'
        f"<details><summary>Traceback</summary><pre>{html.escape(report)}</pre></details>"
    )
