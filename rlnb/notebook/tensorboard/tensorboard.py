"""`rlnb.tensorboard`: TensorBoard, started from this interpreter and shown in the notebook."""

import os
from pathlib import Path
from typing import Any

from rlnb.errors import UsageError
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.palette import TEXT_COLOR
from rlnb.notebook.tensorboard.server import Server
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import NotebookWidget, synced
from rlnb.training.run import Run

_servers: dict[Path, Server] = {}


def tensorboard(logdir_or_model: Any) -> "TensorBoard":
    """Show TensorBoard for a folder or a model's `tensorboard_log`. A running server for that folder is reused."""
    source = logdir_or_model.model if isinstance(logdir_or_model, Run) else logdir_or_model
    folder = source
    if hasattr(source, "tensorboard_log") and (folder := source.tensorboard_log or source.logger.dir) is None:
        raise UsageError("This model writes no logs. Set model.tensorboard_log = 'runs', and train it.")
    if not isinstance(folder, str | os.PathLike):
        raise UsageError(f"rlnb.tensorboard takes a folder or a model. It got {source!r}.")
    if Path(folder).is_file():
        raise UsageError(f"{os.fspath(folder)!r} is a file. Give the folder that holds the runs.")
    return TensorBoard(Path(folder).expanduser().resolve())._show()


class TensorBoard(NotebookWidget):
    """What `rlnb.tensorboard` returns.

    Attributes:
        url: TensorBoard's address on the kernel's machine.
    """

    _esm, _css = load_js(__file__), load_css(__file__)
    _location = synced()

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._server: Server | None = None
        super().__init__()
        if not self._static or notebook_shell() is None:
            port = self._serve().port
            proxy = os.environ.get("TENSORBOARD_PROXY_URL", "").replace("%PORT%", str(port))
            self._location = {"folder": str(folder), "exists": folder.exists(), "port": port, "proxy": proxy}

    def _serve(self) -> Server:
        if self._server is None:
            if self._folder not in _servers or not _servers[self._folder].alive:
                _servers[self._folder] = Server(self._folder)
            self._server = _servers[self._folder]
            self._server.boards += 1
        return self._server

    @property
    def url(self) -> str:
        port = self._location["port"] if self._closed and self._location else self._serve().port
        return f"http://127.0.0.1:{port}/"

    def _picture(self) -> bytes:
        from rlnb.notebook.figures import as_png, escape_math, static_figure
        from rlnb.notebook.plots.curves import draw_curves

        figure = static_figure(3.2, layout="constrained")
        axes = figure.add_subplot()
        try:
            draw_curves(axes, [self._folder])
        except UsageError as error:
            axes.axis("off")
            axes.text(0.02, 0.9, escape_math(str(error)), size=9, va="top", wrap=True, color=TEXT_COLOR)
        return as_png(figure)

    def _discard(self) -> None:
        self._leave_server()  # It keeps running, for the cell's next execution to reuse.
        super()._discard()

    def _release(self) -> None:
        if (server := self._leave_server()) is not None and not server.boards:
            server.stop()

    def _leave_server(self) -> Server | None:
        server, self._server = self._server, None
        if server is not None:
            server.boards -= 1
        return server

    def __repr__(self) -> str:
        where = f" at {self.url}" if self._server is not None and self._server.alive else ""
        return f"<TensorBoard for {self._folder}{where}>"
