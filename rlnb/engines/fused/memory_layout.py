"""Which words of memory change when a Python object or a tensor does.

These layouts are private to CPython and torch, so each is found or confirmed by an experiment on a scratch object.
Where that fails, as for dicts from Python 3.13 on, nothing is watched and the guard itself runs every time.
"""

import ctypes
import types
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from rlnb.engines import torch_internals
from rlnb.engines.recording.guards import TensorPart

_WORD = 8
_CLASS, _DICT_VERSION, _FIRST_FIELD = _WORD, 3 * _WORD, 2 * _WORD


def _word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _words(start: int, size: int) -> dict[int, int]:
    """By offset, without the reference counts at the start."""
    return {offset: _word_at(start + offset) for offset in range(_FIRST_FIELD, size, _WORD)}


def _offset_of(value: int, start: int, size: int) -> int:
    return min(offset for offset, word in _words(start, size).items() if word == value)


def _changed_by(change: Callable[[], Any], start: int, size: int) -> list[int]:
    before = _words(start, size)
    change()
    if not (offsets := [offset for offset, word in _words(start, size).items() if word != before[offset]]):
        raise ValueError("no word has changed")
    return offsets


@cache
def _dicts_have_versions() -> bool:
    instance = type("Plain", (), {})()
    instance.value = 0
    attributes, versions = vars(instance), set()
    for value in range(1, 101):  # Often enough for Python to specialise the bytecode.
        instance.value = value
        versions.add(_word_at(id(attributes) + _DICT_VERSION))
        attributes["value"] = -value
        versions.add(_word_at(id(attributes) + _DICT_VERSION))
    return len(versions) == 200


@cache
def _tensor_layout() -> Callable[[TensorPart], list[int]] | None:
    addresses, size = torch_internals.addresses_of, torch_internals.LEAST_SIZES
    probe = torch.zeros(4000, device="cpu")[3217:].detach()
    own, storage = addresses(probe)
    try:
        place = [_offset_of(storage, own, size["tensor"]), _offset_of(3217, own, size["tensor"])]
        # The number of dimensions, and after it room for the sizes and the strides of a few.
        grid = torch.empty_strided((11, 13, 17), (1009, 53, 1), device="cpu")
        ndim, sizes, strides = (_offset_of(each, addresses(grid)[0], size["tensor"]) for each in (3, 11, 1009))
        data = _offset_of(probe.untyped_storage().data_ptr(), storage, size["storage"])
        # A tensor gets its autograd record when it first needs one.
        (meta,) = (o for o in _changed_by(probe.requires_grad_, own, size["tensor"]) if o < place[0] + 2 * _WORD)
        record = _word_at(own + meta)
        flags = _changed_by(lambda: probe.requires_grad_(False), record, size["autograd"])
        grad = _changed_by(
            lambda: setattr(probe.requires_grad_(), "grad", torch.zeros_like(probe)), record, size["autograd"]
        )
        hooks = [
            offset
            for register in (probe.register_hook, probe.register_post_accumulate_grad_hook)
            for offset in _changed_by(lambda: register(print), id(probe), torch.Tensor.__mro__[1].__basicsize__)  # noqa: B023
        ]
    except (ValueError, AttributeError):
        return None

    def words_of(part: TensorPart) -> list[int]:
        own, storage = addresses(part.tensor)
        if not part.is_autograd:
            if (extent := _WORD * part.tensor.ndim) > strides - sizes:
                return []
            shape = [ndim, *range(sizes, sizes + extent, _WORD), *range(strides, strides + extent, _WORD)]
            return [*(own + offset for offset in place + shape), storage + data]
        inside = [record + offset for offset in flags + grad] if (record := _word_at(own + meta)) else []
        words = [own + meta, *inside, *(id(part.tensor) + offset for offset in hooks)]
        # A hook that has been removed leaves an empty dict, which the next one goes into.
        return [] if torch_internals.has_had_hooks(part.tensor) else words

    return words_of


def words_to_watch(thing: Any) -> list[int]:
    """The addresses of words that change whenever a guard's `depends_on` does. Empty if none are known."""
    if thing is None or ctypes.sizeof(ctypes.c_void_p) != _WORD:
        return []
    if type(thing) is TensorPart:
        return [] if (words_of := _tensor_layout()) is None else words_of(thing)
    if isinstance(thing, dict):
        return [id(thing) + _DICT_VERSION] if _dicts_have_versions() else []
    if isinstance(thing, list):  # Its length and its items. If they move, so does the pointer to them.
        items = _word_at(id(thing) + 3 * _WORD) if _word_at(id(thing) + 2 * _WORD) == len(thing) else 0
        places = [items + _WORD * index for index in range(len(thing))]
        is_confirmed = (items or not thing) and list(map(_word_at, places)) == list(map(id, thing))
        return [id(thing) + 2 * _WORD, id(thing) + 3 * _WORD, *places] if is_confirmed else []
    if isinstance(thing, types.CellType | types.FunctionType):
        held = thing.cell_contents if isinstance(thing, types.CellType) else thing.__code__
        return [id(thing) + o for o, word in _words(id(thing), type(thing).__basicsize__).items() if word == id(held)]
    return [id(thing) + _CLASS] if _word_at(id(thing) + _CLASS) == id(type(thing)) else []
