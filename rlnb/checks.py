"""Argument validation. Each takes a name and a value, and returns the value in its plain Python type."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from rlnb.errors import UnknownArgumentError, UsageError, suggest

Check = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Number:
    """A number within bounds. With `whole`, 1e6 passes and becomes an int."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    above_low: bool = False
    infinite: bool = False

    def __call__(self, name: str, value: Any) -> Any:
        number = value.item() if hasattr(value, "item") and math.prod(value.shape) == 1 else value
        problem = f"{name}={value!r} is not valid: it must be {self}."
        if isinstance(number, bool) or not isinstance(number, int | float) or math.isnan(number):
            raise UsageError(problem + (" Leave out the quotes." if isinstance(value, str) else ""))
        if (math.isinf(number) and not self.infinite) or (self.above_low and number <= self.low):
            raise UsageError(problem)
        closest = min(max(number, self.low), self.high)
        closest = round(closest) if self.whole else float(closest)
        if closest != number:
            raise UsageError(f"{problem} The nearest valid value is {closest:.12g}.")
        return closest

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number" if self.infinite else "a finite number"
        if self.high < math.inf:
            return f"{kind} from {self.low:.12g} to {self.high:.12g}"
        if self.low > -math.inf:
            return f"{kind} above {self.low:g}" if self.above_low else f"{kind}, {self.low:g} or more"
        return kind


count = Number(1, whole=True)
whole = Number(0, whole=True)
fraction = Number(0, 1)
finite = Number()
non_negative = Number(0)
positive = Number(0, above_low=True)
limit = Number(0, above_low=True, infinite=True)
seed = Number(0, 2**32 - 1, whole=True)


def flag(name: str, value: Any) -> bool:
    if isinstance(value, int | np.bool_) and value in (0, 1):
        return bool(value)
    raise UsageError(f"{name}={value!r} is not valid: it must be True or False.")


def level(name: str, value: Any) -> int:
    return whole(name, int(value) if isinstance(value, bool) else value)


def layer_maker(name: str, value: Any) -> Any:
    """A class, or a function such as a `partial`, but not a layer that is already made."""
    if callable(value) and (isinstance(value, type) or not hasattr(value, "forward")):
        return value
    raise UsageError(f"{name}={value!r} is not valid: it must be a subclass of Module, not an instance.")


def keywords(name: str, value: Any) -> dict[str, Any]:
    if value is None or isinstance(value, Mapping):
        return dict(value or {})
    raise UsageError(f"{name}={value!r} is not valid: it must be a dict of keyword arguments.")


def folder(name: str, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.path.expanduser(value)
    raise UsageError(f"{name}={value!r} is not valid: it must be the path of a folder, such as 'runs'.")


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def subclass_of(base: type) -> Check:
    def check(name: str, value: Any) -> type:
        if isinstance(value, type) and issubclass(value, base):
            return value
        raise UsageError(f"{name}={value!r} is not valid: it must be a subclass of {base.__name__}, not an instance.")

    return check


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    names = list(choices)
    if isinstance(value, str) and value in names:
        return value
    raise UsageError(f"{name}={value!r} is not known. {suggest(value, names)}")


def known_keywords(
    owner: str, given: Iterable[str], *targets: Callable[..., Any], reserved: Iterable[str] = ()
) -> None:
    """Refuse keywords that no target takes. Each target's **kwargs go to the next; the last's accept anything."""
    names = []
    for target in targets:
        parameters = inspect.signature(target).parameters.values()
        names += [
            p.name for p in parameters if p.name not in reserved and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
            break
    else:
        return
    for name in given:
        if name not in names:
            raise UnknownArgumentError(f"{owner} has no argument {name!r}. {suggest(name, names)}")


# Annotations for hyperparameters: the type for readers, and the check that runs whenever one is set.
Count = Annotated[int, count]
Whole = Annotated[int, whole]
Fraction = Annotated[float, fraction]
Finite = Annotated[float, finite]
NonNegative = Annotated[float, non_negative]
Positive = Annotated[float, positive]
OptionalNonNegative = Annotated[float | None, optional(non_negative)]
Limit = Annotated[float, limit]
Period = Annotated[int, Number(-1, whole=True)]
Flag = Annotated[bool, flag]
Keywords = Annotated[dict[str, Any] | None, keywords]
