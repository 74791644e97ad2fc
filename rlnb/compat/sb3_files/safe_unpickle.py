"""Reading a pickle without running it.

Every class or function that the pickle names becomes a `Record`, which only stores how it was called. Nothing is
imported or called. `rebuild_allowed` then rebuilds the few types on its allow-list: arrays, containers and spaces.
"""

import io
import pickle
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.compat.sb3_files.pickle_limits import check_opcodes, check_unfolded


class Record:
    """What a pickle asked for: `module.name(*args)`, then given `state`, `items` and `elements`."""

    module = name = ""
    made: list["Record"]
    args: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]
    elements: list[Any]

    def __new__(cls, *args: Any, **_: Any) -> "Record":
        record = super().__new__(cls)
        record.args, record.state, record.items, record.elements = args, None, {}, []
        cls.made.append(record)
        return record

    def __call__(self, *args: Any) -> "Record":
        return type(self)(*args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, elements: Any) -> None:
        self.elements += elements

    def __repr__(self) -> str:
        return f"<{self.module}.{self.name}>"


class _Reader(pickle.Unpickler):
    made: list[Record]
    classes: dict[tuple[str, str], type[Record]]

    def find_class(self, module: str, name: str) -> type[Record]:
        if (module, name) not in self.classes:
            self.classes[module, name] = type("Named", (Record,), {"module": module, "name": name, "made": self.made})
        return self.classes[module, name]


def unpickle(data: bytes) -> Any:
    """Returns built-in values unchanged, a `Record` for any other object, and a `Record` subclass for any class."""
    reader = _Reader(io.BytesIO(data), encoding="latin1")
    reader.made, reader.classes = [], {}
    try:
        check_opcodes(data)
        check_unfolded(value := reader.load(), len(data), _parts)
        return value
    except Exception as error:  # Parsing damaged bytes can raise almost any exception.
        raise ValueError(f"its pickle cannot be read: {error}") from None


def _parts(value: Any) -> tuple[Any, ...]:
    return (value.args, value.state, value.items, value.elements) if isinstance(value, Record) else ()


def rebuild_allowed(value: Any) -> Any:
    """`value` with the records on the allow-list rebuilt. Other records stay as they are."""
    if isinstance(value, dict):
        return {key: rebuild_allowed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(rebuild_allowed, value))
    if not isinstance(value, Record):
        return value
    package = value.module.partition(".")[0]
    if package == "numpy":
        return _numpy(value)
    if package in ("gym", "gymnasium"):
        return _space(value)
    match value.module, value.name:
        case "collections", "OrderedDict":
            return rebuild_allowed(dict(*value.args) | value.items)
        case "collections", "deque":
            return rebuild_allowed(list(*value.args[:1]) + value.elements)
        case "_codecs", "encode":
            return value.args[0].encode("latin1")
    return value


def _numpy(record: Record) -> Any:
    match record.name, rebuild_allowed(record.args), rebuild_allowed(record.state):
        case "dtype", (str(code), *_), (_, str(order), *_) if code[0] in "biuf":
            return np.dtype(order + code)
        case "scalar", (np.dtype() as dtype, data), _:
            return np.frombuffer(data, dtype)[0].item()
        case "_reconstruct", _, (_, shape, np.dtype() as dtype, fortran, data):
            return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C").copy()
        case "_frombuffer", (data, np.dtype() as dtype, shape, order, *_), _:
            return np.frombuffer(data, dtype).reshape(shape, order=order).copy()
    return record


def _space(record: Record) -> Any:
    fields = record.state if isinstance(record.state, dict) else {}
    fields = rebuild_allowed({name: value for name, value in fields.items() if "random" not in name})
    match record.name, fields:
        case "Box", {"low": low, "high": high, "dtype": dtype}:
            return spaces.Box(np.asarray(low, dtype), np.asarray(high, dtype), dtype=dtype)
        case "Discrete", {"n": n}:
            return spaces.Discrete(n, start=fields.get("start", 0))  # Old spaces have no start.
        case "MultiDiscrete", {"nvec": nvec}:
            return spaces.MultiDiscrete(nvec, fields.get("dtype", np.int64), start=fields.get("start"))
        case "MultiBinary", {"n": n}:
            return spaces.MultiBinary(n)
        case "Dict", {"spaces": parts}:
            return spaces.Dict(list(parts.items()))
        case "Tuple", {"spaces": parts}:
            return spaces.Tuple(parts)
    return record
