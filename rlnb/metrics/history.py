"""Everything that a model has measured, kept in bounded memory for widgets and plots."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlnb.errors import UsageError, suggest

CAPACITY = 2000


class UnknownMetricError(UsageError, KeyError):
    __str__ = ValueError.__str__


@dataclass
class _Series:
    """Every `stride`-th point of a stream, then the newest one. At capacity the stride doubles."""

    steps: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    seen: int = 0
    stride: int = 1

    def add(self, step: int, value: Any) -> None:
        if (self.seen - 1) % self.stride:
            del self.steps[-1], self.values[-1]
        if len(self.steps) == CAPACITY:
            del self.steps[1::2], self.values[1::2]
            self.stride *= 2
        self.steps.append(step)
        self.values.append(value)
        self.seen += 1


class History(Mapping[str, tuple[np.ndarray, np.ndarray]]):
    """`history["rollout/ep_rew_mean"]` gives `(steps, values)`, and `list(history)` the names.

    A long series is thinned evenly to at most 2,000 points. They are all real ones, and the newest is always
    among them. It may be read from any thread while training writes to it.
    """

    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}
        self._lock = threading.Lock()

    def _record(self, step: int, values: Mapping[str, Any]) -> None:
        with self._lock:
            for name, value in values.items():
                if name not in self._series:
                    self._series[name] = _Series()
                self._series[name].add(step, value)

    def _replace(self, prefix: str, steps: list[int], levels: Mapping[str, float]) -> None:
        """Constant series, in place of all those whose names have this prefix."""
        with self._lock:
            self._series = {name: each for name, each in self._series.items() if not name.startswith(prefix)}
            self._series |= {
                prefix + name: _Series([*steps], [v] * len(steps), len(steps)) for name, v in levels.items()
            }

    def _clear(self) -> None:
        with self._lock:
            self._series = {}

    def _since(self, name: str, mark: Any) -> tuple[list[int], list[Any], Any, int]:
        """Returns the steps and values since `mark`, the next mark, and how many earlier points are still valid."""
        with self._lock:
            series = self._series.get(name) or _Series()
            kept = mark[2] if mark and mark[0] is series and mark[1] == series.stride else 0
            settled = -(-series.seen // series.stride)
            return series.steps[kept:], series.values[kept:], (series, series.stride, settled), kept

    def _count(self, name: str) -> tuple[int, int]:
        """How many points the series was given, and the stride at which they are kept."""
        series = self._series.get(name) or _Series()
        return series.seen, series.stride

    def __getitem__(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if name not in self:
            hint = suggest(name, self) if self else "The history is empty until the model has trained."
            raise UnknownMetricError(f"The history has no {name!r}. {hint}")
        steps, values, _, _ = self._since(name, None)
        return np.array(steps, np.int64), np.array(values, np.float64)

    def __contains__(self, name: object) -> bool:
        return name in self._series

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter(sorted(self._series))

    def __len__(self) -> int:
        return len(self._series)

    def __repr__(self) -> str:
        return f"<History of {', '.join(self) or 'nothing yet'}>"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            series = {
                name: {
                    "steps": np.array(s.steps, np.int64),
                    "values": np.array(s.values),
                    "seen": s.seen,
                    "stride": s.stride,
                }
                for name, s in self._series.items()
            }
        return {"series": series}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._lock = threading.Lock()
        for name, s in state["series"].items():
            if not (0 < len(s["steps"]) == len(s["values"]) <= min(s["seen"], CAPACITY) and s["stride"] > 0):
                raise ValueError(f"the steps and values of its {name} do not fit each other")
        self._series = {
            name: _Series(s["steps"].tolist(), list(s["values"]), s["seen"], s["stride"])
            for name, s in state["series"].items()
        }
