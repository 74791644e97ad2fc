"""Batch renormalisation (Ioffe, 2017, arXiv:1702.03275)."""

import torch
from torch import Tensor, nn


class BatchRenorm1d(nn.Module):
    """Batch norm for (batch, features) that gives nearly the same outputs in training as in evaluation.

    Replayed minibatches are unlike each other, and plain batch norm would pass that noise on. This layer corrects a
    batch's statistics towards their running averages, by a factor r and a shift d through which no gradient flows.

    Args:
        momentum: The weight of each new batch in the running averages.
        affine: Learn a `scale` and a `bias` for each feature.
        warmup_steps: Be plain batch norm for this many batches, until the running averages can be trusted.
    """

    ra_mean: Tensor
    ra_var: Tensor
    steps: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 0.001,
        momentum: float = 0.01,
        affine: bool = True,
        warmup_steps: int = 100_000,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum, self.affine = num_features, eps, momentum, affine
        self.warmup_steps, self.rmax, self.dmax = warmup_steps, 3.0, 5.0
        self.scale, self.bias = nn.Parameter(torch.ones(num_features)), nn.Parameter(torch.zeros(num_features))
        statistics = {
            "ra_mean": torch.zeros(num_features),
            "ra_var": torch.ones(num_features),
            "steps": torch.tensor(0),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start)

    def forward(self, x: Tensor, training: bool | None = None) -> Tensor:
        """`training` overrides the layer's mode for this call."""
        scale, bias = (self.scale, self.bias) if self.affine else (1.0, 0.0)
        if not (self.training if training is None else training):
            return (x - self.ra_mean) * (scale / (self.ra_var + self.eps).sqrt()) + bias
        mean = x.mean(dim=0)
        centred = x - mean
        variance = (centred * centred).sum(dim=0) / (len(x) - 1)
        r, d = self._corrections(mean.detach(), variance.detach())
        self._track(mean.detach(), variance.detach())
        # Algorithm 1: centred / std * r + d. The floor keeps the gradient of a constant feature finite.
        gain = scale / (variance / r.square() + self.eps).sqrt()
        return centred * gain + (d * variance.clamp(min=1e-20).sqrt() / r * gain + bias)

    def _corrections(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        running_std, is_warm = (self.ra_var + self.eps).sqrt(), self.steps > self.warmup_steps
        r = ((variance + self.eps).sqrt() / running_std).clamp(1 / self.rmax, self.rmax)
        d = ((mean - self.ra_mean) / running_std).clamp(-self.dmax, self.dmax)
        return torch.where(is_warm, r, 1.0), torch.where(is_warm, d, 0.0)

    def _track(self, mean: Tensor, variance: Tensor) -> None:
        self.ra_mean.lerp_(mean, self.momentum)
        self.ra_var.lerp_(variance, self.momentum)
        self.steps.add_(1)

    def extra_repr(self) -> str:
        return f"{self.num_features}, momentum={self.momentum}, warmup_steps={self.warmup_steps}"


def run_layers(network: nn.Module, x: Tensor, training: bool | None) -> Tensor:
    """`network(x)`, with the `BatchRenorm1d` layers of a Sequential in the given mode."""
    if training is None or not isinstance(network, nn.Sequential):
        return network(x)
    for layer in network:
        x = layer(x, training) if isinstance(layer, BatchRenorm1d) else run_layers(layer, x, training)
    return x
