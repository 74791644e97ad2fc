"""Serves TensorBoard on loopback. `server.py` runs it as `python server_script.py LOGDIR`.

It prints its port, and exits when its stdin closes, which happens however the kernel ends. TensorBoard's own launcher,
`tensorboard.manager`, has no such guarantee.
"""

import importlib.util
import io
import os
import sys
import zipfile
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

from tensorboard import assets, program
from tensorboard.backend.event_processing import plugin_event_multiplexer


class ForgetfulMultiplexer(plugin_event_multiplexer.EventMultiplexer):
    """Reads a run from the start once one of its event files is gone. TensorBoard would keep that file's data."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)
        self._event_files: dict[str, set[Path]] = {}

    def AddRun(self, path: str, name: str | None = None) -> object:
        """TensorBoard calls this for each run at each reload, and starts a run over when its path changes."""
        before, self._event_files[path] = self._event_files.get(path, set()), set(Path(path).glob("*tfevents*"))
        if before - self._event_files[path]:
            super().AddRun(os.path.join(path, ""), name)
        return super().AddRun(path, name)


def assets_with_refresh() -> io.BytesIO:
    """TensorBoard's page plus `refresh.js`. Its own refresh is a setting in the browser, of 30 s or more."""
    changed = io.BytesIO()
    with zipfile.ZipFile(assets.get_default_assets_zip_provider()()) as stock, zipfile.ZipFile(changed, "w") as out:
        for name in stock.namelist():
            out.writestr(name, stock.read(name) + b'<script src="refresh.js"></script>' * (name == "index.html"))
        out.write(Path(__file__).with_name("refresh.js"), "refresh.js")
    return changed


def main() -> None:
    # Up to 2.20, TensorBoard looks for other packages' plugins with this module, which setuptools has dropped.
    if importlib.util.find_spec("pkg_resources") is None:
        sys.modules["pkg_resources"] = stand_in = ModuleType("pkg_resources")
        vars(stand_in)["iter_entry_points"] = lambda group: []
    plugin_event_multiplexer.EventMultiplexer = ForgetfulMultiplexer
    board = program.TensorBoard(assets_zip_provider=assets_with_refresh)
    # The fast loader is turned off, because it is another process that would have to be stopped.
    board.configure(logdir=sys.argv[1], host="127.0.0.1", port=0, load_fast="false", reload_interval=3)
    print(f"\nport={urlsplit(board.launch()).port}", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
