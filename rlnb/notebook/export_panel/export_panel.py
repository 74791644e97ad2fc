"""`rlnb.export_panel`: a widget that exports a policy, shows the export's check, and offers the file for download."""

import os
from typing import Any

from rlnb.exporting.export import Export, export
from rlnb.notebook.arguments import require_model
from rlnb.notebook.palette import TEXT_COLOR
from rlnb.notebook.stepping.labels import model_title
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import NotebookWidget, synced
from rlnb.training.agent.base import BaseAlgorithm

FORMATS = [
    {"name": "ONNX", "suffix": ".onnx", "about": "Runs in onnxruntime: Python, C++, the browser, phones."},
    {"name": "PyTorch", "suffix": ".pt2", "about": "Runs in PyTorch, with no code of rlnb's."},
    {"name": "NumPy", "suffix": ".py", "about": "One Python file that needs only NumPy. For MLP policies."},
]
# The file is part of the widget's state, which is resent at every page reload, so its size is limited.
MAX_DOWNLOAD_BYTES = 7 * 2**20


def export_panel(model: BaseAlgorithm) -> "ExportPanel":
    """Show a widget that runs `rlnb.export`, shows its check and the lines that use the file, and offers a download."""
    require_model("rlnb.export_panel", model)
    return ExportPanel(model)._show()


class ExportPanel(NotebookWidget):
    """What `rlnb.export_panel` returns."""

    _esm, _css = load_js(__file__), load_css(__file__)
    _setup, _result, _question, _choices = synced(), synced(), synced(), synced()

    def __init__(self, model: BaseAlgorithm) -> None:
        super().__init__()
        self._model: BaseAlgorithm | None = model
        self._setup = {"title": f"Export {model_title(model)}", "formats": FORMATS}

    def _do_export(self, name: str, suffix: str) -> None:
        path = (name.strip().removesuffix(suffix) or "policy") + suffix
        self._error = {}
        if os.path.isfile(os.path.expanduser(path)):
            self._question = {"path": path}
        else:
            self._export(path)

    def _do_answer(self, path: str, replace: bool) -> None:
        """An answer holds only for the file that it names, since it may have waited for a running cell."""
        if self._question.get("path") == path:
            self._question = {}
            if replace:
                self._export(path)

    def _export(self, path: str) -> None:
        if self._model is None:
            return
        self._question, self._result = {}, {"busy": True}
        result: dict[str, Any] = {}
        try:
            result = _described(export(self._model, path))
        finally:
            self._result = result

    def _picture(self) -> bytes:
        from rlnb.notebook.figures import as_png, escape_math, static_figure

        if result := self._result:
            lines = [result["wrote"], result["check"], "", *result["usage"].splitlines()]
        else:
            calls = [f'rlnb.export(model, "policy{each["suffix"]}")' for each in FORMATS]
            lines = [f"{call:35} {each['about']}" for call, each in zip(calls, FORMATS, strict=True)]
        figure = static_figure(height := 0.45 + 0.18 * len(lines))
        text: dict[str, Any] = {"va": "top", "color": TEXT_COLOR}
        figure.text(0.01, 1 - 0.08 / height, escape_math(self._setup["title"]), size=10.5, weight="bold", **text)
        for index, line in enumerate(lines):
            figure.text(0.01, 1 - (0.38 + 0.18 * index) / height, escape_math(line), size=8, family="monospace", **text)
        return as_png(figure)

    def _release(self) -> None:
        self._model = None

    def __repr__(self) -> str:
        return f"<{self._setup['title']}>"


def _described(report: Export) -> dict[str, Any]:
    size = report.path.stat().st_size
    return {
        "wrote": f"Wrote {report.path} ({size / 1000:,.0f} kB).",
        "check": f"Checked on {report._checked:,} observations: "
        f"the largest difference from model.act is {report.largest_difference:.2g}.",
        "usage": report.usage,
        "name": report.path.name,
        "file": report.path.read_bytes() if size <= MAX_DOWNLOAD_BYTES else None,
    }
