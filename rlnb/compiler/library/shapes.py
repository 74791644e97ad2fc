"""NumPy's functions that reshape, join and rearrange arrays."""

import math

import numpy as np

from rlnb.compiler.library.primitives import allocate, has_fixed_length, refuse, strided
from rlnb.compiler.registry import Operand, implements


@implements(np.ndarray.size, np.size)
def _size(a: Operand) -> int:
    return math.prod(np.shape(a))


@implements(np.ndarray.copy, np.copy)
def _copy(a: Operand) -> Operand:
    return np.array(a) if np.ndim(a) else a


@implements(np.ndarray.fill)
def _fill(a: Operand, value: Operand) -> None:
    a[...] = value


@implements(np.ndarray.item)
def _item(a: Operand) -> Operand:
    if np.size(a) != 1:
        raise ValueError(f"only an array of one element is a number, and this has the shape {np.shape(a)}")
    value = np.asarray(a)[(0,) * np.ndim(a)] if isinstance(a, np.ndarray) else a
    if isinstance(value, (str, bytes)):
        return value
    return (
        float(value) if isinstance(value, np.floating) else bool(value) if isinstance(value, np.bool_) else int(value)
    )


@implements(np.ndarray.__bool__)
def _truth(a: Operand) -> Operand:
    if a.size != 1:
        raise ValueError("The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()")
    return a.item()


@implements(np.ndarray.tolist)
def _tolist(a: Operand) -> Operand:
    return [part.tolist() for part in a] if np.ndim(a) else a.item()


@implements(np.isscalar)
def _isscalar(element: Operand) -> bool:
    return isinstance(element, (int, float, np.generic, str))


def _dense_strides(shape: Operand, itemsize: int) -> Operand:
    return (*_dense_strides(shape[:-1], itemsize * shape[-1]), itemsize) if shape else ()


@implements(np.ndarray.reshape, np.reshape)
def _reshape(a: Operand, shape: Operand, *more: int) -> Operand:
    a, sizes = np.asarray(a), shape if isinstance(shape, tuple) else (shape, *more)
    if not has_fixed_length(sizes) or not isinstance(shape, (tuple, int, np.integer)):
        refuse("A shape needs a fixed number of axes. Give it as a tuple: (rows, columns)")
    missing = a.size // max(abs(math.prod(sizes)), 1)
    sizes = tuple(missing if size < 0 else size for size in sizes)
    if math.prod(sizes) != a.size:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {shape}")
    # Elements that lie evenly apart, such as a column's, are viewed and not copied.
    step, is_even = a.dtype.itemsize, True
    for size, stride in zip(a.shape, a.strides, strict=True):
        step = step if size == 1 else stride
    for size, stride, even in zip(a.shape, a.strides, _dense_strides(a.shape, step), strict=True):
        is_even &= size == 1 or stride == even
    return strided(a if is_even else np.array(a), sizes, _dense_strides(sizes, step if is_even else a.dtype.itemsize))


@implements(np.ndarray.flat)
def _flat(a: Operand) -> Operand:
    return np.asarray(a) if np.ndim(a) == 1 else np.reshape(a, np.size(a))


@implements(np.ndarray.ravel, np.ravel)
def _ravel(a: Operand) -> Operand:
    flat = _flat(a)
    return flat if len(flat) < 2 or flat.strides[0] == flat.dtype.itemsize else np.array(flat)


@implements(np.ndarray.flatten)
def _flatten(a: Operand) -> Operand:
    return np.array(a).ravel()


@implements(np.atleast_1d)
def _atleast_1d(a: Operand) -> Operand:
    return np.asarray(a) if np.ndim(a) else np.array([a])


@implements(np.expand_dims)
def _expand_dims(a: Operand, axis: int) -> Operand:
    return np.moveaxis(np.asarray(a)[None], 0, axis)


@implements(np.ndarray.squeeze, np.squeeze)
def _squeeze(a: Operand, axis: Operand = None) -> Operand:
    if axis is None and np.ndim(a) <= 1:
        if np.size(a) != 1:
            raise ValueError("Compiled code can squeeze() a vector only if it has one element. Leave the call out")
        return np.ravel(a)[0]
    if axis is None:
        refuse("How many axes squeeze() leaves is not known in advance. Use an index, .item(), .ravel() or axis=")
    a = np.moveaxis(a, axis, 0)
    if len(a) != 1:
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return a[0]


@implements(np.ndarray.T, np.ndarray.transpose, np.transpose)
def _transpose(a: Operand, axes: Operand = None, *more: int) -> Operand:
    a = np.asarray(a)
    if axes is None:
        return strided(a, a.shape[::-1], a.strides[::-1])
    order = axes if isinstance(axes, tuple) else (axes, *more)
    if sorted(axis % a.ndim for axis in order) != list(range(a.ndim)):
        raise ValueError("axes don't match array")
    return strided(a, tuple(a.shape[axis] for axis in order), tuple(a.strides[axis] for axis in order))


def _moved(sizes: Operand, source: int, destination: int) -> Operand:
    source, destination = source % len(sizes), destination % len(sizes)
    rest = sizes[:source] + sizes[source + 1 :]
    return (*rest[:destination], sizes[source], *rest[destination:])


@implements(np.moveaxis)
def _moveaxis(a: Operand, source: int, destination: int) -> Operand:
    a = np.asarray(a)
    if not -a.ndim <= source < a.ndim:
        raise np.exceptions.AxisError(source, a.ndim)
    if a.ndim == 1 or source == destination == 0:
        return a
    return strided(a, _moved(a.shape, source, destination), _moved(a.strides, source, destination))


@implements(np.ndarray.swapaxes, np.swapaxes)
def _swapaxes(a: Operand, axis1: int, axis2: int) -> Operand:
    low, high = min(axis1 % np.ndim(a), axis2 % np.ndim(a)), max(axis1 % np.ndim(a), axis2 % np.ndim(a))
    return np.transpose(a, tuple(high if i == low else low if i == high else i for i, _ in enumerate(np.shape(a))))


@implements(np.split)
def _split(ary: Operand, indices_or_sections: Operand) -> Operand:
    if np.ndim(indices_or_sections):
        ends = [0, *indices_or_sections, len(ary)]
    elif len(ary) % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    else:
        ends = [len(ary) // indices_or_sections * i for i in range(indices_or_sections + 1)]
    return [ary[ends[i] : ends[i + 1]] for i in range(len(ends) - 1)]


@implements(np.meshgrid)
def _meshgrid(x: Operand, y: Operand, *, indexing: str = "xy") -> Operand:
    across, down = np.tile(x, (len(y), 1)), np.tile(y, (len(x), 1)).T
    return (across, down) if indexing == "xy" else (across.T, down.T)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Operand, val: Operand) -> None:
    if a.ndim != 2 or np.ndim(val):
        refuse("fill_diagonal() is compiled for a matrix and one number. Use a loop")
    _diagonal(a)[:] = val


@implements(np.flip)
def _flip(m: Operand, axis: Operand = None) -> Operand:
    if axis is None:
        result = np.asarray(m)
        for each, _ in enumerate(result.shape):
            result = np.flip(result, each)
        return result
    return np.moveaxis(np.moveaxis(m, axis, 0)[::-1], 0, axis)


@implements(np.fliplr)
def _fliplr(m: Operand) -> Operand:
    return np.flip(m, 1)


@implements(np.flipud)
def _flipud(m: Operand) -> Operand:
    return np.flip(m, 0)


@implements(np.rot90)
def _rot90(m: Operand, k: int = 1) -> Operand:
    m = np.asarray(m)
    for _ in range(k % 4):
        m = np.moveaxis(np.flip(m, 1), 1, 0)
    return m


@implements(np.roll)
def _roll(a: Operand, shift: Operand, axis: Operand = None) -> Operand:
    if isinstance(axis, tuple):
        rolled = np.asarray(a)
        for index, each in enumerate(axis):
            rolled = np.roll(rolled, shift[index] if np.ndim(shift) else shift, each)
        return rolled
    rows = np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)
    cut = len(rows) - shift % max(len(rows), 1)
    result = np.concatenate((rows[cut:], rows[:cut]))
    return result.reshape(np.shape(a)) if axis is None else np.moveaxis(result, 0, axis)


@implements(np.ndarray.diagonal, np.diagonal)
def _diagonal(a: Operand, offset: int = 0) -> Operand:
    a = np.asarray(a)[max(-offset, 0) :, max(offset, 0) :]
    return strided(a, min(a.shape), a.strides[0] + a.strides[1])


@implements(np.diag)
def _diag(v: Operand, k: int = 0) -> Operand:
    if np.ndim(v) == 2:
        return np.diagonal(v, k)
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), np.result_type(v))
    _diagonal(result, k)[:] = v
    return result


@implements(np.concatenate)
def _concatenate(arrays: Operand, axis: Operand = 0, *, dtype: Operand = None) -> Operand:
    if axis is None:
        return np.concatenate(tuple(np.ravel(each) for each in arrays), dtype=dtype)
    first = np.moveaxis(arrays[0], axis, 0)
    count = sum(np.shape(each)[axis] for each in arrays)
    result = allocate((count, *first.shape[1:]), np.result_type(arrays) if dtype is None else dtype)
    start = 0
    for each in arrays:
        part = np.moveaxis(each, axis, 0)
        if part.shape[1:] != first.shape[1:]:
            raise ValueError(f"arrays of the shapes {first.shape} and {part.shape} cannot be concatenated")
        for index in range(len(part)):
            result[start + index] = part[index]
        start += len(part)
    return np.moveaxis(result, 0, axis)


@implements(np.append)
def _append(arr: Operand, values: Operand, axis: Operand = None) -> Operand:
    return np.concatenate((arr, values), axis)


@implements(np.hstack)
def _hstack(tup: Operand, *, dtype: Operand = None) -> Operand:
    return np.concatenate(tuple(np.atleast_1d(each) for each in tup), 1 if np.ndim(tup[0]) > 1 else 0, dtype=dtype)


@implements(type(np.r_).__getitem__)
def _join_rows(_: Operand, key: Operand) -> Operand:
    parts = key if isinstance(key, tuple) else (key,)
    return np.concatenate(tuple(np.atleast_1d(each) for each in parts), dtype=np.result_type(*parts))


@implements(np.vstack)
def _vstack(tup: Operand) -> Operand:
    return np.concatenate(tuple(each if np.ndim(each) > 1 else np.atleast_1d(each)[None] for each in tup))


@implements(np.stack)
def _stack(arrays: Operand, axis: int = 0, *, dtype: Operand = None) -> Operand:
    return np.moveaxis(np.array(arrays, dtype), 0, axis)


@implements(np.column_stack)
def _column_stack(tup: Operand) -> Operand:
    return np.concatenate(tuple(each if np.ndim(each) > 1 else np.asarray(each)[:, None] for each in tup), 1)


@implements(np.tile)
def _tile(A: Operand, reps: Operand) -> Operand:
    if isinstance(reps, tuple):
        result = np.array(A, ndmin=len(reps))
        for axis, count in enumerate(reps, result.ndim - len(reps)):
            result = np.take(result, np.arange(count * result.shape[axis]) % result.shape[axis], axis)
        return result
    return np.tile(A, (reps,))


@implements(np.ndarray.take, np.take)
def _take(a: Operand, indices: Operand, axis: Operand = None) -> Operand:
    if axis is None:
        return np.ravel(a)[np.asarray(indices)]
    return np.moveaxis(np.moveaxis(a, axis, 0)[np.asarray(indices)], 0, axis)


@implements(np.ndarray.repeat, np.repeat)
def _repeat(a: Operand, repeats: Operand, axis: Operand = None) -> Operand:
    counts = np.full(np.size(a) if axis is None else np.shape(a)[axis], repeats)
    return np.take(a, np.array([i for i in range(len(counts)) for _ in range(counts[i])], int), axis)


@implements(np.delete)
def _delete(arr: Operand, obj: Operand, axis: Operand = None) -> Operand:
    is_kept = np.ones(np.size(arr) if axis is None else np.shape(arr)[axis], bool)
    is_kept[np.asarray(obj)] = False
    return np.take(arr, np.flatnonzero(is_kept), axis)


@implements(np.pad)
def _pad(array: Operand, pad_width: Operand, mode: str = "constant", constant_values: Operand = 0) -> Operand:
    if mode != "constant" or np.ndim(constant_values):
        refuse("np.pad is compiled with mode='constant' and one value. Build the array from slices")
    result, widths = np.asarray(array), np.full((np.ndim(array), 2), pad_width)
    for axis, _ in enumerate(result.shape):
        rest = np.moveaxis(result, axis, 0).shape[1:]
        before, after = (np.moveaxis(np.full((n, *rest), constant_values, result.dtype), 0, axis) for n in widths[axis])
        result = np.concatenate((before, result, after), axis)
    return result


@implements(np.insert)
def _insert(arr: Operand, obj: int, values: Operand) -> Operand:
    flat = np.ravel(arr)
    if not -len(flat) <= obj <= len(flat):
        raise IndexError(f"index {obj} is out of bounds for axis 0 with size {len(flat)}")
    return np.concatenate((flat[:obj], np.ravel(values), flat[obj:]), dtype=flat.dtype)


@implements(np.copyto)
def _copyto(dst: Operand, src: Operand) -> None:
    dst[...] = src
