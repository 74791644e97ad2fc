"""Describing the wrappers that stand between a model and its env, as plain data that a checkpoint can hold."""

from typing import Any, NotRequired, TypedDict

import gymnasium as gym
import numpy as np

from rlnb.envs.monitor import Monitor
from rlnb.envs.old_gym import OldGymAdapter

_KNOWN_PACKAGES = ("gymnasium", "rlnb", "stable_baselines3")
_BASES: dict[str, Any] = {
    "actions": gym.ActionWrapper,
    "observations": gym.ObservationWrapper,
    "rewards": gym.RewardWrapper | gym.wrappers.NormalizeReward,
}


class Transform(TypedDict):
    """A wrapper that changes what passes through it.

    Attributes:
        changes: Some of "actions", "observations" and "rewards", or "unknown" for a user's own `step` or `reset`.
        monitored: Whether a `Monitor` is around it, and so records the rewards as it changes them.
        inner, outer: For `RescaleAction`, the low and high bounds on each side of it.
    """

    name: str
    changes: list[str]
    monitored: NotRequired[bool]
    inner: NotRequired[list[Any]]
    outer: NotRequired[list[Any]]


def changes_of(cls: type) -> list[str]:
    return [kind for kind, base in _BASES.items() if issubclass(cls, base)]


def transforms_of(env: gym.Env) -> list[Transform]:
    """From the inside out."""
    found: list[Transform] = []
    monitored = False
    while isinstance(env, gym.Wrapper):
        monitored |= isinstance(env, Monitor) or type(env).__name__ == "Monitor"
        if changes := _changes(env):
            found.insert(0, {"name": type(env).__name__, "changes": changes, "monitored": monitored})
            sides: list[Any] = [env.env.action_space, env.action_space]
            if type(env) is gym.wrappers.RescaleAction and all(s.dtype.kind == "f" and s.is_bounded() for s in sides):
                found[0]["inner"], found[0]["outer"] = (np.array([s.low, s.high], float).tolist() for s in sides)
        env = env.env
    return found


def _changes(wrapper: gym.Wrapper) -> list[str]:
    if isinstance(wrapper, OldGymAdapter):
        return []
    cls, changes = type(wrapper), changes_of(type(wrapper))
    for kind, name in (("actions", "action_space"), ("observations", "observation_space")):
        outer, inner = getattr(wrapper, name, None), getattr(wrapper.env, name, None)
        if kind not in changes and outer is not inner and outer != inner:
            changes.append(kind)
    packages = {getattr(method, "__module__", "").partition(".")[0] for method in (cls.step, cls.reset)}
    return changes or ([] if packages.issubset(_KNOWN_PACKAGES) else ["unknown"])
