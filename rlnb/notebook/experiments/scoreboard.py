"""The live view of `compare` and `tune`, which a picture replaces at the end."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ipywidgets
from IPython.display import display

from rlnb.notebook.experiments.failures import failures_html
from rlnb.notebook.experiments.progress import Progress
from rlnb.notebook.kernel import static_mode
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import CommandWidget, picture_html, picture_output, synced


class Scoreboard(CommandWidget):
    """Sends everything as widget state, so a late or reloaded view does not have to ask a busy kernel for it."""

    _esm, _css = load_js(__file__), load_css(__file__)
    _progress, _failures = synced(), synced()

    def show(self, progress: Progress) -> None:
        with self.hold_sync():
            # Failures have their own trait, because tracebacks are long and rarely change.
            self._failures = {"failures": progress.pop("failures")}
            self._progress = progress


@contextmanager
def scoreboard(progress: Callable[[], Progress], picture: Callable[[Progress], bytes]) -> Iterator[None]:
    bundle: dict[str, Any] = {"text/plain": f"{progress()['title']}. The live view needs a running kernel."}
    box = None

    def finish() -> None:
        now = progress()
        text = f"{now['title']}, {now['state']}: {now['facts']}"
        png = picture(now)
        static_output, page = picture_output(png, text), picture_html(png, text) + failures_html(now["failures"])
        if now["failures"]:
            reports = [f"{failure['headline']}\n{failure['details']}" for failure in now["failures"]]
            static_output["obj"] |= {"text/plain": "\n".join([text, *reports]), "text/html": page}
        output.update(raw=True, **static_output)
        if box is not None:  # After a page reload the display id no longer works.
            box.children = [ipywidgets.HTML(page)]

    with ExitStack() as cleanup:
        if not static_mode():
            board = Scoreboard()
            cleanup.callback(board.layout.close)
            cleanup.callback(board.close)
            board.show(progress())
            box = ipywidgets.VBox([board])
            bundle = box._repr_mimebundle_() | bundle
        output: Any = display(bundle, raw=True, display_id=True)
        cleanup.callback(finish)
        if box is not None:
            cleanup.callback(RefreshTimer(lambda: board.show(progress()), 0.4, max_seconds=1.0).stop)
        yield
