"""Keeping Ctrl-C and Jupyter's Interrupt from breaking work that must not be left half done."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")
_one_at_a_time = threading.RLock()


def _can_be_interrupted() -> bool:
    # A handler that the user has installed is theirs to keep.
    in_main_thread = threading.current_thread() is threading.main_thread()
    return in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler


@contextmanager
def handling_interrupts(handler: Callable[..., None]) -> Iterator[None]:
    is_ours = _can_be_interrupted()
    try:
        if is_ours:
            signal.signal(signal.SIGINT, handler)
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Put any number of interrupts off until the end of the block, which must not wait for a user's code."""
    received: list[int] = []
    with handling_interrupts(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt


def wait_until(is_done: Callable[[float], object], timeout: float | None = None) -> None:
    """`is_done` waits for at most the seconds that it is given. On Windows an interrupt is seen only between waits."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := deadline - time.monotonic()) > 0 and not is_done(min(left, 0.05)):
        pass


def shielded(function: Callable[[], Result]) -> Result:
    """Call `function` in a thread, where it runs to its end. An interrupt ends only the wait for it."""

    def locked() -> Result:
        with _one_at_a_time:
            return function()

    if not _can_be_interrupted():
        return locked()
    pool = ThreadPoolExecutor(1, "rlnb-shielded")
    try:
        future = pool.submit(locked)
        wait_until(lambda seconds: wait([future], seconds).done)
        return future.result()
    finally:
        pool.shutdown(wait=False)
