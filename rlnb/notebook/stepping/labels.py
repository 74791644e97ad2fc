"""Human-readable names for a model, and for an env's actions and observation dimensions."""

import math
from enum import EnumMeta
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.envs.names import names_for
from rlnb.notebook.stepping.env_copies import first_base_env, package_of
from rlnb.spaces import categories
from rlnb.training.agent.base import BaseAlgorithm

# Gymnasium has these names only in docstrings. Class name -> (actions, observations), with | between env variants.
_GYMNASIUM = {
    "AcrobotEnv": ("torque left, no torque, torque right", "cos θ1, sin θ1, cos θ2, sin θ2, θ1 velocity, θ2 velocity"),
    "BlackjackEnv": ("stick, hit", ""),
    "CarRacing": ("steering, gas, brake | nothing, steer right, steer left, gas, brake", ""),
    "CartPoleEnv": ("push left, push right", "cart position, cart velocity, pole angle, pole velocity"),
    "CliffWalkingEnv": ("up, right, down, left", "square"),
    "Continuous_MountainCarEnv": ("force", "position, velocity"),
    "FrozenLakeEnv": ("left, down, right, up", "square"),
    "LunarLander": (
        "nothing, left engine, main engine, right engine | main engine, side engines",
        "x, y, x velocity, y velocity, angle, angular velocity, left leg down, right leg down",
    ),
    "MountainCarEnv": ("push left, no push, push right", "position, velocity"),
    "PendulumEnv": ("torque", "cos θ, sin θ, angular velocity"),
    "TaxiEnv": ("down, up, right, left, pickup, dropoff", ""),
}
MAX_ACTIONS = 64
# A bound of a Box beyond this magnitude is treated as infinite.
MAX_FINITE_BOUND = 1e6


def model_title(model: BaseAlgorithm) -> str:
    """Such as "PPO on CartPole-v1". A loaded model may not know its env, and then has only its algorithm's name."""
    env = (model._env_recipe or {}).get("id") if model.env is None else model._env_name()
    return type(model).__name__ if env is None else f"{type(model).__name__} on {env}"


def named_env(model: BaseAlgorithm) -> Any:
    """The model's env without its wrappers, or where that is out of reach, the names that it gave."""
    base_env = first_base_env(model.env)
    return SimpleNamespace(**(model._env_recipe or {}).get("names", {})) if base_env is None else base_env


def _gymnasium_names(base_env: Any, which: int, count: int) -> list[str]:
    known = _GYMNASIUM.get(type(base_env).__name__) if package_of(base_env) == "gymnasium" else None
    variants = [variant.split(", ") for variant in known[which].split(" | ") if variant] if known else []
    return next((names for names in variants if len(names) == count), [])


def leaf_name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)) or "obs"


def dimension_names(base_env: Any, path: tuple[Any, ...], shape: tuple[int, ...], limit: int) -> list[str]:
    """Names for the first `limit` dimensions of one flattened leaf of the observation."""
    stem, size = leaf_name(path), math.prod(shape)
    if given := names_for(getattr(base_env, "observation_names", None), path, size):
        return given[:limit]
    if not path and (documented := _gymnasium_names(base_env, 1, size)):
        return documented[:limit]
    return [f"{stem}[{index}]" for index in range(min(size, limit))] if shape else [stem]


def action_names(base_env: Any, space: spaces.Space) -> list[str]:
    """One name for each choice of a Discrete space, and for each component of any other."""
    if isinstance(space, spaces.Discrete):
        generic = [f"action {space.start + index}" for index in range(space.n)]
    else:
        generic = [f"action[{index}]" for index in range(math.prod(space.shape or ()))]
    offered = getattr(base_env, "action_names", None)
    if offered is None:
        offered = _gymnasium_names(base_env, 0, len(generic))
    if hasattr(base_env, "get_action_meanings"):
        offered = base_env.get_action_meanings()
    elif isinstance(getattr(base_env, "actions", None), EnumMeta):
        offered = [member.name for member in base_env.actions]
    return [str(name) for name in offered] if len(offered) == len(generic) else generic


def output_names(names: list[str], space: spaces.Space) -> list[str]:
    """One name for each column of `PolicyOutputs.numbers`."""
    if not isinstance(space, spaces.MultiDiscrete):
        return names
    parts = zip(names, np.ravel(space.start), categories(space), strict=True)
    return [f"{name} = {start + choice}" for name, start, count in parts for choice in range(count)]
