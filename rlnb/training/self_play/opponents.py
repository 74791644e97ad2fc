"""Those who can take a seat: a random player, any policy, or a snapshot of a model."""

from copy import deepcopy
from typing import Any, Protocol

import numpy as np

from rlnb.engines.selection import EngineChoice
from rlnb.errors import UsageError
from rlnb.nets.inputs import as_batch
from rlnb.spaces import Obs, layout
from rlnb.training.policies import Policy, is_model
from rlnb.training.self_play.game import Game, Mask, Mover
from rlnb.vec.wrappers.frozen_normalizer import scalings


class Opponent(Protocol):
    def mover(self, game: Game, generator: np.random.Generator, deterministic: bool = True) -> Mover:
        """Begin a game, with no memory of earlier ones."""


class RandomPlayer:
    def mover(self, game: Game, generator: np.random.Generator, deterministic: bool = True) -> Mover:
        return lambda obs, mask: game.random_action(mask, generator)


class PolicyPlayer:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def mover(self, game: Game, generator: np.random.Generator, deterministic: bool = True) -> Mover:
        state = None

        def move(obs: Obs, mask: Mask) -> Any:
            nonlocal state
            action, state = self._policy.one(obs, state, mask, deterministic)
            if not game.is_legal(action[()], mask):
                raise UsageError(
                    f"{self._policy.name} chose the action {action}, which is illegal here. A function that has the "
                    "argument action_masks is told which actions are legal."
                )
            return action[()]

        return move


class Snapshot:
    """A frozen copy of a model's policy and observation statistics."""

    def __init__(self, model: Any) -> None:
        policy = getattr(model.policy, "_orig_mod", model.policy)
        without_optimizers: dict[int, Any] = {id(each): None for each in policy._optimizers().values()}
        self._policy, self._takes_masks = deepcopy(policy, without_optimizers).cpu().eval(), model._takes_masks
        self._scalings = deepcopy(scalings(model.get_vec_normalize_env(), model.observation_space))
        self._engines = EngineChoice()
        self._engines.requested = "torch" if model._engines.requested == "torch" else "auto"
        self._generator = np.random.default_rng([model.seed, model.num_timesteps])

    def _inputs(self, obs: Obs) -> Obs:
        batch = as_batch(obs, self._policy.observation_space)[0]
        for key, scaling in self._scalings.items():
            batch = scaling(batch) if key is None else batch | {key: scaling(batch[key])}
        return batch

    def mover(self, game: Game, generator: np.random.Generator, deterministic: bool = True) -> Mover:
        policy, state = self._policy, None
        engine = self._engines.engine(policy, self._generator)

        def move(obs: Obs, mask: Mask) -> Any:
            nonlocal state
            masks = {"action_masks": mask[None]} if self._takes_masks and mask is not None else {}
            choices, state = engine.evaluate(policy._choose, self._inputs(obs), state, deterministic, masks)
            action = policy._action_map(choices)[0]
            # A policy without masks would otherwise lose at once, and teach the learner nothing.
            return action if masks or game.is_legal(action, mask) else game.random_action(mask, generator)

        return move


def as_opponent(name: str, policy: Any, game: Game) -> Opponent:
    if isinstance(policy, str) and policy == "random":
        return RandomPlayer()
    if is_model(policy):
        require_fit(name, policy, game.observation_space, game.action_space)
        with policy._control.hold():
            return Snapshot(policy)
    return PolicyPlayer(Policy(policy, game.observation_space, game.action_space, name=name))


def require_fit(name: str, model: Any, observation_space: Any, action_space: Any) -> None:
    try:
        as_batch(deepcopy(observation_space).sample(), model.observation_space)
        fits = layout(model.action_space) == layout(action_space)
    except UsageError:
        fits = False
    if not fits:
        raise UsageError(
            f"{name} has the observations {model.observation_space} and the actions {model.action_space}, but the game "
            f"has {observation_space} and {action_space}. {WRAP_THE_GAME}"
        )


WRAP_THE_GAME = "Both players must see the same, so put wrappers around the PettingZoo env, not around self_play's."
