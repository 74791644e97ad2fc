"""NumPy's functions that make arrays."""

import math

import numpy as np

from rlnb.compiler.library.primitives import allocate
from rlnb.compiler.registry import Operand, implements


@implements(np.full)
def _full(shape: Operand, fill_value: Operand, dtype: Operand = None) -> Operand:
    result = allocate(shape, np.result_type(fill_value) if dtype is None else dtype)
    result[...] = fill_value
    return result


@implements(np.zeros, np.empty)
def _zeros(shape: Operand, dtype: Operand = float) -> Operand:
    return np.full(shape, 0.0, dtype)


@implements(np.ones)
def _ones(shape: Operand, dtype: Operand = float) -> Operand:
    return np.full(shape, 1.0, dtype)


@implements(np.full_like)
def _full_like(a: Operand, fill_value: Operand, dtype: Operand = None) -> Operand:
    return np.full(np.shape(a), fill_value, np.asarray(a).dtype if dtype is None else dtype)


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Operand, dtype: Operand = None) -> Operand:
    return np.full_like(a, 0, dtype)


@implements(np.ones_like)
def _ones_like(a: Operand, dtype: Operand = None) -> Operand:
    return np.full_like(a, 1, dtype)


@implements(np.eye, np.identity)
def _eye(N: int, *, dtype: Operand = float) -> Operand:
    result = np.zeros((N, N), dtype)
    for i in range(N):
        result[i, i] = 1
    return result


@implements(np.arange)
def _arange(start: Operand, stop: Operand = None, step: Operand = 1, dtype: Operand = None) -> Operand:
    if stop is None:
        start, stop = 0, start
    count = max(math.ceil((stop - start) / step), 0)
    result = allocate(count, np.result_type(np.int64, start, stop, step) if dtype is None else dtype)
    for i in range(count):
        result[i] = start + i * step
    return result


@implements(np.linspace)
def _linspace(start: float, stop: float, num: int = 50, endpoint: bool = True, dtype: Operand = float) -> Operand:
    result = np.arange(num) * ((stop - start) / max(num - endpoint, 1)) + start
    if endpoint and num > 1:
        result[-1] = stop
    return result.astype(dtype)
