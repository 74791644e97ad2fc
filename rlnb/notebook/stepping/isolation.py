"""Isolating training from widgets, so that stepping an env for display never changes the result of a run."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.run import live_runs


def affected_models(model: BaseAlgorithm | None) -> list[BaseAlgorithm]:
    """This model, if there is one, and every other that `rlnb.train` is training."""
    return ([] if model is None else [model]) + [run.model for run in live_runs() if run.model is not model]


def is_training(model: BaseAlgorithm) -> bool:
    return model._control._trainer is not None


@contextmanager
def hold_training(models: list[BaseAlgorithm]) -> Iterator[None]:
    """Block the training of these models at a safe point.

    When called from a training callback it holds only that callback's model, because two runs could otherwise deadlock.
    """
    own = [model for model in models if model._control._trainer == threading.get_ident()]
    with ExitStack() as held:
        for model in own or models:
            held.enter_context(model._control.hold())
        yield


class PrivateRandomState:
    """Temporarily replaces the state of Python's and NumPy's global random generators.

    Some envs draw from the global generators, so a widget's env could otherwise change what the training env draws.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._states: Any = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()

    def _swap(self) -> None:
        (for_python, for_numpy), self._states = self._states, (random.getstate(), np.random.get_state())
        random.setstate(for_python)
        np.random.set_state(for_numpy)

    @contextmanager
    def activated(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()
