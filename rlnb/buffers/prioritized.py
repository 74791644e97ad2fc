"""Prioritised replay (Schaul et al., 2016): transitions that surprised the network most are replayed most."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from rlnb import checks
from rlnb.buffers.replay import ReplayBuffer, Transitions

FAN_OUT = 32


class SumTree:
    """Finds the leaf at any point of the cumulative sum of the leaves. It is wide, so NumPy crosses it in few steps."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []
        while not self._levels or size > 1:
            size = -(-size // FAN_OUT)
            self._levels.append(np.zeros((size, FAN_OUT)))
        self.leaves = self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, indices: np.ndarray, values: Any) -> None:
        self.leaves[indices] = values
        # Sums are made anew rather than adjusted, so rounding errors do not pile up.
        for children, parents in pairwise(self._levels):
            indices = indices // FAN_OUT
            parents.reshape(-1)[indices] = children[indices].sum(axis=1)

    def find(self, points: np.ndarray) -> np.ndarray:
        nodes, rows = np.zeros(len(points), np.int64), np.arange(len(points))
        for level in reversed(self._levels):
            children = level[nodes]
            ends = children.cumsum(axis=1)
            points = np.clip(points, 0, np.nextafter(ends[:, -1], 0))  # Rounding must not lead to an empty leaf.
            chosen = (ends > points[:, None]).argmax(axis=1)
            points, nodes = points - (ends - children)[rows, chosen], nodes * FAN_OUT + chosen
        return nodes


class PrioritizedReplayBufferSamples(NamedTuple):
    """`ReplayBufferSamples`, then (batch, 1) weights for the loss, and the indices for `update_priorities`."""

    observations: Any
    actions: torch.Tensor
    next_observations: Any
    dones: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor | None
    weights: torch.Tensor
    indices: np.ndarray


class PrioritizedReplayBuffer(ReplayBuffer):
    """A `replay_buffer_class` for DQN and QRDQN. A new transition gets the highest priority so far.

    Args:
        alpha: How much priorities count. 0 samples uniformly.
        beta, final_beta: How much of the resulting bias the loss's weights undo, at the start and the end of the run.
        min_priority: Added to every error, so that each transition can still be drawn.
    """

    def __init__(
        self,
        *args: Any,
        alpha: float = 0.6,
        beta: float = 0.4,
        final_beta: float = 1.0,
        min_priority: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        self.alpha, self.min_priority = (
            checks.non_negative("alpha", alpha),
            checks.positive("min_priority", min_priority),
        )
        self.beta, self.final_beta = checks.fraction("beta", beta), checks.fraction("final_beta", final_beta)
        super().__init__(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self._tree, self._highest, self._in_tree = SumTree(1), 1.0, 0

    def _bytes_per_step(self) -> int:
        return super()._bytes_per_step() + 9 * self.n_envs

    def _synced_tree(self) -> SumTree:
        """New transitions enter in one go when the tree is next used, which costs far less than one by one."""
        if len(self._tree.leaves) < self.rewards.size:
            old, self._tree = self._tree.leaves, SumTree(self.rewards.size)
            self._tree.set(np.arange(len(old)), old)
        newest = self._added * self.n_envs
        if self._in_tree < newest:
            places = np.arange(max(self._in_tree, newest - self.size() * self.n_envs), newest)
            self._tree.set(places % (self.buffer_size * self.n_envs), self._highest)
            self._in_tree = newest
        return self._tree

    def _choose(self, batch_size: int, normalizer: Any) -> Transitions:
        tree = self._synced_tree()
        # One point in each of batch_size equal stretches (appendix B.2.1).
        indices = tree.find((np.arange(batch_size) + self.generator.random(batch_size)) * tree.total / batch_size)
        oldest = (self._added - self.size()) * self.n_envs
        batch = self._gather(oldest + (indices - oldest) % (self.buffer_size * self.n_envs), normalizer)
        beta = self.final_beta + (self.beta - self.final_beta) * self.progress_remaining
        priorities = tree.leaves[indices]
        batch.weights, batch.indices = ((priorities.min() / priorities) ** beta).astype(np.float32), indices
        return batch

    def update_priorities(self, indices: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities of sampled transitions from their TD errors."""
        priorities = (np.abs(np.ravel(errors), dtype=np.float64) + self.min_priority) ** self.alpha
        if np.isfinite(priorities).all():  # An update that diverges is refused, and must leave no trace here.
            self._synced_tree().set(indices, priorities)
            self._highest = max(self._highest, float(priorities.max()))

    def _as_tensors(self, batch: Transitions) -> Any:
        assert batch.weights is not None and batch.indices is not None
        weights = self.to_torch(batch.weights[:, None])
        return PrioritizedReplayBufferSamples._make([*super()._as_tensors(batch), weights, batch.indices])

    # Tensors for an engine too, which tells it that `indices` is to stay an array.
    _as_samples = _as_tensors

    def _state(self) -> dict[str, Any]:
        priorities = self._synced_tree().leaves[: self.size() * self.n_envs]
        return super()._state() | {"priorities": priorities, "highest": self._highest}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if "priorities" in state:
            self._synced_tree().set(np.arange(len(state["priorities"])), state["priorities"])
            self._highest = state["highest"]
