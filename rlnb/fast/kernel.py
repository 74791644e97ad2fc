"""How kernels are declared and compiled.

A kernel's annotations are its numba signature. It is compiled for that signature alone, when an engine first needs
it, so nothing compiles in the middle of a run and an array of the wrong type is an error, not a slow path.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Vector = Annotated[np.ndarray, numba.float32[::1]]
Matrix = Annotated[np.ndarray, numba.float32[:, ::1]]
AnyMatrix = Annotated[np.ndarray, numba.float32[:, :]]
Doubles = Annotated[np.ndarray, numba.float64[::1]]
DoubleMatrix = Annotated[np.ndarray, numba.float64[:, ::1]]
Indices = Annotated[np.ndarray, numba.int64[::1]]
Table = Annotated[np.ndarray, numba.int64[:, ::1]]
# A float32 inside a kernel. Constants are wrapped in f32(...), or the arithmetic around them would be float64.
Scalar = Any
_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# These let loops be vectorised. "nnan" and "ninf" are left out, so that a NaN is still seen.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


def kernel(function: FunctionT, allocates: bool = False) -> FunctionT:
    """One that makes no array needs no reference counts, which cost more than a small kernel's own work."""
    dispatcher = numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, _nrt=allocates, **_OPTIONS)(function)
    # numba would notice a change to the kernel's own file only, and keep old copies of the kernels that it calls.
    dispatcher._cache._cache_file._source_stamp = _SOURCES
    return cast(FunctionT, dispatcher)


def allocating_kernel(function: FunctionT) -> FunctionT:
    return kernel(function, allocates=True)


def inlined(function: FunctionT) -> FunctionT:
    """A piece of a kernel, compiled as part of whichever kernel calls it."""
    return cast(FunctionT, numba.njit(inline="always", **_OPTIONS)(function))


class _Announcer(event.Listener):
    """Hears only real compilation, not loading from the cache."""

    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            _Announcer.announced = True  # Once in a process, though each algorithm has kernels of its own.
            print(
                "rlnb: compiling the fused engine for this computer. This takes a few seconds, once.", file=sys.stderr
            )

    def on_end(self, _: Any) -> None:
        pass


def compile_kernels(*kernels: Any) -> None:
    missing = [each for each in kernels if not each.overloads]
    if not missing:
        return
    with event.install_listener("numba:compile", _Announcer()):
        for each in dict.fromkeys(missing):
            hints = [hint for name, hint in each.py_func.__annotations__.items() if name != "return"]
            each.compile(tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints))
            each.disable_compile()
