"""The specification of every engine: eager torch, autograd, and the policy's own optimisers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlnb.engines.protocol import Loss, LossCall, Stats
from rlnb.engines.recording.guards import Guards
from rlnb.engines.trees import as_arrays, as_tensors
from rlnb.errors import UsageError
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.distributions import sampling_with
from rlnb.nets.threads import ThreadChoice
from rlnb.seeding import seeded_torch
from rlnb.spaces import Obs

try:
    _optimizers: Any = import_module("rlnb.engines.optimizers")
except (ImportError, AttributeError):  # This torch lacks a private function, so optimisers take their own steps.
    _optimizers = None

RANDOM_LAYERS = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
    nn.RReLU,
)


def is_random_layer(layer: nn.Module) -> bool:
    return isinstance(layer, RANDOM_LAYERS) or (isinstance(layer, nn.RNNBase) and layer.dropout > 0)


def loss_and_stats(result: Any) -> tuple[Tensor, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError("loss() must return the loss and a dict of numbers to log, as in `return loss, {}`.")
    return result[0], {"loss": result[0], **result[1]}


def _plain(value: Any) -> Any:
    if not torch.is_tensor(value):
        return float(value)
    return value.item() if value.numel() == 1 else value.numpy(force=True).copy()  # It may be a weight's view.


class TorchEngine:
    name = "torch"

    def __init__(self, policy: BasePolicy, generator: np.random.Generator) -> None:
        self._policy, self._generator, self._device = policy, generator, policy.device
        self._stock_steps: dict[Optimizer, tuple[Guards, bool]] = {}
        # The thread limit of the update under way.
        self._threads: Any = nullcontext
        self.refresh()

    def refresh(self) -> None:
        self._thread_choice = ThreadChoice(self._policy)
        self._has_dropout = any(map(is_random_layer, self._policy.modules()))

    @property
    def why_eager(self) -> str | None:
        return "it was asked for"

    def compile(self) -> None:
        pass

    def examine(self, obs: Obs, losses: Sequence[LossCall]) -> str | None:
        return self.why_eager

    def act(self, obs: Obs) -> Any:
        return self.evaluate(self._policy._act, obs)

    def evaluate(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._policy.training:
            self._policy.set_training_mode(False)
        return self._evaluate(function, arguments)

    def _evaluate(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with torch.set_grad_enabled(False), sampling_with(self._generator), self._thread_choice.for_batch(arguments)():
            return as_arrays(function(*as_tensors(arguments, self._device)))

    def move_targets(self, tau: float) -> None:
        self._evaluate(self._policy._move_targets, (tau,))

    def gradient(self, loss: Loss, optimizer: Optimizer, *arguments: Any) -> Stats:
        if not self._has_dropout:
            return self._gradient(loss, optimizer, arguments)
        with seeded_torch(int(self._generator.integers(2**63))):
            return self._gradient(loss, optimizer, arguments)

    def _gradient(self, loss: Loss, optimizer: Optimizer, arguments: tuple[Any, ...]) -> Stats:
        if not self._policy.training:
            self._policy.set_training_mode(True)
        self._threads = self._thread_choice.for_batch(arguments)
        with torch.enable_grad(), sampling_with(self._generator), self._threads():
            value, stats = loss_and_stats(loss(*as_tensors(arguments, self._device)))
            _clear_gradients(optimizer)
            others = [(parameter, parameter.grad) for parameter in self._trained_by_others(optimizer)]
            for parameter, _ in others:
                parameter.grad = None
            value.backward()
            for parameter, grad in others:
                parameter.grad = grad
        return {name: _plain(each) for name, each in stats.items()}

    def _trained_by_others(self, optimizer: Optimizer) -> set[Tensor]:
        """The parameters that keep their `.grad`, such as the critic's while the actor's loss passes through them."""
        others = [each for each in self._policy._optimizers().values() if each is not optimizer]
        return {p for each in others for p in _parameters(each)}.difference(_parameters(optimizer) if others else ())

    def step(self, optimizer: Optimizer, max_norm: float) -> bool:
        with self._threads():
            if self._is_stock(optimizer):
                return _optimizers.clip_and_step(optimizer, max_norm, *(each["lr"] for each in optimizer.param_groups))
            parameters = [parameter for parameter in _parameters(optimizer) if parameter.grad is not None]
            if not nn.utils.clip_grad_norm_(parameters, max_norm).isfinite():
                return False
            optimizer.step()
            return True

    def _is_stock(self, optimizer: Optimizer) -> bool:
        if _optimizers is None or self._device.type != "cpu":
            return False
        if (known := self._stock_steps.get(optimizer)) is None or not known[0].hold():
            guards = Guards()
            known = self._stock_steps[optimizer] = guards, _optimizers.prepare_step(guards, optimizer, self._device)
        return known[1]


def _clear_gradients(optimizer: Optimizer) -> None:
    """`zero_grad` spends most of its time on a profiler's label."""
    if getattr(optimizer.zero_grad, "__func__", None) is not Optimizer.zero_grad:
        optimizer.zero_grad()
        return
    for parameter in _parameters(optimizer):
        parameter.grad = None


def _parameters(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
