"""Checking hundreds of guards in a fraction of a microsecond, by noticing that nothing they read has changed.

CPython keeps a version number in each dict, and an object's class and a cell's value are single words in it. A
kernel compares those words with what they were, and only after a change do the guards themselves run. The layout is
private to CPython, so it is tested first. Where the test fails, as from Python 3.13 on, the guards always run.
"""

import ctypes
import types
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rlnb.engines.recording.guards import Guards

_WORD = 8
_DICT_VERSION = 3 * _WORD


def _word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _address_to_watch(thing: Any) -> int | None:
    if isinstance(thing, dict):
        return id(thing) + _DICT_VERSION
    if isinstance(thing, types.CellType | types.FunctionType):
        held = thing.cell_contents if isinstance(thing, types.CellType) else thing.__code__
        words = range(id(thing) + 2 * _WORD, id(thing) + type(thing).__basicsize__, _WORD)
        return next((address for address in words if _word_at(address) == id(held)), None)
    return None if thing is None else id(thing) + _WORD  # Its class.


@cache
def can_watch() -> bool:
    if ctypes.sizeof(ctypes.c_void_p) != _WORD:
        return False
    instance = type("Plain", (), {})()
    instance.value = 0
    attributes, versions = vars(instance), set()
    for value in range(1, 101):  # Often enough for Python to specialise the bytecode.
        instance.value = value
        versions.add(_word_at(id(attributes) + _DICT_VERSION))
        attributes["value"] = -value
        versions.add(_word_at(id(attributes) + _DICT_VERSION))
    return len(versions) == 200 and _word_at(id(instance) + _WORD) == id(type(instance))


class Watch:
    def __init__(self, guards: Guards) -> None:
        addresses = {key: _address_to_watch(each.depends_on) for key, each in guards.conditions.items()}
        self._guards = guards
        self._watched = [guards.conditions[key] for key, address in addresses.items() if address is not None]
        self._others = [guards.conditions[key] for key, address in addresses.items() if address is None]
        distinct = sorted(set(addresses.values()) - {None})  # type: ignore[type-var]
        self._table = np.array([len(distinct), *(word for address in distinct for word in (address, 0))], np.int64)
        self._hold: Any = None
        # Whether the watched conditions held when the words were last as they are now.
        self.held = False
        self.words_match: Any = self._before_compiling

    def _before_compiling(self, address: int) -> int:
        interpreter = import_module("rlnb.engines.fused.kernels.interpreter")
        if interpreter.compiled.cache_info().currsize:
            self.words_match = interpreter.compiled().words_match
            self.words_match(address)
        return 0

    def check(self) -> bool:
        self._hold = self._hold or self._guards.function_of(self._watched)
        self.held = False  # In case of an interrupt.
        self.held = self._hold()
        return self.held

    def source(self) -> str:
        watch = self._guards.name(self)
        watched = f"({watch}.held if {watch}.words_match({self._table.ctypes.data}) else {watch}.check())"
        return " and ".join([watched, *(each.source for each in self._others)])
