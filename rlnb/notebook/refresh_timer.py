"""Refreshing a display from a timer thread, so that the training loop never has to call a widget."""

import threading
import time
from collections.abc import Callable


class RefreshTimer:
    """Calls `refresh` repeatedly until `stop`. `refresh` may return the seconds to wait before the next call."""

    def __init__(self, refresh: Callable[[], float | None], seconds: float = 0.25, max_seconds: float = 0.0) -> None:
        """The interval grows from `seconds` up to `max_seconds`, because a long run's curves change slowly."""
        self._max_seconds = max_seconds
        self._refresh, self._seconds = refresh, seconds
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._tick, name="rlnb-view", daemon=True)
        self._thread.start()

    def _tick(self) -> None:
        started = time.monotonic()
        while not self._stopping.wait(max(self._seconds, min((time.monotonic() - started) / 20, self._max_seconds))):
            self._seconds = self._refresh() or self._seconds

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
