"""The buffer of RecurrentPPO, whose minibatches are runs of consecutive steps."""

from typing import Any

import numpy as np

from rlnb.buffers.rollout import RolloutBuffer, RolloutBufferSamples, samples_with
from rlnb.nets.ppo_variants.recurrent import RNNStates, unpacked


class RecurrentRolloutBuffer(RolloutBuffer):
    """A minibatch holds sequences of equal length, one after another, each from a single env.

    Its samples also have `lstm_states`, from before each sequence, and `episode_starts`. A sequence continues across
    the end of an episode, so none is padded, and sb3-contrib's `mask` is 1 throughout.
    """

    lstm_states: np.ndarray

    def _minibatch_indices(self, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
        """Each is (sequences, steps). The sequences are as long as the rollout and `batch_size` allow."""
        steps, n_envs = self.rewards.shape
        length, minibatches = min(batch_size, steps), []
        envs = order[order < n_envs]
        for first in range(0, steps, length):
            sequences = envs[:, None] + n_envs * np.arange(first, min(first + length, steps))
            minibatches += np.split(sequences, range(batch_size // length, n_envs, batch_size // length))
        return sorted(minibatches, key=lambda indices: order[indices[0, 0]])

    def _get_samples(self, batch_inds: np.ndarray | slice) -> RolloutBufferSamples:
        samples: Any = super()._get_samples(batch_inds)
        return samples._replace(lstm_states=RNNStates(*samples.lstm_states))

    def _take(self, indices: np.ndarray) -> RolloutBufferSamples:
        sequences = indices.reshape(len(indices), -1)
        states = self.lstm_states.reshape(-1, *self.lstm_states.shape[2:]).take(sequences[:, 0], 0)
        fields = super()._take(sequences.ravel())._asdict() | {
            "lstm_states": unpacked(states),
            "episode_starts": self.episode_starts.take(sequences.ravel()),
            "mask": np.ones(sequences.size, np.float32),
        }
        return samples_with(tuple(fields)[len(RolloutBufferSamples._fields) :])(**fields)
