"""Serialization of env functions, and of the notebook state that they need, for a worker; and of its results.

A worker never runs the user's `__main__`, so whatever was defined there is pickled by value.
"""

import io
import itertools
import linecache
import marshal
import multiprocessing
import pickle
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from types import CodeType
from typing import Any

import cloudpickle
import gymnasium as gym

from rlnb.errors import UsageError

# In a worker: the names of the classes in the parent's `__main__`.
_parent_classes: set[str] = set()
# In a worker: the `main` attribute of the installed `MainSnapshot`.
_installed: dict[str, bytes | str] = {}


def pack_functions(functions: Sequence[Callable[[], gym.Env]]) -> list[bytes]:
    packed: dict[int, bytes] = {}
    for index, function in enumerate(functions):
        try:
            packed[id(function)] = packed.get(id(function)) or pack(function)
        except Exception as error:
            raise UsageError(
                f"The function for env {index} cannot be sent to another process: {error}. It, or its env's class, "
                "uses something that was opened outside it. Open files, locks and connections in the env's __init__."
            ) from error
    return [packed[id(function)] for function in functions]


@dataclass
class MainSnapshot:
    """The registered ids, the objects of `__main__` that they name, and the text of notebook cells for tracebacks."""

    specs: dict[str, bytes]
    # By name, a pickle or the reason why pickling failed. They are loaded lazily, as an unused one may import torch.
    main: dict[str, bytes | str]
    cells: dict[str, Any]
    classes: list[str]

    @classmethod
    def capture(cls) -> "MainSnapshot":
        # IPython's cells are the linecache entries that have no modification time.
        entries: dict[str, Any] = linecache.cache.copy()
        cells = {name: (0, None, list(entry[2]), name) for name, entry in entries.items() if entry[1:2] == (None,)}
        classes = [name for name, value in vars(sys.modules["__main__"]).copy().items() if isinstance(value, type)]
        self = cls({}, {}, cells, classes)
        for env_id, spec in gym.registry.copy().items():
            spec = copy(spec)
            spec.entry_point, spec.vector_entry_point = map(
                self._capture_entry_point, (spec.entry_point, spec.vector_entry_point)
            )
            for wrapper in spec.additional_wrappers:
                self._capture_entry_point(wrapper.entry_point)
            try:
                self.specs[env_id] = pack(spec)
            except Exception as error:
                name = self._unused_name()
                self.main[name] = f"The registration of {env_id} cannot be sent to another process: {error}."
                self.specs[env_id] = pickle.dumps(type(spec)(env_id, f"__main__:{name}"))
        return self

    def _unused_name(self) -> str:
        names = (f"_entry_point_{number}" for number in itertools.count(len(self.main)))
        return next(name for name in names if name not in self.main and name not in _installed)

    def _capture_entry_point(self, entry_point: Any) -> Any:
        module, name = getattr(entry_point, "__module__", ""), getattr(entry_point, "__name__", "")
        if name and getattr(sys.modules.get(module), name, None) is entry_point:
            entry_point = f"{module}:{name}"  # So that a spec that a worker sends back is valid in the parent.
        if callable(entry_point):
            name, target = self._unused_name(), entry_point
        elif isinstance(entry_point, str) and entry_point.startswith("__main__:"):
            name = entry_point.removeprefix("__main__:")
            if name in _installed:  # A worker that starts workers of its own passes on what it was given.
                self.main[name] = _installed[name]
                return entry_point
            if (target := getattr(sys.modules["__main__"], name, None)) is None:
                return entry_point
        else:
            return entry_point
        try:
            self.main[name] = pack(target)
        except Exception as error:
            self.main[name] = f"The entry point {entry_point!r} cannot be sent to another process: {error}."
        return f"__main__:{name}"

    def install(self) -> None:
        linecache.cache.update(self.cells)
        vars(sys.modules["__main__"])["__getattr__"] = self._from_main
        # A package registers its ids again when it is imported here.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        # Ray reuses a worker process for successive tasks.
        _parent_classes.clear()
        _parent_classes.update(self.classes)
        _installed.clear()
        _installed.update(self.main)
        for env_id, packed in self.specs.items():
            # One id whose arguments cannot be loaded here must not stop the others.
            with suppress(Exception):
                gym.registry[env_id] = pickle.loads(packed)

    def _from_main(self, name: str) -> Any:
        if name not in self.main:
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        if isinstance(packed := self.main[name], str):
            raise UsageError(f"{packed} Open files, locks and connections in the env's __init__.")
        return pickle.loads(packed)


ParentState = tuple[MainSnapshot | None, list[str], list[str], bytes]


def capture_parent_state(main_snapshot: bool = True) -> ParentState:
    """The state that a worker copies from this process. The auth key is for `multiprocessing.Manager` proxies."""
    key = bytes(multiprocessing.current_process().authkey)
    return MainSnapshot.capture() if main_snapshot else None, list(sys.argv), list(sys.path), key


def restore_parent_state(parent_state: ParentState) -> None:
    main_snapshot, sys.argv[:], paths, multiprocessing.current_process().authkey = parent_state
    sys.path += [path for path in paths if path not in sys.path]
    if main_snapshot is not None:
        main_snapshot.install()


def _in_main(name: str) -> Any:
    return getattr(sys.modules["__main__"], name)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle drops the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


class _ResultPickler(_Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # Unpickling a class by value would replace the parent's methods with copies that cannot see its globals.
        if isinstance(obj, type) and obj.__module__ == "__main__" and obj.__qualname__ in _parent_classes:
            return _in_main, (obj.__qualname__,)
        return super().reducer_override(obj)


def pack(value: Any, pickler: type[_Pickler] = _Pickler) -> bytes:
    """Pickle a value, including by value any class or function that the other process could not import."""
    file = io.BytesIO()
    pickler(file).dump(value)
    return file.getvalue()


def pack_result(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        return pack(value, _ResultPickler)
