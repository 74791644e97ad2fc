"""From an env's observations to a network's inputs."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch.nn import functional

from rlnb.errors import UsageError
from rlnb.spaces import Obs, categories, is_image_space, leaves, map_arrays, map_leaves, pick


def obs_as_tensor(obs: Obs, device: torch.device | str) -> Any:
    """A batch of observations as tensors on `device`, in the same structure."""
    return map_arrays(lambda array: torch.as_tensor(array, device=device), obs)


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
    for path, _ in leaves(space):
        try:
            pick(observation, path)
        except (KeyError, IndexError, TypeError):
            raise UsageError(f"The observation has no part {list(path)}, but the model's space is {space}.") from None
    sizes: set[int | None] = set()

    def batch_leaf(leaf: Any, value: Any) -> np.ndarray:
        array = np.array(value.cpu() if isinstance(value, torch.Tensor) else value)
        if array.ndim >= 3 and array.shape[-3:] != leaf.shape and is_image_space(leaf):
            array = np.moveaxis(array, -1, -3)
        if leaf.shape not in (array.shape, array.shape[1:]):
            raise UsageError(
                f"Unexpected observation shape {np.shape(value)} for {leaf}. "
                f"Give one of shape {leaf.shape}, or a batch with one more axis in front."
            )
        sizes.add(None if array.shape == leaf.shape else len(array))
        return array.reshape(-1, *leaf.shape)

    batch = map_leaves(batch_leaf, space, observation)
    if len(sizes) > 1:
        raise UsageError("The parts of the observation have different batch sizes. Batch all of them alike, or none.")
    return batch, sizes != {None}
