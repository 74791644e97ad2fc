"""Noticing parameters that get a gradient but belong to no optimiser, such as a head added after the policy was built."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer

from rlnb.errors import notice
from rlnb.nets.base_policy import BasePolicy


def notice_untrained(policy: BasePolicy, attributes: Mapping[str, Any]) -> None:
    """To be called after an update. `attributes` are the model's, where a subclass may keep modules and optimisers."""
    owners = [attributes, *map(vars, policy.modules())]
    optimizers = [value for each in owners for value in each.values() if isinstance(value, Optimizer)]
    expected = {parameter for each in optimizers for group in each.param_groups for parameter in group["params"]}
    expected.update(parameter for _, target in policy.target_pairs() for parameter in target.parameters())
    parameters = {value: name for name, value in attributes.items() if isinstance(value, nn.Parameter)}
    for prefix, module in attributes.items():
        if isinstance(module, nn.Module):
            parameters = {each: name for name, each in module.named_parameters(prefix)} | parameters
    if names := [name for each, name in parameters.items() if each.grad is not None and each not in expected]:
        notice(
            f"The loss gives gradients to {', '.join(sorted(names))}, but none of the model's optimisers holds them, "
            "so the model does not train them. Add them with optimizer.add_param_group({'params': ...}), or freeze "
            "them with requires_grad_(False)."
        )
