"""The action distributions of nets/distributions.py, with their derivatives by hand.

Every `sample_*` turns the actor's outputs and ready-made noise into actions. Every `score_*` writes, for each row,
`scores[0]` = log-probability and `scores[1]` = entropy, and their derivatives with respect to the outputs (followed by
`log_std`, for the Gaussian). All take `sizes` and `log_std`, empty where they do not apply.
"""

import math

from numpy import float32 as f32

from rlnb.fast.kernel import Indices, Matrix, Scalar, Vector, inlined, kernel

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


@inlined
def _log_sum_exp(logits: Matrix, row: int, start: int, end: int) -> Scalar:
    top, total = logits[row, start], f32(0)
    for k in range(start + 1, end):
        top = logits[row, k] if logits[row, k] > top else top
    for k in range(start, end):
        total += math.exp(logits[row, k] - top)
    return top + math.log(total)


@inlined
def _softplus(x: Scalar) -> Scalar:
    return (x if x > 0 else f32(0)) + math.log1p(math.exp(-abs(x)))


@kernel
def sample_categorical(
    logits: Matrix, sizes: Indices, log_std: Vector, noise: Matrix, actions: Matrix, log_probs: Vector
) -> None:
    for row in range(len(logits)):
        start, log_probs[row] = 0, 0
        for part in range(len(sizes)):
            end = start + sizes[part]
            log_total = _log_sum_exp(logits, row, start, end)
            choice, reached = start, math.exp(logits[row, start] - log_total)
            while choice < end - 1 and reached <= noise[row, part]:
                choice += 1
                reached += math.exp(logits[row, choice] - log_total)
            actions[row, part] = choice - start
            log_probs[row] += logits[row, choice] - log_total
            start = end


@kernel
def score_categorical(
    logits: Matrix,
    sizes: Indices,
    log_std: Vector,
    actions: Matrix,
    scores: Matrix,
    d_log_prob: Matrix,
    d_entropy: Matrix,
) -> None:
    for row in range(len(logits)):
        start, scores[0, row], scores[1, row] = 0, 0, 0
        for part in range(len(sizes)):
            end, chosen = start + sizes[part], start + int(actions[row, part])
            log_total, entropy = _log_sum_exp(logits, row, start, end), f32(0)
            for k in range(start, end):
                log_p = logits[row, k] - log_total
                d_log_prob[row, k] = -math.exp(log_p)
                entropy += d_log_prob[row, k] * log_p
            for k in range(start, end):
                d_entropy[row, k] = d_log_prob[row, k] * (logits[row, k] - log_total + entropy)
                if k == chosen:
                    d_log_prob[row, k] += 1
                    scores[0, row] += logits[row, k] - log_total
            scores[1, row] += entropy
            start = end


@kernel
def sample_bernoulli(
    logits: Matrix, sizes: Indices, log_std: Vector, noise: Matrix, actions: Matrix, log_probs: Vector
) -> None:
    for row in range(len(logits)):
        log_probs[row] = 0
        for k in range(logits.shape[1]):
            logit = logits[row, k]
            actions[row, k] = 1 if noise[row, k] < 1 / (1 + math.exp(-logit)) else 0
            log_probs[row] += actions[row, k] * logit - _softplus(logit)


@kernel
def score_bernoulli(
    logits: Matrix,
    sizes: Indices,
    log_std: Vector,
    actions: Matrix,
    scores: Matrix,
    d_log_prob: Matrix,
    d_entropy: Matrix,
) -> None:
    for row in range(len(logits)):
        scores[0, row], scores[1, row] = 0, 0
        for k in range(logits.shape[1]):
            logit = logits[row, k]
            p, softplus = 1 / (1 + math.exp(-logit)), _softplus(logit)
            scores[0, row] += actions[row, k] * logit - softplus
            scores[1, row] += softplus - p * logit
            d_log_prob[row, k] = actions[row, k] - p
            d_entropy[row, k] = -logit * p * (1 - p)


@kernel
def sample_gaussian(
    means: Matrix, sizes: Indices, log_std: Vector, noise: Matrix, actions: Matrix, log_probs: Vector
) -> None:
    for row in range(len(means)):
        log_probs[row] = 0
        for k in range(len(log_std)):
            actions[row, k] = means[row, k] + math.exp(log_std[k]) * noise[row, k]
            log_probs[row] -= 0.5 * noise[row, k] * noise[row, k] + log_std[k] + LOG_SQRT_2PI


@kernel
def score_gaussian(
    means: Matrix,
    sizes: Indices,
    log_std: Vector,
    actions: Matrix,
    scores: Matrix,
    d_log_prob: Matrix,
    d_entropy: Matrix,
) -> None:
    width = len(log_std)
    for row in range(len(means)):
        scores[0, row], scores[1, row] = 0, 0
    for k in range(width):
        precision = math.exp(-log_std[k])
        for row in range(len(means)):
            z = (actions[row, k] - means[row, k]) * precision
            scores[0, row] -= 0.5 * z * z + log_std[k] + LOG_SQRT_2PI
            scores[1, row] += 0.5 + log_std[k] + LOG_SQRT_2PI
            d_log_prob[row, k], d_log_prob[row, width + k] = z * precision, z * z - 1
            d_entropy[row, k], d_entropy[row, width + k] = 0, 1


@kernel
def chain(
    by_log_prob: Vector,
    by_entropy: float,
    d_log_prob: Matrix,
    d_entropy: Matrix,
    output_grad: Matrix,
    log_std_grad: Vector,
) -> None:
    """The chain rule, from the loss's derivatives by log-probability and entropy to the actor's outputs."""
    rows, width = output_grad.shape
    for row in range(rows):
        for k in range(width):
            output_grad[row, k] = by_log_prob[row] * d_log_prob[row, k] + by_entropy * d_entropy[row, k]
    for k in range(len(log_std_grad)):
        total = 0.0
        for row in range(rows):
            total += by_log_prob[row] * d_log_prob[row, width + k] + by_entropy * d_entropy[row, width + k]
        log_std_grad[k] = total
