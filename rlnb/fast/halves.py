"""Working on the two halves of a batch at once.

BLAS's own threads share out only the large products. This shares out everything, and each core keeps its half of the
activations in its own cache. The halves are the same with one thread, so the thread count never changes a result.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import torch

from rlnb.buffers.replay import Transitions

ResultT = TypeVar("ResultT")
_helper = ThreadPoolExecutor(1, "rlnb-half")


def part_of(batch: Transitions, rows: slice) -> Transitions:
    return replace(batch, **{name: column[rows] for name, column in vars(batch).items() if column is not None})


def both(first: Callable[[], ResultT], second: Callable[[], ResultT]) -> tuple[ResultT, ResultT]:
    """Kernels release the GIL. `torch.set_num_threads(1)` keeps everything in this thread."""
    if torch.get_num_threads() == 1:
        return first(), second()
    other = _helper.submit(second)
    try:
        return first(), other.result()
    finally:
        other.exception()  # Whatever has happened here, the other half must have stopped writing.
