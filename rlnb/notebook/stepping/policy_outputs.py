"""What a policy makes of observations, in one form for every algorithm. Call these while the model is held."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlnb.nets.distributions import Bernoulli, Categorical, Gaussian, MultiCategorical, Squashed
from rlnb.spaces import Obs


@dataclass
class Thoughts:
    """`numbers` and `spreads` are (batch, outputs), and `values` is (batch,). Box actions are in the env's units."""

    kind: str
    numbers: np.ndarray
    values: np.ndarray
    spreads: np.ndarray | None = None


@contextmanager
def eval_mode(policy: Any) -> Iterator[None]:
    """Training may be held in the middle of an update, with dropout and batch norm on."""
    was_training = policy.training
    if was_training:
        policy.set_training_mode(False)
    try:
        with torch.no_grad():
            yield
    finally:
        if was_training:
            policy.set_training_mode(True)


def think(model: Any, inputs: Obs) -> Thoughts:
    """`inputs` is a batch as `predict` takes it."""
    policy = model.policy
    obs = policy.obs_to_tensor(inputs)[0]
    with eval_mode(policy), policy._thread_choice.for_batch(obs)():
        if hasattr(policy, "q_net"):
            q_values = _array(policy.q_net(obs))
            return Thoughts("Q-values", q_values, q_values.max(axis=1))
        if not hasattr(policy, "critic"):
            return _of_distribution(policy, policy.get_distribution(obs), _array(policy.predict_values(obs))[:, 0])
        scaled = policy._predict(obs, deterministic=True)
        values = _array(torch.cat(policy.critic(obs, scaled), dim=1)).min(axis=1)
        if hasattr(policy.actor, "get_distribution"):
            return _of_distribution(policy, policy.actor.get_distribution(obs), values)
        return Thoughts("deterministic", _stretched(policy, scaled), values)


def _of_distribution(policy: Any, distribution: Any, values: np.ndarray) -> Thoughts:
    match distribution:
        case Categorical() | MultiCategorical():
            parts = getattr(distribution, "parts", [distribution])
            return Thoughts("probabilities", np.hstack([_array(part.log_probs.exp()) for part in parts]), values)
        case Bernoulli(logits):
            return Thoughts("probabilities", _array(logits.sigmoid()), values)
        case Gaussian(mean, log_std):
            return Thoughts("Gaussian", _array(mean), values, _array(log_std.exp().expand_as(mean)))
        case Squashed(Gaussian(mean, log_std)):
            low, middle, high = (_stretched(policy, (mean + side * log_std.exp()).tanh()) for side in (-1, 0, 1))
            return Thoughts("squashed Gaussian", middle, values, (high - low) / 2)
    return Thoughts("deterministic", _array(distribution.mode()).reshape(len(values), -1), values)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()


def _stretched(policy: Any, scaled: torch.Tensor) -> np.ndarray:
    return policy._action_map(_array(scaled)).reshape(len(scaled), -1)
