"""The live view of `compare` and `tune`, which a picture replaces at the end."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rlnb.interrupts import deferring_interrupts
from rlnb.notebook.experiments.failures import failures_html
from rlnb.notebook.experiments.progress import Progress
from rlnb.notebook.formatting import summary
from rlnb.notebook.kernel import static_mode
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import CommandWidget, picture_html, picture_output, synced
from rlnb.notebook.widgets.live_output import LiveOutput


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
    text = f"{progress()['title']}. The live view needs a running kernel."
    live_view = ExitStack()
    if static_mode():
        output = LiveOutput({"text/plain": text})
    else:
        board = Scoreboard()
        board.show(progress())
        output = board._display_live(text)
        output.report_progress(lambda: summary(board._progress))
        live_view.callback(board.layout.close)
        live_view.callback(board.close)
        live_view.callback(RefreshTimer(lambda: board.show(progress()), 0.4, max_seconds=1.0).stop)
    try:
        yield
    finally:
        with deferring_interrupts(), live_view:
            output.replace(**_final_output(now := progress(), picture(now)))


def _final_output(now: Progress, png: bytes) -> dict[str, Any]:
    static_output = picture_output(png, text := summary(now))
    if now["failures"]:
        reports = [f"{failure['headline']}\n{failure['details']}" for failure in now["failures"]]
        page = picture_html(png, text) + failures_html(now["failures"])
        static_output["obj"] |= {"text/plain": "\n".join([text, *reports]), "text/html": page}
    return static_output
