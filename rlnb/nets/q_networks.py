"""The policy of DQN: a network that gives each action's value, and a slow copy of it."""

from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.nets.base_policy import BasePolicy, Network
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, NatureCNN, create_mlp, layer_widths
from rlnb.schedules import Schedule


class QNetwork(Network):
    """Maps observations to (batch, actions) values.

    With `dueling` (Wang et al., 2016, eq. 9), `q_net` gives advantages and `value_net` the state's own value.
    """

    def __init__(self, policy: "DQNPolicy", actions: int) -> None:
        super().__init__(policy)
        width = self.features_extractor.features_dim
        self.q_net = nn.Sequential(*create_mlp(width, actions, policy.net_arch, policy.activation_fn))
        self.value_net = (
            nn.Sequential(*create_mlp(width, 1, policy.net_arch, policy.activation_fn)) if policy.dueling else None
        )

    def forward(self, obs: Any) -> Tensor:
        features = self.extract_features(obs)
        values = self.q_net(features)
        return values if self.value_net is None else self.value_net(features) + values - values.mean(1, keepdim=True)


class DQNPolicy(BasePolicy):
    """Takes the action of highest value. `net_arch` is [64, 64] by default; see `ActorCriticPolicy` for the rest."""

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
        self.activation_fn = checks.subclass_of(nn.Module)("activation_fn", activation_fn)
        self.dueling = dueling
        self.q_net = QNetwork(self, int(action_space.n))
        self.q_net_target = deepcopy(self.q_net)
        self.optimizer = self._make_optimizer(self.q_net.parameters(), lr_schedule(1.0))

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.q_net, self.q_net_target)]

    def forward(self, obs: Any, deterministic: bool = True) -> Tensor:
        return self._predict(obs, deterministic)

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        return self.q_net(observation).argmax(dim=1)


class DQNCnnPolicy(DQNPolicy):
    """`DQNPolicy` for images."""

    default_extractor = NatureCNN


class MultiInputDQNPolicy(DQNPolicy):
    """`DQNPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
