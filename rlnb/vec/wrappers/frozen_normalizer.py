"""A `VecNormalize`'s observation scaling with frozen statistics, which `act` and the exports apply without an env."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import Obs
from rlnb.vec.wrappers.normalize import VecNormalize, recent


@dataclass(frozen=True)
class Scaling:
    """Normalises a batch of one Box. Where frames were stacked after normalising, `frames` of them lie along `axis`."""

    mean: np.ndarray
    std: np.ndarray
    clip: float
    frames: int = 1
    axis: int = -1

    def repeated(self, per_frame: np.ndarray) -> np.ndarray:
        return per_frame if self.frames == 1 else np.concatenate([per_frame] * self.frames, self.axis)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        scaled, started = [], np.zeros(len(batch), bool)
        for index, frame in enumerate(np.split(batch, self.frames, self.axis) if self.frames > 1 else [batch]):
            # The zero padding before an episode's first frame was added after normalisation, so it stays zero.
            started |= index == self.frames - 1 or frame.reshape(len(frame), -1).any(axis=1)
            scaled.append(np.clip((frame - self.mean) / self.std, -self.clip, self.clip).astype(np.float32))
            scaled[-1][~started] = 0
        return np.concatenate(scaled, self.axis)


def scalings(normalizer: VecNormalize | None, space: spaces.Space) -> dict[Any, Scaling]:
    """The scalings by Dict key, or under None for a Box. `space` is the policy's, after any outer wrappers."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    found = {}
    for key, statistics in normalizer._obs_statistics().items():
        leaf = space if key is None else getattr(space, "spaces", {}).get(key)
        stacking = _stacking(np.shape(statistics.mean), getattr(leaf, "shape", None))
        if stacking is None:
            raise UsageError(
                f"A wrapper outside VecNormalize turns {normalizer._raw_space} into {space}, which cannot be done "
                "again without the env. Make VecNormalize the outermost wrapper, or call predict on what the env gives."
            )
        found[key] = Scaling(
            statistics.mean, np.sqrt(statistics.var + normalizer.epsilon), normalizer.clip_obs, *stacking
        )
    return found


def looks_normalized(batch: Obs, by_key: dict[Any, Scaling]) -> bool:
    """Whether the newest frame of the batch's last observation is among a normaliser's recent outputs."""
    key, scaling = next(iter(by_key.items()))
    frame = np.split(batch if key is None else batch[key], scaling.frames, scaling.axis)[-1][-1]
    given = (
        each if key is None else each.get(key)
        for each in recent.observations
        if isinstance(each, dict) == (key is not None)
    )
    return any(np.isin(frame, values).all() for values in given if values is not None)


def _stacking(frame: tuple[int, ...], stack: tuple[int, ...] | None) -> tuple[int, int] | None:
    """How many frames make the stack, and along which axis from the end."""
    if stack is None or len(stack) != len(frame):
        return None
    match [axis for axis in range(-len(frame), 0) if frame[axis] != stack[axis]]:
        case []:
            return 1, -1
        case [axis] if stack[axis] % frame[axis] == 0:
            return stack[axis] // frame[axis], axis
    return None
