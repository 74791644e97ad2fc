"""Making a model's replay buffer, and keeping it in step with its env."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

from rlnb import checks
from rlnb.buffers.hindsight import HerReplayBuffer
from rlnb.buffers.replay import NStepReplayBuffer, ReplayBuffer
from rlnb.errors import UsageError
from rlnb.spaces import Obs, layout
from rlnb.vec.base import VecEnv
from rlnb.vec.wrappers.normalize import VecNormalize


def make_buffer(
    buffer_class: type[ReplayBuffer] | None,
    arguments: tuple[Any, ...],
    settings: dict[str, Any],
    user_kwargs: dict[str, Any],
    n_steps: int,
) -> ReplayBuffer:
    buffer_class = buffer_class or (NStepReplayBuffer if n_steps > 1 else ReplayBuffer)
    own = ("self", "buffer_size", "observation_space", "action_space", "env", *settings)
    checks.known_keywords("replay_buffer_kwargs", user_kwargs, *_constructors(buffer_class), reserved=own)
    buffer = buffer_class(*arguments, **settings | user_kwargs)
    if n_steps > 1:
        set_n_steps(buffer, n_steps)
    return buffer


def _constructors(buffer_class: type) -> Iterator[Any]:
    return (vars(base)["__init__"] for base in buffer_class.__mro__[:-1] if "__init__" in vars(base))


def set_n_steps(buffer: ReplayBuffer, n_steps: int) -> None:
    if n_steps > 1 and isinstance(buffer, HerReplayBuffer):
        raise UsageError("HerReplayBuffer scores new goals one step at a time, so it needs n_steps=1.")
    buffer.n_steps = n_steps


def with_raw_parts(normalizer: VecNormalize | None, outer: Obs, raw: Obs) -> Obs:
    """`outer` as the env's outermost wrapper gave it, with whatever the normaliser changed put back from `raw`."""
    if normalizer is None or not normalizer.norm_obs:
        return outer
    keys = normalizer._obs_statistics()
    return raw if None in keys else {key: raw[key] if key in keys else part for key, part in outer.items()}


def raw_space(normalizer: VecNormalize | None, space: spaces.Space) -> spaces.Space:
    """The space of the observations that the buffer stores, for a policy that sees `space`."""
    if normalizer is None or not normalizer.norm_obs:
        return space
    raw: Any = normalizer._raw_space
    same_keys = getattr(raw, "spaces", {}).keys() == getattr(space, "spaces", {}).keys()
    stored = with_raw_parts(normalizer, space, raw) if same_keys else raw
    stored = spaces.Dict(list(stored.items())) if isinstance(stored, dict) else stored
    if layout(stored) != layout(space):
        raise UsageError(
            f"A wrapper outside VecNormalize turns {raw} into {space}. The replay buffer keeps raw observations "
            "and normalises them when they are sampled, so make VecNormalize the outermost wrapper."
        )
    return stored


def fit_to_env(buffer: ReplayBuffer, env: VecEnv | None, space: spaces.Space, n_envs: int, buffer_size: int) -> None:
    """Give an empty buffer the env's count and raw dtypes. One that holds steps keeps its count."""
    if isinstance(buffer, HerReplayBuffer):
        buffer.set_env(env)
    changed = buffer.observation_space != space or buffer.n_envs != n_envs
    buffer.observation_space = space
    if changed and not buffer.size():
        buffer.n_envs = n_envs
        buffer.reset()
        buffer._resize(buffer_size)
