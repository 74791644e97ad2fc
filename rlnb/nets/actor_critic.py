"""The policy of PPO and A2C: an actor that gives a distribution over actions, and a critic that gives a value."""

import math
from functools import partial
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.distributions import Bernoulli, Categorical, Distribution, Gaussian, MultiCategorical, Squashed
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, MlpExtractor, NatureCNN, NetArch
from rlnb.nets.sde import StateDependentNoise
from rlnb.schedules import Schedule
from rlnb.spaces import categories, get_action_dim


class ActorCriticPolicy(BasePolicy):
    """observation -> `features_extractor` -> `mlp_extractor` -> `action_net` and `value_net`.

    A model passes its `policy_kwargs` here.

    Args:
        net_arch: Hidden widths, as a list for both networks or `dict(pi=[...], vf=[...])`.
            [64, 64] by default, and none after a `NatureCNN`.
        activation_fn: The class of the hidden activations.
        ortho_init: Start from orthogonal weights, with a nearly uniform policy.
        use_sde: Explore with gSDE. Set through the model's own `use_sde`.
        log_std_init: The initial log standard deviation of Box actions.
        full_std, use_expln: See `StateDependentNoise`.
        squash_output: With gSDE, keep actions in bounds by tanh rather than by clipping.
        features_extractor_class, features_extractor_kwargs: What turns observations into vectors.
        share_features_extractor: Whether actor and critic use the same one.
        normalize_images: Divide uint8 images by 255.
        optimizer_class, optimizer_kwargs: The optimiser. Adam gets eps=1e-5 unless `optimizer_kwargs` is given.
    """

    mlp_extractor: Any
    action_net: Any
    value_net: Any
    _read_when_built = (*BasePolicy._read_when_built, "ortho_init", "log_std_init", "full_std", "use_expln")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.Tanh,
        ortho_init: bool = True,
        use_sde: bool = False,
        log_std_init: float = 0.0,
        full_std: bool = True,
        use_expln: bool = False,
        squash_output: bool = False,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        share_features_extractor: bool = True,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if optimizer_kwargs is None and optimizer_class is torch.optim.Adam:
            optimizer_kwargs = {"eps": 1e-5}
        super().__init__(
            observation_space,
            action_space,
            features_extractor_class,
            features_extractor_kwargs,
            normalize_images,
            optimizer_class,
            optimizer_kwargs,
            squash_output,
        )
        if use_sde and not isinstance(action_space, spaces.Box):
            raise UsageError(f"use_sde=True needs continuous actions, and these are {action_space}. Leave it out.")
        if not use_sde and (squash_output or use_expln or not full_std):
            raise UsageError(
                "squash_output, use_expln and full_std are options of gSDE. Pass use_sde=True, or leave them out."
            )
        if net_arch is None:
            net_arch = [] if self.features_extractor_class is NatureCNN else {"pi": [64, 64], "vf": [64, 64]}
        self.net_arch = net_arch
        self.activation_fn = checks.layer_maker("activation_fn", activation_fn)
        self.ortho_init = checks.flag("ortho_init", ortho_init)
        self.log_std_init = checks.finite("log_std_init", log_std_init)
        self.share_features_extractor = checks.flag("share_features_extractor", share_features_extractor)
        self.use_sde = use_sde
        self.full_std, self.use_expln = checks.flag("full_std", full_std), checks.flag("use_expln", use_expln)

        self.features_extractor = self.pi_features_extractor = self.make_features_extractor()
        shared = self.share_features_extractor
        self.vf_features_extractor = self.features_extractor if shared else self.make_features_extractor()
        self.features_dim = self.features_extractor.features_dim
        self._build(lr_schedule)

    def __setattr__(self, name: str, value: Any) -> None:
        """Training reads `features_extractor` and `predict` reads `pi_features_extractor`, so they must agree."""
        super().__setattr__(name, value)
        if name.endswith("features_extractor") and isinstance(value, nn.Module) and "mlp_extractor" in self._modules:
            parts = self._modules
            if name == "features_extractor":
                parts["pi_features_extractor"] = value
                if self.share_features_extractor:
                    parts["vf_features_extractor"] = value
            elif name in ("pi_features_extractor", "vf_features_extractor"):
                parts["features_extractor"] = parts["pi_features_extractor"]
                self.share_features_extractor = parts["pi_features_extractor"] is parts["vf_features_extractor"]

    def _build(self, lr_schedule: Schedule) -> None:
        """Make the networks after the feature extractor, initialise the weights, and make the optimiser."""
        self._build_mlp_extractor()
        self._build_heads()
        if self.ortho_init:
            self._init_orthogonal()
        self.optimizer = self._make_optimizer(self.parameters(), lr_schedule(1.0))

    def _build_mlp_extractor(self) -> None:
        """Override this to set `mlp_extractor` to a module of your own with `MlpExtractor`'s methods and widths."""
        self.mlp_extractor = MlpExtractor(self.features_dim, self.net_arch, self.activation_fn)

    def _build_heads(self) -> None:
        space, latent = self.action_space, self.mlp_extractor.latent_dim_pi
        self._choices = self._choice_sizes()
        outputs = sum(self._choices) or get_action_dim(space)
        self.action_net = nn.Linear(latent, outputs)
        self.value_net = nn.Linear(self.mlp_extractor.latent_dim_vf, 1)
        if self.use_sde:
            self._sde = StateDependentNoise(latent, outputs, self.full_std, self.use_expln)
            self.log_std = self._sde.new_log_std(self.log_std_init)
        elif isinstance(space, spaces.Box):
            self.log_std = nn.Parameter(torch.full((outputs,), self.log_std_init))

    def _choice_sizes(self) -> list[int]:
        space = self.action_space
        return categories(space).tolist() if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else []

    def _init_orthogonal(self) -> None:
        self._materialize(self)
        hidden = self.pi_features_extractor, self.vf_features_extractor, self.mlp_extractor
        gains = dict.fromkeys(hidden, math.sqrt(2)) | {self.action_net: 0.01, self.value_net: 1.0}
        for part, gain in gains.items():
            part.apply(partial(self.init_weights, gain=gain))

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Tensor | tuple[Tensor, Tensor]:
        """The features by the given extractor, or else by the shared one, or else the actor's and the critic's."""
        if features_extractor is not None or self.share_features_extractor:
            return self._features(obs, self.features_extractor if features_extractor is None else features_extractor)
        return self._features(obs, self.pi_features_extractor), self._features(obs, self.vf_features_extractor)

    def _distribution_and_values(self, obs: Any) -> tuple[Distribution, Tensor]:
        features = self.extract_features(obs)
        if isinstance(features, tuple):
            latent_pi, latent_vf = (
                self.mlp_extractor.forward_actor(features[0]),
                self.mlp_extractor.forward_critic(features[1]),
            )
        else:
            latent_pi, latent_vf = self.mlp_extractor(features)
        return self._get_action_dist_from_latent(latent_pi), self.value_net(latent_vf)

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        outputs = self.action_net(latent_pi)
        if self.use_sde:
            gaussian = self._sde.distribution(outputs, latent_pi.detach(), self.log_std)
            return Squashed(gaussian) if self.squash_output else gaussian
        if isinstance(self.action_space, spaces.Box):
            return Gaussian(outputs, self.log_std)
        if isinstance(self.action_space, spaces.Discrete):
            return Categorical(outputs)
        return MultiCategorical(outputs, self._choices) if self._choices else Bernoulli(outputs)

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """Actions (batch, *shape), values (batch, 1) and the actions' log-probabilities (batch,)."""
        distribution, values = self._distribution_and_values(obs)
        actions = distribution.get_actions(deterministic)
        return actions.reshape(-1, *self.action_space.shape or ()), values, distribution.log_prob(actions)

    def _act(self, obs: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Actions (batch, action size), and their values and log-probabilities (batch,), as a rollout stores them."""
        actions, values, log_probs = self(obs)
        return actions.reshape(actions.shape[0], -1), values.flatten(), log_probs.flatten()

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Values (batch, 1), the log-probabilities of `actions` (batch,), and entropies (batch,) where known."""
        distribution, values = self._distribution_and_values(obs)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: Any) -> Distribution:
        features = self._features(obs, self.pi_features_extractor)
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(features))

    def predict_values(self, obs: Any) -> Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(self._features(obs, self.vf_features_extractor)))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.get_distribution(observation).get_actions(deterministic)

    def reset_noise(self, n_envs: int = 1) -> None:
        """Draw new gSDE noise, one for each env."""
        if not self.use_sde:
            raise UsageError("reset_noise() draws gSDE's noise, and this policy has none. Pass use_sde=True.")
        self._sde.reset(n_envs, self.log_std)


class ActorCriticCnnPolicy(ActorCriticPolicy):
    """`ActorCriticPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputActorCriticPolicy(ActorCriticPolicy):
    """`ActorCriticPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
