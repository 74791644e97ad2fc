"""Many torch tensors as one NumPy vector.

The tensors become views into the vector. So weights still have one home: what a kernel writes torch sees,
and what a user edits in place the kernels see.
"""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import nn


def aligned_zeros(size: int) -> np.ndarray:
    """torch aligns to cache lines and NumPy does not. BLAS is faster for it, and sums in the same order every run."""
    return torch.zeros(size, dtype=torch.float32, device="cpu").numpy()


class FlatParameters:
    """Moves parameters into the vector `weights`, and gives them gradients in the vector `grads`."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.bounds = np.array([0, *accumulate(parameter.numel() for parameter in self.parameters)], np.int64)
        self.weights, self.grads = aligned_zeros(self.bounds[-1]), aligned_zeros(self.bounds[-1])
        self._grad_views = self.views(self.grads)
        for parameter, view, grad in zip(self.parameters, self.views(self.weights), self._grad_views, strict=True):
            parameter.data = view.copy_(parameter.data)
            parameter.grad = grad
        self._addresses = [parameter.data_ptr() for parameter in self.parameters]

    def views(self, vector: np.ndarray) -> list[torch.Tensor]:
        """`vector` cut into tensors shaped like the parameters."""
        parts = [vector[start:end] for start, end in pairwise(self.bounds)]
        return [torch.from_numpy(part).view(p.shape) for part, p in zip(parts, self.parameters, strict=True)]

    def start_of(self, parameter: torch.Tensor) -> int:
        return int(self.bounds[[id(each) for each in self.parameters].index(id(parameter))])

    def part(self, vector: np.ndarray, parameter: torch.Tensor) -> np.ndarray:
        start = self.start_of(parameter)
        return vector[start : start + parameter.numel()]

    def holds(self, parameters: Iterable[nn.Parameter]) -> bool:
        """False once a parameter has been replaced or given other storage."""
        return [parameter.data_ptr() for parameter in parameters] == self._addresses
