"""What every policy has: spaces, a feature extractor, an optimiser, and `predict`."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import IO, Any, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from torch.nn.parameter import is_lazy

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.nets.edits import TracksEdits
from rlnb.nets.extractors import BaseFeaturesExtractor, FlattenExtractor
from rlnb.nets.inputs import as_batch, obs_as_tensor, preprocess_obs
from rlnb.nets.outputs import ActionMap
from rlnb.nets.targets import follow
from rlnb.nets.threads import ThreadChoice
from rlnb.seeding import single_threaded_torch
from rlnb.spaces import Obs, example_batch, map_arrays


class BasePolicy(TracksEdits):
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
        features_extractor: BaseFeaturesExtractor | None = None,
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
        self.features_extractor: Any = features_extractor
        self._action_map = ActionMap(action_space, self.squash_output)

    def __setattr__(self, name: str, value: Any) -> None:
        name = "squash_output" if name == "_squash_output" else name  # SB3's subclasses set the private name.
        super().__setattr__(name, value)
        if name in ("action_space", "squash_output") and "_action_map" in vars(self):
            self._action_map = ActionMap(self.action_space, self.squash_output)

    @property
    def device(self) -> torch.device:
        parameter = next(self.parameters(), None)
        return torch.device("cpu") if parameter is None else parameter.device

    @cached_property
    def _thread_choice(self) -> ThreadChoice:
        return ThreadChoice(self)

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        extractor, kwargs = self.features_extractor_class, dict(self.features_extractor_kwargs)
        checks.known_keywords(extractor.__name__, kwargs, extractor, reserved=["observation_space"])
        if not self.normalize_images and "normalized_image" in inspect.signature(extractor).parameters:
            kwargs.setdefault("normalized_image", True)
        made = extractor(self.observation_space, **kwargs)
        made._arguments = kwargs  # For the file of an actor or a Q-network that is saved alone.
        return made

    def _update_features_extractor(
        self, net_kwargs: dict[str, Any], features_extractor: BaseFeaturesExtractor | None = None
    ) -> dict[str, Any]:
        """A network's constructor arguments, completed with the given extractor or a new one."""
        extractor = self.make_features_extractor() if features_extractor is None else features_extractor
        return net_kwargs | {"features_extractor": extractor, "features_dim": extractor.features_dim}

    def _network_arguments(self, net_arch: list[int]) -> dict[str, Any]:
        shared = ("observation_space", "action_space", "activation_fn", "normalize_images")
        return {name: getattr(self, name) for name in shared} | {"net_arch": net_arch}

    @staticmethod
    def init_weights(module: nn.Module, gain: float = 1) -> None:
        """Orthogonal initialisation of one layer. Override it for another scheme."""
        if isinstance(module, nn.Linear | nn.Conv2d) and not is_lazy(module.weight):
            with single_threaded_torch():  # Otherwise a seed's weights would depend on the number of threads.
                nn.init.orthogonal_(module.weight, gain)
            if module.bias is not None:
                nn.init.zeros_(module.bias)

    def _materialize(self, network: Any, *other_inputs: torch.Tensor) -> None:
        """Give lazy layers their weights by one forward pass, before they are initialised, copied or counted."""
        if any(map(is_lazy, network.state_dict(keep_vars=True).values())):
            was_training, obs = network.training, obs_as_tensor(example_batch(self.observation_space, 1), self.device)
            with torch.no_grad():
                network.eval()(obs, *other_inputs)
            network.train(was_training)

    def _materialize_all(self) -> None:
        """The same for every network, including any that a subclass has put in after `_build`."""
        for network, target in self.target_pairs():
            if any(map(is_lazy, target.state_dict(keep_vars=True).values())):
                self._materialize(network, *self._other_inputs(network))
                self._materialize(target, *self._other_inputs(network))
                target.load_state_dict(network.state_dict())
        self._materialize(self)

    def _other_inputs(self, network: nn.Module) -> tuple[torch.Tensor, ...]:
        """Examples of what a network's `forward` takes after the observations."""
        return ()

    def _target_of(self, network: Any) -> Any:
        self._materialize(network, *self._other_inputs(network))
        return deepcopy(network).eval()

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

    def _choose(self, obs: Any, state: Any, deterministic: bool, masks: dict[str, Any]) -> tuple[torch.Tensor, Any]:
        """`_predict` in one form for every policy: the actions, and the next state or None."""
        return self._predict(obs, deterministic=deterministic, **masks), None

    def _act(self, obs: Any) -> Any:
        """What the training loop asks of the policy at each step."""
        return self._predict(obs, deterministic=False)

    def _move_targets(self, tau: float) -> None:
        for network, target in self.target_pairs():
            follow(network, target, tau)

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each network that has a target network, with that target."""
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
        with self._predicting(observation) as (batch, to_env):
            return to_env(self._predict(batch, deterministic=deterministic)), state

    @contextmanager
    def _predicting(self, observation: Obs) -> Iterator[tuple[Any, Callable[[torch.Tensor], np.ndarray]]]:
        """The frame of `predict`. It gives a batch of tensors, and the way from its actions to the caller's."""
        if self.training:
            self.set_training_mode(False)
        batch, was_batch = self.obs_to_tensor(observation)

        def to_env(actions: torch.Tensor) -> np.ndarray:
            mapped = self._action_map(actions.cpu().numpy())
            return mapped if was_batch else mapped.squeeze(axis=0)

        with torch.no_grad(), self._thread_choice.for_batch(batch)():
            yield batch, to_env

    def scale_action(self, action: np.ndarray) -> np.ndarray:
        """From the Box's bounds to [-1, 1]."""
        return self._action_map.scale(action)

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        """From [-1, 1] to the Box's bounds."""
        return self._action_map.unscale(scaled_action)

    def is_vectorized_observation(self, observation: Obs) -> bool:
        """Whether this is a batch of observations."""
        return self.obs_to_tensor(observation)[1]

    def parameters_to_vector(self) -> np.ndarray:
        """A copy of all the weights, as one flat array."""
        return nn.utils.parameters_to_vector(self.parameters()).numpy(force=True)

    def load_from_vector(self, vector: np.ndarray) -> None:
        """Set the weights from an array in the layout of `parameters_to_vector`."""
        parameters, flat = list(self.parameters()), torch.as_tensor(vector).flatten()
        sizes = [each.numel() for each in parameters]
        if len(flat) != sum(sizes):
            raise UsageError(f"The vector has {len(flat):,} numbers, and this policy has {sum(sizes):,} weights.")
        with torch.no_grad():  # Copied in place, so that training never writes to the caller's array.
            for parameter, values in zip(parameters, flat.split(sizes), strict=True):
                parameter.copy_(values.view_as(parameter))

    def _get_constructor_parameters(self) -> dict[str, Any]:
        """What `save` stores: each constructor argument that is kept in an attribute of the same name."""
        names: list[str] = []
        for cls in (each for each in type(self).__mro__ if "__init__" in vars(each)):
            parameters = inspect.signature(vars(cls)["__init__"]).parameters
            names += parameters
            if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
                break
        return {name: getattr(self, name) for name in names if name in vars(self)}

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the weights and the constructor's arguments, as data. It holds no optimiser state and no normaliser."""
        from rlnb.checkpoints.policy_file import write_policy

        write_policy(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | IO[bytes], device: torch.device | str = "auto") -> Self:
        """Read what `save` wrote. No code from the file is run."""
        from rlnb.checkpoints.policy_file import read_policy

        return read_policy(cls, path, device)


class BaseModel(BasePolicy):
    """An actor, a critic or a Q-network: a part of a policy that reads observations through its own extractor."""

    _keywords: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        vars(model := super().__new__(cls))["_keywords"] = kwargs
        return model

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return self._keywords | super()._get_constructor_parameters()

    def extract_features(self, obs: Any, features_extractor: nn.Module | None = None) -> torch.Tensor:
        extractor = self.features_extractor if features_extractor is None else features_extractor
        return extractor(preprocess_obs(obs, self.observation_space, self.normalize_images))
