"""Checking compiled code against Python, on copies of an env that take the same random actions."""

import copy
import io
from collections import deque
from collections.abc import Callable
from contextlib import redirect_stdout
from traceback import extract_tb
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.compiler.inference import is_reference, read_field
from rlnb.compiler.kinds import UNSET, Kind, Maybe, Reference, Tuple
from rlnb.compiler.memory import is_frozen
from rlnb.compiler.program import Compiled, Program
from rlnb.compiler.source import Line, Refusal
from rlnb.envs.monitor import Monitor
from rlnb.vec.compiled.stepper import Stepper

# Both start each stretch from the same state, so that rounding has no time to grow.
STRETCHES, STEPS = 8, 30
_OUTCOMES = {
    "observations": "observation",
    "rewards": "reward",
    "dones": "end of the episode",
    "truncations": "truncation",
    "last_observations": "episode's last observation",
}
_DETAILS = {"infos": "info", "reset_infos": "info of reset()"}


def _clone(kind: Kind, value: Any, made: dict[int, Any]) -> Any:
    """A copy of all that the code can change. The rest, such as a window, is shared."""
    while isinstance(kind, Maybe):
        kind = kind.item
    if id(value) in made:
        return made[id(value)]
    if isinstance(value, np.ndarray | np.random.Generator):
        return made.setdefault(id(value), copy.deepcopy(value))
    if isinstance(kind, Tuple) and isinstance(value, tuple):
        return tuple.__new__(type(value), [_clone(*pair, made) for pair in zip(kind.items, value, strict=True)])
    if not isinstance(kind, Reference) or not is_reference(value) or is_frozen(kind):
        return copy.copy(value) if isinstance(value, list) and not isinstance(kind, Reference) else value
    fields = kind.contents.fields
    if kind.has_items:
        items = [_clone(kind.contents.item, each, made) for each in (value.items() if kind.cls is dict else value)]
        return made.setdefault(id(value), deque(items, value.maxlen) if kind.cls is deque else type(value)(items))
    if isinstance(value, MethodType):
        return (
            MethodType(value.__func__, _clone(fields.get("__self__", kind), value.__self__, made)) if fields else value
        )
    if isinstance(value, FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        closure = [CellType(_clone(fields[n], c.cell_contents, made)) if n in fields else c for n, c in cells]
        twin = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, tuple(closure))
        twin.__kwdefaults__ = value.__kwdefaults__
        return twin
    made[id(value)] = new = kind.cls.__new__(kind.cls)
    getattr(new, "__dict__", {}).update(getattr(value, "__dict__", {}))
    for name, field in fields.items():
        if (found := read_field(value, name)) is not UNSET:
            (dict.__setitem__ if kind.cls is dict else object.__setattr__)(new, name, _clone(field, found, made))
    return new


def _agree(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_agree(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple | deque) and isinstance(b, list | tuple | deque):
        return len(a) == len(b) and all(map(_agree, a, b))
    x, y = np.asarray(a), np.asarray(b)
    if x.dtype.kind not in "biuf" or y.dtype.kind not in "biuf":
        return bool(np.all(a == b))
    return x.shape == y.shape and (x.tobytes() == y.tobytes() or np.allclose(x, y, 1e-3, 1e-5, equal_nan=True))


def _outcome(call: Callable[[], None]) -> Exception | None:
    try:
        call()
    except Exception as error:
        return error
    return None


def check(program: Program, monitor: Monitor) -> None:
    """Raises a Refusal at the first difference. The env itself is not moved."""
    python, space = Stepper([monitor]), copy.deepcopy(monitor.action_space)
    space.seed(0)
    with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        for stretch in range(STRETCHES):
            python, twin = (_clone(program.kind, python, {}) for _ in range(2))
            compiled = Compiled(twin, twin.methods, "")
            compiled.use(program)
            for step in range(STEPS):
                python.forces_end[0] = twin.forces_end[0] = (stretch, step) == (0, 2)
                if not _take_step(python, compiled, space):
                    if _outcome(python.monitors[0].env.reset) is not None:
                        return
                    break


def _take_step(python: Stepper, compiled: Compiled, space: spaces.Space) -> bool:
    """False if the env raised, as it may for a random action."""
    legal = None
    if "find_masks" in python.methods:
        if not _both(python, compiled, "find_masks"):
            return False
        _require_same("action mask", python.masks, compiled.read("masks"))
        if isinstance(space, spaces.Discrete) and np.size(python.masks[0]) == space.n:
            legal = np.ravel(python.masks[0]).astype(bool).astype(np.int8)
    python.actions[0] = compiled.instance.actions[0] = space.sample(legal)
    if not _both(python, compiled, "step"):
        return False
    for name, words in _OUTCOMES.items():
        _require_same(words, getattr(python, name), getattr(compiled.instance, name))
    for name, words in _DETAILS.items():
        if name == "infos" or python.dones[0]:
            _require_same(words, getattr(python, name), compiled.read(name))
    return True


def _both(python: Stepper, compiled: Compiled, method: str) -> bool:
    if not compiled.is_ready():
        compiled.push()
    theirs, ours = _outcome(getattr(python, method)), _outcome(lambda: compiled.call(method))
    if ours is not None and theirs is None:
        refusal, place = Refusal(f"Only compiled code raises {ours!r:.300}"), extract_tb(ours.__traceback__)[-1]
        refusal.lines = (Line(place.filename, place.lineno or 0, place.name),)
        raise refusal
    if ours is None and theirs is not None:
        _require_same("outcome", repr(theirs), "no error")
    return theirs is None


def _require_same(what: str, python: Any, compiled: Any) -> None:
    if not _agree(python, compiled):
        raise Refusal(
            f"From the same state and action, the {what} is {python!r:.300} in Python and {compiled!r:.300} in "
            "compiled code. Keep all that changes in the env's own attributes, each with one type and dtype, and if "
            "its file has changed since it was imported, reload it"
        )
