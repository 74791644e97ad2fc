"""Where the training env stands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import diverged
from rlnb.fast.coverage import mirrored, why_overridden
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.dummy import DummyVecEnv
from rlnb.vec.finite import FiniteCheck, all_finite
from rlnb.vec.stand_ins import StandIns
from rlnb.vec.wrappers.normalize import VecNormalize

mirrored(DummyVecEnv, ["step", "step_async", "step_wait"])
mirrored(VecNormalize, ["step", "step_async", "step_wait", "normalize_obs", "normalize_reward"])
_NOT_DONE = np.zeros(1, bool)
_NOT_DONE.flags.writeable = False
_NUMBERS = frozenset((float, int, np.float64, np.float32))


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
        # Set for a step that some envs spent on a reset, which must not be stored.
        self.stand_ins: StandIns | None = None
        self._innermost: Any = None
        self._moves_expected: int | None = None
        # While `step` may take its shortcut, the shape and dtype of an observation.
        self._shortcut: Any = None
        self._normalize_step: Any = None

    def attach(self, env: VecEnv | None, keep_place: bool = False) -> None:
        self.env, self._innermost = env, None if env is None else layers(env)[-1]
        if env is not None:
            self.finite = FiniteCheck(env.observation_space)
        self.stand_ins = self._shortcut = self._normalize_step = None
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

    def allow_shortcut(self, unwatched: bool) -> None:
        """With one small env, building a vec env's arrays and infos costs as much as the env's own step.

        So where the caller says that no code of the user's would see them, `step` leaves them out of an uneventful
        step: its reward is then a float, and it has no infos.
        """
        env, self._shortcut = self.env, None
        if unwatched and type(env) is DummyVecEnv and env.num_envs == 1 and not env._group._on_trial:
            space = env.observation_space
            if type(space) is spaces.Box and len(space.shape) == 1 and space.shape[0] <= 64 and not why_overridden(env):
                self._shortcut = space.shape, space.dtype

    def normalize_by(self, normalize_step: Any) -> bool:
        """Let an engine's function do the arithmetic of a stock, outermost `VecNormalize`. Says whether it will."""
        is_stock = type(self.env) is VecNormalize and not why_overridden(self.env)
        self._normalize_step = normalize_step if is_stock else None
        return self._normalize_step is not None

    def step(self, actions: np.ndarray, taken: Any = None) -> tuple[Obs, Any, np.ndarray, Any, Any]:
        """The env's step, checked, and the envs whose episodes ended. The place is lost until `advance` is called.

        `taken` holds the results of the vec env inside the normaliser, where the caller has stepped it already.
        """
        if actions.dtype.kind == "f" and not all_finite(actions):
            raise diverged({}, "the action to be taken")
        self._moves_expected = None
        if self._normalize_step is not None:
            if taken is None:
                self.env.step_async(actions)
                taken = self.env.venv.step_wait()
            obs, rewards, dones, infos = self.env._finish_step(taken, self._normalize_step)
        elif self._shortcut is None:
            obs, rewards, dones, infos = self.env.step(actions)
        else:
            env, (shape, dtype) = self.env, self._shortcut
            env._moves += 1
            result = env.envs[0].step(actions[0])
            try:
                obs, reward, terminated, truncated, info = result
                is_plain = (
                    type(obs) is np.ndarray and obs.shape == shape and type(info) is dict and type(reward) in _NUMBERS
                )
                if is_plain and not (terminated or truncated) and abs(sum(obs.tolist(), float(reward))) < 1e30:
                    return obs.astype(dtype)[None], reward, _NOT_DONE, (), ()
            except (TypeError, ValueError):
                pass  # The vec env says what is wrong.
            obs, rewards, dones, infos = env._results(actions, [result])
        resetting = getattr(self._innermost, "_resetting", None)
        self.stand_ins = None if resetting is None else StandIns(resetting)
        ended = (dones if resetting is None else dones & ~resetting).nonzero()[0].tolist()
        if self._normalize_step is None:  # Otherwise the normaliser has looked.
            self.finite.step(obs, rewards, ended, infos)
        return obs, rewards, dones, infos, ended
