"""Giving optimisers the model's learning rate, except where the user has set a parameter group's own."""

import inspect
from collections.abc import Iterable
from typing import Any

from torch.optim import Optimizer

from rlnb.errors import notice

# The key that marks such a group. It is in the group so that the optimiser's state dict keeps it.
OWN_RATE = "own_lr"


class LearningRates:
    """Remembers the rate last written to each group. Any other value found there is the user's."""

    def __init__(self) -> None:
        self._written: dict[Optimizer, list[tuple[dict[str, Any], Any]]] = {}

    def accept(self, optimizers: Iterable[Optimizer]) -> None:
        """Treat the present rates as rlnb's own."""
        self._written = {each: [(group, group["lr"]) for group in each.param_groups] for each in optimizers}

    def accept_loaded(self) -> None:
        """The same for the optimisers whose state has just been loaded, so that a later edit is seen."""
        for each, written in self._written.items():
            if written[0][0] is not each.param_groups[0]:
                self._written[each] = [(group, group["lr"]) for group in each.param_groups]

    def take_over(self, optimizers: list[Optimizer]) -> None:
        """From now on every group follows the model again."""
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group.pop(OWN_RATE, None)
        self.accept(optimizers)

    def apply(self, optimizer: Optimizer, rate: float, setting: Any) -> None:
        """Write `rate`, the present value of `setting`, which is the model's number or schedule."""
        written, now = self._written.get(optimizer, ()), []
        for index, group in enumerate(optimizer.param_groups):
            if OWN_RATE not in group:
                last = written[index] if index < len(written) else None
                if group["lr"] != rate and _is_users(optimizer, group, last, setting):
                    group[OWN_RATE] = True
                else:
                    group["lr"] = rate
            now.append((group, group["lr"]))
        self._written[optimizer] = now


def _is_users(optimizer: Optimizer, group: dict[str, Any], written: Any, setting: Any) -> bool:
    found = group["lr"]
    if written is not None:
        if written[0] is not group or found == written[1]:  # `load_state_dict` makes new groups.
            return False
        if not callable(setting):
            return True
    elif found == (setting(1.0) if callable(setting) else setting):
        return False
    elif found == getattr(inspect.signature(type(optimizer)).parameters.get("lr"), "default", None):
        notice(
            f"The new optimiser has lr={float(found):g}, which is its class's default, so the model's learning_rate "
            "replaces it. To train at that rate, set model.learning_rate."
        )
        return False
    notice(
        f"A parameter group of the optimiser was given lr={float(found):g}, and keeps it: the model's learning_rate no "
        "longer applies to it. Setting model.learning_rate puts all groups under that again."
    )
    return True
