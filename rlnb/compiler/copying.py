"""Copying a result out of compiled memory. It runs at every step, so all that depends on the kind is done once."""

import ctypes
import struct
from collections.abc import Callable
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlnb.compiler.kinds import UNSET, Array, Constant, Kind, Maybe, Number, Reference, class_of
from rlnb.compiler.memory import Memory

Words = tuple[Any, ...]
DEEPEST = 6


def copier(memory: Memory, kind: Kind) -> Callable[[int], Any]:
    """A function from an address to a copy of the lists, dicts and arrays there. Other objects are shared."""
    read, convert = _reader(kind.layout), _converter(memory, kind, 0, 0)
    return lambda address: convert(read(address))


def _reader(layout: str) -> Callable[[int], Words]:
    unpack, block = struct.Struct(layout).unpack, ctypes.c_int64 * len(layout)
    return lambda address: unpack(block.from_address(address))


def _converter(memory: Memory, kind: Kind, start: int, depth: int) -> Callable[[Words], Any]:
    match kind:
        case Number(_, is_python):
            cls = class_of(kind)
            return itemgetter(start) if is_python and cls is not bool else lambda words: cls(words[start])
        case Constant(value):
            return lambda _: value
        case Maybe(item, absent):
            inner = _converter(memory, item, start + 1, depth)
            return lambda words: inner(words) if words[start] else absent
        case Array(dtype, ndim):

            def copy_array(words: Words) -> np.ndarray:
                shape, strides = words[start + 1 : start + 1 + ndim], words[start + 1 + ndim : start + 1 + 2 * ndim]
                interface = {"data": (words[start], True), "shape": shape, "strides": strides, "typestr": dtype.str}
                return np.array(SimpleNamespace(__array_interface__=interface))

            return copy_array
        case Reference(cls, contents) if cls is list and depth < DEEPEST:
            header, size = _reader("qqq"), 8 * len(contents.item.layout)
            read, convert = _reader(contents.item.layout), _converter(memory, contents.item, 0, depth + 1)

            def copy_list(words: Words) -> list[Any]:
                count, _, first = header(words[start])
                return [convert(read(first + size * index)) for index in range(count)]

            return copy_list
        case Reference(cls, contents) if cls is dict and not kind.has_items and depth < DEEPEST:
            read = _reader(contents.layout)
            fields = [
                (name, _converter(memory, field, contents.offset(name) // 8, depth + 1))
                for name, field in contents.fields.items()
                if field != Constant(UNSET)
            ]

            def copy_dict(words: Words) -> dict[str, Any]:
                own = read(words[start]) if fields else ()
                return {name: value for name, convert in fields if (value := convert(own)) is not UNSET}

            return copy_dict
    return lambda words: memory.value_of(kind, words[start:])
