"""A policy's action distribution and value estimate, in one format for every algorithm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlnb.nets.distributional.tqc_policy import TQCPolicy
from rlnb.nets.distributions import Bernoulli, Categorical, Gaussian, MultiCategorical, Squashed
from rlnb.nets.ppo_variants.recurrent import RecurrentActorCriticPolicy, RNNStates
from rlnb.spaces import Obs, map_arrays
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
        quantiles: (batch, rows, n). The return's distribution, for each action or for the mean action.
        next_state: A recurrent policy's memory, with these observations in it.
    """

    kind: str
    numbers: np.ndarray
    values: np.ndarray
    spreads: np.ndarray | None = None
    quantiles: np.ndarray | None = None
    next_state: RNNStates | None = None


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


def compute_policy_outputs(
    model: BaseAlgorithm, inputs: Obs, masks: np.ndarray | None = None, state: RNNStates | None = None
) -> PolicyOutputs:
    """`inputs` is a batch as `predict` takes it. The caller must hold the model at a safe point."""
    policy = model.policy
    obs = policy.obs_to_tensor(inputs)[0]
    given = {"action_masks": masks} if masks is not None and model._takes_masks else {}
    with eval_mode(policy), policy._thread_choice.for_batch(obs)():
        if hasattr(policy, "q_net"):
            q_values = _array(policy.q_net(obs))
            return PolicyOutputs("Q-values", q_values, q_values.max(axis=1))
        if hasattr(policy, "quantile_net"):
            quantiles = _array(policy.quantile_net(obs)).swapaxes(1, 2)
            return PolicyOutputs("Q-values", means := quantiles.mean(axis=2), means.max(axis=1), quantiles=quantiles)
        if isinstance(policy, RecurrentActorCriticPolicy):
            distribution, values, after = policy._through_both(obs, state, None, given.get("action_masks"))
            return replace(_from_distribution(policy, distribution, _array(values)[:, 0]), next_state=after)
        if not hasattr(policy, "critic"):
            distribution = policy.get_distribution(obs, **given)
            return _from_distribution(policy, distribution, _array(policy.predict_values(obs))[:, 0])
        return _from_actor_and_critic(policy, obs)


def _from_actor_and_critic(policy: Any, obs: Any) -> PolicyOutputs:
    scaled = policy._predict(obs, deterministic=True)
    estimates = policy.critic(obs, scaled)
    quantiles = _array(estimates).reshape(len(scaled), 1, -1) if isinstance(policy, TQCPolicy) else None
    values = _array(torch.cat(estimates, dim=1)).min(axis=1) if quantiles is None else quantiles.mean(axis=(1, 2))
    if not hasattr(policy.actor, "get_distribution"):
        return PolicyOutputs("deterministic", _to_env_units(policy, scaled), values)
    return replace(_from_distribution(policy, policy.actor.get_distribution(obs), values), quantiles=quantiles)


def carried_state(outputs: PolicyOutputs | None, episode_starts: np.ndarray) -> RNNStates | None:
    """The state for the observations that follow those of `outputs`."""
    if outputs is None or outputs.next_state is None:
        return None
    keep = torch.from_numpy(~episode_starts)[:, None].to(outputs.next_state.pi[0].device)
    return RNNStates(*map_arrays(keep.mul, outputs.next_state))


def _from_distribution(policy: Any, distribution: Any, values: np.ndarray) -> PolicyOutputs:
    match distribution:
        case MultiCategorical() if isinstance(policy.action_space, spaces.MultiBinary):
            on = [_array(part.log_probs.exp())[:, 1] for part in distribution.parts]
            return PolicyOutputs("probabilities", np.stack(on, axis=1), values)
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
