"""`VecNormalize`'s arithmetic for one step, as one kernel. In NumPy it is forty calls on a handful of numbers."""

import math
from typing import Any

import numpy as np

from rlnb.fast.kernel import DoubleMatrix, Doubles, Matrix, Vector, inlined, kernel
from rlnb.vec.normalize import recent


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
    moments: DoubleMatrix,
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
    scaled_rewards: Vector,
) -> tuple[float, float]:
    """Update `moments`, whose rows are the mean and the variance, and `returns`. Gives the returns' new moments."""
    for k in range(obs.shape[1]):
        mean, var = moments[0, k], moments[1, k] = _merged(moments[0, k], moments[1, k], count, obs[:, k])
        for env in range(len(obs)):
            scaled_obs[env, k] = min(max((obs[env, k] - mean) / math.sqrt(var + epsilon), -clip_obs), clip_obs)
    for env in range(len(obs)):
        returns[env] = returns[env] * gamma + rewards[env]
    return_mean, return_var = _merged(return_mean, return_var, return_count, returns)
    for env in range(len(obs)):
        scaled_rewards[env] = min(max(rewards[env] / math.sqrt(return_var + epsilon), -clip_reward), clip_reward)
    return return_mean, return_var


def normalize_step(normalizer: Any, obs: Any, rewards: Any) -> tuple[Any, Any]:
    """Stands in for `VecNormalize._learn_and_scale`, and leaves to it all but the commonest case."""
    own = vars(normalizer)
    obs_rms, ret_rms = own["obs_rms"], own["ret_rms"]
    is_learning = own["training"] and own["norm_obs"] and own["norm_reward"] and own["epsilon"] > 0
    is_flat = type(obs) is type(rewards) is np.ndarray and obs.ndim == 2 and rewards.shape == obs.shape[:1]
    if not (is_learning and is_flat and rewards.dtype == np.float32 and np.shape(obs_rms.mean) == obs.shape[1:]):
        return normalizer._learn_and_scale(obs, rewards)
    # New arrays, as in NumPy: someone may have kept the old ones.
    moments, returns = np.array((obs_rms.mean, obs_rms.var), np.float64), own["returns"].copy()
    scaled = np.empty(obs.shape, np.float32), np.empty(len(obs), np.float32)
    mean, var = learn_and_scale(
        *(obs.astype(np.float64, "C"), moments, obs_rms.count, own["clip_obs"]),
        *(rewards.copy(), returns, float(ret_rms.mean), float(ret_rms.var), ret_rms.count, own["clip_reward"]),
        *(own["gamma"], own["epsilon"], *scaled),
    )
    obs_rms.mean, obs_rms.var, obs_rms.count = moments[0], moments[1], obs_rms.count + len(obs)
    ret_rms.mean, ret_rms.var, ret_rms.count = np.float64(mean), np.float64(var), ret_rms.count + len(obs)
    own["returns"] = returns
    recent.observations.append(scaled[0])
    return scaled
