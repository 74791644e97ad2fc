"""The live dashboard of `rlnb.train`, and its replacement by a picture."""

import html
import threading
import traceback
from dataclasses import asdict
from typing import Any

import ipywidgets
from IPython.display import display

from rlnb.notebook.dashboard import sliders
from rlnb.notebook.dashboard.history_sync import Feed
from rlnb.notebook.dashboard.panels import changes, other_panels, panel_rows
from rlnb.notebook.dashboard.preview import Preview
from rlnb.notebook.dashboard.status import status
from rlnb.notebook.palette import WIDTH_PIXELS
from rlnb.notebook.refresh_timer import Ticker
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import Commanded, picture_output, synced
from rlnb.training.run import Run

CLOCK_POINTS = 100


class Charts(Commanded):
    """Holds every metric, since the browser cannot ask a busy kernel for one. `_choices` is the browser's own."""

    _esm, _css = load_js(__file__), load_css(__file__)
    _status, _panels, _base, _tail = synced(), synced(), synced(), synced()
    _clip, _knobs, _choices = synced(), synced(), synced()

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self._feed = run, Feed(run.model.history)
        self._refreshing = threading.Lock()
        self._clock, self._clock_gap = [(run._first_step, 0.0)], 0.0

    def refresh(self) -> float:
        """Returns the seconds until the next is due: the longer the curve, the less one refresh moves it."""
        with self._refreshing, self.hold_sync():
            run, model = self._run, self._run.model
            rows = panel_rows(model)
            usual, others = [panel for row in rows for panel in row], other_panels(model, rows)
            widths: dict[str, int] = {}
            for line in (line for panel in usual + others for line in panel.lines):
                widths[line.name] = max(widths.get(line.name, 0), line.column + 1)
            steps, _, seconds = run._progress()
            self._panels = {"usual": list(map(asdict, usual)), "others": list(map(asdict, others))}
            for name, value in self._feed.changes(widths).items():
                setattr(self, f"_{name}", value)
            self._status = status(run) | {
                "clock": self._clocked(steps, seconds),
                "episodes": model.history._count("episode/return"),
                "changes": changes(model.history),
            }
            # No click reaches a kernel that is busy with a cell, so a blocking run shows no buttons or sliders.
            if run._background:
                self._knobs = {"sliders": sliders.describe(model)}
        return min(max(seconds / 30, 0.25), 1.0)

    def show_clip(self, clip: dict[str, Any]) -> None:
        with self._refreshing:
            self._clip = clip

    def _clocked(self, steps: int, seconds: float) -> list[tuple[int, float]]:
        """Pairs of steps and seconds, evenly spread over this run, by which the browser turns one into the other."""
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

    def _do_turn(self, name: str, value: float) -> None:
        if self._run._outcome is None:
            sliders.turn(self._run.model, name, value)
            self.refresh()


class Dashboard:
    def __init__(self, model: Any, preview_env: Any) -> None:
        self._ticker: Ticker | None = None
        self._preview = None if preview_env is False else Preview(model, preview_env)

    def open(self, run: Run) -> None:
        self._charts = Charts(run)
        self._box = ipywidgets.VBox([self._charts])
        self._charts.refresh()
        if self._preview is not None:
            self._preview.start(self._charts.show_clip)
        bundle = self._box._repr_mimebundle_() | {
            "text/plain": "The live dashboard of rlnb.train. It needs a running kernel."
        }
        self._output: Any = display(bundle, raw=True, display_id=True)
        self._ticker = Ticker(self._charts.refresh, slowest=1.0)

    def close(self, run: Run) -> None:
        if self._preview is not None:
            self._preview.close()
        if self._ticker is None:
            return
        self._ticker.stop()
        self._charts.refresh()
        still, page = _last_picture(run)
        self._output.update(raw=True, **still)
        # A page that has been reloaded no longer knows the display's id, so the widget shows the picture too.
        self._box.children = [ipywidgets.HTML(page)]
        self._charts.close()
        self._charts.layout.close()


class StillDashboard:
    """Only the picture at the end, for a notebook that nobody watches."""

    _output: Any = None

    def open(self, run: Run) -> None:
        self._output = display({"text/plain": f"Training {status(run)['title']}."}, raw=True, display_id=True)

    def close(self, run: Run) -> None:
        if self._output is not None:
            self._output.update(raw=True, **_last_picture(run)[0])


def _last_picture(run: Run) -> tuple[dict[str, Any], str]:
    """As an output, and as HTML."""
    # Imported only now, so that the dashboard appears without waiting for matplotlib.
    from rlnb.notebook.dashboard.picture import draw_run

    now = status(run)
    text = f"{now['title']}, {now['state']}: {now['facts']}"
    still = picture_output(draw_run(now, panel_rows(run.model), run.model.history), text)
    source = f"data:image/png;base64,{still['obj']['image/png']}"
    page = f'<img width="{WIDTH_PIXELS}" alt="{html.escape(text)}" src="{source}">'
    # A blocking run raises its error in its cell. A background one has no other place to show it.
    if run.state == "failed" and run._background and run._error is not None:
        report = "".join(traceback.format_exception(run._error))
        page = _failure_html(run._error, report) + page
        still["obj"] |= {"text/plain": f"{text}\n{report}", "text/html": page}
    return still, page


def _failure_html(error: BaseException, report: str) -> str:
    headline = html.escape(f"Training failed. {type(error).__name__}: {error}")
    return (
        f'<p role="alert" style="color: var(--jp-error-color1, #b00020)"><b>{headline}</b></p>'
        f"<details><summary>Traceback</summary><pre>{html.escape(report)}</pre></details>"
    )
