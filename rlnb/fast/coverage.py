"""Whether the fused engine would compute exactly what torch would. Each function returns the reason why not, or None.

Nothing here imports numba, so the question can be asked where numba does not work.
"""

import importlib
import inspect
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import torch
from gymnasium import spaces
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import optimizer as torch_optimizer

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.nets.actor_critic import ActorCriticPolicy
from rlnb.nets.extractors import CombinedExtractor, FlattenExtractor, MlpExtractor
from rlnb.spaces import is_image_space, leaves

ClassT = TypeVar("ClassT", bound=type)
_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_OPTIMIZER_OPTIONS = ("amsgrad", "maximize", "momentum", "centered", "capturable", "differentiable")
_as_shipped: dict[type, dict[str, Any]] = {}


def mirrored(cls: ClassT, names: Iterable[str] | None = None) -> ClassT:
    """Note methods that the engine stands in for, as they are now, so that even a monkeypatch is noticed."""
    own = [name for name, value in vars(cls).items() if inspect.isfunction(value) and name != "__init__"]
    _as_shipped[cls] = {name: getattr(cls, name) for name in (own if names is None else names)}
    return cls


mirrored(RolloutBuffer)
mirrored(ActorCriticPolicy, ["forward", "evaluate_actions", "get_distribution", "predict_values", "extract_features",
    "_features", "_distribution_and_values", "_get_action_dist_from_latent", "set_training_mode"])  # fmt: skip
for _class in (MlpExtractor, FlattenExtractor, CombinedExtractor):
    mirrored(_class)
for _layer in (nn.Linear, nn.Tanh, nn.ReLU, nn.Sequential, nn.ModuleDict):
    mirrored(_layer, ["forward"])


def why_overridden(instance: Any) -> str | None:
    cls = type(instance)
    shipped = next((_as_shipped[base] for base in cls.__mro__ if base in _as_shipped), None)
    if shipped is None:
        return f"it has no kernel for {cls.__name__}"
    for name, method in shipped.items():
        if name in vars(instance) or getattr(cls, name) is not method:
            return f"{cls.__name__}.{name} is overridden"
    return None


def why_not_modules(root: nn.Module, also_known: tuple[type, ...] = ()) -> str | None:
    if any(getattr(torch_module, f"_global{hooks}") for hooks in _MODULE_HOOKS):
        return "a global module hook is registered"
    waiting: list[Any] = [root]
    while waiting:
        module = waiting.pop()
        if (type(module) not in also_known or "forward" in vars(module)) and (reason := why_overridden(module)):
            return reason
        if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks:
            return f"{type(module).__name__} has a hook"
        waiting += [child for child in module._modules.values() if child is not None]
    return None


def why_not_mlp(layers: list[Any]) -> str | None:
    previous = None
    for layer in layers:
        if isinstance(layer, tuple):
            return next(filter(None, (why_not_mlp([each]) for each in layer)), None)
        if type(layer) is nn.Linear:
            if layer._parameters.get("bias") is None or "weight" not in layer._parameters:
                return "a Linear layer lacks a plain weight or bias"
        elif type(layer) not in (nn.Tanh, nn.ReLU) or type(previous) is not nn.Linear:
            return f"it has no kernel for {type(layer).__name__} in that place"
        previous = layer
    return None


def parameters_of(layers: list[Any]) -> list[nn.Parameter]:
    """In the order that `mlp.Pass` needs: the weights of side-by-side layers lie together, and then their biases."""
    found: list[nn.Parameter] = []
    for layer in layers:
        if isinstance(layer, tuple):
            found += [each._parameters[name] for name in ("weight", "bias") for each in layer]
        else:
            found += layer._parameters.values()
    return found


def why_not_optimizer(optimizer: Any, parameters: list[nn.Parameter], device: str = "cpu") -> str | None:
    """`parameters` are those that the engine would train with this optimiser."""
    name = type(optimizer).__name__
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop):
        return f"it has no kernel for the optimiser {name}"
    hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    global_hooks = torch_optimizer._global_optimizer_pre_hooks or torch_optimizer._global_optimizer_post_hooks
    if hooks or global_hooks or "step" in vars(optimizer):
        return f"{name} has a hook or a scheduler"
    group = optimizer.param_groups[0]
    if len(optimizer.param_groups) > 1 or sorted(map(id, group["params"])) != sorted(map(id, parameters)):
        return "the optimiser does not hold exactly the networks' parameters, once each, in one group"
    for option in _OPTIMIZER_OPTIONS:
        if group.get(option):
            return f"it has no kernel for {name} with {option}"
    for parameter in parameters:
        if not parameter.requires_grad:
            return "a parameter is frozen"
        if parameter.dtype != torch.float32 or not getattr(parameter, f"is_{device}"):
            place = "the CPU" if device == "cpu" else "a GPU"
            return f"the policy is {parameter.dtype} on {parameter.device}, not float32 on {place}"
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            return "a parameter has a gradient hook"
    return None


def why_not_observations(space: spaces.Space, extractors: Iterable[nn.Module]) -> str | None:
    if any(is_image_space(leaf) for _, leaf in leaves(space)):
        return "the observations are images"
    for extractor in extractors:
        if (
            not isinstance(extractor, FlattenExtractor | CombinedExtractor)
            or next(extractor.parameters(), None) is not None
        ):
            return f"it has no kernel for {type(extractor).__name__}"
    return None


def actor_critic_layers(policy: Any) -> tuple[list[nn.Module], list[nn.Module], list[nn.Parameter]]:
    """The actor's layers, the critic's, and every parameter that the engine trains."""
    hidden = policy.mlp_extractor
    actor, critic = [*hidden.policy_net, policy.action_net], [*hidden.value_net, policy.value_net]
    log_std = [policy.log_std] if isinstance(policy.action_space, spaces.Box) else []
    return actor, critic, parameters_of(actor + critic) + log_std


def why_not_on_policy(model: Any) -> str | None:
    policy = model.policy
    if reason := why_overridden(model) or why_overridden(model.rollout_buffer) or why_not_modules(policy):
        return reason
    if policy.use_sde:
        return "it has no kernel for gSDE"
    hidden = policy.mlp_extractor
    if not isinstance(hidden, MlpExtractor) or {type(hidden.policy_net), type(hidden.value_net)} != {nn.Sequential}:
        return "the hidden layers are not two plain Sequentials"
    actor, critic, parameters = actor_critic_layers(policy)
    extractors = {policy.features_extractor, policy.pi_features_extractor, policy.vf_features_extractor}
    return (
        why_not_observations(policy.observation_space, extractors)
        or why_not_mlp(actor)
        or why_not_mlp(critic)
        or why_not_optimizer(policy.optimizer, parameters)
    )


@cache
def why_no_numba() -> str | None:
    try:
        if importlib.import_module("numba").config.DISABLE_JIT:
            return "NUMBA_DISABLE_JIT is set"
        importlib.import_module("rlnb.fast.mlp")
    except Exception as error:
        return f"numba does not work here ({type(error).__name__}: {error})"
    return None
