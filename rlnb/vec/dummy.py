"""The vec env that steps its envs one after another, in this process."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs.make import is_wrapped
from rlnb.errors import UsageError
from rlnb.spaces import ARRAY_SPACES, Obs, layout, leaves, map_leaves, pick
from rlnb.vec.base import VecEnv, VecEnvIndices, VecEnvStepReturn


class DummyVecEnv(VecEnv):
    """Steps its envs in turn. For envs that step in microseconds nothing is faster.

    Args:
        env_fns: One function for each env, which makes and returns it.
    """

    def __init__(self, env_fns: Sequence[Callable[[], gym.Env]]) -> None:
        functions = list(env_fns) if hasattr(env_fns, "__iter__") else []
        if not functions or not all(callable(function) for function in functions):
            raise UsageError(
                f"DummyVecEnv takes a list of functions that each make an env, but got {env_fns!r}. "
                "Write DummyVecEnv([lambda: gymnasium.make(env_id)])."
            )
        self.envs = [function() for function in functions]
        _require_separate_and_alike(self.envs)
        first = self.envs[0]
        super().__init__(len(self.envs), first.observation_space, first.action_space)
        self.metadata = first.metadata
        self._plain_array = isinstance(self.observation_space, ARRAY_SPACES)
        self._leaf_paths = [path for path, _ in leaves(self.observation_space)]

    def reset(self) -> Obs:
        self._moves += 1
        batch = self._new_batch()
        for index, env in enumerate(self.envs):
            options: dict[str, Any] = {"options": self._options[index]} if self._options[index] else {}
            obs, self.reset_infos[index] = env.reset(seed=self._seeds[index], **options)
            self._put(batch, index, obs)
        self._reset_seeds()
        self._reset_options()
        return batch

    def step_async(self, actions: np.ndarray) -> None:
        if not hasattr(actions, "__len__") or len(actions) != self.num_envs:
            raise UsageError(f"step needs one action for each of its {self.num_envs} envs, in a list. Got {actions!r}.")
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self._moves += 1
        batch, actions, infos = self._new_batch(), self.actions, []
        rewards, dones = np.empty(self.num_envs, np.float32), np.zeros(self.num_envs, bool)
        for index, env in enumerate(self.envs):
            obs, rewards[index], terminated, truncated, info = env.step(actions[index])
            # Copied, like the last observation, because an env may use the same objects again.
            info = {**info, "TimeLimit.truncated": bool(truncated and not terminated)}
            if terminated or truncated:
                dones[index] = True
                info["terminal_observation"] = obs.copy() if isinstance(obs, np.ndarray) else deepcopy(obs)
                obs, self.reset_infos[index] = env.reset()
            self._put(batch, index, obs)
            infos.append(info)
        return batch, rewards, dones, infos

    def _new_batch(self) -> Obs:
        if self._plain_array:
            return self._new_leaf(self.observation_space)
        return map_leaves(self._new_leaf, self.observation_space)

    def _new_leaf(self, space: gym.Space) -> np.ndarray:
        if space.shape is None:
            return np.empty(self.num_envs, object)
        return np.empty((self.num_envs, *space.shape), space.dtype)

    def _put(self, batch: Obs, index: int, obs: Obs) -> None:
        if self._plain_array:
            batch[index] = obs
        else:
            for path in self._leaf_paths:
                pick(batch, path)[index] = pick(obs, path)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [self.envs[index].get_wrapper_attr(attr_name) for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set the attribute where `get_attr` finds it, so that the env itself sees the change through its wrappers."""
        for index in self._get_indices(indices):
            env = self.envs[index]
            if env.has_wrapper_attr(attr_name):
                env.set_wrapper_attr(attr_name, value)
            else:
                setattr(env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [is_wrapped(self.envs[index], wrapper_class) for index in self._get_indices(indices)]


def _require_separate_and_alike(envs: list[gym.Env]) -> None:
    for index, env in enumerate(envs):
        if not isinstance(env, gym.Env):
            raise UsageError(f"The function for env {index} returned {env!r}. It must return a gymnasium.Env.")
        for name in ("observation_space", "action_space"):
            ours, first = getattr(env, name), getattr(envs[0], name)
            # Bounds may differ between envs, as they do under domain randomisation.
            if layout(ours) != layout(first):
                raise UsageError(f"Env {index} has the {name} {ours}, but env 0 has {first}. They must be the same.")
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise UsageError(
            "The functions returned the same env more than once, so its episodes would be mixed up. "
            "Make the env inside the function: lambda: gymnasium.make(env_id), not lambda: env."
        )
