"""The fused engine of DQN: `dqn_loss`, differentiated by hand as far as the network's outputs."""

from typing import Any

import numpy as np

from rlnb.buffers.replay import Transitions
from rlnb.fast.kernel import Indices, Matrix, Vector, compile_kernels, kernel
from rlnb.fast.off_policy import FusedOffPolicy
from rlnb.spaces import Obs


@kernel
def huber_gradient(
    values: Matrix, actions: Indices, targets: Vector, weights: Vector, errors: Vector, out: Matrix
) -> float:
    """Write the TD errors and the loss's derivatives by the values, and return the loss. `weights` may be empty."""
    loss = 0.0
    for row in range(len(values)):
        for action in range(values.shape[1]):
            out[row, action] = 0
        error = errors[row] = values[row, actions[row]] - targets[row]
        share = (weights[row] if len(weights) else 1.0) / len(values)
        loss += share * (abs(error) - 0.5 if abs(error) > 1 else 0.5 * error * error)
        out[row, actions[row]] = share * (1.0 if error > 1 else -1.0 if error < -1 else error)
    return loss


class FusedDQN(FusedOffPolicy):
    _NO_WEIGHTS = np.zeros(0, np.float32)

    @classmethod
    def compile(cls, model: Any) -> None:
        super().compile(model)
        compile_kernels(huber_gradient)

    def _values(self, inputs: np.ndarray, target: bool = False) -> np.ndarray:
        passes = self.parts["q_net"].passes(len(inputs), target)
        values = passes[0].forward(inputs)
        return values if len(passes) == 1 else passes[1].forward(inputs) + values - values.mean(axis=1, keepdims=True)

    def act(self, obs: Obs) -> np.ndarray:
        return self._values(self.encode(obs)).argmax(axis=1)

    def gradient(self, model: Any, batch: Transitions, network: str) -> dict[str, Any]:
        rows, actions = len(batch.rewards), batch.actions.ravel()
        if actions.min() < 0 or actions.max() >= model.action_space.n:
            raise IndexError(f"The replay buffer holds an action that is not among the {model.action_space.n} choices.")
        next_values = self._values(batch.next_observations, target=True)
        best = (self._values(batch.next_observations) if model.double_q else next_values).argmax(axis=1)
        targets = batch.rewards + batch.discounts * next_values[np.arange(rows), best]

        passes, errors = self.parts["q_net"].passes(rows), np.empty(rows, np.float32)
        by_value, weights = passes[0].output_grad, self._NO_WEIGHTS if batch.weights is None else batch.weights
        loss = huber_gradient(self._values(batch.observations), actions, targets, weights, errors, by_value)
        if len(passes) == 2:
            passes[1].output_grad[:] = by_value.sum(axis=1, keepdims=True)
            by_value -= by_value.mean(axis=1, keepdims=True)
        for each in passes:
            each.backward(batch.observations)
        return {"loss": loss, "td_error": errors}
