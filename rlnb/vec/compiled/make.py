"""`compile_env`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rlnb.errors import UsageError
from rlnb.vec.base import VecEnv
from rlnb.vec.compiled.vec_env import CompiledVecEnv
from rlnb.vec.make import make_vec_env


def compile_env(
    env: str | Callable[..., gym.Env],
    n_envs: int = 1,
    *,
    seed: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """`make_vec_env`, with the env's own `step` and `reset` compiled to machine code from their source.

    It makes one env more than `n_envs`, and on that one compares 240 compiled steps with Python's. What cannot be
    compiled is a `UsageError` that shows the line.

    Args:
        env: A registered id, an env class, or a function that returns a new env.
        n_envs: How many copies.
        seed: Env `i` starts from `seed + i`. None draws from NumPy's global generator.
        env_kwargs: Arguments for the env.
    """
    if not isinstance(env, str) and not callable(env):
        raise UsageError(
            f"compile_env takes an id, an env class or a function, but got {env!r}. "
            "Give what makes the env, and its arguments in env_kwargs."
        )
    made = make_vec_env(env, n_envs, seed, env_kwargs=env_kwargs, vec_env_cls=CompiledVecEnv)
    vars(made)["_source"] = env  # `what_if` makes more from it.
    return made
