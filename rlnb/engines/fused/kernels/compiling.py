"""How kernels are declared and compiled."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

# What numba passes for a raw pointer, which is indexed like an array and checks no bounds.
Floats = Any
Words = Any
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# They own the machine code.
_dispatchers: list[Any] = []


def kernel(function: FunctionT) -> FunctionT:
    """A function that only other kernels call. It is compiled and cached as a part of them."""
    return cast(FunctionT, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: FunctionT) -> FunctionT:
    """A kernel that is compiled into each caller, where constant arguments remove its branches."""
    return cast(FunctionT, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def source_version(folder: Path = Path(__file__).parent) -> int:
    """numba's cache notices a change only in an entry point's own file and closure, so the closure holds this."""
    sources = b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))
    return int.from_bytes(hashlib.sha256(sources).digest()[:7])


class _Announcer(event.Listener):
    """Hears only real compilation, not loading from the cache."""

    announced = False

    def on_start(self, _: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            print(
                "rlnb: compiling the fused engine for this computer. This takes a few seconds, once.", file=sys.stderr
            )

    def on_end(self, _: event.Event) -> None:
        pass


def entry_point(function: Callable[[int], int], releases_gil: bool = True) -> Callable[[int], int]:
    """Compile a function of one address that Python calls, or load it from the disk."""
    with event.install_listener("numba:compile", _Announcer()):
        dispatcher = numba.njit("int64(int64)", cache=True, nogil=releases_gil, **_OPTIONS)(function)
    _dispatchers.append(dispatcher)
    return dispatcher.get_overload(dispatcher.signatures[0])  # There is one signature, so no need to look it up.
