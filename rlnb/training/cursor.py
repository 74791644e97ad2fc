"""Where the training env stands, and getting an env ready for a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError, diverged
from rlnb.spaces import Obs, layout
from rlnb.vec.base import VecEnv, is_vecenv_wrapped, layers
from rlnb.vec.finite import FiniteCheck, all_finite
from rlnb.vec.make import as_vec_env
from rlnb.vec.normalize import VecNormalize, unwrap_vec_normalize
from rlnb.vec.transpose import VecTransposeImage, has_channels_last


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


def prepare_env(env: Any, statistics: VecNormalize | None = None, monitor: bool = True) -> VecEnv:
    """Any env as a vec env with image channels first, under a copy of `statistics` unless it has its own."""
    vec_env = as_vec_env(env, monitor)
    if statistics is not None:
        own = unwrap_vec_normalize(vec_env)
        if own is None:
            normalizer = VecNormalize._from_state(statistics._state())
            normalizer.set_venv(vec_env)
            vec_env = normalizer
        elif own._is_fresh():
            own._copy_statistics(statistics)
    if has_channels_last(vec_env.observation_space) and not is_vecenv_wrapped(vec_env, VecTransposeImage):
        vec_env = VecTransposeImage(vec_env)
    return vec_env


def check_for_correct_spaces(env: Any, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse an env whose spaces are not the model's."""
    _compare(env, observation_space, action_space, lambda space: space)


def require_same_layout(env: Any, model: Any) -> None:
    """Looser: bounds may differ, as they do when a policy is tried on a variant of its env."""
    _compare(env, model.observation_space, model.action_space, layout)


def _compare(env: Any, observation_space: spaces.Space, action_space: spaces.Space, key: Callable[[Any], Any]) -> None:
    pairs = {"Observation": (observation_space, env.observation_space), "Action": (action_space, env.action_space)}
    for kind, (ours, theirs) in pairs.items():
        if key(ours) != key(theirs):
            raise UsageError(
                f"{kind} spaces do not match: the model has {ours}, and this env has {theirs}. "
                "Make the env with the id, arguments and wrappers that the model was trained with."
            )
