"""Strings, bytes and enum members as numbers, which are equal where those are.

The low two bits of a number say how to read the rest: as a character, a byte, an integer's text, or a table's row.
"""

import re
import threading
from enum import Enum

import numpy as np

ROW, INTEGER_TEXT, CHARACTER, BYTE = range(4)
Symbol = str | bytes | Enum


class Symbols:
    def __init__(self) -> None:
        self._numbers: dict[Symbol, int] = {}
        self._symbols: list[Symbol] = []
        self._characters: list[np.ndarray] = []
        self._lock = threading.Lock()
        self.number("")  # So that 0 is the one that is false.

    def number(self, symbol: Symbol) -> int:
        if not isinstance(symbol, Enum) and len(symbol) == 1:
            return 4 * ord(symbol) + (CHARACTER if isinstance(symbol, str) else BYTE)
        if isinstance(symbol, str) and re.fullmatch(r"-?[1-9][0-9]{0,17}", symbol):
            return 4 * int(symbol) + INTEGER_TEXT
        with self._lock:
            if symbol not in self._numbers:
                self._numbers[symbol] = 4 * len(self._symbols)
                self._symbols.append(symbol)
                text = symbol if isinstance(symbol, str) else ""
                self._characters.append(np.array([len(text), *(4 * ord(each) + CHARACTER for each in text)], np.int64))
            return self._numbers[symbol]

    def symbol(self, number: int) -> Symbol:
        rest, tag = divmod(number, 4)
        if tag == ROW:
            return self._symbols[rest]
        return str(rest) if tag == INTEGER_TEXT else chr(rest) if tag == CHARACTER else bytes([rest])

    def table(self) -> np.ndarray:
        """For each row, the address of its length and its characters."""
        with self._lock:
            return np.array([each.ctypes.data for each in self._characters], np.int64)
