"""The vec env that steps its envs one after another, in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs.step_results import holds_arrays
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnvIndices, VecEnvStepReturn
from rlnb.vec.group import EnvGroup, GroupedVecEnv, env_functions, new_batch, require_alike


class DummyVecEnv(GroupedVecEnv):
    """Steps its envs in turn. For envs that step in microseconds nothing is faster.

    Args:
        env_fns: One function for each env, which makes and returns it.
    """

    def __init__(self, env_fns: Sequence[Callable[[], gym.Env]]) -> None:
        self._group = EnvGroup(env_functions("DummyVecEnv", env_fns))
        self.envs = self._group.envs
        require_alike(self._group.spaces())
        first = self.envs[0]
        super().__init__(len(self.envs), first.observation_space, first.action_space)
        self.metadata = first.metadata
        space = first.observation_space
        self._plain_array: Any = ((self.num_envs, *(space.shape or ())), space.dtype) if holds_arrays(space) else None

    def reset(self) -> Obs:
        self._moves += 1
        batch = new_batch(self.observation_space, self.num_envs)
        self.reset_infos[:] = self._group.reset(self._seeds, self._options, batch)
        self._reset_seeds()
        self._reset_options()
        return batch

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = self._one_each(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._moves += 1
        return self._results(self.actions)

    def _results(self, actions: Any, taken: list[Any] | None = None) -> VecEnvStepReturn:
        plain = self._plain_array
        batch = np.empty(*plain) if plain else new_batch(self.observation_space, self.num_envs)
        rewards = np.empty(self.num_envs, np.float32)
        dones, infos = self._dones_and_infos(self._group.step(actions, batch, rewards, False, taken))
        return batch, rewards, dones, infos

    def close(self) -> None:
        self._group.close()

    def _ask(self, method: str, indices: VecEnvIndices, *args: Any) -> list[Any]:
        return getattr(self._group, method)(self._get_indices(indices), *args)
