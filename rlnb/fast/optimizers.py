"""Gradient clipping, Adam, RMSprop and target updates, each as one loop over the flat vectors."""

import math
from typing import Any

import numpy as np
import torch
from numpy import float32 as f32

from rlnb.fast.flat import FlatParameters, aligned_zeros
from rlnb.fast.kernel import Indices, Scalar, Vector, inlined, kernel


@inlined
def _flushed(moment: Scalar) -> Scalar:
    """Moments of unused weights decay towards denormal numbers, which are many times slower to compute with."""
    return f32(0) if abs(moment) < f32(1e-32) else moment


@kernel
def clip_gradient(grads: Vector, max_norm: float) -> float:
    """Scale `grads` down to `max_norm`, as `clip_grad_norm_` does, and return the norm that they had."""
    total = f32(0)
    for i in range(len(grads)):
        total += grads[i] * grads[i]
    norm = math.sqrt(total)
    scale = f32(max_norm / (norm + 1e-6))
    if scale < 1:
        for i in range(len(grads)):
            grads[i] *= scale
    return norm


@kernel
def adam(
    weights: Vector,
    grads: Vector,
    means: Vector,
    squares: Vector,
    steps: Vector,
    bounds: Indices,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
    l2: float,
    shrink: float,
) -> None:
    """Kingma and Ba (2015), algorithm 1. `l2` is Adam's weight decay and `shrink` is AdamW's."""
    for tensor in range(len(steps)):
        steps[tensor] += 1
        step_size = f32(rate / (1 - beta1 ** float(steps[tensor])))
        unbias = f32(1 / math.sqrt(1 - beta2 ** float(steps[tensor])))
        part = slice(bounds[tensor], bounds[tensor + 1])
        w, g, m, v = weights[part], grads[part], means[part], squares[part]
        for i in range(len(w)):
            grad = g[i] + f32(l2) * w[i]
            mean = _flushed(m[i] + f32(1 - beta1) * (grad - m[i]))
            square = _flushed(f32(beta2) * v[i] + f32(1 - beta2) * grad * grad)
            m[i], v[i] = mean, square
            w[i] = w[i] * f32(1 - rate * shrink) - step_size * mean / (math.sqrt(square) * unbias + f32(eps))


@kernel
def rmsprop(
    weights: Vector, grads: Vector, squares: Vector, steps: Vector, rate: float, alpha: float, eps: float, l2: float
) -> None:
    for tensor in range(len(steps)):
        steps[tensor] += 1
    for i in range(len(weights)):
        grad = grads[i] + f32(l2) * weights[i]
        square = _flushed(f32(alpha) * squares[i] + f32(1 - alpha) * grad * grad)
        squares[i] = square
        weights[i] -= f32(rate) * grad / (math.sqrt(square) + f32(eps))


@kernel
def blend(source: Vector, target: Vector, share: float) -> None:
    """Move `target` that share of the way to `source`, as a Polyak update does."""
    for i in range(len(source)):
        target[i] = f32(1 - share) * target[i] + f32(share) * source[i]


def kernel_for(optimizer: torch.optim.Optimizer) -> Any:
    return rmsprop if isinstance(optimizer, torch.optim.RMSprop) else adam


class FlatOptimizer:
    """Steps a torch optimiser with a kernel. Its settings are read at each step, and its state is updated in place."""

    def __init__(self, optimizer: torch.optim.Optimizer, flat: FlatParameters) -> None:
        self._optimizer, self._flat = optimizer, flat
        self._is_adam = kernel_for(optimizer) is adam
        names = ("exp_avg", "exp_avg_sq") if self._is_adam else ("square_avg",)
        self._moments = [aligned_zeros(len(flat.weights)) for _ in names]
        self._steps = np.zeros(len(flat.parameters), np.float32)
        views = {name: flat.views(vector) for name, vector in zip(names, self._moments, strict=True)}
        views["step"] = [torch.from_numpy(self._steps[i, ...]) for i in range(len(self._steps))]
        for index, parameter in enumerate(flat.parameters):
            state = optimizer.state[parameter]
            for name, tensors in views.items():
                state[name] = tensors[index].copy_(torch.as_tensor(state.get(name, 0.0)))
        self._addresses = self._state_addresses(optimizer)

    def _state_addresses(self, optimizer: torch.optim.Optimizer) -> list[int]:
        return [
            value.data_ptr() for state in optimizer.state.values() for value in state.values() if torch.is_tensor(value)
        ]

    def holds(self, optimizer: torch.optim.Optimizer) -> bool:
        """False once the optimiser or its state has been replaced, as `load_state_dict` does."""
        return optimizer is self._optimizer and self._state_addresses(optimizer) == self._addresses

    def step(self, max_norm: float = math.inf) -> bool:
        """Clip and step. False means that the gradient was not finite, and nothing has changed."""
        flat, group = self._flat, self._optimizer.param_groups[0]
        if not math.isfinite(clip_gradient(flat.grads, max_norm)):
            return False
        rate, decay = float(group["lr"]), group["weight_decay"]
        if self._is_adam:
            (means, squares), (beta1, beta2) = self._moments, group["betas"]
            decoupled = group.get("decoupled_weight_decay") or type(self._optimizer) is torch.optim.AdamW
            l2, shrink = (0.0, decay) if decoupled else (decay, 0.0)
            adam(
                flat.weights,
                flat.grads,
                means,
                squares,
                self._steps,
                flat.bounds,
                rate,
                beta1,
                beta2,
                group["eps"],
                l2,
                shrink,
            )
        else:
            rmsprop(flat.weights, flat.grads, self._moments[0], self._steps, rate, group["alpha"], group["eps"], decay)
        return True
