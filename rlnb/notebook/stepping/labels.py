"""What to call an env's actions and observations, and which keys press which action."""

import math
from enum import EnumMeta
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.notebook.stepping.env_copies import package_of
from rlnb.spaces import categories

# Gymnasium gives these only in its docstrings: class name -> (actions, observations). A | parts an env's variants.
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
MOST_ACTIONS = 64
# Bounds beyond this stand for none.
HUGE = 1e6


def _documented(core: Any, which: int, count: int) -> list[str]:
    known = _GYMNASIUM.get(type(core).__name__) if package_of(core) == "gymnasium" else None
    variants = [variant.split(", ") for variant in known[which].split(" | ") if variant] if known else []
    return next((names for names in variants if len(names) == count), [])


def leaf_name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)) or "obs"


def dimension_names(core: Any, path: tuple[Any, ...], shape: tuple[int, ...], most: int) -> list[str]:
    """Names for the first `most` numbers of one leaf of the observation, flattened."""
    stem, size = leaf_name(path), math.prod(shape)
    if not path and (documented := _documented(core, 1, size)):
        return documented[:most]
    return [f"{stem}[{index}]" for index in range(min(size, most))] if shape else [stem]


def action_names(core: Any, space: spaces.Space) -> list[str]:
    """One name for each choice of a Discrete space, and for each component of any other."""
    if isinstance(space, spaces.Discrete):
        plain = [f"action {space.start + index}" for index in range(space.n)]
    else:
        plain = [f"action[{index}]" for index in range(math.prod(space.shape or ()))]
    offered = getattr(core, "action_names", None)
    if offered is None:
        offered = _documented(core, 0, len(plain))
    if hasattr(core, "get_action_meanings"):
        offered = core.get_action_meanings()
    elif isinstance(getattr(core, "actions", None), EnumMeta):
        offered = [member.name for member in core.actions]
    return [str(name) for name in offered] if len(offered) == len(plain) else plain


def output_names(names: list[str], space: spaces.Space) -> list[str]:
    """One name for each of the numbers in `Thoughts`."""
    if not isinstance(space, spaces.MultiDiscrete):
        return names
    parts = zip(names, np.ravel(space.start), categories(space), strict=True)
    return [f"{name} = {start + choice}" for name, start, count in parts for choice in range(count)]
