"""An on-policy epoch's minibatches in one call."""

import time
from typing import Any

import numpy as np

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.compiler.program import Compiled
from rlnb.engines.fused import helper_thread
from rlnb.engines.fused.engine import FusedEngine
from rlnb.engines.fused.kernels.compiling import address_of
from rlnb.engines.fused.kernels.interpreter import compiled
from rlnb.engines.fused.planning import NoPlan, Planner, Step, address
from rlnb.engines.trees import leaves_of
from rlnb.training.compiled_loop import kernels
from rlnb.training.compiled_loop.base import next_limit, uses_own

_COLUMNS = ("observations", "actions", "values", "log_probs", "advantages", "returns")
# A rollout's columns are converted to float32 for each update, which is not worth it for larger ones.
LARGEST_CONVERTED = 2**18
MOST_ROWS, MOST_RESULTS, MOST_MINIBATCHES = 128, 64, 256


class Epochs:
    """The kernel keeps its arrays, so its state is moved only once."""

    def __init__(self) -> None:
        self._kernel = kernel = kernels.Epoch()
        kernel.returned, kernel.counts, kernel.learning_rate = np.zeros(2, np.int64), np.zeros(3, np.int64), 0.0
        kernel.plan, kernel.columns = np.zeros((2, MOST_ROWS, 4), np.int64)
        kernel.results, kernel.run_table = np.zeros((MOST_MINIBATCHES, MOST_RESULTS)), address_of(compiled().run)
        self._compiled, self._limit = Compiled(kernel, ("run",), "the training loop"), 8
        self._planned_for: object = None

    def advance(self, model: Any, progress: Any) -> bool:
        """Learn from some of the minibatches that are left, as a stock `_update` would."""
        size = len(progress.batches[0])
        batches = [each for each in progress.batches[: min(self._limit, MOST_MINIBATCHES)] if len(each) == size]
        if len(batches) < 2:
            return False
        # No code of the user's runs within an update, so its plan lasts unless its loss counts the epochs.
        if self._planned_for is not progress.take_many or not self._planner.is_current():
            try:
                self._plan(model, batches[0])
            except NoPlan:
                self._planned_for = None
                return False
            self._planned_for = progress.take_many
        kernel, order = self._kernel, np.concatenate(batches, dtype=np.int64)
        kernel.counts[:] = len(batches), size, address(order)
        if not self._compiled.is_ready():
            self._compiled.push()
        if self._planner.wakes_helper:
            helper_thread.wake()
        start = time.perf_counter()
        self._compiled.call("run.without_gil")
        self._limit = next_limit(done := int(kernel.counts[0]), self._limit, time.perf_counter() - start)
        results = kernel.results[:done, : len(self._names)].tolist()
        progress.epochs[-1] += [dict(zip(self._names, row, strict=True)) for row in results]
        del progress.batches[:done]
        return done > 0

    def _plan(self, model: Any, indices: np.ndarray) -> None:
        buffer, engine = model.rollout_buffer, model._engines.current
        if not (
            type(buffer) is RolloutBuffer
            and type(engine) is FusedEngine
            and getattr(model, "target_kl", None) is None
            and uses_own(model, "_update _gradient _step")
            and uses_own(buffer, "get _get_samples _minibatch")
        ):
            raise NoPlan
        example = buffer._take(indices)
        columns = leaves_of([getattr(buffer, name) for name in (*_COLUMNS, *buffer.extra_columns)])
        if any(each.dtype != np.float32 and each.size > LARGEST_CONVERTED for each in columns):
            raise NoPlan
        columns, given = [np.ascontiguousarray(each, np.float32) for each in columns], leaves_of(example)
        self._held = columns, (places := [np.empty(each.shape, np.float32) for each in given])
        sources = dict(zip(map(id, given), map(address, places), strict=True))
        self._planner = planner = Planner(engine, sources, model, ["_n_updates"])
        stats = planner.gradient(model.loss, model.policy.optimizer, example)
        planner.step(model.policy.optimizer, model.max_grad_norm)
        self._names = planner.results(stats)
        # The rates stay as they are for a whole update.
        table = [(Step.COPY, *row[1:]) if row[0] == Step.LEARNING_RATE else row for row in planner.table()]
        if max(len(table), len(columns) + 1) > MOST_ROWS or len(stats) > MOST_RESULTS:
            raise NoPlan
        self._kernel.plan[: len(table)], self._kernel.generator = table, model._generator
        rows = [(address(c), address(p), p[0].size, c.size) for c, p in zip(columns, places, strict=True)]
        self._kernel.columns[: len(rows) + 1] = [*rows, (0, 0, 0, 0)]
