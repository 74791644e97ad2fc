"""Mean and variance of a stream, without keeping the stream."""

from typing import Any

import numpy as np

from rlnb import checks


def _total(batch: np.ndarray) -> np.ndarray:
    """Row after row, as the compiled loop adds them. NumPy's `sum` takes a single column in another order."""
    return np.add.accumulate(batch)[-1] if batch.size == len(batch) else np.add.reduce(np.ascontiguousarray(batch))


class RunningMeanStd:
    """Running `mean`, `var` and `count`, merged batch by batch (Chan, Golub and LeVeque, 1979).

    Args:
        epsilon: The weight of the starting guess, mean 0 and variance 1.
        shape: The shape of one sample.
    """

    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        self.mean: Any = np.zeros(shape)
        self.var: Any = np.ones(shape)
        self.count: float = checks.non_negative("epsilon", epsilon)

    def update(self, arr: np.ndarray) -> None:
        """Add a batch of samples, stacked along the first axis."""
        batch = np.asarray(arr, np.float64)
        size = len(batch)
        if size == 1:
            self.update_from_moments(batch[0], 0.0, 1)
        elif size:
            deviations = batch - (mean := _total(batch) / size)
            self.update_from_moments(mean, _total(deviations * deviations) / size, size)

    def update_from_moments(self, batch_mean: Any, batch_var: Any, batch_count: float) -> None:
        """Add samples of which only the mean, variance and number are known."""
        if not batch_count:
            return
        total = self.count + batch_count
        share = batch_count / total
        shift = batch_mean - self.mean
        self.mean = self.mean + (move := share * shift)
        self.var = (1 - share) * (self.var + move * shift) + share * batch_var
        self.count = total

    def combine(self, other: "RunningMeanStd") -> None:
        """Add everything that `other` has seen."""
        self.update_from_moments(other.mean, other.var, other.count)

    def copy(self) -> "RunningMeanStd":
        return self._from_state(self._state())

    def _state(self) -> dict[str, Any]:
        return {"mean": np.array(self.mean), "var": np.array(self.var), "count": float(self.count)}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "RunningMeanStd":
        statistics = cls()
        statistics.mean, statistics.var, statistics.count = (
            np.array(state["mean"]),
            np.array(state["var"]),
            state["count"],
        )
        return statistics

    def __repr__(self) -> str:
        mean, std = (np.array2string(np.asarray(x), precision=3, threshold=8) for x in (self.mean, np.sqrt(self.var)))
        return f"RunningMeanStd(mean={mean}, std={std}, count={self.count:.0f})"
