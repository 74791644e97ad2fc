"""One step of every env. This class is what gets compiled, and it also runs in Python, for comparison."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs.monitor import Monitor
from rlnb.spaces import Obs, map_leaves


def _owner_of_masks(env: Any) -> gym.Env | None:
    if hasattr(env, "action_masks"):
        return env
    return _owner_of_masks(env.env) if isinstance(env, gym.Wrapper) else None


class Stepper:
    """Its arrays have a row for each env. Those from `last_observations` on hold where the episode has ended."""

    def __init__(self, monitors: Sequence[Monitor]) -> None:
        count, first = len(monitors), monitors[0]

        def rows(space: Any) -> np.ndarray:
            return np.zeros((count, *space.shape), space.dtype)

        self.monitors = list(monitors)
        self.maskers: list[Any] = [_owner_of_masks(each) for each in monitors]
        self.methods = ("step",) if self.maskers[0] is None else ("step", "find_masks")
        self.forces_end = np.zeros(1, bool)
        self.actions = rows(first.action_space)
        self.observations = map_leaves(rows, first.observation_space)
        self.rewards, self.dones = np.zeros(count, np.float32), np.zeros(count, bool)
        self.infos: list[Any] = [{} for _ in monitors]
        self.masks: list[Any] = [None] * count
        # The same for the compiled training loop, where actions are Discrete. An invalid mask has no legal action.
        self.has_one_choice = isinstance(first.action_space, gym.spaces.Discrete) and self.maskers[0] is not None
        self.legal = np.zeros((count, getattr(first.action_space, "n", 0) if self.has_one_choice else 0), bool)
        self.last_observations = map_leaves(rows, first.observation_space)
        self.truncations, self.lengths = np.zeros(count, bool), np.zeros(count, np.int64)
        self.returns, self.successes = np.zeros((2, count))
        self.reset_infos: list[Any] = [{} for _ in monitors]

    def step(self) -> None:
        for i, monitor in enumerate(self.monitors):
            obs, reward, terminated, truncated, info = monitor.env.step(self.actions[i].copy())
            self.rewards[i] = reward = _number(reward)
            monitor.rewards.append(reward)
            monitor.total_steps += 1
            self.dones[i] = bool(terminated) or bool(truncated) or self.forces_end[0]
            if self.dones[i]:
                _put(self.last_observations, i, obs)
                self.truncations[i] = not terminated
                self.returns[i], self.lengths[i] = sum(monitor.rewards), len(monitor.rewards)
                monitor.rewards.clear()
                self.successes[i] = _success(info)
                self.infos[i] = copy.deepcopy(info)  # The reset may change what it holds.
                first, self.reset_infos[i] = monitor.env.reset()
                _put(self.observations, i, first)
            else:
                self.infos[i] = info
                _put(self.observations, i, obs)

    def find_masks(self) -> None:
        for i, masker in enumerate(self.maskers):
            self.masks[i] = mask = masker.action_masks()
            if self.has_one_choice:
                is_valid = mask is not None and np.size(mask) == len(self.legal[i]) and np.all(np.ravel(mask) >= 0)
                self.legal[i] = False
                if is_valid:
                    self.legal[i] = np.ravel(mask)


def _number(value: Any) -> float:
    return float(value.item() if isinstance(value, np.ndarray) else value)


def _success(info: Any) -> float:
    value = info.get("is_success") if info else None
    return np.nan if value is None or isinstance(value, str) else _number(value)


def _put(batch: Obs, row: int, obs: Obs) -> None:
    if isinstance(batch, dict):
        for key in batch:
            _put(batch[key], row, obs[key])
    elif isinstance(batch, tuple):
        for index, part in enumerate(batch):
            _put(part, row, obs[index])
    else:
        if np.size(obs) * len(batch) != batch.size:
            raise ValueError(f"An observation has the shape {np.shape(obs)}, and its space has {batch.shape[1:]}.")
        batch[row] = obs if np.ndim(obs) == batch.ndim - 1 else np.reshape(obs, batch.shape[1:])
