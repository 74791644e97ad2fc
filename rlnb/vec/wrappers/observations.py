"""Vec wrappers that rearrange observations: stacking frames, and picking one key."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError, suggest
from rlnb.spaces import Obs, is_image_space, is_image_space_channels_first, map_arrays, map_leaves, map_space
from rlnb.vec.base import VecEnv, VecEnvStepReturn
from rlnb.vec.wrappers.base import VecEnvWrapper


class VecExtractDictObs(VecEnvWrapper):
    """Keeps one key of Dict observations."""

    def __init__(self, venv: VecEnv, key: str) -> None:
        super().__init__(venv)
        space = venv.observation_space
        if not isinstance(space, spaces.Dict):
            raise UsageError(f"VecExtractDictObs needs Dict observations, and these are {space}. Leave it out.")
        if key not in space.spaces:
            raise UsageError(f"The observations have no key {key!r}. {suggest(key, space.spaces)}")
        self.key, self.observation_space = key, space[key]

    def reset(self) -> Obs:
        return self.venv.reset()[self.key]

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = info["terminal_observation"][self.key]
        return obs[self.key], rewards, dones, infos


class VecFrameStack(VecEnvWrapper):
    """Shows the last `n_stack` observations as one, oldest first, so that a policy can see motion.

    Before an episode's first frame there are zeros.

    Args:
        venv: A vec env whose observations are Boxes, or Dicts or Tuples of them.
        n_stack: How many frames.
        channels_order: The axis to stack along, "first" or "last", or a dict with one for each key.
            By default an image's channel axis, and otherwise the last.
    """

    def __init__(
        self, venv: VecEnv, n_stack: int, channels_order: str | Mapping[str, str | None] | None = None
    ) -> None:
        super().__init__(venv)
        self.n_stack = checks.count("n_stack", n_stack)
        self.channels_order = dict(channels_order) if isinstance(channels_order, Mapping) else channels_order
        self._frame_space = space = venv.observation_space
        if isinstance(channels_order, Mapping):
            if not isinstance(space, spaces.Dict) or channels_order.keys() - space.spaces.keys():
                raise UsageError(
                    f"channels_order names the keys {list(channels_order)}, but the observations are {space}."
                )
            self._axes = {key: _stacking_axes(part, channels_order.get(key)) for key, part in space.spaces.items()}
        else:
            self._axes = _stacking_axes(space, channels_order)
        stacked = []
        map_leaves(lambda leaf, axis: stacked.append(self._stacked_space(leaf, axis)), space, self._axes)
        self.observation_space = map_space(lambda _: stacked.pop(0), space)
        self._stack = self._empty()

    def _stacked_space(self, leaf: spaces.Box, axis: int) -> spaces.Box:
        low, high = (np.concatenate([bound] * self.n_stack, axis) for bound in (leaf.low, leaf.high))
        return spaces.Box(low, high, dtype=leaf.dtype.type)

    def _empty(self) -> Obs:
        return map_leaves(lambda leaf: np.zeros((self.num_envs, *leaf.shape), leaf.dtype), self.observation_space)

    def _pushed(self, stack: Obs, frames: Obs) -> Obs:
        """Drop the oldest frame of `stack` and append a new one. Axes count from the end, so batches work too."""

        def push(leaf: spaces.Box, axis: int, old: np.ndarray, new: Any) -> np.ndarray:
            kept = np.split(old, [leaf.shape[axis]], axis)[1]
            return np.concatenate([kept, np.asarray(new, leaf.dtype)], axis)

        return map_leaves(push, self._frame_space, self._axes, stack, frames)

    def reset(self) -> Obs:
        self._stack = self._pushed(self._empty(), self.venv.reset())
        return map_arrays(np.array, self._stack)

    def step_wait(self) -> VecEnvStepReturn:
        frames, rewards, dones, infos = self.venv.step_wait()
        for index in dones.nonzero()[0]:
            own = map_arrays(itemgetter(index), self._stack)
            if "terminal_observation" in infos[index]:
                infos[index]["terminal_observation"] = self._pushed(own, infos[index]["terminal_observation"])
            map_arrays(lambda view: view.fill(0), own)
        self._stack = self._pushed(self._stack, frames)
        return map_arrays(np.array, self._stack), rewards, dones, infos


def _stacking_axes(space: spaces.Space, order: str | None) -> Any:
    def axis(leaf: spaces.Space) -> int:
        if not isinstance(leaf, spaces.Box) or not leaf.shape:
            raise UsageError(f"VecFrameStack stacks Boxes, not {leaf}. Wrap the env in gymnasium's FlattenObservation.")
        if order is None:
            return -3 if is_image_space(leaf) and is_image_space_channels_first(leaf) else -1
        return -len(leaf.shape) if checks.one_of("channels_order", order, ("first", "last")) == "first" else -1

    return map_leaves(axis, space)
