"""Limiting BLAS's threads while the fused engine runs.

On small matrices a second thread gains nothing, and its pool spins against torch's.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import scipy.linalg.cython_blas  # noqa: F401  Loaded now, so that the controller finds the BLAS that numba will use.
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_wanted: list[int] = []
_limit = ExitStack()


@cache
def _controller() -> Any:
    return ThreadpoolController()


def _apply() -> None:
    if not _wanted:
        _limit.close()
    else:
        _limit.enter_context(_controller().limit(limits=min(_wanted), user_api="blas"))


@contextmanager
def blas_threads(count: int = 1) -> Iterator[None]:
    """The limit is process-wide, so runs in several threads get the least that any wants, and the last restores it."""
    with _lock:
        _wanted.append(count)
        if _wanted.count(min(_wanted)) == 1:
            _apply()
    try:
        yield
    finally:
        with _lock:
            _wanted.remove(count)
            if count < min(_wanted, default=count + 1):
                _apply()
