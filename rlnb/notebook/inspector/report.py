"""What the inspector and `plot_normalizer` show of a probe: numbers, flags, bands and histograms."""

from dataclasses import dataclass

import numpy as np

from rlnb.notebook.inspector.probe import Probe

BINS = 24
# The most numbers in the bands of all columns together.
_BAND_BUDGET = 25_000
# The weight of a RunningMeanStd's starting guess, and the samples that it takes to raise a flag.
_PRIOR, _FEW, _MANY = 1e-4, 10, 200


@dataclass
class Histograms:
    """`shares` is (columns, BINS), and `limits` is (columns, 2)."""

    shares: np.ndarray
    limits: np.ndarray


@dataclass
class Findings:
    """One entry for each column of the probe. `bands` is (steps, 2, columns): means and stds."""

    names: list[str]
    means: np.ndarray
    stds: np.ndarray
    clipped: np.ndarray
    flags: list[str]
    steps: np.ndarray
    bands: np.ndarray
    raw: Histograms
    normalised: Histograms
    samples: int


def examine(probe: Probe) -> Findings:
    statistics, (means, variances, counts) = probe.statistics, probe.moments()
    (observations, rewards), (steps, bands) = probe.samples(), probe.timeline()
    scales = np.sqrt(variances + statistics.epsilon)
    scaled_obs, obs_limit = (observations - means[:-1]) / scales[:-1], statistics.clip_obs
    scaled_rewards, reward_limit = rewards[:, None], np.inf
    if statistics.norm_reward:
        scaled_rewards, reward_limit = scaled_rewards / scales[-1], statistics.clip_reward
    scaled = [(scaled_obs, obs_limit), (scaled_rewards, reward_limit)]

    constant, drifting = _constant(means, variances, counts), _drifting(steps, bands)
    kept = np.unique(np.linspace(0, len(steps) - 1, min(max(_BAND_BUDGET // len(means), 20), 200)).astype(int))
    return Findings(
        names=probe.names,
        means=means,
        stds=np.sqrt(variances),
        clipped=np.concatenate([(np.abs(x) > limit).sum(axis=0) / max(len(x), 1) for x, limit in scaled]),
        flags=np.where(constant, "constant", np.where(drifting, "drifting", "")).tolist(),
        steps=steps[kept],
        bands=bands[kept],
        raw=_histograms([observations, rewards[:, None]]),
        normalised=_histograms([np.clip(x, -limit, limit) for x, limit in scaled]),
        samples=len(observations),
    )


def _constant(means: np.ndarray, variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Where the starting guess, mean 0 and variance 1, accounts for all the variance there is."""
    return (counts >= _FEW) & (variances * counts <= _PRIOR * (1 + means**2) * (1 + 1e-4))


def _drifting(steps: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Where the later half of the samples has its mean more than one std from the earlier half's."""
    half = np.abs(steps - steps[-1] / 2).argmin()
    if steps[half] < _MANY or steps[half] == steps[-1]:
        return np.zeros(bands.shape[2], bool)
    # A running mean moves by the later samples' distance from it, times their share of all samples.
    distance = np.abs(bands[-1, 0] - bands[half, 0]) / (1 - steps[half] / steps[-1])
    return distance > bands[half, 1]


def _histograms(tables: list[np.ndarray]) -> Histograms:
    shares, limits = [], []
    for table in map(np.nan_to_num, tables):
        low, high = (table.min(axis=0), table.max(axis=0)) if len(table) else np.zeros((2, table.shape[1]))
        low, high = np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)
        bins = np.clip(np.nan_to_num((table - low) / (high - low) * BINS), 0, BINS - 1).astype(int)
        counts = np.bincount((bins + BINS * np.arange(table.shape[1])).ravel(), minlength=BINS * table.shape[1])
        shares.append(counts.reshape(-1, BINS) / max(len(table), 1))
        limits.append(np.column_stack([low, high]))
    return Histograms(np.concatenate(shares), np.concatenate(limits))
