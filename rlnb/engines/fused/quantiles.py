"""`quantile_losses` as one operation. Its table of all pairs would otherwise be megabytes, and be read nine times."""

import math
from typing import Any

import torch
from torch import Tensor

from rlnb.engines.fused.instructions import Builder, Instruction, Operand, View
from rlnb.engines.fused.kernels.encoding import Kernel
from rlnb.nets.distributional import quantile_loss

# A recording needs only the shapes of its results: the losses, and their derivatives by the quantiles.
_library = torch.library.Library("rlnb", "FRAGMENT")
_library.define("quantile_pairs(Tensor quantiles, Tensor targets, Tensor levels) -> Tensor[]")
_library.impl("quantile_pairs", lambda quantiles, *_: [torch.zeros(quantiles.shape) for _ in range(2)], "CPU")


class _QuantileLosses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
        losses, ctx.slopes = torch.ops.rlnb.quantile_pairs(quantiles, targets, levels)
        return losses

    @staticmethod
    def backward(ctx: Any, by_losses: Tensor) -> Any:
        return by_losses * ctx.slopes, None, None


def quantile_losses(quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    if targets.requires_grad or levels.requires_grad:
        return quantile_loss.quantile_losses(quantiles, targets, levels)
    return _QuantileLosses.apply(quantiles, targets, levels.expand(quantiles.shape))


def lower(build: Builder, arguments: list[View], results: list[View]) -> None:
    operands = [Operand(*each[:2]) for each in (*results, *map(build.contiguous, arguments))]
    (*batch, count), samples = arguments[0].shape, arguments[1].shape[-1]
    sizes = 1, math.prod(batch), count, samples
    build.steps.append(Instruction(Kernel.QUANTILES, 0, sizes, operands, results=2))
