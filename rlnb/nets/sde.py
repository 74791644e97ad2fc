"""Generalised state-dependent exploration, gSDE (Raffin, Kober and Stulp, 2021).

Noise is a linear function of the policy's last hidden layer, with random weights that are kept for
many steps. The same state then gets the same noise, so exploration is smooth.
"""

import torch
from torch import Tensor, nn

from rlnb.nets.distributions import Gaussian, normal_noise

EPSILON = 1e-6


class StateDependentNoise:
    """Holds the current draw of the noise weights. Their log standard deviation is the policy's own parameter.

    Args:
        features: The width of the last hidden layer.
        actions: The number of action components.
        full_std: One deviation for each weight, rather than for each feature.
        use_expln: Let deviations above 1 grow by the logarithm, not exponentially.
    """

    def __init__(self, features: int, actions: int, full_std: bool, use_expln: bool) -> None:
        self._shape, self._full_std, self._use_expln = (features, actions), full_std, use_expln
        self._by_count: dict[int, Tensor] = {}
        self.reset(1, torch.zeros(()))

    def new_log_std(self, log_std_init: float) -> nn.Parameter:
        return nn.Parameter(torch.full(self._shape if self._full_std else (self._shape[0], 1), log_std_init))

    def reset(self, n_envs: int, like: Tensor) -> None:
        """Draw into the same tensor as last time, so that an engine's recording that reads it stays valid."""
        noise, kept = normal_noise((n_envs, *self._shape), like), self._by_count.get(n_envs)
        can_reuse = kept is not None and (kept.device, kept.dtype) == (noise.device, noise.dtype)
        self.draws = self._by_count[n_envs] = kept.copy_(noise) if kept is not None and can_reuse else noise

    def std(self, log_std: Tensor) -> Tensor:
        std = log_std.exp()
        if self._use_expln:
            std = torch.where(log_std > 0, (log_std.clamp(min=0) + EPSILON).log1p() + 1.0, log_std.clamp(max=0).exp())
        return std.expand(self._shape)

    def distribution(self, mean: Tensor, latent: Tensor, log_std: Tensor) -> Gaussian:
        std = self.std(log_std)

        def offset() -> Tensor:
            weights = self.draws.to(std) * std
            # Each env has its own draw. A batch of any other size shares the first.
            return (latent.unsqueeze(1) @ weights).squeeze(1) if len(latent) == len(weights) else latent @ weights[0]

        return Gaussian(mean, 0.5 * (latent**2 @ std**2 + EPSILON).log(), offset)
