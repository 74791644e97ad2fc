"""Choosing the engine that trains a model, again and again, since a user may change the model at any time."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.fast.coverage import why_no_numba
from rlnb.training.graph_engine import why_not_captured


class EngineChoice:
    """
    Args:
        plain, graph: The classes of the torch engine and of the CUDA graph engine.
        fused: The fused engine's module and class, by name: importing it needs numba.
        why_not_covered: Says why the fused engine cannot serve a model, or returns None.
    """

    def __init__(
        self, plain: type, graph: type, fused: tuple[str, str] | None, why_not_covered: Callable[[Any], str | None]
    ) -> None:
        self._plain, self._graph, self._fused, self._why_not_covered = plain, graph, fused, why_not_covered
        self._compile_failure: str | None = None
        self._running = ExitStack()
        self._entered: Any = None
        self.requested = "auto"
        self.current: Any = None

    def __getstate__(self) -> dict[str, Any]:
        # An engine's arrays are views into one model's tensors, so a copy of the model builds its own.
        return vars(self) | {"current": None, "_running": ExitStack(), "_entered": None}

    def request(self, model: Any, name: str) -> None:
        checks.one_of("engine", name, ("auto", "fused", "cuda-graph", "torch"))
        if name in ("fused", "cuda-graph"):
            self._require(name, self._why_not_fused(model) if name == "fused" else why_not_captured(model))
        self.requested = name

    def describe(self, model: Any) -> tuple[str, str]:
        """The engine's name, and why it is that one."""
        if self.requested == "torch":
            return "torch", "as asked"
        if self.requested == "cuda-graph" or model.device.type == "cuda":
            if reason := why_not_captured(model):
                return "torch", f"not captured as CUDA graphs, because {reason}"
            is_asked = self.requested == "cuda-graph"
            return ("cuda-graph", "as asked") if is_asked else ("torch", "engine='cuda-graph' would also serve")
        reason = self._why_not_fused(model)
        return ("fused", "stock MLP on the CPU") if reason is None else ("torch", f"not fused, because {reason}")

    def _why_not_fused(self, model: Any) -> str | None:
        if self._fused is None:
            return f"it has no kernel for {type(model).__name__}"
        return self._why_not_covered(model) or why_no_numba() or self._compile_failure

    @staticmethod
    def _require(name: str, reason: str | None) -> None:
        if reason is not None:
            raise UsageError(f"engine={name!r} cannot serve this model, because {reason}. Use engine='auto'.")

    def prepare(self, model: Any) -> Any:
        """The class of the engine to use now, with its kernels compiled."""
        if self.requested == "torch":
            return self._plain
        if self.requested == "cuda-graph":
            self._require("cuda-graph", why_not_captured(model))
            return self._graph
        reason = self._why_not_fused(model)
        if reason is None and self._fused is not None:
            try:
                fused = getattr(importlib.import_module(self._fused[0]), self._fused[1])
                fused.compile(model)
                return fused
            except Exception as error:
                reason = self._compile_failure = f"its kernels failed to compile ({type(error).__name__}: {error})"
                notice(f"The fused engine is not available, because {reason}.")
        if self.requested == "fused":
            self._require("fused", reason)
        return self._plain

    def bind(self, model: Any) -> Any:
        """The engine for the model as it is now. Its `running` context holds until `release`."""
        engine_class = self.prepare(model)
        if self.current.__class__ != engine_class or not self.current.fits(model):
            self.release()
            self.current = engine_class(model)
        if self._entered is not self.current:
            self._entered = self.current
            self._running.enter_context(self.current.running())
        return self.current

    def release(self) -> None:
        self._entered = None
        self._running.close()
