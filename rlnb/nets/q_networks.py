"""The policy of DQN: a network that gives each action's value, and its target network."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.nets.base_policy import BaseModel, BasePolicy
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, NatureCNN, create_mlp, layer_widths
from rlnb.schedules import Schedule


class QNetwork(BaseModel):
    """Maps observations to (batch, actions) values.

    With `dueling` (Wang et al., 2016, eq. 9), `q_net` gives advantages and `value_net` the state's own value.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        net_arch: list[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
        dueling: bool = False,
    ) -> None:
        super().__init__(
            observation_space, action_space, normalize_images=normalize_images, features_extractor=features_extractor
        )
        self.net_arch = [64, 64] if net_arch is None else net_arch
        self.features_dim, self.activation_fn = features_dim, activation_fn
        self.q_net = nn.Sequential(*create_mlp(features_dim, int(action_space.n), self.net_arch, activation_fn))
        self.value_net = nn.Sequential(*create_mlp(features_dim, 1, self.net_arch, activation_fn)) if dueling else None

    def forward(self, obs: Any) -> Tensor:
        features = self.extract_features(obs, self.features_extractor)
        values = self.q_net(features)
        return values if self.value_net is None else self.value_net(features) + values - values.mean(1, keepdim=True)

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        return self(observation).argmax(dim=1)


class DQNPolicy(BasePolicy):
    """Takes the action of highest value. `net_arch` is [64, 64] by default; see `ActorCriticPolicy` for the rest."""

    _read_when_built = (*BasePolicy._read_when_built, "dueling", "normalize_images", "features_extractor")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        net_arch: list[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        dueling: bool = False,
    ) -> None:
        extraction = (features_extractor_class, features_extractor_kwargs, normalize_images)
        super().__init__(observation_space, action_space, *extraction, optimizer_class, optimizer_kwargs)
        default = [] if self.features_extractor_class is NatureCNN else [64, 64]
        self.net_arch = layer_widths("net_arch", default if net_arch is None else net_arch)
        self.activation_fn = checks.layer_maker("activation_fn", activation_fn)
        self.dueling = dueling
        self.net_args = self._network_arguments(self.net_arch) | ({"dueling": True} if dueling else {})
        self._build(lr_schedule)

    def _build(self, lr_schedule: Schedule) -> None:
        self.q_net = self.make_q_net()
        self.q_net_target = self._target_of(self.q_net)
        self.optimizer = self._make_optimizer(self.q_net.parameters(), lr_schedule(1.0))

    def make_q_net(self) -> QNetwork:
        """Override this for a Q-network of your own. The target network is a copy of it."""
        return QNetwork(**self._update_features_extractor(self.net_args))

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.q_net, self.q_net_target)]

    def forward(self, obs: Any, deterministic: bool = True) -> Tensor:
        return self._predict(obs, deterministic)

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        if isinstance(self.q_net, QNetwork):
            return self.q_net._predict(observation, deterministic)
        return self.q_net(observation).argmax(dim=1)


class DQNCnnPolicy(DQNPolicy):
    """`DQNPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputDQNPolicy(DQNPolicy):
    """`DQNPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
