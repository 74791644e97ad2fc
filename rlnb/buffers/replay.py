"""The memory of off-policy algorithms: a ring of the latest transitions, sampled at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from rlnb import checks
from rlnb.devices import get_device, to_device
from rlnb.errors import UsageError
from rlnb.spaces import Obs, example_batch, get_action_dim, leaves, map_arrays, map_leaves, pick

# A run ends with a whole round of steps, so it may pass its budget. Rows that are never written cost no memory.
SPARE_ROWS = 10_000
# A loaded buffer that can hold fewer bytes gets its spare rows back. A larger one is copied only once it has to grow.
SMALL_BUFFER = 2**26


class ReplayBufferSamples(NamedTuple):
    """A minibatch. `actions` is (batch, action size), and the last three are (batch, 1).

    `dones` is 0 after a time limit. `discounts` is None unless the rewards are sums over several steps.
    """

    observations: Any
    actions: torch.Tensor
    next_observations: Any
    dones: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor | None = None


class DictReplayBufferSamples(ReplayBufferSamples):
    """A minibatch whose observations are dicts."""


def td_targets(batch: ReplayBufferSamples, next_values: torch.Tensor, gamma: float) -> torch.Tensor:
    """Each reward plus the discounted value of what followed it, which is nothing once an episode has ended."""
    return batch.rewards + (1 - batch.dones) * (gamma if batch.discounts is None else batch.discounts) * next_values


@dataclass
class Transitions:
    """A minibatch in NumPy, with (batch,) columns. `weights` and `indices` are prioritised replay's."""

    observations: Obs
    actions: np.ndarray
    next_observations: Obs
    dones: np.ndarray
    rewards: np.ndarray
    discounts: Any = None
    weights: np.ndarray | None = None
    indices: np.ndarray | None = None


class ReplayBuffer:
    """Arrays of shape (steps, n_envs, ...) that hold raw observations in their own dtype, for any space.

    Nothing is allocated until it is needed, and the system then hands over pages only as they are written.

    Args:
        buffer_size: The most transitions to hold, over all envs. The attribute of this name counts steps.
        optimize_memory_usage: Keep each observation once, not also as the previous step's next one.
        handle_timeout_termination: Bootstrap past a time limit. False treats it as a true end.
    """

    # Rewards are summed over this many steps, with this discount.
    n_steps, gamma = 1, 0.99
    # The model keeps this up to date, for buffers whose sampling changes over a run.
    progress_remaining = 1.0

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
    ) -> None:
        self.n_envs = checks.count("n_envs", n_envs)
        self.buffer_size = max(checks.count("buffer_size", buffer_size) // self.n_envs, 1)
        self.observation_space, self.action_space = observation_space, action_space
        self.action_dim, self.device = get_action_dim(action_space), get_device(device)
        self.optimize_memory_usage = checks.flag("optimize_memory_usage", optimize_memory_usage)
        self.handle_timeout_termination = checks.flag("handle_timeout_termination", handle_timeout_termination)
        self.generator = np.random.default_rng()
        self._paths = [path for path, _ in leaves(observation_space)]
        self.reset()

    def reset(self) -> None:
        """Forget everything, and give the memory back."""
        # Steps are numbered from 0 for ever. Step s lies in row s % buffer_size until it is overwritten.
        self._added = 0
        # With optimize_memory_usage: the next observations that the following row does not hold, by (row, env).
        self._loose: dict[tuple[int, int], Obs] = {}
        columns = self._columns(0)
        self.observations, self.actions, self.rewards = columns["observations"], columns["actions"], columns["rewards"]
        self.dones, self.timeouts = columns["dones"], columns["timeouts"]
        self.next_observations: Any = columns.get("next_observations")
        vars(self).update(columns)

    def _columns(self, rows: int) -> dict[str, Any]:
        """Empty storage for so many steps, by attribute name."""
        shape = (rows, self.n_envs)
        names = ["observations"] if self.optimize_memory_usage else ["observations", "next_observations"]
        columns = {
            n: map_leaves(lambda leaf: np.zeros(shape + leaf.shape, leaf.dtype), self.observation_space) for n in names
        }
        action_type = np.float32 if isinstance(self.action_space, spaces.Box) else np.int64
        columns["actions"] = np.zeros((*shape, self.action_dim), action_type)
        return columns | {name: np.zeros(shape, np.float32) for name in ("rewards", "dones", "timeouts")}

    def _bytes_per_step(self) -> int:
        sizes: list[int] = []
        map_arrays(lambda array: sizes.append(array.nbytes), self._columns(1))
        return sum(sizes)

    def _reserve(self, rows: int) -> None:
        rows = min(rows, self.buffer_size)
        if rows > len(self.rewards):
            for name, column in self._columns(rows).items():
                _copy_rows(getattr(self, name), column, slice(0, self.size()))
                setattr(self, name, column)

    def _resize(self, buffer_size: int) -> None:
        rows = max(buffer_size // self.n_envs, 1)
        if rows != self.buffer_size and self._added > min(rows, self.buffer_size):
            raise UsageError(
                f"buffer_size cannot become {buffer_size:,} while the buffer holds {self.size() * self.n_envs:,} "
                "transitions and has wrapped or would. Empty it first: model.replay_buffer.reset()."
            )
        self.buffer_size = rows

    @property
    def pos(self) -> int:
        return self._added % self.buffer_size

    @property
    def full(self) -> bool:
        return self._added >= self.buffer_size

    def size(self) -> int:
        """The number of steps held, for each env."""
        return min(self._added, self.buffer_size)

    def _why_not_ready(self) -> str | None:
        return None if self._added else "the replay buffer is empty"

    def add(
        self, obs: Obs, next_obs: Obs, action: Any, reward: Any, done: Any, infos: Sequence[dict[str, Any]]
    ) -> None:
        """Store one step of every env. After an episode's last step, `next_obs` is that episode's last observation."""
        obs, next_obs = (map_leaves(self._as_row, self.observation_space, each) for each in (obs, next_obs))
        actions, dones = np.reshape(action, (self.n_envs, self.action_dim)), np.broadcast_to(done, self.n_envs)
        self._store(obs, next_obs, actions, reward, dones, [*infos, *[{}] * (self.n_envs - len(infos))])

    def _as_row(self, space: spaces.Space, values: Any) -> np.ndarray:
        return np.reshape(values, (self.n_envs, *(space.shape or ())))

    def _store(
        self, obs: Obs, next_obs: Obs, actions: np.ndarray, rewards: Any, dones: Any, infos: Sequence[dict[str, Any]]
    ) -> None:
        """`add` for arrays that have the shapes of the columns' rows."""
        row = self._added % self.buffer_size
        if row == len(self.rewards):
            self._reserve(max(2 * row, 16))
        _write(self.observations, row, obs)
        self.actions[row] = actions if actions.ndim == 2 else actions.reshape(self.n_envs, -1)
        self.rewards[row] = rewards
        if row < self._added:
            self.dones[row] = self.timeouts[row] = 0
        for env in dones.nonzero()[0].tolist():
            self.dones[row, env] = dones[env]
            self.timeouts[row, env] = self.handle_timeout_termination and bool(infos[env].get("TimeLimit.truncated"))
        if self.next_observations is None:
            self._keep_loose(row, next_obs)
        else:
            _write(self.next_observations, row, next_obs)
        self._added += 1

    def extend(self, *columns: Any) -> None:
        """`add` for many steps: each argument has one more axis in front."""
        for step in zip(*columns, strict=True):
            self.add(*step)

    def _keep_loose(self, row: int, next_obs: Obs) -> None:
        previous = (row - 1) % self.buffer_size
        for env in range(self.n_envs):
            if self._added and not self.dones[previous, env]:
                self._loose.pop((previous, env), None)
            self._loose[row, env] = map_arrays(lambda batch: np.array(batch[env]), next_obs)  # noqa: B023

    def truncate_last_trajectory(self) -> None:
        """Mark the episodes under way as truncated, because the next step added will not follow from them."""
        if self._added:
            row = (self._added - 1) % self.buffer_size
            under_way = self.dones[row] == 0
            self.dones[row, under_way] = self.timeouts[row, under_way] = 1

    def sample(self, batch_size: int, env: Any = None) -> Any:
        """A random minibatch, normalised by the present statistics of the `VecNormalize` given as `env`."""
        return self._as_tensors(self._draw(batch_size, env))

    def _minibatch(self, batch_size: int, env: Any = None) -> Any:
        """`sample` as arrays, which is what an engine takes."""
        return self._as_samples(self._draw(batch_size, env))

    def _example(self, space: spaces.Space, rows: int) -> Any:
        """A made-up minibatch like those of `_minibatch`, with observations from `space`."""
        zeros, actions = np.zeros(rows, np.float32), np.zeros((rows, self.action_dim), self.actions.dtype)
        batch = Transitions(example_batch(space, rows), actions, example_batch(space, rows), zeros, zeros)
        batch.discounts, batch.weights, batch.indices = zeros if self.n_steps > 1 else None, zeros, np.arange(rows)
        return self._as_samples(batch)

    def _draw(self, batch_size: int, normalizer: Any) -> Transitions:
        if reason := self._why_not_ready():
            raise UsageError(f"There is nothing to sample yet: {reason}. Collect some steps first.")
        return self._normalized(self._choose(batch_size, normalizer), normalizer)

    @staticmethod
    def _normalized(batch: Transitions, normalizer: Any) -> Transitions:
        if normalizer is not None and normalizer.norm_obs:
            batch.observations = normalizer.normalize_obs(batch.observations)
            batch.next_observations = normalizer.normalize_obs(batch.next_observations)
        return batch

    def _choose(self, batch_size: int, normalizer: Any) -> Transitions:
        """Transitions with raw observations and normalised rewards."""
        held = self.size() * self.n_envs
        picks = (self.generator.random(batch_size) * held).astype(np.int64)
        return self._gather(picks + (self._added * self.n_envs - held) if self.full else picks, normalizer)

    def _take(self, column: Any, places: np.ndarray) -> Any:
        """A place is step * n_envs + env. Where the ring has wrapped it is taken modulo the ring's size."""
        if type(column) is not np.ndarray:
            return map_arrays(partial(self._take, places=places), column)
        if self._added > self.buffer_size:
            places = places % (self.buffer_size * self.n_envs)
        return column.take(places) if column.ndim == 2 else column.reshape(-1, *column.shape[2:]).take(places, 0)

    def _gather(self, places: np.ndarray, normalizer: Any) -> Transitions:
        last, discounts = places, None
        if self.n_steps == 1:
            rewards = self._scaled(self._take(self.rewards, places), normalizer)
        else:
            last, rewards, discounts = self._look_ahead(places, normalizer)
        dones = self._take(self.dones, last) * (1 - self._take(self.timeouts, last))
        observations, actions = self._take(self.observations, places), self._take(self.actions, places)
        return Transitions(observations, actions, self._next_observations(last), dones, rewards, discounts)

    @staticmethod
    def _scaled(rewards: np.ndarray, normalizer: Any) -> np.ndarray:
        return rewards if normalizer is None else normalizer.normalize_reward(rewards)

    def _look_ahead(self, places: np.ndarray, normalizer: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Up to `n_steps` steps, as far as the episode's end or the newest step: (last place, return, discount)."""
        ahead = places[:, None] + self.n_envs * np.arange(self.n_steps)
        counted = ahead < self._added * self.n_envs
        ahead = np.where(counted, ahead, places[:, None])
        counted[:, 1:] &= self._take(self.dones, ahead).cumsum(axis=1)[:, :-1] == 0
        rewards = self._scaled(self._take(self.rewards, ahead), normalizer)
        returns, lengths = (rewards * counted * self.gamma ** np.arange(self.n_steps)).sum(axis=1), counted.sum(axis=1)
        return (
            places + self.n_envs * (lengths - 1),
            returns.astype(np.float32),
            (self.gamma**lengths).astype(np.float32),
        )

    def _next_observations(self, places: np.ndarray) -> Obs:
        if self.next_observations is not None:
            return self._take(self.next_observations, places)
        following = self._take(self.observations, np.minimum(places + self.n_envs, self._added * self.n_envs - 1))
        for index, place in enumerate(places.tolist()):
            loose = self._loose.get((place // self.n_envs % self.buffer_size, place % self.n_envs))
            for path in self._paths if loose is not None else ():
                pick(following, path)[index] = pick(loose, path)
        return following

    def _as_samples(self, batch: Transitions) -> Any:
        kind: Any = DictReplayBufferSamples if isinstance(batch.observations, dict) else ReplayBufferSamples
        discounts = None if batch.discounts is None else batch.discounts[:, None]
        columns = batch.dones[:, None], batch.rewards[:, None], discounts
        return kind(batch.observations, batch.actions, batch.next_observations, *columns)

    def _as_tensors(self, batch: Transitions) -> Any:
        samples = ReplayBuffer._as_samples(self, batch)
        return samples._make(None if each is None else map_arrays(self.to_torch, each) for each in samples)

    def to_torch(self, array: np.ndarray) -> torch.Tensor:
        return to_device(array, self.device)

    def _state(self) -> dict[str, Any]:
        """The filled rows as they lie in the ring. They are views, so a large buffer is not copied to be saved."""
        filled = itemgetter(slice(0, self.size()))
        columns = {name: map_arrays(filled, getattr(self, name)) for name in self._columns(0)}
        return {
            "steps": self.buffer_size,
            "n_envs": self.n_envs,
            "added": self._added,
            "columns": columns,
            "loose": self._loose,
            # What a subclass keeps beside the columns.
            "extra": {
                k: v for k, v in vars(self).items() if k[0] != "_" and k not in columns and type(v) is np.ndarray
            },
        }

    def _restore(self, state: dict[str, Any]) -> None:
        """Take over a stored buffer of the same kind, with its size and its number of envs."""
        wanted = map_arrays(lambda array: array.shape[2:], self._columns(0))
        if map_arrays(lambda array: array.shape[2:], state["columns"]) != wanted:
            raise UsageError(
                "The stored replay buffer does not fit this model. Use the same env, replay_buffer_class, "
                "replay_buffer_kwargs and optimize_memory_usage as when it was saved."
            )
        self.buffer_size, self.n_envs = state["steps"], state["n_envs"]
        self.reset()
        vars(self).update(state.get("extra", {}) | state["columns"], _added=state["added"], _loose=state["loose"])
        if self.buffer_size * self._bytes_per_step() < SMALL_BUFFER:
            self._reserve(self.size() + SPARE_ROWS)


class NStepReplayBuffer(ReplayBuffer):
    """Samples the discounted sum of up to `n_steps` rewards, which carries news back faster than one step does."""

    def __init__(self, *args: Any, n_steps: int = 3, gamma: float = 0.99, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.n_steps, self.gamma = checks.count("n_steps", n_steps), checks.fraction("gamma", gamma)


def _write(store: Any, row: int, values: Any) -> None:
    if type(store) is np.ndarray:
        try:
            store[row] = values
        except ValueError:  # Some vec envs give a Discrete observation an axis of its own.
            store[row] = np.reshape(values, store.shape[1:])
        return
    for key in store if isinstance(store, dict) else range(len(store)):
        _write(store[key], row, values[key])


def _copy_rows(source: Any, target: Any, rows: slice) -> None:
    if isinstance(source, np.ndarray):
        target[rows] = source[rows]
        return
    for key in source if isinstance(source, dict) else range(len(source)):
        _copy_rows(source[key], target[key], rows)
