"""Recording each episode's return, length and time."""

import os
import time
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rlnb.envs.episode_file import EXT, EpisodeFile
from rlnb.envs.step_results import take_step
from rlnb.errors import UsageError


class EpisodeOrderError(UsageError, RuntimeError):
    """`step` or `reset` was called at the wrong point of an episode."""


class Monitor(gym.Wrapper):
    """Adds `info["episode"] = {"r": return, "l": length, "t": seconds}` to the last step of every episode.

    Args:
        env: The env to watch. Put reward-changing wrappers outside the monitor to record true returns.
        filename: Also write a CSV row for each episode, to this name plus `.monitor.csv`, or into this folder.
        allow_early_resets: Whether `reset` may be called in the middle of an episode.
        reset_keywords: Arguments of `reset` to record with the episode.
        info_keywords: Keys of the last `info` to record with the episode.
        override_existing: Overwrite the file. False appends to it.
    """

    EXT = EXT

    def __init__(
        self,
        env: gym.Env,
        filename: str | os.PathLike[str] | None = None,
        allow_early_resets: bool = True,
        reset_keywords: tuple[str, ...] = (),
        info_keywords: tuple[str, ...] = (),
        override_existing: bool = True,
    ) -> None:
        super().__init__(env)
        self.allow_early_resets = allow_early_resets
        self.reset_keywords = tuple(reset_keywords)
        self.info_keywords = tuple(info_keywords)
        self.t_start = time.time()
        self.needs_reset = True
        self.total_steps = 0
        self.rewards: list[float] = []
        self.episode_returns: list[float] = []
        self.episode_lengths: list[int] = []
        self.episode_times: list[float] = []
        self._reset_values: dict[str, Any] = {}
        keys = (*self.reset_keywords, *self.info_keywords)
        self._file = (
            None if filename is None else EpisodeFile(filename, self.t_start, env.spec, keys, override_existing)
        )

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        if not self.needs_reset and not self.allow_early_resets:
            raise EpisodeOrderError("reset() came before the episode ended. Use Monitor(env, allow_early_resets=True).")
        self._reset_values = take_keywords(self.reset_keywords, kwargs, "reset_keywords", "the arguments of reset()")
        self.rewards = []
        self.needs_reset = False
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self.needs_reset:
            raise EpisodeOrderError("step() was called with no episode under way. Call reset() first.")
        result = self.env.step(action)
        try:
            _, reward, terminated, truncated, _ = result
            if not (terminated or truncated):
                self.rewards.append(float(reward.item() if type(reward) is np.ndarray else reward))
                self.total_steps += 1
                return result
        except (TypeError, ValueError):
            pass  # `take_step` converts the result, or says what is wrong with it.
        obs, reward, terminated, truncated, info = take_step(result, "step()")
        self.rewards.append(reward)
        self.total_steps += 1
        if terminated or truncated:
            self.needs_reset = True
            info["episode"] = self._end_episode(self.rewards, info)
        return obs, result[1], terminated, truncated, info

    def _reset_through(self, outer: gym.Env, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Reset `outer`, which ended an episode with no record in `info`. If the reset gets here, add the record.

        It does after a time limit outside the monitor. After a lost life it does not, and the episode continues.
        """
        rewards, was_recorded = self.rewards, self.needs_reset
        start = outer.reset()
        if was_recorded and self.episode_returns:
            info["episode"] = {"r": self.episode_returns[-1], "l": len(rewards), "t": self.episode_times[-1]}
        elif self.rewards is not rewards:
            info["episode"] = self._end_episode(rewards, dict.fromkeys(self.info_keywords) | info)
        return start

    def _end_episode(self, rewards: list[float], info: dict[str, Any]) -> dict[str, Any]:
        return self._record(sum(rewards), len(rewards), info)

    def _record(self, total: float, length: int, info: dict[str, Any]) -> dict[str, Any]:
        seconds = time.time() - self.t_start
        self.episode_returns.append(total)
        self.episode_lengths.append(length)
        self.episode_times.append(seconds)
        episode = {"r": round(total, 6), "l": length, "t": round(seconds, 6), **self._reset_values}
        episode |= take_keywords(self.info_keywords, info)
        if self._file is not None:
            self._file.add(episode)
            self._file.flush()
        return episode

    def _sync_file(self, saved_at: float | None) -> None:
        if self._file is not None:
            self._file.sync(saved_at)

    def close(self) -> None:
        super().close()
        self._sync_file(None)

    def get_total_steps(self) -> int:
        return self.total_steps

    def get_episode_rewards(self) -> list[float]:
        return self.episode_returns

    def get_episode_lengths(self) -> list[int]:
        return self.episode_lengths

    def get_episode_times(self) -> list[float]:
        return self.episode_times


def take_keywords(
    keys: tuple[str, ...],
    source: dict[str, Any],
    argument: str = "info_keywords",
    place: str = "the episode's last info",
) -> dict[str, Any]:
    for key in keys:
        if key not in source:
            raise UsageError(f"Monitor's {argument} names {key!r}, which is not in {place}: {sorted(source)}.")
    return {key: source[key] for key in keys}
