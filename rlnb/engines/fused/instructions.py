"""Instructions on strided views of float32 buffers, and a builder that chooses their loops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rlnb.engines.fused.kernels.encoding import TILE_ROWS, Function, Kernel, is_thin

# Larger weights do not fit in the fastest cache, and a short product reads them as they lie.
LARGEST_TRANSPOSED = 2**13


@dataclass(eq=False)
class Buffer:
    """A run of float32s: a temporary, a constant, or memory outside the program, such as a weight's."""

    size: int
    values: np.ndarray | None = None
    address: int | None = None
    # Whether it is written more than once, so that two reads of it may differ.
    is_mutable: bool = False


class View(NamedTuple):
    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.has_strides(contiguous_strides(self.shape))

    @property
    def is_one_number(self) -> bool:
        return self.has_strides((0,) * len(self.shape))

    def has_strides(self, strides: Sequence[int]) -> bool:
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, strides, strict=True))

    def permuted(self, order: Sequence[int]) -> "View":
        return self._replace(shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def expanded(self, shape: Sequence[int]) -> "View":
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=tuple(shape), strides=(0,) * (len(shape) - len(own)) + tuple(own))

    def reshaped(self, shape: Sequence[int]) -> "View":
        """For a contiguous view."""
        return self._replace(shape=tuple(shape), strides=contiguous_strides(shape))

    def array(self, memory: np.ndarray, start: int = 0) -> np.ndarray:
        strides = [4 * stride for stride in self.strides]
        return np.lib.stride_tricks.as_strided(memory[start + self.offset :], self.shape, strides)


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


class Operand(NamedTuple):
    buffer: Buffer
    offset: int
    # Between repeats, rows and columns.
    strides: tuple[int, ...] = (0, 0, 1)


class Side(Enum):
    """An instruction's place in a fork: in the part for the helper thread, or in the one that runs beside it."""

    ALONE, OFFERED, OWN = range(3)


@dataclass(eq=False)
class Instruction:
    kernel: Kernel
    function: int
    # Repeats, rows, columns, and the inner size of a product.
    sizes: tuple[int, int, int, int]
    operands: list[Operand]
    # How many of the operands, from the first, it writes.
    results: int = 1
    side: Side = Side.ALONE

    def written(self) -> list[Buffer]:
        return [each.buffer for each in self.operands[: self.results]]

    def buffers(self) -> list[Buffer]:
        return [each.buffer for each in self.operands]


@dataclass(eq=False)
class TorchCall:
    """An operation that torch's own kernel runs. `views` holds the memory of the tensors in it, by their ids."""

    operation: Any
    views: dict[int, View]
    outputs: list[View]
    has_effect: bool

    def written(self) -> list[Buffer]:
        return [each.buffer for each in self.outputs]

    def buffers(self) -> list[Buffer]:
        return [each.buffer for each in self.views.values()]


Step = Instruction | TorchCall


def _merged(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """The fewest loops that visit these elements in the same order, each as its size and its strides."""
    loops: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if loops and all(outer == size * step for outer, step in zip(loops[-1][1:], steps, strict=True)):
            loops[-1] = (loops[-1][0] * size, *steps)
        elif size != 1:
            loops.append((size, *steps))
    return loops


@dataclass
class Builder:
    """Each method appends instructions and returns the view of their result. Repeated work is done once."""

    steps: list[Step] = field(default_factory=list)
    _known: dict[Any, View] = field(default_factory=dict)

    def temporary(self, shape: Sequence[int]) -> View:
        return View(Buffer(math.prod(shape)), 0, tuple(shape), contiguous_strides(shape))

    def constant(self, values: Any) -> View:
        with np.errstate(over="ignore"):
            array = np.array(values, np.float32, order="C")
        if array.size > 1 and (array.view(np.int32) == array.view(np.int32).flat[0]).all():
            return self.constant(array.flat[0]).expanded(array.shape)
        return self._dense_constant(array)

    def _dense_constant(self, array: np.ndarray) -> View:
        view = self._known.setdefault(array.tobytes(), View(Buffer(array.size, array.ravel()), 0, (), ()))
        return view.reshaped(array.shape)

    def _emit(self, kernel: Kernel, function: int, sizes: Any, out: Any, reads: list[Operand], shape: Any) -> View:
        """An instruction with a new result, whose strides are `out`."""
        key = kernel, function, sizes, out, *reads
        if key not in self._known or any(each.buffer.is_mutable for each in reads):
            self._known[key] = result = self.temporary(shape)
            if result.size:
                self.steps.append(Instruction(kernel, function, sizes, [Operand(result.buffer, 0, out), *reads]))
        return self._known[key].reshaped(shape)

    def copy(self, target: View, source: View) -> None:
        order = sorted(range(len(target.shape)), key=lambda dim: -target.strides[dim])
        target, source = target.permuted(order), source.expanded(target.shape).permuted(order)
        loops = _merged(target.shape, target.strides, source.strides) or [(1, 1, 1)]
        if loops[-1][0] < 16:  # Too short for a vector, so the longest loop goes innermost.
            loops.sort(key=lambda loop: loop[0])
        loops = [(1, 0, 0)] * (3 - len(loops)) + loops
        sizes, to, of = zip(*loops[-3:], strict=True)
        for place in product(*(range(loop[0]) for loop in loops[:-3])) if target.size else ():
            shifts = [sum(i * loop[side] for i, loop in zip(place, loops, strict=False)) for side in (1, 2)]
            operands = [Operand(target.buffer, target.offset + shifts[0], to)]
            operands.append(Operand(source.buffer, source.offset + shifts[1], of))
            self.steps.append(Instruction(Kernel.COPY, 0, (*sizes, 0), operands))  # type: ignore[arg-type]

    def contiguous(self, view: View) -> View:
        if view.is_contiguous:
            return view.reshaped(view.shape)
        if view.buffer.values is not None:
            return self._dense_constant(view.array(view.buffer.values).copy())
        if view not in self._known or view.buffer.is_mutable:
            self._known[view] = self.temporary(view.shape)
            self.copy(self._known[view], view)
        return self._known[view]

    def elementwise(self, function: Function, *views: View) -> View:
        """For views of one shape."""
        shape = views[0].shape
        if function in (Function.MUL, Function.DIV) and _number_in(views[1]) == 1:
            return views[0]
        if function == Function.MUL and _number_in(views[0]) == 1:
            return views[1]
        if math.prod(shape) > 1 and all(view.is_one_number for view in views):
            return self.elementwise(function, *(view.reshaped(()) for view in views)).expanded(shape)
        reads = [
            Operand(view.buffer, view.offset, (0, 0, 0)) if view.is_one_number else Operand(*self.contiguous(view)[:2])
            for view in views
        ]
        reads += [reads[0]._replace(strides=(0, 0, 0))] * (3 - len(reads))
        return self._emit(Kernel.ELEMENTWISE, function, (1, 1, math.prod(shape), 0), (0, 0, 1), reads, shape)

    def reduce(self, function: Function, view: View, dims: Sequence[int]) -> View:
        """The result has the other dimensions. CUMSUM's has these too, at the end."""
        kept = [dim for dim in range(len(view.shape)) if dim not in dims]
        view, split = view.permuted([*kept, *sorted(dims)]), len(kept)
        for _ in range(2):
            outer = _merged(view.shape[:split], view.strides[:split])
            (columns, step), *more = _merged(view.shape[split:], view.strides[split:]) or [(1, 1)]
            if len(outer) <= 2 and not more and (step == 1 if function == Function.SUM_OF_SQUARES else step):
                break
            view = self.contiguous(view)
        if columns == 1 and function in (Function.SUM, Function.MAX):
            return view._replace(shape=view.shape[:split], strides=view.strides[:split])
        if columns == 0:
            return self.constant(0).expanded(view.shape[:split])
        (repeats, repeat_step), (rows, row_step) = [(1, 0), (1, 0), *outer][-2:]
        shape, width = (view.shape, columns) if function == Function.CUMSUM else (view.shape[:split], 1)
        read = Operand(view.buffer, view.offset, (repeat_step, row_step, step))
        return self._emit(Kernel.REDUCE, function, (repeats, rows, columns, 0), (rows * width, width, 0), [read], shape)

    def matmul(self, a: View, b: View, bias: View | None = None) -> View:
        """(repeats, rows, inner) by (repeats, inner, columns), plus a row."""
        (repeats, rows, inner), columns = a.shape, b.shape[2]
        a, b = (self.contiguous(view) if _is_broadcast(view) else view for view in (a, b))
        if 2 < rows <= 2 * TILE_ROWS and columns >= 16 and b.size <= LARGEST_TRANSPOSED and b.strides[2] != 1:
            b = self.contiguous(b)  # As an instruction of its own, it is done once for many steps of a rollout.
        a, b = (view._replace(strides=_with_unit_strides(view)) for view in (a, b))
        sizes, out = (repeats, rows, columns, inner), (rows * columns, columns, 1)
        is_dot_products = is_thin(columns, inner) and a.strides[2] == b.strides[1] == 1
        # The longer side fills the vectors.
        if columns == 1 or (bias is None and columns < min(rows, 16) and not is_dot_products):
            a, b = b.permuted((0, 2, 1)), a.permuted((0, 2, 1))
            sizes, out = (repeats, columns, rows, inner), (rows * columns, 1, columns)
        added = self.constant(0) if bias is None else self.contiguous(bias)
        reads = [Operand(view.buffer, view.offset, view.strides) for view in (a, b)]
        reads.append(Operand(added.buffer, added.offset, (0, 0, int(bias is not None and columns > 1))))
        return self._emit(Kernel.MATMUL, Function.PRODUCT, sizes, out, reads, (repeats, rows, columns))

    def index(self, function: Function, whole: View, dim: int, indices: View, source: View | None = None) -> View:
        """Gather from `whole` along a dimension, or scatter `source` into it."""
        strides = [0 if axis == dim else stride for axis, stride in enumerate(whole.strides)]
        starts = np.tensordot(strides, np.indices(indices.shape), 1)
        reads = [Operand(*self.contiguous(each)[:2]) for each in (indices, self.constant(starts))]
        sizes, place = (1, whole.strides[dim], indices.size, whole.shape[dim]), Operand(whole.buffer, whole.offset)
        if source is None:
            return self._emit(Kernel.INDEX, function, sizes, (0, 0, 1), [place, *reads], indices.shape)
        self.steps.append(
            Instruction(Kernel.INDEX, function, sizes, [place, Operand(*self.contiguous(source)[:2]), *reads])
        )
        return whole

    def check(self, view: View) -> None:
        operand = Operand(*self.contiguous(view)[:2])
        if operand not in self._known or view.buffer.is_mutable:
            self._known[operand] = view
            self.steps.append(Instruction(Kernel.CHECK, 0, (1, 1, view.size, 0), [operand, operand], results=0))


def _number_in(view: View) -> float | None:
    return view.buffer.values[view.offset] if view.buffer.values is not None and view.is_one_number else None


def _is_broadcast(view: View) -> bool:
    return any(size > 1 and not stride for size, stride in zip(view.shape[1:], view.strides[1:], strict=True))


def _with_unit_strides(view: View) -> tuple[int, ...]:
    """The stride of a dimension of size 1 means nothing, and the kernel is fastest where it is 1."""
    return tuple(1 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True))
