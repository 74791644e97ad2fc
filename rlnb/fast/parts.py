"""An off-policy model's networks as the fused engine sees them, and whether it covers them. See coverage.py."""

from typing import Any, NamedTuple

from torch import nn

from rlnb.buffers.replay import ReplayBuffer
from rlnb.fast import coverage
from rlnb.fast.coverage import mirrored, parameters_of
from rlnb.nets.base_policy import Network
from rlnb.nets.continuous import ContinuousCritic, DeterministicActor, GaussianActor, SACPolicy, TD3Policy
from rlnb.nets.q_networks import DQNPolicy, QNetwork

mirrored(ReplayBuffer, ["sample", "to_torch"])
mirrored(QNetwork, ["forward", "extract_features"])
mirrored(DeterministicActor, ["forward", "extract_features"])
mirrored(GaussianActor, ["forward", "extract_features", "get_distribution", "action_log_prob"])
mirrored(ContinuousCritic, ["forward", "extract_features", "q1_forward", "_inputs"])
for _policy in (DQNPolicy, SACPolicy, TD3Policy):
    mirrored(_policy, ["_predict", "target_pairs", "set_training_mode"])


class Part(NamedTuple):
    """What one optimiser trains: some MLPs, each a list of layers, and their slow copies if they have any."""

    networks: list[list[Any]]
    targets: list[list[Any]]
    optimizer: Any


def _mlps(network: Any) -> list[list[Any]]:
    def layers(module: nn.Module) -> list[Any]:
        return list(module) if type(module) is nn.Sequential else [module]

    if isinstance(network, GaussianActor):
        return [[*layers(network.latent_pi), (network.mu, network.log_std)]]
    return [layers(module) for name, module in network._modules.items() if name != "features_extractor"]


def parts_of(policy: Any) -> dict[str, Part]:
    targets = {id(network): _mlps(target) for network, target in policy.target_pairs()}
    networks = {
        name: getattr(policy, name) for name in (["q_net"] if isinstance(policy, DQNPolicy) else ["actor", "critic"])
    }
    return {
        name: Part(
            _mlps(network), targets.get(id(network), []), getattr(network, "optimizer", None) or policy.optimizer
        )
        for name, network in networks.items()
    }


def all_parameters(networks: list[list[Any]]) -> list[nn.Parameter]:
    return [parameter for layers in networks for parameter in parameters_of(layers)]


def why_not_off_policy(model: Any) -> str | None:
    policy = model.policy
    if getattr(policy, "use_sde", False):
        return "it has no kernel for gSDE"
    overridden = coverage.why_overridden(model) or coverage.why_overridden(model.replay_buffer)
    if reason := overridden or coverage.why_not_modules(policy):
        return reason
    extractors = [child.features_extractor for child in policy.children() if isinstance(child, Network)]
    if reason := coverage.why_not_observations(policy.observation_space, extractors):
        return reason
    for part in parts_of(policy).values():
        for layers in part.networks + part.targets:
            if reason := coverage.why_not_mlp(layers):
                return reason
        parameters = all_parameters(part.networks)
        if part.targets and [p.shape for p in all_parameters(part.targets)] != [p.shape for p in parameters]:
            return "a target network differs from the one that it follows"
        if reason := coverage.why_not_optimizer(part.optimizer, parameters):
            return reason
    if getattr(model, "log_ent_coef", None) is not None:
        return coverage.why_not_optimizer(model.ent_coef_optimizer, [model.log_ent_coef])
    return None
