"""The CUDA graph engine: a record's operations, captured once as graphs and replayed. It has not run on a GPU yet."""

import gc
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlnb.engines.recording.operations import CHECK, Constant, Operation, Unsupported
from rlnb.engines.recording.record import Record, rehearsal
from rlnb.engines.replaying import FAILED, Program, ReplayingEngine
from rlnb.engines.torch_internals import OpOverload, override_stale_capture_stream, storage_id
from rlnb.engines.trees import map_tree, tensors_in

DEVICE_TYPE = "cuda"
# torch and cuDNN set things up in an operation's first calls, which a capture does not allow.
WARM_UP_CALLS = 3
_one_capture = threading.Lock()


def _keep(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A graph can hold any operation that stays on the GPU."""
    devices = [*(each.device for each in tensors_in([args, kwargs]) if each.ndim), kwargs.get("device")]
    if any(device is not None and device.type != DEVICE_TYPE for device in devices):
        raise Unsupported(" outside the GPU")
    return NotImplemented


class CudaEngine(ReplayingEngine):
    name = "cuda-graph"
    decompose = staticmethod(_keep)

    @staticmethod
    def why_unavailable(device: torch.device) -> str | None:
        return None if device.type == DEVICE_TYPE else f"the policy is on {device}, not on a CUDA GPU"

    def _recording_threads(self) -> Any:
        return nullcontext()

    def _build(self, record: Record) -> Program:
        return _Graphs(record, self._device)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A capture is spoilt by another one, by the collection of an old graph, and by autograd's default stream."""
    with _one_capture, ExitStack() as undo:
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        undo.callback(override_stale_capture_stream, override_stale_capture_stream(True))
        yield


def _segments(record: Record) -> list[list[Operation | Constant]]:
    """One list for each graph. The host reads the checks between them, before anything outside is written."""
    segments: list[list[Operation | Constant]] = [[]]
    outside, is_unchecked = set(map(storage_id, record.written)), False
    for each in record.operations:
        if isinstance(each, Operation):
            if is_unchecked and outside.intersection(map(storage_id, each.written())):
                segments.append([])
                is_unchecked = False
            is_unchecked |= each.name == CHECK
        segments[-1].append(each)
    return segments


class _Graphs:
    def __init__(self, record: Record, device: torch.device) -> None:
        self._record, self._graphs = record, []
        # By the id of a recorded storage, the tensor that holds its values in this run of the operations.
        self._homes: dict[int, Tensor] = {}
        segments, stream = _segments(record), torch.cuda.Stream(device)
        with torch.cuda.device(device), torch.no_grad(), rehearsal(record.written):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for segment in segments * WARM_UP_CALLS:
                    self._run(segment)
            torch.cuda.current_stream().wait_stream(stream)
            for segment in segments:
                graph = torch.cuda.CUDAGraph()
                # "thread_local", since a widget's thread may use the GPU meanwhile.
                with _undisturbed(), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    passed = self._run(segment)
                self._graphs.append((graph, passed))
        self._outputs = map_tree(self._present, record.outputs)

    def _present(self, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor) or (home := self._homes.get(storage_id(leaf))) is None:
            return leaf
        return home.as_strided(leaf.shape, leaf.stride(), leaf.storage_offset())

    def _run(self, segment: list[Operation | Constant]) -> Tensor | None:
        """Returns whether all its checks passed, or None if it has none."""
        checks = []
        for each in segment:
            if isinstance(each, Constant):
                self._homes[storage_id(each.tensor)] = each.values.clone()
                continue
            args, kwargs = map_tree(self._present, (each.args, each.kwargs))
            if each.name == CHECK:
                checks.append(args[0].all())
                continue
            result, written = each.operator(*args, **kwargs), set(map(storage_id, each.written()))
            for recorded, new in zip(tensors_in(each.result), tensors_in(result), strict=True):
                if storage_id(recorded) not in written:
                    self._homes[storage_id(recorded)] = new
        return torch.stack(checks).all() if checks else None

    def __call__(self, values: tuple[Any, ...], generator: np.random.Generator) -> Any:
        for tensor, value in zip(self._record.inputs, values, strict=True):
            tensor.copy_(torch.as_tensor(value))
        for method, tensor in self._record.draws:
            tensor.copy_(torch.as_tensor(getattr(generator, method)(tensor.shape, np.float32)))
        for graph, passed in self._graphs:
            graph.replay()
            if passed is not None and not passed:
                return FAILED
        return map_tree(lambda x: x.to("cpu", copy=True).numpy() if isinstance(x, Tensor) else x, self._outputs)
