"""Digests of an env's public attributes, which show whether it was configured after it was made.

A checkpoint holds these and not the values, which may be large or secret.
"""

import dis
import json
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

_SCALARS = (bool, int, float, str, np.number, np.bool_)
_LARGEST = 10_000


def digests(env: Any, scalars_only: bool = False) -> dict[str, int]:
    """By name, for each attribute that is plain data and is not part of an episode's state."""
    ignored, found = _state_names(type(env)) | {"metadata", "render_mode"}, {}  # type: ignore[arg-type]
    # Not vars(env): once Python has built an object's __dict__, every later attribute look-up on it is slower.
    for name in dir(env):
        if name[0] != "_" and name not in ignored and not hasattr(getattr(type(env), name, None), "__get__"):
            value = getattr(env, name, None)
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
def _state_names(cls: type) -> frozenset[str]:
    """The attributes that are assigned in `reset`, `step` and `render`, or in the methods that those call."""
    assigned, seen, pending = set(), set(), ["reset", "step", "render"]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            for base in cls.__mro__:
                if (code := getattr(vars(base).get(name), "__code__", None)) is not None:
                    assigned |= {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"}
                    pending += code.co_names
    return frozenset(assigned)
