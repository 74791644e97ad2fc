"""The losses of PPO and A2C, differentiated by hand as far as the log-probabilities and the values.

`rollout` has the rows (old values, old log-probabilities, advantages, returns), and `batch` picks its columns.
`scores` has the rows (log-probabilities, entropies). The derivatives go to `by_log_prob` and `by_value`.
"""

import math

from rlnb.fast.kernel import Indices, Matrix, Vector, inlined, kernel

OLD_VALUE, OLD_LOG_PROB, ADVANTAGE, RETURN = range(4)


@inlined
def _advantage_shift_and_scale(rollout: Matrix, batch: Indices, normalize: bool) -> tuple[float, float]:
    if not normalize or len(batch) == 1:
        return 0.0, 1.0
    mean, squares = 0.0, 0.0
    for row in range(len(batch)):
        mean += rollout[ADVANTAGE, batch[row]]
    mean /= len(batch)
    for row in range(len(batch)):
        deviation = rollout[ADVANTAGE, batch[row]] - mean
        squares += deviation * deviation
    return mean, 1 / (math.sqrt(squares / (len(batch) - 1)) + 1e-8)


@kernel
def ppo_gradient(
    rollout: Matrix,
    batch: Indices,
    scores: Matrix,
    values: Matrix,
    by_log_prob: Vector,
    by_value: Matrix,
    normalize: bool,
    vf_coef: float,
    clip: float,
    value_clip: float,
) -> tuple[float, float, float, float, float]:
    """Returns the policy, value and entropy losses, the approximate KL and the clip fraction."""
    shift, scale = _advantage_shift_and_scale(rollout, batch, normalize)
    policy_loss = value_loss = entropy = kl = clipped = 0.0
    share = 1 / len(batch)
    for row in range(len(batch)):
        index = batch[row]
        advantage = (rollout[ADVANTAGE, index] - shift) * scale
        log_ratio = scores[0, row] - rollout[OLD_LOG_PROB, index]
        ratio = math.exp(log_ratio)
        bounded = 1 + clip if ratio > 1 + clip else 1 - clip if ratio < 1 - clip else ratio
        if bounded * advantage < ratio * advantage:
            policy_loss -= bounded * advantage
            by_log_prob[row] = 0
        else:
            policy_loss -= ratio * advantage
            by_log_prob[row] = -ratio * advantage * share

        change = values[row, 0] - rollout[OLD_VALUE, index]
        if abs(change) > value_clip:
            error = rollout[OLD_VALUE, index] + math.copysign(value_clip, change) - rollout[RETURN, index]
            by_value[row, 0] = 0
        else:
            error = values[row, 0] - rollout[RETURN, index]
            by_value[row, 0] = 2 * vf_coef * error * share
        value_loss += error * error
        entropy += scores[1, row]
        kl += ratio - 1 - log_ratio
        clipped += 1 if abs(ratio - 1) > clip else 0
    return policy_loss * share, value_loss * share, -entropy * share, kl * share, clipped * share


@kernel
def a2c_gradient(
    rollout: Matrix,
    batch: Indices,
    scores: Matrix,
    values: Matrix,
    by_log_prob: Vector,
    by_value: Matrix,
    normalize: bool,
    vf_coef: float,
) -> tuple[float, float, float]:
    """Returns the policy, value and entropy losses."""
    shift, scale = _advantage_shift_and_scale(rollout, batch, normalize)
    policy_loss = value_loss = entropy = 0.0
    share = 1 / len(batch)
    for row in range(len(batch)):
        advantage = (rollout[ADVANTAGE, batch[row]] - shift) * scale
        error = values[row, 0] - rollout[RETURN, batch[row]]
        by_log_prob[row] = -advantage * share
        by_value[row, 0] = 2 * vf_coef * error * share
        policy_loss -= advantage * scores[0, row]
        value_loss += error * error
        entropy += scores[1, row]
    return policy_loss * share, value_loss * share, -entropy * share


@kernel
def advantages(
    rewards: Matrix, values: Matrix, last_values: Vector, dones: Matrix, gamma: float, gae_lambda: float, out: Matrix
) -> None:
    """`generalized_advantages` of buffers/returns.py."""
    for env in range(len(last_values)):
        advantage, next_value = 0.0, last_values[env]
        for step in range(len(rewards) - 1, -1, -1):
            discount = gamma * (1 - dones[step, env])
            advantage = rewards[step, env] + discount * (next_value + gae_lambda * advantage) - values[step, env]
            out[step, env], next_value = advantage, values[step, env]
