"""`terminated` says that nothing can follow, so the state's value is 0. At a time limit that is false.

The agent, which cannot see the clock, then finds the same state now worthless and now not. The sign is episodes that
terminate at one fixed length. That is right if the time is among the inputs, or if the last step pays out a result.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.diagnosis.evidence import Change, Evidence, Finding
from rlnb.diagnosis.steps import TERMINATED, Steps

SHORTEST, CLOCK_LIKE = 5, 0.97


class _Truncating(gym.Wrapper):
    def __init__(self, env: gym.Env, limit: int) -> None:
        super().__init__(env)
        self._limit, self._steps = limit, 0

    def reset(self, **kwargs: Any) -> Any:
        self._steps = 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        is_limit = self._steps >= self._limit
        return obs, reward, terminated and not is_limit, truncated or is_limit, info


def _shows_the_time(steps: Steps, episodes: list[slice]) -> bool:
    """One input runs with the clock, or only a last step looks like a last step."""
    inputs = np.stack([steps.numbers[each] for each in episodes])
    times = np.tile(np.arange(inputs.shape[1]), len(inputs))
    if any(abs(np.corrcoef(times, column)[0, 1]) > CLOCK_LIKE for column in np.concatenate(inputs).T):
        return True
    last, earlier = inputs[:, -1], np.concatenate(inputs[:, :-1])
    return bool(((last.min(axis=0) > earlier.max(axis=0)) | (last.max(axis=0) < earlier.min(axis=0))).any())


def check(run: Evidence) -> Finding | None:
    lengths = run.episodes().lengths
    limit = int(lengths.max())
    at_limit = int((lengths == limit).sum())
    if run.truncations or run.has_memory or limit < SHORTEST or at_limit < max(5, 5 * (lengths == limit - 1).sum()):
        return None
    run.steps()
    steps, episodes = max(
        ((s, [e for e in s.episodes if e.stop - e.start == limit]) for s in run.samples), key=lambda p: len(p[1])
    )
    if len(episodes) < 2 or any(steps.ends[each.stop - 1] != TERMINATED for each in episodes):
        return None
    jumps = np.abs(np.diff([steps.rewards[each] for each in episodes]))
    if jumps[:, -1].mean() > 3 * jumps[:, :-1].mean() + 1e-3 * np.abs(steps.rewards).mean() or _shows_the_time(
        steps, episodes
    ):
        return None
    evidence = (
        f"{at_limit:,} of {len(lengths):,} episodes ended at exactly {limit} steps as terminated, and no input "
        "shows the time."
    )
    fix = f"return obs, reward, has_failed_or_succeeded, self.steps >= {limit}, info  # a time limit is `truncated`"
    change = Change(wrapper=lambda env: _Truncating(env, limit))
    return Finding("time-limit-as-terminal", evidence, fix, 0.55, run.curve("episode/length", "episode length"), change)
