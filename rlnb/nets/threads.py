"""Keeping small networks to one torch thread, for the calling thread alone.

`torch.set_num_threads(1)` is unsuitable: any thread that first used torch meanwhile would keep that count.
"""

import ctypes
import math
import sys
from contextlib import nullcontext, suppress
from typing import Any

import torch

from rlnb.nets.extractors import BaseFeaturesExtractor
from rlnb.spaces import Obs

# With fewer multiplications than this in the largest product, more threads gain nothing. On a busy machine they
# wait for one another, and a pass takes several times as long.
THREADED_PRODUCT = 2**23


def _setter(name: str) -> Any:
    """A function of the libraries that torch has loaded, or a no-op where it is missing."""
    # Windows does not search a library's dependencies, so there each is named.
    for library in ("libiomp5md.dll", "torch_cpu.dll") if sys.platform == "win32" else (torch._C.__file__,):
        with suppress(AttributeError, OSError):
            return getattr(ctypes.PyDLL(library), name)
    return lambda count: 0


_set_openmp, _set_mkl = _setter("omp_set_num_threads"), _setter("MKL_Set_Num_Threads_Local")


class OneThread:
    def __enter__(self) -> None:
        self._openmp = torch.get_num_threads()  # First, since it is also what makes torch set up a new thread.
        self._mkl = _set_mkl(1)
        _set_openmp(1)

    def __exit__(self, *_: Any) -> None:
        _set_openmp(self._openmp)
        _set_mkl(self._mkl)


class ThreadChoice:
    """Gives the kind of context to run a policy in: `OneThread`, or one that changes nothing."""

    def __init__(self, policy: Any) -> None:
        parameters = list(policy.parameters())
        extractors = (each for each in policy.modules() if isinstance(each, BaseFeaturesExtractor))
        # The cost of a convolution or of an extractor's own layers does not follow from their number of weights.
        unknown = any(list(each.parameters()) for each in extractors) or any(
            torch.nn.parameter.is_lazy(each) or each.ndim > 2 for each in parameters
        )
        self._largest_layer = math.inf if unknown else max((each.numel() for each in parameters), default=0)

    def for_rows(self, rows: int) -> Any:
        return OneThread if rows * self._largest_layer < THREADED_PRODUCT else nullcontext

    def for_batch(self, batch: Obs) -> Any:
        """A policy's own `obs_to_tensor` may give any structure, whatever the space."""
        if isinstance(batch, dict | tuple) and batch:
            return self.for_batch(next(iter(batch.values() if isinstance(batch, dict) else batch)))
        shape = (1,) if isinstance(batch, float) else getattr(batch, "shape", ())
        return self.for_rows(shape[0]) if shape else nullcontext
