"""Which engine trains a model."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch

from rlnb import checks
from rlnb.engines.eager import TorchEngine
from rlnb.engines.protocol import Engine, LossCall, cannot_serve
from rlnb.errors import notice
from rlnb.nets.base_policy import BasePolicy
from rlnb.spaces import Obs

NAMES = ("auto", "fused", "cuda-graph", "torch")
_CLASSES = {
    "fused": ("rlnb.engines.fused.engine", "FusedEngine"),
    "cuda-graph": ("rlnb.engines.cuda.engine", "CudaEngine"),
}
# Gives arguments like those of a run's calls: observations, and a call for each loss.
Examples = Callable[[], tuple[Obs, Sequence[LossCall]]]


class EngineChoice:
    """The user's request, and the engine that serves it for the present policy."""

    # Set by `engine`, which the training loop calls before each round.
    current: Engine

    def __init__(self) -> None:
        self.requested = "auto"
        self._built_for: tuple[Any, ...] = ()
        # Why the current engine is eager torch, where that is not up to the code that it runs.
        self._obstacle: str | None = None
        self._compile_failure: str | None = None
        self._is_warm = False
        self._device: torch.device | None = None

    def __getstate__(self) -> dict[str, Any]:
        # An engine holds the addresses of one model's tensors, so a copy of the model builds its own.
        return vars(EngineChoice()) | {"requested": self.requested}

    @property
    def name_in_use(self) -> str | None:
        """The engine that served the latest calls. Unlike `describe`, any thread may ask."""
        engine = vars(self).get("current")
        return None if engine is None else engine.name if engine.is_replaying else "torch"

    def request(self, name: str, policy: BasePolicy, generator: np.random.Generator, examples: Examples) -> None:
        before, self.requested = self.requested, checks.one_of("engine", name, NAMES)
        if name in _CLASSES and (reason := self.describe(policy, generator, examples))[0] != name:
            self.requested = before
            raise cannot_serve(name, reason[1].partition("because ")[2])

    def engine(self, policy: BasePolicy, generator: np.random.Generator) -> Engine:
        if self._built_for != (self.requested, policy, generator):
            self.current, self._is_warm, self._device = self._build(policy, generator), False, policy.device
            self._built_for = self.requested, policy, generator
        return self.current

    def refresh(self, policy: BasePolicy, generator: np.random.Generator) -> Engine:
        """Like `engine`, and notice a move to another device or a change of layers."""
        if policy.device != self._device:
            self._built_for = ()
        (engine := self.engine(policy, generator)).refresh()
        return engine

    def _build(self, policy: BasePolicy, generator: np.random.Generator) -> Engine:
        self._obstacle = None
        if self.requested != "torch":
            module, class_name = _CLASSES["fused" if self.requested == "auto" else self.requested]
            try:
                engine_class = getattr(import_module(module), class_name)
                self._obstacle = engine_class.why_unavailable(policy.device) or self._compile_failure
            except Exception as error:
                self._obstacle = f"it does not work with this version of torch ({type(error).__name__}: {error})"
            if self._obstacle is None:
                return engine_class(policy, generator, is_required=self.requested != "auto")
        return TorchEngine(policy, generator)

    def describe(self, policy: BasePolicy, generator: np.random.Generator, examples: Examples) -> tuple[str, str]:
        """The name of the engine that would train the model as it is now, and why."""
        if self.requested == "torch":
            return "torch", "as asked"
        engine = self.refresh(policy, generator)
        if reason := self._obstacle or engine.examine(*examples()):
            lead = "not captured as CUDA graphs" if self.requested == "cuda-graph" else "not fused"
            return "torch", f"{lead}, because {reason}"
        return engine.name, "the torch code is recorded once and replayed"

    def warm_up(self, policy: BasePolicy, generator: np.random.Generator, examples: Examples) -> None:
        """Record and compile before a run has changed anything, so that an interrupt here needs no safe point."""
        self.refresh(policy, generator)
        if self._is_warm and self.requested == "auto":
            return
        name, reason = self.describe(policy, generator, examples)
        if self.requested in _CLASSES and name != self.requested:
            raise cannot_serve(self.requested, reason.partition("because ")[2])
        try:
            self.engine(policy, generator).compile()
        except Exception as error:
            self._compile_failure = f"its kernels failed to compile ({type(error).__name__}: {error})"
            self._built_for = ()
            notice(f"The fused engine is not available, because {self._compile_failure}.")
            self.warm_up(policy, generator, examples)
        self._is_warm = True
