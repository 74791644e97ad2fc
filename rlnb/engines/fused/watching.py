"""Checking hundreds of guards in a microsecond, by noticing that nothing they read has changed.

A kernel compares some words of memory, such as each dict's version number, with what they were. Only after a change
do the guards themselves run. Words that a pointer leads to come after that pointer, and the kernel stops at the first
change, so it never reads memory that has been freed.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from rlnb.engines.fused.kernels.encoding import FIRST_CHANGE, READ_AGAIN
from rlnb.engines.fused.memory_layout import words_to_watch
from rlnb.engines.recording.guards import Guards, TensorPart


class Watch:
    def __init__(self, guards: Guards) -> None:
        watched = {key: each for key, each in guards.conditions.items() if words_to_watch(each.depends_on)}
        self._guards, self._watched = guards, list(watched.values())
        self._others = [each for key, each in guards.conditions.items() if key not in watched]
        things = list({id(each.depends_on): each.depends_on for each in self._watched}.values())
        # The words of a tensor or a list can move while its guards still hold.
        self._movable = [each for each in things if isinstance(each, TensorPart | list)]
        self._fixed = [
            word for each in things if not isinstance(each, TensorPart | list) for word in words_to_watch(each)
        ]
        self._hold: Callable[[], bool] | None = None
        self._table, self._movable_words = np.zeros(2, np.int64), 0
        # Nothing is known until the guards have held once, and `bool(0)` says so.
        self.address = 0
        self.is_unchanged: Callable[[int], Any] = bool

    def check(self) -> bool:
        """Run the guards, and if they hold, note the words as they are."""
        self._hold = self._hold or self._guards.function_of(self._watched)
        if not self._hold():
            return False
        interpreter = import_module("rlnb.engines.fused.kernels.interpreter")
        # Where only a dict has changed, which is usual, the table still lists the right words.
        is_listed = self.address and self._table[FIRST_CHANGE] >= self._movable_words
        if interpreter.compiled.cache_info().currsize and (is_listed or self._list_words()):
            self._table[FIRST_CHANGE] = READ_AGAIN
            interpreter.compiled().words_match(self._table.ctypes.data)
            self.is_unchanged, self.address = interpreter.compiled().words_match, self._table.ctypes.data
        return True

    def _list_words(self) -> bool:
        self.is_unchanged, self.address, movable = bool, 0, [words_to_watch(each) for each in self._movable]
        addresses = list(dict.fromkeys(word for words in movable for word in words))
        self._movable_words, addresses = len(addresses), addresses + self._fixed
        self._table = np.array([len(addresses), 0, *(word for each in addresses for word in (each, 0))], np.int64)
        return all(movable)

    def source(self) -> str:
        watch = self._guards.name(self)
        watched = f"({watch}.is_unchanged({watch}.address) or {watch}.check())"
        return " and ".join([watched, *(each.source for each in self._others)])
