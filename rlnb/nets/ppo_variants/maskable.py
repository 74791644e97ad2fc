"""The policy of MaskablePPO: an actor-critic whose methods also take action masks."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb.masks import MaskLayout
from rlnb.nets.actor_critic import ActorCriticPolicy
from rlnb.nets.distributions import Distribution, Masks
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, NatureCNN, NetArch
from rlnb.nets.inputs import rows_in
from rlnb.schedules import Schedule
from rlnb.spaces import Obs


class MaskableActorCriticPolicy(ActorCriticPolicy):
    """`ActorCriticPolicy` for discrete actions. `action_masks` is (batch, choices), true where a choice is legal."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.Tanh,
        ortho_init: bool = True,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        share_features_extractor: bool = True,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self._mask_layout = MaskLayout(action_space)
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch,
            activation_fn,
            ortho_init,
            features_extractor_class=features_extractor_class,
            features_extractor_kwargs=features_extractor_kwargs,
            share_features_extractor=share_features_extractor,
            normalize_images=normalize_images,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    def _choice_sizes(self) -> list[int]:
        """A MultiBinary switch is a choice between 0 and 1 here, with two logits, as in sb3-contrib's checkpoints."""
        return self._mask_layout.sizes

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Masks = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Legal actions (batch, *shape), values (batch, 1) and the actions' log-probabilities (batch,)."""
        distribution, values = self._distribution_and_values(obs)
        distribution.apply_masking(action_masks)
        actions = distribution.get_actions(deterministic)
        return actions.reshape(-1, *self.action_space.shape or ()), values, distribution.log_prob(actions)

    def _act(self, inputs: tuple[Any, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        obs, action_masks = inputs
        actions, values, log_probs = self(obs, action_masks=action_masks)
        return actions.reshape(actions.shape[0], -1), values.flatten(), log_probs.flatten()

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Masks = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Values (batch, 1), and the log-probabilities of `actions` and the entropies among the legal ones (batch,)."""
        distribution, values = self._distribution_and_values(obs)
        distribution.apply_masking(action_masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: Any, action_masks: Masks = None) -> Distribution:
        distribution = super().get_distribution(obs)
        distribution.apply_masking(action_masks)
        return distribution

    def _predict(self, observation: Any, deterministic: bool = False, action_masks: Masks = None) -> Tensor:
        return self.get_distribution(observation, action_masks).get_actions(deterministic)

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """The env-ready action for one observation or a batch. Without `action_masks`, every action counts as legal."""
        with self._predicting(observation) as (batch, to_env):
            masks = None if action_masks is None else self._mask_layout.given(action_masks, rows_in(batch))
            return to_env(self._predict(batch, deterministic=deterministic, action_masks=masks)), state


class MaskableActorCriticCnnPolicy(MaskableActorCriticPolicy):
    """`MaskableActorCriticPolicy` for images."""

    default_extractor = NatureCNN


class MaskableMultiInputActorCriticPolicy(MaskableActorCriticPolicy):
    """`MaskableActorCriticPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
