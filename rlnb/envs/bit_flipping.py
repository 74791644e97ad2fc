"""The bit-flipping task of Andrychowicz et al. (2017), section 3.1."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError

IMAGE_SIDE = 36


class BitFlippingEnv(gym.Env):
    """Turn a random row of bits into all ones. The reward is sparse: every other step gives -1.

    Args:
        n_bits: How many bits.
        continuous: Actions are a Box, and flip every bit whose component is above 0. Otherwise they pick one bit.
        max_steps: The time limit, `n_bits` by default.
        discrete_obs_space: Show the bits as one integer.
        image_obs_space, channel_first: Show the bits as the first pixels of a 36x36 image.
        render_mode: "human" prints the bits, and "rgb_array" gives them as a picture.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    # Its "human" mode opens no window, so training has no reason to warn of one.
    _renders_as_text = True

    def __init__(
        self,
        n_bits: int = 10,
        continuous: bool = False,
        max_steps: int | None = None,
        discrete_obs_space: bool = False,
        image_obs_space: bool = False,
        channel_first: bool = True,
        render_mode: str = "human",
    ) -> None:
        if discrete_obs_space and image_obs_space:
            raise UsageError("discrete_obs_space and image_obs_space are both set. Choose one.")
        self.n_bits = n_bits = checks.count("n_bits", n_bits)
        self.max_steps = n_bits if max_steps is None else checks.count("max_steps", max_steps)
        self.continuous, self.render_mode = continuous, render_mode
        self._view: spaces.Space = spaces.Discrete(2**n_bits) if discrete_obs_space else spaces.MultiBinary(n_bits)
        if image_obs_space:
            shape = (1, IMAGE_SIDE, IMAGE_SIDE) if channel_first else (IMAGE_SIDE, IMAGE_SIDE, 1)
            self._view = spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = spaces.Dict(
            dict.fromkeys(("observation", "achieved_goal", "desired_goal"), self._view)
        )
        self.action_space = spaces.Box(-1, 1, (n_bits,), np.float32) if continuous else spaces.Discrete(n_bits)
        self.desired_goal, self.state = np.ones(n_bits, np.int8), np.zeros(n_bits, np.int8)
        self.current_step = 0

    def _show(self, bits: np.ndarray) -> Any:
        if isinstance(self._view, spaces.Discrete):
            return int(bits @ 2 ** np.arange(self.n_bits))
        if isinstance(self._view, spaces.Box):
            return np.pad(255 * bits.astype(np.uint8), (0, IMAGE_SIDE**2 - self.n_bits)).reshape(self._view.shape)
        return bits.copy()

    def _observe(self) -> dict[str, Any]:
        shown = {"observation": self.state, "achieved_goal": self.state, "desired_goal": self.desired_goal}
        return {key: self._show(bits) for key, bits in shown.items()}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.current_step, self.state = 0, self.np_random.integers(0, 2, self.n_bits, np.int8)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state[np.asarray(action) > 0 if self.continuous else action] ^= 1
        self.current_step += 1
        reached = bool((self.state == self.desired_goal).all())
        return self._observe(), reached - 1.0, reached, self.current_step >= self.max_steps, {"is_success": reached}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, _info: Any) -> np.ndarray:
        """0 where the goals are equal and -1 elsewhere, for one pair or a batch."""
        differences = np.asarray(achieved_goal) != np.asarray(desired_goal)
        return 0 - differences.any(axis=tuple(range(-len(self._view.shape or ()), 0))).astype(np.float32)

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return np.kron(self.state.astype(np.uint8)[None, :, None], np.full((16, 16, 3), 255, np.uint8))
        print("".join(map(str, self.state)))
        return None
