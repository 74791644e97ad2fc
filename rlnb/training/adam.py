"""Clipping and a step of a stock torch Adam, through torch's one-call kernel.

`clip_grad_norm_` and `Adam.step` loop over the tensors in Python, which on a small network takes as long as the
backward pass. The optimiser keeps its settings and its state as they were, so a checkpoint shows no sign of this.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from rlnb.fast.coverage import why_not_optimizer


def why_not_quick_adam(optimizer: Any, device: str) -> str | None:
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW):
        return f"it has no kernel for the optimiser {type(optimizer).__name__}"
    parameters = optimizer.param_groups[0]["params"]
    moments = [value for state in optimizer.state.values() for value in state.values() if torch.is_tensor(value)]
    if not all(tensor.is_contiguous() for tensor in (*parameters, *moments)):
        return "a parameter is not contiguous in memory"
    return why_not_optimizer(optimizer, parameters, device)


def gradient_norm(parameters: list[Any]) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm([parameter.grad for parameter in parameters])))


def state_of(optimizer: Any, parameter: Tensor) -> dict[str, Tensor]:
    state = optimizer.state[parameter]
    if not state:
        state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
        state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(parameter), torch.zeros_like(parameter)
    return state


@torch.no_grad()
def adam_step(optimizer: Any, parameters: list[Any], rate: Any, divisor: Any, skip: Tensor | None = None) -> None:
    """Divide the gradients by `divisor`, unless it is None, and step. Where `skip` holds 1, change nothing."""
    group, states = optimizer.param_groups[0], [state_of(optimizer, parameter) for parameter in parameters]
    means, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
    adam(
        *(parameters, [parameter.grad for parameter in parameters], means, squares, [], steps),
        fused=True,
        grad_scale=divisor,
        found_inf=skip,
        decoupled_weight_decay=group.get("decoupled_weight_decay") or type(optimizer) is torch.optim.AdamW,
        amsgrad=False,
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        lr=rate,
        weight_decay=group["weight_decay"],
        eps=group["eps"],
        maximize=False,
    )
