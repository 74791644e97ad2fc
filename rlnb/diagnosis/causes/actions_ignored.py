"""If the action changes nothing, there is nothing to learn. `step` may drop it, or round it to 0.

A probe proves it: from one seed, different actions give the very same steps. In stored steps it shows as the action
being no help in predicting any input's change or the reward, which counts only in a run that has not improved.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding, Plot
from rlnb.diagnosis.transitions import Transitions

# The action helps if it removes a tenth of what was unexplained.
NO_HELP = 0.9
FIX = (
    "for action in (env.action_space.sample() for _ in range(4)):  # these lines must differ\n"
    "    print(action, env.reset(seed=0) and env.step(action)[:2])"
)


def check(run: Evidence) -> Finding | None:
    if run.replays is not None and run.replays.by_actions:
        pairs = run.replays.by_actions
        if run.progress.has_improved or not all(np.array_equal(*pair) for pair in pairs):
            return None
        evidence = f"From the same seeds, different actions gave the very same {sum(len(a) for a, _ in pairs):,} steps."
        plot = Plot(
            np.arange(len(pairs[0][0])), np.transpose([each[:, 0] for each in pairs[0]]), "step", "first input, twice"
        )
        return Finding("actions-ignored", evidence, FIX, 1.0, plot)
    run.steps()
    steps = run.samples[-1]
    if run.progress.has_improved or run.progress.has_worsened or (steps.actions == steps.actions[0]).mean() > 0.9:
        return None
    if not np.ptp(steps.numbers, axis=0).any():
        return None
    known = Transitions(steps, run.action_space)
    without, given = known.unexplained(steps.numbers), known.unexplained(steps.numbers, known.actions)
    if not np.isfinite(without[:-1]).any() or (given < NO_HELP * without - 1e-4).any():
        return None
    evidence = f"Over {len(steps):,} stored steps, the action did not help to predict the reward or any input's change."
    return Finding("actions-ignored", evidence, FIX, 0.58, run.curve("episode/return", "return"))
