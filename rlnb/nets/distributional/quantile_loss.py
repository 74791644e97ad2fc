"""Quantile regression with the Huber loss (Dabney et al., 2018, arXiv:1710.10044, eq. 9 and 10)."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import wrap_torch_function

from rlnb.errors import UsageError


def midpoints(quantiles: Tensor) -> Tensor:
    """The levels of (..., n) quantiles: the middles of n equal bins."""
    return (torch.arange(quantiles.shape[-1], device=quantiles.device) + 0.5) / quantiles.shape[-1]


@wrap_torch_function(lambda *tensors: tensors)  # An engine can then do without the table of errors.
def quantile_losses(quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    """The loss of each of (batch, n) quantiles, averaged over (batch, m) samples of the target distribution.

    For the error u = target - quantile it is |level - (u < 0)| * huber(u). So a quantile settles where the share of the
    targets below it equals its level.
    """
    errors = targets[:, None, :] - quantiles[:, :, None]
    huber = functional.smooth_l1_loss(errors, errors.new_zeros(()).expand_as(errors), reduction="none")
    return (torch.where(errors < 0, 1 - levels[..., None], levels[..., None]) * huber).mean(dim=2)


def quantile_huber_loss(
    current_quantiles: Tensor, target_quantiles: Tensor, cum_prob: Tensor | None = None, sum_over_quantiles: bool = True
) -> Tensor:
    """The quantile regression loss of QRDQN and TQC, averaged over the batch and the targets.

    Args:
        current_quantiles: (batch, n), or (batch, critics, n).
        target_quantiles: (batch, m), or (batch, 1, m).
        cum_prob: The quantiles' levels, with a shape that ends in (n, 1). By default they are evenly spaced.
        sum_over_quantiles: Sum over the n quantiles, as QRDQN does. TQC takes their mean.
    """
    ours, theirs = tuple(current_quantiles.shape), tuple(target_quantiles.shape)
    if len(ours) not in (2, 3) or len(ours) != len(theirs) or ours[0] != theirs[0]:
        raise UsageError(
            f"The quantiles have the shape {ours} and their targets {theirs}. Give (batch, n) and (batch, m), or "
            "(batch, critics, n) and (batch, 1, m)."
        )
    levels = (midpoints(current_quantiles) if cum_prob is None else cum_prob.squeeze(-1)).expand(ours)
    targets = target_quantiles.expand(*ours[:-1], theirs[-1])
    losses = quantile_losses(*(each.flatten(0, -2) for each in (current_quantiles, targets, levels)))
    return (losses.sum(dim=-1) if sum_over_quantiles else losses).mean()
