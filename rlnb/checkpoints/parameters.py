"""Loading weights and optimiser states into a model's parts: all of them, or none."""

from copy import deepcopy
from typing import Any

import torch

from rlnb.errors import UsageError, notice, suggest

# State dicts, or the modules and optimisers that have them, by attribute path.
Parts = dict[str, Any]
_MOMENTS = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "square_avg", "grad_avg", "momentum_buffer"}


class WeightsMismatchError(UsageError, RuntimeError):
    """Weights that do not fit the networks. torch reports this as a RuntimeError."""


class Variable:
    """Gives a lone tensor the interface of a module's state."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {"value": self._tensor.detach()}

    def load_state_dict(self, state: dict[str, torch.Tensor], strict: bool = True) -> None:
        self._tensor.detach().copy_(state["value"])


def load_parts(parts: Parts, given: Parts, exact_match: bool) -> None:
    for name in given.keys() - parts.keys():
        raise UsageError(f"The model has no part {name!r}. {suggest(name, parts)}")
    if exact_match and (missing := sorted(parts.keys() - given.keys())):
        raise UsageError(f"The parameters lack {', '.join(missing)}. Pass exact_match=False to set only some parts.")
    before = deepcopy({name: part.state_dict() for name, part in parts.items()})
    try:
        # Copied, because an optimiser keeps the tensors that it is given and would share them with their owner.
        _load(parts, deepcopy(given), exact_match)
    except (RuntimeError, ValueError, KeyError) as error:
        _load(parts, before, True)
        raise WeightsMismatchError(
            f"The parameters do not fit this model, which is unchanged. Check policy_kwargs and the spaces. {error}"
        ) from None


def _load(parts: Parts, states: Parts, strict: bool) -> None:
    for name, state in states.items():
        if isinstance(parts[name], torch.optim.Optimizer):
            parts[name].load_state_dict(state)
            for parameter, moments in parts[name].state.items():  # torch does not check these.
                for key in moments.keys() & _MOMENTS if torch.is_tensor(parameter) else ():
                    if torch.is_tensor(moments[key]) and moments[key].shape != parameter.shape:
                        raise ValueError(f"The {key} of {name} has another shape than its parameter.")
        else:
            parts[name].load_state_dict(state, strict=strict)


def stored_or_own(parts: Parts, stored: Parts) -> Parts:
    """A state for every part. An override such as SAC's `ent_coef` can add an optimiser or take one away."""
    states = {name: stored.get(name, part.state_dict()) for name, part in parts.items()}
    for name, part in parts.items():
        if isinstance(part, torch.optim.Optimizer) and _outline(part.state_dict()) != _outline(states[name]):
            notice(f"The stored {name} is not the one that these settings make, so it starts from scratch.")
            states[name] = part.state_dict()
    if unused := sorted(stored.keys() - parts.keys()):
        notice(f"The file's {', '.join(unused)} is left out, as this model has no such part.")
    return states


def _outline(state: dict[str, Any]) -> list[tuple[int, set[str]]]:
    return [(len(group["params"]), {"alpha", "betas", "momentum"} & group.keys()) for group in state["param_groups"]]
