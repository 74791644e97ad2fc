"""Feature extractors, which turn observations into vectors, and the MLPs that follow them."""

from collections.abc import Sequence
from typing import Any

import torch
from gymnasium import spaces
from torch import nn

from rlnb import checks
from rlnb.errors import UsageError, notice, suggest
from rlnb.spaces import get_flattened_obs_dim, is_image_space, leaves, pick

NetArch = Sequence[int] | dict[str, list[int]]


class BaseFeaturesExtractor(nn.Module):
    """Maps a batch of preprocessed observations to (batch, features_dim). A subclass defines `forward`."""

    def __init__(self, observation_space: spaces.Space, features_dim: int = 0) -> None:
        super().__init__()
        self._observation_space = observation_space
        self._features_dim = checks.count("features_dim", features_dim)

    @property
    def features_dim(self) -> int:
        return self._features_dim


class FlattenExtractor(BaseFeaturesExtractor):
    """Flattens the observation to one vector."""

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space, get_flattened_obs_dim(observation_space))
        self._paths = [path for path, _ in leaves(observation_space)]

    def forward(self, observations: Any) -> torch.Tensor:
        # len() would fix the batch size in an export.
        if isinstance(observations, torch.Tensor):
            return observations if observations.ndim == 2 else observations.reshape(observations.shape[0], -1)
        parts = [pick(observations, path) for path in self._paths]
        return torch.cat([part.reshape(part.shape[0], -1) for part in parts], dim=1)


class NatureCNN(BaseFeaturesExtractor):
    """The three convolutions of Mnih et al. (2015), for channels-first images of 36x36 or more."""

    SMALLEST_SIDE = 36

    def __init__(
        self, observation_space: spaces.Space, features_dim: int = 512, normalized_image: bool = False
    ) -> None:
        super().__init__(observation_space, features_dim)
        if not is_image_space(observation_space, normalized_image=normalized_image):
            raise UsageError(
                f"You should use NatureCNN only with images, and {observation_space} is not one. Use 'MlpPolicy' for "
                "vectors. For channels-first images that are already scaled, as VecNormalize gives them, pass "
                "policy_kwargs=dict(normalize_images=False)."
            )
        channels, height, width = shape = observation_space.shape or ()
        if min(height, width) < self.SMALLEST_SIDE:
            raise UsageError(
                f"NatureCNN needs (channels, height, width) images of at least 36x36, and these are {shape}. "
                "Resize them, use 'MlpPolicy', or give your own features_extractor_class."
            )
        self.cnn = nn.Sequential()
        for filters, kernel, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            self.cnn.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()])
            channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.cnn.append(nn.Flatten())
        self.linear = nn.Sequential(nn.Linear(channels * height * width, features_dim), nn.ReLU())

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        if self.training and type(self) is NatureCNN and observations.is_cpu and observations.ndim == 4:
            # The CPU's convolutions take a quarter less time in this layout. A subclass's `view` might fail on it.
            observations = observations.contiguous(memory_format=torch.channels_last)
        return self.linear(self.cnn(observations))


class CombinedExtractor(BaseFeaturesExtractor):
    """For Dict and Tuple observations: a `NatureCNN` for each image, the rest flattened, all concatenated."""

    def __init__(
        self, observation_space: spaces.Space, cnn_output_dim: int = 256, normalized_image: bool = False
    ) -> None:
        super().__init__(observation_space, features_dim=1)
        self.extractors = nn.ModuleDict()
        self._paths = []
        self._features_dim = 0
        for path, leaf in leaves(observation_space):
            is_image = is_image_space(leaf, normalized_image=normalized_image)
            extractor = NatureCNN(leaf, cnn_output_dim, normalized_image) if is_image else FlattenExtractor(leaf)
            name = "/".join(map(str, path)).replace(".", "_")
            # Keys such as "values" or "type" are attributes of every ModuleDict, which refuses them.
            while not name or hasattr(self.extractors, name):
                name += "_"
            self.extractors[name] = extractor
            self._paths.append(path)
            self._features_dim += extractor.features_dim

    def forward(self, observations: Any) -> torch.Tensor:
        parts = zip(self.extractors.values(), self._paths, strict=True)
        return torch.cat([extractor(pick(observations, path)) for extractor, path in parts], dim=1)


def create_mlp(
    input_dim: int,
    output_dim: int,
    net_arch: Sequence[int],
    activation_fn: type[nn.Module] = nn.ReLU,
    squash_output: bool = False,
    with_bias: bool = True,
    pre_linear_modules: Sequence[type[nn.Module]] | None = None,
    post_linear_modules: Sequence[type[nn.Module]] | None = None,
) -> list[nn.Module]:
    """The layers of an MLP with hidden widths `net_arch`. An `output_dim` of 0 or less leaves the output layer off.

    `pre_linear_modules` go before every linear layer and `post_linear_modules` after every hidden one;
    each is built from the width at its place, as `nn.LayerNorm` is. `squash_output` ends with a tanh.
    """
    layers: list[nn.Module] = []
    width = input_dim
    for index, next_width in enumerate([*net_arch, output_dim] if output_dim > 0 else net_arch):
        layers += [module(width) for module in pre_linear_modules or ()]
        layers.append(nn.Linear(width, next_width, bias=with_bias))
        width = next_width
        if index < len(net_arch):
            layers += [module(width) for module in post_linear_modules or ()]
            layers.append(activation_fn())
    return [*layers, nn.Tanh()] if squash_output else layers


def layer_widths(name: str, widths: Any) -> list[int]:
    if not isinstance(widths, list | tuple):
        raise UsageError(f"{name}={widths!r} is not valid: it must be a list of layer widths, such as [64, 64].")
    return [checks.count(f"{name}[{index}]", width) for index, width in enumerate(widths)]


def split_net_arch(net_arch: Any, critic_key: str) -> tuple[list[int], list[int]]:
    """The actor's and the critic's hidden widths, from one list for both or a dict with a list for each."""
    if isinstance(net_arch, list) and len(net_arch) == 1 and isinstance(net_arch[0], dict):
        notice("net_arch=[dict(...)] is the form of SB3 1.x. Write net_arch=dict(...).")
        net_arch = net_arch[0]
    if not isinstance(net_arch, dict):
        return layer_widths("net_arch", net_arch), layer_widths("net_arch", net_arch)
    for key in net_arch.keys() - {"pi", critic_key}:
        raise UsageError(f"net_arch has no key {key!r}. {suggest(key, ['pi', critic_key])}")
    actor, critic = (layer_widths(f"net_arch[{key!r}]", net_arch.get(key, [])) for key in ("pi", critic_key))
    return actor, critic


class MlpExtractor(nn.Module):
    """The hidden layers of the actor (`policy_net`) and of the critic (`value_net`), which share nothing."""

    def __init__(
        self, feature_dim: int, net_arch: NetArch, activation_fn: type[nn.Module], device: torch.device | str = "auto"
    ) -> None:
        super().__init__()
        actor, critic = split_net_arch(net_arch, "vf")
        self.policy_net = nn.Sequential(*create_mlp(feature_dim, 0, actor, activation_fn))
        self.value_net = nn.Sequential(*create_mlp(feature_dim, 0, critic, activation_fn))
        self.latent_dim_pi, self.latent_dim_vf = [feature_dim, *actor][-1], [feature_dim, *critic][-1]
        if device != "auto":
            self.to(device)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features: torch.Tensor) -> torch.Tensor:
        return self.policy_net(features)

    def forward_critic(self, features: torch.Tensor) -> torch.Tensor:
        return self.value_net(features)
