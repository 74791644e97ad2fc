"""The Python objects that a recorded function can reach, which existed before it was called.

Each read of one becomes a guard. An object that the function holds and that is not here is one that it has made
itself, so it may change it freely.
"""

import functools
import sys
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlnb.engines import torch_internals
from rlnb.engines.recording import allowlist
from rlnb.engines.recording.guards import MISSING, Guards, python_classes
from rlnb.engines.recording.refusal import NotReplayable, is_library, refuse
from rlnb.engines.recording.symbols import Numbers

UNKNOWN: Any = object()
# Anything larger would take longer to check than the replay saves.
MOST_ITEMS, MOST_BYTES = 1000, 2**16
_CONTAINERS = (dict, list, set, np.ndarray)
# Compiled base classes whose whole state is visible from Python.
_TRANSPARENT = {object, tuple, frozenset, torch.Size, OrderedDict, defaultdict, types.SimpleNamespace, *_CONTAINERS}
_HEAP_TYPE_FLAG = 1 << 9


def _name(value: Any) -> str:
    """Without running a `__getattr__` of the user's."""
    is_named = isinstance(value, type | types.ModuleType) or not type(value).__flags__ & _HEAP_TYPE_FLAG
    return (getattr(value, "__name__", None) if is_named else None) or type(value).__name__


def _is_transparent(cls: type) -> bool:
    is_python = set(python_classes(cls))
    return all(
        base in _TRANSPARENT
        or base.__module__ in ("typing", "abc")
        # A class from an extension module may be mutable too, but it has a compiled constructor.
        or (base in is_python and not isinstance(vars(base).get("__new__"), types.BuiltinFunctionType))
        for base in cls.__mro__
    )


class ReachedState:
    def __init__(self, guards: Guards, numbers: Numbers) -> None:
        self._guards, self._numbers = guards, numbers
        self._objects: dict[int, Any] = {}
        # Those whose attributes may be read: instances, classes and the user's modules.
        self._owners: list[Any] = []
        self._attributes: dict[tuple[int, str], Any] = {}
        self._searched: dict[str, int] = {}
        self._copies: list[tuple[Any, Any, str]] = []
        self._entered: set[tuple[type, types.CodeType]] = set()
        self.tensors: dict[int, Tensor] = {}
        # The code of each function that was reached, and of those that it defines, with the variables of its closure
        # that existed before the call.
        self.known_code: dict[types.CodeType, set[str]] = {}
        self.names_read: set[str] = set()

    def existed(self, value: Any) -> bool:
        return id(value) in self._objects or isinstance(value, type | types.ModuleType)

    def protect(self, argument: Any) -> None:
        """Forbid changes to an argument's containers. A replay checks their structure by itself."""
        if isinstance(argument, dict | list):
            self._objects[id(argument)] = argument
            self._copies.append((argument, copy(argument), "its argument"))
        if isinstance(argument, dict | list | tuple):
            for part in argument.values() if isinstance(argument, dict) else argument:
                self.protect(part)

    def reach(self, value: Any, subject: str) -> None:
        """Note an object that the function has got hold of, or refuse one whose behaviour cannot be guarded."""
        if id(value) in self._objects or value is MISSING or allowlist.is_pure(value):
            return
        if isinstance(value, allowlist.IMMUTABLE) and not getattr(value, "__dict__", None):
            return
        self._objects[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._reach_function(value)
        elif isinstance(value, types.MethodType):
            self._reach_all([value.__func__, value.__self__], subject)
        elif isinstance(value, functools.partial):
            self._reach_all([value.func, value.args, value.keywords], subject)
        elif isinstance(value, staticmethod | classmethod):
            self.reach(value.__func__, subject)
        elif isinstance(value, property):
            self.reach(value.fget, subject)
        elif isinstance(value, types.ModuleType):
            self._reach_module(value)
        elif isinstance(value, type):
            self._reach_class(value)
        elif isinstance(value, Tensor):
            self._reach_tensor(value, subject)
        elif type(value).__module__ == "typing":
            pass
        elif isinstance(value, allowlist.IMMUTABLE) or _is_transparent(type(value)):
            self._reach_instance(value, subject)
        elif callable(value):
            raise refuse(f"calls {_name(value)}, which a replay would not")
        else:
            raise refuse(f"uses {subject}, a {type(value).__name__} whose state a replay cannot follow")

    def _reach_all(self, values: Any, subject: str) -> None:
        for value in values:
            self.reach(value, subject)

    def _reach_function(self, function: types.FunctionType) -> None:
        module, name = str(function.__globals__.get("__name__")), function.__name__
        if module.startswith("numpy."):
            raise refuse(f"calls NumPy's {name}, which a replay would not")
        is_untraced = allowlist.is_untraced(function.__code__, module)
        self.add_code(function.__code__, set(function.__code__.co_freevars))
        if not module.startswith("torch."):  # IPython's autoreload replaces the code of the user's functions.
            self._guards.add("{0}.__code__ is {1}", name, function, function.__code__, depends_on=function)
        if not is_untraced:
            self._owners.append(function)
            if function.__defaults__ and not is_library(module.partition(".")[0]):
                self._guards.add("{0}.__defaults__ is {1}", f"the defaults of {name}", function, function.__defaults__)
            self._reach_all([function.__defaults__, function.__kwdefaults__], f"a default argument of {name}")
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:
                raise refuse(f"uses {variable} before it is set", lasting=False) from None
            # A decorator of torch's holds the user's function.
            if variable != "__class__" and (not is_untraced or isinstance(value, types.FunctionType)):
                self._guards.add("{0}.cell_contents is {1}", variable, cell, value, depends_on=cell)
                self.reach(value, variable)

    def add_code(self, code: types.CodeType, outer_variables: set[str]) -> None:
        self.known_code.setdefault(code, set()).update(outer_variables)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self.add_code(constant, outer_variables.intersection(constant.co_freevars))

    def _reach_module(self, module: types.ModuleType) -> None:
        name, package = module.__name__, module.__name__.partition(".")[0]
        if name.startswith("numpy.random") or package == "random":
            raise refuse(f"draws from {name}, which a replay would not")
        if package in sys.stdlib_module_names and not allowlist.is_readable_module(name):
            raise refuse(f"uses the module {name}, which a replay would not")
        if not is_library(package):
            self._owners.append(module)

    def _reach_class(self, cls: type) -> None:
        if issubclass(cls, torch.autograd.Function):
            for name in ("forward", "backward", "setup_context"):  # Compiled code calls these.
                self._reach_all(self._guards.class_attribute(cls, name), name)
        elif not (issubclass(cls, (Tensor, BaseException, *allowlist.IMMUTABLE)) or _is_transparent(cls)):
            raise refuse(f"uses the class {cls.__name__}, whose effects a replay cannot follow")
        self._owners.append(cls)

    def _reach_tensor(self, tensor: Tensor, subject: str) -> None:
        with torch_internals.DisableTorchFunction():  # Or these would pass for the recorded function's own calls.
            self._guard_tensor(tensor, subject)

    def _guard_tensor(self, tensor: Tensor, subject: str) -> None:
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided:
            self._guards.add("type({0}) is {1}", subject, tensor, type(tensor))  # A lazy module's becomes a Parameter.
            raise refuse(f"uses {subject}, a tensor of an unusual kind")
        self._guards.memory(tensor, subject)
        self.tensors[id(tensor)] = tensor
        if vars(tensor):
            self._owners.append(tensor)

    def _reach_instance(self, value: Any, subject: str) -> None:
        if isinstance(value, _CONTAINERS):
            if _is_too_large(value):
                raise refuse(f"reads {subject}, which is too large to check before each replay")
            self._guards.contents(value, subject)
            self._copies.append((value, copy(value), subject))
        if any(base.__module__.startswith("torch.distributions.") for base in type(value).__mro__):
            self.reach(vars(value), subject)  # Its methods are not traced, so any attribute may be read.
        if isinstance(value, dict | list | set | tuple | frozenset):
            self._reach_all(list(value), subject)
        if isinstance(value, dict):
            self._reach_all([*value.values(), getattr(value, "default_factory", None)], subject)
        if type(value).__flags__ & _HEAP_TYPE_FLAG or isinstance(value, types.SimpleNamespace):
            self._guards.add("type({0}) is {1}", f"the class of {subject}", value, type(value), depends_on=value)
            self._owners.append(value)

    def enter(self, code: types.CodeType, receiver: Any) -> None:
        """Guard the method that this code belongs to. Python calls some, such as `__call__`, without naming them."""
        cls = receiver if isinstance(receiver, type) else type(receiver)
        if (cls, code) not in self._entered:
            self._entered.add((cls, code))
            for base in python_classes(cls):
                for name, value in list(vars(base).items()):
                    value = value.__func__ if type(value) in (staticmethod, classmethod) else value
                    if type(value) is types.FunctionType and value.__code__ is code:
                        self._guards.class_attribute(cls, name)
                        self.reach(value, name)

    def read_global(self, frame: types.FrameType, name: str) -> Any:
        value = self._guards.item(frame.f_globals, name, name)
        if value is MISSING:
            value = frame.f_builtins.get(name, UNKNOWN)
        if not any(value is each for each in (UNKNOWN, *allowlist.ATTRIBUTE_FUNCTIONS)):
            self.reach(value, name)
        return value

    def read_attribute(self, owner: Any, name: str) -> Any:
        """Guard `owner.name`, and return it, or UNKNOWN where finding it would run code."""
        self.names_read.add(name)
        if name in ("numpy", "tolist", "data_ptr") and torch_internals.is_in_backward():
            raise refuse("reads a tensor's values into Python")  # functions.py sees only the forward pass.
        if owner is UNKNOWN:
            self._search(name)
            return UNKNOWN
        if isinstance(owner, Tensor) and name not in vars(owner):
            return UNKNOWN  # The recorder sees every use of a tensor's own attributes.
        if isinstance(owner, super):
            return self.read_attribute(UNKNOWN, name)
        if not self.existed(owner):
            return self._lookup(owner, name, lambda mapping, key, _: mapping.get(key, MISSING))
        if name == "__dict__":
            raise refuse(f"reads or changes all attributes of {_name(owner)}")
        if name in allowlist.MUTATING_METHODS and (isinstance(owner, _CONTAINERS) or allowlist.is_pure(owner)):
            raise refuse(f"changes a {_name(owner)} that outlives the call")
        if (key := (id(owner), name)) not in self._attributes:
            self.reach(owner, _name(owner))
            self._attributes[key] = self._lookup(owner, name, self._read_item)
        return self._attributes[key]

    def _read_item(self, mapping: dict[str, Any], key: str, subject: str) -> Any:
        if mapping is self._numbers.stand_in_attributes:
            if (symbol := self._numbers.read(key, MISSING)) is not MISSING:
                return symbol
            mapping = self._numbers.owner_attributes
        value = self._guards.item(mapping, key, subject)
        self.reach(value, subject)
        return value

    def _lookup(self, owner: Any, name: str, read: Callable[[dict[str, Any], str, str], Any]) -> Any:
        subject, cls = f"{_name(owner)}.{name}", owner if isinstance(owner, type) else type(owner)
        if isinstance(owner, types.ModuleType):
            if name not in vars(owner):  # NumPy and torch import some parts on first use.
                self.reach(getattr(owner, name, None), subject)
            return _found(read(vars(owner), name, subject))
        inherited = self._guards.class_attribute(cls, name)
        if not allowlist.is_pure(cls) and not issubclass(cls, torch.autograd.Function):
            self._reach_all([each for each in inherited if not _is_compiled_descriptor(each)], subject)
        nearest = inherited[0] if inherited else MISSING
        if owner is not cls:
            if isinstance(nearest, types.MemberDescriptorType | types.GetSetDescriptorType) and self.existed(owner):
                return self._read_slot(owner, name, subject)
            attributes = getattr(owner, "__dict__", None) if cls.__dictoffset__ else None
            if attributes is not None and not hasattr(type(nearest), "__set__"):
                if (value := read(attributes, name, subject)) is not MISSING:
                    return value
                for registry in torch_internals.MODULE_REGISTRIES if isinstance(owner, nn.Module) else ():
                    if nearest is MISSING and name in attributes.get(registry, ()):
                        self._guards.item(attributes, registry, subject)
                        return read(attributes[registry], name, subject)
                    if nearest is MISSING and self.existed(owner):
                        self._guards.item(attributes[registry], name, subject)
        return UNKNOWN if hasattr(type(nearest), "__get__") else _found(nearest)

    def _read_slot(self, owner: Any, name: str, subject: str) -> Any:
        if isinstance(owner, np.ndarray):
            return UNKNOWN
        value = getattr(owner, name, MISSING)
        self._guards.add("getattr({0}, {1}, MISSING) is {2}", subject, owner, name, value)
        self.reach(value, subject)
        return _found(value)

    def _search(self, name: str) -> None:
        """The owner is the result of an expression, so it may be any object reached so far that has this attribute."""
        if name == "__dict__":
            raise refuse("reads or changes all attributes of an object")
        owners = self._owners[self._searched.get(name, 0) :]
        self._searched[name] = len(self._owners)
        for owner in owners:
            if name in _attribute_names(owner, inherited=False) or any(
                name in vars(base) for base in python_classes(owner if isinstance(owner, type) else type(owner))
            ):
                self.read_attribute(owner, name)

    def read_optional_attribute(self, owner: Any, name: str) -> None:
        """For `getattr` and `hasattr`, where an attribute that is absent must stay so."""
        for each in [*self._owners, *self.tensors.values()] if owner is UNKNOWN else [owner]:
            if isinstance(each, Tensor) and self.existed(each):
                self._guards.item(vars(each), name, f"a tensor's {name}")
            self.read_attribute(each, name)

    def read_any_attribute(self, owner: Any) -> None:
        """For `getattr` with a computed name."""
        if owner is UNKNOWN or isinstance(owner, type | types.ModuleType):
            raise refuse("reads an attribute by a computed name")
        if self.existed(owner):
            for name in _attribute_names(owner, inherited=True):
                self.read_attribute(owner, name)

    def undo_changes(self) -> NotReplayable | None:
        """The tracer stops most changes before they happen. This puts back a container that changed in another way."""
        changed = [each for each in self._copies if not _same_contents(*each[:2])]
        for container, before, _ in changed:
            if isinstance(container, np.ndarray):
                container[...] = before
            elif isinstance(container, list):
                container[:] = before
            else:
                container.clear()
                container.update(before)
        return NotReplayable(f"it changes {changed[0][2]}") if changed else None


def _is_too_large(container: Any) -> bool:
    if isinstance(container, np.ndarray):
        return container.nbytes > MOST_BYTES or container.dtype.hasobject
    return len(container) > MOST_ITEMS


def _found(value: Any) -> Any:
    return UNKNOWN if value is MISSING else value


def _is_compiled_descriptor(value: Any) -> bool:
    return hasattr(type(value), "__get__") and not (
        isinstance(value, types.FunctionType | property | staticmethod | classmethod) or _is_transparent(type(value))
    )


def _attribute_names(owner: Any, inherited: bool) -> list[str]:
    attributes = getattr(owner, "__dict__", {})
    names = list(attributes)
    if isinstance(owner, nn.Module):
        names += [name for registry in torch_internals.MODULE_REGISTRIES for name in attributes.get(registry, ())]
    if inherited:
        names += [name for base in python_classes(type(owner)) for name in vars(base) if not name.startswith("__")]
    return names


def _same_contents(container: Any, before: Any) -> bool:
    if isinstance(container, np.ndarray):
        return container.tobytes() == before.tobytes()
    if isinstance(container, set):
        return container == before
    now, then = ([*each, *each.values()] if isinstance(each, dict) else each for each in (container, before))
    return list(map(id, now)) == list(map(id, then))
