"""From a network's outputs to an env's actions."""

from typing import Any

import numpy as np
from gymnasium import spaces


class ActionMap:
    """Turns a batch of flat network actions into ones of the space's shape, dtype and range.

    Networks count choices from 0 whatever the space's `start`. A squashed Box action lies in [-1, 1]
    and is stretched to the bounds; any other is clipped to them.
    """

    _last_bounds: tuple[Any, Any] = None, None

    def __init__(self, space: Any, squashed: bool) -> None:
        self._space, self._squashed = space, squashed
        self._shape, self._continuous = (-1, *space.shape), isinstance(space, spaces.Box)
        self._shifted = bool(np.any(getattr(space, "start", 0)))
        self._as_they_are = isinstance(space, spaces.Discrete) and not self._shifted

    def __call__(self, actions: np.ndarray) -> np.ndarray:
        if self._as_they_are:
            return actions.ravel() if actions.dtype is self._space.dtype else actions.ravel().astype(self._space.dtype)
        space, actions = self._space, actions.reshape(self._shape)
        if self._continuous:
            actions = self.unscale(actions) if self._squashed else actions
            low, high = self._bounds_for(len(actions))
            return np.minimum(np.maximum(actions, low), high).astype(space.dtype, copy=False)
        choices = actions.astype(space.dtype)
        return choices + space.start if self._shifted else choices

    def _bounds_for(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """For a few actions a row each, since broadcasting takes three times as long. An env may move its bounds."""
        low, high, (known, bounds) = self._space.low, self._space.high, self._last_bounds
        if rows > 256 or not (type(low) is type(high) is np.ndarray and low.ndim == high.ndim == len(self._shape) - 1):
            return low, high
        if known != (key := (rows, low.tobytes(), high.tobytes())):
            self._last_bounds = key, (bounds := (low[None].repeat(rows, 0), high[None].repeat(rows, 0)))
        return bounds

    def scale(self, action: np.ndarray) -> np.ndarray:
        """From the Box's bounds to [-1, 1]."""
        return 2.0 * (action - self._space.low) / (self._space.high - self._space.low) - 1.0

    def unscale(self, scaled_action: np.ndarray) -> np.ndarray:
        """From [-1, 1] to the Box's bounds."""
        return self._space.low + 0.5 * (scaled_action + 1.0) * (self._space.high - self._space.low)
