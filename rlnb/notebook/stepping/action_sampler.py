"""Choosing actions for a widget's env: from the policy, or uniformly at random."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.nets.distributions import sampling_with
from rlnb.notebook.stepping.policy_outputs import eval_mode
from rlnb.spaces import Obs


class ActionSampler:
    """Samples with its own random generators, so that those of the model and the env are not advanced."""

    def __init__(self, action_space: spaces.Space, seed: int | None = None) -> None:
        self._space, self._generator = deepcopy(action_space), np.random.default_rng(seed)
        self._space.seed(int(self._generator.integers(2**31)))

    def random_actions(self, count: int) -> Any:
        actions = [self._space.sample() for _ in range(count)]
        return actions if self._space.shape is None else np.array(actions)

    def policy_actions(self, model: Any, inputs: Obs, deterministic: bool) -> np.ndarray:
        with eval_mode(model.policy), sampling_with(self._generator):
            actions = model.policy.predict(inputs, deterministic=deterministic)[0]
        if deterministic or not hasattr(model, "exploration_rate"):
            return actions
        exploring = self._generator.random(len(actions)) < model.exploration_rate
        return np.where(exploring, self.random_actions(len(actions)), actions)
