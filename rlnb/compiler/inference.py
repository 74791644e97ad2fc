"""Finding kinds from Python values, and the one kind that holds two others.

Kinds only widen. The compiler goes over the source again until a whole pass has widened nothing.
"""

import sys
from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from functools import reduce
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from rlnb.compiler.kinds import (
    BOOL,
    FLOAT,
    GENERATOR,
    INT,
    NOTHING,
    SEQUENCES,
    SYMBOL,
    UNSET,
    Array,
    Conflict,
    Constant,
    Contents,
    Kind,
    Maybe,
    Number,
    Reference,
    Tuple,
    element_of,
    is_supported,
    number_kind,
)

# A longer tuple is held as a list is, and not item by item.
LONGEST_TUPLE = 16
_PACKAGES = "numpy scipy pandas torch jax numba pygame matplotlib PIL cv2 Box2D mujoco sklearn networkx llvmlite"
_FOREIGN = {*_PACKAGES.split(), *sys.stdlib_module_names} - {"__main__", "test"}


def is_foreign(thing: Any) -> bool:
    """Whether a class or function is from a package whose source is no use to follow."""
    return str(thing.__module__).partition(".")[0] in _FOREIGN


def is_reference(value: object) -> bool:
    cls = type(value)
    if cls in SEQUENCES or cls in (dict, SimpleNamespace):
        return True
    if isinstance(value, FunctionType | MethodType):
        return not is_foreign(value)
    return not is_foreign(cls) and not isinstance(value, type | ModuleType | Enum | dict | list | int | float | str)


def read_field(owner: Any, name: str, default: Any = UNSET) -> Any:
    if type(owner) is FunctionType:
        return (owner.__closure__ or ())[owner.__code__.co_freevars.index(name)].cell_contents
    return owner.get(name, default) if type(owner) is dict else getattr(owner, name, default)


def class_key(value: Any) -> Any:
    """A function counts as an instance of its code, with the variables of its closure as fields."""
    return value.__code__ if type(value) is FunctionType else type(value)


def generalized(kind: Kind) -> Kind:
    """With any number in place of a particular one, so that changing it compiles nothing."""
    if isinstance(kind, Tuple):
        return Tuple(tuple(map(generalized, kind.items)), kind.cls)
    if isinstance(kind, Constant) and not isinstance(kind.value, bool | Enum):
        return number_kind(kind.value) or kind
    return kind


def _varying(kind: Kind) -> Kind:
    if not isinstance(kind, Constant):
        return kind
    return number_kind(kind.value) or (SYMBOL if isinstance(kind.value, str | bytes | Enum) else kind)


def _merged_numbers(a: Number, b: Number) -> Number:
    if a.is_python and b.is_python:
        return FLOAT if FLOAT in (a, b) else INT
    if not a.is_python and not b.is_python:
        return Number(np.promote_types(a.dtype, b.dtype))
    python, other = (a, b) if a.is_python else (b, a)
    # A Python float yields to a float32, as it would in the next operation. An int must not wrap around.
    if other.dtype.kind == "f":
        return other
    return BOOL if python == BOOL and other.dtype.kind == "b" else FLOAT if python == FLOAT else Number(INT.dtype)


class Inference:
    def __init__(self) -> None:
        self.has_widened = False
        self._places: dict[Hashable, Kind] = {}
        self._seen: dict[int, tuple[object, Reference]] = {}

    def widen(self, place: Hashable, kind: Kind) -> Kind:
        """The kind of a place in the code, which is remembered from pass to pass."""
        before = self._places.get(place)
        self._places[place] = after = kind if before is None else self.merge(before, kind)
        self.has_widened |= before is not None and after != before
        return after

    def made_at(self, place: Hashable, cls: Any) -> Reference:
        """The kind of the objects that a place in the code makes."""
        made = self._places.setdefault((place, cls), Reference(cls, Contents()))
        assert isinstance(made, Reference)
        return made

    def widen_item(self, contents: Contents, kind: Kind) -> Kind:
        both = contents.item, generalized(kind)
        # A list holds different quantities side by side, so one float32 must not round the others.
        if (after := FLOAT if FLOAT in both and Number(np.dtype("f4")) in both else self.merge(*both)) != contents.item:
            contents.item, self.has_widened = after, True
        return after

    def field(self, contents: Contents, name: str, kind: Kind = NOTHING) -> Kind:
        """A field's kind, once it also holds `kind`."""
        if name not in contents.fields:
            contents.fields[name], self.has_widened = NOTHING, True
            for example in list(contents.examples):
                self._observe_field(contents, name, example)
        if (after := self.merge(contents.fields[name], generalized(kind))) != contents.fields[name]:
            contents.fields[name], self.has_widened = after, True
        return after

    def _observe_field(self, contents: Contents, name: str, example: object) -> None:
        if name in contents.fields:
            found = self.observe(read_field(example, name), contents.fields[name])
            if name in contents.fields:  # Unless the dict has become a table meanwhile.
                self.field(contents, name, found)

    def make_table(self, contents: Contents) -> None:
        if not contents.is_table:
            fields, contents.fields, contents.is_table, self.has_widened = contents.fields, {}, True, True
            for kind in fields.values():
                present = kind.item if isinstance(kind, Maybe) and kind.absent is UNSET else kind
                if present is not NOTHING and present != Constant(UNSET):
                    self.widen_item(contents, Tuple((SYMBOL, present)))

    def observe(self, value: Any, known: Kind = NOTHING) -> Kind:
        """`known`, widened to hold a Python value."""
        if (number := number_kind(value)) and not isinstance(value, bool | Enum):
            return self.merge(known, number)
        present = known
        while isinstance(present, Maybe):
            present = present.item
        if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
            fits = isinstance(present, Tuple) and len(present.items) == len(value)
            earlier = present.items if isinstance(present, Tuple) and fits else (NOTHING,) * len(value)
            return self.merge(known, Tuple(tuple(map(self.observe, value, earlier)), type(value)))
        if type(value) is np.ndarray and is_supported(value.dtype):
            return self.merge(known, Array(value.dtype, value.ndim))
        if type(value) is np.random.Generator:
            return self.merge(known, GENERATOR)
        if not is_reference(value):
            return self.merge(known, Constant(value))
        if id(value) not in self._seen:
            cls = class_key(value)
            kind = present if isinstance(present, Reference) and present.cls is cls else Reference(cls, Contents())
            self._seen[id(value)] = value, kind
            self._observe_contents(value, kind)
        return self.merge(known, self._seen[id(value)][1])

    def _observe_contents(self, value: Any, kind: Reference) -> None:
        contents = kind.contents
        if kind.cls is dict and not all(type(key) is str for key in value):
            self.make_table(contents)
        if kind.has_items:
            for item in value.items() if kind.cls is dict else value:
                if (row := tuple(map(type, item)) if type(item) is tuple else None) not in contents.rows_seen:
                    self.widen_item(contents, found := self.observe(item, contents.item))
                    if row and isinstance(found, Tuple) and all(isinstance(each, Number) for each in found.items):
                        contents.rows_seen.add(row)
            return
        for name in value if kind.cls is dict else ():
            self.field(contents, name)
        contents.examples.append(value)
        for name in list(contents.fields):
            self._observe_field(contents, name, value)

    def merge_all(self, kinds: Iterable[Kind]) -> Kind:
        return reduce(self.merge, kinds, NOTHING)

    def merge(self, a: Kind, b: Kind) -> Kind:
        if a is b or b is NOTHING or isinstance(a, Conflict) or a == b:
            return a
        if a is NOTHING or isinstance(b, Conflict):
            return b
        for absent in (UNSET, None):
            if (parts := (_without(a, absent), _without(b, absent))) != (a, b):
                item = self.merge(*map(generalized, parts))
                return item if isinstance(item, Conflict) else Maybe(item, absent)
        return self._merge(_varying(a), _varying(b)) or Conflict(a, b)

    def _merge(self, a: Kind, b: Kind) -> Kind | None:
        match a, b:
            case _ if a == b:
                return a
            case Number(), Number():
                return _merged_numbers(a, b)
            case Tuple(), Tuple() if len(a.items) == len(b.items):
                return Tuple(tuple(map(self.merge, a.items, b.items)), a.cls if a.cls is b.cls else tuple)
            case Tuple(), Tuple():
                item = generalized(self.merge_all(a.items + b.items))
                self.widen_item((made := self.made_at(repr(item), tuple)).contents, item)
                return made
            case (Array() as array, other) | (other, Array() as array):
                element, ndim = self.elements(other)
                both = self.merge(element_of(array), element)
                if isinstance(both, Number) and (ndim == array.ndim or element is NOTHING):
                    return Array(both.dtype, array.ndim, is_mixed=True)
            case (Reference() as sequence, Tuple(items)) | (Tuple(items), Reference() as sequence):
                if sequence.cls in (list, tuple):
                    self.widen_item(sequence.contents, self.merge_all(items))
                    return self._mixed(sequence)
            case Reference(), Reference() if a.cls is b.cls or {a.cls, b.cls} == {list, tuple}:
                self._unite(a.contents, b.contents)
                return a if a.cls is b.cls else self._mixed(Reference(list, a.contents))
        return None

    def _mixed(self, sequence: Reference) -> Reference:
        self.has_widened |= not sequence.contents.is_mixed
        sequence.contents.is_mixed = True
        return sequence

    def elements(self, kind: Kind, promote: Callable[[Kind, Kind], Kind] | None = None) -> tuple[Kind, int]:
        """The kind of the numbers or characters in nested sequences, and how deep they lie."""
        match kind:
            case Array(_, ndim):
                return element_of(kind), ndim
            case Maybe(item):
                return self.elements(item, promote)
            case Tuple(items):
                inner = [self.elements(item, promote) for item in items]
            case Reference() if kind.cls in SEQUENCES[:3]:
                inner = [self.elements(kind.contents.item, promote)]
            case _:
                return _varying(kind), 0
        element = reduce(promote or self.merge, (each for each, _ in inner), NOTHING)
        return element, 1 + max((depth for _, depth in inner), default=0)

    def _unite(self, ours: Contents, theirs: Contents) -> None:
        if ours == theirs:
            return
        if ours.is_table or theirs.is_table:
            self.make_table(ours)
            self.make_table(theirs)
        before, self.has_widened = SimpleNamespace(**vars(theirs)), True
        for member in before.members:
            member.__dict__ = vars(ours)
        ours.members += before.members
        ours.written |= before.written
        ours.is_mixed |= before.is_mixed
        ours.methods |= before.methods
        self.widen_item(ours, before.item)
        for name, kind in before.fields.items():
            self.field(ours, name, kind)
        ours.examples += before.examples
        for name in [name for name in ours.fields if name not in before.fields]:
            for example in before.examples:
                self._observe_field(ours, name, example)


def _without(kind: Kind, absent: object) -> Kind:
    if isinstance(kind, Maybe) and kind.absent is absent:
        return kind.item
    return NOTHING if isinstance(kind, Constant) and kind.value is absent else kind
