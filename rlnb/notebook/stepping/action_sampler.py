"""Choosing actions for a widget's env: from the policy, or uniformly at random."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.masks import MaskLayout
from rlnb.nets.distributions import sampling_with
from rlnb.nets.inputs import as_batch, rows_in
from rlnb.notebook.stepping.env_runner import EnvRunner
from rlnb.notebook.stepping.isolation import PrivateRandomState, is_training
from rlnb.notebook.stepping.policy_outputs import eval_mode
from rlnb.overrides import is_overridden
from rlnb.seeding import seeded_torch
from rlnb.spaces import Obs
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.policies import Policy


def has_own_predict(model: BaseAlgorithm) -> bool:
    return is_overridden(model, "predict") or is_overridden(model.policy, "predict")


class ActionSampler:
    """Samples with its own random generators, so that those of the model and the env are not advanced.

    Attributes:
        state: What `predict` last returned beside the actions. It is given back at the next call.
    """

    def __init__(self, action_space: spaces.Space, seed: int | None = None) -> None:
        self._space, self._generator = deepcopy(action_space), np.random.default_rng(seed)
        self._space.seed(int(self._generator.integers(2**31)))
        self._random_state = PrivateRandomState(seed)
        self._attributes: dict[str, Any] = {}
        self.state: Any = None
        self._policies: dict[int, tuple[Policy, Any]] = {}

    def random_actions(self, count: int, masks: np.ndarray | None = None) -> Any:
        if masks is not None:
            return MaskLayout(self._space).sample(masks, self._generator)
        actions = [self._space.sample() for _ in range(count)]
        return actions if self._space.shape is None else np.array(actions)

    def best_actions(self, model: BaseAlgorithm, runner: EnvRunner) -> np.ndarray:
        """The deterministic policy's answer to the runner's latest observations."""
        return self.policy_actions(model, model._observe(runner.obs), True, runner.episode_starts, runner.masks)

    def actions_of(self, source: Any, runner: EnvRunner) -> Any:
        """The same for any other policy. It is made ready at its first call, and keeps its own state."""
        if (found := self._policies.get(id(source))) is None:
            found = Policy(source, runner.env.observation_space, self._space, self._generator), None
        with self._random_state.activated():
            actions, state = found[0].predict(runner.obs, found[1], runner.episode_starts, True, runner.masks)
        self._policies[id(source)] = found[0], state
        return actions

    def policy_actions(
        self,
        model: BaseAlgorithm,
        inputs: Obs,
        deterministic: bool,
        episode_starts: np.ndarray | None = None,
        masks: np.ndarray | None = None,
    ) -> np.ndarray:
        """`inputs` is a batch as `predict` takes it. Without `episode_starts`, each row starts an episode."""
        starts = np.ones(rows_in(inputs), bool) if episode_starts is None else episode_starts
        memory = {"state": None if starts.all() else self.state, "episode_start": starts}
        given = {"action_masks": masks} if masks is not None and model._takes_masks else {}
        with eval_mode(model.policy), sampling_with(self._generator):
            if has_own_predict(model):
                return self._own_predict(model, inputs, memory, given | {"deterministic": deterministic})
            actions, self.state = model.policy.predict(inputs, deterministic=deterministic, **memory, **given)
        if deterministic or not hasattr(model, "exploration_rate"):
            return actions
        exploring = self._generator.random(len(actions)) < model.exploration_rate
        return np.where(exploring, self.random_actions(len(actions)), actions)

    def _own_predict(self, model: BaseAlgorithm, inputs: Obs, memory: dict[str, Any], options: dict[str, Any]) -> Any:
        """Call `predict` as `evaluate_policy` does."""
        rows = rows_in(batch := as_batch(inputs, model.observation_space)[0])
        try:
            inspect.signature(model.predict).bind(batch, **options, **memory)
        except TypeError:
            memory = {}  # `act` passes neither, so an override need not take them.
        torch_seed = int(self._generator.integers(2**31))
        with self._random_state.activated(), seeded_torch(torch_seed), self._private_attributes(model):
            actions, self.state = model.predict(batch, **options, **memory)
        shape = (rows, *model.action_space.shape)
        if np.size(actions) != np.prod(shape):
            raise UsageError(
                f"Your predict() got a batch of {rows} observations, and returned actions of the shape "
                f"{np.shape(actions)}. It must return one action for each, in the shape {shape}."
            )
        return np.reshape(actions, shape)

    @contextmanager
    def _private_attributes(self, model: BaseAlgorithm) -> Iterator[None]:
        """Training may call `predict` too, so what it assigns to the model meanwhile is kept here instead."""
        if not is_training(model):
            yield
            return
        attributes, before = vars(model), dict(vars(model))
        attributes.update(self._attributes)
        try:
            yield
        finally:
            names = attributes.keys() - model._own_attributes
            changed = [name for name in names if name not in before or attributes[name] is not before[name]]
            self._attributes = {name: attributes[name] for name in changed}
            for name in changed:
                if name in before:
                    attributes[name] = before[name]
                else:
                    del attributes[name]
