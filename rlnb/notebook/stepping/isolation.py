"""Keeping what a widget does from reaching any training."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rlnb.training.run import live_runs


def models_in_reach(model: Any) -> list[Any]:
    """This model, if there is one, and every other that `rlnb.train` is training."""
    return [model] * (model is not None) + [run.model for run in live_runs() if run.model is not model]


def is_training(model: Any) -> bool:
    return model._control._trainer is not None


@contextmanager
def holding(models: list[Any]) -> Iterator[None]:
    """Keep these models at a safe point. A callback holds only its own, or two runs could wait for each other."""
    own = [model for model in models if model._control._trainer == threading.get_ident()]
    with ExitStack() as held:
        for model in own or models:
            held.enter_context(model._control.hold())
        yield


class OwnDice:
    """Stands in for Python's and NumPy's global generators, which some envs draw from, the training env among them."""

    def __init__(self, seed: int | None = None) -> None:
        self._states: Any = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()

    def _swap(self) -> None:
        (for_python, for_numpy), self._states = self._states, (random.getstate(), np.random.get_state())
        random.setstate(for_python)
        np.random.set_state(for_numpy)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()
