"""What an agent holds, and the methods that an algorithm defines."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces

from rlnb import checks
from rlnb.checks import Count, Keywords
from rlnb.devices import get_device
from rlnb.engines.protocol import LossCall
from rlnb.engines.selection import EngineChoice
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.learning_rates import LearningRates
from rlnb.schedules import FloatSchedule, Schedule, scheduled, value_at
from rlnb.training.agent.budget import Budget
from rlnb.training.agent.hyperparameters import FIXED, HasHyperparameters
from rlnb.training.callbacks.base import BaseCallback, StepLocals
from rlnb.training.collector import Collector
from rlnb.training.control import Control
from rlnb.training.report import Reporter
from rlnb.vec.recipe import Recipe
from rlnb.vec.wrappers.normalize import VecNormalize


class AgentState(HasHyperparameters):
    stats_window_size: Count = 100
    tensorboard_log: Annotated[str | None, checks.optional(checks.folder)] = None
    policy_kwargs: Annotated[Keywords, FIXED] = None
    verbose: Annotated[int, checks.level] = 0
    seed: Annotated[int | None, checks.optional(checks.seed)] = None

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {}
    learning_rate: float | Schedule
    policy: Any
    policy_class: Any
    # The steps that `rlnb.train` takes when it is given no total. A preset sets it.
    budget: int | None

    observation_space: spaces.Space
    action_space: Any
    n_envs: int
    num_timesteps: int
    _n_updates: int
    _budget: Budget
    # The step at which the latest run will end. It passes the budget where the last round does.
    _planned_total = 0
    _control: Control
    _report: Reporter
    _collector: Collector
    _engines: EngineChoice
    _generator: np.random.Generator
    _normalizer: VecNormalize | None
    _env_recipe: Recipe | None
    # The constructor's `device` and `engine`.
    _requested: tuple[Any, str]
    _was_loaded: bool
    # Whether the caller may not know that observations need normalising. `predict` looks out for that.
    _unseen_statistics: bool
    # The attributes that the constructor set. Any other is the user's.
    _own_attributes: set[str]
    # A subclass that calls `_update_learning_rate` itself may scale the result, and needs it written every time.
    _subclass_sets_rates = False
    # Whether `predict` is given an env's action masks, and whether an env without any is an error.
    _takes_masks = _needs_masks = False

    def _policy_arguments(self) -> dict[str, Any]:
        return dict(self.policy_kwargs or {})

    def _build(self) -> None:
        """Make the buffer and whatever else the algorithm needs beside the policy."""
        raise NotImplementedError

    def _prepare(self, steps: int) -> None:
        """Get ready for so many more steps, or refuse them before anything has changed."""

    def _hooked_callback(self, callback: Any, fresh: bool) -> Any:
        """The callback of the run that is starting, after a subclass's `_setup_learn` has seen it."""
        return callback

    def _advance(self, callback: BaseCallback | None, step_locals: StepLocals) -> None:
        """Train until the budget is spent, raising `Halt` at the first safe point after `_control.attention` is set."""
        raise NotImplementedError

    def _restart(self) -> None:
        """Drop whatever was under way, for a run that starts again from step 0."""
        raise NotImplementedError

    def _loop_state(self) -> dict[str, Any]:
        """What `_advance` needs to continue after a load."""
        raise NotImplementedError

    def _restore_loop(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def _has_work(self) -> bool:
        return self.num_timesteps < self._budget.total

    def _example_losses(self) -> list[LossCall]:
        """A call of each loss on a made-up minibatch, from which an engine can tell whether it could replay it."""
        return []

    def _counters(self) -> dict[str, int]:
        return {}

    def _stateful_parts(self) -> dict[str, Any]:
        policy = getattr(self.policy, "_orig_mod", self.policy)  # torch.compile's wrapper renames every key.
        return {"policy": policy, **policy._optimizers()}

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return list(self.policy._optimizers().values())

    @property
    def device(self) -> torch.device:
        if "policy" in vars(self):
            return self.policy.device
        return get_device("cpu" if self._requested[0] == "auto" else self._requested[0])  # Before `_setup_model`.

    @property
    def lr_schedule(self) -> Schedule:
        return FloatSchedule(self.learning_rate)

    @lr_schedule.setter
    def lr_schedule(self, schedule: Schedule) -> None:
        self.learning_rate = schedule

    @scheduled
    def _current_progress_remaining(self) -> float:
        # The last rollout may overshoot the budget, which must not turn a decaying rate negative.
        total = self._budget.total
        return 1.0 - self.num_timesteps / total if self.num_timesteps < total else 0.0 if total else 1.0

    @cached_property
    def _rates(self) -> LearningRates:
        return LearningRates()

    def _update_learning_rate(self, optimizers: Any) -> float:
        setting = self.learning_rate
        rate = value_at("learning_rate", setting, self._current_progress_remaining)
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            if self._subclass_sets_rates:
                for group in optimizer.param_groups:
                    group["lr"] = rate
            else:
                self._rates.apply(optimizer, rate, setting)
        return rate
