"""A value network starts near 0 and moves by small steps, so it needs returns of roughly 0.01 to some hundreds.

Larger ones take it the whole run to reach, and their gradient crowds out the policy's. Smaller ones are lost under the
network's own initial noise and the entropy bonus. The scale is that of the discounted returns that the algorithm sees.
"""

import numpy as np

from rlnb.diagnosis.evidence import Change, Evidence, Finding, Plot, Skipped

TOO_LARGE, LARGE, TOO_SMALL = 3000, 300, 0.02


def check(run: Evidence) -> Finding | None:
    if run.scales_rewards or run.progress.is_settled:
        return None
    if run.samples:
        sizes = np.abs(np.concatenate([each.discounted_returns(run.gamma) for each in run.samples]))
    elif run.progress.is_known:
        lengths = run.progress.lengths
        sizes = np.abs(run.progress.returns) * np.minimum(1, 1 / (lengths * (1 - run.gamma)))
    else:
        raise Skipped("it needs an env to probe, or more episodes")
    typical, largest = float(np.quantile(sizes, 0.75)), float(sizes.max())
    # A critic that has caught up with large returns has no trouble with them.
    has_caught_up = run.values is not None and np.quantile(np.abs(run.values), 0.75) > 0.5 * typical
    if typical > TOO_LARGE or (typical > LARGE and run.progress.has_failed and not has_caught_up):
        reached = "" if run.values is None else f", and its values have reached {np.abs(run.values).max():.3g}"
        evidence = f"The discounted returns are about {typical:.3g}{reached}. It learns well up to about {LARGE}."
    elif 0 < largest < TOO_SMALL and np.abs(run.progress.returns).max(initial=0) < 10 * TOO_SMALL:
        evidence = f"No discounted return is larger than {largest:.3g}, which is below a new network's own noise."
    else:
        return None
    plot = Plot(np.linspace(0, 100, 50), np.quantile(sizes, np.linspace(0, 1, 50)), "percentile", "size of the return")
    fix = (
        f"env = rlnb.VecNormalize(env, norm_obs=False, gamma={run.gamma})  # or scale the reward to about 1 in the env"
    )
    weight = 0.85 if typical > TOO_LARGE or largest < TOO_SMALL else 0.5
    return Finding("reward-scale", evidence, fix, weight, plot, Change(normalize={"norm_reward": True}))
