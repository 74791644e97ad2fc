"""Attributes and subscripts, read and assigned."""

import inspect
import operator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from rlnb.compiler import arrays, containers
from rlnb.compiler.calls import Calls, Method
from rlnb.compiler.kinds import (
    INT,
    SEQUENCES,
    SYMBOL,
    UNSET,
    Array,
    Constant,
    Number,
    Reference,
    Tuple,
    class_of,
    describe,
    number_kind,
)
from rlnb.compiler.registry import intrinsic, is_registered
from rlnb.compiler.source import Refusal
from rlnb.compiler.values import Value, constant, integer, is_known, items_of, known, tuple_of


@dataclass(eq=False)
class Super:
    cls: type
    instance: Value


def is_object(value: Value) -> bool:
    return isinstance(value.kind, Reference) and value.kind.cls not in (*SEQUENCES, dict)


@intrinsic()
def _replace(compiler: "Members", named: Value, /, **changes: Value) -> Value:
    cls = class_of(named.kind)
    if unknown := sorted(changes.keys() - cls._fields):
        compiler.fail(ValueError, f"Got unexpected field names: {unknown}")
    return tuple_of(map(changes.get, cls._fields, items_of(named)), cls)


class Members(Calls):
    def attribute(self, owner: Value, name: str) -> Value:
        found = self.find_attribute(owner := self.plain(owner), name)
        return self.present(
            found, AttributeError, f"{class_of(owner.kind).__name__!r} object has no attribute {name!r}"
        )

    def find_attribute(self, owner: Value, name: str) -> Value:
        """It may be UNSET."""
        kind = owner.kind
        if isinstance(base := known(owner), Super):
            order = class_of(base.instance.kind).__mro__
            return self._from_class(base.instance, order[order.index(base.cls) + 1 :], name) or constant(UNSET)
        if isinstance(kind, Constant) and (isinstance(base, Enum) or not number_kind(base)):
            return self._of_constant(kind.value, name)
        if isinstance(kind, Reference) and is_object(owner):
            is_own = name in kind.contents.fields or any(
                name in getattr(e, "__dict__", ()) for e in kind.contents.examples
            )
            if not is_own and (found := self._from_class(owner, kind.cls.__mro__, name)) is not None:
                kind.contents.methods.add(name)
                return found
            return containers.field(self, owner, name)
        if isinstance(kind, Tuple) and kind.cls is not tuple:
            if name in getattr(kind.cls, "_fields", ()):
                return items_of(owner)[kind.cls._fields.index(name)]
            if name == "_replace":
                return constant(Method(_replace, owner))
            if (found := self._from_class(owner, kind.cls.__mro__, name)) is not None:
                return found
        if kind == INT and name == "value":  # An IntEnum's member that varies is held as its value.
            return owner
        cls = np.ndarray if isinstance(kind, Number | Constant) else class_of(kind)
        if not hasattr(class_of(kind), name):
            return constant(UNSET) if kind is not SYMBOL else self._of_symbol(name)
        if kind is SYMBOL:
            self._of_symbol(name)
        if is_registered(member := getattr(cls, name, None)) and not callable(member):
            return self.invoke(member, owner)
        if not callable(member):
            raise Refusal(f"The attribute {name} of {describe(kind)} is not compiled. Use indices and loops")
        return constant(Method(member, owner))

    def _of_symbol(self, name: str) -> Value:
        raise Refusal(f"A string or enum member that varies can only be compared, and has no .{name}. Use numbers")

    def _of_constant(self, owner: Any, name: str) -> Value:
        if isinstance(owner, ModuleType | type):
            found = getattr(owner, name, UNSET)
            if found is getattr(owner, name, UNSET):  # A class method is bound anew each time.
                self.assume((id(owner), name), partial(getattr, owner, name, UNSET))
            return self.lift(found)
        found = getattr(owner, name, UNSET)
        if callable(found) or isinstance(owner, str | bytes | np.dtype | np.iinfo | np.finfo | Enum):
            return self.lift(found)
        raise Refusal(
            f"This reads {describe(Constant(owner))}, which is not compiled. In __init__, copy what is needed from it "
            "into numbers, lists or arrays"
        )

    def _from_class(self, instance: Value, classes: tuple[type, ...], name: str) -> Value | None:
        """A method or a property's value."""
        home = next((cls for cls in classes if name in vars(cls)), None)
        member = None if home is None else vars(home)[name]
        if isinstance(member, property):
            return self.invoke(member.fget, instance)
        if isinstance(member, staticmethod):
            return constant(member.__func__)
        if isinstance(member, classmethod):
            return constant(Method(member.__func__, constant(classes[0])))
        if isinstance(member, FunctionType) or (callable(member) and hasattr(member, "__wrapped__")):
            self.assume((classes[0], name), partial(getattr, classes[0], name, UNSET))
            return constant(Method(member, instance))
        return None

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        cls = class_of((owner := self.plain(owner)).kind)
        if not is_object(owner) or (cls.__setattr__ is not object.__setattr__ and cls.__module__ != "types"):
            raise Refusal(f"This assigns an attribute of {describe(owner.kind)}. Keep what changes in `self`")
        if isinstance(member := inspect.getattr_static(cls, name, None), property):
            self.invoke(member.fset, owner, value)
        else:
            containers.set_field(self, owner, name, value)

    def is_record(self, mapping: Value, key: Value) -> bool:
        """Whether a dict is held as fields. It becomes a table once it is used with a key that may vary."""
        assert isinstance(mapping.kind, Reference)
        if type(known(key)) is not str:
            self.inference.make_table(mapping.kind.contents)
        return not mapping.kind.has_items

    def get_item(self, owner: Value, index: Value) -> Value:
        kind, piece = (owner := self.plain(owner)).kind, known(index)
        fixed = piece.as_python() if isinstance(piece, containers.Slice) else piece if is_known(index) else None
        if isinstance(kind, Array):
            return arrays.get_item(self, owner, index)
        if isinstance(kind, Tuple) and fixed is not None:
            found = self.in_python(operator.getitem, tuple(items_of(owner)), fixed)
            return tuple_of(found) if isinstance(fixed, slice) else found
        if isinstance(known(owner), str | bytes) and fixed is not None:
            return constant(self.in_python(operator.getitem, known(owner), fixed))
        if class_of(kind) is dict:
            if self.is_record(owner, index):
                return self.present(containers.field(self, owner, piece), KeyError, piece)
            return self.invoke(dict.__getitem__, owner, index)
        if (is_object(owner) and hasattr(class_of(kind), "__getitem__")) or known(owner) is np.r_:
            return self.invoke(class_of(kind).__getitem__, owner, index)
        if isinstance(piece, containers.Slice):
            if isinstance(kind, Tuple):
                owner = self.new(tuple, items_of(owner))
            if isinstance(owner.kind, Reference):
                start, step, count = piece.within(self, containers.length(self, owner))
                part = self.new(owner.kind.cls)
                with self.repeat(count) as i:
                    containers.append(
                        self, part, containers.item(self, owner, self.op("add", start, self.op("mul", i, step)))
                    )
                return part
        if isinstance(kind, Constant) and not isinstance(kind.value, containers.Lazy | str):
            self._of_constant(kind.value, "items")
        items = self.indexed(owner)
        return items.item(containers.position(self, index, items.length()))

    def set_item(self, owner: Value, index: Value, value: Value) -> None:
        kind = (owner := self.plain(owner)).kind
        if isinstance(kind, Array):
            arrays.set_item(self, owner, index, value)
        elif class_of(kind) is dict and self.is_record(owner, index):
            containers.set_field(self, owner, known(index), value)
        elif class_of(kind) is dict or is_object(owner):
            self.invoke(getattr(class_of(kind), "__setitem__", None), owner, index, value)
        elif not isinstance(kind, Reference):
            raise Refusal(f"This assigns an item of {describe(kind)}. Use a list or an array")
        elif isinstance(piece := known(index), containers.Slice):
            if known(piece.step) is not None:
                raise Refusal("This assigns a list's slice that has a step. Use an array, or a loop")
            start, _, count = piece.within(self, containers.length(self, owner))
            self.invoke(list.__setitem__, owner, *(integer(word) for word in (start, count)), value)
        else:
            containers.set_item(self, owner, containers.position(self, index, containers.length(self, owner)), value)

    def indexed(self, value: Value) -> containers.Indexed:
        """An iterable's items by their positions."""
        kind = (value := self.plain(value)).kind
        if isinstance(thing := known(value), containers.Indexed):
            return thing
        if isinstance(thing, containers.Lazy) or (class_of(kind) is dict):
            return self.indexed(self.invoke(list, value))
        if isinstance(thing, range):
            return self.indexed(self.invoke(range, *map(constant, (thing.start, thing.stop, thing.step))))
        if isinstance(thing, str) or kind is SYMBOL:
            return containers.characters(self, value)
        if isinstance(kind, Tuple):
            return containers.Indexed(lambda: str(len(kind.items)), partial(containers.pick, self, items_of(value)))
        if isinstance(kind, Array) and kind.ndim:
            return containers.Indexed(lambda: value.words[1], lambda i: self.get_item(value, integer(i)))
        if class_of(kind) in (set, frozenset) and not self.stack[-1].is_library:
            raise Refusal(
                "This depends on the order of a set, which compiled code cannot match. Use a list or sorted()"
            )
        if isinstance(kind, Reference) and kind.has_items:
            return containers.Indexed(partial(containers.length, self, value), partial(containers.item, self, value))
        raise Refusal(f"This indexes or loops over {describe(kind)}. Use a list, a tuple or an array")
