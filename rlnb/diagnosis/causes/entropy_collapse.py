"""A policy that no longer tries other actions cannot find out that they are better.

Every run that succeeds ends with little randomness, so this is blamed only where the randomness went early and the run
then stalled, or where a setting takes it away.
"""

import math

import numpy as np
from gymnasium import spaces

from rlnb.diagnosis.evidence import Change, Evidence, Finding
from rlnb.nets.noise import NormalActionNoise

# Of the entropy of uniform choices, or as a standard deviation. And the share of the run that counts as early.
LOW, EARLY = 0.1, 0.5


def check(run: Evidence) -> Finding | None:
    progress = run.episodes()
    return _on_policy(run) if run.is_on_policy else _off_policy(run) if progress.has_failed else None


def _on_policy(run: Evidence) -> Finding | None:
    is_box, progress = isinstance(run.action_space, spaces.Box), run.progress
    name = "train/std" if is_box else "train/entropy_loss"
    if name not in run.history or progress.is_near_best:
        return None
    steps, values = run.history[name][0], np.abs(run.series(name))
    is_low = values < LOW * (1 if is_box else max(values.max(), math.log(2)))
    is_set = run.settings["ent_coef"] < 0 or (is_box and is_low[0] and not run.settings.get("use_sde"))
    if is_low[int(EARLY * len(values)) :].mean() < 0.8 or not (progress.has_failed or is_set):
        return None
    what = "actions' standard deviation" if is_box else "policy's entropy"
    evidence = (
        f"The {what} was down to {values[is_low.argmax()]:.2g} by step {steps[is_low.argmax()]:,} of {steps[-1]:,}."
    )
    change = {"ent_coef": max(0.02, 5 * run.settings["ent_coef"])}
    if is_box and is_low[0]:
        change = {"policy_kwargs": (run.settings["policy_kwargs"] or {}) | {"log_std_init": 0.0}}
    fix, applied = run.with_settings(**change)
    plot = run.curve(name, what.partition(" ")[2])
    return Finding(
        "entropy-collapse", evidence, fix, 0.76 if is_set else 0.45, plot and plot._replace(ys=values), applied
    )


def _off_policy(run: Evidence) -> Finding | None:
    settings, plot = run.settings, run.curve("episode/return", "return")
    if "exploration_fraction" in settings:
        final = settings["exploration_final_eps"]
        if final > 0.02 or (settings["exploration_fraction"] > 0.02 and settings["exploration_initial_eps"] > LOW):
            return None
        evidence = f"The chance of a random action was {final:g} for nearly all of the run."
        fix, change = run.with_settings(
            exploration_initial_eps=1.0, exploration_fraction=0.3, exploration_final_eps=0.05
        )
    elif "ent_coef" in settings:
        entropy = run.series("train/entropy")[-5:]
        if not len(entropy) or entropy.mean() > -3 * math.prod(run.action_space.shape or ()):
            return None
        evidence, plot = f"The policy's entropy is down to {entropy.mean():.2g}.", run.curve("train/entropy", "entropy")
        fix, change = run.with_settings(ent_coef="auto", target_entropy="auto")
    elif settings["action_noise"] is None:
        evidence = f"{run.algorithm}'s policy is deterministic, and it has no action_noise."
        fix = run.with_settings(action_noise=0)[0].replace("=0", "=rlnb.NormalActionNoise(0, 0.2)")
        change = Change({"action_noise": NormalActionNoise(0, 0.2)})
    else:
        return None
    return Finding("entropy-collapse", evidence, fix, 0.45, plot, change)
