"""Choosing the engine that trains a model, again and again, since a user may change the model at any time."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.fast.coverage import why_no_numba


class EngineChoice:
    """
    Args:
        plain: The torch engine's class.
        fused: The fused engine's module and class, by name: importing it needs numba.
        why_not_covered: Says why the fused engine cannot serve a model, or returns None.
    """

    def __init__(
        self, plain: type, fused: tuple[str, str] | None, why_not_covered: Callable[[Any], str | None]
    ) -> None:
        self._plain, self._fused, self._why_not_covered = plain, fused, why_not_covered
        self._compile_failure: str | None = None
        self._limits = ExitStack()
        self._limited = False
        self.requested = "auto"
        self.current: Any = None

    def __getstate__(self) -> dict[str, Any]:
        # An engine's arrays are views into one model's tensors, so a copy of the model builds its own.
        return vars(self) | {"current": None, "_limits": ExitStack(), "_limited": False}

    def request(self, model: Any, name: str) -> None:
        if name == "cuda-graph":
            raise UsageError("engine='cuda-graph' is not in this version. On a GPU, engine='auto' trains with torch.")
        if checks.one_of("engine", name, ("auto", "fused", "torch")) == "fused":
            self._require_fused(self._why_not_fused(model))
        self.requested = name

    def describe(self, model: Any) -> tuple[str, str]:
        """The engine's name, and why it is that one."""
        if self.requested == "torch":
            return "torch", "as asked"
        reason = self._why_not_fused(model)
        return ("fused", "stock MLP on the CPU") if reason is None else ("torch", f"not fused, because {reason}")

    def _why_not_fused(self, model: Any) -> str | None:
        if self._fused is None:
            return f"it has no kernel for {type(model).__name__}"
        return self._why_not_covered(model) or why_no_numba() or self._compile_failure

    @staticmethod
    def _require_fused(reason: str | None) -> None:
        if reason is not None:
            raise UsageError(f"engine='fused' cannot serve this model, because {reason}. Use engine='auto'.")

    def prepare(self, model: Any) -> Any:
        """The class of the engine to use now, with its kernels compiled."""
        if self.requested == "torch":
            return self._plain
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
            self._require_fused(reason)
        return self._plain

    def bind(self, model: Any) -> Any:
        """The engine for the model as it is now. Its thread limits hold until `release`."""
        engine_class = self.prepare(model)
        if self.current.__class__ != engine_class or not self.current.fits(model):
            self.current = engine_class(model)
        if engine_class is not self._plain and not self._limited:
            self._limited = True
            self._limits.enter_context(self.current.threads())
        return self.current

    def release(self) -> None:
        self._limited = False
        self._limits.close()
