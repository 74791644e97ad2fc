"""Making vec envs."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from rlnb import checks
from rlnb.envs.make import is_wrapped, make_env
from rlnb.envs.monitor import Monitor
from rlnb.envs.old_gym import adapt, is_env
from rlnb.errors import UsageError
from rlnb.vec.base import VecEnv, is_vec_env
from rlnb.vec.dummy import DummyVecEnv
from rlnb.vec.gym_vector import adapted


def make_vec_env(
    env_id: str | Callable[..., gym.Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | os.PathLike[str] | None = None,
    wrapper_class: Callable[..., gym.Env] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Callable[..., VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """Make `n_envs` copies of an env, each in a `Monitor`, as one vec env.

    Args:
        env_id: A registered id, an env class, or a function that returns a new env.
        n_envs: How many copies.
        seed: Env `i` starts from `seed + i`. None draws from NumPy's global generator.
        start_index: The number of the first env, in monitor file names and in the seeds of action spaces.
        monitor_dir: Write a monitor file for each env here.
        wrapper_class: A wrapper for each env. It goes outside the monitor, so the unchanged rewards are recorded.
        vec_env_cls: The vec env to build, `DummyVecEnv` by default.
        env_kwargs, vec_env_kwargs, monitor_kwargs, wrapper_kwargs: Arguments for each of those.
    """
    n_envs, start_index = checks.count("n_envs", n_envs), checks.whole("start_index", start_index)
    seed = checks.optional(checks.whole)("seed", seed)
    if not isinstance(env_id, str) and not callable(env_id):
        raise UsageError(
            f"make_vec_env takes an id, an env class or a function, but got {env_id!r}. "
            "For an env that is already made, use DummyVecEnv([lambda: env])."
        )
    if wrapper_kwargs and wrapper_class is None:
        raise UsageError("wrapper_kwargs was given without wrapper_class. Give the wrapper too.")

    def make_one(rank: int) -> gym.Env:
        env = make_env(env_id, **(env_kwargs or {})) if isinstance(env_id, str) else env_id(**(env_kwargs or {}))
        if not is_env(env):
            raise UsageError(f"{env_id!r} returned {env!r}. It must return a gymnasium.Env.")
        env = adapt(env)
        if seed is not None:
            env.action_space.seed(seed + rank)
        filename = None if monitor_dir is None else os.path.join(monitor_dir, f"{rank}.{Monitor.EXT}")
        env = Monitor(env, filename, **(monitor_kwargs or {}))
        return env if wrapper_class is None else wrapper_class(env, **(wrapper_kwargs or {}))

    functions = [partial(make_one, start_index + index) for index in range(n_envs)]
    vec_env = (vec_env_cls or DummyVecEnv)(functions, **(vec_env_kwargs or {}))
    # An env made from a class has no spec, so a checkpoint learns its arguments from here.
    vec_env._env_kwargs = dict(env_kwargs or {})  # type: ignore[attr-defined]
    vec_env.seed(seed)
    return vec_env


def as_vec_env(env: Any, monitor: bool = True) -> VecEnv:
    """Convert an id, a single env or a Gymnasium vector env to a vec env. A vec env is returned unchanged."""
    if is_vec_env(env := adapted(env)):
        return env
    if isinstance(env, str):
        env, monitor = make_env(env), True
    if not is_env(env):
        fix = "Call it, or give it to make_vec_env." if callable(env) else "make_vec_env(env_id, n_envs) makes one."
        raise UsageError(f"env must be an id, a gymnasium.Env or a vec env, but it is {env!r}. {fix}")
    env = adapt(env)
    single = Monitor(env) if monitor and not is_wrapped(env, Monitor) else env
    return DummyVecEnv([lambda: single])
