"""The statistics, flags and histograms that the inspector and `plot_normalizer` show, computed from a probe."""

from dataclasses import dataclass

import numpy as np

from rlnb.notebook.inspector.probe import NormalizerProbe

BINS = 24
# The limit on points in the mean and std curves of all columns together, which bounds the size of a message.
_BAND_BUDGET = 25_000
# The initial count of a RunningMeanStd, and the samples needed to flag a column as constant or as drifting.
_INITIAL_COUNT, _MIN_SAMPLES_CONSTANT, _MIN_SAMPLES_DRIFTING = 1e-4, 10, 200


@dataclass
class Histograms:
    """`shares` is (columns, BINS), and `limits` is (columns, 2)."""

    shares: np.ndarray
    limits: np.ndarray


@dataclass
class NormalizerReport:
    """Has one entry for each column of the probe. `bands` is (steps, 2, columns): the means and the stds."""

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


def build_report(probe: NormalizerProbe) -> NormalizerReport:
    statistics, (means, variances, counts) = probe.statistics, probe.moments()
    (observations, rewards), (steps, bands) = probe.samples(), probe.timeline()
    scales = np.sqrt(variances + statistics.epsilon)
    scaled_obs, obs_limit = (observations - means[:-1]) / scales[:-1], statistics.clip_obs
    scaled_rewards, reward_limit = rewards[:, None], np.inf
    if statistics.norm_reward:
        scaled_rewards, reward_limit = scaled_rewards / scales[-1], statistics.clip_reward
    scaled = [(scaled_obs, obs_limit), (scaled_rewards, reward_limit)]

    constant, drifting = _constant(means, variances, counts), _drifting(steps, bands)
    kept = _evenly_spaced(steps, min(max(_BAND_BUDGET // len(means), 20), 200))
    return NormalizerReport(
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


def _evenly_spaced(steps: np.ndarray, count: int) -> np.ndarray:
    """The indices of at most `count` points, spread by their steps: the Step button adds far more than training."""
    if len(steps) <= count:
        return np.arange(len(steps))
    return np.unique(np.searchsorted(steps, np.linspace(steps[0], steps[-1], count)))


def _constant(means: np.ndarray, variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The columns whose variance comes entirely from the initial estimate of mean 0 and variance 1."""
    return (counts >= _MIN_SAMPLES_CONSTANT) & (variances * counts <= _INITIAL_COUNT * (1 + means**2) * (1 + 1e-4))


def _drifting(steps: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """The columns where the mean of the later half of the samples is more than one std from the earlier half's."""
    half = np.abs(steps - steps[-1] / 2).argmin()
    if min(steps[half], steps[-1] - steps[half]) < _MIN_SAMPLES_DRIFTING:
        return np.zeros(bands.shape[2], bool)
    # The running mean moved by the later samples' distance from it times their share of all samples, so invert that.
    distance = np.abs(bands[-1, 0] - bands[half, 0]) / (1 - steps[half] / steps[-1])
    return distance > bands[half, 1]


def _histograms(tables: list[np.ndarray]) -> Histograms:
    """All columns are binned at once, because `np.histogram` would need a call for each of hundreds."""
    shares, limits = [], []
    for table in map(np.nan_to_num, tables):
        low, high = (table.min(axis=0), table.max(axis=0)) if len(table) else np.zeros((2, table.shape[1]))
        low, high = np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)
        bins = np.clip(np.nan_to_num((table - low) / (high - low) * BINS), 0, BINS - 1).astype(int)
        counts = np.bincount((bins + BINS * np.arange(table.shape[1])).ravel(), minlength=BINS * table.shape[1])
        shares.append(counts.reshape(-1, BINS) / max(len(table), 1))
        limits.append(np.column_stack([low, high]))
    return Histograms(np.concatenate(shares), np.concatenate(limits))
