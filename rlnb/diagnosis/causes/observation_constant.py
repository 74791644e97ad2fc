"""An agent that always sees the same can only learn one action for all situations.

The usual bugs are a `step` that returns the observation which `reset` made, and a cast to an integer dtype. A bandit
rightly shows nothing, so a run that has got near its best is not blamed, nor are episodes of one step.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding, Plot
from rlnb.diagnosis.steps import GOES_ON

# Some constant inputs are harmless. So many of them, in a run that failed, are suspect.
MANY = 0.5
FIX = (
    "obs, _ = env.reset()\n"
    "print(obs, env.step(env.action_space.sample())[0])  # step() must build it from the new state"
)


def check(run: Evidence) -> Finding | None:
    steps, progress = run.steps(), run.progress
    changes = np.vstack([np.diff(s.numbers, axis=0)[s.ends[:-1] == GOES_ON] != 0 for s in run.samples])
    varies = np.ptp(steps.numbers, axis=0) > 0
    is_frozen = len(changes) > 0 and not changes.any()
    if not varies.any() and not len(changes) and not progress.has_improved:
        evidence, weight = f"All {len(steps):,} observations were the same.", 0.9
    elif is_frozen and not (progress.has_improved and progress.is_near_best and _rewards_follow_actions(run)):
        evidence, weight = f"The observation never changed within an episode, in {len(changes):,} steps.", 0.9
    else:
        columns = {key: np.concatenate([s.quantities[key] for s in run.samples]) for key in steps.quantities}
        constant = [run.names.get(key, f"obs[{key[1]}]") for key, column in columns.items() if not np.ptp(column)]
        if not progress.has_failed or not columns or len(columns) > 16 or len(constant) < MANY * len(columns):
            return None
        evidence, weight = f"{', '.join(constant)} never changed, in {len(steps):,} steps.", 0.45
    plot = Plot(np.arange(100), steps.numbers[:100, :8], "step", "inputs")
    return Finding("observation-constant", evidence, FIX, weight, plot)


def _rewards_follow_actions(run: Evidence) -> bool:
    """As in a bandit that is played several times in an episode."""
    steps = run.samples[-1]
    same = (steps.actions[1:] == steps.actions[:-1]).all(axis=1) & (steps.ends[:-1] == GOES_ON)
    jumps = np.abs(np.diff(steps.rewards))
    return bool(same.any() and (~same).any() and jumps[same].mean() < 0.9 * jumps[~same].mean())
