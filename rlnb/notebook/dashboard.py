"""The live dashboard of `rlnb.train`, and its replacement by a picture."""

import base64
import html
import threading
import traceback
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import display

from rlnb.notebook.feed import Feed
from rlnb.notebook.picture import WIDTH_PIXELS, draw_run
from rlnb.notebook.summary import panel_rows, status
from rlnb.notebook.ticker import Ticker
from rlnb.training.run import Run


@cache
def _static(*names: str) -> str:
    return "\n".join((Path(__file__).with_name("static") / name).read_text(encoding="utf-8") for name in names)


class Charts(anywidget.AnyWidget):
    _esm = _static("vendor/uPlot.iife.min.js", "dashboard.js")
    _css = _static("vendor/uPlot.min.css", "dashboard.css")
    status = traitlets.Dict().tag(sync=True)
    rows: Any = traitlets.List().tag(sync=True)
    base = traitlets.Dict().tag(sync=True)
    tail = traitlets.Dict().tag(sync=True)


class Dashboard:
    def __init__(self) -> None:
        self._ticker: Ticker | None = None
        self._refreshing = threading.Lock()

    def open(self, run: Run) -> None:
        self._run, self._feed, self._charts = run, Feed(run.model.history), Charts()
        # No click reaches a kernel that is busy with a cell, so a blocking run shows no buttons.
        actions = {"Pause": run.pause, "Resume": run.resume, "Stop": run.stop} if run._background else {}
        self._buttons = {label: self._button(label, action) for label, action in actions.items()}
        controls = ipywidgets.HBox(list(self._buttons.values()))
        self._box = ipywidgets.VBox([controls, self._charts])
        self._live_parts = [controls, self._charts, *self._buttons.values()]
        self._refresh()
        bundle = self._box._repr_mimebundle_() | {
            "text/plain": "The live dashboard of rlnb.train. It needs a running kernel."
        }
        self._output: Any = display(bundle, raw=True, display_id=True)
        self._ticker = Ticker(self._refresh)

    def _button(self, label: str, action: Any) -> Any:
        def on_click(_: Any) -> None:
            if self._run._outcome is None:
                action()
            if self._run._outcome is None:
                self._refresh()

        button = ipywidgets.Button(description=label, layout={"width": "90px"})
        button.on_click(on_click)
        return button

    def _refresh(self) -> None:
        with self._refreshing:
            now, rows = status(self._run), panel_rows(self._run.model)
            widths: dict[str, int] = {}
            for line in (line for row in rows for panel in row for line in panel.lines):
                widths[line.name] = max(widths.get(line.name, 0), line.column + 1)
            traits = {"status": now, "rows": [[asdict(panel) for panel in row] for row in rows]}
            with self._charts.hold_sync():
                for name, value in (traits | self._feed.changes(widths)).items():
                    setattr(self._charts, name, value)
            if self._buttons:
                self._buttons["Pause"].disabled = now["state"] != "running"
                self._buttons["Resume"].disabled = now["state"] != "paused"

    def close(self, run: Run) -> None:
        if self._ticker is None:
            return
        self._ticker.stop()
        self._refresh()
        now = status(run)
        text = f"{now['title']}, {now['state']}: {now['facts']}"
        png = base64.b64encode(draw_run(now, panel_rows(run.model), run.model.history)).decode()
        bundle = {"image/png": png, "text/plain": text}
        page = f'<img width="{WIDTH_PIXELS}" alt="{html.escape(text)}" src="data:image/png;base64,{png}">'
        # A blocking run raises its error in its cell. A background one has no other place to show it.
        if run.state == "failed" and run._background and run._error is not None:
            report = "".join(traceback.format_exception(run._error))
            page = _failure_html(run._error, report) + page
            bundle |= {"text/plain": f"{text}\n{report}", "text/html": page}
        self._output.update(bundle, raw=True, metadata={"image/png": {"width": WIDTH_PIXELS}})
        # A page that has been reloaded no longer knows the display's id, so the widget shows the picture too.
        self._box.children = [ipywidgets.HTML(page)]
        for widget in self._live_parts:
            for part in (widget, widget.layout, *([widget.style] if hasattr(widget, "style") else [])):
                part.close()


def _failure_html(error: BaseException, report: str) -> str:
    headline = html.escape(f"Training failed. {type(error).__name__}: {error}")
    return (
        f'<p role="alert" style="color: var(--jp-error-color1, #b00020)"><b>{headline}</b></p>'
        f"<details><summary>Traceback</summary><pre>{html.escape(report)}</pre></details>"
    )
