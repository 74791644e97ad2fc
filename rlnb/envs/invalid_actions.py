"""Toy envs with action masks: `IdentityEnv`, where some of the wrong choices are illegal at each step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.envs.toys import IdentityEnv, Step
from rlnb.masks import MaskLayout


class _InvalidActionEnv(IdentityEnv):
    def __init__(self, space: spaces.Space, ep_length: int, n_invalid_actions: int) -> None:
        super().__init__(space=space, ep_length=ep_length)
        self._layout = MaskLayout(space)
        wrong_choices = checks.Number(0, self._layout.size - len(self._layout.sizes), whole=True)
        self.n_invalid_actions = wrong_choices("n_invalid_actions", n_invalid_actions)
        self.possible_actions = np.arange(self._layout.size)
        self.invalid_actions: list[int] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = super().reset(seed=seed)
        self._forbid_some()
        return result

    def step(self, action: Any) -> Step:
        result = super().step(action)
        self._forbid_some()
        return result

    def _forbid_some(self) -> None:
        wrong = np.delete(self.possible_actions, self._layout.starts + self.state)
        order = self.observation_space.np_random.random(len(wrong)).argsort()
        self.invalid_actions = wrong[order[: self.n_invalid_actions]].tolist()

    def action_masks(self) -> list[bool]:
        mask = np.ones(self._layout.size, bool)
        mask[self.invalid_actions] = False
        return mask.tolist()


class InvalidActionEnvDiscrete(_InvalidActionEnv):
    """Pays 1 for repeating the observation, one of `dim`. `n_invalid_actions` of the others are masked at random."""

    def __init__(self, dim: int | None = None, ep_length: int = 100, n_invalid_actions: int = 0) -> None:
        super().__init__(spaces.Discrete(dim or 1), ep_length, n_invalid_actions)


class InvalidActionEnvMultiDiscrete(_InvalidActionEnv):
    """`InvalidActionEnvDiscrete` with a component of each size in `dims`."""

    def __init__(self, dims: Sequence[int] | None = None, ep_length: int = 100, n_invalid_actions: int = 0) -> None:
        super().__init__(spaces.MultiDiscrete([1, 1] if dims is None else list(dims)), ep_length, n_invalid_actions)


class InvalidActionEnvMultiBinary(_InvalidActionEnv):
    """`InvalidActionEnvDiscrete` with `dims` switches."""

    def __init__(self, dims: int | None = None, ep_length: int = 100, n_invalid_actions: int = 0) -> None:
        super().__init__(spaces.MultiBinary(dims or 1), ep_length, n_invalid_actions)
