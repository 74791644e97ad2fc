"""A dry run of a function, which leaves no trace but its record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlnb.engines.recording.functions import FunctionWatcher, Substitutes
from rlnb.engines.recording.guards import Guards
from rlnb.engines.recording.operations import Constant, Decompose, Operation, OperationRecorder
from rlnb.engines.recording.refusal import NotReplayable
from rlnb.engines.recording.state import ReachedState
from rlnb.engines.recording.symbols import Numbers, Unread
from rlnb.engines.recording.tracer import Tracer, untraceable
from rlnb.engines.torch_internals import storage_id
from rlnb.engines.trees import map_tree, tensors_in
from rlnb.nets.distributions import sampling_with
from rlnb.seeding import seeded_torch


@dataclass
class Record:
    operations: list[Operation | Constant]
    # Filled before each replay: the arrays and numbers among the arguments, then the model's numbers.
    inputs: list[Tensor]
    # Filled before each replay by the `np.random.Generator` method of that name.
    draws: list[tuple[str, Tensor]]
    # The storages that live outside the record, such as weights, and those of them that it writes.
    externals: list[Tensor]
    written: list[Tensor]
    # Of the written ones, those that the function itself holds, such as batch norm's statistics.
    updated: list[Tensor]
    outputs: Any


@contextmanager
def rehearsal(written: Sequence[Tensor] = ()) -> Iterator[np.random.Generator]:
    """Draw from scratch generators, the same numbers every time, and afterwards put these tensors back."""
    before = [tensor.clone() for tensor in written]
    on_gpus = {tensor.device for tensor in written if tensor.is_cuda}
    try:
        with seeded_torch(0), torch.random.fork_rng(devices=on_gpus):
            yield np.random.default_rng(0)
    finally:
        for tensor, values in zip(written, before, strict=True):
            tensor.data.copy_(values)


class _Draws:
    """Stands in for a model's generator, and makes each draw an input of the record."""

    def __init__(self, generator: np.random.Generator, recorder: OperationRecorder, device: torch.device) -> None:
        self._generator, self._recorder, self._device = generator, recorder, device
        self.made: list[tuple[str, Tensor]] = []

    def _draw(self, method: str, shape: tuple[int, ...], dtype: type) -> Tensor:
        tensor = torch.tensor(getattr(self._generator, method)(shape, dtype), device=self._device)
        self._recorder.add_input(tensor)
        self.made.append((method, tensor))
        return tensor

    def random(self, shape: tuple[int, ...], dtype: type) -> Tensor:
        return self._draw("random", shape, dtype)

    def standard_normal(self, shape: tuple[int, ...], dtype: type) -> Tensor:
        return self._draw("standard_normal", shape, dtype)


class _HostArray:
    """Stands in for an array that is not to become a tensor. Using it raises, so the function then runs eagerly."""


class Recording:
    """One attempt. Whether or not it succeeds, `guards` and `admission` say when its outcome still applies."""

    def __init__(self, device: torch.device, decompose: Decompose, substitutes: Substitutes) -> None:
        self.device, self.guards, self._substitutes = device, Guards(), substitutes
        self.numbers = Numbers(self.guards, device)
        self.state = ReachedState(self.guards, self.numbers)
        self._tracer = Tracer(self.state)
        self._recorder = OperationRecorder(self._tracer, self.state.tensors, decompose)
        self.numbers.on_input = self._recorder.add_input
        self._parameters: list[str] = []
        self._argument_lines: list[str] = []
        self._arguments: dict[str, Tensor] = {}

    def with_symbols(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A method of a model, bound to a stand-in whose numbers are inputs of the record."""
        if not isinstance(function, MethodType) or isinstance(function.__self__, nn.Module | type):
            return function
        if hasattr(type(function.__self__), "__del__"):  # Freeing the stand-in would close the model's own files.
            return function
        return MethodType(function.__func__, self.numbers.stand_in(function.__self__))

    def take_arguments(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Private copies of the arguments, as tensors."""
        self._parameters, has_tensors = [f"argument_{i}" for i in range(len(arguments))], bool(tensors_in(arguments))
        copies = tuple(self._take(*pair, has_tensors) for pair in zip(self._parameters, arguments, strict=True))
        self.state.protect(copies)
        return copies

    def _take(self, variable: str, value: Any, has_tensors: bool) -> Any:
        name, lines = self.guards.name, self._argument_lines
        if type(value) is not np.ndarray:  # Nothing else has an array's dtype and shape, or it could be used as one.
            lines.append(f"if type({variable}) is not {name(type(value))}: return None")
        if isinstance(value, tuple | list | dict):
            variables = [f"{variable}_{index}" for index in range(len(value))]
            if isinstance(value, dict):
                lines.append(f"if list({variable}) != {name(list(value))}: return None")
            lines.append(f"[{', '.join(variables)}] = {variable}{'.values()' * isinstance(value, dict)}")
            values = value.values() if isinstance(value, dict) else value
            parts = [self._take(*pair, has_tensors) for pair in zip(variables, values, strict=True)]
            if isinstance(value, dict):
                return dict(zip(value, parts, strict=True))
            return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
        if isinstance(value, np.ndarray) and has_tensors:
            return _HostArray()
        if isinstance(value, np.ndarray | Tensor):
            shape, dtype = tuple(value.shape), name(value.dtype)
            lines.append(f"if {variable}.shape != {shape} or {variable}.dtype != {dtype}: return None")
            if isinstance(value, Tensor):
                lines.append(f"if {variable}.requires_grad is not {value.requires_grad}: return None")
                if value.requires_grad:
                    raise NotReplayable("its batch has gradients of its own")
                lines += [f"{variable} = {variable}.numpy()"] * (self.device.type == "cpu")
            source = value if isinstance(value, Tensor) else torch.from_numpy(value.copy())
            tensor = source.to(self.device, copy=True, memory_format=torch.contiguous_format)
        elif isinstance(value, float):
            tensor = torch.tensor(value, dtype=torch.float32, device=self.device)
        else:
            lines += [f"if {variable} != {name(value)}: return None"] * (value is not None)
            if not isinstance(value, str | int | None):
                raise NotReplayable(f"its batch holds a {type(value).__name__}")
            return value
        self._arguments[variable] = tensor
        self._recorder.add_input(tensor)
        return tensor

    def run(self, function: Callable[[], Any], is_traced: bool = True) -> Record:
        """Raises NotReplayable, or whatever the function raises. Either way everything is as it was."""
        recorder = self._recorder
        self._tracer.paused = not is_traced
        try:
            with rehearsal() as generator:
                draws = _Draws(generator, recorder, self.device)
                with sampling_with(draws), recorder, self._tracer.active():  # type: ignore[arg-type]
                    outputs = function()
            map_tree(lambda leaf: leaf.refuse() if type(leaf) is Unread else None, outputs)
            recorder.use(tensors_in(outputs))
        finally:
            for tensor, values in recorder.overwritten.values():
                tensor.data.copy_(values)
            changed = self.state.undo_changes()
        if changed is not None:
            raise changed
        if is_traced and not self._tracer.saw_bytecode:
            raise untraceable()
        reached = set(map(storage_id, self.state.tensors.values()))
        return Record(
            recorder.operations,
            inputs=[*self._arguments.values(), *self.numbers.inputs.values()],
            draws=draws.made,
            externals=list(recorder.externals.values()),
            written=[tensor for tensor, _ in recorder.overwritten.values()],
            updated=[tensor for storage, (tensor, _) in recorder.overwritten.items() if storage in reached],
            outputs=map_tree(lambda leaf: leaf.detach() if isinstance(leaf, Tensor) else leaf, outputs),
        )

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Call the user's code, from inside `run`."""
        self._tracer.paused = True
        if torch.is_grad_enabled():
            self.guards.add(f"{{0}}() is {torch.is_anomaly_enabled()}", "anomaly detection", torch.is_anomaly_enabled)
            if torch.is_anomaly_enabled():
                raise NotReplayable("autograd's anomaly detection is on")
        self.state.reach(function, "the function")
        self._tracer.paused = False
        with FunctionWatcher(self.state, self.numbers, self._substitutes):
            return function(*arguments)

    def external_like(self, tensor: Tensor, existing: Tensor | None) -> Tensor:
        """Memory that outlives the record, laid out like `tensor`: the existing one if that fits."""
        if existing is None or any(getattr(existing, name) != getattr(tensor, name) for name in ("shape", "dtype")):
            existing = torch.zeros_like(tensor)
        self._recorder.add_external(existing)
        self.guards.memory(existing, "a gradient")
        return existing

    def admission(self, conditions: str) -> Callable[..., tuple[Any, ...] | None]:
        """A function from a call's arguments to the values of the record's inputs, or None if it does not apply."""
        values = "".join(f"{variable}, " for variable in (*self._arguments, *self.numbers.inputs))
        lines = [*self._argument_lines, f"if not ({conditions}): return None", *self.numbers.lines]
        return self.guards.define(", ".join(self._parameters), [*lines, f"return ({values})"], failure="None")
