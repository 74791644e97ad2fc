"""What the algorithms that take action masks share: reading the env's, and passing the caller's on."""

from typing import Any

import numpy as np

from rlnb.buffers.rollout import Column
from rlnb.masks import MaskLayout
from rlnb.spaces import Obs
from rlnb.training.on_policy import OnPolicyAlgorithm
from rlnb.vec.masks import MaskReader


class TakesMasks(OnPolicyAlgorithm):
    _mask_reader: MaskReader | None = None

    def _columns(self) -> dict[str, Column]:
        masks = {"action_masks": Column((MaskLayout(self.action_space).size,), bool)} if self._takes_masks else {}
        return super()._columns() | masks

    def _action_masks(self) -> np.ndarray:
        """The masks that go with the training env's latest observations."""
        if not self._needs_masks:
            return self._all_legal()
        if (reader := self._mask_reader) is None or reader.env is not self._collector.env:
            reader = self._mask_reader = MaskReader(self._collector.env)
        return reader.read(self.num_timesteps)

    def _all_legal(self) -> np.ndarray:
        return np.ones((self.n_envs, MaskLayout(self.action_space).size), bool)

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """As `PPO.predict`. Without `action_masks`, from `get_action_masks(env)`, every action counts as legal."""
        masks = {} if action_masks is None else {"action_masks": action_masks}
        return self._ask_policy(observation, state, episode_start, deterministic, **masks)

    def act(self, raw_obs: Obs, deterministic: bool = True, action_masks: Any = None) -> np.ndarray:
        """As `PPO.act`, among the actions that `action_masks` allows."""
        with self._control.hold():
            return self.predict(self._observe(raw_obs), deterministic=deterministic, action_masks=action_masks)[0]
