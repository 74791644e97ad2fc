"""Keeping NumPy's BLAS to one thread during a run, so that its rounding does not depend on the number of cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
# For each run inside the limit, the thread counts from before the first of them.
_originals: list[list[int]] = []


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        # From 3.8, threadpoolctl silently ignores every thread but the first to set OpenBLAS's limit. Runs start and
        # end in any thread, so that claim is dropped before the call, and again after it for the user's own limits.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is process-wide, so the first run to enter sets it and the last to leave restores it."""
    with _lock:
        _originals.append(_originals[0] if _originals else [library.get_num_threads() for library in _libraries()])
        if len(_originals) == 1:
            _set_threads([1] * len(_libraries()))
    try:
        yield
    finally:
        with _lock:
            counts = _originals.pop()
            if not _originals:
                _set_threads(counts)
