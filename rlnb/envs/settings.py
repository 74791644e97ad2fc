"""Digests of an env's public attributes, which show whether it was configured after it was made.

A checkpoint holds these and not the values, which may be large or secret.
"""

import dis
import inspect
import json
import zlib
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_SCALARS = (bool, int, float, str, np.number, np.bool_)
_LARGEST = 10_000


def digests(env: Any, scalars_only: bool = False) -> dict[str, int]:
    """By name, for each attribute that is plain data and is not part of an episode's state."""
    found = {}
    # Not vars(env): once Python has built an object's __dict__, every later attribute look-up on it is slower.
    for name in _setting_names(type(env)):  # type: ignore[arg-type]
        with suppress(AttributeError):
            value = object.__getattribute__(env, name)
            if (isinstance(value, _SCALARS) or not scalars_only) and (digest := _digest(value)) is not None:
                found[name] = digest
    return found


def _digest(value: Any) -> int | None:
    if value is None or (isinstance(value, list | tuple | dict) and len(value) > _LARGEST):
        return None
    with suppress(TypeError, ValueError, RecursionError):
        return zlib.crc32(json.dumps(value, default=_plain).encode())
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.size <= _LARGEST:
        return value.tolist()
    raise TypeError


@lru_cache(maxsize=64)
def _setting_names(cls: type) -> list[str]:
    """The public names in the class's code, without those that `reset`, `step`, `render` or their helpers assign."""
    methods: dict[str, list[CodeType]] = {}
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if isinstance(function := getattr(member, "fget", member), FunctionType):
                methods.setdefault(name, []).extend(_with_nested(inspect.unwrap(function).__code__))
    names = {name for codes in methods.values() for code in codes for name in code.co_names}
    pending = ["reset", "step", "render"]
    while pending:
        for code in methods.pop(pending.pop(), ()):
            names -= {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"}
            pending += code.co_names
    names -= {"metadata", "render_mode"}
    return sorted(name for name in names if name[0] != "_" and not hasattr(getattr(cls, name, None), "__get__"))


def _with_nested(code: CodeType) -> list[CodeType]:
    return [code, *(each for part in code.co_consts if isinstance(part, CodeType) for each in _with_nested(part))]
