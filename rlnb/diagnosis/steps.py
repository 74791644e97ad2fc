"""Consecutive steps in one form, whether a buffer stored them or a probe played them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.spaces import Obs, categories, is_image_space, leaves, map_arrays, pick

# How a step leaves its episode. CUT is where the record stops and the episode does not.
GOES_ON, TERMINATED, TRUNCATED, CUT = range(4)
MOST_STEPS, MOST_COLUMNS = 4096, 256


@dataclass
class Steps:
    """
    Attributes:
        inputs: The observations as the policy gets them.
        actions: (steps, action size), as the env gets them.
        rewards: As the algorithm gets them, so scaled if a `VecNormalize` does that.
        starts: Whether each step is the first of its episode.
    """

    space: spaces.Space
    inputs: Obs
    actions: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    starts: np.ndarray
    # The share of the actions that the env's masks ruled out, where it gave any.
    illegal: float | None = None

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The inputs as (steps, columns): choices one-hot, and an even sample of a large array."""
        return np.hstack([_columns(leaf, pick(self.inputs, path)) for path, leaf in leaves(self.space)])

    @cached_property
    def quantities(self) -> dict[tuple[Any, int], np.ndarray]:
        """By leaf and index, each input that is a measured number: no choice and no pixel."""
        boxes = [(path, leaf) for path, leaf in leaves(self.space) if isinstance(leaf, spaces.Box)]
        return {
            (path, index): column
            for path, leaf in boxes
            if not is_image_space(leaf)
            for index, column in enumerate(
                pick(self.inputs, path).reshape(len(self), -1).T[:MOST_COLUMNS].astype(float)
            )
        }

    @cached_property
    def stretches(self) -> list[slice]:
        """Each episode, or the part of it that is here."""
        stops = (self.ends != GOES_ON).nonzero()[0] + 1
        return [slice(start, stop) for start, stop in zip([0, *stops.tolist()], stops.tolist(), strict=False)]

    @cached_property
    def episodes(self) -> list[slice]:
        """The whole ones."""
        return [each for each in self.stretches if self.starts[each.start] and self.ends[each.stop - 1] != CUT]

    def discounted_returns(self, gamma: float) -> np.ndarray:
        returns, following = np.zeros(len(self)), 0.0
        for index in reversed(range(len(self))):
            returns[index] = following = self.rewards[index] + gamma * following * (self.ends[index] == GOES_ON)
        return returns


def _columns(leaf: spaces.Space, values: np.ndarray) -> np.ndarray:
    rows = values.reshape(len(values), -1)
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) and categories(leaf).sum() <= MOST_COLUMNS:
        return np.hstack([column[:, None] == np.unique(column) for column in rows.T]).astype(float)
    return rows[:, :: -(-rows.shape[1] // MOST_COLUMNS)].astype(float)


def action_columns(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    return _columns(space, actions)


def _by_env(array: np.ndarray) -> np.ndarray:
    """From (steps, envs, ...) to one env's steps after another's."""
    return array.swapaxes(0, 1).reshape(-1, *array.shape[2:])


def _stored(model: Any, inputs: Obs, actions: np.ndarray, rewards: np.ndarray, ends: np.ndarray, first: Any) -> Steps:
    starts = np.vstack([np.broadcast_to(first, ends.shape[1]), ends[:-1] != GOES_ON])
    ends[-1][ends[-1] == GOES_ON] = CUT
    taken = model.policy._action_map(_by_env(actions)).reshape(rewards.size, -1)
    columns = _by_env(rewards).astype(float), _by_env(ends), _by_env(starts)
    return Steps(model.observation_space, inputs, taken, *columns)


def from_rollout(model: Any, limit: float | None) -> Steps | None:
    """`limit` is the length at which episodes are truncated. The buffer does not tell those from the others."""
    buffer = model.rollout_buffer
    if (count := min(buffer.pos, max(MOST_STEPS // buffer.n_envs, 256))) < 2:
        return None
    ends = np.zeros((count, buffer.n_envs), int)
    ends[:-1] = TERMINATED * buffer.episode_starts[1:count]
    inputs = map_arrays(lambda array: _by_env(array[:count]), buffer.observations)
    steps = _stored(model, inputs, buffer.actions[:count], buffer.rewards[:count], ends, buffer.episode_starts[0] > 0)
    for each in steps.stretches if limit is not None else ():
        if steps.ends[last := each.stop - 1] == CUT or not steps.starts[each.start] or each.stop - each.start >= limit:
            # A truncated episode's last reward has gained the value of what would have followed.
            steps.ends[last] = CUT if steps.ends[last] == CUT or not steps.starts[each.start] else TRUNCATED
            steps.rewards[last] = steps.rewards[last - 1] if last > each.start else np.median(steps.rewards)
    return steps


def from_replay(model: Any) -> Sequence[Steps]:
    """The latest steps, and the oldest ones, which are the most random."""
    buffer, normalizer = model.replay_buffer, model._normalizer
    count, found = min(buffer.size(), max(MOST_STEPS // buffer.n_envs, 256)), []
    for first in dict.fromkeys([buffer._added - count, buffer._added - buffer.size()]) if count > 1 else ():
        rows = np.arange(first, first + count) % buffer.buffer_size
        inputs, rewards = map_arrays(lambda array: _by_env(array[rows]), buffer.observations), buffer.rewards[rows]  # noqa: B023
        if normalizer is not None:
            inputs, rewards = (
                normalizer._transform(normalizer._standardize, inputs),
                normalizer.normalize_reward(rewards),
            )
        ends = np.where(buffer.timeouts[rows], TRUNCATED, TERMINATED * (buffer.dones[rows] > 0))
        found.append(_stored(model, inputs, buffer.actions[rows], rewards, ends, first == 0))
    return found
