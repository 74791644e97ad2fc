"""Validating what an env returns, and copying it, because the env may reuse those objects."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.envs.space_warnings import is_goal_space
from rlnb.errors import UsageError, notice
from rlnb.spaces import Obs, as_numbers, example_batch, leaves, map_arrays, same_shape

_CONTAINERS = (np.ndarray, dict, list, tuple)
# These are true whenever they are not empty, even if they hold False.
NOT_FLAGS = (str, dict, list, tuple)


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
        array = as_numbers(obs)
    except (TypeError, ValueError):
        raise _mismatch_error(source, where, f"that is {obs!r:.200}", f"numbers in the shape {shape}") from None
    if not same_shape(array.shape, shape):
        raise _mismatch_error(source, where, f"of shape {array.shape}", f"the shape {shape}")
    return array.reshape(shape)[()]


def take_last_observation(space: spaces.Space, obs: Obs, terminated: bool, source: str) -> Obs:
    """`take_observation` for the end of an episode. After termination a placeholder replaces one that does not fit."""
    try:
        return take_observation(space, obs, source)
    except UsageError:
        # A truncated episode is bootstrapped from this observation, and hindsight replay reads its goal.
        if not terminated or is_goal_space(space) or not all(holds_arrays(leaf) for _, leaf in leaves(space)):
            raise
        return map_arrays(lambda batch: batch[0], example_batch(space, 1))


def take_step(result: Any, source: str) -> tuple[Obs, float, bool, bool, dict[str, Any]]:
    """The result of `step` with a float, two bools and a new dict. The observation is left as it is."""
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise _step_error(source, f"{result!r:.300}")
    obs, reward, terminated, truncated, info = result
    if type(reward) is not float and (reward := _one_number(reward)) is None:
        raise _step_error(source, f"the reward {result[1]!r:.200}")
    if type(terminated) is not bool or type(truncated) is not bool:
        terminated, truncated = _flag("terminated", terminated, source), _flag("truncated", truncated, source)
    if not hasattr(info, "keys") and info is not None and (isinstance(info, np.ndarray) or info):
        raise _step_error(source, f"the info {info!r:.200}")
    return obs, reward, terminated, truncated, {**info} if hasattr(info, "keys") else {}


def _one_number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        try:
            return float(as_numbers(value).item())
        except (TypeError, ValueError):
            return None


def _flag(name: str, value: Any, source: str) -> bool:
    number = 0.0 if value is None else None if isinstance(value, NOT_FLAGS) else _one_number(value)
    if number is None:
        raise _step_error(source, f"{name}={value!r:.200}")
    return bool(number)


def _step_error(source: str, what: str) -> UsageError:
    return UsageError(
        f"{source} returned {what}. It must return an observation, one number as the reward, terminated and truncated "
        "as bools, and an info dict."
    )


def episode_in(info: Mapping[str, Any]) -> Any:
    """A monitor's record of the episode that has ended, or None. An env may use the same key, for a counter say."""
    record = info.get("episode")
    if not isinstance(record, dict) or "r" not in record or "l" not in record:
        return None
    if type(record["r"]) is float and type(record["l"]) is int:
        return record
    total, length = _one_number(record["r"]), _one_number(record["l"])
    return None if total is None or length is None else record | {"r": total, "l": int(length)}


def success_in(info: Mapping[str, Any]) -> float | None:
    """`info["is_success"]` as a number, or None."""
    if (value := info.get("is_success")) is None:
        return None
    if (number := _one_number(value)) is None:
        notice(f"info['is_success'] is a {type(value).__name__}, so it is left out of the success rate. Give one bool.")
    return number


def _mismatch_error(source: str, where: str, actual: str, expected: str) -> UsageError:
    return UsageError(
        f"{source} returned an observation{where} {actual}, but observation_space{where} expects {expected}. "
        "Change one of the two so that they agree."
    )
