"""How a run's episodes went, by its own standard. Nothing here knows what a good return is."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlnb.metrics.history import History

FEWEST_EPISODES = 8


def t_statistic(before: np.ndarray, after: np.ndarray) -> float:
    """Welch's, for the second mean being the higher."""
    if min(len(before), len(after)) < 2:
        return 0.0
    gain, noise = after.mean() - before.mean(), math.sqrt(sum(x.var(ddof=1) / len(x) for x in (before, after)))
    if noise > 1e-9 * abs(after.mean()):
        return gain / noise
    return math.copysign(math.inf, gain) if abs(gain) > noise else 0.0


@dataclass
class Progress:
    steps: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    # In self-play the opponent improves too, so the return says little. It has learnt if it beats a fixed one.
    beats_baseline: bool = False

    @classmethod
    def of(cls, history: History) -> "Progress":
        if "episode/return" not in history:
            return cls(*np.zeros((3, 0)))
        wins = [name for name in history if name.startswith("self_play/") and name.endswith("/win_rate")]
        leads = [history[name][1][-1] - history[name.removesuffix("win_rate") + "loss_rate"][1][-1] for name in wins]
        return cls(*history["episode/return"], history["episode/length"][1], max(leads, default=0) > 0.5)

    @property
    def is_known(self) -> bool:
        return len(self.returns) >= FEWEST_EPISODES

    def _between(self, start: float, stop: float) -> slice:
        """The episodes in that part of the run's steps, and at least three."""
        first, last = np.searchsorted(self.steps, np.array([start, stop]) * self.steps.max(initial=0), "right").tolist()
        return slice(first, max(last, 3)) if not start else slice(max(min(first, last - 3), 0), last)

    @cached_property
    def early(self) -> slice:
        """Few enough that little has been learnt yet."""
        return slice(0, min(self._between(0, 0.1).stop, 100))

    @cached_property
    def late(self) -> slice:
        return self._between(0.8, 1)

    @cached_property
    def start(self) -> float:
        return float(self.returns[self.early].mean())

    @cached_property
    def end(self) -> float:
        return float(self.returns[self.late].mean())

    @cached_property
    def best(self) -> float:
        """The highest return but for flukes."""
        return float(np.sort(self.returns)[-1 - len(self.returns) // 200])

    @cached_property
    def has_improved(self) -> bool:
        if self.beats_baseline or not self.is_known:
            return self.beats_baseline
        early, late = self.returns[self.early], self.returns[self.late]
        # A run that learns within a few episodes has early ones of both kinds, whose spread hides the gain.
        first, others = early[:3].max(), late.min()
        return t_statistic(early, late) > 3 or bool(len(late) >= 10 and first < others - np.ptp(late))

    @cached_property
    def has_worsened(self) -> bool:
        return self.is_known and t_statistic(self.returns[self.late], self.returns[self.early]) > 3

    @cached_property
    def is_rising(self) -> bool:
        """The last quarter beats the one around the middle, by a tenth of the whole gain."""
        if not self.is_known:
            return False
        middle, last = (self.returns[self._between(*part)] for part in ((0.35, 0.65), (0.75, 1)))
        gain = last.mean() - middle.mean()
        return self.end > self.start and t_statistic(middle, last) > 2.5 and gain > 0.1 * (self.end - self.start)

    @cached_property
    def is_near_best(self) -> bool:
        """It has come most of the way from its start to the best that it has seen."""
        return self.beats_baseline or (self.has_improved and self.end - self.start >= 0.7 * (self.best - self.start))

    @cached_property
    def is_outdone(self) -> bool:
        """Earlier episodes reached returns that the late ones no longer come near."""
        return self.is_known and self.best - self.returns[self.late].max() > 0.3 * (
            self.best - min(self.start, self.end)
        )

    @property
    def is_settled(self) -> bool:
        """It has learnt and levelled off. Whatever looks odd about such a run has evidently not stopped it."""
        return self.is_near_best and not self.is_rising

    @property
    def is_stalled(self) -> bool:
        return not self.is_near_best and not self.is_rising

    @property
    def has_failed(self) -> bool:
        """Stalled in a way that luck in the returns cannot explain."""
        return self.is_stalled and (not self.has_improved or self.is_outdone)
