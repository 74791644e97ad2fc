"""Storing the steps between two off-policy updates in the replay buffer, as they were before normalisation."""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from rlnb import checks
from rlnb.buffers.replay import ReplayBuffer
from rlnb.errors import UsageError
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, leaves, map_arrays, pick
from rlnb.training.callbacks import StepLocals
from rlnb.training.collector import Step
from rlnb.training.replay_setup import with_raw_parts
from rlnb.vec.normalize import VecNormalize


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
        self.buffer, self.normalizer = buffer, normalizer
        self._frequency, self._counts_steps = train_freq.frequency, train_freq.unit == "step"
        self._add = self._add_as_given if is_overridden(buffer, "add") else buffer._store

    def _add_as_given(self, obs: Obs, next_obs: Obs, actions: np.ndarray, *rest: Any) -> None:
        """An `add` of the user's gets Discrete actions as a vector, as in SB3."""
        self.buffer.add(obs, next_obs, actions if self.buffer.action_space.shape else actions[:, 0], *rest)

    def is_complete(self) -> bool:
        return (self.steps if self._counts_steps else self.episodes) >= self._frequency

    def store(self, step: Step) -> None:
        _, _, columns, _, obs, rewards, dones, infos, ended, stand_ins = step
        buffer, actions = self.buffer, columns["actions"].reshape(len(dones), -1)
        if self.normalizer is not None:
            obs, rewards = with_raw_parts(self.normalizer, obs, self.normalizer.old_obs), self.normalizer.old_reward
        next_obs = self._with_terminal_observations(obs, step) if ended else obs
        if stand_ins is None:
            self._add(self.raw_obs, next_obs, actions, rewards, dones, infos)
        else:
            infos = [infos[source] for source in stand_ins.sources]
            self._add(*stand_ins.rows(self.raw_obs, next_obs, actions, rewards), dones, infos)
            unended = stand_ins.idle[~dones[stand_ins.sources[stand_ins.idle]]]
            buffer.timeouts[(buffer.pos - 1) % buffer.buffer_size, unended] = 1
        # Copied, as a vec env may write its next step into the same arrays.
        self.raw_obs = obs.copy() if type(obs) is np.ndarray else map_arrays(np.array, obs)
        self.steps += 1
        self.episodes += len(ended)

    def _with_terminal_observations(self, raw_obs: Obs, step: Step) -> Obs:
        """What each env's action led to. Where an episode ended, `raw_obs` already belongs to the next one."""
        next_obs, normalizer = map_arrays(np.array, raw_obs), self.normalizer
        for env in step.ended:
            if (last := step.infos[env].get("terminal_observation")) is not None:
                last = last if normalizer is None else with_raw_parts(normalizer, last, normalizer._raw_terminal.get(env))
                for path, _ in leaves(self.buffer.observation_space):
                    pick(next_obs, path)[env] = pick(last, path)
        return next_obs

    def callback_locals(self, step: Step, step_locals: StepLocals) -> None:
        step_locals.update(actions=step.env_actions, buffer_actions=step.columns["actions"])

    def replace_rewards(self, step: Step) -> None:
        rewards = step.rewards if self.normalizer is None else self.normalizer.unnormalize_reward(step.rewards)
        if self.buffer.size():
            sources = slice(None) if step.stand_ins is None else step.stand_ins.sources
            self.buffer.rewards[(self.buffer.pos - 1) % self.buffer.buffer_size] = rewards[sources]
