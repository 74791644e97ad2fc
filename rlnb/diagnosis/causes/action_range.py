"""PPO and A2C draw actions around 0 with a spread of 1, whatever the bounds, and clip them.

In a far wider Box they reach only a sliver. In a far narrower one, or one that does not hold 0, nearly every action is
clipped, and small changes of the policy change nothing. Other algorithms scale their actions, but can get stuck on a
bound.
"""

from functools import partial

import gymnasium as gym
import numpy as np

from rlnb.diagnosis.evidence import Change, Evidence, Finding, Plot

SLIVER, ON_BOUNDS = 0.1, 0.9
FIX = "env = gymnasium.wrappers.RescaleAction(env, -1.0, 1.0)  # or declare Box(-1, 1), and scale inside step()"


def check(run: Evidence) -> Finding | None:
    if not isinstance(space := run.action_space, gym.spaces.Box):
        return None
    actions, low, high = run.steps().actions, space.low.ravel().astype(float), space.high.ravel().astype(float)
    shares = (actions - low) / np.where(high > low, high - low, np.nan)
    reached, clipped = (
        np.ptp(np.quantile(shares, [0.005, 0.995], axis=0), axis=0),
        (np.abs(shares - 0.5) > 0.495).mean(axis=0),
    )
    is_unscaled = run.is_on_policy and not (run.settings["policy_kwargs"] or {}).get("squash_output")
    is_wide, is_missed = high - low > 20, (high - low < 0.5) | (low > 1) | (high < -1)
    if (wide := is_unscaled & is_wide & (reached < SLIVER)).any() and not _needs_no_more(run, shares[:, wide]):
        index, weight = int(wide.argmax()), 0.8
        evidence = f"The policy's actions span {reached[index]:.1%} of the range"
    elif (stuck := clipped > ON_BOUNDS).any() and not run.progress.is_settled:
        index, is_built_in = int(stuck.argmax()), is_unscaled and bool((stuck & is_missed).any())
        if not is_built_in and not run.progress.has_failed:
            return None
        evidence, weight = (
            f"{clipped[index]:.0%} of the policy's actions lie on a bound of the range",
            0.8 if is_built_in else 0.3,
        )
    else:
        return None
    evidence += f" {low[index]:g} to {high[index]:g}{f' of component {index}' * (len(low) > 1)}."
    counts, edges = np.histogram(actions[:, index], 50, (low[index], high[index]))
    plot = Plot((edges[1:] + edges[:-1]) / 2, counts / len(actions), "action", "share")
    if weight < 0.5:
        fix, change = run.with_settings(learning_rate=(run.rate or 1e-3) / 10)
        return Finding("action-range", evidence, fix, weight, plot, change)
    rescale = partial(gym.wrappers.RescaleAction, min_action=np.float32(-1), max_action=np.float32(1))
    return Finding("action-range", evidence, FIX, weight, plot, Change(wrapper=rescale))


def _needs_no_more(run: Evidence, shares: np.ndarray) -> bool:
    """It has settled, and has taken off most of its first cost or gained much of its final return."""
    progress = run.progress
    return progress.is_settled and progress.end - progress.start > 0.5 * max(abs(progress.start), abs(progress.end))
