"""How kernels are declared and compiled."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from rlnb.files import replacing
from rlnb.interrupts import Result, shielded

# What numba passes for a raw pointer, which is indexed like an array and checks no bounds.
Floats = Any
Words = Any
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SIGNATURE = "int64(int64)"
# They own the machine code.
_dispatchers: dict[Callable[[int], int], Any] = {}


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


def compile_whole(compile_all: Callable[[], Result]) -> Result:
    """An interrupt inside numba can be lost, or leave it unable to compile, so none may reach it."""
    return shielded(compile_all)


def entry_point(function: Callable[[int], int], releases_gil: bool = True) -> Callable[[int], int]:
    """Compile a function of one address that Python calls, or load it from the disk."""
    with event.install_listener("numba:compile", _Announcer()):
        try:
            dispatcher = _through_cache(numba.njit(cache=True, nogil=releases_gil, **_OPTIONS)(function))
        except Exception:  # No folder can be written, say. An error in the kernels themselves is raised again here.
            dispatcher = numba.njit(_SIGNATURE, nogil=releases_gil, **_OPTIONS)(function)
    entry = dispatcher.get_overload(dispatcher.signatures[0])  # There is one signature, so no need to look it up.
    _dispatchers[entry] = dispatcher
    return entry


@cache
def address_of(entry: Callable[[int], int]) -> int:
    """Of an entry point's machine code: `int32 f(int64 *result, void **exception, int64 argument)`, in C."""
    (compiled,) = _dispatchers[entry].overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _through_cache(dispatcher: Any) -> Any:
    """Compile or load. numba would run a damaged file's machine code, so its files count only if their digest fits."""
    folder, name = Path(dispatcher.stats.cache_path), dispatcher.__name__
    seal = folder / f"{name}.sha256"

    def files() -> list[Path]:
        return sorted(folder.glob(f"*.{name}-*.nb[ic]"))

    def digest() -> bytes:
        return hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in files())).digest()

    if not seal.is_file() or seal.read_bytes() != digest():
        for path in files():
            path.unlink(missing_ok=True)
    try:
        dispatcher.compile(_SIGNATURE)
    except OSError as error:
        if not dispatcher.signatures:
            raise
        print(f"rlnb: {folder} cannot be written ({error.strerror}), so it will compile again.", file=sys.stderr)
        return dispatcher
    if dispatcher.stats.cache_misses:
        with suppress(OSError), replacing(seal) as file:
            file.write(digest())
    return dispatcher
