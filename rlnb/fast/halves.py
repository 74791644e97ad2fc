"""Working on the two halves of a batch at once.

BLAS's own threads share out only the large products. This shares out everything, and each core keeps its half of the
activations in its own cache. The halves are the same with one thread, so the thread count never changes a result.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

ResultT = TypeVar("ResultT")


def _serve(jobs: SimpleQueue[Any]) -> None:
    while True:
        job, reply, busy = jobs.get()
        try:
            reply += job(), None
        except BaseException as error:
            reply += None, error
        del job, reply  # Or the last model trained would never be freed.
        busy.release()


@cache
def _jobs_of(process: int) -> SimpleQueue[Any]:
    """The helper thread's queue, which is far quicker than an executor's futures. A forked process gets its own."""
    jobs: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_serve, args=[jobs], name="rlnb-half", daemon=True).start()
    return jobs


def both(first: Callable[[], ResultT], second: Callable[[], ResultT]) -> tuple[ResultT, ResultT]:
    """Kernels release the GIL. `torch.set_num_threads(1)` keeps everything in this thread."""
    if torch.get_num_threads() == 1:
        return first(), second()
    reply: list[Any] = []
    (busy := threading.Lock()).acquire()
    _jobs_of(os.getpid()).put((second, reply, busy))
    try:
        own = first()
        with busy:
            other, error = reply
    finally:
        with busy:  # Even after an error here or an interrupt above, the other half must have stopped writing.
            pass
    if error is not None:
        raise error
    return own, other
