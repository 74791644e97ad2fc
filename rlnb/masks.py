"""Action masks: their layout, and the check that each one passes, whether an env or a caller gave it.

A mask has an entry for each choice, which is true where that choice is legal. Those of a MultiDiscrete's components
are concatenated. Each switch of a MultiBinary has two: whether it may be 0, and whether it may be 1.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import categories, get_action_dim


def is_maskable(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


class MaskLayout:
    """
    Attributes:
        sizes: The number of choices in each component of an action.
        starts: Where each component's entries begin.
        size: The number of entries in a mask.
    """

    def __init__(self, space: spaces.Space) -> None:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            self.sizes: list[int] = categories(space).tolist()
        elif isinstance(space, spaces.MultiBinary):
            self.sizes = [2] * get_action_dim(space)
        else:
            raise UsageError(
                f"The actions are {space}, which cannot be masked. The algorithm only supports masks for Discrete, "
                "MultiDiscrete and MultiBinary actions. Train without masks, with PPO for example."
            )
        self._space, self.size, self.starts = space, sum(self.sizes), np.cumsum([0, *self.sizes[:-1]])
        self._gap = bytes(min(self.sizes))

    def checked(self, masks: Sequence[Any], source: Callable[[int], str]) -> np.ndarray:
        """One mask for each env, as a (envs, size) array of bools. `source` says where the i-th came from."""
        try:
            batch = np.array(masks).reshape(len(masks), self.size)
            if batch.dtype.kind == "b" or (batch.dtype.kind in "iuf" and batch.min() >= 0):
                batch = batch.astype(bool, copy=False)
                # A component with no legal choice is a run of zeros, which is far quicker to look for.
                if self._gap not in batch.tobytes() or np.logical_or.reduceat(batch, self.starts, axis=1).all():
                    return batch
        except (TypeError, ValueError):
            pass
        return np.array([self._checked_one(mask, source(index)) for index, mask in enumerate(masks)])

    def given(self, masks: Any, rows: int) -> np.ndarray:
        """The `action_masks` argument of a call with so many observations. A single mask serves them all."""
        masks = masks.detach().cpu().numpy() if hasattr(masks, "detach") else masks
        flat = _flattened(masks)
        if flat is None or flat.size != rows * self.size:
            return self._checked_one(masks, "action_masks")[None].repeat(rows, axis=0)
        return self.checked(list(flat.reshape(rows, -1)), lambda i: f"action_masks[{i}]" if i else "action_masks")

    def allows(self, masks: np.ndarray, actions: Any) -> np.ndarray:
        """For each mask and its action, whether that is in the space and legal."""
        choices = np.reshape(actions, (len(masks), -1)) - np.ravel(getattr(self._space, "start", 0))
        if choices.shape[1] != len(self.sizes):
            return np.zeros(len(masks), bool)
        exists = (choices >= 0) & (choices < self.sizes) & (choices == choices // 1)
        return (exists & np.take_along_axis(masks, self.starts + np.where(exists, choices, 0).astype(int), 1)).all(1)

    def sample(self, masks: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """For each mask, an action drawn uniformly from its legal ones."""
        scores = np.where(masks, generator.random(masks.shape), -1)
        parts = zip(self.starts, self.sizes, strict=True)
        choices = np.array([scores[:, start : start + size].argmax(axis=1) for start, size in parts]).T
        space: Any = self._space
        return (choices.reshape(-1, *space.shape) + getattr(space, "start", 0)).astype(space.dtype)

    def _checked_one(self, mask: Any, source: str) -> np.ndarray:
        flat = _flattened(mask)
        if flat is None or not (flat >= 0).all():
            raise UsageError(f"{source} is {mask!r:.200}. A mask holds True or 1 for legal choices, else False or 0.")
        if flat.size != self.size:
            order = {
                spaces.MultiDiscrete: "each choice of each component, one component after another",
                spaces.MultiBinary: "each switch being 0, and one for its being 1",
            }
            each = next((text for kind, text in order.items() if isinstance(self._space, kind)), "each action")
            raise UsageError(
                f"{source} has {flat.size} entries, but a mask for {self._space} has the shape ({self.size},), with "
                f"one True or False for {each}."
            )
        if not (legal := np.logical_or.reduceat(flat > 0, self.starts)).all():
            where = "" if len(self.sizes) == 1 else f" in component {legal.argmin()}"
            raise UsageError(
                f"{source} leaves no legal action{where}. End the episode when no move is left, or add a 'pass' action."
            )
        return flat > 0


def _flattened(mask: Any) -> np.ndarray | None:
    """None unless it holds numbers. Gymnasium's MultiDiscrete masks are tuples of arrays of different lengths."""
    with suppress(TypeError, ValueError):
        parts = [_flattened(part) for part in mask] if isinstance(mask, list | tuple) else [np.ravel(mask)]
        flat = np.concatenate(parts) if parts else np.zeros(0)  # type: ignore[arg-type]
        return flat if flat.dtype.kind in "biuf" else None
    return None
