"""From an env's observations to a network's inputs."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch.nn import functional

from rlnb.devices import to_device
from rlnb.errors import UsageError
from rlnb.spaces import Obs, as_numbers, categories, is_image_space, leaves, map_arrays, map_leaves, pick, same_shape

_LARGEST_FLOAT32 = np.finfo(np.float32).max


def obs_as_tensor(obs: Obs, device: torch.device | str) -> Any:
    """A batch of observations as tensors on `device`, in the same structure."""
    return map_arrays(lambda array: to_device(array, torch.device(device)), obs)


def rows_in(batch: Any) -> int:
    """The number of observations in a batch."""
    if isinstance(batch, dict | tuple):
        return rows_in(next(iter(batch.values() if isinstance(batch, dict) else batch)))
    return batch.shape[0]


def preprocess_obs(obs: Any, observation_space: spaces.Space, normalize_images: bool = True) -> Any:
    """A batch as float32: images scaled to [0, 1], and discrete values one-hot."""

    def preprocess(space: Any, batch: torch.Tensor) -> torch.Tensor:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes, starts = categories(space).tolist(), np.ravel(space.start).tolist()
            columns = batch.long().reshape(-1, len(sizes)).unbind(1)
            parts = [functional.one_hot(c - start, n) for c, start, n in zip(columns, starts, sizes, strict=True)]
            return torch.cat(parts, dim=1).float()
        if not (normalize_images and is_image_space(space)):
            return batch.float()
        return batch.to(torch.float32, copy=True).div_(255.0)  # In place, since a batch of images is tens of megabytes.

    return map_leaves(preprocess, observation_space, obs)


def as_batch(observation: Obs, space: spaces.Space) -> tuple[Obs, bool]:
    """One observation or many, as a batch with image channels where `space` has them, and whether many were given."""
    is_pair = isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict)
    if is_pair and not isinstance(space, spaces.Tuple):
        raise UsageError(
            "You have passed a tuple of observation and info, as Gymnasium's reset() returns them. "
            "Unpack it: obs, info = env.reset()."
        )
    parts = [_leaf_batch(observation, path, leaf, space) for path, leaf in leaves(space)]
    if len({len(array) for array, _ in parts}) > 1:
        raise UsageError("The parts of the observation have different batch sizes. Batch all of them alike, or none.")
    arrays = (array for array, _ in parts)
    return map_leaves(lambda _: next(arrays), space), all(was_batch for _, was_batch in parts)


def _leaf_batch(observation: Obs, path: tuple[Any, ...], leaf: Any, space: spaces.Space) -> tuple[np.ndarray, bool]:
    try:
        value = pick(observation, path)
    except (KeyError, IndexError, TypeError):
        raise UsageError(f"The observation has no part {list(path)}, but the model's space is {space}.") from None
    try:
        array = as_numbers(value.detach().cpu() if isinstance(value, torch.Tensor) else value)
    except (TypeError, ValueError):
        raise UsageError(f"The observation{_keys(path)} is {value!r:.200}. Give numbers that fit {leaf}.") from None
    # Networks compute in float32, where anything larger is infinite. The comparison is false for NaN too.
    if array.dtype.kind == "f" and not (usable := np.abs(array) <= _LARGEST_FLOAT32).all():
        place = np.argwhere(~usable)[0].tolist()
        raise UsageError(
            f"The observation{_keys(path)}{place or ''} is {array[tuple(place)]}, so no action can be computed. "
            "Drop such rows, as at the head of a rolling mean, or fill them with np.nan_to_num."
        )
    if array.ndim >= 3 and array.shape[-3:] != leaf.shape and is_image_space(leaf):
        array = np.moveaxis(array, -1, -3)
    is_batch = array.ndim > len(leaf.shape) and same_shape(array.shape[1:], leaf.shape)
    if not is_batch and not same_shape(array.shape, leaf.shape):
        raise UsageError(
            f"Unexpected observation shape {np.shape(value)} for {leaf}. "
            f"Give one of shape {leaf.shape}, or a batch with one more axis in front."
        )
    return array.reshape(-1, *leaf.shape), is_batch


def _keys(path: tuple[Any, ...]) -> str:
    return "".join(f"[{key!r}]" for key in path)
