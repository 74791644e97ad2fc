"""The names that an env gives its observations, in `observation_names`."""

from collections.abc import Mapping
from typing import Any

from rlnb.errors import notice


def as_data(names: Any) -> Any:
    """A list of texts, or for Dict observations a dict of them, which a checkpoint or an export can hold."""
    if isinstance(names, Mapping):
        return {str(key): as_data(part) for key, part in names.items()}
    return None if names is None else [str(names)] if isinstance(names, str) else [str(name) for name in names]


def names_for(names: Any, path: tuple[Any, ...], size: int) -> list[str]:
    """One for each number of a leaf, or none if the env gives none for it."""
    names = as_data(names)
    for key in path:
        names = names.get(str(key)) if isinstance(names, dict) else None
    if not isinstance(names, list) or not names:
        return []
    if size % len(names):
        notice(f"observation_names has {len(names)} names for {size} numbers, so they are not used. Give one for each.")
        return []
    frames = size // len(names)  # More than one under a frame stack.
    return [name + f" (t-{age})" * (age > 0) for age in reversed(range(frames)) for name in names]
