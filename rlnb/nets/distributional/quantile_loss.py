"""Quantile regression with the Huber loss (Dabney et al., 2018, arXiv:1710.10044, eq. 9 and 10)."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from rlnb.errors import UsageError


def quantile_losses(quantiles: Tensor, targets: Tensor, levels: Tensor | None = None) -> Tensor:
    """The loss of each of (..., n) quantiles, averaged over (..., m) samples of the target distribution.

    For the error u = target - quantile it is |level - (u < 0)| * huber(u). So a quantile settles where the share of the
    targets below it equals its level. By default the levels are the midpoints of n equal bins.
    """
    if levels is None:
        levels = (torch.arange(quantiles.shape[-1], device=quantiles.device) + 0.5) / quantiles.shape[-1]
    # huber(u) is the maximum of s * (u - s / 2) over |s| <= 1, so no gradient need flow through the best slope s.
    slopes = (targets[..., None, :] - quantiles[..., None]).detach().clamp(-1, 1)

    def huber_sums(s: Tensor) -> Tensor:
        """The sum over the targets of s * (target - quantile - s / 2)."""
        return (s @ targets[..., None]).squeeze(-1) - s.sum(-1) * quantiles - vector_norm(s, dim=-1).square() / 2

    return (levels * huber_sums(slopes.clamp(min=0)) + (1 - levels) * huber_sums(slopes.clamp(max=0))) / targets.shape[
        -1
    ]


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
    losses = quantile_losses(current_quantiles, target_quantiles, None if cum_prob is None else cum_prob.squeeze(-1))
    return (losses.sum(dim=-1) if sum_over_quantiles else losses).mean()
