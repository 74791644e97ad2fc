"""Keeping a replay buffer within the machine's memory."""

from contextlib import suppress
from pathlib import Path

import psutil

from rlnb.buffers.replay import SPARE_ROWS, ReplayBuffer
from rlnb.errors import UsageError

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class OutOfMemoryError(UsageError, MemoryError):
    """A run whose replay buffer would not fit."""


def make_room(buffer: ReplayBuffer, n_envs: int, steps: int) -> None:
    """Reserve what a run of so many steps will store, or refuse the run."""
    if buffer.n_envs != n_envs:
        raise UsageError(
            f"The replay buffer holds the steps of {buffer.n_envs} envs, and the model now has {n_envs}. "
            "Use as many envs as before, or empty the buffer: model.replay_buffer.reset()."
        )
    held, reserved, row_bytes = buffer.size(), len(buffer.rewards), buffer._bytes_per_step()
    rows = min(held + -(-max(steps, 0) // n_envs), buffer.buffer_size)
    # Growing copies what is held, so for a moment that is there twice.
    needed, free = (rows - (0 if rows > reserved else held)) * row_bytes, free_memory()
    if needed > free:
        fitting = int(float(f"{0.8 * free / row_bytes * n_envs:.2g}"))
        other = "" if buffer.optimize_memory_usage else ", or optimize_memory_usage=True, which halves the observations"
        raise OutOfMemoryError(
            f"This run would store {rows * n_envs:,} transitions, which needs {needed / 1e9:,.1f} GB, "
            f"but {free / 1e9:,.1f} GB of memory is free. Use buffer_size={fitting:_}{other}."
        )
    if rows > reserved:
        buffer._reserve(min(max(rows + SPARE_ROWS, 2 * reserved), max(rows, free // row_bytes)))


def free_memory() -> int:
    free = psutil.virtual_memory().available
    # In a container, such as a JupyterHub's, the figure above is the host's.
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)
