"""The fused engine of DQN: `dqn_loss`, differentiated by hand as far as the network's outputs."""

from typing import Any

import numpy as np

from rlnb.buffers.replay import Transitions
from rlnb.fast.kernel import Matrix, Table, Vector, compile_kernels, kernel
from rlnb.fast.off_policy import FusedOffPolicy
from rlnb.spaces import Obs


@kernel
def huber_gradient(
    values: Matrix,
    next_values: Matrix,
    next_scores: Matrix,
    actions: Table,
    rewards: Vector,
    discounts: Vector,
    weights: Vector,
    errors: Vector,
    out: Matrix,
) -> float:
    """Write the TD errors and the derivatives by the values, and return the loss."""
    loss = 0.0
    for row in range(len(values)):
        taken = actions[row, 0]
        if not 0 <= taken < values.shape[1]:
            raise IndexError("The replay buffer holds an action that the network does not have.")
        best = 0
        for action in range(values.shape[1]):
            out[row, action] = 0
            best = action if next_scores[row, action] > next_scores[row, best] else best
        error = errors[row] = values[row, taken] - rewards[row] - discounts[row] * next_values[row, best]
        share = (weights[row] if len(weights) else 1.0) / len(values)
        loss += share * (abs(error) - 0.5 if abs(error) > 1 else 0.5 * error * error)
        out[row, taken] = share * (1.0 if error > 1 else -1.0 if error < -1 else error)
    return loss


class FusedDQN(FusedOffPolicy):
    _NO_WEIGHTS = np.zeros(0, np.float32)

    @classmethod
    def compile(cls, model: Any) -> None:
        super().compile(model)
        compile_kernels(huber_gradient)

    @staticmethod
    def _values(passes: list[Any], inputs: np.ndarray) -> np.ndarray:
        values = passes[0].forward(inputs)
        return values if len(passes) == 1 else passes[1].forward(inputs) + values - values.mean(axis=1, keepdims=True)

    def act(self, obs: Obs) -> np.ndarray:
        inputs = self.encode(obs)
        # A duelling network's state value favours no action.
        return self.parts["q_net"].passes(len(inputs))[0].forward(inputs).argmax(1)

    def gradient(self, model: Any, batch: Transitions, network: str) -> dict[str, Any]:
        part, rows = self.parts["q_net"], len(batch.rewards)
        passes, errors = part.passes(rows), np.empty(rows, np.float32)
        next_values = self._values(part.passes(rows, True), batch.next_observations)
        next_scores = self._values(passes, batch.next_observations).copy() if model.double_q else next_values
        values, by_value = self._values(passes, batch.observations), passes[0].output_grad
        weights = self._NO_WEIGHTS if batch.weights is None else batch.weights
        columns = batch.actions, batch.rewards, batch.discounts, weights
        loss = huber_gradient(values, next_values, next_scores, *columns, errors, by_value)
        if len(passes) == 2:
            passes[1].output_grad[:] = by_value.sum(axis=1, keepdims=True)
            by_value -= by_value.mean(axis=1, keepdims=True)
        for each in passes:
            each.backward(batch.observations)
        return {"loss": loss, "td_error": errors}
