"""Summarising the scores of a few seeds, by the measures of Agarwal et al. (2021)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

CONFIDENCE = 0.95
RESAMPLES = 9999
# Below MIN_SEEDS there is no interval. Below ENOUGH_SEEDS, even the whole range of the scores misses their median in
# more than one case in ten.
MIN_SEEDS, ENOUGH_SEEDS = 3, 5


class Estimate(NamedTuple):
    """A value with its 95% interval. A field is NaN if there are too few seeds for it."""

    value: float
    low: float
    high: float


def interquartile_mean(scores: Sequence[float]) -> Estimate:
    """The mean without the lowest and the highest quarter, with a percentile bootstrap interval.

    Resamples of a small sample vary less than new samples would, so the percentiles are moved outwards by as much as
    Student's t would widen a normal interval.
    """
    values, n = np.sort(scores), len(scores)
    if n < MIN_SEEDS or values[0] == values[-1]:
        value = float(np.mean(values)) if n else math.nan
        return Estimate(value, *[value if n >= MIN_SEEDS else math.nan] * 2)
    tail = stats.norm.sf(math.sqrt(n / (n - 1)) * stats.t.ppf((1 + CONFIDENCE) / 2, n - 1))
    resamples = values[np.random.default_rng(0).integers(n, size=(RESAMPLES, n))]
    low, high = np.quantile(stats.trim_mean(resamples, 0.25, axis=1), [tail, 1 - tail])
    return Estimate(float(stats.trim_mean(values, 0.25)), float(low), float(high))


def probability_of_improvement(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The share of all pairs of runs in which the first scores more, with ties as halves.

    The interval holds the probabilities from which that share is within 1.96 standard errors. A bootstrap would claim
    certainty whenever five runs all beat five others.
    """
    m, n = len(first), len(second)
    if not m or not n:
        return Estimate(math.nan, math.nan, math.nan)
    share = float(stats.mannwhitneyu(first, second).statistic) / (m * n)
    if min(m, n) < MIN_SEEDS:
        return Estimate(share, math.nan, math.nan)
    z = stats.norm.ppf((1 + CONFIDENCE) / 2)

    def excess(p: float) -> float:
        # Hanley and McNeil's variance of the share, made symmetric in the two samples.
        variance = p * (1 - p) * (1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))) / (m * n)
        return (p - share) ** 2 - z**2 * variance

    inside = min(max(share, 1e-9), 1 - 1e-9)
    low = optimize.brentq(excess, 0, inside) if share > 0 else 0.0
    high = optimize.brentq(excess, inside, 1) if share < 1 else 1.0
    return Estimate(share, low, high)


def caution(n_scores: int) -> str:
    if n_scores >= ENOUGH_SEEDS or not n_scores:
        return ""
    what = "an interval" if n_scores < MIN_SEEDS else "the interval to be trusted"
    return f"too few seeds for {what}: use {ENOUGH_SEEDS} or more"
