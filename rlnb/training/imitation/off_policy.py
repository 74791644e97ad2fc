"""Imitating with Q-values or an actor. The critic learns by its own loss, from a replay buffer that stays filled."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlnb.spaces import Obs, map_arrays, map_leaves
from rlnb.training.collector import Columns
from rlnb.training.imitation.demonstrations import Demonstrations
from rlnb.training.imitation.learner import BATCH_SIZE, Learner
from rlnb.training.policies import Policy
from rlnb.training.replay_storage import ReplayStorage, TrainFreq, TrainFrequencyUnit

# A critic must see other actions than the teacher's, and the states that they lead to, or the actor will follow its
# guesses there. So at this chance a random action is held for some steps (Dabney et al., 2020, arXiv:2006.01782).
EPSILON, LONGEST_HOLD = 0.15, 30
# Values need about 1 / (1 - gamma) moves of the targets to settle, and there are only some thousands of updates.
TAU, CRITIC_UPDATES = 0.1, 4
# The spread that a stochastic actor is left with, which is about where SAC's target entropy puts it.
LOG_STD = -2.0


class OffPolicyLearner(Learner):
    def __init__(self, model: Any, teacher: Policy | None, shows_inputs: bool) -> None:
        self._has_actor, self._original = hasattr(model.policy, "actor"), model
        super().__init__(model, teacher, shows_inputs)
        self.model._storage = ReplayStorage()
        self._inputs: Obs = None
        self._actions = np.zeros((0, model.replay_buffer.action_dim), np.float32)
        self._reward_scale = 1.0
        # For each env, the random action that it holds, and for how many more steps.
        self._held, self._steps_left = np.zeros((model.n_envs, 1)), np.zeros((model.n_envs, 1), int)
        if self._has_actor:
            self._critics_optimizer = torch.optim.Adam(model.critic.optimizer.param_groups[0]["params"])

    def parameters(self) -> list[Tensor]:
        owner = self.model.actor if self._has_actor else self.model.policy
        return [each for group in owner.optimizer.param_groups for each in group["params"]]

    def collect(self, steps: int, keeps: bool) -> None:
        model, storage, seen = self.model, self.model._storage, list[Obs]()
        model._prepare(steps * model.n_envs)
        vars(model)["train_freq"] = TrainFreq(steps, TrainFrequencyUnit.STEP)
        storage.restart()
        model._fit_buffer()

        def choose(obs: Obs) -> Columns:
            seen.append(map_arrays(np.array, obs))
            return {"actions": self._explore(self.with_teacher(obs, {"actions": self.engine.act(obs)})["actions"])}

        self.run(model._start_episodes, choose, storage)
        if keeps and self.teacher is not None:
            parts = seen if self._inputs is None else [self._inputs, *seen]
            self._inputs = map_leaves(lambda _, *each: np.concatenate(each), model.observation_space, *parts)
            self._actions = np.concatenate([self._actions, *self.labels])
        rewards = model.replay_buffer.rewards[: model.replay_buffer.size()]
        rewards = rewards if model._normalizer is None else model._normalizer.normalize_reward(rewards)
        self._reward_scale = float(np.abs(rewards).mean()) or 1.0
        if getattr(model, "log_ent_coef", None) is not None:
            # At its usual start of 1, the entropy bonus would pull the actor back to random actions.
            model.log_ent_coef.data.clamp_(max=math.log(0.02 * self._reward_scale))

    def _explore(self, actions: np.ndarray) -> np.ndarray:
        generator, left, actions = self.model._generator, self._steps_left, actions.reshape(len(actions), -1)
        if self._has_actor:
            random = generator.uniform(-1, 1, actions.shape).astype(np.float32)
        else:
            random = generator.integers(self.model.action_space.n, size=actions.shape)
        # Where a held action has made a state hopeless, the margin of `q_loss` would inflate its value without end.
        longest = LONGEST_HOLD if self._has_actor else 1
        is_new = (left <= 0) & (generator.random(left.shape) < EPSILON)
        self._steps_left = np.where(is_new, np.minimum(generator.zipf(2, left.shape), longest), left) - 1
        self._held = np.where(is_new, random, self._held).astype(random.dtype)
        return np.where(self._steps_left >= 0, self._held, actions)

    def take_demonstrations(self, recorded: Demonstrations) -> None:
        self._inputs, self._actions = recorded.inputs, recorded.actions

    def update(self) -> None:
        model, buffer = self.model, self.model.replay_buffer
        rows = model._generator.integers(len(self._actions), size=BATCH_SIZE)
        labelled = map_arrays(lambda array: array[rows], self._inputs), self._actions[rows]
        sample = None if buffer._why_not_ready() else partial(buffer._minibatch, BATCH_SIZE // 2, env=model._normalizer)
        if not self._has_actor:
            self.descend(self.q_loss, *labelled, sample and sample(), self._reward_scale)
        else:
            self.descend(self.actor_loss, *labelled)
        if self._has_actor and sample is not None:
            self._critics_optimizer.param_groups[0]["lr"] = self.optimizer.param_groups[0]["lr"]
            for _ in range(CRITIC_UPDATES):
                self.engine.gradient(model.loss, self._critics_optimizer, sample(), "critic")
                self.engine.step(self._critics_optimizer, np.inf)
        if model.policy.target_pairs():
            self.engine.move_targets(TAU)

    def q_loss(self, obs: Any, actions: Tensor, batch: Any, scale: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The teacher's action must lead by some of a step's reward (Hester et al., 2018, arXiv:1704.03732)."""
        policy = self.model.policy
        values = policy.q_net(obs) if hasattr(policy, "q_net") else policy.quantile_net(obs).mean(dim=1)
        margin = scale * functional.cross_entropy(values / (0.5 * scale), actions.long().flatten())
        weight = getattr(policy, "n_quantiles", 1)  # The quantile loss is a sum over them.
        return weight * margin + (0 if batch is None else self.model.loss(batch)[0]), {}

    def actor_loss(self, obs: Any, actions: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        actor = self.model.actor
        if not hasattr(actor, "get_action_dist_params"):
            return (actor(obs) - actions).square().mean(), {}
        mean, log_std, *_ = actor.get_action_dist_params(obs)
        spread = 0 if self.model.use_sde else 0.01 * (log_std - LOG_STD).square().mean()
        return (mean.tanh() - actions).square().mean() + spread, {}

    def finish(self) -> None:
        """The defaults are for a start from nothing. What the user has set is kept."""
        model = self._original
        model.replay_buffer.truncate_last_trajectory()
        for name, value in {"learning_starts": 0, "exploration_initial_eps": EPSILON}.items():
            if name in model._declared and getattr(model, name) == getattr(type(model), name):
                setattr(model, name, value)
        model.policy._move_targets(1.0)
