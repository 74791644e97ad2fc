"""The live view of `compare` and `tune`, which a picture replaces at the end."""

import html
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ipywidgets
from IPython.display import display

from rlnb.notebook.experiments.failures import failures_html
from rlnb.notebook.experiments.progress import Standings
from rlnb.notebook.kernel import wants_pictures
from rlnb.notebook.palette import WIDTH_PIXELS
from rlnb.notebook.refresh_timer import Ticker
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import Commanded, picture_output, synced


class Scoreboard(Commanded):
    """All that it shows is state, so a view that appears late, or after a reload, needs nothing from a busy kernel."""

    _esm, _css = load_js(__file__), load_css(__file__)
    _standings, _trouble = synced(), synced()

    def show(self, standings: Standings) -> None:
        with self.hold_sync():
            # Apart, since tracebacks are long and seldom change.
            self._trouble = {"failures": standings.pop("failures")}
            self._standings = standings


@contextmanager
def scoreboard(standings: Callable[[], Standings], picture: Callable[[Standings], bytes]) -> Iterator[None]:
    bundle: dict[str, Any] = {"text/plain": f"{standings()['title']}. The live view needs a running kernel."}
    box = None

    def finish() -> None:
        now = standings()
        text = f"{now['title']}, {now['state']}: {now['facts']}"
        still = picture_output(picture(now), text)
        source = f"data:image/png;base64,{still['obj']['image/png']}"
        page = f'<img width="{WIDTH_PIXELS}" alt="{html.escape(text)}" src="{source}">{failures_html(now["failures"])}'
        if now["failures"]:
            reports = [f"{failure['headline']}\n{failure['details']}" for failure in now["failures"]]
            still["obj"] |= {"text/plain": "\n".join([text, *reports]), "text/html": page}
        output.update(raw=True, **still)
        if box is not None:  # A page that has been reloaded no longer knows the display's id.
            box.children = [ipywidgets.HTML(page)]

    with ExitStack() as afterwards:
        if not wants_pictures():
            board = Scoreboard()
            afterwards.callback(board.layout.close)
            afterwards.callback(board.close)
            board.show(standings())
            box = ipywidgets.VBox([board])
            bundle = box._repr_mimebundle_() | bundle
        output: Any = display(bundle, raw=True, display_id=True)
        afterwards.callback(finish)
        if box is not None:
            afterwards.callback(Ticker(lambda: board.show(standings()), 0.4, slowest=1.0).stop)
        yield
