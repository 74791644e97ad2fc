"""Arrays in compiled code: making them, visiting their elements, and indexing them with every index checked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from rlnb.compiler import arithmetic, containers
from rlnb.compiler.flow import Flow
from rlnb.compiler.kinds import (
    FLOAT,
    INT,
    NOTHING,
    SYMBOL,
    Array,
    Constant,
    Kind,
    Number,
    Reference,
    Tuple,
    describe,
    element_of,
    is_supported,
)
from rlnb.compiler.source import Refusal
from rlnb.compiler.symbols import BYTE, CHARACTER
from rlnb.compiler.values import Value, constant, integer, items_of, known

_BROADCAST = "operands could not be broadcast together: an axis has size {} in one and {} in the other"


class View(NamedTuple):
    dtype: np.dtype[Any]
    address: str
    shape: tuple[str, ...]
    strides: tuple[str, ...]
    # Its first word is the size of the rest.
    block: str = "0"

    @property
    def value(self) -> Value:
        return Value(Array(self.dtype, len(self.shape)), (self.address, *self.shape, *self.strides, self.block))


def view_of(value: Value) -> View:
    kind = value.kind
    assert isinstance(kind, Array)
    return View(
        kind.dtype, value.word, value.words[1 : 1 + kind.ndim], value.words[1 + kind.ndim : -1], value.words[-1]
    )


def is_array_like(kind: Kind) -> bool:
    return kind.ndim > 0 if isinstance(kind, Array) else isinstance(kind, Tuple | Reference)


def empty(flow: Flow, shape: Sequence[str], dtype: np.dtype[Any]) -> View:
    if not is_supported(dtype):
        raise Refusal(f"Arrays of {dtype} are not compiled. Use bools, integers, float32 or float64")
    size, strides = str(dtype.itemsize), list[str]()
    for length in reversed(shape):
        strides.insert(0, size)
        if size.isdigit() and length.isdigit() and int(length) < 2**16 and int(size) < 2**32:
            size = str(int(size) * int(length))
        else:
            flow.require(flow.compare("sge", length, 0), ValueError, "negative dimensions are not allowed")
            size = arithmetic.checked(flow, "mul", size, length)
    flow.store(size, block := flow.allocate(flow.op("add", size, 8)))
    return View(dtype, flow.op("add", block, 8), tuple(shape), tuple(strides), block)


def _stored_as(dtype: np.dtype[Any]) -> str:
    return f"i{8 * dtype.itemsize}" if dtype.kind != "f" else "float" if dtype.itemsize == 4 else "double"


def load(flow: Flow, dtype: np.dtype[Any], address: str) -> Value:
    word = flow.load(address, 0, of := _stored_as(dtype))
    if dtype.itemsize < 8:
        extend = {"f": "fpext", "i": "sext"}.get(dtype.kind, "zext")
        word = flow.result(f"{extend} {of} {word} to {'double' if dtype.kind == 'f' else 'i64'}")
    if dtype.kind in "SU":
        return Value(SYMBOL, (flow.op("add", flow.op("mul", word, 4), BYTE if dtype.kind == "S" else CHARACTER),))
    return Value(Number(dtype), (word,))


def store(flow: Flow, dtype: np.dtype[Any], address: str, value: Value) -> None:
    if dtype.kind in "SU":
        if flow.inference.merge(value.kind, SYMBOL) is not SYMBOL:
            raise Refusal(f"An array of characters is given {describe(value.kind)}. Use an array of numbers")
        word = flow.convert(value, SYMBOL).word
        flow.require(flow.compare("sge", flow.op("and", word, 3), CHARACTER), ValueError, "not a single character")
        word = flow.op("ashr", word, 2)
    else:
        word = flow.cast(value, Number(dtype))
    if dtype.itemsize < 8:
        word = flow.result(f"{'fptrunc double' if dtype.kind == 'f' else 'trunc i64'} {word} to {_stored_as(dtype)}")
    flow.store(word, address, 0, _stored_as(dtype))


@contextmanager
def each_element(flow: Flow, shape: Sequence[str], views: Sequence[View]) -> Iterator[list[str]]:
    """Loop over a shape, to which the views are broadcast, and give the address of each one's element."""
    all_strides = []
    for view in views:
        for length in view.shape[: -len(shape) or None]:
            flow.require(flow.compare("eq", length, 1), ValueError, _BROADCAST, length, 1)
        strides = ["0"] * len(shape)
        for axis in range(-min(len(shape), len(view.shape)), 0):
            strides[axis], length = view.strides[axis], view.shape[axis]
            if length != shape[axis]:
                is_single = flow.compare("eq", length, 1)
                fits = flow.op("or", is_single, flow.compare("eq", length, shape[axis]), "i1")
                flow.require(fits, ValueError, _BROADCAST, length, shape[axis])
                strides[axis] = flow.select(is_single, 0, strides[axis])
        all_strides.append(strides)
    addresses = [view.address for view in views]
    with ExitStack() as loops:
        for axis, length in enumerate(shape):
            index = loops.enter_context(flow.repeat(length))
            steps = [flow.op("mul", index, strides[axis]) for strides in all_strides]
            addresses = [flow.op("add", *pair) for pair in zip(addresses, steps, strict=True)]
        yield addresses


def elementwise(flow: Flow, function: Callable[..., Value], operands: Sequence[Value], dtype: np.dtype[Any]) -> Value:
    """The operands are arrays and single values. With no array among them, so is the result."""
    views = {i: view_of(each) for i, each in enumerate(operands) if isinstance(each.kind, Array)}
    if not views:
        return function(*operands)
    shape = ["1"] * max(len(view.shape) for view in views.values())
    for view in views.values():
        for axis in range(-len(view.shape), 0):
            if (length := view.shape[axis]) != shape[axis]:
                is_open = shape[axis] == "1"
                shape[axis] = length if is_open else flow.select(flow.compare("eq", length, 1), shape[axis], length)
    result = empty(flow, shape, dtype)
    with each_element(flow, shape, [result, *views.values()]) as (target, *sources):
        loaded = {i: load(flow, view.dtype, source) for (i, view), source in zip(views.items(), sources, strict=True)}
        store(flow, dtype, target, function(*(loaded.get(i, each) for i, each in enumerate(operands))))
    return result.value


def operand(flow: Flow, value: Value) -> tuple[Value, Kind]:
    """A value as an array or a single element, and the kind of its elements."""
    value = flow.plain(value)
    if is_array_like(value.kind):
        value = as_array(flow, value)
        return value, element_of(Array(view_of(value).dtype, 0))
    if value.kind is SYMBOL or isinstance(known(value), str | bytes):
        return value, SYMBOL
    kind, word = flow.number(load(flow, value.kind.dtype, value.word) if isinstance(value.kind, Array) else value)
    return Value(kind, (word,)), kind


def apply_ufunc(flow: Flow, ufunc: np.ufunc, arguments: Sequence[Value], by_python: bool = False) -> Value:
    operands, kinds = zip(*(operand(flow, each) for each in arguments), strict=True)
    if by_python and ufunc is np.power and kinds[0] == INT and arithmetic.is_negative_constant(arguments[1]):
        kinds = FLOAT, INT
    inputs, result = arithmetic.signature(ufunc, kinds, by_python)
    for each, to in zip(operands, inputs, strict=True):
        if to is not SYMBOL and to.dtype.itemsize < 8:
            arithmetic.require_room(flow, each, to.dtype)
    return elementwise(flow, lambda *each: arithmetic.apply(flow, ufunc, each, inputs, result), operands, result.dtype)


def promoted(a: Kind, b: Kind) -> Kind:
    if isinstance(a, Number) and isinstance(b, Number):
        return Number(np.promote_types(a.dtype, b.dtype))
    return b if a is NOTHING or (isinstance(a, Number) and b is not NOTHING) else a


def as_array(flow: Flow, value: Value, dtype: np.dtype[Any] | None = None, ndim: int = 0, copy: bool = False) -> Value:
    kind = (value := flow.plain(value)).kind
    if isinstance(kind, Array) and dtype in (None, kind.dtype) and not copy and ndim <= kind.ndim:
        return value
    if isinstance(kind, Constant) and isinstance(kind.value, containers.Lazy | range):
        return as_array(flow, flow.invoke(list, value), dtype, ndim)
    element, depth = flow.inference.elements(kind, promoted)
    if not isinstance(element, Number) and element not in (NOTHING, SYMBOL):
        raise Refusal(f"An array is made from {describe(element)}. Make it from numbers, lists, tuples and arrays")
    if dtype is None:
        dtype = kind.dtype if isinstance(kind, Array) else np.dtype(getattr(element, "dtype", None))
        dtype = np.dtype("U1") if element is SYMBOL and not isinstance(kind, Array) else dtype
    result = empty(flow, ["1"] * (ndim - depth) + _first_shape(flow, value, depth), dtype)
    _fill(flow, result._replace(shape=result.shape[len(result.shape) - depth :]), value)
    return result.value


def _first_shape(flow: Flow, value: Value, depth: int) -> list[str]:
    if not depth:
        return []
    kind = (value := flow.plain(value)).kind
    if isinstance(kind, Array) and kind.ndim == depth:
        return list(view_of(value).shape)
    if isinstance(kind, Tuple) and kind.items:
        return [str(len(kind.items)), *_first_shape(flow, items_of(value)[0], depth - 1)]
    if not isinstance(kind, Reference):
        return ["0"] * depth
    length, inner = containers.length(flow, value), flow.slots("q" * (depth - 1))
    if inner:
        flow.put(inner, ["0"] * len(inner))
        with flow.only_if(flow.compare("ne", length, 0)):
            flow.put(inner, _first_shape(flow, containers.item(flow, value, "0"), depth - 1))
    return [length, *flow.get(inner)]


def _fill(flow: Flow, target: View, value: Value) -> None:
    """The strides of `target` may begin with those of axes that its shape has lost."""
    kind, strides = (value := flow.plain(value)).kind, target.strides[len(target.strides) - len(target.shape) :]
    if is_array_like(kind) != bool(target.shape) or getattr(kind, "ndim", len(strides)) != len(strides):
        flow.fail(ValueError, "setting an array element with a sequence, or a row with a number")
    if not target.shape:
        return store(flow, target.dtype, target.address, value)
    lengths = view_of(value).shape if isinstance(kind, Array) else [containers.length(flow, value)]
    for ours, theirs in zip(target.shape, lengths, strict=False):
        if ours != theirs:
            flow.require(flow.compare("eq", ours, theirs), ValueError, "rows of {} and of {} items", ours, theirs)

    def row(index: str | int) -> View:
        address = flow.op("add", target.address, flow.op("mul", index, strides[0]))
        return View(target.dtype, address, target.shape[1:], strides[1:])

    if isinstance(kind, Array):
        _copy(flow, target._replace(strides=strides), view_of(value)._replace(shape=target.shape))
    elif isinstance(kind, Tuple):
        for position, item in enumerate(items_of(value)):
            _fill(flow, row(position), item)
    else:
        with flow.repeat(target.shape[0]) as index:
            _fill(flow, row(index), containers.item(flow, value, index))


def _copy(flow: Flow, target: View, source: View) -> None:
    with each_element(flow, target.shape, [target, source]) as (to, origin):
        store(flow, target.dtype, to, load(flow, source.dtype, origin))


def _index_parts(flow: Flow, index: Value, ndim: int) -> list[Value]:
    """With masks as their positions, lists as arrays, and `...` as slices."""
    kind = (index := index if known(index) is None else flow.plain(index)).kind
    if isinstance(kind, Reference) and kind.cls is tuple:  # Such as `grid[tuple(position)]`.
        given = containers.unpacked(flow, index, ndim)
    else:
        given = items_of(index) if isinstance(kind, Tuple) else [index]
    parts: list[Value] = []
    for part in given:
        part = part if known(part) is None else flow.plain(part)
        part = as_array(flow, part) if is_array_like(part.kind) or isinstance(known(part), containers.Lazy) else part
        parts.append(part)
    used = sum(
        part.kind.ndim if _is_mask(part) else known(part) is not None and known(part) is not ...  # type: ignore[attr-defined]
        for part in parts
    )
    if used > ndim:
        flow.fail(IndexError, f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    rest = [constant(containers.WHOLE)] * (ndim - used)
    at = next((i for i, part in enumerate(parts) if known(part) is ...), len(parts))
    return parts[:at] + rest + parts[at + 1 :]


def _is_mask(part: Value) -> bool:
    return isinstance(part.kind, Array) and part.kind.dtype.kind == "b"


def _select(flow: Flow, array: View, index: Value) -> tuple[View, View | None]:
    """The selected elements. Where arrays are among the indices, also an offset to add to each one's address."""
    axes = iter(zip(array.shape, array.strides, strict=True))
    address, kept, picks = array.address, list[tuple[str, str]](), list[tuple[Value, str, str]]()
    # How many axes are kept before each integer or array. NumPy puts the picked axes first unless these are equal.
    places = []
    for part in _index_parts(flow, index, len(array.shape)):
        if known(part) is None:
            kept.append(("1", "0"))
        elif isinstance(piece := known(part), containers.Slice):
            length, stride = next(axes)
            if piece is not containers.WHOLE:
                start, step, length = piece.within(flow, length)
                address, stride = flow.op("add", address, flow.op("mul", start, stride)), flow.op("mul", step, stride)
            kept.append((length, stride))
        elif _is_mask(part):
            places.append(len(kept))
            for size, positions in zip(view_of(part).shape, items_of(flow.invoke(np.nonzero, part)), strict=True):
                length, stride = next(axes)
                flow.require(flow.compare("eq", size, length), IndexError, "a mask of {} for {} items", size, length)
                picks.append((positions, length, stride))
        else:
            places.append(len(kept))
            if is_array_like(part.kind):
                picks.append((part, *next(axes)))
            else:
                address = flow.op("add", address, _offset(flow, part, *next(axes)))
    shape, strides = [length for length, _ in kept], [stride for _, stride in kept]
    if not picks:
        return View(array.dtype, address, tuple(shape), tuple(strides), array.block), None

    def total(*positions: Value) -> Value:
        found = "0"
        for position, (_, length, stride) in zip(positions, picks, strict=True):
            found = flow.op("add", found, _offset(flow, position, length, stride))
        return integer(found)

    offsets = view_of(elementwise(flow, total, [each for each, _, _ in picks], INT.dtype))
    at, offset_strides = places[0] * (len(set(places)) == 1), ["0"] * len(kept)
    shape[at:at], strides[at:at], offset_strides[at:at] = offsets.shape, ["0"] * len(offsets.shape), offsets.strides
    spread = offsets._replace(shape=tuple(shape), strides=tuple(offset_strides))
    return View(array.dtype, address, tuple(shape), tuple(strides)), spread


def _offset(flow: Flow, index: Value, length: str, stride: str) -> str:
    message = "index {} is out of bounds for an axis with size {}"
    return flow.op("mul", containers.position(flow, index, length, message), stride)


def get_item(flow: Flow, array: Value, index: Value) -> Value:
    view, offsets = _select(flow, view_of(array), index)
    if offsets is None:
        return view.value if view.shape else load(flow, view.dtype, view.address)
    result = empty(flow, view.shape, view.dtype)
    with each_element(flow, view.shape, [result, view, offsets]) as (target, source, offset):
        store(flow, view.dtype, target, load(flow, view.dtype, flow.op("add", source, flow.load(offset))))
    return result.value


def set_item(flow: Flow, array: Value, index: Value, value: Value, may_overlap: bool = True) -> None:
    view, offsets = _select(flow, view_of(array), index)
    value, views = flow.plain(value), [view] if offsets is None else [view, offsets]
    if is_array_like(value.kind) or isinstance(known(value), containers.Lazy):
        views.append(view_of(value := as_array(flow, value, view.dtype, copy=may_overlap)))
    else:
        arithmetic.require_room(flow, value, view.dtype)
    with each_element(flow, view.shape, views) as addresses:
        target = addresses[0] if offsets is None else flow.op("add", addresses[0], flow.load(addresses[1]))
        store(flow, view.dtype, target, load(flow, view.dtype, addresses[-1]) if is_array_like(value.kind) else value)
