"""Adapting a Gymnasium vector env to the vec env interface.

A vec env starts the next episode in the step that ends one. Gymnasium's same-step mode does too, and where single
envs can be reset the adapter does that itself. In the remaining case, next-step mode without such resets, an env
spends one step on its reset while the others continue. That step is not a transition, and `_resetting` marks it.
"""

import time
import weakref
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rlnb.envs.make import is_wrapped
from rlnb.envs.monitor import Monitor
from rlnb.envs.step_results import episode_in, snapshot
from rlnb.errors import UsageError
from rlnb.spaces import Obs, map_arrays
from rlnb.vec.base import VecEnv, VecEnvIndices, VecEnvStepReturn

_adapters: weakref.WeakValueDictionary[int, "GymVectorAdapter"] = weakref.WeakValueDictionary()


def adapt_vector_env(env: VectorEnv) -> "GymVectorAdapter":
    """One adapter for each env, so that a model notices when an evaluation has moved its training env."""
    return _adapters.get(id(env)) or _adapters.setdefault(id(env), GymVectorAdapter(env))


class GymVectorAdapter(VecEnv):
    """Wraps a Gymnasium vector env. It also records episodes, as a `Monitor` around each env would."""

    def __init__(self, env: VectorEnv) -> None:
        self.vector_env = env
        # SuperSuit's follow an older interface: one env's spaces, same-step resets and info["terminal_observation"].
        self._is_supersuits = not hasattr(env, "single_observation_space")
        prefix = "" if self._is_supersuits else "single_"
        super().__init__(env.num_envs, *(getattr(env, f"{prefix}{kind}_space") for kind in ("observation", "action")))
        self.render_mode, self.metadata, self.spec = env.render_mode, env.metadata, env.spec
        # The attribute comes first: metadata is often a class's dict, which the next env to be made overwrites.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode.SAME_STEP if self._is_supersuits else AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        # Native envs and vector wrappers may ignore a reset_mask or refuse it.
        takes_mask = type(env) in (SyncVectorEnv, AsyncVectorEnv)
        self._resets_by_mask = self._mode == AutoresetMode.DISABLED or (
            self._mode == AutoresetMode.NEXT_STEP and takes_mask
        )
        self._resets_on_next_step = self._mode == AutoresetMode.NEXT_STEP and not takes_mask
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        # The envs whose next step will be spent on a reset.
        self._due = np.zeros(self.num_envs, bool)
        self._started = time.time()

    def reset(self) -> Obs:
        self._moves, self._latest_step = self._moves + 1, None
        if any(options != self._options[0] for options in self._options):
            raise UsageError("A Gymnasium vector env takes one dict of options for all its envs. Give only one.")
        obs, infos = self.vector_env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos[:] = _split_infos(infos, self.num_envs)
        self._returns[:] = self._lengths[:] = self._due[:] = 0
        self._reset_seeds()
        self._reset_options()
        return map_arrays(np.array, obs)

    def step_async(self, actions: np.ndarray) -> None:
        given, space = self._one_each(actions), self.action_space
        batch: Any = None if isinstance(given, np.ndarray) else create_empty_array(space, self.num_envs)
        self._actions = given if batch is None else concatenate(space, given, batch)

    def step_wait(self) -> VecEnvStepReturn:
        self._moves += 1
        obs, rewards, terminated, truncated, batched_infos = self.vector_env.step(self._actions)
        obs, infos = map_arrays(np.array, obs), _split_infos(batched_infos, self.num_envs)
        idle, terminated = self._due, np.array(terminated, bool)
        rewards, ended = np.where(idle, 0.0, rewards), (terminated | np.asarray(truncated, bool)) & ~idle
        self._returns += rewards
        self._lengths += ~idle
        for index in ended.nonzero()[0].tolist():
            infos[index] = self._last_info(index, infos[index], map_arrays(itemgetter(index), obs))
        for index in idle.nonzero()[0].tolist():
            self.reset_infos[index] = infos[index]
            infos[index] = {"reset_step": True}
        for info, is_truncated in zip(infos, (ended & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = is_truncated
        self._resetting, self._latest_step = idle if idle.any() else None, (ended | idle, infos)
        # A reset step counts as done, so that frame stacks and returns start again after it.
        return self._next_episodes(obs, ended), rewards.astype(np.float32), ended | idle, infos

    def _last_info(self, index: int, info: dict[str, Any], obs: Obs) -> dict[str, Any]:
        if self._is_supersuits:
            obs = info.get("terminal_observation", obs)
        elif self._mode == AutoresetMode.SAME_STEP:
            if "final_obs" not in info:
                raise UsageError(f"{self.vector_env} resets in the same step, so it must give info['final_obs'].")
            obs, last_info = info.pop("final_obs"), info.pop("final_info", None)
            self.reset_infos[index], info = info, dict(info if last_info is None else last_info)
        episode = {"r": float(self._returns[index]), "l": int(self._lengths[index]), "t": time.time() - self._started}
        self._returns[index] = self._lengths[index] = 0
        # An inner env's own episode record takes precedence, because it has the rewards before any scaling.
        return {**info, "episode": episode_in(info) or episode, "terminal_observation": map_arrays(np.array, obs)}

    def _next_episodes(self, obs: Obs, ended: np.ndarray) -> Obs:
        self._due = np.zeros(self.num_envs, bool)
        if self._mode == AutoresetMode.SAME_STEP or not ended.any():
            return obs
        if self._resets_by_mask:
            obs, infos = self.vector_env.reset(options={"reset_mask": ended.copy()})
        elif ended.all():
            obs, *_, infos = self.vector_env.step(self._actions)
        else:
            self._due = ended
            return obs
        for index, info in enumerate(_split_infos(infos, self.num_envs)):
            if ended[index]:
                self.reset_infos[index] = info
        return map_arrays(np.array, obs)

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        frames: Any = self.vector_env.render()
        return [] if frames is None else list(frames)

    def _require_all_envs(self, method: str, indices: VecEnvIndices) -> Any:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise UsageError(f"{method} reaches all the envs of a Gymnasium vector env at once. Leave out indices.")
        return self.vector_env.unwrapped

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        core: Any = self.vector_env.unwrapped
        if isinstance(core, SyncVectorEnv):
            values = [env.get_wrapper_attr(attr_name) for env in core.envs]
        elif isinstance(core, AsyncVectorEnv):
            # Its workers crash when they are asked for a missing attribute.
            if not all(core.call("has_wrapper_attr", attr_name)):
                raise AttributeError(f"The envs of {core} have no attribute {attr_name!r}.")
            values = list(core.call("get_wrapper_attr", attr_name))
        else:
            values = [getattr(core, attr_name)] * self.num_envs
        return [values[index] for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        core = self._require_all_envs("set_attr", indices)
        if hasattr(core, "set_attr"):
            core.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(core, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        core: Any = self.vector_env.unwrapped
        if isinstance(core, SyncVectorEnv):
            return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]
        if hasattr(self._require_all_envs("env_method", indices), "call"):
            results = core.call(method_name, *args, **kwargs)
        else:
            results = [getattr(core, method_name)(*args, **kwargs)] * self.num_envs
        return [results[index] for index in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        singles = getattr(self.vector_env.unwrapped, "envs", None)
        return [
            wrapper_class is Monitor or (singles is not None and is_wrapped(singles[index], wrapper_class))
            for index in self._get_indices(indices)
        ]


def _split_infos(infos: Any, count: int) -> list[dict[str, Any]]:
    """Gymnasium's dict of arrays, with a mask `_key` for each `key`, as one dict for each env."""
    if isinstance(infos, list | tuple):
        return snapshot(list(infos))
    each: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in infos.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in infos:
            continue
        parts = _split_infos(values, count) if isinstance(values, dict) else values
        sized = isinstance(parts, list | tuple) or (isinstance(parts, np.ndarray) and parts.ndim > 0)
        one_each = sized and len(parts) == count
        for index in np.flatnonzero(infos.get(f"_{key}", np.ones(count))).tolist():
            each[index][key] = snapshot(parts[index] if one_each else parts)
    return each


def adapted(env: Any) -> Any:
    """A Gymnasium vector env as a vec env, and anything else as it is."""
    return adapt_vector_env(env) if isinstance(env, VectorEnv) else env
