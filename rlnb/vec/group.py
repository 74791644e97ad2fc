"""The envs that one process steps in turn: all of a DummyVecEnv's, or one worker's share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs import old_gym
from rlnb.envs.make import is_wrapped, unwrap_wrapper
from rlnb.envs.monitor import Monitor
from rlnb.envs.step_results import (
    NOT_FLAGS,
    episode_in,
    holds_arrays,
    snapshot,
    take_last_observation,
    take_observation,
    take_step,
)
from rlnb.errors import UsageError, notice
from rlnb.spaces import Obs, layout, leaves, map_leaves, pick
from rlnb.vec.base import VecEnv, VecEnvIndices

Info = dict[str, Any]
# By an env's index: its info, and the reset info if its episode ended. An env with neither is left out.
Events = dict[int, tuple[Info, Info | None]]
# The key of an info under which a worker sends the next action mask. The vec env takes it out again.
SENT_MASK = "rlnb.action_mask"


def new_batch(space: gym.Space, size: int) -> Obs:
    def new_leaf(leaf: Any) -> np.ndarray:
        return np.empty((size, *leaf.shape), leaf.dtype) if holds_arrays(leaf) else np.empty(size, object)

    return map_leaves(new_leaf, space)


def env_functions(owner: str, env_fns: Any) -> list[Callable[[], gym.Env]]:
    functions = list(env_fns) if hasattr(env_fns, "__iter__") else []
    if not functions or not all(callable(function) for function in functions):
        raise UsageError(
            f"{owner} takes a list of functions that each make an env, but got {env_fns!r}. "
            f"Write {owner}([lambda: gymnasium.make(env_id)])."
        )
    return functions


def require_alike(spaces: Sequence[tuple[gym.Space, gym.Space]]) -> None:
    """Takes the observation and action space of each env."""
    for index, pair in enumerate(spaces):
        for name, ours, first in zip(("observation_space", "action_space"), pair, spaces[0], strict=True):
            # Bounds may differ between envs, as they do under domain randomisation.
            if layout(ours) != layout(first):
                raise UsageError(f"Env {index} has the {name} {ours}, but env 0 has {first}. They must be the same.")


class EnvGroup:
    """
    Args:
        functions: One for each env.
        first: The index of the first env in the whole vec env. Indices that go in or out are the vec env's.
        current_env: Its one item is kept at the index of the env being called. A worker's can be read after its death.
    """

    def __init__(self, functions: Sequence[Callable[[], Any]], first: int = 0, current_env: Any = None) -> None:
        self.first, self.current_env = first, [first] if current_env is None else current_env
        self.envs: list[gym.Env] = []
        for index, function in enumerate(functions, first):
            self.current_env[0] = index
            self.envs.append(_as_env(function(), index))
        self._is_probing, self._is_first_step, self._told = True, True, False
        self._sends_masks = False
        self._tell_if_old()
        self._space = self.envs[0].observation_space
        self._paths = [path for path, _ in leaves(self._space)]
        self._array_leaves = [(path, leaf.shape) for path, leaf in leaves(self._space) if holds_arrays(leaf)]
        # Only `take_observation` counts a tuple's parts, and copies what is no array.
        keyed = all(isinstance(key, str) for path in self._paths for key in path)
        self._quick = keyed and len(self._array_leaves) == len(self._paths)
        self._shape = self._space.shape if holds_arrays(self._space) else None
        if len({id(old_gym.core_of(env)) for env in self.envs}) < len(self.envs):
            raise UsageError(
                "The functions returned the same env more than once, so its episodes would be mixed up. "
                "Make the env inside the function: lambda: gymnasium.make(env_id), not lambda: env."
            )

    def spaces(self) -> list[tuple[gym.Space, gym.Space]]:
        return [(env.observation_space, env.action_space) for env in self.envs]

    def _tell_if_old(self) -> None:
        for env in self.envs:
            if not self._told and (signs := old_gym.old_api_signs(env)):
                self._told = True
                name = type(old_gym.core_of(env)).__name__
                notice(
                    f"{name} has the old gym API ({'; '.join(signs)}), so it is being adapted. "
                    "rlnb.check_env(env) says how to bring it up to date."
                )

    @contextmanager
    def _probing(self) -> Iterator[None]:
        with old_gym.probing_for_old_api(self.envs if self._is_probing else []):
            yield
        if self._is_probing:
            self._tell_if_old()

    def reset(self, seeds: Sequence[int | None], options: Sequence[Info], batch: Obs) -> list[Info]:
        """Reset every env, with its observation going to its row of `batch`."""
        infos = []
        with self._probing():
            for row, env in enumerate(self.envs):
                self.current_env[0] = self.first + row
                extra: dict[str, Any] = {"options": options[row]} if options[row] else {}
                obs, info = env.reset(seed=seeds[row], **extra)
                self._put(batch, row, obs, "reset")
                infos.append(_copied(info))
        return infos

    def step(self, actions: Any, batch: Obs, rewards: Any, dones: Any, reset_infos: Any) -> list[Info]:
        """Step every env and reset those that are done. Returns their infos; all else goes to each env's row."""
        if self._is_first_step:
            return self._first_step(actions, batch, rewards, dones, reset_infos)
        infos: list[Info] = []
        for row, env in enumerate(self.envs):
            self.current_env[0] = self.first + row
            result = env.step(actions[row])
            try:
                obs, reward, terminated, truncated, info = result
                rewards[row] = (
                    reward if type(reward) is float else float(reward.item() if type(reward) is np.ndarray else reward)
                )
                if (is_done := terminated or truncated) or info:
                    is_done = bool(is_done)
                    info = snapshot({**(info or {}), "TimeLimit.truncated": is_done and not terminated})
                else:
                    info = {"TimeLimit.truncated": False}
            except (TypeError, ValueError, RecursionError):
                obs, rewards[row], terminated, truncated, info = take_step(result, f"step() of env {self.first + row}")
                is_done = terminated or truncated
                info = _copied(info) | {"TimeLimit.truncated": is_done and not terminated}
            infos.append(info)
            if is_done:
                source = f"step() of env {self.first + row}"
                if isinstance(terminated or truncated, NOT_FLAGS):
                    take_step(result, source)  # It refuses them.
                info["terminal_observation"] = take_last_observation(self._space, obs, terminated, source)
                monitor = None if episode_in(info) else unwrap_wrapper(env, Monitor)
                obs, reset_info = env.reset() if monitor is None else monitor._reset_through(env, info)
                dones[row], reset_infos[row] = True, _copied(reset_info)
            if type(obs) is np.ndarray and obs.shape == self._shape:
                try:
                    batch[row] = obs
                    continue
                except (TypeError, ValueError):
                    pass  # It holds no numbers, as `_put` will say.
            self._put(batch, row, obs, "reset" if is_done else "step")
        return infos

    def _first_step(self, *arguments: Any) -> list[Info]:
        self._is_first_step = False
        try:
            with self._probing():
                infos = self.step(*arguments)
        except BaseException:
            self._is_first_step = True
            raise
        self._is_probing = False
        return infos

    def step_events(self, actions: Any, batch: Obs, rewards: Any) -> Events:
        """`step` for a worker, which sends only what there is to tell."""
        reset_infos: dict[int, Info] = {}
        infos = self.step(actions, batch, rewards, {}, reset_infos)
        for row, mask in enumerate(self.action_masks() if self._sends_masks else ()):
            infos[row][SENT_MASK] = mask
        told = [(row, info) for row, info in enumerate(infos) if len(info) > 1]
        return {self.first + row: (info, reset_infos.get(row)) for row, info in told}

    def action_masks(self) -> list[Any]:
        masks = []
        for index, env in enumerate(self.envs, self.first):
            self.current_env[0] = index
            masks.append(env.get_wrapper_attr("action_masks")())
        return masks

    def send_masks(self, indices: Sequence[int], name: str) -> list[Any]:
        """The present masks. From now on each step's events also hold the next ones."""
        self._sends_masks = True
        return self.action_masks()

    def _put(self, batch: Obs, row: int, obs: Obs, method: str) -> None:
        try:
            fits = self._quick
            for path, shape in self._array_leaves:
                part = pick(obs, path)
                fits &= (() if type(part) is int else part.shape) == shape
                if fits:
                    pick(batch, path)[row] = part
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            fits = False
        if not fits:
            obs = take_observation(self._space, obs, f"{method}() of env {self.first + row}")
            for path in self._paths:
                pick(batch, path)[row] = pick(obs, path)

    def _each(self, indices: Sequence[int]) -> Iterator[gym.Env]:
        for index in indices:
            self.current_env[0] = index
            yield self.envs[index - self.first]

    def get_attr(self, indices: Sequence[int], name: str) -> list[Any]:
        return [env.get_wrapper_attr(name) for env in self._each(indices)]

    def has_attr(self, indices: Sequence[int], name: str) -> list[bool]:
        return [env.has_wrapper_attr(name) for env in self._each(indices)]

    def set_attr(self, indices: Sequence[int], name: str, value: Any) -> list[None]:
        """Set the attribute where `get_attr` finds it, so that the env itself sees the change through its wrappers."""
        for env in self._each(indices):
            if env.has_wrapper_attr(name):
                env.set_wrapper_attr(name, value)
            else:
                setattr(env, name, value)
        return [None] * len(indices)

    def env_method(self, indices: Sequence[int], name: str, args: Sequence[Any], kwargs: Info) -> list[Any]:
        return [env.get_wrapper_attr(name)(*args, **kwargs) for env in self._each(indices)]

    def env_is_wrapped(self, indices: Sequence[int], wrapper_class: type) -> list[bool]:
        return [is_wrapped(env, wrapper_class) for env in self._each(indices)]

    def apply(self, indices: Sequence[int], function: Callable[[gym.Env], Any]) -> list[Any]:
        return [function(env) for env in self._each(indices)]

    def close(self) -> None:
        for env in self.envs:
            env.close()


class GroupedVecEnv(VecEnv):
    """A vec env whose envs are in groups, here or elsewhere."""

    @abstractmethod
    def _ask(self, method: str, indices: VecEnvIndices, *args: Any) -> list[Any]:
        """Call a method of the groups that hold these envs, and return one answer for each."""

    def _action_masks(self) -> list[Any]:
        """What `env_method("action_masks")` would give."""
        return self.env_method("action_masks")

    def _dones_and_infos(self, events: Events) -> tuple[np.ndarray, list[Info]]:
        dones, infos = (
            np.zeros(self.num_envs, bool),
            list[Info]({"TimeLimit.truncated": False} for _ in range(self.num_envs)),
        )
        for index in events:
            infos[index], reset_info = events[index]
            if reset_info is not None:
                dones[index], self.reset_infos[index] = True, reset_info
        return dones, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._ask("get_attr", indices, attr_name)

    def has_attr(self, attr_name: str) -> bool:
        return all(self._ask("has_attr", None, attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._ask("set_attr", indices, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return self._ask("env_method", indices, method_name, args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self._ask("env_is_wrapped", indices, wrapper_class)


def _copied(info: Any) -> Info:
    if not hasattr(info, "keys"):
        return info or {}
    try:
        return snapshot({**info})
    except (TypeError, RecursionError):  # What is read-only, or holds itself, is shared.
        return {**info}


def _as_env(made: Any, index: int) -> gym.Env:
    if not old_gym.is_env(made):
        raise UsageError(f"The function for env {index} returned {made!r}. It must return a gymnasium.Env.")
    return old_gym.adapt(made)
