"""The fused engine of PPO and A2C. training/torch_engine.py does the same jobs with autograd."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.fast import heads, mlp, normalizing, optimizers, policy_gradient
from rlnb.fast.coverage import actor_critic_layers
from rlnb.fast.features import Encoder
from rlnb.fast.flat import FlatParameters
from rlnb.fast.kernel import compile_kernels
from rlnb.fast.threads import single_threaded_blas
from rlnb.spaces import Obs, categories, get_action_dim

# Values are computed in pieces of this many rows, which keeps a long rollout's scratch space in the cache.
VALUE_ROWS = 512


def _head_kernels(space: spaces.Space) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return heads.sample_gaussian, heads.score_gaussian
    if isinstance(space, spaces.MultiBinary):
        return heads.sample_bernoulli, heads.score_bernoulli
    return heads.sample_categorical, heads.score_categorical


class _Scratch:
    """Every array that a batch of one size needs."""

    def __init__(self, engine: "FusedActorCritic", rows: int) -> None:
        self.actor, self.critic = (mlp.Pass(layers, engine.flat, rows) for layers in engine.networks)
        self.inputs = np.zeros((rows, engine.encode.width), np.float32)
        self.actions = np.zeros((rows, engine.action_dim), np.float32)
        self.scores, self.by_log_prob = np.zeros((2, rows), np.float32), np.zeros(rows, np.float32)
        derivatives = (2, rows, self.actor.output.shape[1] + len(engine.log_std))
        self.d_log_prob, self.d_entropy = np.zeros(derivatives, np.float32)


class FusedActorCritic:
    """Acts, values and differentiates without torch. A subclass adds its loss's gradient at the outputs."""

    name = "fused"
    running = staticmethod(single_threaded_blas)
    normalize_step = staticmethod(normalizing.normalize_step)
    loss_kernel: Any

    @classmethod
    def compile(cls, model: Any) -> None:
        compile_kernels(
            *(*mlp.KERNELS, mlp.gather, heads.chain, *_head_kernels(model.action_space)),
            *(optimizers.clip_gradient, optimizers.kernel_for(model.policy.optimizer)),
            *(policy_gradient.advantages, cls.loss_kernel),
            *([] if model._normalizer is None else [normalizing.learn_and_scale]),
        )

    def __init__(self, model: Any) -> None:
        policy, space = model.policy, model.action_space
        actor, critic, parameters = actor_critic_layers(policy)
        self.networks = actor, critic
        self.flat = FlatParameters(parameters)
        self.encode = Encoder(model.observation_space)
        self.action_dim = get_action_dim(space)
        self._optimizer = optimizers.FlatOptimizer(policy.optimizer, self.flat)
        self._sample, self._score = _head_kernels(space)
        self._sizes = categories(space) if self._score is heads.score_categorical else np.zeros(0, np.int64)
        self.log_std = self._log_std_grad = np.zeros(0, np.float32)
        if isinstance(space, spaces.Box):
            self.log_std = self.flat.part(self.flat.weights, policy.log_std)
            self._log_std_grad = self.flat.part(self.flat.grads, policy.log_std)
        self._scratches: dict[int, _Scratch] = {}

    def fits(self, model: Any) -> bool:
        """Whether the model still has the very layers, tensors and optimiser that this engine was built on."""
        actor, critic, parameters = actor_critic_layers(model.policy)
        return (
            (actor, critic) == self.networks
            and self.flat.holds(parameters)
            and self._optimizer.holds(model.policy.optimizer)
        )

    def _scratch(self, rows: int) -> _Scratch:
        if rows not in self._scratches:
            if len(self._scratches) > 16:
                self._scratches.clear()
            self._scratches[rows] = _Scratch(self, rows)
        return self._scratches[rows]

    def draw_noise(self, generator: np.random.Generator, steps: int, n_envs: int) -> np.ndarray:
        """A whole rollout's noise: the same numbers that torch's distributions would draw step by step."""
        draw = generator.standard_normal if len(self.log_std) else generator.random
        return draw((steps, n_envs, self.action_dim), np.float32)

    def act(self, obs: Obs, noise: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
        """Actions, no values, and log-probabilities. The arrays are overwritten by the next call."""
        scratch = self._scratch(len(noise))
        outputs = scratch.actor.forward(self.encode(obs))
        self._sample(outputs, self._sizes, self.log_std, noise, scratch.actions, scratch.by_log_prob)
        return scratch.actions, None, scratch.by_log_prob

    def values(self, obs: Obs) -> np.ndarray:
        inputs = self.encode(obs)
        values = np.empty(len(inputs), np.float32)
        for start in range(0, len(inputs), VALUE_ROWS):
            part = inputs[start : start + VALUE_ROWS]
            values[start : start + len(part)] = self._scratch(len(part)).critic.forward(part)[:, 0]
        return values

    def compute_returns(self, buffer: RolloutBuffer, last_values: np.ndarray, dones: np.ndarray) -> None:
        rewards, values = (np.ascontiguousarray(array, np.float32) for array in (buffer.rewards, buffer.values))
        ends = np.concatenate([buffer.episode_starts[1:], dones[None]], dtype=np.float32)
        buffer.advantages = np.empty_like(rewards)
        policy_gradient.advantages(
            rewards, values, last_values, ends, buffer.gamma, buffer.gae_lambda, buffer.advantages
        )
        buffer.returns = buffer.advantages + values

    def load(self, buffer: RolloutBuffer) -> None:
        """Take the rollout that the coming minibatches index, as callbacks have left it."""
        self._inputs = self.encode(buffer.observations)
        self._actions = np.ascontiguousarray(buffer.actions, np.float32).reshape(-1, self.action_dim)
        columns = (buffer.values, buffer.log_probs, buffer.advantages, buffer.returns)
        self._rollout = np.array(columns, np.float32).reshape(4, len(self._inputs))

    def gradient(self, model: Any, batch: np.ndarray) -> dict[str, float]:
        """Leave the loss's gradient in the parameters' `.grad`, and return the loss's diagnostics."""
        s = self._scratch(len(batch))
        mlp.gather(self._inputs, batch, s.inputs)
        mlp.gather(self._actions, batch, s.actions)
        outputs, values = s.actor.forward(s.inputs), s.critic.forward(s.inputs)
        self._score(outputs, self._sizes, self.log_std, s.actions, s.scores, s.d_log_prob, s.d_entropy)
        shared = (self._rollout, batch, s.scores, values, s.by_log_prob, s.critic.output_grad)
        stats = self._loss_gradient(model, *shared, model.normalize_advantage, model.vf_coef)
        by_entropy = -model.ent_coef / len(batch)
        heads.chain(s.by_log_prob, by_entropy, s.d_log_prob, s.d_entropy, s.actor.output_grad, self._log_std_grad)
        s.actor.backward(s.inputs)
        s.critic.backward(s.inputs)
        return stats

    def _loss_gradient(self, model: Any, *arguments: Any) -> dict[str, float]:
        raise NotImplementedError

    def step(self, model: Any) -> bool:
        return self._optimizer.step(model.max_grad_norm)


class FusedPPO(FusedActorCritic):
    loss_kernel: Any = staticmethod(policy_gradient.ppo_gradient)

    def _loss_gradient(self, model: Any, *arguments: Any) -> dict[str, float]:
        clip, value_clip = model._clip_ranges()
        policy, value, entropy, kl, clipped = self.loss_kernel(
            *arguments, clip, math.inf if value_clip is None else value_clip
        )
        return {
            "loss": policy + model.vf_coef * value + model.ent_coef * entropy,
            "policy_gradient_loss": policy,
            "value_loss": value,
            "entropy_loss": entropy,
            "approx_kl": kl,
            "clip_fraction": clipped,
        }


class FusedA2C(FusedActorCritic):
    loss_kernel: Any = staticmethod(policy_gradient.a2c_gradient)

    def _loss_gradient(self, model: Any, *arguments: Any) -> dict[str, float]:
        policy, value, entropy = self.loss_kernel(*arguments)
        loss = policy + model.vf_coef * value + model.ent_coef * entropy
        return {"loss": loss, "policy_loss": policy, "value_loss": value, "entropy_loss": entropy}
