"""The errors that rlnb raises, and the wording that they share."""

import difflib
import warnings
from collections.abc import Iterable
from inspect import currentframe


class UsageError(ValueError, AssertionError):
    """A call that cannot be honoured. It has both bases so that `except` clauses written for SB3 match."""


class UnknownArgumentError(UsageError, TypeError):
    """An argument that does not exist, which Python itself reports as a TypeError."""


class MissingFileError(UsageError, FileNotFoundError):
    """A path with no file behind it."""


class DivergenceError(ValueError):
    """An update was refused because its gradient was not finite."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The gradient is NaN or infinite, so this update was not applied and the weights are as they were. "
            "Check that the env gives only finite observations and rewards; if it does, lower learning_rate "
            "or wrap the env in VecNormalize."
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
