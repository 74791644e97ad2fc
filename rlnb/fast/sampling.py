"""`ReplayBuffer._choose` as one kernel, for the commonest case: flat float32 observations, one step, no normaliser."""

from typing import Any

import numpy as np

from rlnb.buffers.replay import ReplayBuffer, Transitions
from rlnb.fast.kernel import Doubles, Indices, Matrix, Vector, kernel


@kernel
def draw(
    levels: Doubles,
    oldest: int,
    held: int,
    gamma: float,
    stored: Matrix,
    stored_next: Matrix,
    rewards: Vector,
    dones: Vector,
    timeouts: Vector,
    places: Indices,
    observations: Matrix,
    next_observations: Matrix,
    columns: Matrix,
) -> None:
    """`levels` are uniform in [0, 1). The rows of `columns` get the dones, the rewards and the discounts."""
    for row in range(len(levels)):
        place = places[row] = (oldest + int(levels[row] * held)) % held
        for column in range(stored.shape[1]):
            observations[row, column] = stored[place, column]
            next_observations[row, column] = stored_next[place, column]
        done = dones[place] * (1 - timeouts[place])
        columns[0, row], columns[1, row], columns[2, row] = done, rewards[place], gamma * (1 - done)


def is_plain(buffer: Any, normalizer: Any) -> bool:
    stored = buffer.next_observations
    is_flat = type(stored) is np.ndarray and stored.dtype == np.float32
    return type(buffer) is ReplayBuffer and is_flat and normalizer is None and buffer.n_steps == 1 and buffer._added > 0


class PlainSampler:
    """Keeps its views of the buffer and its batch, which each call overwrites."""

    def __init__(self, buffer: Any, rows: int) -> None:
        self.rewards, self.rows, places = buffer.rewards, rows, buffer.rewards.size
        stored = [each.reshape(places, -1) for each in (buffer.observations, buffer.next_observations, buffer.actions)]
        self._sources: Any = *stored[:2], buffer.rewards.ravel(), buffer.dones.ravel(), buffer.timeouts.ravel()
        self._actions, self._places = stored[2], np.zeros(rows, np.int64)
        observations, next_observations = np.zeros((2, rows, stored[0].shape[1]), np.float32)
        columns = np.zeros((3, rows), np.float32)
        self._outputs: Any = self._places, observations, next_observations, columns
        self._batch = Transitions(observations, self._actions, next_observations, *columns)

    def __call__(self, buffer: ReplayBuffer, gamma: float) -> Transitions:
        added, steps = buffer._added, buffer.size()
        oldest, held = (added - steps) * buffer.n_envs, steps * buffer.n_envs
        draw(buffer.generator.random(self.rows), oldest, held, gamma, *self._sources, *self._outputs)
        self._batch.actions = self._actions.take(self._places, 0)
        return self._batch
