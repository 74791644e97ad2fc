"""Imitating with an actor-critic policy: the teacher's actions by maximum likelihood, and its own play's values."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlnb.buffers.recurrent import RecurrentRolloutBuffer
from rlnb.buffers.rollout import RolloutBuffer
from rlnb.masks import MaskLayout
from rlnb.spaces import leaves, pick
from rlnb.training.imitation.demonstrations import Demonstrations
from rlnb.training.imitation.learner import BATCH_SIZE, Learner
from rlnb.training.policies import Policy
from rlnb.training.rollout_storage import RolloutStorage

# The spread that Box actions are left with, as a share of their range. A fitted one would be too small to learn on
# with.
SPREAD = 0.1
# The log-odds of the teacher's choice against all the others: sure, and still exploring.
SURENESS = 4.0


class OnPolicyLearner(Learner):
    def __init__(self, model: Any, teacher: Policy | None, shows_inputs: bool) -> None:
        super().__init__(model, teacher, shows_inputs)
        policy, space = model.policy, model.action_space
        self._labelled: list[RolloutBuffer] = []
        self._entropy_weight = 0.0
        if not isinstance(space, spaces.Box):
            self._entropy_weight = 1 / (SURENESS + math.log(max(MaskLayout(space).sizes)))
        elif "log_std" in policy._parameters and not model.use_sde:
            widths = 2.0 if policy.squash_output else (space.high - space.low).ravel()
            policy.log_std.data.clamp_(max=torch.as_tensor(np.log(SPREAD * widths + 1e-6), device=model.device).float())
        self.model._restart()

    def parameters(self) -> list[Tensor]:
        return [each for name, each in self.model.policy.named_parameters() if each.requires_grad and name != "log_std"]

    def _buffer(self, steps: int, n_envs: int) -> RolloutBuffer:
        model = self.model
        cls = RecurrentRolloutBuffer if isinstance(model.rollout_buffer, RecurrentRolloutBuffer) else RolloutBuffer
        buffer = cls(steps, model.observation_space, model.action_space, model.device, 1.0, model.gamma, n_envs)
        buffer.generator = model._generator
        buffer._declare(model._columns())
        return buffer

    def collect(self, steps: int, keeps: bool) -> None:
        model = self.model
        model.rollout_buffer = buffer = self._buffer(steps, model.n_envs)
        model._rollout = storage = RolloutStorage(buffer, [])
        self.run(model._start_episodes, lambda obs: self.with_teacher(obs, model._act(obs)), storage)
        storage.finish(model._values_after, model._collector.obs, model._collector.episode_starts)
        # The mean is found at once, which gradient steps would take long over.
        if keeps and getattr(model.policy.value_net, "bias", None) is not None:
            model.policy.value_net.bias.data += float(buffer.advantages.mean())
        if keeps and self.teacher is not None:
            buffer.actions[:] = self.labels
            self._labelled.append(buffer)
        self._queues: dict[int, list[np.ndarray]] = {}

    def _count(self, ended: list[int]) -> None:
        self.model._count_step(ended)

    def take_demonstrations(self, recorded: Demonstrations) -> None:
        buffer = self._buffer(len(recorded.actions), 1)
        for path, _ in leaves(self.model.observation_space):
            pick(buffer.observations, path)[:, 0] = pick(recorded.inputs, path)
        buffer.actions[:, 0], buffer.episode_starts[:, 0] = recorded.actions, recorded.episode_starts
        if recorded.masks is not None:
            buffer.action_masks[:, 0] = recorded.masks  # type: ignore[attr-defined]
        buffer.pos, self._labelled = len(recorded.actions), [buffer]

    def _batch(self, buffer: RolloutBuffer) -> Any:
        if not (queue := self._queues.get(id(buffer))):
            batches = buffer.shuffled_indices(BATCH_SIZE)
            # A shorter last one would need a record of its own.
            queue = self._queues[id(buffer)] = [each for each in batches if each.shape == batches[0].shape]
        return buffer._take(queue.pop())

    def update(self) -> None:
        labelled = self._labelled[self.model._generator.integers(len(self._labelled))]
        self.descend(self.loss, self._batch(labelled), self._batch(self.model.rollout_buffer))

    def _evaluate(self, batch: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        if hasattr(self.model, "_evaluate_actions"):
            return self.model._evaluate_actions(batch)
        return self.model.policy.evaluate_actions(batch.observations, batch.actions)

    def loss(self, labelled: Any, own: Any) -> tuple[Tensor, dict[str, Tensor]]:
        _, log_prob, entropy = self._evaluate(labelled)
        cloning = -log_prob.mean() - (
            self._entropy_weight * entropy.mean() if self._entropy_weight and entropy is not None else 0
        )
        # Scaled so that the two are alike in any layers that they share.
        errors = (self._evaluate(own)[0].flatten() - own.returns).square().mean() / (own.returns.var() + 1e-8).clamp(
            min=1.0
        )
        return cloning + errors, {}
