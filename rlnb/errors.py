"""The errors that rlnb raises, and helpers for their messages."""

import difflib
import math
import warnings
from collections.abc import Iterable, Mapping
from inspect import currentframe
from typing import Any


class UsageError(ValueError, AssertionError):
    """A call that cannot be honoured. It has both bases so that `except` clauses written for SB3 match."""


class UnknownArgumentError(UsageError, TypeError):
    """An argument that does not exist, which Python itself reports as a TypeError."""


class MissingFileError(UsageError, FileNotFoundError):
    """A path with no file behind it."""


class DivergenceError(ValueError):
    """Training has produced a number that is not finite. It has not reached the weights."""


def diverged(stats: Mapping[str, Any], otherwise: str = "the gradient") -> DivergenceError:
    """The error for an update with these diagnostics, which names those that are not finite."""
    broken = {name: value for name, value in stats.items() if isinstance(value, float) and not math.isfinite(value)}
    terms = [f"{name} is {value}" for name, value in broken.items() if name != "loss" or len(broken) == 1]
    return DivergenceError(
        f"Training has diverged: {', '.join(terms) or f'{otherwise} is NaN or infinite'}. It stopped before that "
        "reached the weights. The likely causes are too high a learning_rate, and very large observations or rewards, "
        "which VecNormalize scales down."
    )


def nearest(word: object, choices: Iterable[str], cutoff: float = 0.5) -> str | None:
    """The choice that is spelt most like `word`, whatever its case."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of an error message about a wrong name: the nearest right one, then all of them."""
    names = list(choices)
    match = nearest(word, names)
    return (f"Did you mean {match!r}? " if match else "") + f"The choices are: {', '.join(names)}."


def notice(message: str) -> None:
    """Warn, pointing at the user's own line however deep in rlnb the call is made."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in ("rlnb", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
