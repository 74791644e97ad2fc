"""Kernels that treat each element on its own: arithmetic, activations, Adam's step and quantile losses.

Their operands are contiguous, or single numbers, which have a column stride of 0.
"""

import math

from numpy import float32 as f32

from rlnb.engines.fused.kernels import simd
from rlnb.engines.fused.kernels.compiling import Floats, Words, inlined, kernel
from rlnb.engines.fused.kernels.encoding import (
    COLUMN_STRIDE,
    COLUMNS,
    FUNCTION,
    INNER,
    OUT,
    ROWS,
    A,
    B,
    C,
    D,
    E,
    F,
    Function,
    G,
)
from rlnb.engines.fused.kernels.simd import LANES, Vector, floats_at, load_up_to, repeated, store_up_to, where


@kernel
def _exp(value: Vector) -> Vector:
    """exp(x) = 2^k exp(r) with |r| <= ln(2) / 2, and a Taylor series in r. Below float32's normal range it is 0."""
    x = where(value > 89.0, 89.0, value)
    k = simd.nearest_integer(x * 1.44269504)
    r = x - k * 0.693359375 + k * 2.12194440e-4
    series = ((((((r * (1 / 5040) + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 0.5) * r + 1.0) * r + 1.0
    # k can be 128, which has no power of two in float32.
    result = series * simd.power_of_two(k - (k > 0.0)) * where(k > 0.0, 2.0, 1.0)
    return where(value >= -87.33, result, where(value != value, value, 0.0))


@kernel
def _log(value: Vector) -> Vector:
    """log(2^k m) = k ln(2) + 2 atanh((m - 1) / (m + 1)), with m near 1."""
    is_denormal = value < 1.2e-38
    x = value * where(is_denormal, 2.0**23, 1.0)
    is_high = simd.mantissa(x) > 1.41421356
    m, k = simd.mantissa(x) * where(is_high, 0.5, 1.0), simd.exponent(x) + is_high - is_denormal * 23.0
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    result = k * 0.693147181 + s * ((((z * (2 / 9) + 2 / 7) * z + 2 / 5) * z + 2 / 3) * z + 2.0)
    return where(value > 0.0, where(value > 3.4028235e38, value, result), where(value == 0.0, -math.inf, math.nan))


@kernel
def _tanh(x: Vector) -> Vector:
    """A rational fit on [-9, 9], good to float32's last digits."""
    z = x * x
    top = (((z * 1.341982311e-8 + 2.066126337e-5) * z + 3.498996123e-3) * z + 1.338398031e-1) * z
    bottom = (((z * 7.804729847e-7 + 3.29103845e-4) * z + 2.589020655e-2) * z + 4.671730179e-1) * z
    result = x * (top + 1.0) / (bottom + 1.0)
    # Beyond the fit's range it is 1. The fit can also pass 1 by a last digit, which would make log(1 - tanh^2) a NaN.
    return where(where(z > 81.0, 2.0, simd.absolute(result)) > 1.0, where(x < 0.0, -1.0, 1.0), result)


@kernel
def _erf(x: Vector) -> Vector:
    """Abramowitz and Stegun's 7.1.26, whose error is absolute, and the Taylor series near 0."""
    t, z = 1.0 / (simd.absolute(x) * 0.3275911 + 1.0), x * x
    tail = ((((t * 1.061405429 - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592) * t
    far = (1.0 - tail * _exp(0.0 - z)) * where(x < 0.0, -1.0, 1.0)
    return where(z < 0.06, x * 1.128379167 * (((z * (-1 / 42) + 0.1) * z - 1 / 3) * z + 1.0), far)


@inlined
def _apply(row: Words, function: int) -> None:
    count, out = row[COLUMNS], floats_at(row[OUT])
    a, b, c = floats_at(row[A]), floats_at(row[B]), floats_at(row[C])
    a_varies, b_varies, c_varies = row[A + COLUMN_STRIDE], row[B + COLUMN_STRIDE], row[C + COLUMN_STRIDE]
    for i in range(0, count, LANES):
        x = load_up_to(a, i, count - i) if a_varies else repeated(a[0])
        y = load_up_to(b, i, count - i) if b_varies else repeated(b[0])
        if function == Function.MUL:
            x = x * y
        elif function == Function.ADD:
            x = x + y
        elif function == Function.SUB:
            x = x - y
        elif function == Function.DIV:
            x = x / y
        elif function == Function.TANH:
            x = _tanh(x)
        elif function == Function.TANH_BACKWARD:
            x = x * (1.0 - y * y)
        elif function == Function.THRESHOLD_BACKWARD:
            x = where(repeated(c[0]) >= y, 0.0, x)
        elif function == Function.MAXIMUM:
            x = where(y != y, y, where(x < y, y, x))
        elif function == Function.MINIMUM:
            x = where(y != y, y, where(x > y, y, x))
        elif function == Function.GT:
            x = x > y
        elif function == Function.GE:
            x = x >= y
        elif function == Function.EQ:
            x = x == y
        elif function == Function.NE:
            x = x != y
        elif function == Function.WHERE or function == Function.LERP:
            z = load_up_to(c, i, count - i) if c_varies else repeated(c[0])
            # As in torch, a weight of 1 gives exactly the end.
            x = (
                where(x, y, z)
                if function == Function.WHERE
                else where(z < 0.5, x + (y - x) * z, y + (y - x) * (z - 1.0))
            )
        elif function == Function.ABS:
            x = simd.absolute(x)
        elif function == Function.SQRT:
            x = simd.sqrt(x)
        elif function == Function.FLOOR:
            x = simd.floor(x)
        elif function == Function.ROUND:
            x = simd.nearest_integer(x)
        elif function == Function.EXP:
            x = _exp(x)
        elif function == Function.LOG:
            x = _log(x)
        elif function == Function.SIGMOID or function == Function.SILU:
            x = (x if function == Function.SILU else repeated(1)) / (_exp(0.0 - x) + 1.0)
        elif function == Function.SILU_BACKWARD:
            sigmoid = 1.0 / (_exp(0.0 - y) + 1.0)
            x = x * sigmoid * (y * (1.0 - sigmoid) + 1.0)
        else:
            x = _erf(x)
        store_up_to(out, i, count - i, x)


@kernel
def elementwise(row: Words) -> None:
    """The cheapest functions get loops of their own, since choosing among the others would take longer than they do."""
    function = row[FUNCTION]
    if function == Function.MUL:
        _apply(row, Function.MUL.value)
    elif function == Function.ADD:
        _apply(row, Function.ADD.value)
    elif function == Function.SUB:
        _apply(row, Function.SUB.value)
    elif function == Function.TANH_BACKWARD:
        _apply(row, Function.TANH_BACKWARD.value)
    elif function == Function.THRESHOLD_BACKWARD:
        _apply(row, Function.THRESHOLD_BACKWARD.value)
    else:
        _apply(row, function)


@kernel
def adam(row: Words) -> None:
    """`aten._fused_adam_` for one tensor: Kingma and Ba (2015), algorithm 1, on a gradient that is first scaled."""
    weights, grads, means, squares = floats_at(row[OUT]), floats_at(row[A]), floats_at(row[B]), floats_at(row[C])
    step, rate, scale = float(floats_at(row[D])[0]), floats_at(row[E])[0], f32(1) / floats_at(row[F])[0]
    settings: Floats = floats_at(row[G])
    mean_share, square_share, eps, l2, shrink = settings[0], settings[1], settings[2], settings[3], settings[4]
    step_size = rate / (1.0 - (1.0 - mean_share) ** step)
    unbias, kept = 1.0 / math.sqrt(1.0 - (1.0 - square_share) ** step), 1.0 - rate * shrink
    for i in range(0, row[COLUMNS], LANES):
        left = row[COLUMNS] - i
        weight, grad = load_up_to(weights, i, left), load_up_to(grads, i, left) * scale
        if scale != 1:
            store_up_to(grads, i, left, grad)
        grad = grad + weight * l2
        mean, square = load_up_to(means, i, left), load_up_to(squares, i, left)
        mean, square = mean + (grad - mean) * mean_share, square + (grad * grad - square) * square_share
        # The moments of unused weights decay towards denormal numbers, which are many times slower to compute with.
        mean, square = where(simd.absolute(mean) < 1e-32, 0.0, mean), where(square < 1e-32, 0.0, square)
        store_up_to(means, i, left, mean)
        store_up_to(squares, i, left, square)
        store_up_to(weights, i, left, weight * kept - mean * step_size / (simd.sqrt(square) * unbias + eps))


@kernel
def quantile_pairs(row: Words) -> None:
    """Each quantile's Huber loss against every target in its row, and the derivative of that by the quantile."""
    losses, derivatives = floats_at(row[OUT]), floats_at(row[A])
    quantiles, targets, levels = floats_at(row[B]), floats_at(row[C]), floats_at(row[D])
    count, samples = row[COLUMNS], row[INNER]
    for i in range(row[ROWS]):
        for first in range(0, count, LANES):
            place, left = i * count + first, count - first
            quantile, level = load_up_to(quantiles, place, left), load_up_to(levels, place, left)
            loss = pull = repeated(0)
            for j in range(i * samples, (i + 1) * samples):
                error = targets[j] - quantile
                slope = where(error > 1.0, 1.0, where(error < -1.0, -1.0, error))
                weighted = slope * where(error < 0.0, 1.0 - level, level)
                loss, pull = loss + weighted * (error - slope * 0.5), pull - weighted
            store_up_to(losses, place, left, loss / f32(samples))
            store_up_to(derivatives, place, left, pull / f32(samples))
