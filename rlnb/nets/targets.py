"""Polyak averaging of target networks."""

from collections.abc import Iterable

import torch


@torch.no_grad()
def polyak_update(params: Iterable[torch.Tensor], target_params: Iterable[torch.Tensor], tau: float) -> None:
    """target = (1 - tau) * target + tau * param, in place."""
    for parameter, target in zip(params, target_params, strict=True):
        target.lerp_(parameter, tau)


def follow(network: torch.nn.Module, target: torch.nn.Module, tau: float) -> None:
    """Average the weights, and copy batch norm's statistics, which are running averages already."""
    polyak_update(network.parameters(), target.parameters(), tau)
    for statistic, target_statistic in zip(network.buffers(), target.buffers(), strict=True):
        target_statistic.copy_(statistic)
