"""SAC's actions, tanh(mean + exp(log_std) * noise), with their derivatives by hand.

The actor's `outputs` hold the means and then the log standard deviations. The critics' `inputs` hold the features and
then the actions.
"""

import math

from numpy import float32 as f32

from rlnb.fast.kernel import Matrix, Scalar, Vector, inlined, kernel
from rlnb.nets.continuous import LOG_STD_MAX, LOG_STD_MIN
from rlnb.nets.distributions import LOG_SQRT_2PI


@inlined
def _clamped(log_std: Scalar) -> Scalar:
    return f32(LOG_STD_MIN) if log_std < LOG_STD_MIN else f32(LOG_STD_MAX) if log_std > LOG_STD_MAX else log_std


@kernel
def sample(outputs: Matrix, noise: Matrix, inputs: Matrix, log_probs: Vector) -> None:
    """Write the actions into the last columns of `inputs`, and their log-probabilities."""
    width = noise.shape[1]
    for row in range(len(outputs)):
        log_prob, slopes = 0.0, 1.0
        for k in range(width):
            log_std, draw = _clamped(outputs[row, width + k]), noise[row, k]
            # tanh by way of exp, and one logarithm for many slopes: libm's tanh and log would be most of the time.
            unsquashed = outputs[row, k] + math.exp(log_std) * draw
            inputs[row, k - width] = 1 - 2 / (1 + math.exp(2.0 * unsquashed))
            action = inputs[row, k - width]
            log_prob -= 0.5 * draw * draw + log_std + LOG_SQRT_2PI
            slopes *= f32(1) - action * action + 1e-6
            if slopes < 1e-200:
                log_prob, slopes = log_prob - math.log(slopes), 1.0
        log_probs[row] = log_prob - math.log(slopes)


@kernel
def gradient(outputs: Matrix, noise: Matrix, inputs: Matrix, by_input: Matrix, by_log_prob: float, out: Matrix) -> None:
    """The chain rule, from the loss's derivatives by the critics' inputs and by log-probability to the outputs."""
    width = noise.shape[1]
    for row in range(len(outputs)):
        for k in range(width):
            action, log_std = inputs[row, k - width], outputs[row, width + k]
            slope = f32(1) - action * action
            by_mean = out[row, k] = slope * (by_input[row, k - width] + 2 * by_log_prob * action / (slope + 1e-6))
            by_log_std = by_mean * math.exp(_clamped(log_std)) * noise[row, k] - by_log_prob
            out[row, width + k] = by_log_std if _clamped(log_std) == log_std else 0
