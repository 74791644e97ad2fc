"""What the widgets share: their scripts, their commands, how they are shown, and how they end."""

import base64
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import anywidget
import traitlets
from IPython.display import display

from rlnb.errors import UsageError
from rlnb.notebook import cell_reruns
from rlnb.notebook.kernel import current_request, notebook_shell, wants_pictures
from rlnb.notebook.palette import WIDTH_PIXELS


def synced() -> Any:
    return traitlets.Dict().tag(sync=True)


def picture_output(png: bytes, text: str) -> dict[str, Any]:
    """The arguments of `display` for a picture as wide as the widgets."""
    bundle = {"image/png": base64.b64encode(png).decode(), "text/plain": text}
    return {"obj": bundle, "metadata": {"image/png": {"width": WIDTH_PIXELS}}}


class Commanded(anywidget.AnyWidget):
    """The browser's `{do: "step", count: 3}` calls `_do_step(count=3)`, and whatever that raises is shown."""

    _problem = synced()

    def __init__(self) -> None:
        super().__init__()
        self.on_msg(self._obey)

    def _obey(self, _: Any, message: dict[str, Any], __: Any) -> None:
        try:
            getattr(self, f"_do_{message.pop('do')}")(**message)
        except Exception as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        if isinstance(error, UsageError):
            self._problem = {"headline": str(error)[:2000], "details": ""}
        else:
            details = "".join(traceback.format_exception(error))[-8000:]
            self._problem = {"headline": f"{type(error).__name__}: {error}"[:2000], "details": details}

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """For calls from code, where an error is both shown and raised. Success clears the last one."""
        try:
            yield
        except Exception as error:
            self._report(error)
            raise
        self._problem = {}

    def __del__(self) -> None:
        # ipywidgets would call close(), which draws and waits for threads: no work for the garbage collector.
        pass


class View(Commanded):
    """A widget that shows itself where it is made, and leaves a picture when it is closed."""

    def __init__(self) -> None:
        self._still, self._closed = wants_pictures(), False
        self._outputs: list[Any] = []
        # The execution that made the widget, and the picture that it was given, if any.
        self._shown_by: Any = None
        self._shown_png: bytes | None = None
        super().__init__()

    def _picture(self) -> bytes:
        raise NotImplementedError

    def _release(self) -> None:
        """End threads, and close envs."""
        raise NotImplementedError

    def open(self) -> None:
        if not self._still:
            super().open()

    def _show(self) -> Self:
        if (shell := notebook_shell()) is not None:
            self._ipython_display_()
            self._shown_by = current_request(shell).get("header")
            cell_reruns.remember_view(self, shell)
        return self

    def _ipython_display_(self) -> None:
        shell = notebook_shell()
        png = self._picture() if self._still or self._closed else None
        # As the value of the cell that made it, the widget is on the page already.
        if shell is not None and (self._shown_by, self._shown_png) == (current_request(shell).get("header"), png):
            return
        if png is None:
            bundle, metadata = self._repr_mimebundle_() or ({}, {})
            self._outputs.append(display(bundle, raw=True, metadata=metadata, display_id=True))
        else:
            self._shown_png, still = png, picture_output(png, repr(self))
            display(still["obj"], raw=True, metadata=still["metadata"])

    def _discard(self) -> None:
        """Close a widget whose output is gone."""
        self._outputs = []
        self.close()

    def close(self) -> None:
        """Release the widget's threads and the envs that it made. A picture takes its place, for saving."""
        if self._closed:
            return
        self._closed = True
        try:
            self._release()
            if self._outputs:
                still = picture_output(self._picture(), repr(self))
                for output in self._outputs:
                    output.update(raw=True, **still)
        finally:
            cell_reruns.forget_view(self)
            super().close()
            self.layout.close()
