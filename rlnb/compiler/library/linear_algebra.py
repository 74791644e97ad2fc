"""Products, norms and small linear systems."""

import numpy as np

from rlnb.compiler.library.primitives import refuse
from rlnb.compiler.registry import Operand, implements


@implements(np.ndarray.dot, np.dot, np.matmul)
def _dot(a: Operand, b: Operand) -> Operand:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(a, b)
    if np.ndim(a) > 2 or np.ndim(b) > 2:
        refuse("Products are compiled for vectors and matrices. Loop over the first axis")
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != len(b):
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
    rows, columns = a if a.ndim == 2 else a[None], b if b.ndim == 2 else b[:, None]
    result = np.zeros((len(rows), columns.shape[1]), np.result_type(a, b))
    for i in range(len(rows)):
        for k in range(len(columns)):
            for j in range(columns.shape[1]):
                result[i, j] += rows[i, k] * columns[k, j]
    result = result if b.ndim == 2 else result[:, 0]
    return result if a.ndim == 2 else result[0]


@implements(np.inner)
def _inner(a: Operand, b: Operand) -> Operand:
    return np.dot(a, np.transpose(b) if np.ndim(a) and np.ndim(b) else b)


@implements(np.polyval)
def _polyval(p: Operand, x: Operand) -> Operand:
    total = np.multiply(x, 0) * np.asarray(p).dtype.type(0)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@implements(np.convolve)
def _convolve(a: Operand, v: Operand, mode: str = "full") -> Operand:
    first, second = np.atleast_1d(a), np.atleast_1d(v)
    result = np.zeros(len(first) + len(second) - 1, np.result_type(first, second))
    for shift in range(len(second)):
        result[shift : shift + len(first)] += first * second[shift]
    overhang = min(len(first), len(second)) - 1
    if mode == "valid":
        return result[overhang : len(result) - overhang]
    if mode == "same":
        return result[overhang // 2 : len(result) - (overhang + 1) // 2]
    if mode != "full":
        raise ValueError("The mode of np.convolve must be 'full', 'same' or 'valid'.")
    return result


@implements(np.outer)
def _outer(a: Operand, b: Operand) -> Operand:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.cross)
def _cross(a: Operand, b: Operand) -> Operand:
    (x, y, z), (u, v, w) = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    return np.stack((y * w - z * v, z * u - x * w, x * v - y * u), -1)


@implements(np.ndarray.trace, np.trace)
def _trace(a: Operand) -> Operand:
    return np.diagonal(a).sum()


@implements(np.linalg.norm)
def _norm(x: Operand, ord: Operand = None, axis: Operand = None, keepdims: bool = False) -> Operand:
    sizes = np.abs(np.multiply(x, 1.0))
    if ord is not None and axis is None and np.ndim(x) > 1:
        refuse("A matrix's norm is compiled without ord=. Give an axis, or ravel it")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(sizes * sizes, axis, keepdims=keepdims))
    if ord == 0:
        return np.sum(np.sign(sizes), axis, keepdims=keepdims)
    if ord == -np.inf:
        return np.min(sizes, axis, keepdims=keepdims)
    if ord == np.inf:
        return np.max(sizes, axis, keepdims=keepdims)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.solve)
def _solve(a: Operand, b: Operand) -> Operand:
    """Gauss-Jordan elimination, with partial pivoting."""
    size = len(a)
    if np.shape(a) != (size, size):
        raise np.linalg.LinAlgError("The matrix must be square")
    rows = np.concatenate((a, np.reshape(b, (size, -1))), 1, dtype=float)
    for column in range(size):
        pivot = column + np.argmax(np.abs(rows[column:, column]))
        if rows[pivot, column] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        scaled = rows[pivot] / rows[pivot, column]
        rows[pivot] = rows[column]
        rows -= np.outer(rows[:, column], scaled)
        rows[column] = scaled
    return rows[:, size:].reshape(np.shape(b)).astype(np.result_type(a, b, 1.0))


@implements(np.linalg.inv)
def _inverse(a: Operand) -> Operand:
    return np.linalg.solve(a, np.eye(len(a), dtype=np.result_type(a)))
