"""Learning needs the weights to move by about their initial size, and they move by at most the rate in each step.

A run that is merely short also moves little, so the rate must be tiny beside a weight as well. PPO can also be held
back by its clipping, which shows as updates that are clipped although they hardly change the policy.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding

TINY_SHARE, SMALL_KL = 2.5e-4, 2e-4


def check(run: Evidence) -> Finding | None:
    divergences, clipped = run.series("train/approx_kl"), run.series("train/clip_fraction")
    if run.progress.is_settled or not run.optimizer_steps:
        return None
    reach = (run.rate or 0) * run.optimizer_steps / run.initial_weight
    plot = run.curve("train/approx_kl", "KL divergence", 0.01, True) or run.curve("episode/return", "return")
    if run.rate is not None and run.rate < TINY_SHARE * run.initial_weight and reach < 1:
        evidence = (
            f"With learning_rate={run.rate:g}, all {run.optimizer_steps:,} steps together can move a weight by at most "
            f"{reach:.1%} of its initial size."
        )
        fix, change = run.with_settings(learning_rate=1e-3 if run.algorithm != "PPO" else 3e-4)
    elif len(clipped) and np.median(divergences) < SMALL_KL and np.median(clipped) > 0.1:
        evidence = (
            f"{np.median(clipped):.0%} of each update is clipped, at a KL divergence of {np.median(divergences):.1g}."
        )
        fix, change = run.with_settings(clip_range=0.2)
    else:
        return None
    return Finding("step-too-small", evidence, fix, 0.78, plot, change)
