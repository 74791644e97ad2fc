"""The policies of SAC, TD3 and DDPG: an actor whose actions lie in [-1, 1], and critics that estimate their values."""

from functools import wraps
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.nets.base_policy import BaseModel, BasePolicy
from rlnb.nets.distributions import Gaussian, Squashed
from rlnb.nets.extractors import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    NatureCNN,
    NetArch,
    create_mlp,
    split_net_arch,
)
from rlnb.nets.sde import StateDependentNoise
from rlnb.schedules import Schedule
from rlnb.spaces import get_action_dim

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0


def least(values: tuple[Tensor, ...]) -> Tensor:
    """The minimum over the critics, for each transition."""
    return torch.cat(values, dim=1).min(dim=1, keepdim=True).values


def _also_from_policy(init: Any) -> Any:
    """Keep the signature of release 0.1 working: `ContinuousCritic(policy, widths, shared_extractor)`."""

    def translated(policy: Any, widths: list[int], shared_extractor: BaseFeaturesExtractor | None) -> dict[str, Any]:
        options = {"n_critics": policy.n_critics, "share_features_extractor": shared_extractor is not None}
        return policy._update_features_extractor(policy._network_arguments(widths) | options, shared_extractor)

    @wraps(init)
    def either(self: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(args[0] if args else kwargs.get("policy"), BasePolicy):
            args, kwargs = (), translated(*args, **kwargs)
        init(self, *args, **kwargs)

    return either


class ContinuousCritic(BaseModel):
    """Maps observations and actions to a (batch, 1) value from each of `qf0`, `qf1` and so on."""

    _has_own_networks = False

    @_also_from_policy
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
        n_critics: int = 2,
        share_features_extractor: bool = True,
    ) -> None:
        super().__init__(
            observation_space, action_space, normalize_images=normalize_images, features_extractor=features_extractor
        )
        self.share_features_extractor, self.n_critics = share_features_extractor, n_critics
        inputs = features_dim + get_action_dim(action_space)
        for index in range(n_critics):
            self.add_module(f"qf{index}", self._new_network(inputs, net_arch, activation_fn))

    def _new_network(self, inputs: int, net_arch: list[int], activation_fn: type[nn.Module]) -> nn.Module:
        return nn.Sequential(*create_mlp(inputs, 1, net_arch, activation_fn))

    @property
    def q_networks(self) -> Any:
        if self._has_own_networks:
            return self._own_networks
        return [self._modules[f"qf{index}"] for index in range(self.n_critics)]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "q_networks":  # torch would register a ModuleList behind the property, where nothing reads it.
            name, self._has_own_networks = "_own_networks", True
        super().__setattr__(name, value)

    def _inputs(self, obs: Any, actions: Tensor) -> Tensor:
        # A shared extractor learns from the actor alone.
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.share_features_extractor):
            features = self.extract_features(obs, self.features_extractor)
        return torch.cat([features, actions], dim=1)

    def forward(self, obs: Any, actions: Tensor) -> tuple[Tensor, ...]:
        inputs = self._inputs(obs, actions)
        return tuple(network(inputs) for network in self.q_networks)

    def q1_forward(self, obs: Any, actions: Tensor) -> Tensor:
        return self.q_networks[0](self._inputs(obs, actions))


class _Actor(BaseModel):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
    ) -> None:
        inputs: dict[str, Any] = {"normalize_images": normalize_images, "features_extractor": features_extractor}
        super().__init__(observation_space, action_space, squash_output=True, **inputs)
        self.net_arch, self.features_dim, self.activation_fn = net_arch, features_dim, activation_fn


class DeterministicActor(_Actor):
    """TD3's actor, which maps observations to actions in [-1, 1]."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
    ) -> None:
        super().__init__(
            observation_space, action_space, net_arch, features_extractor, features_dim, activation_fn, normalize_images
        )
        actions = get_action_dim(action_space)
        self.mu = nn.Sequential(*create_mlp(features_dim, actions, net_arch, activation_fn, squash_output=True))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self(observation)

    def forward(self, obs: Any, deterministic: bool = True) -> Tensor:
        return self.mu(self.extract_features(obs, self.features_extractor))


class GaussianActor(_Actor):
    """SAC's actor: the tanh of a Gaussian whose mean and standard deviation depend on the observation."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        activation_fn: type[nn.Module] = nn.ReLU,
        use_sde: bool = False,
        log_std_init: float = -3,
        full_std: bool = True,
        use_expln: bool = False,
        clip_mean: float = 2.0,
        normalize_images: bool = True,
    ) -> None:
        super().__init__(
            observation_space, action_space, net_arch, features_extractor, features_dim, activation_fn, normalize_images
        )
        latent, actions = [features_dim, *net_arch][-1], get_action_dim(action_space)
        self.use_sde = use_sde
        self.latent_pi = self._new_hidden_layers()
        self.mu: nn.Module = nn.Linear(latent, actions)
        self.log_std: Any
        if use_sde:
            self._sde = StateDependentNoise(latent, actions, full_std, use_expln)
            self.log_std = self._sde.new_log_std(log_std_init)
            if clip_mean > 0:
                self.mu = nn.Sequential(self.mu, nn.Hardtanh(-clip_mean, clip_mean))
        else:
            self.log_std = nn.Linear(latent, actions)

    def _new_hidden_layers(self) -> nn.Module:
        return nn.Sequential(*create_mlp(self.features_dim, 0, self.net_arch, self.activation_fn))

    def get_action_dist_params(self, obs: Any) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """The Gaussian's mean and log standard deviation, and with gSDE the features that the noise depends on."""
        return self._distribution_parameters(self.latent_pi(self.extract_features(obs, self.features_extractor)))

    def _distribution_parameters(self, latent: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        if self.use_sde:
            return self.mu(latent), self.log_std, {"latent_sde": latent}
        return self.mu(latent), self.log_std(latent).clamp(LOG_STD_MIN, LOG_STD_MAX), {}

    def get_distribution(self, obs: Any) -> Squashed:
        return self._distribution(*self.get_action_dist_params(obs))

    def _distribution(self, mean: Tensor, log_std: Tensor, extras: dict[str, Tensor]) -> Squashed:
        if self.use_sde:
            return Squashed(self._sde.distribution(mean, extras["latent_sde"], log_std))
        return Squashed(Gaussian(mean, log_std))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self(observation, deterministic)

    def forward(self, obs: Any, deterministic: bool = False) -> Tensor:
        return self.get_distribution(obs).get_actions(deterministic)

    def action_log_prob(self, obs: Any) -> tuple[Tensor, Tensor]:
        """Sampled actions that gradients flow through, and their (batch,) log-probabilities."""
        return self.get_distribution(obs).sample_with_log_prob()

    def _state_dependent_noise(self) -> StateDependentNoise:
        if not self.use_sde:
            raise UsageError("This belongs to gSDE, which the policy does not use. Pass use_sde=True to the model.")
        return self._sde

    def get_std(self) -> Tensor:
        return self._state_dependent_noise().std(self.log_std)

    def reset_noise(self, batch_size: int = 1) -> None:
        self._state_dependent_noise().reset(batch_size, self.log_std)


class _ContinuousPolicy(BasePolicy):
    actor: Any
    critic: Any
    _read_when_built = (
        *BasePolicy._read_when_built,
        *"n_critics share_features_extractor normalize_images features_extractor optimizer".split(),
        *"log_std_init use_expln full_std clip_mean".split(),
    )

    def _set_architecture(self, net_arch: Any, activation_fn: type, n_critics: int, share: bool) -> None:
        self.net_arch = net_arch
        self.activation_fn = checks.layer_maker("activation_fn", activation_fn)
        self.n_critics = checks.count("n_critics", n_critics)
        self.share_features_extractor = checks.flag("share_features_extractor", share)
        actor_widths, critic_widths = split_net_arch(net_arch, "qf")
        self.net_args = self._network_arguments(actor_widths)
        self.actor_kwargs = dict(self.net_args)
        critic_options = {"n_critics": self.n_critics, "share_features_extractor": self.share_features_extractor}
        self.critic_kwargs = self._network_arguments(critic_widths) | critic_options

    def _build_critic_and_optimizers(self, learning_rate: float, with_target: bool = True) -> None:
        shared = self.actor.features_extractor if self.share_features_extractor else None
        self.critic = self.make_critic(features_extractor=shared)
        self._materialize(self.critic, *self._other_inputs(self.critic))
        if with_target:
            self.critic_target = self._target_of(self.critic)
        actors = set(self.actor.parameters())
        self.actor.optimizer = self._make_optimizer(self.actor.parameters(), learning_rate)
        self.critic.optimizer = self._make_optimizer(
            [p for p in self.critic.parameters() if p not in actors], learning_rate
        )

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        """Override this for critics of your own. The target network is a copy of them."""
        return ContinuousCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor))

    def _other_inputs(self, network: nn.Module) -> tuple[Tensor, ...]:
        actions = torch.zeros(1, get_action_dim(self.action_space), device=self.device)
        return () if network is self.actor else (actions,)

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"actor.optimizer": self.actor.optimizer, "critic.optimizer": self.critic.optimizer}

    def forward(self, obs: Any, deterministic: bool = False) -> Tensor:
        return self._predict(obs, deterministic)


class SACPolicy(_ContinuousPolicy):
    """A `GaussianActor` and `n_critics` critics.

    `net_arch` is a list for both or `dict(pi=[...], qf=[...])`, and [256, 256] by default. `log_std_init`,
    `use_expln`, `full_std` and `clip_mean`, which bounds the mean, are gSDE's. See `ActorCriticPolicy` for the rest.
    """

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
        n_critics: int = 2,
        share_features_extractor: bool = False,
        full_std: bool = True,
    ) -> None:
        extraction = (features_extractor_class, features_extractor_kwargs, normalize_images)
        super().__init__(observation_space, action_space, *extraction, optimizer_class, optimizer_kwargs, True)
        if not use_sde and (log_std_init, use_expln, clip_mean, full_std) != (-3, False, 2.0, True):
            notice("log_std_init, use_expln, clip_mean and full_std have no effect without use_sde=True.")
        self.use_sde, self.log_std_init = use_sde, checks.finite("log_std_init", log_std_init)
        self.use_expln, self.full_std = checks.flag("use_expln", use_expln), checks.flag("full_std", full_std)
        self.clip_mean = checks.non_negative("clip_mean", clip_mean)
        net_arch = [256, 256] if net_arch is None else net_arch
        self._set_architecture(net_arch, activation_fn, n_critics, share_features_extractor)
        for name in ("use_sde", "log_std_init", "use_expln", "full_std", "clip_mean"):
            self.actor_kwargs[name] = getattr(self, name)
        self._build(lr_schedule)

    def _build(self, lr_schedule: Schedule) -> None:
        self.actor = self.make_actor()
        self._build_critic_and_optimizers(lr_schedule(1.0))

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> GaussianActor:
        """Override this for an actor of your own."""
        return GaussianActor(**self._update_features_extractor(self.actor_kwargs, features_extractor))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.actor(observation, deterministic)

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.critic, self.critic_target)]

    def reset_noise(self, batch_size: int = 1) -> None:
        """Draw new gSDE noise, one for each env."""
        self.actor.reset_noise(batch_size)


class TD3Policy(_ContinuousPolicy):
    """A `DeterministicActor` and `n_critics` critics. `net_arch` is [400, 300] by default, or [256, 256] after a
    `NatureCNN`. See `SACPolicy` for the rest."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        n_critics: int = 2,
        share_features_extractor: bool = False,
    ) -> None:
        extraction = (features_extractor_class, features_extractor_kwargs, normalize_images)
        super().__init__(observation_space, action_space, *extraction, optimizer_class, optimizer_kwargs, True)
        if net_arch is None:
            net_arch = [256, 256] if self.features_extractor_class is NatureCNN else [400, 300]
        self._set_architecture(net_arch, activation_fn, n_critics, share_features_extractor)
        self._build(lr_schedule)

    def _build(self, lr_schedule: Schedule) -> None:
        self.actor = self.make_actor()
        self.actor_target = self._target_of(self.actor)
        self._build_critic_and_optimizers(lr_schedule(1.0))

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> DeterministicActor:
        """Override this for an actor of your own. The target network is a copy of it."""
        return DeterministicActor(**self._update_features_extractor(self.actor_kwargs, features_extractor))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.actor(observation)

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.critic, self.critic_target), (self.actor, self.actor_target)]


class SACCnnPolicy(SACPolicy):
    """`SACPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputSACPolicy(SACPolicy):
    """`SACPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor


class TD3CnnPolicy(TD3Policy):
    """`TD3Policy` for images."""

    default_extractor = NatureCNN


class MultiInputTD3Policy(TD3Policy):
    """`TD3Policy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
