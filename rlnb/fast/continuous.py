"""The fused engines of SAC and TD3: their losses, differentiated by hand as far as the networks' outputs."""

from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np

from rlnb.buffers.replay import Transitions
from rlnb.fast import mlp, squashed
from rlnb.fast.flat import FlatParameters
from rlnb.fast.halves import both
from rlnb.fast.kernel import Matrix, Vector, compile_kernels, kernel
from rlnb.fast.off_policy import FusedOffPolicy
from rlnb.fast.optimizers import FlatOptimizer, blend
from rlnb.spaces import Obs, get_action_dim

# With fewer multiplications than this in the largest product, a second thread does not earn its waking.
THREADED_PRODUCT = 2**23


@kernel
def squared_error(
    values: Matrix, rewards: Vector, discounts: Vector, next_values: Vector, weight: float, out: Matrix
) -> float:
    """`weight` times one critic's mean squared TD error. Its derivatives by the values go to `out`."""
    loss, share = 0.0, weight / len(values)
    for row in range(len(values)):
        error = values[row, 0] - rewards[row] - discounts[row] * next_values[row]
        loss += share * error * error
        out[row, 0] = 2 * share * error
    return loss


class FusedCritics(FusedOffPolicy):
    """The critics' `inputs` are the features and the actions side by side."""

    noisy_losses: tuple[str, ...]

    @classmethod
    def compile(cls, model: Any) -> None:
        super().compile(model)
        compile_kernels(squared_error, mlp.keep_rows)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._largest_layer = max(parameter.numel() for parameter in model.policy.parameters())
        self._twin = copy(self)
        self._twin.parts = {name: part.twin() for name, part in self.parts.items()}

    def gradient(self, model: Any, batch: Transitions, network: str) -> dict[str, float]:
        rows, size = batch.actions.shape
        noise = self.noise((rows, size if network in self.noisy_losses else 0))
        differentiate = type(self)._critic_gradient if network == "critic" else type(self)._actor_gradient
        if rows % 2 or rows * self._largest_layer < THREADED_PRODUCT:
            return differentiate(self, model, batch, noise)
        first, second = both(
            partial(differentiate, self, model, _rows_of(batch, slice(rows // 2)), noise[: rows // 2]),
            partial(differentiate, self._twin, model, _rows_of(batch, slice(rows // 2, None)), noise[rows // 2 :]),
        )
        blend(self._twin.parts[network].flat.grads, self.parts[network].flat.grads, 0.5)
        return {name: (first[name] + second[name]) / 2 for name in first}

    def _critic_gradient(self, model: Any, batch: Transitions, noise: np.ndarray) -> dict[str, float]:
        raise NotImplementedError

    def _actor_gradient(self, model: Any, batch: Transitions, noise: np.ndarray) -> dict[str, float]:
        raise NotImplementedError

    def _least_target_value(self, inputs: np.ndarray) -> np.ndarray:
        return reduce(
            np.minimum, [each.forward(inputs) for each in self.parts["critic"].passes(len(inputs), True)]
        ).ravel()

    def _regress(self, batch: Transitions, next_values: np.ndarray, weight: float) -> dict[str, float]:
        inputs, loss = np.concatenate([batch.observations, batch.actions], axis=1), 0.0
        for critic in self.parts["critic"].passes(len(inputs)):
            loss += squared_error(
                critic.forward(inputs), batch.rewards, batch.discounts, next_values, weight, critic.output_grad
            )
            critic.backward(inputs)
        return {"loss": loss}


class FusedTD3(FusedCritics):
    noisy_losses = ("critic",)

    def act(self, obs: Obs) -> np.ndarray:
        features = self.encode(obs)
        return self.parts["actor"].passes(len(features))[0].forward(features).copy()

    def _critic_gradient(self, model: Any, batch: Transitions, noise: np.ndarray) -> dict[str, float]:
        actions = self.parts["actor"].passes(len(batch.rewards), target=True)[0].forward(batch.next_observations)
        noise = _clamp(model.target_policy_noise * noise, model.target_noise_clip)
        inputs = np.concatenate([batch.next_observations, _clamp(actions + noise, 1)], axis=1)
        return self._regress(batch, self._least_target_value(inputs), 1.0)

    def _actor_gradient(self, model: Any, batch: Transitions, noise: np.ndarray) -> dict[str, float]:
        features, actor = batch.observations, self.parts["actor"].passes(len(batch.rewards))[0]
        critic = self.parts["critic"].passes(len(features))[0]
        inputs = np.concatenate([features, actor.forward(features)], axis=1)
        loss = -float(critic.forward(inputs).sum()) / len(inputs)
        by_input = critic.input_gradient(inputs, np.arange(len(inputs)), -1 / len(inputs))
        actor.output_grad[:] = by_input[:, features.shape[1] :]
        actor.backward(features)
        return {"loss": loss}


class FusedSAC(FusedCritics):
    noisy_losses = ("critic", "actor")

    @classmethod
    def compile(cls, model: Any) -> None:
        super().compile(model)
        compile_kernels(squashed.sample, squashed.gradient)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._action_size = get_action_dim(model.action_space)
        self._ent_coef = FlatParameters([] if model.log_ent_coef is None else [model.log_ent_coef])
        if model.log_ent_coef is not None:
            self._ent_coef_optimizer = FlatOptimizer(model.ent_coef_optimizer, self._ent_coef)

    def fits(self, model: Any) -> bool:
        return super().fits(model) and (
            model.log_ent_coef is None
            or (self._ent_coef.holds([model.log_ent_coef]) and self._ent_coef_optimizer.holds(model.ent_coef_optimizer))
        )

    def _sample(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The critics' inputs with newly drawn actions, and those actions' log-probabilities."""
        inputs, log_probs = np.concatenate([features, noise], axis=1), np.empty(len(features), np.float32)
        squashed.sample(self.parts["actor"].passes(len(features))[0].forward(features), noise, inputs, log_probs)
        return inputs, log_probs

    def act(self, obs: Obs) -> np.ndarray:
        features = self.encode(obs)
        return self._sample(features, self.noise((len(features), self._action_size)))[0][:, self.encode.width :]

    def _critic_gradient(self, model: Any, batch: Transitions, noise: np.ndarray) -> dict[str, float]:
        inputs, log_probs = self._sample(batch.next_observations, noise)
        return self._regress(batch, self._least_target_value(inputs) - model._ent_coef() * log_probs, 0.5)

    def _judge(self, inputs: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the mean of the least of the critics' values, and its derivative by the inputs."""
        passes, by_input = self.parts["critic"].passes(len(inputs)), np.empty_like(inputs)
        values = np.concatenate([critic.forward(inputs) for critic in passes], axis=1)
        least, total = values.argmin(axis=1), 0.0
        for index, critic in enumerate(passes):
            # Each transition goes back through one critic only.
            rows = (least == index).nonzero()[0]
            total += sum(values[rows, index].tolist())
            by_input[rows] = critic.input_gradient(inputs, rows, -1 / len(inputs))
        return -total / len(inputs), by_input

    def _actor_gradient(self, model: Any, batch: Transitions, noise: np.ndarray) -> dict[str, float]:
        (inputs, log_probs), ent_coef = self._sample(batch.observations, noise), model._ent_coef()
        loss, by_input = self._judge(inputs)
        actor = self.parts["actor"].passes(len(inputs))[0]
        squashed.gradient(actor.output, noise, inputs, by_input, ent_coef / len(inputs), actor.output_grad)
        actor.backward(batch.observations)
        entropy = -float(log_probs.sum()) / len(inputs)
        return {"loss": loss - ent_coef * entropy, "entropy": entropy}

    def step_ent_coef(self, model: Any, gradient: float) -> float:
        before, self._ent_coef.grads[0] = self._ent_coef.weights.item(), gradient
        self._ent_coef_optimizer.step()
        return before


def _rows_of(batch: Transitions, rows: slice) -> Transitions:
    return Transitions(**{name: column[rows] for name, column in vars(batch).items() if column is not None})


def _clamp(values: np.ndarray, limit: float) -> np.ndarray:
    # Several times quicker than np.clip on small arrays.
    return np.minimum(np.maximum(values, -limit), limit)
