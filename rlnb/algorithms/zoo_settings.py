"""Turning an entry of the RL Baselines3 Zoo into the settings of a preset."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlnb.compat.zoo_files import CannotHonour, entries_for, number, parsed
from rlnb.envs.wrappers import TimeFeatureWrapper
from rlnb.errors import UsageError
from rlnb.nets.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from rlnb.schedules import LinearSchedule
from rlnb.vec.recipe import WRAPPERS
from rlnb.vec.wrappers.monitor import VecMonitor
from rlnb.vec.wrappers.observations import VecExtractDictObs, VecFrameStack

_ENV_WRAPPERS = WRAPPERS | {"TimeFeatureWrapper": TimeFeatureWrapper, "TimeLimit": gym.wrappers.TimeLimit}
_VEC_WRAPPERS = {cls.__name__: cls for cls in (VecExtractDictObs, VecFrameStack, VecMonitor)}
# A wrapper of the same name from any other package may do something else.
_PACKAGES = ("stable_baselines3", "sb3_contrib", "gymnasium", "gym", "rl_zoo3", "rl_zoo", "utils", "rlnb")
_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}
_EXPRESSIONS = ("normalize", "replay_buffer_class", "env_kwargs", "monitor_kwargs")
_OWN = ("n_envs", "policy", "frame_stack", "noise_type", "noise_std", "env_wrapper", "vec_env_wrapper", *_EXPRESSIONS)


def zoo_settings(path: Path, env: Any, cls: Any, overrides: dict[str, Any]) -> dict[str, Any]:
    """An override takes the place of the file's entry, which then need not be readable. None leaves it out."""
    entries, settings, problems = entries_for(path, env), {}, []
    for name, value in entries.items():
        if name in overrides and (name != "policy_kwargs" or overrides[name] is None):
            continue
        try:
            settings["budget" if name == "n_timesteps" else name] = _converted(name, value, cls)
        except CannotHonour as reason:
            problems.append(f"\n  {name}: {reason}")
    if problems:
        raise UsageError(
            f"These entries of {str(path)!r} cannot be used:{''.join(problems)}\n"
            "Give preset each as an argument: a value to use in its place, or None to leave it out."
        )
    given = {name: value for name, value in overrides.items() if value is not None or name in cls._declared}
    if given.get("policy_kwargs"):
        given["policy_kwargs"] = (settings.get("policy_kwargs") or {}) | given["policy_kwargs"]
    settings |= {"budget" if name == "n_timesteps" else name: value for name, value in given.items()}
    if "budget" not in settings:
        raise UsageError(f"{str(path)!r} has no n_timesteps. Give the steps to train for: budget=100_000.")
    return _with_noise(settings)


def _converted(name: str, value: Any, cls: Any) -> Any:
    if name not in (*cls._declared, *_OWN, "n_timesteps"):
        raise CannotHonour(f"{cls.__name__} has no such argument")
    if name.endswith("_wrapper"):
        known = _ENV_WRAPPERS if name == "env_wrapper" else _VEC_WRAPPERS
        return [_wrapper(each, known) for each in (value if isinstance(value, list) else [value]) if each is not None]
    if name in _EXPRESSIONS or name.endswith("_kwargs") or isinstance(value, CannotHonour):
        return parsed(value)
    if name == "noise_type" and str(value).strip().lower() not in _NOISES:
        raise CannotHonour(f"{value!r} is not one of {', '.join(_NOISES)}")
    if isinstance(value, str) and value.startswith("lin_"):
        if not isinstance(start := number(value.removeprefix("lin_")), float):
            raise CannotHonour(f"{value!r} has no number after lin_")
        return LinearSchedule(start, 0)
    value = tuple(value) if isinstance(value, list) else number(value)
    if name == "clip_range_vf" and isinstance(value, int | float) and value < 0:  # The zoo's way to say None.
        return None
    return int(value) if isinstance(value, float) and value.is_integer() and value > 1 else value


def _wrapper(entry: Any, known: dict[str, Any]) -> Callable[[Any], Any]:
    """An entry is a dotted name, or a dict of one such name and its arguments."""
    dotted, arguments = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else (entry, None)
    package, name = str(dotted).partition(".")[0], str(dotted).rpartition(".")[2]
    if package not in _PACKAGES or name not in known or not isinstance(arguments, dict | None):
        raise CannotHonour(f"rlnb imports no code for a file, and has no {dotted} of its own")
    return partial(known[name], **parsed(arguments or {}))


def _with_noise(settings: dict[str, Any]) -> dict[str, Any]:
    kind, std = settings.pop("noise_type", None), settings.pop("noise_std", None)
    if (kind is None) != (std is None):
        raise UsageError("noise_type and noise_std belong together. Give both, or None for each.")
    if kind is not None:
        settings.setdefault("action_noise", _NOISES[kind.strip().lower()](0, std))
    return settings
