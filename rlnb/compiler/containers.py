"""Lists, dicts and objects in compiled code: the few operations from which library/ makes all the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlnb.compiler.assembly import SYMBOLS, Unreachable
from rlnb.compiler.flow import Condition, Flow
from rlnb.compiler.kinds import (
    CAPACITY,
    INT,
    ITEMS,
    LENGTH,
    LIMIT,
    NOTHING,
    SYMBOL,
    UNSET,
    Conflict,
    Constant,
    Kind,
    Maybe,
    Reference,
    Tuple,
    describe,
)
from rlnb.compiler.source import Refusal
from rlnb.compiler.symbols import INTEGER_TEXT, ROW
from rlnb.compiler.values import NONE, Value, constant, is_known, items_of, known


class Lazy:
    """An iterable that exists only while compiling, such as a range or a generator expression."""


@dataclass(eq=False)
class Indexed(Lazy):
    """Both functions write code. A list's length is read again at each turn of a loop, as Python does."""

    length: Callable[[], str]
    item: Callable[[str], Value]


@dataclass(eq=False)
class Slice:
    start: Value = NONE
    stop: Value = NONE
    step: Value = NONE

    def as_python(self) -> slice | None:
        parts = self.start, self.stop, self.step
        return slice(*map(known, parts)) if all(map(is_known, parts)) else None

    def within(self, flow: Flow, size: str) -> tuple[str, str, str]:
        """The first position, the step and the number of positions, as `slice.indices` finds them."""
        step = "1" if known(self.step) is None else whole(flow, self.step)
        is_back = flow.compare("slt", step, 0)
        lowest, highest = flow.select(is_back, -1, 0), flow.select(is_back, flow.op("sub", size, 1), size)

        def clamped(bound: Value, backwards: str, forwards: str) -> str:
            if known(bound) is None:
                return flow.select(is_back, backwards, forwards)
            word = _from_end(flow, whole(flow, bound), size)
            word = flow.select(flow.compare("slt", word, lowest), lowest, word)
            return flow.select(flow.compare("sgt", word, highest), highest, word)

        start = clamped(self.start, highest, lowest)
        return start, step, count_steps(flow, start, clamped(self.stop, lowest, highest), step)


WHOLE = Slice()


def count_steps(flow: Flow, start: str, stop: str, step: str) -> str:
    distance = flow.op("sub", stop, start)
    if step != "1":
        flow.require(flow.compare("ne", step, 0), ValueError, "the step cannot be zero")
        sign = flow.select(flow.compare("slt", step, 0), -1, 1)
        size = flow.op("mul", step, sign)
        distance = flow.op("sdiv", flow.op("add", flow.op("mul", distance, sign), flow.op("sub", size, 1)), size)
    return flow.select(flow.compare("sgt", distance, 0), distance, 0)


def whole(flow: Flow, value: Value) -> str:
    """An index or a size. It may have become a float by sharing a list or a variable with floats."""
    kind, word = flow.number(value)
    if kind.layout == "q":
        return word
    result = flow.cast(value, INT)
    is_exact = flow.result(f"fcmp oeq double {flow.result(f'sitofp i64 {result} to double')}, {word}")
    flow.require(is_exact, TypeError, "an integer is needed here, and this is a float")
    return result


def _from_end(flow: Flow, index: str, size: str) -> str:
    return index if index.isdigit() else flow.select(flow.compare("slt", index, 0), flow.op("add", index, size), index)


def position(flow: Flow, index: Value, size: str, message: str = "index {} is out of range for a length of {}") -> str:
    found = _from_end(flow, word := whole(flow, index), size)
    flow.require(flow.compare("ult", found, size), IndexError, message, word, size)
    return found


def _reference(value: Value) -> Reference:
    assert isinstance(value.kind, Reference)
    return value.kind


def _storable(kind: Kind, what: str) -> Kind:
    if isinstance(kind, Conflict):
        raise Refusal(f"{what} is {describe(kind)}. {kind.advice}")
    for part in kind.items if isinstance(kind, Tuple) else [kind.item] if isinstance(kind, Maybe) else ():
        _storable(part, what)
    return kind


def length(flow: Flow, value: Value) -> str:
    return str(len(value.kind.items)) if isinstance(value.kind, Tuple) else flow.load(value.word, 8 * LENGTH)


def _item_address(flow: Flow, sequence: Value, index: str) -> str:
    size = 8 * len(_reference(sequence).contents.item.layout)
    return flow.op("add", flow.load(sequence.word, 8 * ITEMS), flow.op("mul", index, size))


def item(flow: Flow, sequence: Value, index: str) -> Value:
    """The index is not checked."""
    if (kind := _reference(sequence).contents.item) is NOTHING:
        flow.fail(IndexError, "the list is empty")
    _storable(kind, f"An item of this {_reference(sequence).cls.__name__}")
    return Value(kind, flow.load_words(kind.layout, _item_address(flow, sequence, index)))


def _widen_item(flow: Flow, sequence: Reference, kind: Kind) -> Kind:
    _storable(flow.inference.merge(sequence.contents.item, kind), f"An item of this {sequence.cls.__name__}")
    return flow.inference.widen_item(sequence.contents, kind)


def _as_item(flow: Flow, sequence: Reference, value: Value) -> Value:
    return flow.convert(value, _widen_item(flow, sequence, value.kind))


def set_item(flow: Flow, sequence: Value, index: str, value: Value) -> None:
    value = _as_item(flow, _reference(sequence), value)
    _reference(sequence).contents.written.add("")
    flow.store_words(value.kind.layout, value.words, _item_address(flow, sequence, index))


def build(flow: Flow, kind: Reference, items: Sequence[Value], limit: str = "-1") -> Value:
    for each in items:
        _widen_item(flow, kind, each.kind)
    converted, layout = [_as_item(flow, kind, each) for each in items], kind.contents.item.layout
    capacity = len(items) or 4
    address = flow.allocate(8 * (4 + capacity * len(layout)))
    header = [str(len(items)), str(capacity), flow.op("add", address, 32), limit]
    flow.store_words("qqqq" + layout * len(items), header + [w for each in converted for w in each.words], address)
    return Value(kind, (address,))


def append(flow: Flow, sequence: Value, value: Value) -> None:
    value, count = _as_item(flow, _reference(sequence), value), length(flow, sequence)
    with flow.only_if(flow.compare("eq", count, flow.load(sequence.word, 8 * CAPACITY))):
        capacity, size = flow.op("add", flow.op("mul", count, 2), 4), 8 * len(value.kind.layout)
        items = flow.allocate(flow.op("mul", capacity, size))
        flow.copy_bytes(items, flow.load(sequence.word, 8 * ITEMS), flow.op("mul", count, size))
        flow.store_words("qq", [capacity, items], sequence.word, 8 * CAPACITY)
    set_item(flow, sequence, count, value)
    flow.store(flow.op("add", count, 1), sequence.word, 8 * LENGTH)


def remove(flow: Flow, sequence: Value, index: str, count: str) -> None:
    """The items must be there."""
    contents, left = _reference(sequence).contents, flow.op("sub", length(flow, sequence), count)
    contents.written.add("")
    following = _item_address(flow, sequence, flow.op("add", index, count))
    size = flow.op("mul", flow.op("sub", left, index), 8 * len(contents.item.layout))
    flow.copy_bytes(_item_address(flow, sequence, index), following, size)
    flow.store(left, sequence.word, 8 * LENGTH)


def limit(flow: Flow, sequence: Value) -> str:
    return flow.load(sequence.word, 8 * LIMIT)


def unpacked(flow: Flow, value: Value, count: int) -> list[Value]:
    """Exactly so many items of anything that can be iterated."""
    if not isinstance(value.kind, Tuple | Reference) or getattr(value.kind, "cls", None) in (dict, set, frozenset):
        value = flow.invoke(list, value)
    size = length(flow, value)
    flow.require(flow.compare("eq", size, count), ValueError, "{} values were expected, and there are {}", count, size)
    if isinstance(value.kind, Tuple) and len(value.kind.items) != count:
        raise Unreachable
    return items_of(value) if isinstance(value.kind, Tuple) else [item(flow, value, str(i)) for i in range(count)]


def pick(flow: Flow, items: Sequence[Value], index: str) -> Value:
    """One of a tuple's items, by a valid index that is not known while compiling."""
    edges = []
    for number, each in enumerate(items):
        flow.block, following = flow.fork(flow.compare("eq", index, number))
        edges.append(flow.edge(each))
        flow.block = following
    return flow.join(edges)


def characters(flow: Flow, text: Value) -> Indexed:
    word = flow.convert(text, SYMBOL).word
    tag, found = flow.op("and", word, 3), flow.slots("q")
    flow.require(flow.compare("ne", tag, INTEGER_TEXT), TypeError, "compiled code cannot take a number's text apart")
    flow.store_words("qq", ["1", word], single := flow.allocate(16))
    flow.put(found, [single])
    with flow.only_if(flow.compare("eq", tag, ROW)):
        table = flow.load(flow.context(), 8 * SYMBOLS)
        flow.put(found, [flow.load(flow.op("add", table, flow.op("mul", word, 2)))])
    (row,) = flow.get(found)
    return Indexed(
        lambda: flow.load(row), lambda i: Value(SYMBOL, (flow.load(flow.op("add", row, flow.op("mul", i, 8)), 8),))
    )


def new_record(flow: Flow, cls: Any, fields: Mapping[str, Value]) -> Value:
    """An object, or a dict with these keys."""
    kind = flow.inference.made_at(flow.place(), cls)
    if kind.has_items:
        table = build(flow, kind, [])
        for name, value in fields.items():
            flow.invoke(dict.__setitem__, table, constant(name), value)
        return table
    for name in fields:
        flow.inference.field(kind.contents, name)
    record = Value(kind, (flow.allocate(kind.contents.offset()),))
    for name in list(kind.contents.fields):
        _write(flow, record, name, fields.get(name, constant(UNSET)))
    return record


def field(flow: Flow, record: Value, name: str) -> Value:
    """It may be UNSET."""
    contents = _reference(record).contents
    kind = _storable(flow.inference.field(contents, name), repr(name))
    if kind is NOTHING:
        return constant(UNSET)
    return Value(kind, flow.load_words(kind.layout, record.word, contents.offset(name)))


def set_field(flow: Flow, record: Value, name: str, value: Value) -> None:
    _reference(record).contents.written.add(name)
    _write(flow, record, name, value)


def _write(flow: Flow, record: Value, name: str, value: Value) -> None:
    contents = _reference(record).contents
    _storable(flow.inference.merge(flow.inference.field(contents, name), value.kind), repr(name))
    kind = flow.inference.field(contents, name, value.kind)
    flow.store_words(kind.layout, flow.convert(value, kind).words, record.word, contents.offset(name))


def is_there(flow: Flow, value: Value, absent: object = UNSET) -> Condition:
    if isinstance(value.kind, Maybe) and value.kind.absent is absent:
        return flow.compare("ne", value.word, 0)
    return not (isinstance(value.kind, Constant) and value.kind.value is absent)
