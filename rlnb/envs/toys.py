"""Tiny envs for tests and lessons. BitFlippingEnv is in bit_flipping.py."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class _RandomObservations(gym.Env):
    """Shows a new random observation at each step, for `ep_length` steps."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, ep_length: int) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.ep_length = checks.count("ep_length", ep_length)
        self.current_step = 0
        self.state = observation_space.sample()

    def _reward(self, action: Any) -> float:
        return 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.current_step, self.state = 0, self.observation_space.sample()
        return self.state, {}

    def step(self, action: Any) -> Step:
        reward = self._reward(action)
        self.current_step += 1
        self.state = self.observation_space.sample()
        return self.state, reward, False, self.current_step >= self.ep_length, {}


class IdentityEnv(_RandomObservations):
    """Pays 1 for an action equal to the observation. Both come from `space`, or from `Discrete(dim)`."""

    def __init__(self, dim: int | None = None, space: spaces.Space | None = None, ep_length: int = 100) -> None:
        if dim is not None and space is not None:
            raise UsageError("IdentityEnv got both dim and space. Give one of them.")
        space = spaces.Discrete(dim or 1) if space is None else space
        super().__init__(space, deepcopy(space), ep_length)

    def _reward(self, action: Any) -> float:
        return float(np.all(self.state == action))


class IdentityEnvBox(IdentityEnv):
    """`IdentityEnv` with one number, to be matched within `eps`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, eps: float = 0.05, ep_length: int = 100) -> None:
        super().__init__(space=spaces.Box(low, high, (1,), np.float32), ep_length=ep_length)
        self.eps = eps

    def _reward(self, action: Any) -> float:
        return float(np.all(np.abs(self.state - action) <= self.eps))


class IdentityEnvMultiDiscrete(IdentityEnv):
    """`IdentityEnv` with two choices among `dim`."""

    def __init__(self, dim: int = 1, ep_length: int = 100) -> None:
        super().__init__(space=spaces.MultiDiscrete([dim, dim]), ep_length=ep_length)


class IdentityEnvMultiBinary(IdentityEnv):
    """`IdentityEnv` with `dim` switches."""

    def __init__(self, dim: int = 1, ep_length: int = 100) -> None:
        super().__init__(space=spaces.MultiBinary(dim), ep_length=ep_length)


class FakeImageEnv(_RandomObservations):
    """Ten frames of noise and no reward: enough to check that a pipeline takes images."""

    def __init__(
        self,
        action_dim: int = 6,
        screen_height: int = 84,
        screen_width: int = 84,
        n_channels: int = 1,
        discrete: bool = True,
        channel_first: bool = False,
    ) -> None:
        size = (screen_height, screen_width)
        frames = spaces.Box(0, 255, (n_channels, *size) if channel_first else (*size, n_channels), np.uint8)
        super().__init__(frames, spaces.Discrete(action_dim) if discrete else spaces.Box(-1, 1, (5,), np.float32), 10)


class SimpleMultiObsEnv(gym.Env):
    """A walk around the rim of a grid, from the top left corner to the bottom right, with Dict observations.

    The column shows as a fixed random vector ("vec") and the row as a fixed random image ("img"). The actions are left,
    down, right and up. A step costs 0.1, the goal pays 1, and an episode lasts at most 100 steps.
    """

    MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))

    def __init__(
        self,
        num_col: int = 4,
        num_row: int = 4,
        random_start: bool = True,
        discrete_actions: bool = True,
        channel_last: bool = True,
    ) -> None:
        image_shape = (64, 64, 1) if channel_last else (1, 64, 64)
        parts: Any = {"vec": spaces.Box(0, 1, (5,), np.float64), "img": spaces.Box(0, 255, image_shape, np.uint8)}
        self.observation_space = spaces.Dict(parts)
        self.action_space = spaces.Discrete(4) if discrete_actions else spaces.Box(0, 1, (4,), np.float32)
        self.random_start, self.discrete_actions = random_start, discrete_actions
        # The same in every copy of the env, so that what is learnt in one holds in the others.
        codes = np.random.default_rng(0)
        self._vectors, self._images = (
            codes.random((num_col, 5)),
            codes.integers(0, 256, (num_row, *image_shape), np.uint8),
        )
        self._rim = [
            (r, c) for r in range(num_row) for c in range(num_col) if r in (0, num_row - 1) or c in (0, num_col - 1)
        ]
        self._cell, self._steps = self._rim[0], 0

    def _observe(self) -> dict[str, np.ndarray]:
        return {"vec": self._vectors[self._cell[1]].copy(), "img": self._images[self._cell[0]].copy()}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell, self._steps = self._rim[self.np_random.integers(len(self._rim) - 1) if self.random_start else 0], 0
        return self._observe(), {}

    def step(self, action: Any) -> Step:
        down, right = self.MOVES[int(action if self.discrete_actions else np.argmax(action))]
        if (target := (self._cell[0] + down, self._cell[1] + right)) in self._rim:
            self._cell = target
        self._steps += 1
        arrived = self._cell == self._rim[-1]
        return self._observe(), 1.0 if arrived else -0.1, arrived, self._steps >= 100, {"got_to_end": arrived}
