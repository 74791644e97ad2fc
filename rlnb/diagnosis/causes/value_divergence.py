"""No state can be worth more than the largest reward at every step that the discount or the episode allows.

Values are fitted to targets made from themselves. If nothing holds that loop back, such as a slow target network or a
gamma below 1, their errors feed on each other and they pass that bound.
"""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding, Plot

# Overestimates of some tens of percent are usual. A new network's own values reach about 1.
FAR_BEYOND, NOISE = 3, 5


def check(run: Evidence) -> Finding | None:
    run.steps()
    if run.values is None or run.progress.is_settled:
        return None
    entropy_bonus = np.abs(run.series("train/ent_coef")).max(initial=0) * np.abs(run.series("train/entropy")).max(
        initial=0
    )
    reward = max(np.abs(each.rewards).max() for each in run.samples) + entropy_bonus
    horizon = 1 / (1 - run.gamma) if run.gamma < 1 else run.progress.lengths.max(initial=len(run.steps()))
    seen = 0 if run.scales_rewards else np.abs(run.progress.returns).max(initial=0)
    bound, reached = max(float(reward * horizon), seen), float(np.quantile(np.abs(run.values), 0.9))
    if reached < max(FAR_BEYOND * bound, NOISE):
        return None
    evidence = (
        f"Values have reached {reached:.3g}. With rewards of at most {reward:.3g}, no return can pass {bound:.3g}."
    )
    settings = {"gamma": min(run.gamma, 0.99)} | ({} if run.is_on_policy else {"tau": 0.005})
    if "exploration_fraction" in run.settings:
        settings |= {"tau": 1.0, "target_update_interval": max(run.settings["target_update_interval"], 500)}
        settings |= {"double_q": True} if "double_q" in run.settings else {}
    fix, change = run.with_settings(**{name: value for name, value in settings.items() if name in run.settings})
    plot = Plot(
        np.linspace(0, 100, len(run.values)), np.sort(np.abs(run.values)), "percentile", "size of the value", bound
    )
    return Finding("value-divergence", evidence, fix, 0.77, plot, change)
