"""NumPy's functions that reduce, compare, sort and round."""

import math

import numpy as np

from rlnb.compiler.library.primitives import allocate, refuse
from rlnb.compiler.registry import Operand, implements


def _reduce(function: Operand, a: Operand, axis: Operand, keepdims: bool = False) -> Operand:
    """Apply a function of one vector along an axis, or to all elements."""
    if isinstance(axis, tuple):
        if len(axis) != 2 or keepdims:
            refuse("A reduction is compiled for one axis, or for two without keepdims. Reshape the array first")
        first, second = axis[0] % np.ndim(a), axis[1] % np.ndim(a)
        both = np.moveaxis(np.moveaxis(a, max(first, second), -1), min(first, second), -1)
        return _reduce(function, both.reshape((*both.shape[:-2], both.shape[-2] * both.shape[-1])), -1)
    if axis is None or np.ndim(a) == 1:
        total = function(np.asarray(a).flat)
        return np.reshape(total, (1,) * np.ndim(a)) if keepdims else total
    moved = np.moveaxis(a, axis, -1)
    if moved.ndim == 2 and not keepdims:
        return np.array([function(row) for row in moved])
    rows = moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])
    result = np.array([function(row) for row in rows]).reshape(moved.shape[:-1])
    return np.expand_dims(result, axis) if keepdims else result


def _widened(a: Operand, number: int) -> Operand:
    """NumPy adds up small integers and bools as int64."""
    return a.dtype.type(number) if a.dtype.kind == "f" else np.int64(number)


def _total(vector: Operand) -> Operand:
    total = _widened(vector, 0)
    for item in vector:
        total += item
    return total


@implements(np.ndarray.sum, np.sum)
def _sum(a: Operand, axis: Operand = None, dtype: Operand = None, *, keepdims: bool = False) -> Operand:
    return _reduce(_total, np.asarray(a, dtype), axis, keepdims)


@implements(np.ndarray.prod, np.prod)
def _prod(a: Operand, axis: Operand = None) -> Operand:
    return _reduce(lambda vector: math.prod(vector, start=_widened(vector, 1)), a, axis)


@implements(np.ndarray.mean, np.mean)
def _mean(a: Operand, axis: Operand = None, *, keepdims: bool = False) -> Operand:
    return _reduce(lambda vector: _total(vector) / len(vector), a, axis, keepdims)


@implements(np.average)
def _average(a: Operand, *, weights: Operand = None) -> Operand:
    return np.mean(a) if weights is None else np.sum(np.multiply(a, weights)) / np.sum(weights)


@implements(np.ndarray.var, np.var)
def _var(a: Operand, axis: Operand = None, *, ddof: int = 0) -> Operand:
    return _reduce(lambda vector: _total(np.square(vector - vector.mean())) / (len(vector) - ddof), a, axis)


@implements(np.ndarray.std, np.std)
def _std(a: Operand, axis: Operand = None, *, ddof: int = 0) -> Operand:
    return np.sqrt(np.var(a, axis, ddof=ddof))


def _best(vector: Operand, is_min: bool) -> Operand:
    """The position of the first extreme, or of the first NaN."""
    if not len(vector):
        raise ValueError("an empty array has no minimum or maximum")
    best = 0
    for index in range(1, len(vector)):
        if not np.isnan(vector[best]) and not (
            vector[index] >= vector[best] if is_min else vector[index] <= vector[best]
        ):
            best = index
    return np.int64(best)


@implements(np.ndarray.argmin, np.argmin)
def _argmin(a: Operand, axis: Operand = None) -> Operand:
    return _reduce(lambda vector: _best(vector, True), a, axis)


@implements(np.ndarray.argmax, np.argmax)
def _argmax(a: Operand, axis: Operand = None) -> Operand:
    return _reduce(lambda vector: _best(vector, False), a, axis)


@implements(np.ndarray.min, np.min, np.amin)
def _min(a: Operand, axis: Operand = None, *, keepdims: bool = False) -> Operand:
    return _reduce(lambda vector: vector[_best(vector, True)], a, axis, keepdims)


@implements(np.ndarray.max, np.max, np.amax)
def _max(a: Operand, axis: Operand = None, *, keepdims: bool = False) -> Operand:
    return _reduce(lambda vector: vector[_best(vector, False)], a, axis, keepdims)


@implements(np.ptp)
def _ptp(a: Operand, axis: Operand = None) -> Operand:
    return np.max(a, axis) - np.min(a, axis)


@implements(np.ndarray.any, np.any)
def _any(a: Operand, axis: Operand = None) -> Operand:
    return _reduce(lambda vector: np.bool_(any(vector)), a, axis)


@implements(np.ndarray.all, np.all)
def _all(a: Operand, axis: Operand = None) -> Operand:
    return _reduce(lambda vector: np.bool_(all(vector)), a, axis)


@implements(np.count_nonzero)
def _count_nonzero(a: Operand, axis: Operand = None) -> Operand:
    return np.sum(np.asarray(a, bool), axis)


def _ranked(vector: Operand) -> Operand:
    """Sorted, and all NaN if one is."""
    ranked = np.sort(vector)
    if len(ranked) and ranked[-1] != ranked[-1]:
        ranked[:] = ranked[-1]
    return ranked


@implements(np.median)
def _median(a: Operand, axis: Operand = None) -> Operand:
    return _reduce(lambda vector: _ranked(vector)[(len(vector) - 1) // 2 : len(vector) // 2 + 1].mean(), a, axis)


@implements(np.quantile)
def _quantile(a: Operand, q: Operand) -> Operand:
    if np.min(q) < 0 or np.max(q) > 1:
        raise ValueError("Quantiles must be in the range [0, 1]")
    return np.interp(np.multiply(q, np.size(a) - 1), np.arange(np.size(a)), _ranked(np.ravel(a)))


@implements(np.percentile)
def _percentile(a: Operand, q: Operand) -> Operand:
    return np.quantile(a, np.divide(q, 100))


def _running(function: Operand, flat: Operand, total: Operand) -> Operand:
    result = allocate(len(flat), total.dtype)
    for index in range(len(flat)):
        result[index] = total = function(total, flat[index])
    return result


@implements(np.ndarray.cumsum, np.cumsum)
def _cumsum(a: Operand) -> Operand:
    return _running(np.add, flat := np.ravel(a), _widened(flat, 0))


@implements(np.ndarray.cumprod, np.cumprod)
def _cumprod(a: Operand) -> Operand:
    return _running(np.multiply, flat := np.ravel(a), _widened(flat, 1))


@implements(np.diff)
def _diff(a: Operand, *, axis: int = -1) -> Operand:
    rows = np.moveaxis(a, axis, 0)
    return np.moveaxis(rows[1:] != rows[:-1] if rows.dtype.kind == "b" else rows[1:] - rows[:-1], 0, axis)


def _nan_last(number: Operand) -> Operand:
    return bool(number != number), number


@implements(np.ndarray.argsort, np.argsort)
def _argsort(a: Operand, *, kind: Operand = None) -> Operand:
    """It is stable. NumPy's own default orders ties differently from one processor to the next."""
    vector = np.asarray(a)
    if vector.ndim > 1:
        return np.array([np.argsort(row) for row in vector])
    return np.array(sorted(range(len(vector)), key=lambda index: _nan_last(vector[index].item())), int)


@implements(np.sort)
def _sorted(a: Operand) -> Operand:
    ordered = [np.sort(row) for row in a] if np.ndim(a) > 1 else sorted(np.asarray(a), key=_nan_last)
    return np.array(ordered, np.result_type(a))


@implements(np.ndarray.sort)
def _sort(a: Operand) -> None:
    a[...] = np.sort(a)


@implements(np.unique)
def _unique(ar: Operand) -> Operand:
    ordered = np.sort(np.ravel(ar))
    firsts = [i for i in range(len(ordered)) if i == 0 or ordered[i] != ordered[i - 1] == ordered[i - 1]]
    return ordered[np.array(firsts, int)]  # NaNs count as one.


@implements(np.bincount)
def _bincount(x: Operand, *, minlength: int = 0) -> Operand:
    if len(x) and np.min(x) < 0:
        raise ValueError("'list' argument must have no negative elements")
    counts = np.zeros(max(np.max(x) + 1 if len(x) else 0, minlength), int)
    for item in x:
        counts[item] += 1
    return counts


def each(function: Operand, a: Operand) -> Operand:
    """Apply a function of one number to a number, or to each element of an array."""
    return np.array([function(item) for item in np.ravel(a)]).reshape(np.shape(a)) if np.ndim(a) else function(a)


def _bisect(a: Operand, value: Operand, is_left: bool) -> Operand:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        there, own = _nan_last(a[middle]), _nan_last(value)
        low, high = (middle + 1, high) if (there < own if is_left else not own < there) else (low, middle)
    return np.int64(low)


@implements(np.ndarray.searchsorted, np.searchsorted)
def _searchsorted(a: Operand, v: Operand, side: str = "left") -> Operand:
    if side != "left" and side != "right":
        raise ValueError("The side must be 'left' or 'right'.")
    return each(lambda value: _bisect(a, value, side == "left"), v)


@implements(np.digitize)
def _digitize(x: Operand, bins: Operand, right: bool = False) -> Operand:
    if len(bins) and bins[0] > bins[-1]:
        return len(bins) - np.searchsorted(np.flip(bins), x, "left" if right else "right")
    return np.searchsorted(bins, x, "left" if right else "right")


@implements(np.interp)
def _interp(x: Operand, xp: Operand, fp: Operand) -> Operand:
    places, values = np.asarray(xp, float), np.asarray(fp, float)

    def at(value: Operand) -> Operand:
        right = _bisect(places, value, False)
        if right in (0, len(places)):
            return values[max(right - 1, 0)] if value == value else np.float64(np.nan)
        slope = (values[right] - values[right - 1]) / (places[right] - places[right - 1])
        return slope * (value - places[right - 1]) + values[right - 1]

    return each(at, x)


@implements(np.isin)
def _isin(element: Operand, test_elements: Operand) -> Operand:
    return each(lambda value: np.any(np.equal(test_elements, value)), element)


@implements(np.array_equal)
def _array_equal(a1: Operand, a2: Operand) -> bool:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


@implements(np.isclose)
def _isclose(a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> Operand:
    return (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)


@implements(np.allclose)
def _allclose(a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@implements(np.ndarray.clip, np.clip)
def _clip(
    a: Operand,
    a_min: Operand = None,
    a_max: Operand = None,
    out: Operand = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Operand:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = a if low is None else np.maximum(a, low)
    result = raised if high is None else np.minimum(raised, high)
    if out is None:
        return result
    out[...] = result
    return out


@implements(np.ndarray.round, np.round, np.around)
def _round(a: Operand, decimals: int = 0) -> Operand:
    rounded = np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
    return rounded.astype(np.result_type(a))


@implements(np.nan_to_num)
def _nan_to_num(x: Operand, *, nan: float = 0.0, posinf: Operand = None, neginf: Operand = None) -> Operand:
    if np.result_type(x).kind != "f":
        return x
    largest = np.finfo(np.result_type(x)).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.where(np.isnan(x), nan, np.where(np.isinf(x), np.where(np.greater(x, 0), high, low), x))
