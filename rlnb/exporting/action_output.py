"""The last step of every export: from the network's output for a Box to the env's action."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from rlnb.nets.outputs import float_bounds, needs_float64


class BoxOutput(NamedTuple):
    """The action is `clip(offset + scale * output, low, high)`, computed in the dtype of these arrays."""

    offset: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray


def box_output(space: spaces.Box, squashed: bool, target: spaces.Box) -> BoxOutput:
    """`space` is the model's. `target` is the same, or the space that `RescaleAction` maps it to."""
    low, high = float_bounds(target)
    offset, scale = low / 2 + high / 2, high / 2 - low / 2
    if not squashed and target is space:
        offset, scale = np.zeros(space.shape), np.ones(space.shape)
    elif not squashed:
        own_low, own_high = float_bounds(space)
        scale = scale / (own_high / 2 - own_low / 2)
        offset = offset - scale * (own_low / 2 + own_high / 2)
    # Not every ONNX runtime has float64, so it is used only where it is needed.
    dtype = np.float64 if needs_float64(target) else target.dtype
    return BoxOutput(*(np.asarray(each, dtype) for each in (offset, scale, low, high)))
