"""An output that is a widget at first and a picture at the end, even if the page is reloaded in between.

Jupyter sends a cell's outputs only to the page that ran it. A widget's state reaches every page, so each change is also
sent as a widget without a view, whose script (`live_output.js`) writes it into the notebook.
"""

import itertools
import re
import traceback
from collections.abc import Callable
from typing import Any

import anywidget
import comm
import ipywidgets
import traitlets
from IPython.display import display

from rlnb.notebook import cell_reruns
from rlnb.notebook.kernel import current_request, notebook_shell
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.widgets.assets import load_js

Bundle = dict[str, Any]
_numbers = itertools.count()


class _FinalOutput(anywidget.AnyWidget):
    """Stays open until its cell runs again, for a page that is opened after the end."""

    _esm = load_js(__file__)
    _update = traitlets.Dict().tag(sync=True)
    _seen = traitlets.Bool().tag(sync=True)


class _Slot:
    """The place of one output among those of the cell that is running."""

    def __init__(self) -> None:
        self._shell, self._final = notebook_shell(), list[_FinalOutput]()
        request = {} if self._shell is None else current_request(self._shell)
        cell, header = str(request.get("metadata", {}).get("cellId", "")), request.get("header", {})
        # Only JupyterLab and Notebook name a cell by its id in the file, and only they let a script edit outputs.
        self._address = {"cell": cell, "page": header["session"]} if re.fullmatch(r"[\w-]+", cell) else None
        self._mark = {"execution": header.get("msg_id"), "number": next(_numbers)}
        if self._address:
            cell_reruns.track_widget(self, self._shell)

    def _marked(self, metadata: Bundle, final: bool) -> Bundle:
        return metadata | {"rlnb": self._mark | {"final": final}} if self._address else metadata

    def _update(self, data: Bundle, metadata: Bundle, final: bool, **fields: Any) -> Bundle:
        output = {"output_type": "display_data", "data": data, "metadata": self._marked(metadata, final)} | fields
        return {**(self._address or {}), "output": output}

    def _send_final(self, data: Bundle, metadata: Bundle, **fields: Any) -> None:
        if self._address:
            self._final.append(_FinalOutput(_update=self._update(data, metadata, True, **fields)))

    def _discard(self) -> None:
        self._address = None
        cell_reruns.untrack_widget(self)
        for widget in self._final:
            widget.close()
            widget.layout.close()


class LiveOutput(_Slot):
    """Displays `data` now, and whatever `replace` is given later."""

    def __init__(self, data: Bundle, metadata: Bundle | None = None) -> None:
        super().__init__()
        self._live = self._update(data, metadata or {}, final=False)
        self._handle: Any = display(data, raw=True, metadata=self._live["output"]["metadata"], display_id=True)
        self._timer: RefreshTimer | None = None
        self._report: comm.base_comm.BaseComm | None = None

    def report_progress(self, describe: Callable[[], str]) -> None:
        """Until `replace`, give a reloaded page this text, because it cannot restore a widget from a busy kernel.

        That page also gets the value of the cell, or its error.
        """
        if self._address:
            self._timer = RefreshTimer(lambda: self._send_report(describe()), seconds=2.0, max_seconds=10.0)
            if _after_cell not in self._shell.events.callbacks["post_run_cell"]:
                self._shell.events.register("post_run_cell", _after_cell)

    def _send_report(self, text: str | None) -> None:
        """Open a new widget for each report, because the kernel is not told when a page is reloaded.

        The kernel keeps no record of it. A page that restored it just as it closed would wait for it for ever.
        """
        if self._report is not None:
            self._report.publish_msg("comm_close")
            self._report = None
        if text is not None and self._address:
            traits = _FinalOutput.class_traits()
            state = {name: traits[name].default() for name in traits if name.startswith(("_model_", "_view_"))}
            state |= {"_esm": load_js(__file__), "_anywidget_id": __name__, "_update": self._live | {"text": text}}
            self._report = comm.create_comm(target_name="jupyter.widget", primary=False)
            version = {"version": ipywidgets.__protocol_version__}
            self._report.publish_msg("comm_open", {"state": state}, version, target_name="jupyter.widget")

    def replace(self, obj: Bundle, metadata: Bundle) -> None:
        if self._timer is not None:
            self._timer.stop()
            self._send_report(None)
        self._handle.update(obj, raw=True, metadata=self._marked(metadata, final=True))
        self._send_final(obj, metadata)


def _after_cell(result: Any) -> None:
    shell = notebook_shell()
    shell.events.unregister("post_run_cell", _after_cell)
    error, value = (result.error_in_exec, result.result) if result else (None, None)
    if error is not None:
        lines = getattr(error, "_render_traceback_", lambda: traceback.format_exception(error))()
        _Slot()._send_final(dict.fromkeys(("text/plain", "application/vnd.jupyter.stderr"), "".join(lines)), {})
    elif value is not None and not hasattr(value, "_ipython_display_"):  # Formatting that would display it again.
        data, metadata = shell.display_formatter.format(value)
        data = {kind: content for kind, content in data.items() if not isinstance(content, bytes)}
        _Slot()._send_final(data, metadata, output_type="execute_result", execution_count=result.execution_count)
