"""Writing down the replays that some Python code asks for, so that a compiled loop can repeat them without it."""

from collections.abc import Callable, Collection
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from torch.optim import Optimizer

from rlnb.engines.fused.program import Parts
from rlnb.engines.protocol import Loss, Stats
from rlnb.engines.replaying import ReplayingEngine, Site, Variant
from rlnb.nets.learning_rates import OWN_RATE
from rlnb.spaces import Obs


class Step:
    """A row of a plan is one of these, a target address, a source, and a count of float32s. RUN has `Parts.tables`."""

    END, RUN, COPY, UNIFORM, NORMAL, LEARNING_RATE, RESULT = range(7)


class NoPlan(Exception):
    """A call has no replay yet, or its replay needs Python."""


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Planner:
    """Stands in for an engine. A number that a replay will compute is given as a float of which only the id counts.

    Args:
        sources: By the id of each array that will be an argument, the address at which the loop puts its values.
        model: The one whose losses are meant, since a copy of it makes the calls.
        changing: The model's attributes that change inside the loop, so that a loss must not read them.
    """

    def __init__(
        self, engine: ReplayingEngine, sources: dict[int, int], model: object = None, changing: Collection[str] = ()
    ) -> None:
        self._engine, self._sources, self._model, self._changing = engine, dict(sources), model, changing
        self.rows: list[tuple[int, int, int, int]] = []
        self.variants: list[Variant] = []
        self.wakes_helper = False
        self._held: list[object] = []
        self._admissions: list[Callable[[], object]] = []

    def table(self) -> list[tuple[int, int, int, int]]:
        """It is valid while this planner lives."""
        return [*self.rows, (Step.END, 0, 0, 0)]

    def is_current(self) -> bool:
        return all(admit() is not None for admit in self._admissions)

    def _find(self, site: Site | None, function: object, arguments: tuple[Any, ...]) -> tuple[Variant, tuple[Any, ...]]:
        for variant in () if site is None or site.why_eager else site.variants:
            fits = variant.key == (function, len(arguments)) and variant.numbers_read.isdisjoint(self._changing)
            if fits and getattr(variant.program, "parts", None) and (values := variant.admit(*arguments)) is not None:
                self._admissions.append(partial(variant.admit, *arguments))
                return variant, values
        raise NoPlan

    def _replay(self, variant: Variant, values: tuple[Any, ...], rates: Collection[int] = ()) -> Any:
        parts: Parts = variant.program.parts
        for index, ((target, size), value) in enumerate(zip(parts.inputs, values, strict=True)):
            if (source := self._sources.get(id(value))) is None:
                self._held.append(number := np.array(value, np.float32))
                source = address(number)
            self.rows.append((Step.LEARNING_RATE if index in rates else Step.COPY, target, source, size))
        for method, target, size in parts.draws:
            self.rows.append((Step.UNIFORM if method == "random" else Step.NORMAL, target, 0, size))
        self.rows.append((Step.RUN, *parts.tables, 0))
        self.variants.append(variant)
        self.wakes_helper |= parts.wakes_helper
        return parts.outputs

    def act(self, obs: Obs) -> Any:
        return self._replay(*self._find(self._engine._acting, self._engine._act, (obs,)))

    def gradient(self, loss: Loss, optimizer: Optimizer, *arguments: Any) -> Stats:
        if isinstance(loss, MethodType) and type(loss.__self__) is type(self._model):
            loss = MethodType(loss.__func__, self._model)
        variant, values = self._find(site := self._engine._gradients.get(optimizer), loss, arguments)
        task: Any = variant.task
        if self._engine._has_dropout or (site and site.reads_mode) or task._accumulated or not task._are_assigned():
            raise NoPlan
        numbers, stats = self._replay(variant, values)
        stats, first = dict(stats), address(numbers)
        for index, name in enumerate(task._names):
            self._held.append(number := index + 0.5)
            stats[name], self._sources[id(number)] = number, first + index * numbers.strides[0]
        return stats

    def step(self, optimizer: Optimizer, max_norm: float) -> bool:
        groups = optimizer.param_groups
        arguments = float(max_norm), *(float(group["lr"]) for group in groups)
        rates = [index for index, group in enumerate(groups, 1) if OWN_RATE not in group]
        self._replay(*self._find(self._engine._steps.get(optimizer), None, arguments), rates)
        return True

    def move_targets(self, tau: float) -> None:
        function = self._engine._policy._move_targets
        self._replay(*self._find(self._engine._evaluations.get(function), function, (tau,)))

    def results(self, stats: Stats) -> list[str]:
        """Have the loop keep these numbers, in this order."""
        for column, value in enumerate(stats.values()):
            if type(value) is not float:
                raise NoPlan
            if (source := self._sources.get(id(value))) is not None:
                self.rows.append((Step.RESULT, column, source, 1))
        return [name for name, value in stats.items() if id(value) in self._sources]
