"""From a network's outputs to an env's actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import diverged


def needs_float64(space: spaces.Space) -> bool:
    """Whether this is a Box whose own dtype is unfit for arithmetic: whole numbers, float16, or a range too wide."""
    if not isinstance(space, spaces.Box):
        return False
    if space.dtype not in (np.float32, np.float64):
        return True
    with np.errstate(over="ignore"):
        return space.is_bounded() and not np.isfinite(space.high - space.low).all()


def float_bounds(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """The bounds as float64. Huge integers are moved inwards, since one that was rounded outwards could overflow."""
    low, high = np.asarray(space.low, np.float64), np.asarray(space.high, np.float64)
    if np.issubdtype(space.dtype, np.floating):
        return low, high
    return (
        np.where(np.abs(low) > 2**53, np.nextafter(low, high), low),
        np.where(np.abs(high) > 2**53, np.nextafter(high, low), high),
    )


class ActionMap:
    """Turns a batch of flat network actions into ones of the space's shape, dtype and range.

    Networks count choices from 0 whatever the space's `start`. A squashed Box action lies in [-1, 1]
    and is stretched to the bounds; any other is clipped to them.
    """

    _last_bounds: tuple[Any, Any] = None, None

    def __new__(cls, space: Any = None, squashed: bool = False) -> "ActionMap":
        # The choice is made once, so that an ordinary step does not pay for it.
        return super().__new__(_Float64ActionMap if needs_float64(space) else cls)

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
        """From the Box's bounds to [-1, 1]. A component whose bounds are equal gives -1."""
        low, high = self._space.low, self._space.high
        return 2.0 * (action - low) / np.where(high > low, high - low, 1) - 1.0

    def unscale(self, scaled_action: np.ndarray) -> np.ndarray:
        """From [-1, 1] to the Box's bounds."""
        return self._space.low + 0.5 * (scaled_action + 1.0) * (self._space.high - self._space.low)


class _Float64ActionMap(ActionMap):
    """For a Box that `needs_float64`. Whole numbers are rounded to the nearest, so that each can be reached."""

    def __call__(self, actions: np.ndarray) -> np.ndarray:
        actions = actions.reshape(self._shape).astype(np.float64)
        actions = np.clip(self.unscale(actions) if self._squashed else actions, *float_bounds(self._space))
        if self._space.dtype.kind != "f":
            if np.isnan(actions).any():  # The cast would hide it.
                raise diverged({}, "the action to be taken")
            actions = np.rint(actions)
        return actions.astype(self._space.dtype)

    def _middle_and_radius(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = float_bounds(self._space)
        return low / 2 + high / 2, high / 2 - low / 2

    def scale(self, action: np.ndarray) -> np.ndarray:
        middle, radius = self._middle_and_radius()
        return (action - middle) / np.where(radius > 0, radius, 1)

    def unscale(self, scaled_action: np.ndarray) -> np.ndarray:
        middle, radius = self._middle_and_radius()
        return middle + scaled_action * radius
