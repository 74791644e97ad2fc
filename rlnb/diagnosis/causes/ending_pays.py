"""Where each step costs, an agent gains by ending the episode, and will fall or crash if that is the quickest way.

A goal is also an early ending, so the two must be told apart. An ending is a failure if the reward gets worse towards
it, or if longer episodes have earned more. Where the rewards say nothing, it is one if untrained play ends nearly as
soon.
"""

from functools import partial

import gymnasium as gym
import numpy as np

from rlnb.diagnosis.evidence import Change, Evidence, Finding
from rlnb.diagnosis.steps import TERMINATED

SHORTER, NEARLY_AS_SOON = 0.75, 4


def _with_bonus(bonus: float, reward: float) -> float:
    return reward + bonus


def check(run: Evidence) -> Finding | None:
    progress = run.episodes()
    before, now = (float(progress.lengths[part].mean()) for part in (progress.early, progress.late))
    if now > SHORTER * before or progress.end >= 0 or not progress.end > progress.start:
        return None
    steps = run.steps()
    ended = [steps.rewards[each] for each in steps.episodes if steps.ends[each.stop - 1] == TERMINATED]
    if len(ended) < max(3, 0.8 * len(steps.episodes)):
        return None
    usual = np.concatenate([each[:-1] for each in ended])
    typical, last = (
        float(np.median(usual if len(usual) else steps.rewards)),
        float(np.median([each[-1] for each in ended])),
    )
    longer_paid = (progress.lengths > 2 * progress.lengths[progress.late].max()) & (
        progress.returns > progress.returns[progress.late].max()
    )
    is_failure = last < typical - 0.1 * abs(typical) or longer_paid.sum() >= 2
    if last > typical + 0.1 * abs(typical) or not (is_failure or before < NEARLY_AS_SOON * now):
        return None
    cost = -float(np.median(progress.returns[progress.early] / progress.lengths[progress.early]))
    evidence = (
        f"Episodes have shortened from {before:.3g} to {now:.3g} steps, and the return has risen from "
        f"{progress.start:.3g} to {progress.end:.3g} by that. A step costs about {cost:.3g}, and the ending "
        "earns nothing."
    )
    fix = f"reward += {2 * cost:.2g}  # in step(): a bonus for staying. Or make failing cost more than all later steps."
    bonus = partial(gym.wrappers.TransformReward, func=partial(_with_bonus, 2 * cost))
    return Finding(
        "ending-pays", evidence, fix, 0.85, run.curve("episode/length", "episode length"), Change(wrapper=bonus)
    )
