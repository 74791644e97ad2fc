"""`predict` and `act`: actions from a trained agent."""

from contextlib import suppress
from typing import Any

import numpy as np

from rlnb.errors import UsageError, notice
from rlnb.nets.inputs import as_batch
from rlnb.spaces import Obs, map_arrays
from rlnb.training.agent.state import AgentState
from rlnb.vec.wrappers.frozen_normalizer import looks_normalized, scalings
from rlnb.vec.wrappers.normalize import recent


class Acts(AgentState):
    def predict(
        self, observation: Obs, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """`(action, state)` for one observation or a batch, as the training env gives them: so already normalised."""
        return self._ask_policy(observation, state, episode_start, deterministic)

    def _ask_policy(self, observation: Obs, *arguments: Any, **keywords: Any) -> tuple[np.ndarray, Any]:
        with self._control.hold():
            if self._unseen_statistics:
                self._look_out_for_raw(observation)
            return self.policy.predict(observation, *arguments, **keywords)

    def _look_out_for_raw(self, observation: Obs) -> None:
        by_key: Any = None
        with suppress(UsageError):
            by_key = scalings(self._normalizer, self.observation_space)
        if by_key and not looks_normalized(as_batch(observation, self.observation_space)[0], by_key):
            self._unseen_statistics = False
            notice(
                "This model was trained on normalised observations, and predict() expects them, but this one looks "
                "raw. Use model.act(obs), which applies the model's statistics."
            )

    def act(self, raw_obs: Obs, deterministic: bool = True) -> np.ndarray:
        """The env-ready action for one raw observation or a batch, through the model's statistics, frozen."""
        with self._control.hold():
            return self.predict(self._observe(raw_obs), deterministic=deterministic)[0]

    def _observe(self, raw_obs: Obs) -> Obs:
        """One raw observation or a batch, as the policy would have got it from the training env."""
        batch, was_batch = as_batch(raw_obs, self.observation_space)
        for key, scaling in scalings(self._normalizer, self.observation_space).items():
            batch = scaling(batch) if key is None else batch | {key: scaling(batch[key])}
        recent.observations.append(batch)
        return batch if was_batch else map_arrays(lambda array: array[0], batch)
