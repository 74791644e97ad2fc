"""The policies of SAC, TD3 and DDPG: an actor whose actions lie in [-1, 1], and critics that judge them."""

from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.nets.base_policy import BasePolicy, Network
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
    """The most pessimistic critic's value for each transition."""
    return torch.cat(values, dim=1).min(dim=1, keepdim=True).values


class ContinuousCritic(Network):
    """Maps observations and actions to a (batch, 1) value from each of `qf0`, `qf1` and so on."""

    def __init__(self, policy: Any, widths: list[int], shared_extractor: BaseFeaturesExtractor | None) -> None:
        super().__init__(policy, shared_extractor)
        self.share_features_extractor, self.n_critics = shared_extractor is not None, policy.n_critics
        inputs = self.features_extractor.features_dim + get_action_dim(policy.action_space)
        for index in range(self.n_critics):
            self.add_module(f"qf{index}", nn.Sequential(*create_mlp(inputs, 1, widths, policy.activation_fn)))

    @property
    def q_networks(self) -> list[Any]:
        return [self._modules[f"qf{index}"] for index in range(self.n_critics)]

    def _inputs(self, obs: Any, actions: Tensor) -> Tensor:
        # A shared extractor learns from the actor alone.
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.share_features_extractor):
            features = self.extract_features(obs)
        return torch.cat([features, actions], dim=1)

    def forward(self, obs: Any, actions: Tensor) -> tuple[Tensor, ...]:
        inputs = self._inputs(obs, actions)
        return tuple(network(inputs) for network in self.q_networks)

    def q1_forward(self, obs: Any, actions: Tensor) -> Tensor:
        return self.q_networks[0](self._inputs(obs, actions))


class DeterministicActor(Network):
    def __init__(self, policy: Any, widths: list[int]) -> None:
        super().__init__(policy)
        sizes = self.features_extractor.features_dim, get_action_dim(policy.action_space)
        self.mu = nn.Sequential(*create_mlp(*sizes, widths, policy.activation_fn, squash_output=True))

    def forward(self, obs: Any, deterministic: bool = True) -> Tensor:
        return self.mu(self.extract_features(obs))


class GaussianActor(Network):
    """Gives the tanh of a Gaussian whose mean and spread depend on the observation."""

    def __init__(self, policy: Any, widths: list[int]) -> None:
        super().__init__(policy)
        features, actions = self.features_extractor.features_dim, get_action_dim(policy.action_space)
        latent = [features, *widths][-1]
        self.use_sde = policy.use_sde
        self.latent_pi = nn.Sequential(*create_mlp(features, 0, widths, policy.activation_fn))
        self.mu: nn.Module = nn.Linear(latent, actions)
        self.log_std: Any
        if self.use_sde:
            self._sde = StateDependentNoise(latent, actions, policy.full_std, policy.use_expln)
            self.log_std = self._sde.new_log_std(policy.log_std_init)
            if policy.clip_mean > 0:
                self.mu = nn.Sequential(self.mu, nn.Hardtanh(-policy.clip_mean, policy.clip_mean))
        else:
            self.log_std = nn.Linear(latent, actions)

    def get_distribution(self, obs: Any) -> Squashed:
        latent = self.latent_pi(self.extract_features(obs))
        if self.use_sde:
            return Squashed(self._sde.distribution(self.mu(latent), latent, self.log_std))
        return Squashed(Gaussian(self.mu(latent), self.log_std(latent).clamp(LOG_STD_MIN, LOG_STD_MAX)))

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

    def _build(
        self, actor_class: type, net_arch: Any, activation_fn: type, n_critics: int, share: bool, learning_rate: float
    ) -> None:
        self.net_arch = net_arch
        self.activation_fn = checks.layer_maker("activation_fn", activation_fn)
        self.n_critics = checks.count("n_critics", n_critics)
        self.share_features_extractor = checks.flag("share_features_extractor", share)
        actor_widths, critic_widths = split_net_arch(net_arch, "qf")
        self.actor = actor_class(self, actor_widths)
        if actor_class is DeterministicActor:
            self.actor_target = deepcopy(self.actor)
        self.critic = ContinuousCritic(self, critic_widths, self.actor.features_extractor if share else None)
        self.critic_target = deepcopy(self.critic)
        actors = set(self.actor.parameters())
        self.actor.optimizer = self._make_optimizer(self.actor.parameters(), learning_rate)
        self.critic.optimizer = self._make_optimizer(
            [p for p in self.critic.parameters() if p not in actors], learning_rate
        )

    def _optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"actor.optimizer": self.actor.optimizer, "critic.optimizer": self.critic.optimizer}

    def forward(self, obs: Any, deterministic: bool = False) -> Tensor:
        return self._predict(obs, deterministic)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.actor(observation, deterministic)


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
            notice("log_std_init, use_expln, clip_mean and full_std have no effect on SAC without use_sde=True.")
        self.use_sde, self.log_std_init = use_sde, checks.finite("log_std_init", log_std_init)
        self.use_expln, self.full_std = checks.flag("use_expln", use_expln), checks.flag("full_std", full_std)
        self.clip_mean = checks.non_negative("clip_mean", clip_mean)
        net_arch = [256, 256] if net_arch is None else net_arch
        self._build(GaussianActor, net_arch, activation_fn, n_critics, share_features_extractor, lr_schedule(1.0))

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
        self._build(DeterministicActor, net_arch, activation_fn, n_critics, share_features_extractor, lr_schedule(1.0))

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
