"""A step's observations, actions and rewards, in memory that the workers share.

The memory is an anonymous file, so the system frees it when the last process that uses it exits, even by a crash.
"""

import math
import mmap
import os
import tempfile
from typing import IO, Any

import gymnasium as gym
import numpy as np

from rlnb.envs.step_results import holds_arrays
from rlnb.spaces import Obs, leaves, map_leaves

_ALIGNMENT = 64


def anonymous_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it has no small limit in a container.
        return open(os.memfd_create("rlnb"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def _size(leaf: Any, n_envs: int) -> int:
    return math.ceil(n_envs * math.prod(leaf.shape) * leaf.dtype.itemsize / _ALIGNMENT) * _ALIGNMENT


def shared_arrays(descriptor: int, observation_space: gym.Space, action_space: gym.Space, n_envs: int) -> Obs:
    """Arrays for observations, actions and rewards, mapped onto the file, which is grown to hold them.

    A leaf of no fixed size gets an object array that is not shared.
    """
    space = gym.spaces.Tuple([observation_space, action_space, gym.spaces.Box(-np.inf, np.inf, (), np.float32)])
    size = sum(_size(leaf, n_envs) for _, leaf in leaves(space) if holds_arrays(leaf))
    if os.fstat(descriptor).st_size < size:
        os.ftruncate(descriptor, size)
    memory, offset = mmap.mmap(descriptor, size), 0

    def view(leaf: Any) -> np.ndarray:
        nonlocal offset
        if not holds_arrays(leaf):
            return np.empty(n_envs, object)
        start, offset = offset, offset + _size(leaf, n_envs)
        return np.ndarray((n_envs, *leaf.shape), leaf.dtype, memory, start)

    return map_leaves(view, space)


def unshared_paths(space: gym.Space) -> list[tuple[Any, ...]]:
    """The paths of the leaves that have no fixed size, and so are sent in messages."""
    return [path for path, leaf in leaves(space) if not holds_arrays(leaf)]
