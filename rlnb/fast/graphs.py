"""Capturing a torch function as a CUDA graph, and replaying it.

A replay runs the captured kernels on the captured addresses, and no Python. So whatever changes between calls has to
be copied into a tensor that stays put: the arguments, and the random numbers.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from rlnb.nets.distributions import sampling_with

# torch and cuDNN set things up in a function's first calls, which a capture does not allow. These calls count as real.
WARM_UP_CALLS = 3


class _Draws:
    """Stands in for a model's generator, with the same numbers in tensors that stay put."""

    def __init__(self, generator: np.random.Generator, device: torch.device) -> None:
        self._generator, self._device = generator, device
        self._drawn: list[tuple[Any, Tensor]] = []
        self._waiting: Iterator[tuple[Any, Tensor]] = iter(())

    def refill(self) -> None:
        for draw, tensor in self._drawn:
            tensor.copy_(torch.from_numpy(draw(tensor.shape, np.float32)))
        self._waiting = iter(self._drawn.copy())

    def _next(self, draw: Any, shape: Any) -> Tensor:
        if (entry := next(self._waiting, None)) is None:  # The function's first call shows what it draws.
            self._drawn.append(entry := (draw, torch.from_numpy(draw(shape, np.float32)).to(self._device)))
        return entry[1]

    def random(self, shape: Any, _dtype: Any) -> Tensor:
        return self._next(self._generator.random, shape)

    def standard_normal(self, shape: Any, _dtype: Any) -> Tensor:
        return self._next(self._generator.standard_normal, shape)


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class Replayed:
    """A function of tensors with fixed shapes, on any device, that gives tensors and reads none back to the host."""

    def __init__(self, function: Callable[..., Any], generator: np.random.Generator, device: torch.device) -> None:
        self._function, self._device = function, device
        self._draws: Any = _Draws(generator, device)
        self._stream, self._calls = torch.cuda.Stream(device), 0
        self._graph: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self._calls == 0:
            self._arguments = tree_map_only(Tensor, lambda tensor: tensor.to(self._device, copy=True), arguments)
            self._inputs = tensors_in(self._arguments)
        for kept, given in zip(self._inputs, tensors_in(arguments), strict=True):
            kept.copy_(given)
        self._draws.refill()
        self._calls += 1
        if self._graph is None:
            self._warm_up_or_capture()
        if self._graph is not None:
            self._graph.replay()
        return tree_map_only(Tensor, Tensor.clone, self._results)

    def _warm_up_or_capture(self) -> None:
        with torch.cuda.device(self._device), sampling_with(self._draws):
            if self._calls <= WARM_UP_CALLS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._results = self._function(*self._arguments)
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            graph = torch.cuda.CUDAGraph()
            # "thread_local", since a widget's thread may use the GPU meanwhile.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._results = self._function(*self._arguments)
            self._graph = graph
