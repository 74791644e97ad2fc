"""`VecNormalize`'s arithmetic for one step, as one kernel. In NumPy it is forty calls on a handful of numbers."""

import math
from typing import Any

import numpy as np

from rlnb.fast.kernel import DoubleMatrix, Doubles, Matrix, Vector, inlined, kernel
from rlnb.vec.running_mean_std import RunningMeanStd
from rlnb.vec.wrappers.normalize import recent

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@inlined
def _merged(mean: float, var: float, count: float, samples: Any) -> tuple[float, float]:
    """`RunningMeanStd.update`, for one dimension."""
    total = squares = 0.0
    for sample in samples:
        total += sample
    batch_mean, share = total / len(samples), len(samples) / (count + len(samples))
    for sample in samples:
        squares += (sample - batch_mean) * (sample - batch_mean)
    shift = batch_mean - mean
    return mean + share * shift, (1 - share) * (var + share * shift * shift) + share * squares / len(samples)


@kernel
def learn_and_scale(
    obs: DoubleMatrix,
    means: Doubles,
    variances: Doubles,
    count: float,
    clip_obs: float,
    rewards: Vector,
    returns: Doubles,
    return_mean: float,
    return_var: float,
    return_count: float,
    clip_reward: float,
    gamma: float,
    epsilon: float,
    scaled_obs: Matrix,
) -> tuple[float, float]:
    """Update `means`, `variances` and `returns`, and scale `rewards` in place. Gives the returns' new moments."""
    for k in range(obs.shape[1]):
        mean, var = means[k], variances[k] = _merged(means[k], variances[k], count, obs[:, k])
        for env in range(len(obs)):
            scaled_obs[env, k] = min(max((obs[env, k] - mean) / math.sqrt(var + epsilon), -clip_obs), clip_obs)
    for env in range(len(obs)):
        returns[env] = returns[env] * gamma + rewards[env]
    return_mean, return_var = _merged(return_mean, return_var, return_count, returns)
    for env in range(len(obs)):
        rewards[env] = min(max(rewards[env] / math.sqrt(return_var + epsilon), -clip_reward), clip_reward)
    return return_mean, return_var


def normalize_step(normalizer: Any, obs: Any, rewards: Any) -> tuple[Any, Any]:
    """Stands in for `VecNormalize._learn_and_scale`, and leaves to it all but the commonest case."""
    own = vars(normalizer)
    obs_rms, ret_rms, returns = own["obs_rms"], own["ret_rms"], own["returns"]
    if not (
        (own["training"] and own["norm_obs"] and own["norm_reward"] and own["epsilon"] > 0)
        and (type(obs_rms) is type(ret_rms) is RunningMeanStd and len(vars(obs_rms)) == len(vars(ret_rms)) == 3)
        and type(obs) is type(rewards) is type(means := obs_rms.mean) is type(variances := obs_rms.var) is np.ndarray
        and (means.dtype == variances.dtype == _FLOAT64 and rewards.dtype == _FLOAT32 and means.ndim == 1)
        and (rewards.shape == returns.shape and obs.shape == rewards.shape + means.shape == (len(obs), len(variances)))
    ):
        return normalizer._learn_and_scale(obs, rewards)
    # New arrays, as in NumPy: someone may have kept the old ones.
    means, variances, returns, rewards = means.copy(), variances.copy(), returns.copy(), rewards.copy()
    scaled = np.empty(obs.shape, _FLOAT32)
    mean, var = learn_and_scale(
        obs.astype(_FLOAT64, "C"), means, variances, obs_rms.count, own["clip_obs"],
        rewards, returns, float(ret_rms.mean), float(ret_rms.var), ret_rms.count, own["clip_reward"],
        own["gamma"], own["epsilon"], scaled,
    )  # fmt: skip
    obs_rms.mean, obs_rms.var, obs_rms.count = means, variances, obs_rms.count + len(obs)
    ret_rms.mean, ret_rms.var, ret_rms.count = np.float64(mean), np.float64(var), ret_rms.count + len(obs)
    own["returns"] = returns
    recent.observations.append(scaled)
    return scaled, rewards
