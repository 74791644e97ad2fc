"""Doing an experiment's runs under a view: a widget in a notebook, or a bar in a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from rlnb.experiments.backends import Backend
from rlnb.notebook.experiments.progress import Standings
from rlnb.notebook.formatting import DOT, duration
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.refresh_timer import Ticker


class Timed:
    """Standings, with the time that has passed and that is left."""

    def __init__(self, standings: Callable[[], Standings]) -> None:
        self._standings, self._started, self._first = standings, time.monotonic(), standings()["done"]
        self._training_since: float | None = None
        self.state = "running"

    def __call__(self) -> Standings:
        now, clock = self._standings(), time.monotonic()
        facts, starting, gained = now["facts"], now.pop("starting"), now["done"] - self._first
        if not starting or gained:
            self._training_since = self._training_since or clock
        if self.state != "running":
            facts = [fact for fact in facts if not fact.endswith("running")]
            facts += [duration(clock - self._started)] if gained else ["all from before"] * bool(self._first)
        elif self._training_since is None:
            facts.append("starting the workers")
        elif gained > 0.2 and clock > self._training_since:
            facts.append(
                f"about {duration((clock - self._training_since) / gained * (now['total'] - now['done']))} left"
            )
        return now | {"state": self.state, "facts": DOT.join(facts)}


def work_under_view(
    plan: Any, backend: Backend, standings: Callable[[], Standings], picture: Callable[[Standings], bytes]
) -> None:
    timed = Timed(standings)
    if notebook_shell() is None:
        view = _bar(timed)
    else:
        from rlnb.notebook.experiments.scoreboard import scoreboard

        view = scoreboard(timed, picture)
    with view:
        try:
            backend.work(plan)
        except BaseException as error:
            timed.state = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            backend.close()  # Before the picture, which takes its time.
            raise
        timed.state = "finished"


@contextmanager
def going_on_later(*plans: Any) -> Iterator[list[Any]]:
    """Keep what is done of these plans, and of those added to the list, if the block is left early."""
    kept = list(plans)
    try:
        yield kept
    except BaseException as error:
        for plan in kept:
            plan.keep_for_next_call()
        if isinstance(error, KeyboardInterrupt):
            where = "until this Python ends" if plans[0].folder is None else f"in {plans[0].folder}"
            error.args = (line := f"Interrupted. The finished runs are kept {where}, and the same call does the rest.",)
            error._render_traceback_ = lambda: [line]  # type: ignore[attr-defined]  # IPython shows only this.
        raise


@contextmanager
def _bar(timed: Timed) -> Iterator[None]:
    first, told = timed(), set[str]()
    bar = tqdm(total=first["total"], desc=first["title"].partition(":")[0], bar_format="{l_bar}{bar:12}|{postfix}")

    def refresh() -> None:
        now = timed()
        bar.n = now["done"]
        bar.set_postfix_str(now["facts"].replace(DOT, ", "))
        for failure in now["failures"]:
            if (text := f"{failure['headline']}\n{failure['details'] * (failure['details'] not in told)}") not in told:
                told.update((text, failure["details"], f"{failure['headline']}\n"))
                bar.write(text.rstrip(), file=sys.stderr)

    ticker = Ticker(refresh, 0.5, slowest=5.0)
    try:
        yield
    finally:
        ticker.stop()
        refresh()
        bar.close()
