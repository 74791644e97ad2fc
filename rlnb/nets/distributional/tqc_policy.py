"""The policy of TQC: SAC's actor, and critics that give the quantiles of the return."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.nets.continuous import ContinuousCritic, SACPolicy
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, NatureCNN, NetArch, create_mlp
from rlnb.schedules import Schedule


class QuantileCritic(ContinuousCritic):
    """Maps observations and actions to (batch, critics, quantiles) returns."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
        n_quantiles: int = 25,
        n_critics: int = 2,
        share_features_extractor: bool = False,
    ) -> None:
        self.n_quantiles, self.quantiles_total = n_quantiles, n_quantiles * n_critics
        networks = net_arch, features_extractor, features_dim, activation_fn
        super().__init__(
            observation_space, action_space, *networks, normalize_images, n_critics, share_features_extractor
        )

    def _new_network(self, inputs: int, net_arch: list[int], activation_fn: type[nn.Module]) -> nn.Module:
        return nn.Sequential(*create_mlp(inputs, self.n_quantiles, net_arch, activation_fn))

    def forward(self, obs: Any, action: Tensor) -> Tensor:  # type: ignore[override]
        return torch.stack(super().forward(obs, action), dim=1)


class TQCPolicy(SACPolicy):
    """`SACPolicy` whose critics each give `n_quantiles` quantiles of the return."""

    _read_when_built = (*SACPolicy._read_when_built, "n_quantiles")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        use_sde: bool = False,
        log_std_init: float = -3,
        use_expln: bool = False,
        clip_mean: float = 2.0,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        n_quantiles: int = 25,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        full_std: bool = True,
    ) -> None:
        self.n_quantiles = checks.count("n_quantiles", n_quantiles)
        arguments: list[Any] = [net_arch, activation_fn, use_sde, log_std_init, use_expln, clip_mean]
        arguments += features_extractor_class, features_extractor_kwargs, normalize_images
        arguments += optimizer_class, optimizer_kwargs, n_critics, share_features_extractor, full_std
        super().__init__(observation_space, action_space, lr_schedule, *arguments)

    def _set_architecture(self, net_arch: Any, activation_fn: type, n_critics: int, share: bool) -> None:
        super()._set_architecture(net_arch, activation_fn, n_critics, share)
        self.critic_kwargs["n_quantiles"] = self.n_quantiles

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> QuantileCritic:
        """Override this for critics of your own. The target network is a copy of them."""
        return QuantileCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor))


class TQCCnnPolicy(TQCPolicy):
    """`TQCPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputTQCPolicy(TQCPolicy):
    """`TQCPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
