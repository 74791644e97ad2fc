"""`VecNormalize`'s arithmetic for one step, as one kernel. In NumPy it is forty calls on a handful of numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.fast.kernel import DoubleMatrix, Doubles, Matrix, Vector, inlined, kernel
from rlnb.vec.normalize import recent
from rlnb.vec.running_mean_std import RunningMeanStd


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
    scaled_rewards: Vector,
) -> tuple[float, float]:
    """Update `means`, `variances` and `returns`. Gives the returns' new moments."""
    for k in range(obs.shape[1]):
        mean, var = means[k], variances[k] = _merged(means[k], variances[k], count, obs[:, k])
        for env in range(len(obs)):
            scaled_obs[env, k] = min(max((obs[env, k] - mean) / math.sqrt(var + epsilon), -clip_obs), clip_obs)
    for env in range(len(obs)):
        returns[env] = returns[env] * gamma + rewards[env]
    return_mean, return_var = _merged(return_mean, return_var, return_count, returns)
    for env in range(len(obs)):
        scaled_rewards[env] = min(max(rewards[env] / math.sqrt(return_var + epsilon), -clip_reward), clip_reward)
    return return_mean, return_var


def scaler(normalizer: Any, shape: tuple[int, ...]) -> Callable[..., None] | None:
    """A function from one step's raw arrays to scaled ones, which it is handed. None in all but the commonest case.

    It updates the statistics in place. They get new arrays first, as in NumPy: someone may have kept the old ones.
    """
    own = vars(normalizer)
    obs_rms, ret_rms = own["obs_rms"], own["ret_rms"]
    is_learning = own["training"] and own["norm_obs"] and own["norm_reward"] and own["epsilon"] > 0
    is_stock = type(obs_rms) is type(ret_rms) is RunningMeanStd and len(vars(obs_rms)) == len(vars(ret_rms)) == 3
    if not (is_learning and is_stock):
        return None
    means, variances, returns = np.array(obs_rms.mean, float), np.array(obs_rms.var, float), own["returns"].copy()
    if not (len(shape) == 2 and means.shape == variances.shape == shape[1:] and returns.shape == shape[:1]):
        return None
    obs_rms.mean, obs_rms.var, own["returns"] = means, variances, returns

    def scale(obs: np.ndarray, rewards: np.ndarray, scaled_obs: np.ndarray, scaled_rewards: np.ndarray) -> None:
        mean, var = learn_and_scale(
            obs.astype(np.float64, "C"), means, variances, obs_rms.count, own["clip_obs"],
            rewards, returns, float(ret_rms.mean), float(ret_rms.var), ret_rms.count, own["clip_reward"],
            own["gamma"], own["epsilon"], scaled_obs, scaled_rewards,
        )  # fmt: skip
        ret_rms.mean, ret_rms.var = np.float64(mean), np.float64(var)
        obs_rms.count, ret_rms.count = obs_rms.count + shape[0], ret_rms.count + shape[0]

    return scale


def normalize_step(normalizer: Any, obs: Any, rewards: Any) -> tuple[Any, Any]:
    """Stands in for `VecNormalize._learn_and_scale`, and leaves to it what `scaler` does not cover."""
    is_plain = type(obs) is type(rewards) is np.ndarray and rewards.shape == obs.shape[:1]
    if not (is_plain and rewards.dtype == np.float32 and (scale := scaler(normalizer, obs.shape))):
        return normalizer._learn_and_scale(obs, rewards)
    scaled = np.empty(obs.shape, np.float32), np.empty(len(obs), np.float32)
    scale(obs, rewards.copy(), *scaled)
    recent.observations.append(scaled[0])
    return scaled
