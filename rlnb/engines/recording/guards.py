"""Conditions on Python's state under which a record is valid, compiled into one function."""

import gc
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

MISSING: Any = object()
_BY_VALUE = (int, float, str, bytes)
_IMMUTABLE_TYPE_FLAG = 1 << 8


class Condition(NamedTuple):
    source: str
    # What it is about, for a message.
    subject: str
    # An object such that the condition cannot change unless that object does, or None. See fused/watching.py.
    depends_on: Any


class TensorPart(NamedTuple):
    """A tensor's shape and place in memory, or else its `requires_grad`, `grad` and hooks."""

    tensor: Tensor
    is_autograd: bool


def class_dict(cls: type) -> dict[str, Any]:
    """The dict behind a class's read-only `__dict__`."""
    return gc.get_referents(vars(cls))[0]


def python_classes(cls: type) -> Iterator[type]:
    return (base for base in cls.__mro__ if not base.__flags__ & _IMMUTABLE_TYPE_FLAG)


class Guards:
    def __init__(self) -> None:
        self.conditions: dict[str, Condition] = {}
        self.namespace: dict[str, Any] = {"is_": is_, "MISSING": MISSING}
        # The ids of dicts that change at every step, so that watching them would gain nothing.
        self.volatile: set[int] = set()

    def name(self, value: Any) -> str:
        """A variable that holds `value` in generated code."""
        name = f"_{id(value):x}"
        self.namespace[name] = value
        return name

    def add(self, template: str, subject: str, *values: Any, depends_on: Any = None) -> None:
        source = template.format(*map(self.name, values))
        self.conditions.setdefault(source, Condition(source, subject, depends_on))

    def item(self, mapping: dict[str, Any], key: str, subject: str) -> Any:
        """Require that an entry keeps its value, or stays absent. Returns the value, or MISSING."""
        value, watched = mapping.get(key, MISSING), None if id(mapping) in self.volatile else mapping
        if value is MISSING:
            self.add("{0} not in {1}", subject, key, mapping, depends_on=watched)
        elif type(value) in _BY_VALUE:
            template = "((x := {1}[{0}]) is {2} or (type(x) is type({2}) and x == {2}))"
            self.add(template, subject, key, mapping, value, depends_on=watched)
        else:
            self.add("{1}[{0}] is {2}", subject, key, mapping, value, depends_on=watched)
        return value

    def class_attribute(self, cls: type, name: str) -> list[Any]:
        """Guard a name in a class and all its bases, which `super()` can reach. Returns its values, nearest first."""
        for base in python_classes(cls):
            self.item(class_dict(base), name, f"{base.__name__}.{name}")
        return [vars(base)[name] for base in cls.__mro__ if name in vars(base)]

    def contents(self, container: Any, subject: str) -> None:
        watched = container if isinstance(container, dict | list) else None
        if isinstance(container, np.ndarray):
            self.add(
                "{0}.tobytes() == {1} and {0}.shape == {2}", subject, container, container.tobytes(), container.shape
            )
        elif not container:
            self.add("not {0}", subject, container, depends_on=watched)
        elif isinstance(container, set):
            self.add("{0} == {1}", subject, container, frozenset(container))
        elif type(container) is list and all(type(each) in _BY_VALUE for each in container):
            # An item that is replaced and freed may lend its address to the next, so this is not watched.
            self.add("{0} == {1}", subject, container, list(container))
        else:
            same = "len({0}) == len({1}) and all(map(is_, {0}, {1}))"
            self.add(same, subject, container, tuple(container), depends_on=watched)
            if isinstance(container, Mapping):
                values = tuple(container.values())
                self.add("all(map(is_, {0}.values(), {1}))", subject, container, values, depends_on=watched)

    def memory(self, tensor: Tensor, subject: str) -> None:
        """Require that a tensor keeps its shape and its memory, which is held so that nothing can take its address."""
        self.name(tensor.untyped_storage())
        # `tensor.data = tensor.data[:n]` and `tensor.t_()` keep the address.
        template = f"{{0}}.data_ptr() == {tensor.data_ptr()} and {{0}}.shape == {tuple(tensor.shape)}"
        strides = f" and {{0}}.stride() == {tensor.stride()}" if tensor.ndim > 1 else ""
        self.add(template + strides, subject, tensor, depends_on=TensorPart(tensor, False))

    def autograd(self, template: str, subject: str, tensor: Tensor, *values: Any) -> None:
        """A condition on the `requires_grad`, `grad` or hooks of the tensor `{0}`."""
        self.add(template, subject, tensor, *values, depends_on=TensorPart(tensor, True))

    def function_of(self, conditions: list[Condition]) -> Callable[[], bool]:
        return self.define("", [f"return {' and '.join(each.source for each in conditions) or True}"], failure="False")

    def define(self, parameters: str, lines: list[str], failure: str) -> Callable[..., Any]:
        """Compile a function. Code that raises has met state that has changed, so it returns `failure`."""
        body = "".join(f"  {line}\n" for line in lines)
        source = f"def guard({parameters}):\n try:\n{body} except Exception:\n  return {failure}"
        exec(compile(source, "<rlnb guards>", "exec"), self.namespace)
        return self.namespace.pop("guard")

    @cached_property
    def hold(self) -> Callable[[], bool]:
        return self.function_of(list(self.conditions.values()))

    def first_broken(self) -> str | None:
        """The subject of a condition that no longer holds."""
        return next((each.subject for each in self.conditions.values() if not self.function_of([each])()), None)
