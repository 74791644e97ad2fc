"""RMSprop as TensorFlow computes it, which A2C's published results used."""

from typing import Any

import torch


class RMSpropTFLike(torch.optim.Optimizer):
    """Unlike torch's, its mean square starts at 1 and `eps` goes under the root, so the first steps are small."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        settings = {
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
        }
        super().__init__(params, {"lr": lr, **settings})

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in (each for each in group["params"] if each.grad is not None):
                    parameter.sub_(self._direction(parameter, self.state[parameter], group), alpha=group["lr"])
        return loss

    @staticmethod
    def _direction(parameter: Any, state: dict[str, Any], group: dict[str, Any]) -> torch.Tensor:
        def running(name: str, start: float) -> torch.Tensor:
            if name not in state:
                state[name] = torch.full_like(parameter, start)
            return state[name]

        gradient = parameter.grad + group["weight_decay"] * parameter
        spread = running("square_avg", 1).lerp_(gradient.square(), 1 - group["alpha"])
        if group["centered"]:
            spread = spread - running("grad_avg", 0).lerp_(gradient, 1 - group["alpha"]).square()
        direction = gradient / (spread + group["eps"]).sqrt()
        return running("momentum_buffer", 0).mul_(group["momentum"]).add_(direction) if group["momentum"] else direction
