"""Where the training env stands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import diverged
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.finite import FiniteCheck, all_finite


@dataclass
class StoredSpaces:
    """Stands in for the env while a model is rebuilt from a checkpoint."""

    observation_space: spaces.Space
    action_space: spaces.Space
    num_envs: int


class EnvCursor:
    """The observations that the next actions answer.

    They are stale once anyone else has stepped or reset the env, or a step has failed halfway.
    Training then goes on from fresh episodes.
    """

    def __init__(self) -> None:
        self.env: Any = None
        self.obs: Obs = None
        self.episode_starts = np.ones(0, bool)
        self._innermost: Any = None
        self._moves_expected: int | None = None

    def attach(self, env: VecEnv | None, keep_place: bool = False) -> None:
        self.env, self._innermost = env, None if env is None else layers(env)[-1]
        if env is not None:
            self.finite = FiniteCheck(env.observation_space)
        self.lose_place()
        if keep_place and env is not None and env.num_envs == len(self.episode_starts):
            self.advance(self.obs, self.episode_starts)

    @property
    def stale(self) -> bool:
        return self._moves_expected != getattr(self._innermost, "_moves", 0)

    def lose_place(self) -> None:
        self._moves_expected = None

    def advance(self, obs: Obs, episode_starts: np.ndarray) -> None:
        self.obs, self.episode_starts = obs, episode_starts
        self._moves_expected = getattr(self._innermost, "_moves", 0)

    def reset(self) -> None:
        self.lose_place()
        obs = self.env.reset()
        self.finite.observations(obs)
        self.advance(obs, np.ones(self.env.num_envs, bool))

    def step(self, actions: np.ndarray) -> tuple[Obs, np.ndarray, np.ndarray, Any, list[int]]:
        """The env's step, checked, and the envs whose episodes ended. The place is lost until `advance` is called."""
        if actions.dtype.kind == "f" and not all_finite(actions):
            raise diverged({}, "the action to be taken")
        self._moves_expected = None
        obs, rewards, dones, infos = self.env.step(actions)
        ended = dones.nonzero()[0].tolist()
        self.finite.step(obs, rewards, ended, infos)
        return obs, rewards, dones, infos, ended
