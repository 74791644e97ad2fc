"""Hindsight Experience Replay (Andrychowicz et al., 2017).

An episode that missed its goal still reached something. Replayed as if that had been the goal, it is a success
to learn from, even where the true reward is almost never seen.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from enum import StrEnum
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlnb import checks
from rlnb.buffers.replay import ReplayBuffer, Transitions
from rlnb.checkpoints.archive import can_store
from rlnb.errors import UsageError, notice
from rlnb.spaces import Obs

GOAL_KEYS = ("achieved_goal", "desired_goal")


class GoalSelectionStrategy(StrEnum):
    """Which of its episode's achieved goals a transition is given: a later one, the last one, or any."""

    FUTURE = "future"
    FINAL = "final"
    EPISODE = "episode"


class HerReplayBuffer(ReplayBuffer):
    """`replay_buffer_class=HerReplayBuffer`, for envs with `achieved_goal`, `desired_goal` and `compute_reward`.

    Only finished episodes are sampled.

    Args:
        env: The vec env whose `compute_reward` scores the new goals. The model passes its own.
        n_sampled_goal: How many relabelled transitions a minibatch has for each real one.
        goal_selection_strategy: "future", "final" or "episode".
        copy_info_dict: Keep each step's `info` for `compute_reward`, which otherwise gets empty ones.
    """

    episode_starts: np.ndarray
    episode_ends: np.ndarray
    infos: np.ndarray

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        env: Any = None,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_sampled_goal: int = 4,
        goal_selection_strategy: str = "future",
        copy_info_dict: bool = False,
    ) -> None:
        if not isinstance(observation_space, spaces.Dict) or not observation_space.spaces.keys() >= set(GOAL_KEYS):
            raise UsageError(
                "HerReplayBuffer needs Dict observations with the keys 'achieved_goal' and 'desired_goal', "
                f"but the env gives {observation_space}. Add them, or leave replay_buffer_class out."
            )
        achieved, desired = (observation_space[key] for key in GOAL_KEYS)
        if achieved.shape is None or achieved.shape != desired.shape:
            raise UsageError(
                f"achieved_goal is {achieved} and desired_goal is {desired}. Make them arrays of one shape."
            )
        strategy = checks.one_of(
            "goal_selection_strategy", str(goal_selection_strategy).lower(), map(str, GoalSelectionStrategy)
        )
        self.goal_selection_strategy = GoalSelectionStrategy(strategy)
        self.n_sampled_goal = checks.whole("n_sampled_goal", n_sampled_goal)
        self.copy_info_dict = checks.flag("copy_info_dict", copy_info_dict)
        memory = (optimize_memory_usage, handle_timeout_termination)
        super().__init__(buffer_size, observation_space, action_space, device, n_envs, *memory)
        self.set_env(env)

    def set_env(self, env: Any) -> None:
        if env is not None and not env.has_attr("compute_reward"):
            raise UsageError(
                "HerReplayBuffer needs the env to have compute_reward(achieved_goal, desired_goal, info), "
                "which scores a batch of goals. Add that method to the env."
            )
        self.env = env

    def reset(self) -> None:
        super().reset()
        # For each env, the step at which its present episode began. All steps before it are in finished episodes.
        self._finished = np.zeros(self.n_envs, np.int64)

    def _columns(self, rows: int) -> dict[str, Any]:
        shape = (rows, self.n_envs)
        columns = {"episode_starts": np.zeros(shape, np.int64), "episode_ends": np.zeros(shape, np.int64)}
        return super()._columns(rows) | columns | ({"infos": np.empty(shape, object)} if self.copy_info_dict else {})

    def _store(
        self, obs: Obs, next_obs: Obs, actions: np.ndarray, rewards: Any, dones: Any, infos: Sequence[dict[str, Any]]
    ) -> None:
        if self.full and self._added - self._finished.min() >= self.buffer_size:
            raise UsageError(
                f"An episode is longer than the {self.buffer_size:,} steps that the replay buffer holds for each of "
                f"its {self.n_envs} envs, and hindsight needs whole episodes. Raise buffer_size, or set a time limit."
            )
        row = self.pos
        super()._store(obs, next_obs, actions, rewards, dones, infos)
        if self.copy_info_dict:
            self.infos[row] = [
                deepcopy({k: v for k, v in info.items() if k != "terminal_observation"}) for info in infos
            ]
        self._close_episodes(self.dones[row].nonzero()[0])

    def truncate_last_trajectory(self) -> None:
        super().truncate_last_trajectory()
        self._close_episodes(range(self.n_envs))

    def _close_episodes(self, envs: Any) -> None:
        for env in envs:
            rows = np.arange(self._finished[env], self._added) % self.buffer_size
            self.episode_starts[rows, env], self.episode_ends[rows, env] = self._finished[env], self._added
            self._finished[env] = self._added

    def _why_not_ready(self) -> str | None:
        return None if self._finished.max() > self._added - self.size() else "hindsight needs a finished episode"

    def _choose(self, batch_size: int, normalizer: Any) -> Transitions:
        oldest = self._added - self.size()
        available = (self._finished - oldest).clip(0)
        totals = available.cumsum()
        picks = (self.generator.random(batch_size) * totals[-1]).astype(np.int64)
        envs = totals.searchsorted(picks, side="right")
        steps = oldest + picks - (totals - available)[envs]
        places = steps * self.n_envs + envs
        batch = self._gather(places, None)

        count = batch_size * self.n_sampled_goal // (self.n_sampled_goal + 1)
        if count:
            goal_steps = self._goal_steps(places[:count], oldest)
            goals = self._achieved_after(goal_steps * self.n_envs + envs[:count])
            batch.observations["desired_goal"][:count] = batch.next_observations["desired_goal"][:count] = goals
            batch.rewards[:count] = self._rewards_for(
                batch.next_observations["achieved_goal"][:count], goals, places[:count]
            )
        batch.rewards = self._scaled(batch.rewards, normalizer)
        return batch

    def _goal_steps(self, places: np.ndarray, oldest: int) -> np.ndarray:
        ends = self._take(self.episode_ends, places)
        if self.goal_selection_strategy == GoalSelectionStrategy.FINAL:
            return ends - 1
        firsts = places // self.n_envs
        if self.goal_selection_strategy == GoalSelectionStrategy.EPISODE:
            # The ring may have overwritten the beginning of the oldest episode.
            firsts = np.maximum(self._take(self.episode_starts, places), oldest)
        return firsts + (self.generator.random(len(places)) * (ends - firsts)).astype(np.int64)

    def _achieved_after(self, places: np.ndarray) -> np.ndarray:
        if self.next_observations is None:
            return self._next_observations(places)["achieved_goal"]
        return self._take(self.next_observations["achieved_goal"], places)

    def _rewards_for(self, achieved: np.ndarray, goals: np.ndarray, places: np.ndarray) -> np.ndarray:
        if self.env is None:
            raise UsageError("Hindsight needs the env's compute_reward. Load the model with env=..., or call set_env.")
        infos = self._take(self.infos, places) if self.copy_info_dict else [{} for _ in places]
        rewards = np.asarray(self.env.env_method("compute_reward", achieved, goals, infos, indices=[0])[0])
        if rewards.size != len(goals):
            raise UsageError(
                f"compute_reward got {len(goals)} pairs of goals and returned the shape {rewards.shape}. It must give "
                "one reward for each pair: reduce over axis=-1, as in np.linalg.norm(achieved - desired, axis=-1)."
            )
        return rewards.ravel()

    def _state(self) -> dict[str, Any]:
        state = super()._state() | {"finished": self._finished}
        if self.copy_info_dict:
            state["infos"] = _by_key(state["columns"]["infos"].ravel())
            state["columns"]["infos"] = np.zeros(state["columns"]["infos"].shape, bool)
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._finished = state["finished"]
        if self.copy_info_dict:
            infos: list[dict[str, Any]] = [{} for _ in range(self.infos.size)]
            for key, (places, values) in state["infos"].items():
                for place, value in zip(places, values, strict=True):
                    infos[place][key] = value
            self.infos = np.array(infos, object).reshape(self.infos.shape)


def _by_key(infos: np.ndarray) -> dict[str, tuple[np.ndarray, Any]]:
    """For each key, the places that have it and its values there: as one array if they make one, which is compact."""
    columns = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        places = [place for place, info in enumerate(infos) if key in info]
        values: Any = [infos[place][key] for place in places]
        with suppress(ValueError):
            values = stacked if (stacked := np.array(values)).dtype.kind in "biuf" else values
        if can_store(values):
            columns[key] = np.array(places), values
        else:
            notice(f"info[{key!r}] is not plain data, so the saved replay buffer's infos lack it.")
    return columns
