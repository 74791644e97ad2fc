"""Writing a `.py` export: the text of numpy_policy.py, followed by one policy's numbers."""

import base64
import inspect
import math
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rlnb.errors import UsageError
from rlnb.exporting import numpy_policy
from rlnb.exporting.exportable import Exportable, Input
from rlnb.exporting.verification import Runner
from rlnb.nets.actor_critic import ActorCriticPolicy
from rlnb.nets.continuous import SACPolicy
from rlnb.nets.distributional.qrdqn_policy import QRDQNPolicy
from rlnb.nets.extractors import CombinedExtractor, FlattenExtractor
from rlnb.nets.q_networks import DQNPolicy
from rlnb.spaces import Obs, categories, is_image_space


class QuantileMean(nn.Module):
    """Stands for the layer of this name in the exported file."""

    def __init__(self, n_quantiles: int) -> None:
        super().__init__()
        self.n_quantiles = n_quantiles


def _path_to_action(policy: Any) -> tuple[nn.Module, list[nn.Module]]:
    """The extractor, and the layers after it."""
    if isinstance(policy, ActorCriticPolicy):
        hidden = getattr(policy.mlp_extractor, "policy_net", policy.mlp_extractor)
        return policy.pi_features_extractor, [hidden, policy.action_net, *[nn.Tanh()] * policy.squash_output]
    if isinstance(policy, DQNPolicy):
        return policy.q_net.features_extractor, [policy.q_net.q_net]  # A duelling value does not change the argmax.
    if isinstance(policy, QRDQNPolicy):
        network = policy.quantile_net
        return network.features_extractor, [network.quantile_net, QuantileMean(network.n_quantiles)]
    actor = policy.actor
    layers = [actor.latent_pi, actor.mu, nn.Tanh()] if isinstance(policy, SACPolicy) else [actor.mu]
    return actor.features_extractor, layers


def _layers(modules: Any) -> list[tuple[str, dict[str, Any]]]:
    found = []
    for module in modules:
        name = type(module).__name__
        if isinstance(module, nn.Sequential):
            found += _layers(module)
        elif name in numpy_policy.LAYERS:
            arguments = [] if name == "Tanh" else list(inspect.signature(numpy_policy.LAYERS[name]).parameters)[1:]
            found.append((name, {argument: getattr(module, argument) for argument in arguments}))
        elif not isinstance(module, nn.Dropout | nn.Identity):
            raise _not_an_mlp(module)
    return found


def _not_an_mlp(module: nn.Module) -> UsageError:
    return UsageError(
        f"A .py export holds plain MLPs, and this policy has a {type(module).__name__}. Use .onnx or .pt2."
    )


def _discrete(space: Any) -> dict[str, Any]:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return {"shape": space.shape, "choices": []}
    return {"shape": space.shape, "choices": categories(space).tolist(), "start": np.ravel(space.start)}


def _input(part: Input, policy: Any) -> dict[str, Any]:
    is_image = part.scaling is None and policy.normalize_images and is_image_space(part.space)
    steps = {
        "scaling": part.scaling and vars(part.scaling),
        "channels_last": part.channels_last,
        "divisor": 255 if is_image else 1,
    }
    return {"name": part.name, "path": part.path, **_discrete(part.space), **steps}


def _source(value: Any) -> str:
    if isinstance(value, np.ndarray | torch.Tensor):
        values = np.asarray(value)
        return f"array({values.dtype.str!r}, {values.shape}, {base64.b64encode(values.tobytes()).decode()!r})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = "".join(f"{_source(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def write(module: Exportable, example: Obs, metadata: dict[str, Any], path: Path) -> None:
    policy, space = module.policy, module.action_space
    extractor, layers = _path_to_action(policy)
    for part in extractor.modules():
        if type(part) not in (FlattenExtractor, CombinedExtractor, nn.ModuleDict):
            raise _not_an_mlp(part)
    action = _discrete(space) | {"dtype": space.dtype.name}
    if isinstance(space, spaces.Box):
        action |= module.constants
    elif isinstance(space, spaces.MultiBinary) and policy._choices:  # With two logits for each switch.
        action |= {"choices": policy._choices, "start": 0}
    inputs = [_input(part, policy) for part in module.inputs]
    parts: dict[str, object] = {"inputs": inputs, "action": action, "layers": _layers(layers)}
    if module.has_state:
        if type(policy.lstm_actor) is not nn.LSTM:
            raise _not_an_mlp(policy.lstm_actor)
        parts["lstm"] = [[weights[0], weights[1], sum(weights[2:])] for weights in policy.lstm_actor.all_weights]
    lines = [f"METADATA.update({_source(metadata)})", *(f"POLICY[{k!r}] = {_source(v)}" for k, v in parts.items())]
    path.write_text(
        Path(numpy_policy.__file__).read_text(encoding="utf-8") + "\n\n" + "\n".join(lines) + "\n", encoding="utf-8"
    )


def runner(module: Exportable, path: Path) -> Runner:
    act = runpy.run_path(str(path))["act"]
    return act if module.has_state else lambda obs, **masks: [act(obs, **masks)]


def usage(module: Exportable, path: Path) -> str:
    # An import could find another module of that name, or its cached copy of an earlier export.
    load = f"import runpy\n\nact = runpy.run_path({str(path)!r})['act']"
    call = f"act(obs{''.join(f', {name}={name}' for name in module.other_inputs)})"
    return f"{load}\nstate = None\naction, state = {call}" if module.has_state else f"{load}\naction = {call}"
