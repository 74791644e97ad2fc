"""Converting the weights and optimiser states of older SB3 releases, whose layouts and default sizes differed."""

import re
from typing import Any

import torch

Weights = dict[str, torch.Tensor]


def convert_old_weights(weights: Weights, recipe: dict[str, Any], notices: list[str]) -> Weights:
    """Rename the weights, and write into the recipe's `policy_kwargs` the sizes that they show."""
    weights = {re.sub(r"\.q(\d)_net\.", lambda m: f".qf{int(m[1]) - 1}.", name): w for name, w in weights.items()}
    if "action_net.weight" in weights:
        shown = _actor_critic(weights, notices)
    else:
        # Early releases also listed the networks' shared extractor under the policy itself.
        weights = {name: w for name, w in weights.items() if not name.startswith("features_extractor.")}
        layers = _widths(weights, "q_net.q_net.") or _widths(weights, "quantile_net.quantile_net.")
        shown = {"net_arch": layers[:-1]} if layers else _continuous(weights)
    if recipe["policy_class"].get("module") == "rlnb" and "@" not in recipe["policy_kwargs"]:
        recipe["policy_kwargs"] |= shown
    return weights


def _under(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def _widths(weights: Weights, prefix: str) -> list[int]:
    return [
        len(value) for name, value in _under(weights, prefix).items() if name.endswith("weight") and value.ndim == 2
    ]


def _actor_critic(weights: Weights, notices: list[str]) -> dict[str, Any]:
    for name, value in _under(weights, "features_extractor.").items():
        for side in ("pi", "vf"):
            weights.setdefault(f"{side}_features_extractor.{name}", value)
    if shared := _under(weights, "mlp_extractor.shared_net."):
        notices.append(
            "This agent's actor and critic shared layers, which SB3 allowed before 1.8. Each now has its own copy: "
            "it acts the same, and the copies diverge if it is trained further."
        )
        for prefix in ("mlp_extractor.policy_net.", "mlp_extractor.value_net.", "mlp_extractor.shared_net."):
            own = {name: weights.pop(prefix + name) for name in _under(weights, prefix)}
            if "shared" not in prefix:
                # Each shared layer has two tensors, and with its activation takes two places in the Sequential.
                moved = {re.sub(r"^\d+", lambda m: str(int(m[0]) + len(shared)), name): w for name, w in own.items()}
                weights |= {prefix + name: value for name, value in (shared | moved).items()}
    return {
        "net_arch": {
            "pi": _widths(weights, "mlp_extractor.policy_net."),
            "vf": _widths(weights, "mlp_extractor.value_net."),
        }
    }


def _continuous(weights: Weights) -> dict[str, Any]:
    actor = (
        _widths(weights, "actor.mu.")[:-1] if _under(weights, "actor_target.") else _widths(weights, "actor.latent_pi.")
    )
    ours, theirs = (_under(weights, f"{network}.features_extractor.") for network in ("actor", "critic"))
    shown = {
        "net_arch": {"pi": actor, "qf": _widths(weights, "critic.qf0.")[:-1]},
        "n_critics": len({name.split(".")[1] for name in weights if re.match(r"critic\.qf\d+\.", name)}),
    }
    if ours and ours.keys() == theirs.keys():
        shown["share_features_extractor"] = all(torch.equal(ours[name], theirs[name]) for name in ours)
    return shown


def fitted_optimizer_state(optimizer: torch.optim.Optimizer, stored: dict[str, Any] | None) -> dict[str, Any] | None:
    """`optimizer`'s own state dict with the stored moments, or None if they belong to other parameters."""
    own = optimizer.state_dict()
    if stored is None or not stored["state"]:
        return own
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    # DQN's optimiser once also listed the target network, which comes last and has no moments.
    states = [stored["state"].get(key) for group in stored["param_groups"] for key in group["params"]]
    if any(states[len(parameters) :]) or len(states) < len(parameters):
        return None
    moments = {}
    for index, (parameter, state) in enumerate(zip(parameters, states, strict=False)):
        if state:
            moments[index] = state | {"step": torch.tensor(float(state["step"]))} if "step" in state else state
            if any(torch.is_tensor(v) and v.ndim and v.shape != parameter.shape for v in state.values()):
                return None
    return own | {"state": moments}
