"""Putting image channels first, as torch's convolutions want them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import Obs, is_image_space, is_image_space_channels_first, leaves, map_leaves, map_space
from rlnb.vec.base import VecEnv, VecEnvStepReturn
from rlnb.vec.wrappers.base import VecEnvWrapper


def has_channels_last(space: spaces.Space) -> bool:
    return any(is_image_space(leaf) and not is_image_space_channels_first(leaf) for _, leaf in leaves(space))


class VecTransposeImage(VecEnvWrapper):
    """Turns (height, width, channels) images into (channels, height, width). Models add it when they need it.

    Args:
        venv: The vec env to wrap.
        skip: Change nothing. This keeps a model from transposing images whose order it would guess wrongly.
    """

    def __init__(self, venv: VecEnv, skip: bool = False) -> None:
        super().__init__(venv)
        self.skip = skip
        if not skip:
            if not has_channels_last(venv.observation_space):
                raise UsageError(
                    "VecTransposeImage needs uint8 images from 0 to 255 with the channels last, "
                    f"but the observations are {venv.observation_space}. Leave the wrapper out."
                )
            self.observation_space = map_space(self._transposed_space, venv.observation_space)
        self._inner_space = venv.observation_space
        self._images = {id(leaf) for _, leaf in leaves(self._inner_space) if not skip and has_channels_last(leaf)}

    @staticmethod
    def _transposed_space(leaf: Any) -> spaces.Space:
        return spaces.Box(0, 255, (leaf.shape[2], *leaf.shape[:2]), np.uint8) if has_channels_last(leaf) else leaf

    @staticmethod
    def transpose_image(image: np.ndarray) -> np.ndarray:
        """Move the channels of one image, or of a batch, to the front."""
        return np.moveaxis(image, -1, -3)

    def _transposed(self, obs: Obs) -> Obs:
        return map_leaves(
            lambda leaf, x: self.transpose_image(x) if id(leaf) in self._images else x, self._inner_space, obs
        )

    def reset(self) -> Obs:
        return self._transposed(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self._transposed(info["terminal_observation"])
        return self._transposed(obs), rewards, dones, infos
