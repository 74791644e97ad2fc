"""Validating and copying the observations and infos that an env returns, because the env may reuse those objects."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import Obs

_CONTAINERS = (np.ndarray, dict, list, tuple)


def snapshot(value: Any) -> Any:
    """A copy of the arrays and plain containers in an info. Other objects may be huge or live, and are shared."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        copy = value.copy()
        for key, part in value.items():
            if isinstance(part, _CONTAINERS):
                copy[key] = snapshot(part)
        return copy
    if type(value) in (list, tuple):
        return type(value)([snapshot(part) if isinstance(part, _CONTAINERS) else part for part in value])
    return value


def holds_arrays(leaf: spaces.Space) -> bool:
    """False for Text, Sequence, Graph and the like, whose values have no fixed size."""
    return leaf.shape is not None and leaf.dtype is not None and leaf.dtype.kind in "biuf"


def take_observation(space: spaces.Space, obs: Obs, source: str, where: str = "") -> Obs:
    """Copy `obs` and check its structure and shape, but not its bounds or dtype. Errors start with `source`."""
    if type(obs) is np.ndarray and obs.shape == space.shape and obs.ndim and obs.dtype == space.dtype:
        return obs.copy()
    if isinstance(space, spaces.Dict):
        if not hasattr(obs, "keys"):
            raise _mismatch_error(source, where, f"of type {type(obs).__name__}", f"a dict with the keys {list(space)}")
        if missing := [key for key in space if key not in obs]:
            raise _mismatch_error(
                source, where, f"without {missing}: its keys are {list(obs)}", f"the keys {list(space)}"
            )
        return {key: take_observation(part, obs[key], source, f"{where}[{key!r}]") for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(obs, tuple | list | np.ndarray) or len(obs) != len(space):
            raise _mismatch_error(source, where, f"that is {obs!r:.200}", f"a tuple of {len(space)}")
        return tuple(take_observation(part, obs[i], source, f"{where}[{i}]") for i, part in enumerate(space))
    if not holds_arrays(space):
        return deepcopy(obs)
    shape = space.shape or ()
    try:
        array = np.array(obs) if isinstance(obs, _CONTAINERS) else np.asarray(obs).copy()
        if array.dtype.kind not in "biuf":
            array = np.array([float(number) for number in array.flat]).reshape(array.shape)
    except (TypeError, ValueError):
        raise _mismatch_error(source, where, f"that is {obs!r:.200}", f"numbers in the shape {shape}") from None
    # A single number is unambiguous, so it is accepted with any nesting.
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise _mismatch_error(source, where, f"of shape {array.shape}", f"the shape {shape}")
    return array.reshape(shape)[()]


def _mismatch_error(source: str, where: str, actual: str, expected: str) -> UsageError:
    return UsageError(
        f"{source} returned an observation{where} {actual}, but observation_space{where} expects {expected}. "
        "Change one of the two so that they agree."
    )
