"""An update is valid only near the weights that it was computed for. A longer one wrecks what was learnt.

PPO measures each update as a KL divergence, which is about 0.01 in a sound run. For the others the measure is the step
itself: Adam and RMSprop move each weight by about the learning rate, to be compared with the size of an initial weight.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding

LARGE_KL, LARGE_SHARE, HUGE_SHARE = 0.1, 0.07, 0.2


def check(run: Evidence) -> Finding | None:
    divergences, progress = run.series("train/approx_kl"), run.progress
    share = (run.rate or 0) / run.initial_weight
    if progress.is_near_best:
        return None
    is_wild = len(divergences) > 0 and (np.median(divergences) > LARGE_KL or divergences.max() > 10 * LARGE_KL)
    if is_wild and (progress.has_failed or share > LARGE_SHARE or np.median(divergences) > LARGE_KL):
        evidence = (
            f"Updates had a KL divergence of up to {divergences.max():.3g}, with a median of "
            f"{np.median(divergences):.2g}. About 0.01 is sound."
        )
        plot = run.curve("train/approx_kl", "KL divergence", 0.01, is_logarithmic=True)
    elif share > HUGE_SHARE or (share > LARGE_SHARE and progress.has_failed):
        evidence = f"With learning_rate={run.rate:g}, one step moves a weight by up to {share:.0%} of its initial size."
        plot = run.curve("episode/return", "return")
    else:
        return None
    settings = {"learning_rate": min((run.rate or 3e-3) / 3, 1e-3)}
    if len(divergences):
        settings |= {"clip_range": 0.2, "target_kl": 0.03}
    fix, change = run.with_settings(**{name: float(f"{value:.1g}") for name, value in settings.items()})
    return Finding("step-too-large", evidence, fix, 0.78 if share > LARGE_SHARE else 0.5, plot, change)
