"""What the fused and CUDA graph engines share: finding the record that fits a call, or making one.

A call that no record can serve runs in eager torch, which is this class's base.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from rlnb.engines.eager import TorchEngine, is_random_layer
from rlnb.engines.optimizers import copied_gradients
from rlnb.engines.protocol import Loss, LossCall, Stats, cannot_serve
from rlnb.engines.recording.functions import Substitutes
from rlnb.engines.recording.guards import Guards
from rlnb.engines.recording.record import Record, Recording, rehearsal
from rlnb.engines.recording.refusal import NotReplayable
from rlnb.engines.tasks import Evaluation, Gradient, Step, Task
from rlnb.engines.torch_internals import OpOverload
from rlnb.engines.trees import as_arrays, leaves_of
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.distributions import sampling_with
from rlnb.nets.threads import OneThread
from rlnb.spaces import Obs

# Takes the values of a record's inputs, and a generator. Returns its outputs as arrays, or FAILED if a check failed.
Program = Callable[[tuple[Any, ...], np.random.Generator], Any]
FAILED: Any = object()
MOST_VARIANTS = 6
# Recording takes about as long as this many eager calls, so a site earns one more recording for as many replays.
REPLAYS_PER_RECORDING = 50
# Rounding can flip an argmax, so one disagreement with eager torch proves nothing.
MOST_DISAGREEMENTS = 3
CHECK_FAILED = "one of its values is invalid, or is an integer too large for float32 (2**24)"


@dataclass
class Variant:
    """The outcome of one recording. It applies to a call if `admit` gives values for its arguments."""

    admit: Callable[..., tuple[Any, ...] | None]
    guards: Guards
    # The function, and how many arguments it was given.
    key: tuple[Any, int]
    task: Task
    fixed_numbers: set[str]
    numbers_read: set[str]
    record: Record | None
    refusal: str | None
    program: Any = None
    disagreements: int = 0


@dataclass
class Site:
    """One use of the engine, such as acting or the critic's loss."""

    variants: list[Variant] = field(default_factory=list)
    recordings: int = 0
    replays: int = 0
    misses: int = 0
    reads_mode: bool = False
    # Why the latest call was not replayed, or else the variant that served it.
    why_eager: str | None = None
    latest: Any = None
    # The arguments of a real call, and why the latest one had no variant.
    example: tuple[Any, ...] | None = None
    setback: str | None = None


class ReplayingEngine(TorchEngine):
    """A subclass says which operations it runs, and turns a record into a program.

    Args:
        is_required: The user asked for this engine, so code that it cannot replay is an error.
    """

    substitutes: Substitutes = MappingProxyType({})

    @staticmethod
    def decompose(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """See `Decompose` in recording/operations.py."""
        raise NotImplementedError

    def __init__(self, policy: BasePolicy, generator: np.random.Generator, is_required: bool) -> None:
        super().__init__(policy, generator)
        self._is_required = is_required
        self._acting, self._act = Site(), policy._act
        self._evaluations: dict[Callable[..., Any], Site] = {}
        self._gradients: dict[Optimizer, Site] = {}
        self._steps: dict[Optimizer, Site] = {}
        # Each parameter's gradient stays in one place, whichever record writes it.
        self._grads: dict[Tensor, Tensor] = {}

    def _build(self, record: Record) -> Program:
        raise NotImplementedError

    def _why_cannot_build(self) -> str | None:
        return None

    def _has_records(self) -> bool:
        sites = [self._acting, *self._gradients.values()]
        return any(variant.refusal is None for site in sites for variant in site.variants)

    def _guard_source(self, guards: Guards, is_replayed: bool) -> str:
        """An expression that is true while the guards hold."""
        return f"{guards.name(guards.hold)}()"

    def _as_function(self, guards: Guards) -> Callable[[], bool]:
        if self._why_cannot_build():
            return guards.hold
        return guards.define("", [f"return {self._guard_source(guards, is_replayed=True)}"], failure="False")

    @property
    def why_eager(self) -> str | None:
        return next(
            (site.why_eager for site in [*self._gradients.copy().values(), self._acting] if site.why_eager), None
        )

    def act(self, obs: Obs) -> Any:
        # This is `_replay` for the variant that served last, in a third of the bytecodes. It runs at every env step.
        site = self._acting
        if (variant := site.latest) is not None and (values := variant.admit(obs)) is not None:
            if (outputs := variant.program(values, self._generator)) is not FAILED:
                site.replays += 1
                return outputs
            return super()._evaluate(self._act, (obs,))
        if self._policy.training:
            self._policy.set_training_mode(False)
        return self._replay(site, Evaluation, self._act, (obs,))

    def _evaluate(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        site = self._evaluations.get(function) or self._evaluations.setdefault(function, Site())
        return self._replay(site, Evaluation, function, arguments)

    def _gradient(self, loss: Loss, optimizer: Optimizer, arguments: tuple[Any, ...]) -> Stats:
        site = self._gradients.get(optimizer) or self._gradients.setdefault(optimizer, Site())
        # Switching modes visits every module, and is left out where nothing could tell.
        if site.reads_mode and not self._policy.training:
            self._policy.set_training_mode(True)
        return self._replay(site, Gradient, loss, arguments, optimizer)

    def step(self, optimizer: Optimizer, max_norm: float) -> bool:
        if (gradient := self._gradients.get(optimizer)) is None or gradient.why_eager:
            return super().step(optimizer, max_norm)  # Autograd puts each gradient in a new place.
        site = self._steps.get(optimizer) or self._steps.setdefault(optimizer, Site())
        rates = [float(group["lr"]) for group in optimizer.param_groups]
        return self._replay(site, Step, None, (float(max_norm), *rates), optimizer)

    def _replay(
        self, site: Site, kind: type[Task], function: Any, arguments: tuple[Any, ...], optimizer: Any = None
    ) -> Any:
        for variant in site.variants:
            if variant.key == (function, len(arguments)) and (values := variant.admit(*arguments)) is not None:
                break
        else:
            variant, values = self._on_miss(site, kind, function, arguments, optimizer)
        is_ready = variant is not None and (variant.program or self._prepare(site, variant, arguments, values))
        if is_ready and (outputs := variant.program(values, self._generator)) is not FAILED:
            site.latest, site.why_eager, site.replays = variant, None, site.replays + 1
            return variant.task.finish(outputs)
        site.setback = CHECK_FAILED if is_ready else site.setback
        site.latest, site.why_eager = None, (variant and variant.refusal) or site.setback or "a check failed"
        if kind is Step:
            with copied_gradients(optimizer):
                return super().step(optimizer, arguments[0])
        if self._is_required and variant is not None and variant.refusal is not None:
            raise cannot_serve(self.name, variant.refusal)
        if kind is Gradient:
            return super()._gradient(function, optimizer, arguments)
        return super()._evaluate(function, arguments)

    def _on_miss(
        self, site: Site, kind: type[Task], function: Any, arguments: tuple[Any, ...], optimizer: Any
    ) -> tuple[Any, Any]:
        if not site.variants and self._acting.variants and not self._has_records():
            # The policy is eager anyway, and a target's update alone is not worth loading the kernels for.
            site.setback = self._acting.variants[0].refusal
            return None, None
        site.misses, site.example = site.misses + 1, arguments
        if site.recordings >= MOST_VARIANTS + site.replays // REPLAYS_PER_RECORDING + site.misses.bit_length() // 2:
            site.setback = site.setback or _why_always_missing(site)
            return None, None
        if kind is Gradient and not self._policy.training:
            self._policy.set_training_mode(True)
        site.recordings += 1
        variant = self._record(site, kind, function, arguments, optimizer)
        values = None if variant is None else variant.admit(*arguments)
        return (None, None) if values is None else (variant, values)

    def _record(
        self, site: Site, kind: type[Task], function: Any, arguments: tuple[Any, ...], optimizer: Any
    ) -> Variant | None:
        """None where the outcome says nothing about the next call."""
        for with_symbols in (True, False):
            recording, record, refusal = Recording(self._device, self.decompose, self.substitutes), None, None
            if site is self._acting:
                recording.guards.item(vars(self._policy), "training", "the policy's mode")
            task = kind(function, optimizer, self._device, self._grads, self._trained_by_others, self._as_function)
            try:
                with self._recording_threads(), torch.autograd.set_multithreading_enabled(False):
                    record = task.record(recording, arguments, with_symbols)
            except NotReplayable as error:
                if not error.lasting:
                    site.setback = None
                    return None
                refusal = error.reason
            except Exception as error:
                # If the code itself is at fault, the eager call will say so. But a symbol may also be the cause.
                site.setback = f"recording it raised {type(error).__name__}: {error}"
                if recording.numbers.lines:
                    continue
                return None
            site.reads_mode |= "training" in recording.state.names_read or _mode_matters(self._policy)
            if refusal is None and (refusal := self._why_cannot_build()):
                record = None
            admit = recording.admission(self._guard_source(recording.guards, is_replayed=refusal is None))
            numbers, key = recording.numbers, (function, len(arguments))
            variant = Variant(admit, recording.guards, key, task, numbers.fixed, numbers.names_read, record, refusal)
            site.variants[:], site.setback = [variant, *site.variants[: MOST_VARIANTS - 1]], None
            return variant
        return None

    def _recording_threads(self) -> Any:
        return OneThread()

    def _prepare(self, site: Site, variant: Variant, arguments: tuple[Any, ...], values: Any) -> bool:
        """Build the variant's program, and accept it once it has agreed with eager torch on a real call."""
        if variant.record is None:
            return False
        site.example, written = arguments, variant.record.written
        try:
            program = self._build(variant.record)
        except (NotReplayable, Exception) as error:  # Eager torch can still train whatever cannot be built.
            variant.record, variant.refusal = None, f"its record could not be built ({type(error).__name__}: {error})"
            return False
        with rehearsal(written) as generator:
            outputs = program(values, generator)
            replayed = [outputs, [tensor.numpy(force=True).copy() for tensor in written]]
        if outputs is FAILED:
            variant.disagreements += 1
            if variant.disagreements >= MOST_DISAGREEMENTS:  # Or every call would build the program again.
                variant.record, variant.refusal = None, CHECK_FAILED
            return False
        with rehearsal(written) as generator, sampling_with(generator), self._recording_threads():
            expected = [as_arrays(variant.task.run(arguments)), [tensor.numpy(force=True).copy() for tensor in written]]
        if _agree(replayed, expected):
            variant.program, variant.record = program, None
        elif (disagreements := variant.disagreements + 1) < MOST_DISAGREEMENTS:
            variant.disagreements = disagreements
        else:
            variant.record, variant.refusal = None, "its replay did not give the numbers that eager torch gives"
        return variant.program is not None

    def examine(self, obs: Obs, losses: Sequence[LossCall]) -> str | None:
        reasons = []
        with _in_mode(self._policy, True):
            for loss, optimizer, arguments in losses:
                site = self._gradients.setdefault(optimizer, Site())
                reasons.append(self._examine(site, Gradient, loss, arguments, optimizer))
        with _in_mode(self._policy, False):
            reasons.append(self._examine(self._acting, Evaluation, self._act, (obs,), None))
            for function, site in self._evaluations.items():
                if site.example is not None:
                    reasons.append(self._examine(site, Evaluation, function, site.example, None))
        return next(filter(None, reasons), None)

    def _examine(
        self, site: Site, kind: type[Task], function: Any, arguments: tuple[Any, ...], optimizer: Any
    ) -> str | None:
        if site.why_eager and site.setback is not None:
            return site.setback
        arguments = site.example or arguments
        fitting = (
            each
            for each in site.variants
            if each.key == (function, len(arguments)) and each.admit(*arguments) is not None
        )
        variant = next(fitting, None) or self._record(site, kind, function, arguments, optimizer)
        if variant is None and site.example is None:
            site.setback = None  # The made-up arguments may be at fault.
        return site.setback if variant is None else variant.refusal


def _why_always_missing(site: Site) -> str:
    latest = site.variants[0] if site.variants else None
    if latest is None or latest.refusal is not None:
        return (latest and latest.refusal) or "its checks keep failing"
    subject = latest.guards.first_broken() or " or ".join(sorted(latest.fixed_numbers)) or "the shape of its input"
    return f"it depends on {subject}, which changes too often to be recorded again each time"


def _mode_matters(policy: BasePolicy) -> bool:
    """Even to a loss that does not read it: a subclass's update may run other layers, or switch modes its own way."""
    if any(is_random_layer(module) or hasattr(module, "running_mean") for module in policy.modules()):
        return True
    methods = (getattr(module, name, None) for module in policy.modules() for name in ("train", "set_training_mode"))
    return any(each and not str(getattr(each, "__module__", "")).startswith(("torch.", "rlnb.")) for each in methods)


@contextmanager
def _in_mode(policy: BasePolicy, training: bool) -> Iterator[None]:
    before = [(module, module.training) for module in policy.modules()]
    try:
        if policy.training != training:
            policy.set_training_mode(training)
        yield
    finally:
        for module, was_training in before:
            vars(module)["training"] = was_training


def _agree(replayed: Any, expected: Any) -> bool:
    """Loosely: this is to catch a wrong operation or a frozen value, and must not mistake rounding for one."""
    ours, theirs = leaves_of(replayed), leaves_of(expected)
    if [np.shape(each) for each in ours] != [np.shape(each) for each in theirs]:
        return False
    pairs = [(np.asarray(a, float), np.asarray(b, float)) for a, b in zip(ours, theirs, strict=True) if b is not None]
    sizes = [float(np.abs(b[np.isfinite(b)]).max(initial=0.0)) for _, b in pairs]
    floor = 1e-4 * max(1.0, math.sqrt(max(sizes, default=0.0)))
    return all(
        np.allclose(a, b, rtol=0, atol=0.02 * size + floor, equal_nan=True)
        for (a, b), size in zip(pairs, sizes, strict=True)
    )
