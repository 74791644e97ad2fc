"""Gathering the steps between two off-policy updates. It can be left after any env step and taken up again."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.spaces import Obs, map_arrays, pick
from rlnb.training.control import Halt
from rlnb.training.replay import with_raw_parts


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


@dataclass
class Explorer:
    """How much of the round under way has been collected. `steps` counts steps of the vec env."""

    steps: int = 0
    episodes: int = 0

    def collect(self, model: Any, engine: Any, callback: Any, step_locals: Any) -> None:
        """Step the env into the replay buffer until `train_freq` says that an update is due."""
        cursor, control, report, to_env = model._cursor, model._control, model._report, model.policy._action_map
        state = vars(model)  # Written directly: the model's __setattr__ would be a twentieth of a step.
        wanted, unit = model.train_freq
        by_episodes = unit is TrainFrequencyUnit.EPISODE
        while (self.episodes if by_episodes else self.steps) < wanted:
            if cursor.stale:
                model._start_episodes()
            buffer, normalizer, obs = model.replay_buffer, model._normalizer, cursor.obs
            actions = model._explore(engine, obs, self.steps)
            env_actions = to_env(actions)
            new_obs, rewards, dones, infos, ended = cursor.step(env_actions)

            if len(infos):
                state["_raw_obs"] = _store(model, actions, new_obs, rewards, dones, infos, ended)
            else:  # The cursor took its shortcut.
                buffer._add_uneventful(model._raw_obs, new_obs, actions, rewards)
                state["_raw_obs"] = new_obs
            cursor.advance(new_obs, dones)
            state["num_timesteps"] += len(dones)
            self.steps += 1
            self.episodes += len(ended)
            if ended or report._unmonitored is not None:
                report.stepped(model.num_timesteps, rewards, ended, infos, normalizer)
            model._stepped(engine, ended)

            # The step is stored before callbacks run, so that one which saves, raises or stops finds the model whole.
            if callback is not None:
                step_locals.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos)
                step_locals.update(actions=env_actions, buffer_actions=actions)
                callback.update_locals(step_locals)
                unshaped = rewards.copy()
                if not callback.on_step():
                    control.stop()
                if buffer.size() and (rewards != unshaped).any():
                    shaped = rewards if normalizer is None else normalizer.unnormalize_reward(rewards)
                    shaped = shaped if cursor.stand_ins is None else shaped[cursor.stand_ins.sources]
                    buffer.rewards[(buffer.pos - 1) % buffer.buffer_size] = shaped
            if ended:
                model._count_episodes(len(ended))
            if control.attention:
                raise Halt


def _store(model: Any, actions: np.ndarray, obs: Obs, rewards: Any, dones: Any, infos: Any, ended: list[int]) -> Obs:
    """Add a step to the buffer as it was before normalising, and return its raw observations."""
    buffer, normalizer = model.replay_buffer, model._normalizer
    if normalizer is not None:
        obs, rewards = with_raw_parts(normalizer, obs, normalizer.old_obs), normalizer.old_reward
    outcomes = _with_last_observations(model, obs, ended, infos) if ended else obs
    if (stand_ins := model._cursor.stand_ins) is None:
        buffer.add(model._raw_obs, outcomes, actions, rewards, dones, infos)
    else:
        stored = stand_ins.rows(model._raw_obs, outcomes, actions, rewards)
        buffer.add(*stored, dones, [infos[source] for source in stand_ins.sources])
        unended = stand_ins.idle[~dones[stand_ins.sources[stand_ins.idle]]]
        buffer.timeouts[(buffer.pos - 1) % buffer.buffer_size, unended] = 1
    return map_arrays(np.array, obs)  # Copied, as a vec env may write its next step into the same arrays.


def _with_last_observations(model: Any, raw_obs: Obs, ended: list[int], infos: Any) -> Obs:
    """What each env's action led to. Where an episode ended, `raw_obs` already belongs to the next one."""
    outcomes, normalizer = map_arrays(np.array, raw_obs), model._normalizer
    for env in ended:
        last = infos[env].get("terminal_observation")
        if last is not None:
            last = last if normalizer is None else with_raw_parts(normalizer, last, normalizer._raw_terminal.get(env))
            for path in model.replay_buffer._paths:
                pick(outcomes, path)[env] = pick(last, path)
    return outcomes
