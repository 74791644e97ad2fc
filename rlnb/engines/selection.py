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
        return None if engine is None else "torch" if engine.why_eager else engine.name

    def request(self, name: str, policy: BasePolicy, generator: np.random.Generator, examples: Examples) -> None:
        before, self.requested = self.requested, checks.one_of("engine", name, NAMES)
        if name in _CLASSES and (reason := self._why_not(policy, generator, examples)):
            self.requested = before
            raise cannot_serve(name, reason)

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
                self._obstacle = f"it cannot be loaded here ({type(error).__name__}: {error})"
            if self._obstacle is None:
                return engine_class(policy, generator, is_required=self.requested != "auto")
        return TorchEngine(policy, generator)

    def describe(
        self, policy: BasePolicy, generator: np.random.Generator, examples: Examples | None
    ) -> tuple[str, str]:
        """The name of the engine that would train the model as it is now, and why.

        Without `examples` it goes by the latest calls, which is safe while another thread trains.
        """
        if self.requested == "torch":
            return "torch", "as asked"
        if reason := self._why_not(policy, generator, examples):
            lead = "not captured as CUDA graphs" if self.requested == "cuda-graph" else "not fused"
            return "torch", f"{lead}, because {reason}"
        is_stock = import_module("rlnb.engines.optimizers").is_stock
        own = {type(each).__name__ for each in policy._optimizers().values() if not is_stock(each)}
        return self.current.name, "recorded once and replayed" + "".join(f"; {each} takes its own step" for each in own)

    def _why_not(self, policy: BasePolicy, generator: np.random.Generator, examples: Examples | None) -> str | None:
        if examples is None:
            return self._obstacle or self.current.why_eager
        engine = self.refresh(policy, generator)
        return self._obstacle or engine.examine(*examples())

    def warm_up(self, policy: BasePolicy, generator: np.random.Generator, examples: Examples) -> None:
        """Record and compile, or refuse an engine that was asked for, before a run has changed anything."""
        self.refresh(policy, generator)
        if self.requested == "torch" or (self._is_warm and self.requested == "auto"):
            return
        if (reason := self._why_not(policy, generator, examples)) and self.requested in _CLASSES:
            raise cannot_serve(self.requested, reason)
        try:
            self.engine(policy, generator).compile()
        except Exception as error:
            self._compile_failure = f"its kernels failed to compile ({type(error).__name__}: {error})"
            self._built_for = ()
            notice(f"The fused engine is not available, because {self._compile_failure}.")
            self.warm_up(policy, generator, examples)
        self._is_warm = True
