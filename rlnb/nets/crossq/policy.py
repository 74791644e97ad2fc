"""The policy of CrossQ: SAC's, with batch renormalisation before every linear layer and no target network."""

from functools import partial
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.nets.continuous import ContinuousCritic, GaussianActor, SACPolicy
from rlnb.nets.crossq.batch_renorm import BatchRenorm1d, run_layers
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, NatureCNN, NetArch, create_mlp
from rlnb.schedules import Schedule

_NORM_SETTINGS = ("batch_norm", "batch_norm_momentum", "batch_norm_eps", "renorm_warmup_steps")


class _Renormalised(nn.Module):
    """A network that takes `CrossQPolicy`'s four batch norm arguments, and passes the others on."""

    def __init__(
        self,
        *args: Any,
        batch_norm: bool = True,
        batch_norm_momentum: float = 0.01,
        batch_norm_eps: float = 0.001,
        renorm_warmup_steps: int = 100_000,
        **kwargs: Any,
    ) -> None:
        settings = {"eps": batch_norm_eps, "momentum": batch_norm_momentum, "warmup_steps": renorm_warmup_steps}
        self._norms: list[Any] = [partial(BatchRenorm1d, **settings)] if batch_norm else []  # type: ignore[arg-type]
        super().__init__(*args, **kwargs)

    def set_bn_training_mode(self, mode: bool) -> None:
        """Set the mode of the `BatchRenorm1d` layers alone."""
        for layer in self.modules():
            if isinstance(layer, BatchRenorm1d):
                layer.train(mode)


class CrossQActor(_Renormalised, GaussianActor):
    """`GaussianActor` with batch renormalisation. `training` sets the mode of those layers for one call."""

    def _new_hidden_layers(self) -> nn.Module:
        layers = create_mlp(self.features_dim, 0, self.net_arch, self.activation_fn, pre_linear_modules=self._norms)
        return nn.Sequential(*layers, *(norm(width) for width in self.net_arch[-1:] for norm in self._norms))

    def action_log_prob(self, obs: Any, training: bool | None = None) -> tuple[Tensor, Tensor]:
        latent = run_layers(self.latent_pi, self.extract_features(obs, self.features_extractor), training)
        return self._distribution(*self._distribution_parameters(latent)).sample_with_log_prob()


class CrossQCritic(_Renormalised, ContinuousCritic):
    """`ContinuousCritic` with batch renormalisation. `training` sets the mode of those layers for one call."""

    def _new_network(self, inputs: int, net_arch: list[int], activation_fn: type[nn.Module]) -> nn.Module:
        return nn.Sequential(*create_mlp(inputs, 1, net_arch, activation_fn, pre_linear_modules=self._norms))

    def forward(self, obs: Any, actions: Tensor, training: bool | None = None) -> tuple[Tensor, ...]:
        inputs = self._inputs(obs, actions)
        return tuple(run_layers(network, inputs, training) for network in self.q_networks)


class CrossQPolicy(SACPolicy):
    """A `CrossQActor` and `n_critics` critics, with no target network. See `SACPolicy` for the other arguments.

    Args:
        net_arch: By default `dict(pi=[256, 256], qf=[1024, 1024])`.
        batch_norm: Put a `BatchRenorm1d` before every linear layer. CrossQ is unstable without them.
        batch_norm_momentum, batch_norm_eps, renorm_warmup_steps: Their `momentum`, `eps` and `warmup_steps`.
        optimizer_kwargs: By default Adam gets the paper's `betas=(0.5, 0.999)`.
    """

    _read_when_built = (*SACPolicy._read_when_built, *_NORM_SETTINGS)

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        batch_norm: bool = True,
        batch_norm_momentum: float = 0.01,
        batch_norm_eps: float = 0.001,
        renorm_warmup_steps: int = 100_000,
        use_sde: bool = False,
        log_std_init: float = -3,
        use_expln: bool = False,
        clip_mean: float = 2.0,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        full_std: bool = True,
    ) -> None:
        self.batch_norm = checks.flag("batch_norm", batch_norm)
        self.batch_norm_momentum = checks.fraction("batch_norm_momentum", batch_norm_momentum)
        self.batch_norm_eps = checks.positive("batch_norm_eps", batch_norm_eps)
        self.renorm_warmup_steps = checks.whole("renorm_warmup_steps", renorm_warmup_steps)
        if net_arch is None:
            net_arch = {"pi": [256, 256], "qf": [1024, 1024]}
        if optimizer_kwargs is None and optimizer_class in (torch.optim.Adam, torch.optim.AdamW):
            optimizer_kwargs = {"betas": (0.5, 0.999)}
        arguments: list[Any] = [net_arch, activation_fn, use_sde, log_std_init, use_expln, clip_mean]
        arguments += features_extractor_class, features_extractor_kwargs, normalize_images
        arguments += optimizer_class, optimizer_kwargs, n_critics, share_features_extractor, full_std
        super().__init__(observation_space, action_space, lr_schedule, *arguments)

    def _network_arguments(self, net_arch: list[int]) -> dict[str, Any]:
        return super()._network_arguments(net_arch) | {name: getattr(self, name) for name in _NORM_SETTINGS}

    def _build(self, lr_schedule: Schedule) -> None:
        self.actor = self.make_actor()
        self._build_critic_and_optimizers(lr_schedule(1.0), with_target=False)

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> CrossQActor:
        """Override this for an actor of your own, whose `action_log_prob` takes `training` too."""
        return CrossQActor(**self._update_features_extractor(self.actor_kwargs, features_extractor))

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> CrossQCritic:
        """Override this for critics of your own, whose `forward` takes `training` too."""
        return CrossQCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor))

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return []


class CrossQCnnPolicy(CrossQPolicy):
    """`CrossQPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputCrossQPolicy(CrossQPolicy):
    """`CrossQPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
