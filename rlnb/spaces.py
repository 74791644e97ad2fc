"""Inspecting Gymnasium spaces. A Dict or Tuple is a tree, and the spaces that hold arrays are its leaves."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError

# An array, or dicts and tuples of arrays, shaped like its space.
Obs = Any
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def map_leaves(function: Callable[..., Any], space: spaces.Space, *values: Obs) -> Obs:
    """Call `function(leaf_space, *leaf_values)` on every leaf, and return the results in the same tree."""
    if isinstance(space, spaces.Dict):
        return {key: map_leaves(function, part, *(v[key] for v in values)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_leaves(function, part, *(v[i] for v in values)) for i, part in enumerate(space.spaces))
    return function(space, *values)


def map_arrays(function: Callable[[Any], Any], value: Obs) -> Obs:
    """Like `map_leaves`, where the value's own structure is enough."""
    if type(value) is np.ndarray:
        return function(value)
    if isinstance(value, dict):
        return {key: map_arrays(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map_arrays(function, part) for part in value)
    return function(value)


def map_space(function: Callable[[Any], spaces.Space], space: spaces.Space) -> spaces.Space:
    """A space of the same structure, with every leaf replaced."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, map_space(function, part)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([map_space(function, part) for part in space.spaces])
    return function(space)


def leaves(space: spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each leaf in order, with the keys and indices that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def pick(value: Obs, path: tuple[Any, ...]) -> Any:
    for key in path:
        value = value[key]
    return value


def as_numbers(value: Any) -> np.ndarray:
    """A new numeric array from an array, a list, a row from pandas or the like. Raises TypeError or ValueError."""
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.copy("K")
    # A row of a table with columns of several types holds objects.
    return np.array([float(number) for number in array.flat]).reshape(array.shape)


def same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Equal apart from axes of length 1, so that reshaping one to the other cannot misplace a value."""
    return first == second or [n for n in first if n != 1] == [n for n in second if n != 1]


def stack(space: spaces.Space, observations: Sequence[Obs]) -> Obs:
    """Single observations as one batch, in the space's own dtypes."""
    return map_leaves(lambda leaf, *parts: np.array(parts, leaf.dtype).reshape(-1, *leaf.shape), space, *observations)


def example_batch(space: spaces.Space, rows: int) -> Obs:
    """A batch of one observation that lies in the space."""

    def example(leaf: Any) -> np.ndarray:
        value = np.clip(0, leaf.low, leaf.high) if isinstance(leaf, spaces.Box) else getattr(leaf, "start", 0)
        return np.full((rows, *leaf.shape), value, leaf.dtype)

    return map_leaves(example, space)


def categories(space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    """The number of choices in each component."""
    return np.array(space.n if isinstance(space, spaces.Discrete) else space.nvec, np.int64).ravel()


def layout(space: spaces.Space) -> dict[Any, Any]:
    """The properties that a network depends on: each leaf's shape and numbers of choices, but not a Box's bounds."""
    return {
        path: (
            leaf.shape,
            categories(leaf).tolist() if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) else [],
        )
        for path, leaf in leaves(space)
    }


def get_flattened_obs_dim(observation_space: spaces.Space) -> int:
    """How many inputs a network needs for this space, with discrete parts one-hot."""
    return sum(
        int(categories(leaf).sum())
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        else math.prod(leaf.shape)
        for _, leaf in leaves(observation_space)
    )


def get_action_dim(action_space: spaces.Space) -> int:
    """How many numbers make one action."""
    return math.prod(action_space.shape or ())


def is_image_space(
    observation_space: spaces.Space, check_channels: bool = False, normalized_image: bool = False
) -> bool:
    """Whether this is a three-dimensional uint8 Box from 0 to 255. `normalized_image` asks for the shape alone."""
    space = observation_space
    if not isinstance(space, spaces.Box) or len(space.shape) != 3:
        return False
    if not normalized_image and (space.dtype != np.uint8 or space.low.any() or (space.high != 255).any()):
        return False
    return not check_channels or space.shape[0 if is_image_space_channels_first(space) else 2] in (1, 3, 4)


def is_image_space_channels_first(observation_space: spaces.Box) -> bool:
    """Guess the channel order: channels are the shortest axis."""
    return observation_space.shape[0] == min(observation_space.shape)


def require_trainable(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse spaces that no policy can read or write, and say how to wrap the env."""
    for path, leaf in leaves(observation_space):
        if not isinstance(leaf, ARRAY_SPACES):
            where = "".join(f"[{key!r}]" for key in path)
            raise UsageError(
                f"observation_space{where} is {leaf}, which a network cannot read. Turn it into a Box, Discrete, "
                "MultiDiscrete or MultiBinary with a gymnasium.ObservationWrapper."
            )
    if not isinstance(action_space, ARRAY_SPACES):
        raise UsageError(
            f"The action space is {action_space}, but a policy gives Box, Discrete, MultiDiscrete or MultiBinary "
            "actions. Offer one of those with a gymnasium.ActionWrapper."
        )
    if isinstance(action_space, spaces.Box) and not action_space.is_bounded():
        raise UsageError(
            f"The action space {action_space} needs a finite lower and upper bound. "
            "Give it bounds, ideally -1 and 1, and rescale inside the env."
        )
