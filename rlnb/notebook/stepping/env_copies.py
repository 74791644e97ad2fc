"""Copying a training env, so that a widget can step the copy and leave the original untouched.

An env may control a robot or a paid service, and a copy of its Python object would control the same one. So only envs
that are known to be simulations are copied.
"""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle

from rlnb.errors import UsageError
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, VecEnvStepReturn, layers
from rlnb.vec.wrappers.base import VecEnvWrapper
from rlnb.vec.wrappers.normalize import VecNormalize

_SIMULATORS = ("gymnasium", "gymnasium_robotics", "ale_py", "rlnb.envs.toys", "rlnb.envs.bit_flipping")
_STOCK_WRAPPERS = ("gymnasium", "rlnb", "stable_baselines3")
# Copies omit these wrappers: they write files or open windows, and do not change what a policy sees. They are matched
# by name, because other libraries have their own versions.
_OMITTED_WRAPPERS = {"Monitor", "RecordVideo", "HumanRendering", "VecMonitor", "VecVideoRecorder", "VecCheckNan"}


class CannotCopyError(UsageError):
    """The message holds only the reason. The caller puts it in a sentence and adds the fix."""


def package_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def wrapper_chain(env: gym.Env) -> list[gym.Env]:
    """The env itself, then each wrapper around it."""
    return [*wrapper_chain(env.env), env] if isinstance(env, gym.Wrapper) else [env]


def is_stock(env: gym.Env) -> bool:
    """Whether this is one of Gymnasium's own envs, in no wrappers but Gymnasium's and rlnb's."""
    base_env, *wrappers = wrapper_chain(env)
    return package_of(base_env) == "gymnasium" and all(package_of(each) in ("gymnasium", "rlnb") for each in wrappers)


def first_base_env(vec_env: VecEnv | None) -> gym.Env | None:
    """The first env without its wrappers, where it is in this process."""
    envs = getattr(layers(vec_env)[-1], "envs", None) if vec_env is not None else None
    return envs[0].unwrapped if envs else None


def copy_envs(vec_env: VecEnv, count: int, requested: bool) -> list[gym.Env]:
    """Copies of the first `count` envs.

    Known simulators are copied in any wrappers if the user requested it. Otherwise only Gymnasium's own envs are, in
    the wrappers of known libraries.
    """
    *wrappers, innermost = layers(vec_env)
    if not requested:
        _require_stock(wrappers)
    try:
        if hasattr(innermost, "envs"):
            return [_copy_env(env, requested) for env in innermost.envs[:count]]
        return [_copy_from_spec(spec, requested) for spec in innermost.get_attr("spec", range(count))]
    except CannotCopyError:
        raise
    except Exception as error:
        raise CannotCopyError(f"copying it raised {type(error).__name__}: {error}") from error


def _require_simulator(name: str, module: str, requested: bool) -> None:
    if not any(f"{module}.".startswith(f"{package}.") for package in (_SIMULATORS if requested else ["gymnasium"])):
        raise CannotCopyError(f"{name} is not one of Gymnasium's own envs, and might exist only once")


def _require_stock(wrappers: list[Any]) -> None:
    for wrapper in wrappers:
        if package_of(wrapper) not in _STOCK_WRAPPERS:
            raise CannotCopyError(f"its wrapper {type(wrapper).__name__} is not one of Gymnasium's own")


def _copy_env(env: gym.Env, requested: bool) -> gym.Env:
    base_env, *wrappers = wrapper_chain(env)
    _require_simulator(type(base_env).__name__, type(base_env).__module__, requested)
    if not requested:
        _require_stock(wrappers)
    memo = _pygame_memo(base_env)
    if isinstance(base_env, EzPickle) and base_env.spec is not None:
        # An EzPickle env copies itself by calling its constructor again, and some of them record the wrong arguments.
        memo[id(base_env)] = _make_from_spec(base_env.spec, ()).unwrapped
    elif isinstance(base_env, EzPickle) and base_env.render_mode == "human":
        raise CannotCopyError("it has render_mode='human', so a copy might open a window")
    copied = deepcopy(base_env, memo)
    for wrapper in wrappers:
        if type(wrapper).__name__ in _OMITTED_WRAPPERS:
            memo[id(wrapper)] = copied
        else:
            copied = deepcopy(wrapper, memo)
    return copied


def _pygame_memo(base_env: gym.Env) -> dict[int, Any]:
    """A `deepcopy` memo for pygame objects, which it cannot copy. Only surfaces change, so the others are shared."""
    parts = [part for value in vars(base_env).values() for part in (value if isinstance(value, list) else [value])]
    return {id(p): p.copy() if hasattr(p, "blit") else p for p in parts if package_of(p) == "pygame"}


def _copy_from_spec(spec: Any, requested: bool) -> gym.Env:
    """Rebuild an env that runs in another process from its `EnvSpec`."""
    if spec is None or not isinstance(spec.entry_point, str):
        raise CannotCopyError("it lives in another process, and was not made from a registered id")
    _require_simulator(spec.id, spec.entry_point.partition(":")[0], requested)
    wrappers = tuple(wrapper for wrapper in spec.additional_wrappers if wrapper.name not in _OMITTED_WRAPPERS)
    for wrapper in wrappers:
        if wrapper.kwargs is None or not (requested or wrapper.entry_point.startswith("gymnasium.")):
            raise CannotCopyError(f"it lives in another process, inside the wrapper {wrapper.name}")
    return _make_from_spec(spec, wrappers)


def _make_from_spec(spec: Any, wrappers: tuple[Any, ...]) -> gym.Env:
    windowless = {"render_mode": "rgb_array"} if spec.kwargs.get("render_mode") == "human" else {}
    return gym.make(replace(spec, additional_wrappers=wrappers, kwargs=spec.kwargs | windowless))


def wrap_like(inner: VecEnv, original: VecEnv, statistics: VecNormalize | None = None) -> VecEnv:
    """Wrap `inner` in copies of the vec wrappers of `original`. The result gives raw observations.

    The `VecNormalize` is not copied. `statistics`, if given, takes its place: it is updated but normalises nothing.
    """
    *wrappers, _ = layers(original)
    if wrappers and type(wrappers[0]).__name__ == "VecTransposeImage":
        del wrappers[0]
    for wrapper in reversed(wrappers):
        if type(wrapper).__name__ == "VecNormalize":
            inner = updating_statistics(statistics, inner)
        elif type(wrapper).__name__ not in _OMITTED_WRAPPERS:
            # A shallow copy is enough for rlnb's own wrappers, which rebuild all their state in reset().
            copied = copy(wrapper) if package_of(wrapper) == "rlnb" else deepcopy(wrapper, {id(wrapper.venv): inner})
            copied.venv, copied.num_envs = inner, inner.num_envs
            if wrapper.action_space == wrapper.venv.action_space:  # `inner` may have other bounds than the original.
                copied.action_space = inner.action_space
            inner = copied
    return inner


def updating_statistics(statistics: VecNormalize | None, inner: VecEnv) -> VecEnv:
    if statistics is None:
        return inner
    statistics.set_venv(inner)
    return _Unnormalized(statistics)


class _Unnormalized(VecEnvWrapper):
    """Returns the original observations and rewards of the `VecNormalize` that it wraps."""

    venv: VecNormalize

    def reset(self) -> Obs:
        self.venv.reset()
        return self.venv.get_original_obs()

    def step_wait(self) -> VecEnvStepReturn:
        _, _, dones, infos = self.venv.step_wait()
        return self.venv.get_original_obs(), self.venv.get_original_reward(), dones, infos
