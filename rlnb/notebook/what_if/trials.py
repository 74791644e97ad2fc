"""Training a few seeds for one position of the sliders."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlnb.experiments.jobs import CURVE_POINTS, curve_of
from rlnb.notebook.what_if.setup import Setup, Values


@dataclass
class Trial:
    """
    Attributes:
        values: The sliders' numbers.
        steps, curves: For each finished seed, the mean return of the training episodes in the stretch up to each step.
        models: The trained model of each finished seed.
    """

    values: Values
    number: int
    total: int
    curves: list[list[float]] = field(default_factory=list, repr=False)
    models: list[Any] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        self.steps = (np.arange(1, CURVE_POINTS + 1) * self.total / CURVE_POINTS).tolist()
        self._cancelled = threading.Event()
        self._training: Any = None

    def train(self, setup: Setup, seeds: int, on_seed: Callable[[Any], None]) -> None:
        for seed in range(seeds):
            if self._cancelled.is_set():
                return
            self._training = model = setup.model(self.values, seed)
            model._control.on_start = lambda: self.cancel() if self._cancelled.is_set() else None
            try:
                model.learn(self.total)
            finally:
                self._training = model._control.on_start = None
                model.env.close()
            if not model._has_work():
                self.curves.append(curve_of(model, self.total))
                self.models.append(model)
                on_seed(model)

    def cancel(self) -> None:
        self._cancelled.set()
        if (model := self._training) is not None:
            model._control.stop()

    def band(self) -> dict[str, list[float]]:
        """The mean and range over the finished seeds, or the first one's curve so far."""
        model = self._training
        curves = self.curves.copy() or ([] if model is None else [curve_of(model, self.total)])
        rows = np.full((len(curves), CURVE_POINTS), np.nan)
        for row, curve in zip(rows, curves, strict=True):
            row[: len(curve)] = curve
        known = np.isfinite(rows).any(axis=0)
        summaries: dict[str, Callable[..., np.ndarray]] = {"mean": np.nanmean, "low": np.nanmin, "high": np.nanmax}
        found: Any = {name: each(rows[:, known], axis=0).tolist() if curves else [] for name, each in summaries.items()}
        return found | {"xs": np.compress(known, self.steps).tolist()}
