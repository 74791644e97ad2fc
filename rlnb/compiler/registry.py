"""Which of Python's and NumPy's functions compiled code can call, and what stands in for each."""

from collections.abc import Callable
from typing import Any, TypeVar

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# A value of any kind in library/. Each call is compiled anew for its arguments, so `isinstance` costs nothing there.
Operand = Any

# Functions whose source is compiled in place of the key's.
SUBSTITUTES: dict[Any, Callable[..., Any]] = {}
# Functions that write the key's code themselves, given the compiler and values.
INTRINSICS: dict[Any, Callable[..., Any]] = {}


def implements(*originals: object) -> Callable[[FunctionT], FunctionT]:
    def register(function: FunctionT) -> FunctionT:
        SUBSTITUTES.update(dict.fromkeys(originals, function))
        return function

    return register


def intrinsic(*originals: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compiled code can also call the function by its own name, without its first argument."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        INTRINSICS.update(dict.fromkeys((*originals, function), function))
        return function

    return register


def is_registered(function: object) -> bool:
    return type(function).__hash__ is not None and (function in INTRINSICS or function in SUBSTITUTES)
