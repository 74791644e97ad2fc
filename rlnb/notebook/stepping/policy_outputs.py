"""A policy's action distribution and value estimate, in one format for every algorithm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlnb.nets.distributions import Bernoulli, Categorical, Gaussian, MultiCategorical, Squashed
from rlnb.spaces import Obs
from rlnb.training.agent.base import BaseAlgorithm

_SAMPLED_WEIGHTS = 1024


@dataclass
class PolicyOutputs:
    """The outputs for a batch of observations. Box actions are in the env's units.

    Attributes:
        kind: What `numbers` holds, such as "probabilities", "Q-values" or "Gaussian".
        numbers: (batch, outputs). Probabilities, Q-values or mean actions.
        values: (batch,). The value estimates.
        spreads: (batch, outputs). The standard deviations of a stochastic Box policy.
    """

    kind: str
    numbers: np.ndarray
    values: np.ndarray
    spreads: np.ndarray | None = None


@contextmanager
def eval_mode(policy: Any) -> Iterator[None]:
    """Turn off dropout and batch norm updates, which are on if training is held in the middle of an update."""
    was_training = policy.training
    if was_training:
        policy.set_training_mode(False)
    try:
        with torch.no_grad():
            yield
    finally:
        if was_training:
            policy.set_training_mode(True)


def policy_version(model: BaseAlgorithm) -> int:
    """A number that changes when the weights or the normaliser's statistics do. Large layers are only sampled."""
    weights = (each.detach().reshape(-1) for each in model.policy.parameters())
    samples = [_array(each[:: len(each) // _SAMPLED_WEIGHTS + 1]).tobytes() for each in weights]
    normalizer = model.get_vec_normalize_env()
    return hash((*samples, None if normalizer is None else float(normalizer.ret_rms.count)))


def compute_policy_outputs(model: BaseAlgorithm, inputs: Obs) -> PolicyOutputs:
    """`inputs` is a batch as `predict` takes it. The caller must hold the model at a safe point."""
    policy = model.policy
    obs = policy.obs_to_tensor(inputs)[0]
    with eval_mode(policy), policy._thread_choice.for_batch(obs)():
        if hasattr(policy, "q_net"):
            q_values = _array(policy.q_net(obs))
            return PolicyOutputs("Q-values", q_values, q_values.max(axis=1))
        if not hasattr(policy, "critic"):
            return _from_distribution(policy, policy.get_distribution(obs), _array(policy.predict_values(obs))[:, 0])
        scaled = policy._predict(obs, deterministic=True)
        values = _array(torch.cat(policy.critic(obs, scaled), dim=1)).min(axis=1)
        if hasattr(policy.actor, "get_distribution"):
            return _from_distribution(policy, policy.actor.get_distribution(obs), values)
        return PolicyOutputs("deterministic", _to_env_units(policy, scaled), values)


def _from_distribution(policy: Any, distribution: Any, values: np.ndarray) -> PolicyOutputs:
    match distribution:
        case Categorical() | MultiCategorical():
            parts = getattr(distribution, "parts", [distribution])
            return PolicyOutputs("probabilities", np.hstack([_array(part.log_probs.exp()) for part in parts]), values)
        case Bernoulli(logits):
            return PolicyOutputs("probabilities", _array(logits.sigmoid()), values)
        case Gaussian(mean, log_std):
            return PolicyOutputs("Gaussian", _array(mean), values, _array(log_std.exp().expand_as(mean)))
        case Squashed(Gaussian(mean, log_std)):
            low, middle, high = (_to_env_units(policy, (mean + side * log_std.exp()).tanh()) for side in (-1, 0, 1))
            return PolicyOutputs("squashed Gaussian", middle, values, (high - low) / 2)
    return PolicyOutputs("deterministic", _array(distribution.mode()).reshape(len(values), -1), values)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()


def _to_env_units(policy: Any, scaled: torch.Tensor) -> np.ndarray:
    return policy._action_map(_array(scaled)).reshape(len(scaled), -1).astype(float)
