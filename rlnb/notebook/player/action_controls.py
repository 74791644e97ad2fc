"""The buttons, sliders and key bindings through which a user acts in an action space. `user_input.js` draws them."""

import re
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.notebook.stepping.labels import MAX_ACTIONS, MAX_FINITE_BOUND
from rlnb.spaces import categories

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


def describe_controls(names: list[str], space: spaces.Space) -> dict[str, Any]:
    """Buttons for a small Discrete space, sliders for other array spaces, and no controls for any other space."""
    if isinstance(space, spaces.Discrete) and space.n <= MAX_ACTIONS:
        buttons = [{"name": n, "value": int(space.start) + i, "keys": _keys_for(n)} for i, n in enumerate(names)]
        idle = [b["value"] for b in buttons if re.match(r"(no-?op|nothing|none|no |stay|idle)", str(b["name"]).lower())]
        return {"buttons": buttons, "sliders": [], "idle": idle[0] if idle else None}
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        # An unbounded side of a slider ends at -1 or 1, or 1 beyond the other bound if that is further out.
        low, high = space.low.astype(float), space.high.astype(float)
        low = np.where(low > -MAX_FINITE_BOUND, low, np.minimum(high - 1, -1))
        high = np.where(high < MAX_FINITE_BOUND, high, np.maximum(low + 1, 1))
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
    """The keys for an action, from the words in its name. Joined words count too, as in Atari's UPRIGHTFIRE."""
    either = "|".join(_KEYS)
    words = [word for word in re.findall("[a-z]+", name.lower()) if re.fullmatch(f"({either})+", word)]
    return [_KEYS[part] for word in words for part in re.findall(either, word)]
