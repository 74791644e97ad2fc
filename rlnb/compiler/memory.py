"""Moving an object's state into the memory of compiled code, and back.

Arrays and random generators are shared, not copied. What compiled code makes is allocated from a chunk and never
freed: when the chunk is nearly used up, the state goes back to Python, and the chunk is used again.
"""

import array
import ctypes
import pickle
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cache, partial
from operator import call, is_
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from rlnb.compiler import assembly
from rlnb.compiler.flow import Callout
from rlnb.compiler.inference import class_key, read_field
from rlnb.compiler.kinds import (
    BOOL,
    FLOAT,
    GENERATOR,
    INT,
    NOTHING,
    SYMBOL,
    UNSET,
    Array,
    Constant,
    Kind,
    Maybe,
    Number,
    Reference,
    Tuple,
    class_of,
    is_same,
    number_kind,
)
from rlnb.compiler.symbols import Symbols

SMALLEST_CHUNK, MOST_TABLES = 2**24, 64
# By their pickles and kinds, the addresses and memory of frozen values, which can be slow to move.
Tables = dict[tuple[bytes, int], tuple[int, list[object]]]


class Misfit(Exception):
    """A Python value is not of the kind that the code was compiled for."""


def is_frozen(kind: Kind, depth: int = 0) -> bool:
    """Whether it is plain data that compiled code never changes, such as a table of transitions."""
    match kind:
        case Tuple(items):
            return all(is_frozen(each, depth) for each in items)
        case Reference(_, contents):
            return kind.has_items and not contents.written and depth < 8 and is_frozen(contents.item, depth + 1)
    return isinstance(kind, Number) or kind is NOTHING


class Memory:
    def __init__(self, callouts: Sequence[Callout], symbols: Symbols, tables: Tables) -> None:
        self._callouts, self._symbols, self._tables = callouts, symbols, tables
        self.context = array.array("q", bytes(8 * len(assembly.CONTEXT)))
        self.address = self.context.buffer_info()[0]
        self.context[assembly.CALLBACK] = id(self)
        self._chunks: list[np.ndarray] = []
        self.grow(0)

    def __call__(self, reason: int, a: int, b: int) -> None:
        self._callouts[reason](self, a, b)

    def grow(self, size: int) -> None:
        self._chunks.append(
            np.empty(max(SMALLEST_CHUNK, 2 * size, *(2 * len(each) for each in self._chunks)), np.uint8)
        )
        self._start, self.context[assembly.END] = byte_bounds(self._chunks[-1])
        self.context[assembly.NEXT] = self._start
        self.limit = self.context[assembly.END] - len(self._chunks[-1]) // 4

    @property
    def is_spent(self) -> bool:
        return len(self._chunks) > 1 or self.context[assembly.NEXT] > self.limit

    def is_edited(self) -> bool:
        """Whether Python has assigned one of the attributes or keys that compiled code uses."""
        return not all(map(is_, map(call, self._readers), self._values))

    def push(self, roots: dict[int, tuple[Kind, object]]) -> None:
        """`roots` says which word of the context is to hold each object."""
        del self._chunks[:-1]
        self.context[assembly.NEXT] = self._start
        self._objects: dict[int, Any] = {}
        self._addresses: dict[int, tuple[int, Reference]] = {}
        self._arrays: dict[tuple[object, ...], np.ndarray] = {}
        self._held: list[object] = []
        self._readers: list[Callable[[], object]] = []
        self._values: list[object] = []
        self._watched: dict[tuple[int, str], int] = {}
        self._frozen: set[int] = set()
        for index, (kind, value) in roots.items():
            (self.context[index],) = self._pack(kind, value)
        self._held.append(table := self._symbols.table())
        self.context[assembly.SYMBOLS] = table.ctypes.data

    def _pack(self, kind: Kind, value: Any) -> list[Any]:
        if (kind is FLOAT and type(value) is float) or (kind is INT and type(value) is int and abs(value) < 2**63):
            return [value]
        if kind is BOOL and type(value) is bool:
            return [value]
        match kind:
            case Array():
                return self._pack_array(kind, value)
            case Number():
                if _fits(number_kind(value), dtype := kind.dtype):
                    return [float(dtype.type(value)) if dtype.kind == "f" else int(value)]
            case Constant(expected) if is_same(value, expected):
                return []
            case Maybe(item, absent):
                return [0] * len(kind.layout) if value is absent else [1, *self._pack(item, value)]
            case Tuple(items) if isinstance(value, tuple) and len(value) == len(items):
                return [word for pair in zip(items, value, strict=True) for word in self._pack(*pair)]
            case Reference() if _is_instance(value, kind):
                return [self._pack_reference(kind, value)]
            case _ if kind is SYMBOL and isinstance(value, str | bytes | Enum):
                return [self._symbols.number(value)]
            case _ if kind is GENERATOR and type(value) is np.random.Generator:
                self._objects[address := value.bit_generator.ctypes.bit_generator.value] = value
                return [address]
        raise Misfit

    def _pack_array(self, kind: Array, value: Any) -> list[int]:
        is_exact = type(value) is np.ndarray and value.dtype == kind.dtype
        if not (is_exact and value.flags.writeable):
            if not is_exact and not kind.is_mixed:
                raise Misfit
            try:
                value = np.asarray(value).astype(kind.dtype, casting="same_kind" if np.size(value) else "unsafe")
            except (TypeError, ValueError):
                raise Misfit from None
        if value.ndim != kind.ndim:
            raise Misfit
        words = [value.__array_interface__["data"][0], *value.shape, *value.strides, 0]
        self._arrays[kind.dtype, *words] = value
        return words

    def _pack_reference(self, kind: Reference, value: Any) -> int:
        if (placed := self._addresses.get(id(value))) is not None:
            if placed[1].contents == kind.contents:
                return placed[0]
            if not isinstance(value, tuple):
                raise Misfit  # The code takes these two places for different objects.
        if isinstance(value, tuple) or not is_frozen(kind):
            return self._pack_contents(kind, value)
        try:
            key = pickle.dumps(value), id(vars(kind.contents))
        except Exception:
            raise Misfit from None
        if (table := self._tables.get(key)) is None:
            held, self._held = self._held, []
            table, self._held = (self._pack_contents(kind, value, is_shared=False), self._held), held
            if len(self._tables) >= MOST_TABLES:
                self._tables.clear()
            self._tables[key] = table
        # Equal tables share their items, and have a header each.
        self._held += [table, header := array.array("q", ctypes.string_at(table[0], 32))]
        self._frozen.add(address := header.buffer_info()[0])
        self._objects[address], self._addresses[id(value)] = value, (address, kind)
        return address

    def _pack_contents(self, kind: Reference, value: Any, is_shared: bool = True) -> int:
        contents = kind.contents
        layout = "qqqq" + contents.item.layout * len(value) if kind.has_items else contents.layout
        self._held.append(block := array.array("q", bytes(8 * len(layout) + 8)))
        address = block.buffer_info()[0]
        if is_shared:
            self._objects[address], self._addresses[id(value)] = value, (address, kind)
        if kind.has_items:
            limit = getattr(value, "maxlen", None)
            words = [len(value), len(value), address + 32, -1 if limit is None else limit]
            pack = self._pack if is_shared else self._pack_frozen
            if contents.item is FLOAT and set(map(type, value)) == {float}:  # Such as an episode's rewards.
                words += value
            else:
                for item in value.items() if kind.cls is dict else value:
                    words += pack(contents.item, item)
        else:
            if not _has_usual_members(kind, value):
                raise Misfit
            words, get = [], dict.get if kind.cls is dict else read_field if type(kind.cls) is CodeType else getattr
            for name, field in contents.fields.items():
                self._watched[address, name] = len(self._values)
                self._readers.append(read := partial(get, value, name, UNSET))
                self._values.append(found := read())
                words += [] if field is NOTHING and found is UNSET else self._pack(field, found)
        struct.pack_into(layout, block, 0, *words)
        return address

    def _pack_frozen(self, kind: Kind, value: Any) -> list[Any]:
        if isinstance(kind, Reference) and _is_instance(value, kind):
            return [self._pack_contents(kind, value, is_shared=False)]
        if isinstance(kind, Tuple) and isinstance(value, tuple) and len(value) == len(kind.items):
            return [word for pair in zip(kind.items, value, strict=True) for word in self._pack_frozen(*pair)]
        if isinstance(kind, Reference):
            raise Misfit
        return self._pack(kind, value)

    def read(self, kind: Kind, address: int) -> Any:
        """The Python value of the words at an address. Objects that it reaches are brought up to date in place."""
        return self.value_of(kind, _words(kind.layout, address))

    def value_of(self, kind: Kind, words: Iterable[Any]) -> Any:
        self._visited: set[int] = set()
        self._copies: dict[tuple[object, ...], np.ndarray] = {}
        return self._unpack(kind, iter(words))

    def _unpack(self, kind: Kind, words: Iterator[Any]) -> Any:
        match kind:
            case Number():
                return class_of(kind)(next(words))
            case Reference():
                return self._unpack_reference(kind, next(words))
            case Array():
                return self._unpack_array(kind, *[next(words) for _ in kind.layout])
            case Maybe(item, absent):
                is_there, *own = [next(words) for _ in kind.layout]
                return self._unpack(item, iter(own)) if is_there else absent
            case Tuple(items, cls):
                return tuple.__new__(cls, [self._unpack(each, words) for each in items])
            case Constant(value):
                return value
        if kind is SYMBOL:
            return self._symbols.symbol(next(words))
        return self._objects[next(words)] if kind is GENERATOR else UNSET

    def _unpack_array(self, kind: Array, *words: int) -> np.ndarray:
        """What lies in a chunk is copied out by whole blocks, so that views of one array stay views of one."""
        address, *sizes, block = words
        known = self._copies if block else self._arrays
        if (found := known.get(key := (kind.dtype, *words))) is not None:
            return found
        shape, strides = tuple(sizes[: kind.ndim]), tuple(sizes[kind.ndim :])
        if 0 in shape:
            return np.empty(shape, kind.dtype)
        if block:
            if (block,) not in known:
                known[block,] = np.frombuffer(ctypes.string_at(block + 8, *_words("q", block)), np.uint8).copy()
            known[key] = np.ndarray(shape, kind.dtype, known[block,], address - block - 8, strides)
        else:
            owner = next(each for each in known.values() if address in range(*byte_bounds(each)))
            interface = {"data": (address, False), "shape": shape, "strides": strides, "typestr": kind.dtype.str}
            known[key] = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
        return known[key]

    def _unpack_reference(self, kind: Reference, address: int) -> Any:
        contents, found = kind.contents, self._objects.get(address)
        if found is not None and (address in self._visited or address in self._frozen):
            return found
        self._visited.add(address)
        if kind.has_items:
            count, _, start, limit = _words("qqqq", address)
            words = _words(contents.item.layout * count, start)
            items = (
                [*words]
                if contents.item in (FLOAT, INT)
                else [self._unpack(contents.item, words) for _ in range(count)]
            )
            if found is None:
                found = deque(items, None if limit < 0 else limit) if kind.cls is deque else kind.cls(items)
            elif contents.written and not isinstance(found, tuple | frozenset):
                found.clear()
                (found.update if kind.cls in (dict, set) else found.extend)(items)
            self._objects[address] = found
            return found
        is_new, own = found is None, tuple(_words(contents.layout, address))
        if is_new:
            self._objects[address] = found = kind.cls.__new__(kind.cls)
        for name, field, place in contents.places if is_new else contents.changing:
            value = self._unpack(field, iter(own[place]))
            if is_new or name in contents.written:
                self._assign(found, name, value, self._watched.get((address, name)))
        return found

    def _assign(self, owner: Any, name: str, value: object, index: int | None) -> None:
        if index is not None:
            if self._readers[index]() is not self._values[index]:
                return  # Python's edit is the later one.
            self._values[index] = value
        if type(owner) is dict:
            owner.pop(name, None) if value is UNSET else owner.update({name: value})
        elif value is not UNSET:
            object.__setattr__(owner, name, value)


@cache
def _fits(number: Number | None, dtype: np.dtype[Any]) -> bool:
    return number is not None and (np.can_cast(number.dtype, dtype) or (number.is_python and dtype.kind == "f"))


def _is_instance(value: object, kind: Reference) -> bool:
    return class_key(value) is kind.cls or (kind.cls is list and type(value) is tuple)


def _words(layout: str, address: int) -> Iterator[Any]:
    return iter(struct.unpack(layout, ctypes.string_at(address, 8 * len(layout))))


def _has_usual_members(kind: Reference, value: Any) -> bool:
    """No key that the code has not seen, no method replaced on the instance, and a function's same defaults."""
    if kind.cls is dict:
        return value.keys() <= kind.contents.fields.keys()
    if type(kind.cls) is CodeType:
        example = kind.contents.examples[0]
        return value.__globals__ is example.__globals__ and all(
            map(is_same, value.__defaults__ or (), example.__defaults__ or ())
        )
    return kind.contents.methods.isdisjoint(getattr(value, "__dict__", ()))
