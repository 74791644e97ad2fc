"""The live dashboard of `rlnb.train`, which a picture replaces when the run ends."""

import html
import threading
import traceback
from dataclasses import asdict
from typing import Any

from rlnb.interrupts import deferring_interrupts
from rlnb.notebook.dashboard import sliders
from rlnb.notebook.dashboard.history_sync import HistorySync
from rlnb.notebook.dashboard.panels import changes, other_panels, panel_rows
from rlnb.notebook.dashboard.preview import Preview
from rlnb.notebook.dashboard.status import RecentSpeed, advice, status
from rlnb.notebook.formatting import summary
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import CommandWidget, picture_html, picture_output, synced
from rlnb.notebook.widgets.live_output import LiveOutput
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
        self._refreshing, self._speed = threading.Lock(), RecentSpeed(run)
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
            self._status = status(run, self._speed.measure()) | {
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
        self._widget.refresh()
        if self._preview is not None:
            self._preview.start(self._widget.show_clip)
        self._output = self._widget._display_live("The live dashboard of rlnb.train. It needs a running kernel.")
        self._output.report_progress(lambda: summary(self._widget._status))
        self._timer = RefreshTimer(self._widget.refresh, max_seconds=1.0)

    def close(self, run: Run) -> None:
        try:
            with deferring_interrupts():
                if self._preview is not None:
                    self._preview.stop()
                if self._timer is not None:
                    self._timer.stop()
                    self._widget.refresh()
                    self._output.replace(**_final_picture(run))
                    self._widget.close()
                    self._widget.layout.close()
        finally:
            # This waits for the user's env, so it must stay open to an interrupt.
            if self._preview is not None:
                self._preview.close()


class StaticDashboard:
    """The display for static mode, which shows only the final picture."""

    _output: LiveOutput | None = None

    def open(self, run: Run) -> None:
        self._output = LiveOutput({"text/plain": f"Training {status(run)['title']}."})

    def close(self, run: Run) -> None:
        if self._output is not None:
            with deferring_interrupts():
                self._output.replace(**_final_picture(run))


def _final_picture(run: Run) -> dict[str, Any]:
    """The final picture, as keyword arguments of `display`."""
    # Imported late, so that the dashboard appears without waiting for matplotlib.
    from rlnb.notebook.dashboard.picture import draw_run

    now = status(run) | {"advice": advice(run)}
    png, text = draw_run(now, panel_rows(run.model), run.model.history), f"{summary(now)}\n{now['advice']}".strip()
    static_output = picture_output(png, text)
    # A blocking run raises its error in its cell. A background run can only show it here.
    if run.state == "failed" and run._background and run._error is not None:
        report = "".join(traceback.format_exception(run._error))
        page = _failure_html(run._error, report) + picture_html(png, text)
        static_output["obj"] |= {"text/plain": f"{text}\n{report}", "text/html": page}
    return static_output


def _failure_html(error: BaseException, report: str) -> str:
    headline = html.escape(f"Training failed. {type(error).__name__}: {error}")
    return (
        f'<p role="alert" style="color: var(--jp-error-color1, #b00020)"><b>{headline}</b></p>'
        f"<details><summary>Traceback</summary><pre>{html.escape(report)}</pre></details>"
    )
