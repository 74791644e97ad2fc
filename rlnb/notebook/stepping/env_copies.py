"""Copying a training env, so that it can be watched without being moved.

An env may be a robot or a paid service, and a copy of its Python object would drive the same one. So only envs that
are known to be simulations are copied.
"""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle

from rlnb.errors import UsageError
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, VecEnvStepReturn, VecEnvWrapper, layers
from rlnb.vec.normalize import VecNormalize

_SIMULATORS = ("gymnasium", "gymnasium_robotics", "ale_py", "rlnb.envs.toys", "rlnb.envs.bit_flipping")
_STOCK_WRAPPERS = ("gymnasium", "rlnb", "stable_baselines3")
# These write files or open windows, and change nothing that a policy sees. Other libraries use the same names.
_LEFT_OUT = {"Monitor", "RecordVideo", "HumanRendering", "VecMonitor", "VecVideoRecorder", "VecCheckNan"}


class CannotCopyError(UsageError):
    """Its message is the reason alone, for the caller to put in a sentence with its own mend."""


def package_of(thing: Any) -> str:
    return type(thing).__module__.partition(".")[0]


def wrapper_chain(env: gym.Env) -> list[gym.Env]:
    """The env itself, then each wrapper around it."""
    return [*wrapper_chain(env.env), env] if isinstance(env, gym.Wrapper) else [env]


def is_stock(env: gym.Env) -> bool:
    """Whether this is one of Gymnasium's own envs, in no wrappers but Gymnasium's and rlnb's."""
    core, *wrappers = wrapper_chain(env)
    return package_of(core) == "gymnasium" and all(package_of(each) in ("gymnasium", "rlnb") for each in wrappers)


def first_core(vec_env: VecEnv | None) -> gym.Env | None:
    """The first env without its wrappers, where it is in this process."""
    envs = getattr(layers(vec_env)[-1], "envs", None) if vec_env is not None else None
    return envs[0].unwrapped if envs else None


def copy_envs(vec_env: VecEnv, count: int, asked: bool) -> list[gym.Env]:
    """Copies of the first `count` envs. Unless the user `asked`, no code but that of known libraries is copied."""
    *wrappers, innermost = layers(vec_env)
    if not asked:
        _require_stock(wrappers)
    try:
        if hasattr(innermost, "envs"):
            return [_copy_env(env, asked) for env in innermost.envs[:count]]
        return [_remake(spec, asked) for spec in innermost.get_attr("spec", range(count))]
    except CannotCopyError:
        raise
    except Exception as error:
        raise CannotCopyError(f"copying it raised {type(error).__name__}: {error}") from error


def _require_simulator(name: str, module: str, asked: bool) -> None:
    if not any(f"{module}.".startswith(f"{home}.") for home in (_SIMULATORS if asked else ["gymnasium"])):
        raise CannotCopyError(f"{name} is not one of Gymnasium's own envs, and might exist only once")


def _require_stock(wrappers: list[Any]) -> None:
    for wrapper in wrappers:
        if package_of(wrapper) not in _STOCK_WRAPPERS:
            raise CannotCopyError(f"its wrapper {type(wrapper).__name__} is not one of Gymnasium's own")


def _copy_env(env: gym.Env, asked: bool) -> gym.Env:
    core, *wrappers = wrapper_chain(env)
    _require_simulator(type(core).__name__, type(core).__module__, asked)
    if not asked:
        _require_stock(wrappers)
    memo = _pygame_parts(core)
    if isinstance(core, EzPickle) and core.spec is not None:
        # Such an env copies itself by calling its constructor again, and some get their own arguments wrong.
        memo[id(core)] = _made_again(core.spec, ()).unwrapped
    elif isinstance(core, EzPickle) and core.render_mode == "human":
        raise CannotCopyError("it has render_mode='human', so a copy might open a window")
    copied = deepcopy(core, memo)
    for wrapper in wrappers:
        if type(wrapper).__name__ in _LEFT_OUT:
            memo[id(wrapper)] = copied
        else:
            copied = deepcopy(wrapper, memo)
    return copied


def _pygame_parts(core: gym.Env) -> dict[int, Any]:
    """What an env that has drawn itself holds, which `deepcopy` cannot copy. Only its screens are ever written to."""
    parts = [part for value in vars(core).values() for part in (value if isinstance(value, list) else [value])]
    return {id(p): p.copy() if hasattr(p, "blit") else p for p in parts if package_of(p) == "pygame"}


def _remake(spec: Any, asked: bool) -> gym.Env:
    """An env that lives in another process, from the record of how it was made."""
    if spec is None or not isinstance(spec.entry_point, str):
        raise CannotCopyError("it lives in another process, and was not made from a registered id")
    _require_simulator(spec.id, spec.entry_point.partition(":")[0], asked)
    wrappers = tuple(wrapper for wrapper in spec.additional_wrappers if wrapper.name not in _LEFT_OUT)
    for wrapper in wrappers:
        if wrapper.kwargs is None or not (asked or wrapper.entry_point.startswith("gymnasium.")):
            raise CannotCopyError(f"it lives in another process, inside the wrapper {wrapper.name}")
    return _made_again(spec, wrappers)


def _made_again(spec: Any, wrappers: tuple[Any, ...]) -> gym.Env:
    windowless = {"render_mode": "rgb_array"} if spec.kwargs.get("render_mode") == "human" else {}
    return gym.make(replace(spec, additional_wrappers=wrappers, kwargs=spec.kwargs | windowless))


def wrap_like(inner: VecEnv, original: VecEnv, statistics: VecNormalize | None = None) -> VecEnv:
    """`inner` in copies of the vec wrappers of `original`, giving the raw observations that `model.act` takes.

    `statistics` takes the place of the `VecNormalize`, where it sees everything and changes nothing.
    """
    *wrappers, _ = layers(original)
    if wrappers and type(wrappers[0]).__name__ == "VecTransposeImage":
        del wrappers[0]
    for wrapper in reversed(wrappers):
        if type(wrapper).__name__ == "VecNormalize":
            inner = feeding(statistics, inner)
        elif type(wrapper).__name__ not in _LEFT_OUT:
            # rlnb's own wrappers build all their state anew in reset().
            copied = copy(wrapper) if package_of(wrapper) == "rlnb" else deepcopy(wrapper, {id(wrapper.venv): inner})
            copied.venv, copied.num_envs = inner, inner.num_envs
            inner = copied
    return inner


def feeding(statistics: VecNormalize | None, inner: VecEnv) -> VecEnv:
    if statistics is None:
        return inner
    statistics.set_venv(inner)
    return _Raw(statistics)


class _Raw(VecEnvWrapper):
    """Hands on what the `VecNormalize` inside it was given."""

    venv: VecNormalize

    def reset(self) -> Obs:
        self.venv.reset()
        return self.venv.get_original_obs()

    def step_wait(self) -> VecEnvStepReturn:
        _, _, dones, infos = self.venv.step_wait()
        return self.venv.get_original_obs(), self.venv.get_original_reward(), dones, infos
