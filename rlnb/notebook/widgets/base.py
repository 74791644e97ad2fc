"""The base classes of all widgets: commands from the browser, error display, showing and closing."""

import base64
import html
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import anywidget
import traitlets
from IPython.display import display

from rlnb.errors import UsageError
from rlnb.notebook import cell_reruns
from rlnb.notebook.kernel import current_request, notebook_shell, static_mode
from rlnb.notebook.palette import WIDTH_PIXELS
from rlnb.notebook.widgets.live_output import LiveOutput


def synced() -> Any:
    """A dict trait that ipywidgets keeps in sync with the browser."""
    return traitlets.Dict().tag(sync=True)


def picture_output(png: bytes, text: str) -> dict[str, Any]:
    """The keyword arguments of `display` for a PNG as wide as the widgets."""
    bundle = {"image/png": base64.b64encode(png).decode(), "text/plain": text}
    return {"obj": bundle, "metadata": {"image/png": {"width": WIDTH_PIXELS}}}


def picture_html(png: bytes, text: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img width="{WIDTH_PIXELS}" alt="{html.escape(text)}" src="{source}">'


class CommandWidget(anywidget.AnyWidget):
    """A widget that receives commands from the browser.

    The message `{do: "step", count: 3}` calls `_do_step(count=3)`. If that raises, the widget shows the error.
    """

    _error = synced()

    def __init__(self) -> None:
        super().__init__()
        self.on_msg(self._dispatch_command)

    def _dispatch_command(self, _: Any, message: dict[str, Any], __: Any) -> None:
        try:
            getattr(self, f"_do_{message.pop('do')}")(**message)
        except Exception as error:
            self._show_error(error)

    def _show_error(self, error: Exception) -> None:
        if isinstance(error, UsageError):
            self._error = {"headline": str(error)[:2000], "details": ""}
        else:
            details = "".join(traceback.format_exception(error))[-8000:]
            self._error = {"headline": f"{type(error).__name__}: {error}"[:2000], "details": details}

    @contextmanager
    def _showing_errors(self) -> Iterator[None]:
        """For methods that users call: show an error in the widget and re-raise it. Success clears the last error."""
        try:
            yield
        except Exception as error:
            self._show_error(error)
            raise
        self._error = {}

    def __del__(self) -> None:
        # ipywidgets would call close() here, but drawing and joining threads are unsafe during garbage collection.
        pass

    def _display_live(self, text: str) -> LiveOutput:
        """Display the widget. `text` is what a notebook shows where it has no widgets."""
        bundle, metadata = self._repr_mimebundle_() or ({}, {})
        return LiveOutput(bundle | {"text/plain": text}, metadata)


class NotebookWidget(CommandWidget):
    """A widget that displays itself when it is created, and is replaced by a picture when it is closed.

    A subclass implements `_picture` and `_release`. In static mode only the picture is shown.
    """

    def __init__(self) -> None:
        self._static, self._closed = static_mode(), False
        self._outputs: list[LiveOutput] = []
        # The cell execution that created the widget, and its picture in static mode, to avoid showing it twice.
        self._shown_by: Any = None
        self._shown_png: bytes | None = None
        super().__init__()

    def _picture(self) -> bytes:
        """A PNG of the current state."""
        raise NotImplementedError

    def _release(self) -> None:
        """Stop the widget's threads and close the envs that it created."""
        raise NotImplementedError

    def open(self) -> None:
        if not self._static:
            super().open()

    def _show(self) -> Self:
        if (shell := notebook_shell()) is not None:
            self._ipython_display_()
            self._shown_by = current_request(shell).get("header")
            cell_reruns.track_widget(self, shell)
        return self

    def _ipython_display_(self) -> None:
        shell = notebook_shell()
        png = self._picture() if self._static or self._closed else None
        # The cell that created the widget has already displayed it, so it is not repeated as the value of that cell.
        if shell is not None and (self._shown_by, self._shown_png) == (current_request(shell).get("header"), png):
            return
        if png is None:
            bundle, metadata = self._repr_mimebundle_() or ({}, {})
            self._outputs.append(LiveOutput(bundle, metadata))
        else:
            self._shown_png, static_output = png, picture_output(png, repr(self))
            display(static_output["obj"], raw=True, metadata=static_output["metadata"])

    def _discard(self) -> None:
        """Close a widget whose output has been cleared, without drawing its picture."""
        self._outputs = []
        self.close()

    def close(self) -> None:
        """Stop the widget's threads, close the envs it created, and replace it with a picture that can be saved."""
        if self._closed:
            return
        self._closed = True
        try:
            self._release()
            if self._outputs:
                static_output = picture_output(self._picture(), repr(self))
                for output in self._outputs:
                    output.replace(**static_output)
        finally:
            cell_reruns.untrack_widget(self)
            super().close()
            self.layout.close()
