"""The static types of compiled code. They are called kinds, since `type` is Python's.

A value is a run of 8-byte words. Its kind's `layout` has a `struct` code for each: "d" for a float, else "q".
"""

from collections import deque
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from types import CodeType
from typing import Any

import numpy as np

SEQUENCES = (list, tuple, deque, set, frozenset)
# The words of a sequence's header. LIMIT is a deque's `maxlen`, or -1.
LENGTH, CAPACITY, ITEMS, LIMIT = range(4)
# The value of an attribute, key or variable that is not there.
UNSET: Any = object()
_BY_VALUE = (int, float, str, bytes, np.generic, np.dtype)


class Kind:
    @cached_property
    def layout(self) -> str:
        return ""


# The kind of a place in which no value has been seen yet.
NOTHING = Kind()


@dataclass(frozen=True, eq=False)
class Constant(Kind):
    """A value that is known while compiling."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and is_same(self.value, other.value)


def is_same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _BY_VALUE) and bool(a == b))


@dataclass(frozen=True)
class Number(Kind):
    """Python's own numbers promote and fail differently from NumPy's. A float32 is held as the float64 it equals."""

    dtype: np.dtype[Any]
    is_python: bool = False

    @cached_property
    def layout(self) -> str:
        return "d" if self.dtype.kind == "f" else "q"


BOOL, INT, FLOAT = (Number(np.dtype(each), is_python=True) for each in (np.bool_, np.int64, np.float64))


@dataclass(frozen=True)
class Word(Kind):
    name: str

    @cached_property
    def layout(self) -> str:
        return "q"


# A string or an enum member, by its number in symbols.py. And a NumPy generator, by the address of its state.
SYMBOL, GENERATOR = Word("string"), Word("random generator")


@dataclass(frozen=True)
class Array(Kind):
    """An address, a shape, strides in bytes, and the block that compiled code allocated, or 0 if NumPy did."""

    dtype: np.dtype[Any]
    ndim: int
    # Whether it also stands for sequences, or arrays of another dtype, which are converted and so copied.
    is_mixed: bool = False

    @cached_property
    def layout(self) -> str:
        return "q" * (2 + 2 * self.ndim)


@dataclass(frozen=True)
class Tuple(Kind):
    items: tuple[Kind, ...]
    cls: Any = tuple

    @cached_property
    def layout(self) -> str:
        return "".join(each.layout for each in self.items)


@dataclass(frozen=True)
class Maybe(Kind):
    """A flag, then an `item` if the flag is set. `absent` is None or UNSET."""

    item: Kind
    absent: Any

    @cached_property
    def layout(self) -> str:
        return "q" + self.item.layout


@dataclass(frozen=True)
class Conflict(Kind):
    """Two kinds that one place cannot hold. That is an error only once the place is used."""

    first: Kind
    second: Kind

    @property
    def advice(self) -> str:
        if isinstance(class_of(self.first), CodeType):
            return "Choose among functions with `if`"
        is_total = isinstance(self.first, Number | Constant) and isinstance(self.second, Array)
        return "Keep each variable, attribute and list to one type" + ", and start a sum from np.zeros(n)" * is_total


class Contents:
    """What is known to be in some mutable objects. It only widens, and contents that are merged share one dict."""

    def __init__(self) -> None:
        # A sequence has items, and so has a table: a dict whose keys vary, held as (key, value) pairs.
        self.item, self.is_table = NOTHING, False
        # Any other object or dict has fields. An object's are added as the code uses them, from the examples.
        self.fields: dict[str, Kind] = {}
        self.methods: set[str] = set()
        self.examples: list[Any] = []
        # The fields that compiled code assigns. "" stands for the items.
        self.written: set[str] = set()
        self.members = [self]
        # Whether a list may stand for a tuple, because one place holds both.
        self.is_mixed = False
        # The types in the tuples of numbers that are among the items. A large table has few.
        self.rows_seen: set[tuple[type, ...]] = set()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contents) and vars(self) is vars(other)

    @cached_property
    def layout(self) -> str:
        """Of the fields, once they have settled."""
        return "".join(each.layout for each in self.fields.values())

    @cached_property
    def changing(self) -> list[tuple[str, Kind, slice]]:
        """The fields that compiled code assigns or may change something inside, and their words."""
        return [each for each in self.places if each[0] in self.written or references_in(each[1], {})]

    @cached_property
    def places(self) -> list[tuple[str, Kind, slice]]:
        ends = accumulate(len(kind.layout) for kind in self.fields.values())
        return [(n, k, slice(end - len(k.layout), end)) for (n, k), end in zip(self.fields.items(), ends, strict=True)]

    def offset(self, name: str | None = None) -> int:
        """Of a field, in bytes. With no name, the size of all of them."""
        offset = 0
        for each, kind in self.fields.items():
            if each == name:
                break
            offset += 8 * len(kind.layout)
        return offset


@dataclass(frozen=True)
class Reference(Kind):
    """The address of a list, dict, set, deque, object or closure, or of a tuple whose length varies."""

    cls: Any
    contents: Contents

    @cached_property
    def layout(self) -> str:
        return "q"

    @property
    def has_items(self) -> bool:
        return self.cls in SEQUENCES or self.contents.is_table


def references_in(kind: Kind, found: dict[int, Reference]) -> dict[int, Reference]:
    if isinstance(kind, Reference) and id(vars(kind.contents)) not in found:
        found[id(vars(kind.contents))] = kind
        inner = [kind.contents.item, *kind.contents.fields.values()]
    else:
        inner = list(kind.items) if isinstance(kind, Tuple) else [kind.item] if isinstance(kind, Maybe) else []
    for each in inner:
        references_in(each, found)
    return found


@cache
def is_supported(dtype: np.dtype[Any]) -> bool:
    """Bools, integers but uint64, float32, float64, and single characters."""
    return dtype.isnative and dtype.str[1:] in "b1 i1 i2 i4 i8 u1 u2 u4 f4 f8 S1 U1".split()


def number_kind(value: object) -> Number | None:
    if isinstance(value, np.number | np.bool_):
        return Number(value.dtype) if is_supported(value.dtype) else None
    if isinstance(value, int):
        return BOOL if isinstance(value, bool) else INT if -(2**63) <= value < 2**63 else None
    return FLOAT if isinstance(value, float) else None


def element_of(array: Array) -> Kind:
    return SYMBOL if array.dtype.kind in "SU" else Number(array.dtype)


def class_of(kind: Kind) -> Any:
    """What `type()` would give."""
    match kind:
        case Constant(value):
            return type(value)
        case Number(dtype, is_python):
            return {"b": bool, "i": int, "f": float}[dtype.kind] if is_python else dtype.type
        case Array():
            return np.ndarray
        case Tuple(cls=cls) | Reference(cls=cls):
            return cls
    return np.random.Generator if kind is GENERATOR else str if kind is SYMBOL else object


def describe(kind: Kind) -> str:
    match kind:
        case Constant(None):
            return "None"
        case Maybe(item):
            return describe(item)
        case Conflict(first, second):
            return f"sometimes {describe(first)} and sometimes {describe(second)}"
        case Array(dtype, ndim):
            return f"a {ndim}-dimensional array of {dtype}"
        case Constant(np.ndarray() as array):
            return f"an array of {array.dtype}"
    if isinstance(cls := class_of(kind), CodeType):
        return f"the function {cls.co_name}"
    name = cls.__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
