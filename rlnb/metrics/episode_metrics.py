"""The user's own numbers: keys of `info`, summed or averaged over each episode."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError, suggest

WAYS = ("sum", "mean", "max", "last")


def metric_ways(name: str, metrics: Any) -> dict[str, str]:
    """From a list of keys, which are summed, or a dict that says how to treat each."""
    if metrics is None:
        return {}
    ways = (
        metrics
        if isinstance(metrics, Mapping)
        else dict.fromkeys(metrics, "sum")
        if isinstance(metrics, list | tuple)
        else None
    )
    if ways is None or not all(isinstance(key, str) and key for key in ways):
        raise UsageError(f"{name}={metrics!r} is not valid. Give keys of info, as ['cost'] or {{'speed': 'mean'}}.")
    return {key: checks.one_of(f"{name}[{key!r}]", way, WAYS) for key, way in ways.items()}


class EpisodeMetrics:
    """A step whose info lacks a key does not count for it. An episode with no such step has a sum of 0, and no mean."""

    def __init__(self, ways: Mapping[str, str]) -> None:
        self.ways, self._seen = dict(ways), set[str]()
        self.restart()

    def restart(self) -> None:
        # By env and key: the value so far, and how many steps it covers.
        self._running: dict[int, dict[str, tuple[float, int]]] = {}

    def add(self, env: int, info: Mapping[str, Any]) -> None:
        running = self._running.setdefault(env, {})
        self._seen.update(info)
        for key, way in self.ways.items():
            if info.get(key) is None:
                continue
            if np.size(info[key]) != 1 or np.asarray(info[key]).dtype.kind not in "biuf":
                raise UsageError(f"The metric info[{key!r}] is {info[key]!r:.200}. It must be one number or bool.")
            value, (before, count) = float(np.asarray(info[key]).item()), running.get(key, (0.0, 0))
            value = value if way == "last" or not count else max(before, value) if way == "max" else before + value
            running[key] = value, count + 1

    def finish(self, env: int) -> dict[str, float]:
        running = self._running.pop(env, {})
        found = {key: 0.0 for key, way in self.ways.items() if way == "sum" and key in self._seen}
        return found | {k: value / (count if self.ways[k] == "mean" else 1) for k, (value, count) in running.items()}

    def missing(self) -> list[str]:
        """A sentence for each key that no info has had."""
        others = sorted(map(str, self._seen - {"TimeLimit.truncated", "terminal_observation", "episode"}))
        return [
            f"no info has had the metric {key!r}. "
            + (suggest(key, others) if others else "Put it in the info of step().")
            for key in self.ways
            if key not in self._seen and self._seen
        ]


def mean_of(episodes: Iterable[Mapping[str, float]], key: str) -> float:
    values = [each[key] for each in episodes if key in each]
    return sum(values) / len(values) if values else math.nan
