"""Getting an env ready for a model, and refusing one that does not fit it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import layout, leaves
from rlnb.vec.base import VecEnv, is_vecenv_wrapped, layers
from rlnb.vec.make import as_vec_env
from rlnb.vec.recipe import under_statistics
from rlnb.vec.wrappers.normalize import VecNormalize, unwrap_vec_normalize
from rlnb.vec.wrappers.observations import VecFrameStack
from rlnb.vec.wrappers.transpose import VecTransposeImage, has_channels_last

# Older envs wrote float32's largest number where today's write infinity.
UNBOUNDED = 1e30


@dataclass
class StoredSpaces:
    """Stands in for the env while a model is rebuilt from a checkpoint."""

    observation_space: spaces.Space
    action_space: spaces.Space
    num_envs: int


def prepare_env(env: Any, statistics: VecNormalize | None = None, monitor: bool = True) -> VecEnv:
    """Any env as a vec env with image channels first, under a copy of `statistics` unless it has its own."""
    vec_env = as_vec_env(env, monitor)
    if statistics is not None:
        own = unwrap_vec_normalize(vec_env)
        if own is None:
            vec_env = under_statistics(vec_env, statistics)
        elif own is not statistics and own._is_fresh():
            own._take_over(statistics)
    if has_channels_last(vec_env.observation_space) and not is_vecenv_wrapped(vec_env, VecTransposeImage):
        vec_env = VecTransposeImage(vec_env)
    return vec_env


def first_mismatch(
    observation_space: spaces.Space, action_space: spaces.Space, env: VecEnv, compare_bounds: bool
) -> tuple[str, spaces.Space, spaces.Space] | None:
    """The kind of space in which the env differs, with the model's and the env's."""
    for kind, ours, theirs in _pairs(observation_space, action_space, env):
        # SB3 declares the bounds of a frame stack in another order than its values, and than rlnb does.
        any_order = kind == "Observation" and is_vecenv_wrapped(env, VecFrameStack)
        if _choices(ours) != _choices(theirs) or (compare_bounds and not _same_bounds(ours, theirs, any_order)):
            return kind, ours, theirs
    return None


def _pairs(observation_space: spaces.Space, action_space: spaces.Space, env: Any) -> list[tuple[str, Any, Any]]:
    return [("Observation", observation_space, env.observation_space), ("Action", action_space, env.action_space)]


def _choices(space: spaces.Space) -> Any:
    return layout(space), {path: np.ravel(getattr(leaf, "start", 0)).tolist() for path, leaf in leaves(space)}


def _same_bounds(ours: spaces.Space, theirs: spaces.Space, any_order: bool) -> bool:
    """Wherever the model's space has any."""
    others = dict(leaves(theirs))
    for path, leaf in leaves(ours):
        for side in ("low", "high") if isinstance(leaf, spaces.Box) else ():
            own, other = getattr(leaf, side), getattr(others[path], side, np.nan)
            bounded = np.abs(own.astype(float)) < UNBOUNDED
            if not np.isclose(own, other)[bounded].all() and not (any_order and np.isin(own[bounded], other).all()):
                return False
    return True


def shares_envs(first: Any, second: Any) -> bool:
    """Whether stepping one vec env moves the other."""

    def cores(env: Any) -> set[int]:
        innermost = layers(env)[-1]
        return {id(innermost), *(id(single.unwrapped) for single in getattr(innermost, "envs", ()))}

    return first is not None and second is not None and bool(cores(first) & cores(second))


def check_for_correct_spaces(env: Any, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse an env whose spaces are not exactly these."""
    for kind, ours, theirs in _pairs(observation_space, action_space, env):
        if ours != theirs:
            raise UsageError(f"{kind} spaces do not match: {ours} was expected, and the env has {theirs}.")
