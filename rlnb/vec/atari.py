"""Making a vec env of an Atari game."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rlnb.envs.atari import AtariWrapper
from rlnb.errors import UsageError
from rlnb.vec.base import VecEnv
from rlnb.vec.make import make_vec_env


def make_atari_env(
    env_id: str | Callable[..., gym.Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Callable[..., VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """`make_vec_env` with `AtariWrapper`, which takes `wrapper_kwargs`. Put `VecFrameStack(env, 4)` around it."""
    if isinstance(env_id, str):
        try:
            importlib.import_module("ale_py")  # It registers the games.
        except ImportError:
            raise UsageError('Atari games need ale-py. Install it: pip install "rlnb[atari]".') from None
    rest = (env_kwargs, vec_env_cls, vec_env_kwargs, monitor_kwargs, wrapper_kwargs)
    return make_vec_env(env_id, n_envs, seed, start_index, monitor_dir, AtariWrapper, *rest)
