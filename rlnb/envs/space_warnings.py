"""The warnings of `check_env` about spaces that make training hard or impossible, each with its fix."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlnb.spaces import ARRAY_SPACES, is_image_space, is_image_space_channels_first, leaves

_GOAL_KEYS = ("achieved_goal", "desired_goal")
# The default CNN's three convolutions reduce a smaller image to zero pixels.
_SMALLEST_IMAGE = 36


def is_goal_space(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and all(key in space.spaces for key in _GOAL_KEYS)


def space_warnings(env: gym.Env) -> Iterator[str]:
    for path, leaf in leaves(env.observation_space):
        name = "observation_space" + "".join(f"[{key!r}]" for key in path)
        if not isinstance(leaf, ARRAY_SPACES):
            yield (
                f"{name} is a {type(leaf).__name__} space, which is not supported for training. Turn it into a Box "
                "of fixed size, padded if need be, with a gymnasium.ObservationWrapper."
            )
        elif isinstance(leaf, spaces.Box):
            yield from _on_box(name, leaf)
    yield from _on_actions(env.action_space)
    yield from _on_goals(env)


def _on_box(name: str, box: spaces.Box) -> Iterator[str]:
    if len(box.shape) == 3:
        if not is_image_space(box):
            yield (
                f"{name} has the three axes of an image, but is {box.dtype} from {box.low.min()} to {box.high.max()}. "
                "For a CNN, make it uint8 from 0 to 255; or, if it is scaled and has its channels first, pass "
                "policy_kwargs=dict(normalize_images=False)."
            )
        height, width = box.shape[1:] if is_image_space_channels_first(box) else box.shape[:2]
        if min(height, width) < _SMALLEST_IMAGE:
            yield (
                f"{name} is an image of {height}x{width}, taking its shortest axis for the channels. The default CNN "
                f"needs {_SMALLEST_IMAGE}x{_SMALLEST_IMAGE}: enlarge it, flatten it, or write a features extractor."
            )
    elif len(box.shape) > 1:
        yield (
            f"{name} has the shape {box.shape}, so it is neither a vector nor an image and will be flattened. "
            "If it is an image, give it the shape (height, width, channels)."
        )


def _on_actions(space: Any) -> Iterator[str]:
    if not isinstance(space, ARRAY_SPACES):
        yield (
            f"action_space is a {type(space).__name__} space, which is not supported for training. Offer a Box, "
            "Discrete, MultiDiscrete or MultiBinary with a gymnasium.ActionWrapper."
        )
    elif isinstance(space, spaces.Box):
        if (space.low != -1).any() or (space.high != 1).any():
            yield (
                f"action_space is {space}, but a new policy explores around 0 with a spread of about 1. Let every "
                "action run from -1 to 1, as gymnasium.wrappers.RescaleAction(env, -1, 1) does."
            )
        if space.dtype != np.float32:
            yield f"action_space has the dtype {space.dtype}, but policies compute in float32. Declare it as that."


def _on_goals(env: gym.Env) -> Iterator[str]:
    space = env.observation_space
    if not isinstance(space, spaces.Dict) or not any(key in space.spaces for key in _GOAL_KEYS):
        return
    if not is_goal_space(space):
        yield f"A goal env's observations have both of the keys {_GOAL_KEYS}, but these have {list(space)}. Add it."
    elif not env.has_wrapper_attr("compute_reward"):
        yield "The observations have goals, but hindsight replay also needs compute_reward(achieved, desired, info)."
