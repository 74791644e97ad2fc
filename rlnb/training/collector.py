"""The one loop that steps the training env, for every algorithm. It can be left after any step and continued."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlnb.errors import diverged
from rlnb.spaces import Obs
from rlnb.training.callbacks import BaseCallback, StepLocals
from rlnb.training.control import Control, Halt
from rlnb.training.report import Reporter
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.finite import FiniteCheck, all_finite
from rlnb.vec.normalize import VecNormalize, unwrap_vec_normalize
from rlnb.vec.stand_ins import StandIns

# What an algorithm stores for a step, with a row for each env: "actions", and the other columns that it declares.
Columns = dict[str, np.ndarray]


class Step(NamedTuple):
    """One step of every env. `ended` lists the envs whose episodes ended."""

    obs: Obs
    episode_starts: np.ndarray
    columns: Columns
    env_actions: np.ndarray
    new_obs: Obs
    rewards: np.ndarray
    dones: np.ndarray
    infos: Sequence[dict[str, Any]]
    ended: list[int]
    # Set where some envs spent the step on a reset, which is no transition.
    stand_ins: StandIns | None


class Storage(Protocol):
    """Where the steps between two updates go."""

    def is_complete(self) -> bool: ...

    def store(self, step: Step) -> None: ...

    def callback_locals(self, step: Step, step_locals: StepLocals) -> None:
        """Add what callbacks can read about the step that was stored last."""

    def replace_rewards(self, step: Step) -> None:
        """A callback has changed that step's rewards in place."""


class Actor(NamedTuple):
    """The algorithm's part in a step."""

    start_episodes: Callable[[], None]
    choose: Callable[[Obs], Columns]
    to_env: Callable[[np.ndarray], np.ndarray]
    # Called with the envs whose episodes ended.
    count: Callable[[list[int]], None]
    num_timesteps: Callable[[], int]
    # Called with those envs, if there are any, once callbacks have seen the step.
    end_episodes: Callable[[list[int]], None]


class Collector:
    """Holds the env, and the observations that the next actions answer.

    Those are stale once anyone else has stepped or reset the env, or a step has failed halfway.
    Training then continues from new episodes.
    """

    def __init__(self, control: Control, report: Reporter) -> None:
        self._control, self._report = control, report
        self.env: Any = None
        self.obs: Obs = None
        self.episode_starts = np.ones(0, bool)
        self._innermost: Any = VecEnv
        self._normalizer: VecNormalize | None = None
        self._moves_expected: int | None = None

    def attach(self, env: VecEnv | None, keep_place: bool = False) -> None:
        innermost = None if env is None else layers(env)[-1]
        # Another library's vec env does not count its moves, and the class's own values then stand for it.
        self.env, self._innermost, self._moves_expected = env, innermost if isinstance(innermost, VecEnv) else VecEnv, None
        if env is not None:
            self._finite, self._normalizer = FiniteCheck(env.observation_space), unwrap_vec_normalize(env)
            if keep_place and env.num_envs == len(self.episode_starts):
                self._moves_expected = self._innermost._moves

    @property
    def stale(self) -> bool:
        return self._moves_expected != self._innermost._moves

    def mark_stale(self) -> None:
        self._moves_expected = None

    def reset(self) -> None:
        self._moves_expected = None
        obs = self.env.reset()
        self._finite.observations(obs)
        self.obs, self.episode_starts = obs, np.ones(self.env.num_envs, bool)
        self._moves_expected = self._innermost._moves
        self._report.episodes_restarted(self.env)

    def collect(self, actor: Actor, storage: Storage, callback: BaseCallback | None, step_locals: StepLocals) -> None:
        """Step the env until `storage` is complete."""
        start_episodes, choose, to_env, count, num_timesteps, end_episodes = actor
        control, report = self._control, self._report
        for _ in iter(storage.is_complete, True):  # Python 3.11 does not optimise a function for a `while` loop.
            if self._moves_expected != self._innermost._moves:
                start_episodes()
            columns = choose(self.obs)
            actions = to_env(columns["actions"])
            if actions.dtype.kind == "f" and not all_finite(actions):
                raise diverged({}, "the action to be taken")

            self._moves_expected = None
            new_obs, rewards, dones, infos = self.env.step(actions)
            resetting = self._innermost._resetting
            stand_ins = None if resetting is None else StandIns(resetting)
            ended = (dones if resetting is None else dones & ~resetting).nonzero()[0].tolist() if any(dones.tobytes()) else []
            self._finite.step(new_obs, rewards, ended, infos)

            step = tuple.__new__(Step, (self.obs, self.episode_starts, columns, actions, new_obs, rewards, dones, infos, ended, stand_ins))
            storage.store(step)
            self.obs, self.episode_starts, self._moves_expected = new_obs, dones, self._innermost._moves
            count(ended)
            if ended or report.adds_up_episodes:
                report.stepped(num_timesteps(), rewards, ended, infos, self._normalizer)

            # The step is stored before callbacks run, so that one which saves, raises or stops finds the model whole.
            if callback is not None:
                step_locals.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos)
                storage.callback_locals(step, step_locals)
                callback.update_locals(step_locals)
                before = rewards.tobytes()
                if not callback.on_step():
                    control.stop()
                if rewards.tobytes() != before:
                    storage.replace_rewards(step)
            if ended:
                end_episodes(ended)
            if control.attention:
                raise Halt
