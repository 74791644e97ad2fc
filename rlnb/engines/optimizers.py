"""Gradient clipping and the steps of stock Adam, AdamW and RMSprop, as tensor operations that can be recorded.

`Optimizer.step` reads its step count back into Python, and on a small network takes as long as the backward pass.
These update the optimiser's own state, so a checkpoint shows no sign of them.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer, RMSprop

from rlnb.engines import torch_internals as internals
from rlnb.engines.recording.guards import Guards

_MOMENTS: dict[type, tuple[str, ...]] = {Adam: ("exp_avg", "exp_avg_sq"), RMSprop: ("square_avg",)}
_MOMENTS[AdamW] = _MOMENTS[Adam]
_OTHER_OPTIONS = ("amsgrad", "maximize", "momentum", "centered", "capturable", "differentiable")


def guard_parameters(guards: Guards, optimizer: Optimizer) -> list[Tensor]:
    """The optimiser's parameters, with guards that they stay so."""
    guards.item(vars(optimizer), "zero_grad", "the optimiser's zero_grad")
    guards.item(vars(optimizer), "param_groups", "the optimiser's groups")
    guards.contents(optimizer.param_groups, "the optimiser's groups")
    for group in optimizer.param_groups:
        guards.item(group, "params", "the optimiser's parameters")
        guards.contents(group["params"], "the optimiser's parameters")
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def is_stock(optimizer: Optimizer) -> bool:
    """Whether it is one of the three, as torch ships it, with no option that `clip_and_step` lacks."""
    step = inspect.unwrap(type(optimizer).step)
    if type(optimizer) not in _MOMENTS or not getattr(step, "__module__", "").startswith("torch.optim."):
        return False
    has_options = (
        any(map(group.get, _OTHER_OPTIONS)) or any(map(torch.is_tensor, [group["lr"], *group.get("betas", ())]))
        for group in optimizer.param_groups
    )
    return not (any(internals.step_hooks(optimizer)) or "step" in vars(optimizer) or any(has_options))


@contextmanager
def copied_gradients(optimizer: Optimizer) -> Iterator[None]:
    """Give the user's `step` or hook gradients that it can keep, since the next replay writes over its own."""
    is_torchs = type(optimizer).__module__.startswith("torch.optim.") and not any(internals.step_hooks(optimizer))
    groups = [] if is_torchs and "step" not in vars(optimizer) else optimizer.param_groups
    grads = {each: each.grad for group in groups for each in group["params"] if each.grad is not None}
    for parameter, grad in grads.items():
        parameter.grad = grad.clone()
    yield
    for parameter, grad in grads.items():  # Back in their places, they need not be checked again.
        if parameter.grad is not None:
            parameter.grad = grad.copy_(parameter.grad.detach())


def prepare_step(guards: Guards, optimizer: Optimizer, device: torch.device) -> bool:
    """Whether `clip_and_step` does what this optimiser's own `step` would, for as long as the guards hold."""
    hooks, parameters = internals.step_hooks(optimizer), guard_parameters(guards, optimizer)
    for each in hooks:
        guards.contents(each, "the optimiser's hooks")
    for name in ("step", "state"):
        guards.item(vars(optimizer), name, f"the optimiser's {name}")
    guards.class_attribute(type(optimizer), "step")
    for group in optimizer.param_groups:
        for name in group.keys() - {"lr", "params"}:
            if isinstance(value := guards.item(group, name, f"the optimiser's {name}"), list):
                guards.contents(value, f"the optimiser's {name}")
    if not is_stock(optimizer) or len(set(parameters)) < len(parameters):
        return False
    fitting = []
    for parameter in parameters:
        guards.autograd("({0}.grad is None) is {1}", "a gradient", parameter, parameter.grad is None)
        if parameter.grad is not None:
            fitting.append(_prepare_state(guards, optimizer, parameter, device))
    guards.contents(optimizer.state, "the optimiser's state")
    return bool(fitting) and all(fitting)


def _prepare_state(guards: Guards, optimizer: Optimizer, parameter: Tensor, device: torch.device) -> bool:
    state, names = optimizer.state[parameter], _MOMENTS[type(optimizer)]
    if not state:
        state.update({"step": torch.zeros((), dtype=torch.float32)} | {n: torch.zeros_like(parameter) for n in names})
    if not all(torch.is_tensor(state.get(name)) for name in ("step", *names)):
        return False
    state["step"] = state["step"].to(device, torch.float32)
    guards.contents(state, "the optimiser's state")
    tensors: list[Any] = [parameter, *(state[name] for name in names)]
    for tensor in (*tensors, state["step"]):
        guards.memory(tensor, "the optimiser's state")
    # torch's one-call kernel checks nothing, and would write past the end of a moment that is too small.
    tensors.append(parameter.grad)
    wanted = parameter.shape, torch.float32, device.type, torch.strided
    return all(
        (each.shape, each.dtype, each.device.type, each.layout) == wanted and each.is_contiguous() for each in tensors
    )


@torch.no_grad()
def clip_and_step(optimizer: Optimizer, max_norm: float | Tensor, *rates: float | Tensor) -> bool:
    """Takes a learning rate for each group. False means that the gradient was not finite, and nothing has changed."""
    groups = [[each for each in group["params"] if each.grad is not None] for group in optimizer.param_groups]
    norm = torch.linalg.vector_norm(torch.stack(internals.norms_of([each.grad for group in groups for each in group])))
    if not internals.is_all_true(norm < torch.inf):
        return False
    divisor = ((norm + 1e-6) / max_norm).clamp(min=1.0)
    for settings, parameters, rate in zip(optimizer.param_groups, groups, rates, strict=True):
        if parameters:
            states = [optimizer.state[each] for each in parameters]
            internals.add_to_each([state["step"] for state in states], 1)
            step = _rmsprop if type(optimizer) is RMSprop else _adam
            step(parameters, states, settings | {"lr": rate, "is_adamw": type(optimizer) is AdamW}, divisor)
    return True


def _adam(parameters: list[Any], states: list[dict[str, Tensor]], settings: dict[str, Any], divisor: Tensor) -> None:
    means, squares, steps = ([state[name] for state in states] for name in (*_MOMENTS[Adam], "step"))
    is_decoupled = settings["is_adamw"] or settings.get("decoupled_weight_decay")
    (internals.fused_adamw if is_decoupled else internals.fused_adam)(
        *(parameters, [each.grad for each in parameters], means, squares, [], steps),
        **{name: settings[name] for name in ("lr", "weight_decay", "eps")},
        beta1=settings["betas"][0],
        beta2=settings["betas"][1],
        amsgrad=False,
        maximize=False,
        grad_scale=divisor,
    )


def _rmsprop(parameters: list[Any], states: list[dict[str, Tensor]], settings: dict[str, Any], divisor: Tensor) -> None:
    for parameter, state in zip(parameters, states, strict=True):
        gradient = parameter.grad.div_(divisor)
        if settings["weight_decay"]:
            gradient = gradient + settings["weight_decay"] * parameter
        # The floor keeps unused weights' averages from becoming denormal numbers, which are slow to compute with.
        square = state["square_avg"].lerp_(gradient * gradient, 1 - settings["alpha"]).clamp_(min=1e-32)
        parameter.sub_(settings["lr"] * gradient / (square.sqrt() + settings["eps"]))
