"""Python's built-in functions."""

import ast
import copy
import math
from collections import deque
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rlnb.compiler import arrays, containers
from rlnb.compiler.expressions import Generator
from rlnb.compiler.kinds import BOOL, FLOAT, INT, SYMBOL, Constant, Maybe, Reference, Tuple, class_of
from rlnb.compiler.library.primitives import as_class, external, fixed, new, refuse
from rlnb.compiler.members import is_object
from rlnb.compiler.registry import Operand, implements, intrinsic
from rlnb.compiler.source import Refusal
from rlnb.compiler.symbols import INTEGER_TEXT
from rlnb.compiler.values import NONE, Value, constant, integer, items_of, known, tuple_of

if TYPE_CHECKING:
    from rlnb.compiler.statements import Compiler


@intrinsic(isinstance)
def _isinstance(compiler: "Compiler", value: Value, classes: Value) -> Value:
    if isinstance(kind := value.kind, Maybe):
        inner = Value(kind.item, value.words[1:])
        branches = (partial(_isinstance, compiler, each, classes) for each in (inner, NONE))
        return compiler.choose(containers.is_there(compiler, value, None), *branches)
    cls = class_of(kind if isinstance(kind, Constant) else compiler.plain(value).kind)
    return constant(compiler.in_python(issubclass, cls, fixed(classes, "The class")))


@intrinsic(type)
def _type(compiler: "Compiler", value: Value) -> Value:
    return constant(class_of(compiler.plain(value).kind))


@intrinsic(hasattr)
def _hasattr(compiler: "Compiler", owner: Value, name: Value) -> Value:
    found = compiler.find_attribute(compiler.plain(owner), str(fixed(name, "The name")))
    return compiler.flag(containers.is_there(compiler, found))


@intrinsic(getattr)
def _getattr(compiler: "Compiler", owner: Value, name: Value, default: Value | None = None) -> Value:
    if default is None:
        return compiler.attribute(owner, str(fixed(name, "The name")))
    is_there = compiler.truth(_hasattr(compiler, owner, name))
    return compiler.choose(is_there, partial(_getattr, compiler, owner, name), lambda: default)


@intrinsic(setattr)
def _setattr(compiler: "Compiler", owner: Value, name: Value, value: Value) -> None:
    compiler.set_attribute(owner, str(fixed(name, "The name")), value)


@intrinsic(len)
def _len(compiler: "Compiler", value: Value) -> Value:
    kind = (value := compiler.plain(value)).kind
    if isinstance(kind, Tuple) or isinstance(known(value), str | bytes | type):
        return constant(len(kind.items) if isinstance(kind, Tuple) else compiler.in_python(len, known(value)))
    if is_object(value):
        return compiler.invoke(getattr(class_of(kind), "__len__", None), value)
    if isinstance(kind, Reference) and kind.has_items:
        return integer(containers.length(compiler, value))
    if not hasattr(class_of(kind), "__len__") and not isinstance(known(value), containers.Lazy):
        compiler.fail(TypeError, f"object of type {class_of(kind).__name__!r} has no len()")
    return integer(compiler.indexed(value).length())


@intrinsic(bool)
def _bool(compiler: "Compiler", value: Value) -> Value:
    return compiler.flag(compiler.truth(value))


@intrinsic(float)
def _float(compiler: "Compiler", value: Value) -> Value:
    return compiler.convert(value, FLOAT)


@intrinsic(int, math.trunc)
def _int(compiler: "Compiler", value: Value) -> Value:
    kind, word = compiler.number(value)
    if kind.layout == "d":
        compiler.require(
            compiler.result(f"fcmp ord double {word}, 0.0"), ValueError, "cannot convert NaN to an integer"
        )
        fits = compiler.relate(ast.Lt, _abs(compiler, Value(FLOAT, (word,))), constant(2.0**63))
        compiler.require(str(compiler.truth(fits)), OverflowError, "cannot convert so large a float to an integer")
    return compiler.convert(Value(kind, (word,)), INT)


@intrinsic(str)
def _str(compiler: "Compiler", value: Value) -> Value:
    if (value := compiler.plain(value)).kind is SYMBOL:
        return value
    if not issubclass(class_of(value.kind), int | np.integer) or value.kind == BOOL:
        raise Refusal("str() is compiled only for integers. Keep the number itself")
    is_digit = compiler.compare("ult", value.word, 10)
    digit = compiler.symbols.number("0")
    return Value(
        SYMBOL, (compiler.op("add", compiler.op("mul", value.word, 4), compiler.select(is_digit, digit, INTEGER_TEXT)),)
    )


@intrinsic(abs)
def _abs(compiler: "Compiler", value: Value) -> Value:
    return arrays.apply_ufunc(compiler, np.absolute, [value], by_python=True)


@intrinsic(range)
def _range(compiler: "Compiler", first: Value, stop: Value | None = None, step: Value | None = None) -> Value:
    given = (constant(0), first) if stop is None else (first, stop)
    start, end, stride = (containers.whole(compiler, each) for each in (*given, step or constant(1)))
    count = containers.count_steps(compiler, start, end, stride)
    return constant(
        containers.Indexed(lambda: count, lambda i: integer(compiler.op("add", start, compiler.op("mul", i, stride))))
    )


@intrinsic(zip)
def _zip(compiler: "Compiler", *iterables: Value, strict: Value = NONE) -> Value:
    if all(isinstance(each.kind, Tuple) for each in iterables):
        rows = zip(*map(items_of, iterables), strict=bool(known(strict)))
        return tuple_of(map(tuple_of, compiler.in_python(list, rows)))
    columns = [compiler.indexed(each) for each in iterables]

    def length() -> str:
        count, *others = (column.length() for column in columns)
        for other in others:
            if known(strict):
                is_same = compiler.compare("eq", count, other)
                compiler.require(is_same, ValueError, "zip() got {} and {} items", count, other)
            count = compiler.select(compiler.compare("slt", other, count), other, count)
        return count

    return constant(containers.Indexed(length, lambda i: tuple_of([column.item(i) for column in columns])))


@intrinsic(enumerate)
def _enumerate(compiler: "Compiler", iterable: Value, start: Value | None = None) -> Value:
    def pair(index: Value, item: Value) -> Value:
        return tuple_of([index if start is None else compiler.operate(ast.Add, start, index), item])

    if isinstance(iterable.kind, Tuple):
        return tuple_of([pair(constant(index), item) for index, item in enumerate(items_of(iterable))])
    items = compiler.indexed(iterable)
    return constant(containers.Indexed(items.length, lambda i: pair(integer(i), items.item(i))))


@intrinsic(reversed)
def _reversed(compiler: "Compiler", iterable: Value) -> Value:
    if isinstance(iterable.kind, Tuple):
        return tuple_of(items_of(iterable)[::-1])
    items = compiler.indexed(iterable)
    count = items.length()

    def item(index: str) -> Value:
        return items.item(
            containers.position(
                compiler, integer(compiler.op("sub", compiler.op("sub", count, index), 1)), items.length()
            )
        )

    return constant(containers.Indexed(lambda: count, item))


@intrinsic(tuple)
def _tuple(compiler: "Compiler", iterable: Value = constant(())) -> Value:  # noqa: B008
    if isinstance((iterable := compiler.plain(iterable)).kind, Tuple):
        return tuple_of(items_of(iterable))
    if isinstance(source := known(iterable), Generator) and source.has_fixed_length:
        compiler.iterate(iterable, (items := list[Value]()).append)
        return tuple_of(items)
    return as_class(compiler, compiler.invoke(list, iterable), constant(tuple))


@implements(list)
def _list(iterable: Operand = ()) -> Operand:
    if isinstance(iterable, (set, frozenset)):
        refuse("This depends on the order of a set, which compiled code cannot match. Use a list or sorted()")
    result = new(list)
    for item in iterable:
        result.append(item)
    return result


@implements(map)
def _map(function: Operand, iterable: Operand) -> Operand:
    return (function(item) for item in iterable)


@implements(filter)
def _filter(function: Operand, iterable: Operand) -> Operand:
    return (item for item in iterable if (item if function is None else function(item)))


@implements(next)
def _next(iterable: Operand, *default: Operand) -> Operand:
    for item in iterable:
        return item
    if default:
        return default[0]
    raise StopIteration


@implements(any)
def _any(iterable: Operand) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@implements(all)
def _all(iterable: Operand) -> bool:
    return not any(not item for item in iterable)


@implements(sum, math.fsum)
def _sum(iterable: Operand, start: Operand = 0) -> Operand:
    for item in iterable:
        start = start + item
    return start


@implements(math.prod)
def _prod(iterable: Operand, start: Operand = 1) -> Operand:
    for item in iterable:
        start = start * item
    return start


def _extreme(values: Operand, key: Operand, is_min: bool, default: Operand) -> Operand:
    best, best_score = None, None
    for item in values[0] if len(values) == 1 else values:
        score = item if key is None else key(item)
        if best_score is None or (score < best_score if is_min else score > best_score):
            best, best_score = item, score
    if best_score is None:
        if default is ...:
            raise ValueError("min() or max() of an empty sequence")
        return default
    return required(best)


@intrinsic()
def required(compiler: "Compiler", value: Value) -> Value:
    return compiler.plain(value)


@implements(min)
def _min(*values: Operand, key: Operand = None, default: Operand = ...) -> Operand:
    if len(values) == 2 and key is None:
        return values[1] if values[1] < values[0] else values[0]
    return _extreme(values, key, True, default)


@implements(max)
def _max(*values: Operand, key: Operand = None, default: Operand = ...) -> Operand:
    if len(values) == 2 and key is None:
        return values[1] if values[1] > values[0] else values[0]
    return _extreme(values, key, False, default)


@implements(sorted)
def _sorted(iterable: Operand, key: Operand = None, reverse: bool = False) -> Operand:
    result = [item for item in iterable]  # noqa: C416
    result.sort(key=key, reverse=reverse)
    return result


@implements(divmod, np.divmod)
def _divmod(a: Operand, b: Operand) -> Operand:
    return a // b, a % b


@implements(pow)
def _pow(base: Operand, exp: Operand) -> Operand:
    return base**exp


@implements(round)
def _round(number: Operand, ndigits: Operand = None) -> Operand:
    if ndigits is None:
        return int(np.rint(number))
    if type(number) is not float:
        return np.round(number, ndigits)
    scale = 10.0**ndigits
    scaled, whole = number * scale, float(np.rint(number * scale))
    # Python rounds the exact decimal value, so a tie that only the product's rounding made is no tie.
    error = external("fma", float, number, scale, -scaled)
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = scaled + math.copysign(0.5, error)
    return whole / scale


@implements(copy.copy)
def _copy(x: Operand) -> Operand:
    if isinstance(x, (np.ndarray, list, dict, set, deque)):
        return x.copy()
    return _unchanging(x)


@implements(copy.deepcopy)
def _deepcopy(x: Operand) -> Operand:
    if x is None:
        return None
    if isinstance(x, dict):
        return {key: copy.deepcopy(x[key]) for key in x}
    if isinstance(x, list):
        return [copy.deepcopy(item) for item in x]
    return tuple(copy.deepcopy(item) for item in x) if isinstance(x, tuple) else _copy(required(x))


@intrinsic()
def _unchanging(compiler: "Compiler", value: Value) -> Value:
    if is_object(value):
        raise Refusal("Objects are not copied. Keep numbers and arrays here, or make a new object")
    return value
