"""Where the observation holds the whole state, earlier ones add nothing to a prediction of the next step.

So the step is predicted twice: from the observation and action, and then also from the step before, or from the
episode's first observation. A velocity that is missing shows in the first, and a cue that has gone in the second.
"""

import numpy as np

from rlnb.diagnosis.evidence import Change, Evidence, Finding, Plot
from rlnb.diagnosis.transitions import Transitions

# The present must miss at least this share of the variance, and the past must remove this share of what it missed.
MISSED, REMOVED = 0.2, 0.7


def check(run: Evidence) -> Finding | None:
    run.steps()
    if run.has_memory or not run.progress.is_stalled or len((steps := run.samples[-1]).stretches) > len(steps) / 2:
        return None
    known, now = Transitions(steps, run.action_space), steps.numbers
    before = np.maximum(np.arange(len(steps)) - 1, known.first)
    present = known.unexplained(now, known.actions)
    if not (present > MISSED).any():
        return None
    recent = known.unexplained(now, known.actions, now - now[before], known.actions[before])
    first = known.unexplained(now, known.actions, now[known.first])
    past = np.fmin(recent, first)
    gains = np.where((present > MISSED) & (past < (1 - REMOVED) * present), present - past, 0)
    if not gains.any():
        return None
    index = int(gains.argmax())
    what = "reward" if index == len(gains) - 1 else "next observation"
    is_recent = recent[index] < (1 - REMOVED) * present[index]
    source = "the step before" if is_recent else "the episode's first observation"
    evidence = (
        f"The observation and action miss {present[index]:.0%} of the variance of the {what}. With {source}, "
        f"{past[index]:.0%}."
    )
    plot = Plot(["the present", "with the past"], [present[index], past[index]], "", "share unexplained")
    if is_recent:
        fix, change = "env = rlnb.VecFrameStack(env, 4)  # or add what is missing to the observation", Change(n_stack=4)
    else:
        fix = 'model = rlnb.RecurrentPPO("MlpLstmPolicy", env)  # or keep the cue in the observation'
        change = Change(algorithm="RecurrentPPO")
    return Finding("needs-memory", evidence, fix, 0.6, plot, change)
