"""A network's first layer is initialised for inputs of about 1.

Inputs in the hundreds saturate tanh and make each step of a ReLU network far too large. An input that varies a thousand
times less than the largest one, or hardly at all, is invisible until the weights have grown by as much.
"""

import numpy as np

from rlnb.diagnosis.evidence import Change, Evidence, Finding, Plot

TOO_LARGE, LARGE, TOO_SMALL, TOO_UNEVEN = 100, 25, 0.01, 1000


def check(run: Evidence) -> Finding | None:
    keys = list(run.steps().quantities)
    if not keys or run.progress.is_settled:
        return None
    columns = np.hstack([list(each.quantities.values()) for each in run.samples])
    sizes, spreads = np.sqrt(np.square(columns).mean(axis=1)), columns.std(axis=1)
    # A flag that is seldom set varies little, and is no trouble.
    ranges, names = np.ptp(columns, axis=1), [run.names.get(key, f"obs[{key[1]}]") for key in keys]
    largest, faintest = int(sizes.argmax()), int(np.where(ranges > 0, ranges, np.inf).argmin())
    if sizes[largest] > TOO_LARGE or (sizes[largest] > LARGE and run.progress.has_failed):
        evidence = f"{names[largest]} is about {sizes[largest]:.3g} as the network gets it, which expects about 1."
    elif 0 < spreads.max() < TOO_SMALL and ranges.max() < 10 * TOO_SMALL:
        evidence = f"No input has a standard deviation above {spreads.max():.3g}, and the network expects about 1."
    elif run.progress.is_stalled and 0 < ranges[faintest] < min(ranges.max() / TOO_UNEVEN, TOO_SMALL):
        evidence = f"{names[faintest]} spans {ranges[faintest]:.3g}, and {names[ranges.argmax()]} {ranges.max():.3g}."
    else:
        return None
    shown = sorted({largest, faintest, *range(min(len(keys), 6))})
    plot = Plot([names[i] for i in shown], sizes[shown], "", "size of the input", 1.0, is_logarithmic=True)
    fix = "env = rlnb.VecNormalize(env, norm_reward=False)  # or divide each input by its usual size in the env"
    return Finding("observation-scale", evidence, fix, 0.8, plot, Change(normalize={"norm_obs": True}))
