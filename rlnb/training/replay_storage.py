"""Storing the steps between two off-policy updates in the replay buffer, as they were before normalisation."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from rlnb import checks
from rlnb.buffers.replay import ReplayBuffer
from rlnb.errors import UsageError, notice
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, map_arrays, pick
from rlnb.training.callbacks.base import StepLocals
from rlnb.training.collector import Columns
from rlnb.training.replay_setup import with_raw_parts
from rlnb.vec.base import VecEnvStepReturn
from rlnb.vec.stand_ins import StandIns
from rlnb.vec.wrappers.normalize import VecNormalize


class TrainFrequencyUnit(StrEnum):
    """What `train_freq` counts."""

    STEP = "step"
    EPISODE = "episode"


class TrainFreq(NamedTuple):
    """`train_freq` as a model keeps it: so many steps or episodes between updates."""

    frequency: int
    unit: TrainFrequencyUnit

    def __repr__(self) -> str:
        return repr((self.frequency, str(self.unit)))


def train_frequency(name: str, value: Any) -> TrainFreq:
    pair = value if isinstance(value, tuple | list) else (value, "step")
    if len(pair) != 2:
        raise UsageError(f"{name}={value!r} is not valid: give a number of steps, or a pair such as (1, 'episode').")
    unit = checks.one_of(f"{name}'s unit", pair[1], map(str, TrainFrequencyUnit))
    return TrainFreq(checks.count(name, pair[0]), TrainFrequencyUnit(unit))


class ReplayStorage:
    """Counts a round's steps. The model tells it at the start of each round where they go."""

    def __init__(self) -> None:
        # The observations that the next actions answer.
        self.raw_obs: Obs = None
        self.restart()

    def restart(self) -> None:
        # A round collects steps of the vec env until `train_freq` is met, and is followed by its updates.
        self.is_collecting, self.steps, self.episodes, self.updates_due = False, 0, 0, 0

    def aim_at(self, buffer: ReplayBuffer, normalizer: VecNormalize | None, train_freq: TrainFreq) -> None:
        self.buffer, self.normalizer, self.train_freq = buffer, normalizer, train_freq
        self._add = buffer.add if is_overridden(buffer, "add") else buffer._store

    def is_complete(self) -> bool:
        frequency, unit = self.train_freq
        if unit == "step":
            return self.steps >= frequency
        if self.steps == 10_000 and not self.episodes:
            notice("train_freq waits for an episode to end, and none has in 10,000 steps. Give the env a TimeLimit.")
        return self.episodes >= frequency

    def store(
        self,
        obs: Obs,
        episode_starts: np.ndarray,
        columns: Columns,
        outcome: VecEnvStepReturn,
        ended: Sequence[int],
        stand_ins: StandIns | None,
    ) -> bool:
        raw_obs, rewards, dones, infos = outcome
        if self.normalizer is not None:
            raw_obs = with_raw_parts(self.normalizer, raw_obs, self.normalizer.old_obs)
            rewards = self.normalizer.old_reward
        next_obs = self._with_terminal_observations(raw_obs, ended, infos) if ended else raw_obs
        if stand_ins is None:
            self._add(self.raw_obs, next_obs, columns["actions"], rewards, dones, infos)
        else:
            self._add_with(stand_ins, next_obs, columns["actions"], rewards, dones, infos)
        self.raw_obs = map_arrays(np.array, raw_obs)  # A vec env may write its next step into the same arrays.
        self.steps += 1
        self.episodes += len(ended)
        return self.is_complete()

    def _add_with(
        self,
        stand_ins: StandIns,
        next_obs: Obs,
        actions: np.ndarray,
        rewards: np.ndarray,
        dones: np.ndarray,
        infos: Any,
    ) -> None:
        obs, next_obs, actions, rewards = stand_ins.rows(self.raw_obs, next_obs, actions, rewards)
        self._add(obs, next_obs, actions, rewards, dones, [infos[source] for source in stand_ins.sources])
        unended = stand_ins.idle[~dones[stand_ins.sources[stand_ins.idle]]]
        self.buffer.timeouts[(self.buffer.pos - 1) % self.buffer.buffer_size, unended] = 1

    def _with_terminal_observations(self, raw_obs: Obs, ended: Sequence[int], infos: Any) -> Obs:
        """What each env's action led to. Where an episode ended, `raw_obs` already belongs to the next one."""
        next_obs, normalizer = map_arrays(np.array, raw_obs), self.normalizer
        for env in ended:
            if (last := infos[env].get("terminal_observation")) is not None:
                if normalizer is not None:
                    last = with_raw_parts(normalizer, last, normalizer._raw_last(env, last))
                for path in self.buffer._paths:
                    pick(next_obs, path)[env] = pick(last, path)
        return next_obs

    def callback_locals(self, obs: Obs, columns: Columns, env_actions: np.ndarray, step_locals: StepLocals) -> None:
        step_locals.update(actions=env_actions, buffer_actions=columns["actions"])

    def replace_rewards(self, rewards: np.ndarray) -> None:
        if self.buffer.size():
            raw = rewards if self.normalizer is None else self.normalizer.unnormalize_reward(rewards)
            self.buffer.rewards[(self.buffer.pos - 1) % self.buffer.buffer_size] = raw
