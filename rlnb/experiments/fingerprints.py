"""Hashing variants, envs and settings, to tell whether the runs in a folder were made with the same ones.

The user's code is hashed by its syntax tree and by the values that it reads, so rerunning, moving or commenting a
cell changes nothing. Installed packages are hashed by name only.

A fingerprint's first letter names its method: "s" if all the code had source, and "n" if some was hashed by its names
and literals. Older folders hold hashes with no letter. Only fingerprints of the same method can be compared.
"""

import hashlib
import importlib
import inspect
import os
import re
import site
import sys
import sysconfig
from argparse import Namespace
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlnb.experiments.source_code import find_definition, modified_by, names_and_literals, syntax_of, variables_of

_MAX_DEPTH = 40
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Enum, os.PathLike, gym.Space)
# Class attributes that `abc`, `typing` and rlnb add.
_BOOKKEEPING = ("_abc_impl", "_is_protocol", "_declared", "_signature")
_IN_TEXT = re.compile(r" #([sn]?[0-9a-f]{8,})")
_RLNB = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (_RLNB, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


def fingerprint(value: Any) -> str:
    # Variables that the code itself modifies, such as a step counter or a log, differ after every run. The first
    # pass finds them, and the second leaves them out.
    (first := _Hasher(ignored=set())).digest(value)
    digest = _Hasher(ignored=first.modified).digest(value)
    return f"{first.method}{_sha256(digest)[:11]}"


def fingerprints_differ(first: str, second: str) -> bool:
    """False if they are equal, and also if they were made by different methods."""
    return first != second and first[:1].strip("0123456789abcdef") == second[:1].strip("0123456789abcdef")


def text_of(value: Any) -> str:
    """A short text to show and store. Values that are not plain data are given as a name and a fingerprint."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{key!r}: {text_of(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(text_of, value)) + "]"
    if isinstance(value, np.generic | int | float | str | None):
        return repr(value.item() if isinstance(value, np.generic) else value)
    name = getattr(value, "__name__", None)
    if name is not None and not is_user_defined(value):
        return name
    return f"{name or type(value).__name__} #{fingerprint(value)}"


def env_text(env: Any) -> str:
    """Like `text_of`, but an id gets the fingerprint of its registration."""
    if not isinstance(env, str):
        return text_of(env)
    module, _, name = env.rpartition(":")
    with suppress(Exception):  # Each run then reports what is wrong.
        if module:
            importlib.import_module(module)
    versions = [spec for spec in gym.registry.values() if name in (spec.id, spec.id.rpartition("-v")[0])]
    if not versions:
        return env
    return f"{env} #{fingerprint(max(versions, key=lambda spec: spec.version or 0))}"


def differences(then: dict[str, Any], now: dict[str, Any]) -> str:
    """The changed entries, such as "gamma: 0.9 then, 0.98 now". Empty if there are none."""
    changed = [name for name in then | now if _texts_differ(str(then.get(name, "")), str(now.get(name, "")))]
    text = "; ".join(f"{k}: {then.get(k, 'the default')} then, {now.get(k, 'the default')} now" for k in changed)
    return text + " (the number after # is a hash of the code and the values that it uses)" * (" #" in text)


def _texts_differ(first: str, second: str) -> bool:
    ours, theirs = _IN_TEXT.split(first), _IN_TEXT.split(second)
    return ours[::2] != theirs[::2] or any(map(fingerprints_differ, ours[1::2], theirs[1::2]))


def is_user_defined(value: Any) -> bool:
    """Whether a function, class or module comes from the user's notebook or files, not from an installed package."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if name == "__main__" or name not in sys.modules:  # Code given to `exec` may name a module that does not exist.
        return True
    file = vars(sys.modules[name]).get("__file__")
    return file is not None and not file.startswith(_INSTALLED)


def _sha256(content: str | bytes) -> str:
    return hashlib.sha256(content.encode(errors="replace") if isinstance(content, str) else content).hexdigest()


class _Hasher:
    """Hashes a value and everything that it refers to. `ignored` and `modified` hold names of variables."""

    def __init__(self, ignored: set[str]) -> None:
        self.ignored, self.modified, self.method = ignored, set[str](), "s"
        # Each value is kept beside its digest, or its id could be reused.
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any, depth: int = 0) -> str:
        if type(value) is str and value in gym.registry:  # As in `lambda: gymnasium.make("Mine-v0")`.
            value = gym.registry[value]
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) in self._seen or depth > _MAX_DEPTH:
            return self._seen.get(id(value), (None, "..."))[1]
        self._seen[id(value)] = value, "..."
        parts = [self.digest(part, depth + 1) for part in self._parts(value)]
        parts = sorted(parts) if isinstance(value, set | frozenset) else parts
        self._seen[id(value)] = value, _sha256("\0".join([type(value).__name__, *parts]))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if hasattr(type(value), "__array__"):  # Tensors and DataFrames too.
            array = np.asarray(value.detach().cpu().double() if isinstance(value, torch.Tensor) else value)
            return str(array.dtype), array.shape, array.tolist() if array.dtype.hasobject else _sha256(array.tobytes())
        match value:
            case list() | tuple() | set() | frozenset():
                return value
            case dict():
                return [part for pair in value.items() for part in pair]
            case EnvSpec():
                return value.id, _entry_point(value), value.kwargs, value.max_episode_steps, value.additional_wrappers
            case partial():
                return value.func, value.args, value.keywords
            case MethodType():
                return value.__func__, value.__self__
            case staticmethod() | classmethod() | property() | cached_property():
                return [getattr(value, name, None) for name in ("__func__", "fget", "fset", "func")]
            case FunctionType():
                return self._function_parts(value)
            case type() if is_user_defined(value):
                return value.__name__, value.__bases__, self._class_body(value)
            case type() | ModuleType():
                return [value.__name__]
        return self._object_parts(value)

    def _function_parts(self, function: FunctionType) -> Any:
        variables = variables_of(function)
        if function.__code__.co_filename.startswith(_INSTALLED) or not is_user_defined(function):
            # A library function may wrap the user's, or hold the user's numbers in its closure, as a schedule does.
            closure = [variables.get(name) for name in function.__code__.co_freevars]
            plain = [each for each in closure if isinstance(each, _PLAIN)]
            return function.__qualname__, plain, getattr(function, "__wrapped__", None)
        if (definition := find_definition(function.__code__)) is None:
            self.method, code = "n", names_and_literals(function)
        else:
            env_ids = names_and_literals(function)[1] & gym.registry.keys()
            code = [repr(syntax_of([definition.args, definition.body])), env_ids]
            for expression in modified_by(definition):
                owner, _, name = expression.rpartition(".")
                is_class_attribute = owner in ("cls", "type(self)") or isinstance(variables.get(owner), type)
                if expression in variables or is_class_attribute:
                    self.modified.add(name)
        kept = {
            name: value
            for name, value in sorted(variables.items())
            if name.rpartition(".")[2] not in self.ignored
            and ("." not in name or is_user_defined(variables[name.partition(".")[0]]))
        }
        return code, function.__defaults__, function.__kwdefaults__, kept

    def _class_body(self, cls: type) -> dict[str, Any]:
        """Without the special attributes and methods that Python generates, which differ between its versions."""
        if issubclass(cls, Enum):
            return {name: member.value for name, member in cls.__members__.items()}
        body = {name: each.default_factory for name, each in getattr(cls, "__dataclass_fields__", {}).items()}
        body = {f"{name}()": factory for name, factory in body.items() if callable(factory)}
        for name, member in sorted(vars(cls).items()):
            code = inspect.unwrap(member).__code__ if isinstance(member, FunctionType) else None
            is_handwritten = code is not None and code.co_qualname.endswith(f"{cls.__name__}.{name}")
            if is_handwritten or not (name.startswith("__") or name in _BOOKKEEPING or name in self.ignored):
                body[name] = member
        return body

    def _object_parts(self, value: Any) -> Any:
        if hasattr(value, "_stateful_parts"):  # A model, such as one to start from.
            return [value.policy.state_dict()]
        attributes = dict(sorted(getattr(value, "__dict__", {}).items()))
        is_users = is_user_defined(type(value))
        if "__wrapped__" in attributes and not is_users:  # A cache or a compiler, whose own state changes.
            return [attributes["__wrapped__"]]
        is_data = is_dataclass(value) or isinstance(value, Namespace | SimpleNamespace | torch.nn.Module)
        if not (is_data or is_users or type(value).__module__.startswith("rlnb.")):
            # A logger or a client refers to the whole process, which is never the same twice.
            attributes = {name: each for name, each in attributes.items() if isinstance(each, _PLAIN)}
        return type(value), getattr(value, "__name__", None), attributes


def _entry_point(spec: EnvSpec) -> Any:
    """Imports the entry point, so that the hash does not depend on whether an env has been made yet."""
    with suppress(Exception):
        return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return spec.entry_point
