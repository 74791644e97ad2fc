"""The fused engines of SAC and TD3: their losses, differentiated by hand as far as the networks' outputs."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rlnb.buffers.replay import Transitions
from rlnb.fast.flat import FlatParameters
from rlnb.fast.off_policy import FusedOffPolicy
from rlnb.fast.optimizers import FlatOptimizer
from rlnb.nets.continuous import LOG_STD_MAX, LOG_STD_MIN
from rlnb.nets.distributions import LOG_SQRT_2PI
from rlnb.spaces import Obs


class FusedCritics(FusedOffPolicy):
    def gradient(self, model: Any, batch: Transitions, network: str) -> dict[str, float]:
        # A diverging run overflows here first, and is then reported in words.
        with np.errstate(all="ignore"):
            return (self._critic_gradient if network == "critic" else self._actor_gradient)(model, batch)

    def _critic_gradient(self, model: Any, batch: Transitions) -> dict[str, float]:
        raise NotImplementedError

    def _actor_gradient(self, model: Any, batch: Transitions) -> dict[str, float]:
        raise NotImplementedError

    def _least_target_value(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([features, actions], axis=1)
        return reduce(
            np.minimum, [each.forward(inputs)[:, 0] for each in self.parts["critic"].passes(len(inputs), True)]
        )

    def _regress(self, batch: Transitions, next_values: np.ndarray, weight: float) -> dict[str, float]:
        """The gradient of `weight` times the sum of the critics' mean squared errors."""
        inputs, total = np.concatenate([batch.observations, batch.actions], axis=1), 0.0
        targets = batch.rewards + batch.discounts * next_values
        for critic in self.parts["critic"].passes(len(inputs)):
            errors = critic.forward(inputs)[:, 0] - targets
            total += float(errors @ errors)
            np.multiply(errors, 2 * weight / len(errors), out=critic.output_grad[:, 0])
            critic.backward(inputs)
        return {"loss": weight * total / len(inputs)}

    def _judge(self, features: np.ndarray, actions: np.ndarray, critics: slice) -> tuple[float, np.ndarray]:
        """The mean of the least of these critics' values, and its derivative by the actions."""
        inputs, rows = np.concatenate([features, actions], axis=1), len(actions)
        passes = self.parts["critic"].passes(rows)[critics]
        values = np.concatenate([critic.forward(inputs) for critic in passes], axis=1)
        least, by_action = values.argmin(axis=1), np.zeros_like(actions)
        for index, critic in enumerate(passes):
            np.multiply(least == index, np.float32(1 / rows), out=critic.output_grad[:, 0])
            by_action += critic.input_gradient(inputs)[:, features.shape[1] :]
        return float(values[np.arange(rows), least].sum()) / rows, by_action


class FusedTD3(FusedCritics):
    def act(self, obs: Obs) -> np.ndarray:
        features = self.encode(obs)
        return self.parts["actor"].passes(len(features))[0].forward(features).copy()

    def _critic_gradient(self, model: Any, batch: Transitions) -> dict[str, float]:
        actions = self.parts["actor"].passes(len(batch.rewards), target=True)[0].forward(batch.next_observations)
        noise = _clamp(
            model.target_policy_noise * self.noise(actions.shape), -model.target_noise_clip, model.target_noise_clip
        )
        return self._regress(
            batch, self._least_target_value(batch.next_observations, _clamp(actions + noise, -1, 1)), 1
        )

    def _actor_gradient(self, model: Any, batch: Transitions) -> dict[str, float]:
        actor = self.parts["actor"].passes(len(batch.rewards))[0]
        value, by_action = self._judge(batch.observations, actor.forward(batch.observations), slice(1))
        np.negative(by_action, out=actor.output_grad)
        actor.backward(batch.observations)
        return {"loss": -value}


class _Sample(NamedTuple):
    """actions = tanh(mean + offsets), where offsets = exp(log_std) * noise."""

    actions: np.ndarray
    offsets: np.ndarray
    log_std: np.ndarray
    noise: np.ndarray

    def slopes(self) -> np.ndarray:
        return 1 - self.actions * self.actions

    def log_prob(self) -> np.ndarray:
        return -(0.5 * self.noise * self.noise + self.log_std + LOG_SQRT_2PI + np.log(self.slopes() + 1e-6)).sum(axis=1)


class FusedSAC(FusedCritics):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._ent_coef = FlatParameters([] if model.log_ent_coef is None else [model.log_ent_coef])
        if model.log_ent_coef is not None:
            self._ent_coef_optimizer = FlatOptimizer(model.ent_coef_optimizer, self._ent_coef)

    def fits(self, model: Any) -> bool:
        return super().fits(model) and (
            model.log_ent_coef is None
            or (self._ent_coef.holds([model.log_ent_coef]) and self._ent_coef_optimizer.holds(model.ent_coef_optimizer))
        )

    def _sample(self, features: np.ndarray) -> _Sample:
        outputs = self.parts["actor"].passes(len(features))[0].forward(features)
        width = outputs.shape[1] // 2
        log_std, noise = _clamp(outputs[:, width:], LOG_STD_MIN, LOG_STD_MAX), self.noise((len(features), width))
        offsets = np.exp(log_std) * noise
        return _Sample(np.tanh(outputs[:, :width] + offsets), offsets, log_std, noise)

    def act(self, obs: Obs) -> np.ndarray:
        return self._sample(self.encode(obs)).actions

    def _critic_gradient(self, model: Any, batch: Transitions) -> dict[str, float]:
        sample = self._sample(batch.next_observations)
        values = self._least_target_value(batch.next_observations, sample.actions)
        return self._regress(batch, values - model._ent_coef() * sample.log_prob(), 0.5)

    def _actor_gradient(self, model: Any, batch: Transitions) -> dict[str, float]:
        sample, ent_coef = self._sample(batch.observations), model._ent_coef()
        value, by_action = self._judge(batch.observations, sample.actions, slice(None))
        (rows, width), slopes = sample.actions.shape, sample.slopes()
        by_log_prob = ent_coef / rows
        by_mean = slopes * (2 * by_log_prob * sample.actions / (slopes + 1e-6) - by_action)
        actor = self.parts["actor"].passes(rows)[0]
        unclamped = actor.output[:, width:] == sample.log_std
        actor.output_grad[:, :width] = by_mean
        actor.output_grad[:, width:] = (by_mean * sample.offsets - by_log_prob) * unclamped
        actor.backward(batch.observations)
        entropy = -float(sample.log_prob().sum()) / rows
        return {"loss": -ent_coef * entropy - value, "entropy": entropy}

    def step_ent_coef(self, model: Any, gradient: float) -> None:
        self._ent_coef.grads[0] = gradient
        self._ent_coef_optimizer.step()


def _clamp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    # Several times quicker than np.clip on small arrays.
    return np.minimum(np.maximum(values, low), high)
