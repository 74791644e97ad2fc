"""CUDA graphs imitated on the CPU, for the rules that they impose.

A capture notes torch's operations and leaves no effect. A replay runs them again on the same tensors, with the same
Python numbers and no other Python. Reading a tensor back, or making one from host data, fails during a capture.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlnb.engines.cuda import engine

HOST_OPERATIONS = {"_local_scalar_dense", "lift_fresh", "nonzero", "is_nonzero", "equal"}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


class Graph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        assert name not in HOST_OPERATIONS, f"{name} cannot be captured"
        if operation._schema.is_mutable:
            self.overwritten += [(tensor, tensor.clone()) for tensor in tensors((args, kwargs))]
        results = operation(*args, **kwargs)
        if not operation.is_view and name != "_unsafe_view":
            self.operations.append((operation, args, kwargs, results))
        return results

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        for operation, args, kwargs, results in self.operations:
            for kept, new in zip(tensors(results), tensors(operation(*args, **kwargs)), strict=True):
                if new is not kept:
                    kept.data.copy_(new)


@contextmanager
def capture(graph, **_):
    with graph:
        yield
    for tensor, before in reversed(graph.overwritten):
        if 0 not in tensor.stride() or tensor.numel() == 1:
            tensor.data.copy_(before)


def imitate(monkeypatch):
    stream = SimpleNamespace(wait_stream=lambda _: None)
    stand_ins = {"CUDAGraph": Graph, "graph": capture, "stream": nullcontext, "device": nullcontext}
    for name, stand_in in (stand_ins | dict.fromkeys(["Stream", "current_stream"], lambda *_: stream)).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(engine, "DEVICE_TYPE", "cpu")
