"""Telling whether a variant, an env or a setting is what it was, in another process or after a restart.

The user's own code counts by what it does and by the values that it uses, but not by where it stands: a cell that is
run again, moved or commented is the same. Installed packages count by name.
"""

import dis
import hashlib
import os
import site
import sys
import sysconfig
from argparse import Namespace
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlnb.envs.monitor import Monitor
from rlnb.training.describe import env_name
from rlnb.vec.base import layers

_DEEPEST = 40
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Enum, os.PathLike, gym.Space)
_OF_NO_EFFECT = ("seed", "verbose", "tensorboard_log")
_NORMALIZER = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")
# What Python, pickle and `abc` put in a class.
_BOOKKEEPING = ("_abc_impl", "_is_protocol", "_declared", "_signature")


def fingerprint(value: Any) -> str:
    return _hashed(_summary(value, {}, 0))[:12]


def text_of(value: Any) -> str:
    """Short enough to show, and different for values that differ."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{key!r}: {text_of(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(text_of, value)) + "]"
    if isinstance(value, np.generic | int | float | str | None):
        return repr(value.item() if isinstance(value, np.generic) else value)
    name = getattr(value, "__name__", None)
    if name is not None and not _is_users(value):
        return name
    return f"{name or type(value).__name__} #{fingerprint(value)[:8]}"


def env_text(env: Any) -> str:
    spec = gym.registry.get(env) if isinstance(env, str) else None
    if spec is None:
        return env if isinstance(env, str) else text_of(env)
    maker: Any = spec.entry_point
    if isinstance(maker, str):
        module, _, name = maker.partition(":")
        maker = getattr(sys.modules.get(module), name, None) if _is_users_module(module) else None
    elif not _is_users(maker) and not isinstance(maker, partial):
        maker = None
    # A package keeps the meaning of its ids.
    return env if maker is None else f"{env} #{fingerprint([maker, spec.kwargs, spec.max_episode_steps])[:8]}"


def settings_of(model: Any) -> dict[str, str]:
    """What a newly built model is made of. Hyperparameters at their defaults are left out."""
    recipe, normalizer = model._env_recipe or {}, model.get_vec_normalize_env()
    found = {"algorithm": type(model), "policy": model.policy_class, "env": env_name(model), "n_envs": model.n_envs}
    found |= {name: value for name, value in model._changed_settings().items() if name not in _OF_NO_EFFECT}
    found |= {f"env_{name}": recipe[name] for name in ("arguments", "wrappers", "vec_wrappers") if recipe.get(name)}
    if own := [type(layer) for layer in env_layers(model.env) if _is_users(type(layer))]:
        found["env_classes"] = own
    if normalizer is not None:
        found["normalize"] = {name: getattr(normalizer, name) for name in _NORMALIZER}
    return {name: text_of(value) for name, value in found.items()}


def env_layers(env: Any) -> list[Any]:
    """From the outside in, down to the core of the first env where that is in this process."""
    found = list(layers(env)) if env is not None else [None]
    single = getattr(found[-1], "envs", [None])[0]
    while single is not None:
        found.append(single)
        single = single.env if isinstance(single, gym.Wrapper) else None
    return found


def scores_changed_rewards(env: Any) -> bool:
    """Whether the monitor that the scores come from is outside a wrapper that changes rewards."""
    chain = env_layers(env)
    inside = chain[next((i for i, layer in enumerate(chain) if isinstance(layer, Monitor)), 0) :]
    return any(isinstance(layer, gym.RewardWrapper | gym.wrappers.NormalizeReward) for layer in inside)


def differences(then: dict[str, Any], now: dict[str, Any]) -> str:
    """Such as "gamma: 0.9 then, 0.98 now". Empty if there are none."""
    changed = [name for name in then | now if then.get(name) != now.get(name)]
    text = "; ".join(f"{k}: {then.get(k, 'the default')} then, {now.get(k, 'the default')} now" for k in changed)
    return text + " (the number after # stands for the code and the values that it uses)" * (" #" in text)


@cache
def _installed_places() -> tuple[str, ...]:
    own = os.path.dirname(os.path.dirname(__file__))
    places = [own, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(place, "") for place in places)


def _is_users_module(name: str) -> bool:
    if name == "__main__":
        return True
    if name not in sys.modules:
        return False
    file = vars(sys.modules[name]).get("__file__")
    return file is not None and not file.startswith(_installed_places())


def _is_users(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return _is_users_module(value.__name__)
    module = getattr(value, "__module__", None)
    # Code that was given to `exec` may name a module that does not exist.
    return module not in sys.modules or _is_users_module(module)


def _hashed(content: str | bytes) -> str:
    return hashlib.sha256(content.encode(errors="replace") if isinstance(content, str) else content).hexdigest()


def _summary(value: Any, known: dict[int, tuple[Any, str]], depth: int) -> str:
    """`known` has those met so far, so that none is read twice. It holds on to them, or their ids could be reused."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in known or depth > _DEEPEST:
        return known.get(id(value), (None, "..."))[1]
    known[id(value)] = value, "..."
    if hasattr(type(value), "__array__"):  # Tensors and tables too.
        array = np.asarray(value.detach().cpu().double() if isinstance(value, torch.Tensor) else value)
        content = _summary(array.tolist(), known, depth + 1) if array.dtype.hasobject else _hashed(array.tobytes())
        parts = [f"{array.dtype}{array.shape}", content]
    elif isinstance(value, set | frozenset):
        parts = sorted(_summary(item, known, depth + 1) for item in value)
    else:
        parts = [_summary(member, known, depth + 1) for member in _members(value)]
    known[id(value)] = value, _hashed("\0".join([type(value).__name__, *parts]))
    return known[id(value)][1]


def _members(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, CodeType):
        return _instructions(value)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod | property | cached_property):
        return [getattr(value, name, None) for name in ("__func__", "fget", "fset", "func")]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, FunctionType):
        # What a package's function has closed over may be the user's choice, as in a schedule.
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        if not _is_users(value):
            return value.__qualname__, [cell for cell in cells if isinstance(cell, _PLAIN)]
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, _globals_of(value)
    if isinstance(value, type):
        if not _is_users(value):
            return [value.__name__]
        body = {
            name: member
            for name, member in sorted(vars(value).items())
            if name not in _BOOKKEEPING and (not name.startswith("__") or isinstance(member, FunctionType))
        }
        return value.__name__, value.__bases__, body
    if hasattr(value, "_stateful_parts"):  # A model, such as one to start from.
        return [value.policy.state_dict()]
    attributes = dict(sorted(getattr(value, "__dict__", {}).items()))
    is_data = is_dataclass(value) or isinstance(value, Namespace | SimpleNamespace | torch.nn.Module)
    if not (is_data or _is_users(type(value)) or type(value).__module__.startswith("rlnb.")):
        # A logger or a client leads to the whole process, which is never the same twice.
        attributes = {k: each for k, each in attributes.items() if isinstance(each, _PLAIN) or k == "__wrapped__"}
    return type(value), getattr(value, "__name__", None), attributes


def _instructions(code: CodeType) -> list[Any]:
    """Not the bytes, which differ with the docstring, and with whether the same cell has an import."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in ("NOP", "PUSH_NULL", "EXTENDED_ARG")]
    offsets, found = [each.offset for each in kept], list[Any]()
    for each in kept:
        argument = bisect_left(offsets, each.argval) if each.opcode in dis.hasjrel else each.argval
        # Python 3.11's `dis` does not look up the names of keyword arguments.
        found += (
            each.opname.replace("METHOD", "ATTR"),
            code.co_consts[each.arg or 0] if each.opname == "KW_NAMES" else argument,
        )
    return found


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _instructions_within(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions_within(constant)


def _globals_of(function: FunctionType) -> dict[str, Any]:
    """The globals that it reads, and what it may take from the user's own modules among them."""
    used = [each for each in _instructions_within(function.__code__) if each.opcode in dis.hasname]
    read = {each.argval for each in used if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    found = {name: function.__globals__[name] for name in sorted(read & function.__globals__.keys())}
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and _is_users(module):
            wanted = sorted({each.argval for each in used} & vars(module).keys())
            found |= {f"{name}.{attribute}": vars(module)[attribute] for attribute in wanted}
    return found
