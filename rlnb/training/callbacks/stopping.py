"""Callbacks that end a run early. `model.resume()` can still finish it."""

import math
from typing import Any

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.training.callbacks.base import BaseCallback


class _StopTraining(BaseCallback):
    def _stop(self, reason: str) -> bool:
        if self.verbose:
            print(f"Training stops: {reason}.")
        return False

    def _evaluator(self, argument: str) -> Any:
        if not hasattr(self.parent, "best_mean_reward"):
            name = type(self).__name__
            raise UsageError(f"{name} needs evaluations. Pass it as EvalCallback(env, {argument}={name}(...)).")
        return self.parent


class StopTrainingOnRewardThreshold(_StopTraining):
    """For `EvalCallback(callback_on_new_best=...)`: stops once the mean return reaches `reward_threshold`."""

    def __init__(self, reward_threshold: float, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.reward_threshold = checks.Number(infinite=True)("reward_threshold", reward_threshold)

    def _on_step(self) -> bool:
        best = self._evaluator("callback_on_new_best").best_mean_reward
        return best < self.reward_threshold or self._stop(f"the mean return {best:.2f} has reached the threshold")


class StopTrainingOnNoModelImprovement(_StopTraining):
    """For `EvalCallback(callback_after_eval=...)`: stops after more than `max_no_improvement_evals` evaluations
    in a row without a new best. The first `min_evals` are not counted."""

    def __init__(self, max_no_improvement_evals: int, min_evals: int = 0, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_no_improvement_evals = checks.whole("max_no_improvement_evals", max_no_improvement_evals)
        self.min_evals = checks.whole("min_evals", min_evals)
        self.last_best_mean_reward = -math.inf
        self.no_improvement_evals = 0

    def _on_step(self) -> bool:
        best = self._evaluator("callback_after_eval").best_mean_reward
        if self.n_calls > self.min_evals:
            self.no_improvement_evals = 0 if best > self.last_best_mean_reward else self.no_improvement_evals + 1
        self.last_best_mean_reward = best
        misses = self.no_improvement_evals
        return misses <= self.max_no_improvement_evals or self._stop(f"{misses} evaluations brought no new best")


class StopTrainingOnMaxEpisodes(_StopTraining):
    """Stops once `max_episodes` times the number of envs have ended."""

    def __init__(self, max_episodes: int, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_episodes = checks.count("max_episodes", max_episodes)
        self.n_episodes = 0

    def _on_step(self) -> bool:
        dones = self.locals["dones"]
        self.n_episodes += int(dones.sum()) - sum("reset_step" in info for info in self.locals["infos"])
        return self.n_episodes < self.max_episodes * len(dones) or self._stop(f"{self.n_episodes} episodes have ended")
