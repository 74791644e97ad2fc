"""Refreshing a view by the wall clock, in a thread of its own, so that training knows nothing of it."""

import threading
import time
from collections.abc import Callable


class Ticker:
    """A refresh may return the seconds until the next one."""

    def __init__(self, refresh: Callable[[], float | None], seconds: float = 0.25, slowest: float = 0.0) -> None:
        """With `slowest`, the gap grows to that many seconds: a long run's curves change slowly."""
        self._slowest = slowest
        self._refresh, self._seconds = refresh, seconds
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._tick, name="rlnb-view", daemon=True)
        self._thread.start()

    def _tick(self) -> None:
        started = time.monotonic()
        while not self._stopping.wait(max(self._seconds, min((time.monotonic() - started) / 20, self._slowest))):
            self._seconds = self._refresh() or self._seconds

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
