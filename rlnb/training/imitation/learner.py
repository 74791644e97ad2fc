"""What imitating is for all algorithms: play with the teacher's help, note what the teacher would do, and fit.

Cloning alone fails where the learner's own mistakes take it to states that the teacher never showed. So the learner
takes over more and more, and the teacher labels those states too (DAgger: Ross, Gordon and Bagnell, 2011,
arXiv:1011.0686).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rlnb.engines.selection import EngineChoice
from rlnb.errors import UsageError, diverged
from rlnb.masks import MaskLayout, is_maskable
from rlnb.spaces import Obs, map_arrays
from rlnb.training.callbacks.base import StepLocals
from rlnb.training.collector import Actor, Collector, Columns, Storage
from rlnb.training.control import Halt
from rlnb.training.imitation.demonstrations import Demonstrations, network_actions
from rlnb.training.policies import Policy
from rlnb.training.report import Reporter
from rlnb.vec.base import layers
from rlnb.vec.masks import MaskReader

BATCH_SIZE, LEARNING_RATE = 256, 3e-3


class Stopped(Exception):
    """The user has interrupted."""


class Learner:
    """It works on a copy of the model that shares its networks and env, so the model's counters and history stay."""

    def __init__(self, model: Any, teacher: Policy | None, shows_inputs: bool) -> None:
        self.model = twin = object.__new__(type(model))
        vars(twin).update(vars(model), _report=Reporter(20), _engines=EngineChoice(), num_timesteps=0)
        vars(twin)["_collector"] = Collector(twin._control, twin._report)
        twin._collector.attach(model._collector.env)
        twin._engines.requested = model._engines.requested
        self.engine = twin._engines.engine(twin.policy, twin._generator)
        self.teacher, self._shows_inputs = teacher, shows_inputs
        self._teachers_state: Any = None
        self._masks = MaskReader(twin._collector.env) if is_maskable(twin.action_space) else None
        # The share of the steps that the teacher takes, and the latest round's labels.
        self.share, self.labels = 1.0, list[np.ndarray]()
        self.raw_obs: Obs = None
        self.optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE)

    def parameters(self) -> list[torch.Tensor]:
        raise NotImplementedError

    def collect(self, steps: int, keeps: bool) -> None:
        """So many steps of the vec env."""
        raise NotImplementedError

    def take_demonstrations(self, recorded: Demonstrations) -> None:
        raise NotImplementedError

    def update(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Leave the model ready for `learn`."""

    def watch_raw_observations(self) -> Callable[[], None]:
        """The teacher gets what the innermost vec env gives. Returns the function that undoes this."""
        core = layers(self.model.env)[-1]
        reset, step_wait = core.reset, core.step_wait

        def noted(obs: Obs) -> Obs:
            self.raw_obs = map_arrays(np.array, obs)
            return obs

        core.reset, core.step_wait = lambda: noted(reset()), lambda: (noted((step := step_wait())[0]), *step[1:])
        return lambda: [vars(core).pop(name) for name in ("reset", "step_wait")]  # type: ignore[return-value]

    def with_teacher(self, obs: Obs, columns: Columns) -> Columns:
        """The learner's columns for a step, with the teacher's actions for some envs."""
        if self.teacher is None:
            return columns
        model, reader, seen = self.model, self._masks, self.raw_obs
        if self._shows_inputs:
            seen = obs if model._normalizer is None else model._normalizer.unnormalize_obs(obs)
        masks = reader.read() if reader is not None and reader.is_offered() else None
        actions, self._teachers_state = self.teacher.predict(
            seen, self._teachers_state, model._collector.episode_starts, True, masks
        )
        if (
            masks is not None
            and model._needs_masks
            and not (is_legal := MaskLayout(model.action_space).allows(masks, actions)).all()
        ):
            raise UsageError(
                f"{self.teacher.name} chose the action {actions[is_legal.argmin()]}, which is illegal there. A "
                "function "
                "that has the argument action_masks is told which actions are legal."
            )
        self.labels.append(labels := network_actions(model.policy, actions))
        own = columns["actions"]
        is_teachers = model._generator.random((model.n_envs, 1)) < self.share
        return columns | {
            "actions": np.where(is_teachers, labels, own.reshape(labels.shape)).reshape(own.shape).astype(own.dtype)
        }

    def run(self, start_episodes: Callable[[], None], choose: Callable[[Obs], Columns], storage: Storage) -> None:
        model = self.model
        self.labels = []
        actor = Actor(
            start_episodes, choose, model.policy._action_map, self._count, lambda: model.num_timesteps, lambda _: None
        )
        while not storage.is_complete():
            try:
                model._collector.collect(actor, storage, None, StepLocals())
            except Halt:
                self.safe_point()

    def _count(self, ended: list[int]) -> None:
        vars(self.model)["num_timesteps"] += self.model.n_envs

    def safe_point(self) -> None:
        if self.model._control.attention and not self.model._control.should_continue():
            raise Stopped

    def descend(self, loss: Any, *arguments: Any) -> None:
        stats = self.engine.gradient(loss, self.optimizer, *arguments)
        if not self.engine.step(self.optimizer, np.inf):
            raise diverged(stats)
