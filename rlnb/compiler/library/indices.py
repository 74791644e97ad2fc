"""NumPy's functions that find and convert indices."""

import math

import numpy as np

from rlnb.compiler.library.primitives import allocate, select
from rlnb.compiler.registry import Operand, implements


@implements(np.flatnonzero)
def _flatnonzero(a: Operand) -> Operand:
    flat = np.ravel(a)
    result, count = allocate(len(flat), int), 0
    for index in range(len(flat)):
        if flat[index]:
            result[count], count = index, count + 1
    return result[:count]


def _unravel(indices: Operand, shape: Operand) -> Operand:
    return (*_unravel(indices // shape[-1], shape[:-1]), indices % shape[-1]) if len(shape) > 1 else (indices,)


@implements(np.unravel_index)
def _unravel_index(indices: Operand, shape: Operand) -> Operand:
    if np.any(np.less(indices, 0) | np.greater_equal(indices, math.prod(shape))):
        raise ValueError(f"index {indices} is out of bounds for array with size {math.prod(shape)}")
    return _unravel(np.add(indices, 0), shape)


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Operand, dims: Operand) -> Operand:
    result = np.int64(0)
    for index, size in zip(multi_index, dims, strict=True):
        if not 0 <= index < size:
            raise ValueError("invalid entry in coordinates array")
        result = result * size + index
    return result


@implements(np.ndarray.nonzero, np.nonzero)
def _nonzero(a: Operand) -> Operand:
    return _unravel(np.flatnonzero(a), np.shape(a))


@implements(np.argwhere)
def _argwhere(a: Operand) -> Operand:
    return np.array(np.nonzero(a)).T


@implements(np.where)
def _where(condition: Operand, x: Operand = None, y: Operand = None) -> Operand:
    return np.nonzero(condition) if x is None else select(condition, x, y)
