"""What every policy has: spaces, a feature extractor, an optimiser, and `predict`."""

import inspect
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.nets.extractors import BaseFeaturesExtractor, FlattenExtractor
from rlnb.nets.inputs import as_batch, obs_as_tensor, preprocess_obs
from rlnb.nets.outputs import ActionMap
from rlnb.nets.targets import follow
from rlnb.nets.threads import ThreadChoice
from rlnb.spaces import Obs, map_arrays


class BasePolicy(nn.Module):
    """A torch module that chooses actions. A subclass builds its networks and defines `_predict`."""

    default_extractor: type[BaseFeaturesExtractor] = FlattenExtractor
    optimizer: torch.optim.Optimizer

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        squash_output: bool = False,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        extractor = features_extractor_class or self.default_extractor
        self.features_extractor_class = checks.subclass_of(BaseFeaturesExtractor)("features_extractor_class", extractor)
        self.features_extractor_kwargs = checks.keywords("features_extractor_kwargs", features_extractor_kwargs)
        self.normalize_images = checks.flag("normalize_images", normalize_images)
        self.optimizer_class = checks.subclass_of(torch.optim.Optimizer)("optimizer_class", optimizer_class)
        self.optimizer_kwargs = checks.keywords("optimizer_kwargs", optimizer_kwargs)
        self.squash_output = checks.flag("squash_output", squash_output)
        self._action_map = ActionMap(action_space, self.squash_output)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @cached_property
    def _thread_choice(self) -> ThreadChoice:
        return ThreadChoice(self)

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        extractor, kwargs = self.features_extractor_class, dict(self.features_extractor_kwargs)
        checks.known_keywords(extractor.__name__, kwargs, extractor, reserved=["observation_space"])
        if not self.normalize_images and "normalized_image" in inspect.signature(extractor).parameters:
            kwargs.setdefault("normalized_image", True)
        return extractor(self.observation_space, **kwargs)

    def _make_optimizer(self, parameters: Iterable[nn.Parameter], learning_rate: float) -> torch.optim.Optimizer:
        if "lr" in self.optimizer_kwargs:
            raise UsageError("optimizer_kwargs may not hold 'lr'. Give the model learning_rate instead.")
        name = self.optimizer_class.__name__
        checks.known_keywords(name, self.optimizer_kwargs, self.optimizer_class, reserved=["params", "lr"])
        return self.optimizer_class(parameters, lr=learning_rate, **self.optimizer_kwargs)

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """By their attribute paths from the model."""
        return {"policy.optimizer": self.optimizer}

    def extract_features(self, obs: Any, features_extractor: nn.Module) -> Any:
        return self._features(obs, features_extractor)

    def _features(self, obs: Any, extractor: nn.Module) -> torch.Tensor:
        return extractor(preprocess_obs(obs, self.observation_space, self.normalize_images))

    def _predict(self, observation: Any, deterministic: bool = False) -> torch.Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _predict(observation, deterministic).")

    def _act(self, obs: Any) -> Any:
        """What the training loop asks of the policy at each step."""
        return self._predict(obs, deterministic=False)

    def _move_targets(self, tau: float) -> None:
        for network, target in self.target_pairs():
            follow(network, target, tau)

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each network that has a slow copy, with that copy."""
        return []

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for _, target in self.target_pairs():
            target.eval()
        return self

    def set_training_mode(self, mode: bool) -> None:
        """Switch dropout and batch norm on or off. Models have them on only during updates."""
        self.train(mode)

    def obs_to_tensor(self, observation: Obs) -> tuple[Any, bool]:
        """One observation or many as a batch of tensors, and whether many were given."""
        batch, was_batch = as_batch(observation, self.observation_space)
        return obs_as_tensor(map_arrays(np.ascontiguousarray, batch), self.device), was_batch

    def predict(
        self, observation: Obs, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """The env-ready action for one observation or a batch. `state` is returned as it came: there is no memory."""
        if self.training:
            self.set_training_mode(False)
        batch, was_batch = self.obs_to_tensor(observation)
        with torch.no_grad(), self._thread_choice.for_batch(batch)():
            actions = self._action_map(self._predict(batch, deterministic=deterministic).cpu().numpy())
        return (actions if was_batch else actions.squeeze(axis=0)), state

    def scale_action(self, action: np.ndarray) -> np.ndarray:
        """From the Box's bounds to [-1, 1]."""
        return self._action_map.scale(action)

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        """From [-1, 1] to the Box's bounds."""
        return self._action_map.unscale(scaled_action)


class Network(nn.Module):
    """An actor, a critic or a Q-network: a part of a policy that reads observations through its own extractor."""

    optimizer: torch.optim.Optimizer

    def __init__(self, policy: BasePolicy, shared_extractor: BaseFeaturesExtractor | None = None) -> None:
        super().__init__()
        self.observation_space, self.normalize_images = policy.observation_space, policy.normalize_images
        self.features_extractor = policy.make_features_extractor() if shared_extractor is None else shared_extractor

    def extract_features(self, obs: Any, features_extractor: nn.Module | None = None) -> torch.Tensor:
        extractor = self.features_extractor if features_extractor is None else features_extractor
        return extractor(preprocess_obs(obs, self.observation_space, self.normalize_images))

    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)
