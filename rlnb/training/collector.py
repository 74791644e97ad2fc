"""The one loop that steps the training env, for every algorithm. It can be left after any step and continued."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlnb.errors import diverged
from rlnb.spaces import Obs
from rlnb.training.callbacks.base import BaseCallback, StepLocals
from rlnb.training.control import Control, Halt
from rlnb.training.report import Reporter
from rlnb.vec.base import VecEnv, VecEnvStepReturn, layers
from rlnb.vec.finite import FiniteCheck, all_finite
from rlnb.vec.stand_ins import StandIns
from rlnb.vec.wrappers.normalize import VecNormalize, unwrap_vec_normalize

# What an algorithm stores for a step, with a row for each env: "actions", and the other columns that it declares.
Columns = dict[str, np.ndarray]


class Storage(Protocol):
    """Where the steps between two updates go."""

    def store(
        self,
        obs: Obs,
        episode_starts: np.ndarray,
        columns: Columns,
        outcome: VecEnvStepReturn,
        ended: Sequence[int],
        stand_ins: StandIns | None,
    ) -> bool:
        """Store one step of every env, and say whether that completes the round.

        `ended` lists the envs whose episodes ended. `stand_ins` is set where some envs spent the step on a reset.
        """

    def is_complete(self) -> bool: ...

    def callback_locals(self, obs: Obs, columns: Columns, env_actions: np.ndarray, step_locals: StepLocals) -> None:
        """Add what callbacks can read about the step that was stored last."""

    def replace_rewards(self, rewards: np.ndarray) -> None:
        """A callback has changed that step's rewards."""


class Actor(NamedTuple):
    """The algorithm's part in a step."""

    start_episodes: Callable[[], None]
    choose: Callable[[Obs], Columns]
    to_env: Callable[[np.ndarray], np.ndarray]
    # Called with the envs whose episodes ended.
    count_step: Callable[[list[int]], None]
    num_timesteps: Callable[[], int]
    # Called with those envs, if there are any, once callbacks have seen the step.
    end_episodes: Callable[[list[int]], None]
    # For a compiled env: does all of the above for many steps at once, and says whether it could.
    take_many_steps: Callable[[], bool] | None = None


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
        self.env, self._innermost, self._moves_expected = (
            env,
            innermost if isinstance(innermost, VecEnv) else VecEnv,
            None,
        )
        if env is not None:
            self._finite, self._normalizer = FiniteCheck(env.observation_space), unwrap_vec_normalize(env)
            self._acts_in_floats = getattr(env.action_space.dtype, "kind", None) == "f"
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
        start_episodes, choose, to_env, count_step, num_timesteps, end_episodes, take_many_steps = actor
        control, report = self._control, self._report
        is_complete = storage.is_complete()
        while True:  # Python 3.11 specialises a function's bytecode only after unconditional jumps.
            if is_complete:
                return
            if self._moves_expected != self._innermost._moves:
                start_episodes()
            if take_many_steps is not None and take_many_steps():
                is_complete = storage.is_complete()
                if control.attention:
                    raise Halt
                continue
            columns = choose(obs := self.obs)
            actions = to_env(columns["actions"])
            if self._acts_in_floats and not all_finite(actions):
                raise diverged({}, "the action to be taken")

            self._moves_expected = None
            new_obs, rewards, dones, infos = outcome = self.env.step(actions)
            if (resetting := self._innermost._resetting) is None:
                ended, stand_ins = dones.nonzero()[0].tolist(), None
            else:
                ended, stand_ins = (dones & ~resetting).nonzero()[0].tolist(), StandIns(resetting)
            self._finite.step(new_obs, rewards, ended, infos)

            is_complete = storage.store(obs, self.episode_starts, columns, outcome, ended, stand_ins)
            self.obs, self.episode_starts, self._moves_expected = new_obs, dones, self._innermost._moves
            count_step(ended)
            if ended or report.adds_up_episodes or report.metrics is not None:
                report.stepped(num_timesteps(), rewards, ended, infos, self._normalizer)

            # The step is stored before callbacks run, so that one which saves, raises or stops finds the model whole.
            if callback is not None:
                step_locals.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos)
                storage.callback_locals(obs, columns, actions, step_locals)
                callback.update_locals(step_locals)
                before = rewards.tobytes()
                if not callback.on_step():
                    control.stop()
                if rewards.tobytes() != before:
                    storage.replace_rewards(rewards if stand_ins is None else rewards[stand_ins.sources])
                is_complete = storage.is_complete()
            if ended:
                end_episodes(ended)
            if control.attention:
                raise Halt
