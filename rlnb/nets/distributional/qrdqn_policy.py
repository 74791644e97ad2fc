"""The policy of QRDQN: a network that gives the quantiles of each action's return, and its target network."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.nets.base_policy import BaseModel, BasePolicy
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, NatureCNN, create_mlp, layer_widths
from rlnb.schedules import Schedule


class QuantileNetwork(BaseModel):
    """Maps observations to (batch, quantiles, actions) returns. An action's value is the mean of its quantiles."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        n_quantiles: int = 200,
        net_arch: list[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
    ) -> None:
        inputs: dict[str, Any] = {"normalize_images": normalize_images, "features_extractor": features_extractor}
        super().__init__(observation_space, action_space, **inputs)
        self.n_quantiles, self.net_arch = n_quantiles, [64, 64] if net_arch is None else net_arch
        self.features_dim, self.activation_fn = features_dim, activation_fn
        outputs = n_quantiles * int(action_space.n)
        self.quantile_net = nn.Sequential(*create_mlp(features_dim, outputs, self.net_arch, activation_fn))

    def forward(self, obs: Any) -> Tensor:
        outputs = self.quantile_net(self.extract_features(obs, self.features_extractor))
        return outputs.unflatten(1, (self.n_quantiles, -1))

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        return self(observation).mean(dim=1).argmax(dim=1)


class QRDQNPolicy(BasePolicy):
    """Takes the action whose `n_quantiles` quantiles have the highest mean. See `DQNPolicy` for the rest."""

    _read_when_built = (*BasePolicy._read_when_built, "n_quantiles", "normalize_images", "features_extractor")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        n_quantiles: int = 200,
        net_arch: list[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        extraction = (features_extractor_class, features_extractor_kwargs, normalize_images)
        super().__init__(observation_space, action_space, *extraction, optimizer_class, optimizer_kwargs)
        if net_arch is None:
            net_arch = [] if self.features_extractor_class is NatureCNN else [64, 64]
        self.n_quantiles, self.net_arch = checks.count("n_quantiles", n_quantiles), layer_widths("net_arch", net_arch)
        self.activation_fn = checks.layer_maker("activation_fn", activation_fn)
        self.net_args = self._network_arguments(self.net_arch) | {"n_quantiles": self.n_quantiles}
        self._build(lr_schedule)

    def _build(self, lr_schedule: Schedule) -> None:
        self.quantile_net = self.make_quantile_net()
        self.quantile_net_target = self._target_of(self.quantile_net)
        self.optimizer = self._make_optimizer(self.quantile_net.parameters(), lr_schedule(1.0))

    def make_quantile_net(self) -> QuantileNetwork:
        """Override this for a quantile network of your own. The target network is a copy of it."""
        return QuantileNetwork(**self._update_features_extractor(self.net_args))

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.quantile_net, self.quantile_net_target)]

    def forward(self, obs: Any, deterministic: bool = True) -> Tensor:
        return self._predict(obs, deterministic)

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        if isinstance(self.quantile_net, QuantileNetwork):
            return self.quantile_net._predict(observation, deterministic)
        return self.quantile_net(observation).mean(dim=1).argmax(dim=1)


class QRDQNCnnPolicy(QRDQNPolicy):
    """`QRDQNPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputQRDQNPolicy(QRDQNPolicy):
    """`QRDQNPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
