"""The buffer of PPO and A2C: one rollout, used for one update and then dropped."""

from collections import namedtuple
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from rlnb.buffers.returns import generalized_advantages
from rlnb.devices import get_device, to_device
from rlnb.errors import UsageError
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, get_action_dim, leaves, map_arrays, map_leaves, pick


class RolloutBufferSamples(NamedTuple):
    """A minibatch. `actions` is (batch, action size), and the four after it are (batch,)."""

    observations: Any
    actions: torch.Tensor
    old_values: torch.Tensor
    old_log_prob: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor


class DictRolloutBufferSamples(RolloutBufferSamples):
    """A minibatch whose observations are dicts."""


class Column(NamedTuple):
    """What an algorithm stores for each step of each env."""

    shape: tuple[int, ...] = ()
    dtype: type = np.float32


@cache
def samples_with(names: tuple[str, ...]) -> Any:
    return namedtuple("RolloutBufferSamples", RolloutBufferSamples._fields + names)


def _numpy(values: Any) -> np.ndarray:
    return (values if type(values) is np.ndarray else torch.as_tensor(values).numpy(force=True)).ravel()


class RolloutBuffer:
    """Arrays of shape (buffer_size, n_envs, ...), filled one step at a time. Observations keep their own dtype."""

    _ARRAYS = ("observations", "actions", "rewards", "episode_starts", "values", "log_probs", "advantages", "returns")
    # The columns that the algorithm has declared beyond those. Each is an attribute, and a field of the samples.
    extra_columns: dict[str, Column] = {}  # noqa: RUF012

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "auto",
        gae_lambda: float = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
    ) -> None:
        self.buffer_size, self.n_envs = buffer_size, n_envs
        self.observation_space, self.action_space = observation_space, action_space
        self.action_dim = get_action_dim(action_space)
        self.device = get_device(device)
        self.gae_lambda, self.gamma = gae_lambda, gamma
        self.generator = np.random.default_rng()
        self.reset()

    def reset(self) -> None:
        """Empty the buffer, and size it to the present `buffer_size` and `n_envs`."""
        shape = (self.buffer_size, self.n_envs)
        self.observations = map_leaves(lambda leaf: np.zeros(shape + leaf.shape, leaf.dtype), self.observation_space)
        self.actions = np.zeros((*shape, self.action_dim), np.float32)
        columns = np.zeros((6, *shape), np.float32)
        self.rewards, self.episode_starts, self.values, self.log_probs, self.advantages, self.returns = columns
        self._allocate_extra_columns()
        self.pos = 0
        self._stores = [(path, pick(self.observations, path)) for path, _ in leaves(self.observation_space)]

    def _declare(self, columns: dict[str, Column]) -> None:
        if (extra := {name: each for name, each in columns.items() if name not in self._ARRAYS}) != self.extra_columns:
            self.extra_columns = extra
            self._allocate_extra_columns()

    def _allocate_extra_columns(self) -> None:
        for name, column in self.extra_columns.items():
            setattr(self, name, np.zeros(self.rewards.shape + column.shape, column.dtype))

    @property
    def full(self) -> bool:
        return self.pos == len(self.rewards)

    def size(self) -> int:
        """The number of steps held, for each env."""
        return self.pos

    def add(
        self, obs: Obs, action: np.ndarray, reward: np.ndarray, episode_start: np.ndarray, value: Any, log_prob: Any
    ) -> None:
        """Store one step of every env. `value` may be None where `values` is filled in at the end."""
        if self.full:
            raise UsageError(f"The rollout buffer is full, with {self.pos} steps. Call reset() before adding more.")
        values = self.values[self.pos] if value is None else _numpy(value)
        self._store(obs, action.reshape(-1, self.action_dim), reward, episode_start, values, _numpy(log_prob))

    def _store(
        self,
        obs: Obs,
        actions: np.ndarray,
        rewards: np.ndarray,
        episode_starts: np.ndarray,
        values: np.ndarray,
        log_probs: np.ndarray,
    ) -> None:
        """`add` for arrays that have the shapes of the columns' rows."""
        step = self.pos
        for path, store in self._stores:
            store[step] = pick(obs, path) if path else obs
        self.actions[step] = actions
        self.rewards[step] = rewards
        self.episode_starts[step] = episode_starts
        self.values[step] = values
        self.log_probs[step] = log_probs
        self.pos = step + 1

    def compute_returns_and_advantage(self, last_values: Any, dones: np.ndarray) -> None:
        """Fill `advantages` and `returns`, given the values and dones that follow the last step."""
        ends = np.concatenate([self.episode_starts[1:], np.reshape(dones, (1, -1))])
        self.advantages = generalized_advantages(
            self.rewards, self.values, _numpy(last_values), ends, self.gamma, self.gae_lambda
        )
        self.returns = self.advantages + self.values

    def shuffled_indices(self, batch_size: int | None) -> list[np.ndarray]:
        """Every transition's index once, in minibatches. The last is smaller where the size does not divide."""
        if not self.full:
            raise UsageError(f"The rollout has {self.pos} of its {len(self.rewards)} steps, and is learnt from whole.")
        return self._minibatch_indices(self.generator.permutation(self.rewards.size), batch_size or self.rewards.size)

    def _minibatch_indices(self, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
        return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]

    def get(self, batch_size: int | None = None) -> Iterator[RolloutBufferSamples]:
        """One pass over the rollout in random minibatches, or in one batch."""
        return map(self._get_samples, self.shuffled_indices(batch_size))

    def sample(self, batch_size: int) -> RolloutBufferSamples:
        """Transitions drawn with replacement from those held."""
        return self._get_samples(self.generator.integers(self.pos * self.n_envs, size=batch_size))

    def _get_samples(self, batch_inds: np.ndarray | slice) -> RolloutBufferSamples:
        samples = self._take(np.arange(self.rewards.size)[batch_inds] if isinstance(batch_inds, slice) else batch_inds)
        return type(samples)(*map_arrays(lambda array: to_device(array, self.device), samples))

    def _minibatch(self, indices: np.ndarray) -> RolloutBufferSamples:
        """What an engine is given: arrays, unless a subclass makes its own samples."""
        return self._get_samples(indices) if is_overridden(self, "_get_samples") else self._take(indices)

    def _take(self, indices: np.ndarray) -> RolloutBufferSamples:
        def take(array: np.ndarray) -> np.ndarray:
            return array.take(indices) if array.ndim == 2 else array.reshape(-1, *array.shape[2:]).take(indices, 0)

        kind: Any = DictRolloutBufferSamples if isinstance(self.observations, dict) else RolloutBufferSamples
        columns = [self.actions, self.values, self.log_probs, self.advantages, self.returns]
        if self.extra_columns:
            kind = samples_with(tuple(self.extra_columns))
            columns += [getattr(self, name) for name in self.extra_columns]
        return kind(map_arrays(take, self.observations), *map(take, columns))

    def _bytes_held(self) -> int:
        return sum(store[: self.pos].nbytes for _, store in self._stores)

    def _state(self) -> dict[str, Any]:
        return {
            name: map_arrays(lambda array: array[: self.pos], getattr(self, name))
            for name in (*self._ARRAYS, *self.extra_columns)
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.reset()
        self.pos = len(state["rewards"])
        for path, store in self._stores:
            store[: self.pos] = pick(state["observations"], path)
        for name in (*self._ARRAYS[1:], *self.extra_columns):
            getattr(self, name)[: self.pos] = state[name]
