"""Running an experiment while showing its progress: the scoreboard in a notebook, or a tqdm bar in a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from rlnb.experiments.backends import Backend
from rlnb.notebook.experiments.progress import Progress
from rlnb.notebook.formatting import SEPARATOR, format_duration
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.refresh_timer import RefreshTimer


class TimedProgress:
    """Adds the state, the elapsed time and an estimate of the remaining time to the progress of an experiment."""

    def __init__(self, progress: Callable[[], Progress]) -> None:
        self._progress, self._started, self._first = progress, time.monotonic(), progress()["done"]
        self._training_since: float | None = None
        self.state = "running"

    def __call__(self) -> Progress:
        now, clock = self._progress(), time.monotonic()
        facts, starting, gained = now["facts"], now.pop("starting"), now["done"] - self._first
        if not starting or gained:
            self._training_since = self._training_since or clock
        if self.state != "running":
            facts = [fact for fact in facts if not fact.endswith("running")]
            facts += [format_duration(clock - self._started)] if gained else ["all reused"] * bool(self._first)
        elif self._training_since is None:
            facts.append("starting the workers")
        elif gained > 0.2 and clock > self._training_since:
            facts.append(
                f"about {format_duration((clock - self._training_since) / gained * (now['total'] - now['done']))} left"
            )
        return now | {"state": self.state, "facts": SEPARATOR.join(facts)}


def run_with_progress(
    plan: Any, backend: Backend, progress: Callable[[], Progress], picture: Callable[[Progress], bytes]
) -> None:
    timed = TimedProgress(progress)
    if notebook_shell() is None:
        view = _terminal_bar(timed)
    else:
        from rlnb.notebook.experiments.scoreboard import scoreboard

        view = scoreboard(timed, picture)
    with view:
        try:
            backend.work(plan)
        except BaseException as error:
            timed.state = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            backend.close()  # Stop the workers before the slow drawing of the final picture.
            raise
        timed.state = "finished"


@contextmanager
def resumable(*plans: Any) -> Iterator[list[Any]]:
    """On an error or interrupt, keep the finished runs of these plans and of any added to the yielded list."""
    kept = list(plans)
    try:
        yield kept
    except BaseException as error:
        for plan in kept:
            plan.cache_finished_runs()
        if isinstance(error, KeyboardInterrupt):
            where = "until this Python ends" if plans[0].folder is None else f"in {plans[0].folder}"
            error.args = (line := f"Interrupted. The finished runs are kept {where}, and the same call does the rest.",)
            error._render_traceback_ = lambda: [line]  # type: ignore[attr-defined]  # Replaces the traceback.
        raise


@contextmanager
def _terminal_bar(timed: TimedProgress) -> Iterator[None]:
    first, reported = timed(), set[str]()
    bar = tqdm(total=first["total"], desc=first["title"].partition(":")[0], bar_format="{l_bar}{bar:12}|{postfix}")

    def refresh() -> None:
        now = timed()
        bar.n = now["done"]
        bar.set_postfix_str(now["facts"].replace(SEPARATOR, ", "))
        for failure in now["failures"]:
            # A traceback that several failures share is printed only once.
            details = "" if failure["details"] in reported else failure["details"]
            if (text := f"{failure['headline']}\n{details}") not in reported:
                reported.update((text, failure["details"], f"{failure['headline']}\n"))
                bar.write(text.rstrip(), file=sys.stderr)

    timer = RefreshTimer(refresh, 0.5, max_seconds=5.0)
    try:
        yield
    finally:
        timer.stop()
        refresh()
        bar.close()
