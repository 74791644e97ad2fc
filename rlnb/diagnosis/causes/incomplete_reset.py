"""What `reset` forgets to set is carried into the next episode: a position, a step counter, a list.

A probe shows it as the same seed and actions giving other steps after other episodes. In stored data it shows as
episodes that start where the last one ended, or that all end at once after the first.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding, Plot
from rlnb.diagnosis.steps import CUT

SAME_PLACE, FEWEST_RESETS = 0.9, 15
FIX = (
    "env.reset(seed=0); before = copy.deepcopy(vars(env.unwrapped))\n"
    "for _ in range(5): env.step(env.action_space.sample())\n"
    "env.reset(seed=0)  # it must set each attribute that this prints:\n"
    "print([name for name, value in vars(env.unwrapped).items() if repr(value) != repr(before.get(name))])"
)


def check(run: Evidence) -> Finding | None:
    lengths = run.progress.lengths
    is_single = lengths == 1
    if run.progress.is_known and is_single.mean() > 0.95 and lengths[0] > 4:
        # Each env has one whole episode before the fault shows. An agent that learns to end at once takes longer.
        whole = int(is_single.argmax())
        if is_single[whole:].mean() > 0.99 and whole <= (1 if run.progress.has_improved else 64):
            evidence = f"The first episode lasted {lengths[0]:.0f} steps, and {is_single.mean():.0%} of all lasted one."
            return Finding("incomplete-reset", evidence, FIX, 0.95, run.curve("episode/length", "episode length"))
    if run.replays is not None and run.replays.by_history is not None:
        first, later = run.replays.by_history
        if first.shape == later.shape and np.allclose(first, later, 1e-4, 1e-6):
            return None
        shared = min(len(first), len(later))
        at = int(np.argmax([*~np.isclose(first[:shared], later[:shared], 1e-4, 1e-6).all(axis=1), True]))
        evidence = f"With the same seed and actions, an episode differs from step {at} on once others have been played."
        column = np.abs(first[:shared] - later[:shared]).max(axis=0).argmax()
        plot = Plot(
            np.arange(shared), np.transpose([first[:shared, column], later[:shared, column]]), "step", "first and later"
        )
        return Finding("incomplete-reset", evidence, FIX, 0.88, plot)
    steps = run.steps()
    rows = np.flatnonzero(steps.starts[1:] & (steps.ends[:-1] != CUT))
    if len(rows) < FEWEST_RESETS or run.progress.is_settled:
        return None
    for key, column in steps.quantities.items():
        # What is drawn once for an episode, or does not vary between them, is no part of the state that moves.
        if (correlation := np.corrcoef(column[rows], column[rows + 1])[0, 1]) > SAME_PLACE and np.ptp(
            column[rows + 1]
        ) > 0.1 * np.ptp(column):
            name = run.names.get(key, f"obs[{key[1]}]")
            evidence = f"{name} starts each episode where the last one left it: the correlation is {correlation:.2f}."
            return Finding("incomplete-reset", evidence, FIX, 0.82, Plot(np.arange(len(column)), column, "step", name))
    return None
