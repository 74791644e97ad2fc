"""A reward k steps away counts for gamma ** k, so the agent hardly sees beyond 1 / (1 - gamma) steps.

That is blamed in a run that has stalled: where the large rewards come only after a longer wait than that, or where the
horizon is a few steps of a much longer episode.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding, Plot
from rlnb.diagnosis.steps import Steps

UNSEEN, FEW_STEPS = 0.05, 5.01


def _waits(steps: Steps, usual: float, largest: float) -> list[int]:
    """For each large reward, the steps since the last one or since the episode began."""
    waits: list[int] = []
    for each in steps.episodes:
        waits += np.diff(np.flatnonzero(np.abs(steps.rewards[each] - usual) > 0.5 * largest), prepend=-1).tolist()
    return waits


def check(run: Evidence) -> Finding | None:
    progress, gamma = run.episodes(), run.gamma
    length, horizon = float(np.quantile(progress.lengths, 0.75)), 1 / max(1 - gamma, 1e-9)
    if not progress.is_stalled or gamma**length > UNSEEN or not np.ptp(progress.returns):
        return None
    rewards = np.concatenate([[], *(each.rewards for each in run.samples)])
    deviations = np.abs(rewards - (usual := float(np.median(rewards)) if len(rewards) else 0.0))
    largest = float(deviations.max(initial=0))
    are_rare = largest > 0 and (deviations > 0.2 * largest).mean() < 1 / horizon / 2
    waits = [wait for each in run.samples for wait in _waits(each, usual, largest)] if are_rare else []
    if waits and gamma ** (wait := float(np.median(waits))) < UNSEEN and (progress.has_failed or horizon <= 20.01):
        evidence = (
            f"The large rewards come after about {wait:.0f} steps, where gamma={gamma:g} leaves {gamma**wait:.2g} "
            "of them."
        )
        length, weight = wait, 0.65
    elif horizon <= FEW_STEPS or (horizon <= 2 * FEW_STEPS and progress.has_failed):
        evidence = f"gamma={gamma:g} looks about {horizon:.2g} steps ahead, and episodes last {length:.0f}."
        weight = 0.65 if horizon <= FEW_STEPS else 0.4
    else:
        return None
    fix, change = run.with_settings(gamma=0.99 if length < 100 else 0.999)
    delays = np.linspace(0, length, 50)
    return Finding("short-horizon", evidence, fix, weight, Plot(delays, gamma**delays, "steps ahead", "weight"), change)
