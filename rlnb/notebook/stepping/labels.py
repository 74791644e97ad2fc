"""What to call an env's actions and observations, and which keys press which action."""

import math
import re
from enum import EnumMeta
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError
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
_KEYS = {
    "left": "ArrowLeft",
    "right": "ArrowRight",
    "up": "ArrowUp",
    "down": "ArrowDown",
    "fire": " ",
    "jump": " ",
    "main": "ArrowUp",
    "forward": "ArrowUp",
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


def describe_controls(names: list[str], space: spaces.Space) -> dict[str, Any]:
    """Buttons for a few choices, sliders for other arrays, and neither for what a person cannot enter."""
    if isinstance(space, spaces.Discrete) and space.n <= MOST_ACTIONS:
        buttons = [{"name": n, "value": int(space.start) + i, "keys": _keys_for(n)} for i, n in enumerate(names)]
        idle = [b["value"] for b in buttons if re.match(r"(no-?op|nothing|none|no |stay|idle)", str(b["name"]).lower())]
        return {"buttons": buttons, "sliders": [], "idle": idle[0] if idle else None}
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        # A side without a bound ends at 1, or else at 1 beyond the other side.
        low, high = space.low.astype(float), space.high.astype(float)
        low = np.where(low > -HUGE, low, np.minimum(high - 1, -1))
        high = np.where(high < HUGE, high, np.maximum(low + 1, 1))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low, high = space.start, np.ravel(space.start) + categories(space) - 1
        names = ["action"] if isinstance(space, spaces.Discrete) else names
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        return {"buttons": [], "sliders": [], "idle": None}
    whole = not np.issubdtype(space.dtype, np.floating)
    bounds = zip(names, np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True)
    sliders = [
        {"name": name, "low": a, "high": b, "whole": whole, "upward": "ArrowUp" in _keys_for(name)}
        for name, a, b in bounds
    ]
    return {"buttons": [], "sliders": sliders, "idle": None}


def _keys_for(name: str) -> list[str]:
    """Whole words, or runs of them such as Atari's UPRIGHTFIRE."""
    either = "|".join(_KEYS)
    words = [word for word in re.findall("[a-z]+", name.lower()) if re.fullmatch(f"({either})+", word)]
    return [_KEYS[part] for word in words for part in re.findall(either, word)]


def find_dimensions(dims: Any, names: list[str]) -> list[int]:
    """The places in `names` of dimensions given by index or by name."""
    if isinstance(dims, str) or not hasattr(dims, "__iter__"):
        raise UsageError(f"dims={dims!r} is not valid: it must be a list of indices or names, such as [0, 1].")
    index = checks.Number(0, len(names) - 1, whole=True)
    return [names.index(checks.one_of("dims", d, names)) if isinstance(d, str) else index("dims", d) for d in dims]
