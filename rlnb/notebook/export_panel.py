"""`rlnb.export_panel`: choosing a format, seeing the export checked, and taking the file home."""

import base64
import html
from pathlib import Path
from typing import Any

import ipywidgets

from rlnb.errors import UsageError
from rlnb.store.export import CHECKED_OBSERVATIONS, Export, export
from rlnb.training.agent import BaseAlgorithm

FORMATS = {"ONNX": ".onnx", "PyTorch": ".pt2", "NumPy": ".py"}
_ABOUT = {
    ".onnx": "Runs in onnxruntime: Python, C++, the browser, phones.",
    ".pt2": "Runs in PyTorch, with no code of rlnb's.",
    ".py": "One Python file that needs only NumPy. For MLP policies.",
}
# The file travels inside a widget message, and Jupyter's websocket takes 10 MiB.
LARGEST_DOWNLOAD = 7 * 2**20


class ExportPanel(ipywidgets.VBox):
    def __init__(self, model: BaseAlgorithm) -> None:
        self._model = model
        self._format = ipywidgets.ToggleButtons(options=FORMATS, description="Format", style={"button_width": "100px"})
        self._name = ipywidgets.Text("policy", description="File name")
        self._about, self._result = ipywidgets.Label(), ipywidgets.HTML()
        self._button = ipywidgets.Button(description="Export", button_style="primary")
        self._button.on_click(self._export)
        self._format.observe(self._describe, "value")
        self._describe()
        rows = [self._format, self._about, ipywidgets.HBox([self._name, self._button]), self._result]
        super().__init__(rows, layout={"max_width": "700px"})

    def _describe(self, _: Any = None) -> None:
        self._about.value = _ABOUT[self._format.value]

    def _export(self, _: Any) -> None:
        self._button.disabled, self._result.value = True, "<p role='status'>Exporting and checking ...</p>"
        try:
            name = self._name.value.strip().removesuffix(self._format.value) or "policy"
            self._result.value = _success(export(self._model, name + self._format.value))
        except Exception as error:
            text = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
            self._result.value = f"<p role='alert' style='color: var(--jp-error-color1)'>{html.escape(text)}</p>"
        finally:
            self._button.disabled = False

    def __repr__(self) -> str:
        return "The export panel needs a running kernel. rlnb.export(model, 'policy.onnx') does the same."


def _success(report: Export) -> str:
    size = report.path.stat().st_size
    return (
        f"<p role='status'><b>Wrote {html.escape(str(report.path))}</b> ({size / 1000:,.0f} kB). {_download(report.path)}"
        f"<br>Checked on {CHECKED_OBSERVATIONS} observations: the largest difference from <code>model.act</code> is "
        f"{report.largest_difference:.2g}.</p><pre style='background: var(--jp-layout-color2); padding: 8px; "
        f"line-height: 1.4; white-space: pre-wrap'>{html.escape(report.usage)}</pre>"
    )


def _download(path: Path) -> str:
    if path.stat().st_size > LARGEST_DOWNLOAD:
        return "It is too large for a link: right-click it in the file browser and choose Download."
    address = "data:application/octet-stream;base64," + base64.b64encode(path.read_bytes()).decode()
    style = "color: var(--jp-content-link-color); text-decoration: underline"
    return f'<a download="{html.escape(path.name)}" href="{address}" style="{style}">Download</a>'


def export_panel(model: BaseAlgorithm) -> ExportPanel:
    """A widget that runs `rlnb.export`, shows its check and the lines that use the file, and offers a download."""
    if not isinstance(model, BaseAlgorithm):
        raise UsageError(f"export_panel takes an rlnb model. It got {model!r}.")
    return ExportPanel(model)
