"""Checks of arguments that several widgets and plots take."""

from typing import Any

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.training.agent.base import BaseAlgorithm


def require_model(function: str, model: object) -> None:
    if not isinstance(model, BaseAlgorithm):
        raise UsageError(f"{function} takes an rlnb model, such as rlnb.PPO('MlpPolicy', env). It got {model!r}.")


def find_dimensions(dims: Any, names: list[str]) -> list[int]:
    """The indices in `names` of dimensions that the user gave by index or by name."""
    if isinstance(dims, str) or not hasattr(dims, "__iter__"):
        raise UsageError(f"dims={dims!r} is not valid: it must be a list of indices or names, such as [0, 1].")
    index = checks.Number(0, len(names) - 1, whole=True)
    return [names.index(checks.one_of("dims", d, names)) if isinstance(d, str) else index("dims", d) for d in dims]
