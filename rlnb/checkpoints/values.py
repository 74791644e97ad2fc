"""Serialization of tensors, schedules, action noise and classes. Each becomes a dict whose "@" entry names its kind."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlnb.errors import UsageError, notice
from rlnb.nets.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from rlnb.schedules import FloatSchedule, LinearSchedule, TableSchedule

TABLE_POINTS = 1001
# Classes from these packages are found by their name alone, so that moving one between modules breaks no file.
_FOUND_BY_NAME = ("rlnb", "torch")
_NOISES = {cls.__name__: cls for cls in (NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise)}


def pack(value: Any, where: str) -> Any:
    """Convert a value to plain data. `where` names the value in messages."""
    if isinstance(value, torch.Tensor):
        return {"@": "tensor", "array": value.detach().cpu().numpy()}
    if isinstance(value, dict):
        return {key: pack(item, f"{where}[{key!r}]") for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [pack(item, where) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, type):
        package = value.__module__.partition(".")[0]
        return {
            "@": "class",
            "module": package if package in _FOUND_BY_NAME else value.__module__,
            "name": value.__qualname__,
        }
    is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU"
    if value is None or is_array or isinstance(value, bool | int | float | str | spaces.Space):
        return value
    # Failing here would lose the weights, which are worth more than one argument.
    notice(f"{where} is {value!r}, which a checkpoint cannot hold. To load this file, give it again in custom_objects.")
    return {"@": "omitted", "repr": repr(value)}


def pack_setting(value: Any, name: str) -> Any:
    """Like `pack`, but a function is taken to be a schedule."""
    if type(value) in _NOISES.values():
        return {
            "@": "noise",
            "kind": type(value).__name__,
            "arguments": {k: pack_setting(v, name) for k, v in value._arguments().items()},
        }
    if isinstance(value, FloatSchedule):
        value = value.value_schedule
    if type(value) is LinearSchedule:
        return {"@": "linear", "start": value.start, "end": value.end, "end_fraction": value.end_fraction}
    if callable(value) and not isinstance(value, type | float | ActionNoise):
        table = value if isinstance(value, TableSchedule) else _tabulated(value)
        if len(table.values):
            return {"@": "table", "progress": table.progress, "values": table.values}
    return pack(value, name)


def _tabulated(schedule: Any) -> TableSchedule:
    points = []
    for progress in np.linspace(0.0, 1.0, TABLE_POINTS).tolist():
        try:
            value = float(schedule(progress))
        except Exception:  # A schedule may be undefined at a point, as log is at 0. Interpolation fills the gap.
            continue
        if math.isfinite(value):
            points.append((progress, value))
    progresses, values = np.array(points).reshape(-1, 2).T
    return TableSchedule(progresses, values)


def unpack(value: Any, where: str, bases: dict[str, type], classes: dict[str, Any], key: Any = None) -> Any:
    """The inverse of `pack`. `bases` gives the required base class for each key, and `classes` are `custom_objects`."""
    match value:
        case {"@": "tensor", "array": array}:
            return torch.from_numpy(array)
        case {"@": "linear", "start": start, "end": end, "end_fraction": end_fraction}:
            return LinearSchedule(start, end, end_fraction)
        case {"@": "table", "progress": progress, "values": values}:
            return TableSchedule(progress, values)
        case {"@": "noise", "kind": kind, "arguments": arguments}:
            return _NOISES[kind](**unpack(arguments, where, bases, classes))
        case {"@": "class", "module": module, "name": name}:
            return find_class(module, name, bases.get(key, torch.nn.Module), classes)
        case {"@": "omitted", "repr": text}:
            raise UsageError(f"{where} held {text}, which was not stored. Pass custom_objects={{{where!r}: ...}}.")
        case dict():
            return {k: unpack(item, where, bases, classes, k) for k, item in value.items()}
        case list() | tuple():
            return type(value)(unpack(item, where, bases, classes, key) for item in value)
    return value


def class_names(value: Any) -> Iterator[str]:
    """The names under which `custom_objects` may supply the classes in a packed value."""
    if isinstance(value, dict) and value.get("@") == "class":
        yield value["name"].rpartition(".")[2]
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from class_names(item)


def find_class(module: str, name: str, base: type, classes: dict[str, Any]) -> Any:
    """A subclass of `base` that already exists in this process. A file can never cause an import."""
    short_name = name.rpartition(".")[2]
    if short_name in classes:
        return classes[short_name]
    current = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if isinstance(current, type) and issubclass(current, base):
        return current
    for candidate in _class_and_subclasses(base):
        home = candidate.__module__.partition(".")[0] if module in _FOUND_BY_NAME else candidate.__module__
        if (home, candidate.__qualname__) == (module, name):
            return candidate
    # A class that was saved from a script's __main__ has another module name once that script is imported.
    same_name = (
        {each for each in _class_and_subclasses(base) if each.__qualname__ == name} if module == "__main__" else set()
    )
    if len(same_name) == 1:
        return same_name.pop()
    raise UsageError(
        f"The checkpoint needs the class {short_name} from {module}, a kind of {base.__name__}. Define or import it "
        f"before loading, or pass custom_objects={{{short_name!r}: YourClass}}."
    )


def _class_and_subclasses(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in reversed(subclasses):
        yield from _class_and_subclasses(subclass)
