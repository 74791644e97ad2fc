"""The operations that the rest of the library is written with."""

from typing import TYPE_CHECKING

import numpy as np

from rlnb.compiler import arrays, containers
from rlnb.compiler.kinds import FLOAT, INT, NOTHING, UNSET, Array, Number, Reference, Tuple, class_of, describe
from rlnb.compiler.registry import intrinsic
from rlnb.compiler.source import Refusal
from rlnb.compiler.values import NONE, Value, constant, integer, is_known, items_of, known, tuple_of

if TYPE_CHECKING:
    from rlnb.compiler.statements import Compiler


def fixed(value: Value, name: str) -> object:
    if not is_known(value):
        raise Refusal(f"{name} must be written out here, and not depend on the env's state")
    return known(value)


def dtype_of(compiler: "Compiler", value: Value, default: object = None) -> np.dtype:
    given = fixed(value, "The dtype")
    return compiler.in_python(np.dtype, default if given is None else given)


@intrinsic()
def refuse(compiler: "Compiler", message: Value) -> None:
    raise Refusal(known(message))


@intrinsic()
def external(compiler: "Compiler", name: Value, result: Value, *arguments: Value) -> Value:
    """Call a C function of int64s, doubles and pointers. The result is `int` or `float`."""
    words = [
        compiler.plain(each)
        if not is_known(each)
        else compiler.convert(each, INT if type(known(each)) is int else FLOAT)
        for each in arguments
    ]
    kind = FLOAT if known(result) is float else INT
    typed = [("double" if each.kind.layout == "d" else "i64", each.word) for each in words]
    return Value(kind, (compiler.call(known(name), "double" if kind == FLOAT else "i64", *typed),))


@intrinsic()
def call_at(compiler: "Compiler", address: Value, *arguments: Value) -> Value:
    """Call a C function of int64s by its address, and give the low 32 bits of its result."""
    function = compiler.result(f"inttoptr i64 {address.word} to i32 ({', '.join(['i64'] * len(arguments))})*")
    given = ", ".join(f"i64 {containers.whole(compiler, each)}" for each in arguments)
    return integer(compiler.result(f"sext i32 {compiler.result(f'call i32 {function}({given})')} to i64"))


@intrinsic()
def has_fixed_length(compiler: "Compiler", value: Value) -> Value:
    return constant(isinstance(compiler.plain(value).kind, Tuple))


@intrinsic()
def is_record(compiler: "Compiler", mapping: Value, key: Value) -> Value:
    return constant(compiler.is_record(mapping, key))


@intrinsic()
def forget_key(compiler: "Compiler", record: Value, key: Value) -> None:
    containers.set_field(compiler, record, known(key), constant(UNSET))


@intrinsic()
def as_class(compiler: "Compiler", sequence: Value, cls: Value) -> Value:
    """The very same items as another class. A table's are its (key, value) pairs."""
    assert isinstance(sequence.kind, Reference)
    return sequence._replace(kind=Reference(known(cls), sequence.kind.contents))


@intrinsic()
def new(compiler: "Compiler", cls: Value, limit: Value = NONE) -> Value:
    return compiler.new(known(cls), (), "-1" if known(limit) is None else containers.whole(compiler, limit))


@intrinsic(list.append)
def append(compiler: "Compiler", sequence: Value, item: Value) -> None:
    containers.append(compiler, sequence, item)


@intrinsic()
def remove(compiler: "Compiler", sequence: Value, index: Value, count: Value) -> None:
    start, size = containers.whole(compiler, index), containers.whole(compiler, count)
    with compiler.only_if(compiler.compare("sgt", size, 0)):
        containers.remove(compiler, sequence, start, size)


@intrinsic()
def limit_of(compiler: "Compiler", sequence: Value) -> Value:
    return integer(containers.limit(compiler, sequence))


def _words(compiler: "Compiler", sizes: Value) -> tuple[str, ...]:
    sizes = compiler.plain(sizes)
    if isinstance(sizes.kind, Array | Reference):
        raise Refusal("A shape needs a fixed number of axes. Give it as a tuple: (rows, columns)")
    return tuple(
        containers.whole(compiler, each) for each in (items_of(sizes) if isinstance(sizes.kind, Tuple) else [sizes])
    )


@intrinsic()
def allocate(compiler: "Compiler", shape: Value, dtype: Value = NONE) -> Value:
    return arrays.empty(compiler, _words(compiler, shape), dtype_of(compiler, dtype, float)).value


@intrinsic()
def strided(compiler: "Compiler", array: Value, shape: Value, strides: Value) -> Value:
    """Unchecked."""
    return arrays.view_of(array)._replace(shape=_words(compiler, shape), strides=_words(compiler, strides)).value


@intrinsic()
def array_at(compiler: "Compiler", address: Value, size: Value, dtype: Value) -> Value:
    """Unchecked."""
    found = dtype_of(compiler, dtype)
    return arrays.View(found, address.word, _words(compiler, size), (str(found.itemsize),)).value


@intrinsic()
def address_of(compiler: "Compiler", array: Value) -> Value:
    return integer(array.word)


@intrinsic(np.asarray, np.asanyarray, np.ascontiguousarray)
def _asarray(compiler: "Compiler", a: Value, dtype: Value = NONE) -> Value:
    return arrays.as_array(compiler, a, None if known(dtype) is None else dtype_of(compiler, dtype))


@intrinsic(np.array)
def _array(compiler: "Compiler", object: Value, dtype: Value = NONE, ndmin: Value = NONE, copy: Value = NONE) -> Value:
    chosen = None if known(dtype) is None else dtype_of(compiler, dtype)
    return arrays.as_array(compiler, object, chosen, int(str(fixed(ndmin, "ndmin") or 0)), known(copy) is not False)


@intrinsic(np.ndarray.astype, np.astype)
def _astype(compiler: "Compiler", array: Value, dtype: Value, copy: Value = NONE) -> Value:
    if arrays.is_array_like((array := compiler.plain(array)).kind):
        return _array(compiler, array, dtype, copy=copy)
    return compiler.convert(arrays.operand(compiler, array)[0], Number(dtype_of(compiler, dtype)))


def _view(compiler: "Compiler", array: Value) -> arrays.View:
    return arrays.view_of(arrays.as_array(compiler, array))


@intrinsic(np.ndarray.shape, np.shape)
def _shape(compiler: "Compiler", array: Value) -> Value:
    return tuple_of(map(integer, _view(compiler, array).shape))


@intrinsic(np.ndarray.strides)
def _strides(compiler: "Compiler", array: Value) -> Value:
    return tuple_of(map(integer, _view(compiler, array).strides))


@intrinsic(np.ndarray.ndim, np.ndim)
def _ndim(compiler: "Compiler", array: Value) -> Value:
    return constant(compiler.inference.elements(compiler.plain(array).kind)[1])


@intrinsic(np.ndarray.dtype)
def _dtype(compiler: "Compiler", array: Value) -> Value:
    return constant(_view(compiler, array).dtype)


def _common(compiler: "Compiler", values: list[Value]) -> np.dtype:
    """A Python number yields to an array of its kind, as in NumPy."""
    given = []
    for value in values:
        element, depth = compiler.inference.elements(compiler.plain(value).kind, arrays.promoted)
        if isinstance(known(value), np.dtype | type):
            given.append(known(value))
        elif isinstance(element, Number):
            given.append(class_of(element)() if element.is_python and not depth else element.dtype)
        elif isinstance(value.kind, Array):
            given.append(value.kind.dtype)
        elif element is not NOTHING:
            raise Refusal(f"Numbers are needed here, and this is {describe(element)}. Use arrays of numbers")
    return np.result_type(*given or [float])


@intrinsic(np.result_type)
def _result_type(compiler: "Compiler", *values: Value) -> Value:
    return constant(_common(compiler, list(values)))


@intrinsic()
def select(compiler: "Compiler", condition: Value, x: Value, y: Value) -> Value:
    kind = Number(_common(compiler, [x, y]))

    def one(test: Value, yes: Value, no: Value) -> Value:
        words = compiler.cast(yes, kind), compiler.cast(no, kind)
        return Value(
            kind, (compiler.select(str(compiler.truth(test)), *words, "double" if kind.layout == "d" else "i64"),)
        )

    return arrays.elementwise(
        compiler, one, [arrays.operand(compiler, each)[0] for each in (condition, x, y)], kind.dtype
    )
