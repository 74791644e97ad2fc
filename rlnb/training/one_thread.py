"""Keeping torch to one thread, for the calling thread alone.

`torch.set_num_threads(1)` would not do: any thread that first used torch meanwhile would keep that count for good.
"""

import ctypes
from typing import Any

import torch


def _setter(name: str) -> Any:
    """A function of the libraries that torch has loaded. Where there is none to be found, as on Windows, a no-op."""
    try:
        return getattr(ctypes.PyDLL(torch._C.__file__), name)
    except (AttributeError, OSError):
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
