"""Level lines on the dashboard: the returns of other policies."""

from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.envs.old_gym import is_env
from rlnb.notebook.dashboard.panels import BASELINES
from rlnb.seeding import generators_put_back
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.evaluation import evaluate_policy
from rlnb.training.policies import labelled
from rlnb.training.run import Display, Run
from rlnb.vec.base import layers


class WithBaselines:
    """Scores the baselines now, and puts them in the history once the run has begun, which may have cleared it."""

    def __init__(self, display: Display, model: BaseAlgorithm, baselines: Mapping[str, Any], env: Any) -> None:
        self._display, self.close, self._levels = display, display.close, {}
        for label, each in labelled("baselines", baselines).items():
            self._levels[label] = checks.finite(label, each) if isinstance(each, Real) else _score(each, model, env)

    def open(self, run: Run) -> None:
        run.model.history._replace(BASELINES, [0, run._progress()[1]], self._levels)
        self._display.open(run)


def _score(policy: Any, model: BaseAlgorithm, env: Any) -> float:
    with generators_put_back(), ExitStack() as afterwards:
        np.random.seed(0)
        if env is None and model.env is None:
            afterwards.callback((env := model._remade_env(1)).close)
        elif env is None or env is False:
            # A run that has not begun still starts from the seeds that it was given.
            env = layers(model.env)[-1]
            afterwards.callback(
                vars(env).update, {name: vars(env)[name] for name in vars(env).keys() & {"_seeds", "_options"}}
            )
        elif callable(env) and not is_env(env):
            afterwards.callback((env := env()).close)
        return evaluate_policy(policy, env, warn=False)[0]
