"""The three things that are recorded: a function without gradients, a loss with its gradient, and an optimiser step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from rlnb.engines import optimizers
from rlnb.engines.eager import loss_and_stats
from rlnb.engines.protocol import Stats
from rlnb.engines.recording.functions import as_diagnostic
from rlnb.engines.recording.guards import Guards
from rlnb.engines.recording.record import Record, Recording
from rlnb.engines.recording.refusal import NotReplayable
from rlnb.engines.torch_internals import HAS_NO_HOOKS, has_hooks
from rlnb.engines.trees import as_tensors, map_tree


@dataclass
class Task:
    function: Any
    optimizer: Optimizer
    device: torch.device
    # The engine's home for each parameter's gradient.
    grads: dict[Tensor, Tensor]
    trained_by_others: Callable[[Optimizer], set[Tensor]]
    as_function: Callable[[Guards], Callable[[], bool]]

    def record(self, recording: Recording, arguments: tuple[Any, ...], with_symbols: bool) -> Record:
        raise NotImplementedError

    def run(self, arguments: tuple[Any, ...]) -> Any:
        """The record's outputs, from eager torch."""
        raise NotImplementedError

    def finish(self, outputs: Any) -> Any:
        """From a replay's outputs to the engine's result."""
        return outputs


class Evaluation(Task):
    @torch.no_grad()
    def record(self, recording: Recording, arguments: tuple[Any, ...], with_symbols: bool) -> Record:
        function = recording.with_symbols(self.function) if with_symbols else self.function
        inputs = recording.take_arguments(arguments)
        record = recording.run(lambda: recording.call(function, inputs))
        map_tree(_require_tensor, record.outputs)
        return record

    @torch.no_grad()
    def run(self, arguments: tuple[Any, ...]) -> Any:
        return map_tree(
            lambda leaf: leaf if leaf is None else leaf.clone(), self.function(*as_tensors(arguments, self.device))
        )


def _require_tensor(leaf: Any) -> None:
    if not isinstance(leaf, Tensor | None):
        raise NotReplayable(f"it returns a {type(leaf).__name__} among its tensors")


@dataclass
class Gradient(Task):
    # The names of the diagnostics that are single numbers.
    _names: list[str] = field(default_factory=list)
    _parameters: list[Tensor] = field(default_factory=list)
    _leaves: list[Tensor] = field(default_factory=list)
    # What each of the optimiser's parameters has as its `.grad` afterwards.
    _assigned: list[tuple[Tensor, Tensor | None]] = field(default_factory=list)
    # The gradients of parameters that no optimiser of the policy holds. As in autograd, they add up.
    _accumulated: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    @torch.enable_grad()
    def record(self, recording: Recording, arguments: tuple[Any, ...], with_symbols: bool) -> Record:
        inputs, others = recording.take_arguments(arguments), self.trained_by_others(self.optimizer)
        self._parameters = optimizers.guard_parameters(recording.guards, self.optimizer)
        clearing = recording.guards.class_attribute(type(self.optimizer), "zero_grad")
        if len(clearing) > 1 or "zero_grad" in vars(self.optimizer):
            raise NotReplayable("its optimiser has a zero_grad of its own")
        loss = recording.with_symbols(self.function) if with_symbols else self.function

        def differentiate() -> Any:
            value, stats = loss_and_stats(recording.call(loss, inputs))
            self._find_leaves(recording, others)
            stats = {name: as_diagnostic(each, recording.numbers, self.device) for name, each in stats.items()}
            return self._outputs(value, stats)

        record, guards = recording.run(differentiate), Guards()
        for parameter, grad in self._assigned:
            guards.autograd("{0}.grad is {1}", "a gradient", parameter, grad)
        self._are_assigned = self.as_function(guards)
        return record

    def _find_leaves(self, recording: Recording, others: set[Tensor]) -> None:
        for tensor in list(recording.state.tensors.values()):
            template = f"({{0}}.requires_grad is {tensor.requires_grad} and {HAS_NO_HOOKS})"
            if has_hooks(tensor):
                recording.guards.add(f"not ({HAS_NO_HOOKS})", "a gradient hook", tensor)
                raise NotReplayable("a parameter has a gradient hook")
            recording.guards.autograd(template, "a parameter's requires_grad or hooks", tensor)
            if tensor.requires_grad and not tensor.is_leaf:
                raise NotReplayable("it uses a tensor whose gradient goes back to an earlier computation")
            if tensor.requires_grad and tensor not in others:
                self._leaves.append(tensor)
                self.grads[tensor] = recording.external_like(tensor, self.grads.get(tensor))

    def _outputs(self, value: Tensor, stats: dict[str, Tensor]) -> Any:
        found, held = {}, set(self._parameters)
        for leaf, grad in zip(self._leaves, torch.autograd.grad(value, self._leaves, allow_unused=True), strict=True):
            if grad is not None:
                found[leaf] = self.grads[leaf].copy_(grad)
        self._assigned = [(parameter, found.get(parameter)) for parameter in self._parameters]
        self._accumulated = [pair for pair in found.items() if pair[0] not in held]
        self._names = [name for name, each in stats.items() if each.numel() == 1]
        numbers = torch.stack([stats[name].float().reshape(()) for name in self._names])
        return numbers, {name: each for name, each in stats.items() if name not in self._names}

    @torch.enable_grad()
    def run(self, arguments: tuple[Any, ...]) -> Any:
        value, stats = loss_and_stats(self.function(*as_tensors(arguments, self.device)))
        return self._outputs(
            value, {name: torch.as_tensor(each, device=self.device).detach() for name, each in stats.items()}
        )

    def finish(self, outputs: tuple[np.ndarray, Stats]) -> Stats:
        if not self._are_assigned():
            for parameter, grad in self._assigned:
                parameter.grad = grad
        for parameter, grad in self._accumulated:
            parameter.grad = grad.clone() if parameter.grad is None else parameter.grad.add_(grad)
        return dict(zip(self._names, outputs[0].tolist(), strict=False), **outputs[1])


class Step(Task):
    def record(self, recording: Recording, arguments: tuple[Any, ...], with_symbols: bool) -> Record:
        inputs = recording.take_arguments(arguments)
        if not optimizers.prepare_step(recording.guards, self.optimizer, self.device):
            raise NotReplayable(f"the optimiser {type(self.optimizer).__name__} takes its own step")
        for parameter in optimizers.guard_parameters(recording.guards, self.optimizer):
            if parameter.grad is not None:
                recording.guards.autograd("{0}.grad is {1}", "a gradient", parameter, parameter.grad)
                for tensor in (parameter, parameter.grad, *self.optimizer.state[parameter].values()):
                    recording.state.reach(tensor, "the optimiser's state")
        return recording.run(lambda: optimizers.clip_and_step(self.optimizer, *inputs), is_traced=False)

    def run(self, arguments: tuple[Any, ...]) -> Any:
        return optimizers.clip_and_step(self.optimizer, *arguments)
