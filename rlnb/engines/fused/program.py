"""A record, ready to run: its memory, its table of instructions, and the function that Python calls."""

import math
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlnb.engines.fused import helper_thread, passes, sharing
from rlnb.engines.fused.instructions import Buffer, Instruction, Side, Step, TorchCall, View
from rlnb.engines.fused.kernels import encoding
from rlnb.engines.fused.kernels.encoding import TILE_ROWS
from rlnb.engines.fused.kernels.interpreter import LENGTH, compiled
from rlnb.engines.fused.kernels.simd import CPU_FEATURES, LANES
from rlnb.engines.fused.lowering import Lowering
from rlnb.engines.recording.operations import Operation
from rlnb.engines.recording.record import Record
from rlnb.engines.replaying import FAILED, Program
from rlnb.engines.trees import map_tree, tensors_in

# The matmul kernel has been timed on x86 only. Elsewhere BLAS may have a matrix unit to itself, as on Apple's chips.
SMALLEST_FOR_BLAS = 512 if "+avx2" in CPU_FEATURES else 128
# With fewer multiplications than this in a replay, no product is halved for the helper thread.
THREADED_WORK = 2**24
_CACHE_LINE = 16


class Parts(NamedTuple):
    """What a replay consists of, for a compiled loop that makes it without Python. All arrays are dense float32."""

    # Each as an address and a size. A draw begins with the name of the generator's method.
    inputs: list[tuple[int, int]]
    draws: list[tuple[str, int, int]]
    # The address of the table, and of a shorter one for a second run with the same weights.
    tables: tuple[int, int]
    outputs: Any
    wakes_helper: bool


def _aligned(size: int) -> np.ndarray:
    """torch aligns to cache lines, and NumPy does not."""
    return torch.zeros(size, dtype=torch.float32, device="cpu").numpy()


def build_program(record: Record) -> Program:
    assembler = _Assembler(record)
    # Any other check that fails is followed by an error, or comes before anything has changed.
    replay = _undone_if_failed(assembler.function(), record) if assembler.checks_integers else assembler.function()
    replay.parts = assembler.parts()  # type: ignore[attr-defined]
    return replay


def _undone_if_failed(replay: Program, record: Record) -> Program:
    """Where an integer is too large for float32, the eager call must find generators and statistics unchanged."""
    updated, has_draws = [tensor.numpy() for tensor in record.updated], bool(record.draws)
    is_random = any(isinstance(each, Operation) and each.is_random for each in record.operations)

    def run(values: tuple[Any, ...], generator: np.random.Generator) -> Any:
        arrays, state = [each.copy() for each in updated], generator.bit_generator.state if has_draws else None
        torch_state = torch.get_rng_state() if is_random else None
        if (outputs := replay(values, generator)) is FAILED:
            for array, before in zip(updated, arrays, strict=True):
                array[:] = before
            if state is not None:
                generator.bit_generator.state = state
            if torch_state is not None:
                torch.set_rng_state(torch_state)
        return outputs

    return run


class _Assembler:
    def __init__(self, record: Record) -> None:
        self._record, self._lowering = record, Lowering(record, SMALLEST_FOR_BLAS)
        self.checks_integers = self._lowering.checks_integers
        ends = [*record.inputs, *(tensor for _, tensor in record.draws), *tensors_in(record.outputs)]
        self._views = {id(tensor): self._lowering.view(tensor) for tensor in ends}
        kept = {view.buffer for view in [*self._views.values(), *(each[1] for each in self._lowering.converted)]}
        steps = passes.without_dead_code(self._lowering.steps, kept)
        steps = passes.without_copies(passes.with_relu_in_products(steps, kept), kept)
        invariant, steps = passes.invariant_first(steps, kept)
        kept |= {buffer for step in invariant for buffer in step.written()}
        self._varying = sharing.with_branches_forked(steps)
        self._steps = invariant + self._varying
        self._starts, size = passes.memory_plan(self._steps, kept, _CACHE_LINE)
        self._memory = _aligned(size + 1)
        for buffer, start in self._starts.items():
            if buffer.values is not None:
                self._memory[start : start + buffer.size] = buffer.values
        self._products = [
            s.sizes for s in self._steps if isinstance(s, Instruction) and s.kernel == encoding.Kernel.MATMUL
        ]
        self._is_wide = sum(map(math.prod, self._products)) >= THREADED_WORK
        self._wakes_helper = self._is_wide or any(type(s) is Instruction and s.side is Side.OWN for s in self._steps)
        strip = (max((sizes[3] for sizes in self._products), default=0) + TILE_ROWS) * LANES
        self._scratch = [_aligned(strip), _aligned(strip)]
        self._latest_table: int | None = None
        self._externals = {tensor.data_ptr(): tensor for tensor in record.externals}
        self._namespace: dict[str, Any] = {"FAILED": FAILED, "held": [self._memory, self._scratch, record.externals]}

    def _name(self, value: Any) -> str:
        self._namespace[name := f"_{len(self._namespace)}"] = value
        return name

    def _address(self, buffer: Buffer) -> int:
        return self._memory.ctypes.data + 4 * self._starts[buffer] if buffer.address is None else buffer.address

    def _array(self, view: View) -> np.ndarray:
        if view.buffer.address is not None:
            return view.array(self._externals[view.buffer.address].numpy())
        return view.array(self._memory, self._starts[view.buffer])

    def _table(self, instructions: list[Instruction]) -> int:
        """Its address. The program keeps it."""
        rows = []
        for each in instructions:
            # An optimiser's step finds the helper still awake after a large gradient.
            is_shared = self._is_wide or each.kernel == encoding.Kernel.ADAM
            rows += sharing.in_halves(each, TILE_ROWS, LANES) if is_shared else [each]
        runs, lines = [list(run) for _, run in groupby(rows, attrgetter("side"))], list[list[int]]()
        for index, run in enumerate(runs):
            if run[0].side is Side.OFFERED:
                lines.append([encoding.Kernel.FORK, len(run), len(runs[index + 1])])
            lines += map(self._words, run)
        table = np.zeros((1 + len(lines), encoding.WIDTH), np.int64)
        table[0, LENGTH] = len(lines)
        helper_thread.fill_header(table[0])
        for row, words in zip(table[1:], lines, strict=True):
            row[: len(words)] = words
        self._name(table)
        return table.ctypes.data

    def _words(self, step: Instruction) -> list[int]:
        words = [step.kernel, step.function, *step.sizes, 0, 0]
        words += [word for o in step.operands for word in (self._address(o.buffer) + 4 * o.offset, *o.strides)]
        scratch = self._scratch[step.side is Side.OFFERED]
        return words + [scratch.ctypes.data] * (step.kernel == encoding.Kernel.MATMUL)

    def _torch_call(self, call: TorchCall) -> Callable[[], bool]:
        operation, written = call.operation, call.operation.written()
        tensors = {key: torch.from_numpy(self._array(view)) for key, view in call.views.items()}
        outputs = [tensors[id(each)] for each in written or tensors_in(operation.result)]
        operator, arguments = operation.operator, (operation.args, operation.kwargs)
        # Only their dtypes are kept, so that the recorded tensors can be freed.
        template = map_tree(lambda x: _Argument(tensors[id(x)], x.dtype) if isinstance(x, Tensor) else x, arguments)

        def run() -> bool:
            args, kwargs = map_tree(lambda x: x.tensor.to(x.dtype) if type(x) is _Argument else x, template)
            try:
                results = operator(*args, **kwargs)
            except (RuntimeError, IndexError):
                return False  # The eager call will raise it again, from the line that is to blame.
            for output, result in zip(outputs, tensors_in(results), strict=False):
                output.copy_(result)
            return True

        return run

    def _step_lines(self, steps: list[Step]) -> list[str]:
        lines, run = [], self._name(compiled().run)
        if self._wakes_helper:
            lines.append(f"{self._name(helper_thread.wake)}()")
        for kind, group in groupby(steps, type):
            if kind is TorchCall:
                lines += [f"if not {self._name(self._torch_call(call))}(): return FAILED" for call in group]  # type: ignore[arg-type]
            else:
                self._latest_table = self._table(list(group))  # type: ignore[arg-type]
                lines.append(f"if not {run}({self._latest_table}): return FAILED")
        return lines

    def _output_source(self, tree: Any) -> str:
        if isinstance(tree, Tensor):
            array, dtype = self._name(self._array(self._views[id(tree)])), tree.numpy().dtype
            return f"{array}.copy()" if dtype == np.float32 else f"{array}.astype({self._name(dtype)})"
        if isinstance(tree, dict):
            return "{" + "".join(f"{self._name(k)}: {self._output_source(v)}, " for k, v in tree.items()) + "}"
        if isinstance(tree, tuple | list):
            parts = "".join(f"{self._output_source(part)}, " for part in tree)
            return f"{self._name(type(tree))}({parts})" if hasattr(tree, "_fields") else f"({parts})"
        return self._name(tree)

    def function(self) -> Program:
        """Generated as source, because loops over the inputs and outputs would take longer than a small network."""
        variables = [f"input_{index}" for index in range(len(self._record.inputs))]
        lines = [f"[{', '.join(variables)}] = values"]
        for variable, tensor in zip(variables, self._record.inputs, strict=True):
            lines.append(f"{self._name(self._array(self._views[id(tensor)]))}[...] = {variable}")
        for method, tensor in self._record.draws:
            array = self._name(self._array(self._views[id(tensor)]))
            lines.append(f"generator.{method}(None, {self._name(np.dtype(np.float32))}, {array})")
        copies = [
            (self._name(tensor.numpy()), self._name(self._array(view)), is_written)
            for tensor, view, is_written in self._lowering.converted
        ]
        lines += [f"{inside}[...] = {outside}" for outside, inside, _ in copies]
        lines += self._step_lines(self._steps)
        lines += [f"{outside}[...] = {inside}" for outside, inside, is_written in copies if is_written]
        lines.append(f"return {self._output_source(self._record.outputs)}")
        source = "def replay(values, generator):\n" + "".join(f" {line}\n" for line in lines)
        exec(compile(source, "<rlnb replay>", "exec"), self._namespace)
        return self._namespace.pop("replay")

    def parts(self) -> Parts | None:
        """Once the function is made. None where torch or a conversion has a part in it."""
        if self._lowering.converted or any(type(step) is TorchCall for step in self._steps):
            return None
        arrays = {key: self._array(view) for key, view in self._views.items()}
        inputs = [arrays[id(tensor)] for tensor in self._record.inputs]
        draws = [(method, arrays[id(tensor)]) for method, tensor in self._record.draws]
        if not all(each.flags.c_contiguous for each in (*inputs, *(array for _, array in draws))):
            return None
        outputs = map_tree(lambda leaf: arrays.get(id(leaf), leaf), self._record.outputs)
        whole = self._latest_table or self._table([])
        again = whole if len(self._varying) == len(self._steps) else self._table(self._varying)  # type: ignore[arg-type]
        places = [(each.ctypes.data, each.size) for each in inputs]
        return Parts(
            places, [(m, each.ctypes.data, each.size) for m, each in draws], (whole, again), outputs, self._wakes_helper
        )


class _Argument:
    def __init__(self, tensor: Tensor, dtype: torch.dtype) -> None:
        self.tensor, self.dtype = tensor, dtype
