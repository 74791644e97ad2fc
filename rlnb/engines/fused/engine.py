"""The fused engine: a record becomes a table of instructions, which one compiled call runs."""

from functools import cache
from importlib import import_module

import torch

from rlnb.engines.fused.decompositions import decompose
from rlnb.engines.fused.operators import SUBSTITUTES
from rlnb.engines.fused.watching import Watch
from rlnb.engines.recording.guards import Guards
from rlnb.engines.recording.record import Record
from rlnb.engines.replaying import Program, ReplayingEngine
from rlnb.interrupts import shielded


@cache
def _why_no_numba() -> str | None:
    try:
        # A half-imported numba cannot be imported again.
        if shielded(lambda: import_module("numba")).config.DISABLE_JIT:
            return "NUMBA_DISABLE_JIT is set"
        shielded(lambda: import_module("rlnb.engines.fused.program"))
    except Exception as error:
        return f"numba does not work here ({type(error).__name__}: {error})"
    return None


class FusedEngine(ReplayingEngine):
    """numba is imported only once there is something to replay, since a model with convolutions never needs it."""

    name = "fused"
    decompose = staticmethod(decompose)
    substitutes = SUBSTITUTES

    @staticmethod
    def why_unavailable(device: torch.device) -> str | None:
        return None if device.type == "cpu" else f"the policy is on {device}, where engine='cuda-graph' may serve"

    def _why_cannot_build(self) -> str | None:
        return _why_no_numba()

    def compile(self) -> None:
        if self._has_records():
            import_module("rlnb.engines.fused.kernels.interpreter").compiled()

    def _build(self, record: Record) -> Program:
        return import_module("rlnb.engines.fused.program").build_program(record)

    def _guard_source(self, guards: Guards, is_replayed: bool) -> str:
        return Watch(guards).source() if is_replayed else super()._guard_source(guards, is_replayed)
