"""The vec env that steps its envs one after another, in this process."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs.step_results import holds_arrays
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnvIndices, VecEnvStepReturn
from rlnb.vec.group import EnvGroup, GroupedVecEnv, env_functions, new_batch, require_alike


def _introduce_to_hub(cls: type) -> None:
    """huggingface_sb3's `package_to_hub` accepts a vec env only if it is an instance of SB3's abstract class."""
    if hub := sys.modules.get("huggingface_sb3.push_to_hub"):
        hub.VecEnv.register(cls)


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
        _introduce_to_hub(type(self))
        super().__init__(len(self.envs), first.observation_space, first.action_space)
        self.metadata = first.metadata
        self._rows = (self.num_envs,)
        # Copying a small array is quicker than making one.
        batch = new_batch(self.observation_space, self.num_envs)
        self._blank_rewards, self._blank_dones = np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool)
        self._blank_batch = batch if holds_arrays(self.observation_space) and batch.nbytes <= 4096 else None

    def reset(self) -> Obs:
        self._moves, self._latest_step = self._moves + 1, None
        batch = new_batch(self.observation_space, self.num_envs)
        self.reset_infos[:] = self._group.reset(self._seeds, self._options, batch)
        self._reset_seeds()
        self._reset_options()
        return batch

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions if getattr(actions, "shape", ())[:1] == self._rows else self._one_each(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._moves += 1
        plain = self._blank_batch
        batch = new_batch(self.observation_space, self.num_envs) if plain is None else plain.copy()
        rewards, dones = self._blank_rewards.copy(), self._blank_dones.copy()
        infos = self._group.step(self.actions, batch, rewards, dones, self.reset_infos)
        self._latest_step = dones, infos
        return batch, rewards, dones, infos

    def _action_masks(self) -> list[Any]:
        return self._group.action_masks()

    def close(self) -> None:
        self._group.close()

    def _ask(self, method: str, indices: VecEnvIndices, *args: Any) -> list[Any]:
        return getattr(self._group, method)(self._get_indices(indices), *args)
