"""sb3-contrib's wrappers for one env."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.spaces import Obs


class ActionMasker(gym.Wrapper):
    """Gives an env the `action_masks()` method that `MaskablePPO` reads.

    Args:
        action_mask_fn: A function from the wrapped env to its present mask, or the name of a method that gives it.
    """

    def __init__(self, env: gym.Env, action_mask_fn: str | Callable[[Any], Any]) -> None:
        super().__init__(env)
        is_name = isinstance(action_mask_fn, str) and env.has_wrapper_attr(action_mask_fn)
        if not callable(env.get_wrapper_attr(str(action_mask_fn)) if is_name else action_mask_fn):
            raise UsageError(
                f"action_mask_fn is {action_mask_fn!r}, which is neither a function nor the name of a method of {env}. "
                "Write ActionMasker(env, lambda env: ...)."
            )
        self._action_mask_fn = action_mask_fn

    def action_masks(self) -> Any:
        if not isinstance(self._action_mask_fn, str):
            return self._action_mask_fn(self.env)
        method = self.env.get_wrapper_attr(self._action_mask_fn)
        # sb3-contrib passes the env to a named method too, so methods written for it take one.
        return (partial(method, self.env) if _takes_an_argument(method) else method)()


def _takes_an_argument(method: Callable[..., Any]) -> bool:
    code = getattr(getattr(method, "__func__", method), "__code__", None)
    required = 0 if code is None else code.co_argcount - len(getattr(method, "__defaults__", None) or ())
    return required > hasattr(method, "__self__")


class TimeFeatureWrapper(gym.Wrapper):
    """Appends the share of the episode that is left, from 1 down to 0 (Pardo et al., 2018, arXiv:1712.00378).

    The observations must be a vector, or a Dict with one under "observation".

    Args:
        max_steps: The length of an episode, for an env whose spec has no time limit.
        test_mode: Keep the feature at 1, to see whether the agent has come to rely on it.
    """

    def __init__(self, env: gym.Env, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        space = env.observation_space
        box = space.spaces.get("observation") if isinstance(space, spaces.Dict) else space
        if not isinstance(box, spaces.Box) or len(box.shape) != 1 or not np.issubdtype(box.dtype, np.floating):
            raise UsageError(
                "TimeFeatureWrapper only supports a 1D Box of floats, alone or under a Dict's 'observation' key, and "
                f"the observations are {space}. Convert them first, for example with FlattenObservation."
            )
        self.dtype = box.dtype
        longer = spaces.Box(self._appended(box.low, 0), self._appended(box.high, 1), dtype=box.dtype.type)
        is_dict = isinstance(space, spaces.Dict)
        self.observation_space = spaces.Dict([*{**space, "observation": longer}.items()]) if is_dict else longer  # type: ignore[dict-item]
        self._max_steps = getattr(env.spec, "max_episode_steps", None) or checks.count("max_steps", max_steps)
        self._test_mode, self._current_step = checks.flag("test_mode", test_mode), 0

    def reset(self, **kwargs: Any) -> tuple[Obs, dict[str, Any]]:
        self._current_step = 0
        obs, info = self.env.reset(**kwargs)
        return self._with_time(obs), info

    def step(self, action: Any) -> Any:
        self._current_step += 1
        obs, *outcome = self.env.step(action)
        return self._with_time(obs), *outcome

    def _with_time(self, obs: Obs) -> Obs:
        left = 1.0 if self._test_mode else 1 - self._current_step / self._max_steps
        if isinstance(obs, dict):
            return obs | {"observation": self._appended(obs["observation"], left)}
        return self._appended(obs, left)

    def _appended(self, vector: np.ndarray, number: float) -> np.ndarray:
        return np.append(vector, number).astype(self.dtype)
