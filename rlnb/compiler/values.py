"""A value in compiled code: its kind, and the LLVM operands that hold its words."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rlnb.compiler.kinds import INT, Constant, Kind, Tuple


class Value(NamedTuple):
    kind: Kind
    words: tuple[str, ...] = ()

    @property
    def word(self) -> str:
        return self.words[0]


def constant(value: Any) -> Value:
    return tuple_of(map(constant, value), type(value)) if isinstance(value, tuple) else Value(Constant(value))


NONE = constant(None)


def integer(word: str) -> Value:
    return Value(INT, (word,))


def tuple_of(items: Iterable[Value], cls: Any = tuple) -> Value:
    items = list(items)
    return Value(Tuple(tuple(each.kind for each in items), cls), tuple(w for each in items for w in each.words))


def items_of(value: Value) -> list[Value]:
    assert isinstance(value.kind, Tuple)
    items, start = [], 0
    for kind in value.kind.items:
        items.append(Value(kind, value.words[start : (start := start + len(kind.layout))]))
    return items


def is_known(value: Value) -> bool:
    """Whether it is a constant, or a tuple of them."""
    kind = value.kind
    return isinstance(kind, Constant) or (isinstance(kind, Tuple) and all(map(is_known, items_of(value))))


def known(value: Value) -> Any:
    """The Python value of one that `is_known`, and otherwise the value itself."""
    if isinstance(value.kind, Constant):
        return value.kind.value
    if isinstance(value.kind, Tuple) and is_known(value):
        items = [known(each) for each in items_of(value)]
        return tuple(items) if value.kind.cls is tuple else value.kind.cls(*items)
    return value
