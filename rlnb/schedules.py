"""Values that change over a run. A schedule maps the progress remaining, from 1 down to 0, to a number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from rlnb import checks

Schedule = Callable[[float], float]


class ConstantSchedule(float):
    """A number that can also be called, so `model.clip_range` reads as 0.2 and SB3's `clip_range(1.0)` works too."""

    def __new__(cls, val: float) -> "ConstantSchedule":
        return super().__new__(cls, val)

    def __call__(self, progress_remaining: float) -> float:
        return float(self)

    @property
    def val(self) -> float:
        return float(self)


@dataclass
class LinearSchedule:
    """Goes from `start` to `end` over the first `end_fraction` of the run, then stays there."""

    start: float
    end: float
    end_fraction: float = 1.0

    def __post_init__(self) -> None:
        self.start = checks.finite("start", self.start)
        self.end = checks.finite("end", self.end)
        self.end_fraction = checks.non_negative("end_fraction", self.end_fraction)

    def __call__(self, progress_remaining: float) -> float:
        done = 1.0 - progress_remaining
        if done >= self.end_fraction:
            return self.end
        return self.start + (self.end - self.start) * done / self.end_fraction


@dataclass(repr=False, eq=False)
class TableSchedule:
    """Interpolates between samples of a function: the form in which a checkpoint keeps a user's schedule."""

    progress: np.ndarray
    values: np.ndarray

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(progress_remaining, self.progress, self.values))

    def __repr__(self) -> str:
        return f"<schedule from {self(1.0):g} to {self(0.0):g}>"


@dataclass
class FloatSchedule:
    """Makes a number or any callable into a schedule that returns plain floats."""

    value_schedule: float | Schedule

    def __call__(self, progress_remaining: float) -> float:
        schedule = self.value_schedule
        return float(schedule(progress_remaining) if callable(schedule) else schedule)


class scheduled:
    """Decorates a method as a read-only attribute, for a number that changes over a run, or None.

    A loss that reads it is recorded once: the engines compute it before each replay, as they read a hyperparameter.
    """

    def __init__(self, method: Callable[[Any], float | None]) -> None:
        self._method = method

    def __get__(self, owner: Any, _: type | None = None) -> Any:
        return self if owner is None else self._method(owner)


def value_at(name: str, schedule: float | Schedule, progress_remaining: float) -> float:
    """The value of a scheduled hyperparameter. A function can only be checked on what it returns."""
    if isinstance(schedule, float):
        return float(schedule)
    return checks.non_negative(f"{name}({progress_remaining:g})", schedule(progress_remaining))


def _rate(name: str, value: Any) -> float | Schedule:
    return value if callable(value) and not isinstance(value, float) else checks.non_negative(name, value)


def _width(name: str, value: Any) -> Schedule:
    return value if callable(value) and not isinstance(value, float) else ConstantSchedule(checks.positive(name, value))


Rate = Annotated[float | Schedule, _rate]
Width = Annotated[float | Schedule, _width]
OptionalWidth = Annotated[float | Schedule | None, checks.optional(_width)]
