"""Dividing a list of instructions between two threads. Each element is computed just as it would be on one.

A fork is a run of OFFERED instructions and then a run of OWN ones, neither of which writes what the other uses.
"""

from dataclasses import replace
from itertools import takewhile
from typing import cast

from rlnb.engines.fused.instructions import Buffer, Instruction, Side, Step
from rlnb.engines.fused.kernels.encoding import Kernel
from rlnb.engines.fused.kernels.simd import CPU_FEATURES

# Below this many multiplications in a product, or elements in another instruction, halving it gains nothing.
SHARED_PRODUCT, SHARED_ELEMENTS = 2**19, 2**14
# The same for the shorter of two branches, which must also be at least a third as long as the other.
# The first was chosen on a Xeon, whose wider vectors leave less time to gain, and the second on an EPYC with AVX2.
SHARED_BRANCH = 2**21 if "+avx512f" in CPU_FEATURES else 2**18
# How many instructions ahead to look for branches. To keep the search quick in a longer list, it passes over so many
# multiplications before it looks again.
LOOKAHEAD, PASSED_OVER = 300, 2**20
# As if a check wrote it and any write outside the program read it, so that a failed check still prevents those.
_CHECKED = Buffer(0)


def _work(step: Instruction) -> int:
    """Roughly, in a product's multiplications."""
    repeats, rows, columns, inner = step.sizes
    if step.kernel == Kernel.INDEX:
        return 16 * columns
    return repeats * rows * columns * max(inner, 16)


class _Group:
    """Instructions in their order, and the buffers that they use."""

    def __init__(self) -> None:
        self.steps, self.work = list[Instruction](), 0
        self._used, self._written = set[Buffer](), set[Buffer]()

    def add(self, step: Instruction) -> None:
        self.steps.append(step)
        self.work += _work(step)
        self._used.update(step.buffers())
        self._written.update(step.written(), [_CHECKED] * (step.kernel == Kernel.CHECK))

    def must_precede(self, step: Instruction) -> bool:
        written = step.written()
        if _CHECKED in self._written and any(buffer.address is not None for buffer in written):
            return True
        return not (self._written.isdisjoint(step.buffers()) and self._used.isdisjoint(written))


def _fork(steps: list[Instruction]) -> tuple[list[Instruction], list[Instruction]] | None:
    """Instructions that end with a fork, and those left for after it. None if it would not be worthwhile."""
    before, after, branches = _Group(), _Group(), (_Group(), _Group())
    for step in steps:
        needed = [branch for branch in branches if branch.must_precede(step)]
        if len(needed) == 2 or after.must_precede(step):
            after.add(step)
        elif needed:
            needed[0].add(step)
        elif step.kernel == Kernel.MATMUL:
            min(branches, key=lambda branch: branch.work).add(step)
        else:
            before.add(step)
    # The helper starts later, and so gets the shorter one.
    offered, own = sorted(branches, key=lambda branch: branch.work)
    if offered.work < max(SHARED_BRANCH, own.work / 3):
        return None
    sides = [replace(s, side=side) for side, each in [(Side.OFFERED, offered), (Side.OWN, own)] for s in each.steps]
    return before.steps + sides, after.steps


def with_branches_forked(steps: list[Step]) -> list[Step]:
    """Run independent networks side by side, such as a policy and a value function, or two critics."""
    done, left, work_to_skip = list[Step](), list(steps), 0
    while left:
        first = left[0]
        if isinstance(first, Instruction) and first.kernel == Kernel.MATMUL and work_to_skip <= 0:
            ahead = cast(list[Instruction], list(takewhile(lambda s: type(s) is Instruction, left[:LOOKAHEAD])))
            if found := _fork(ahead):
                done += found[0]
                left[: len(ahead)] = found[1]
                continue
            # The branches may begin after a shared trunk.
            work_to_skip = PASSED_OVER if len(ahead) == LOOKAHEAD else 0
        work_to_skip -= _work(first) if isinstance(first, Instruction) else 0
        done.append(left.pop(0))
    return done


def in_halves(step: Instruction, tile_rows: int, alignment: int) -> list[Instruction]:
    """A large instruction as a fork of its two halves."""
    _, rows, columns, inner = step.sizes
    if step.side is not Side.ALONE:
        return [step]
    if step.kernel in (Kernel.ELEMENTWISE, Kernel.ADAM) and columns >= SHARED_ELEMENTS:
        axis, half, shifted = 2, columns // 2 // alignment * alignment, range(len(step.operands))
    elif step.kernel == Kernel.MATMUL and rows >= 32 and rows * columns * max(inner, 32) >= SHARED_PRODUCT:
        axis, half, shifted = 1, round(rows / 2 / tile_rows) * tile_rows, range(2)
    else:
        return [step]
    operands = [
        each._replace(offset=each.offset + half * each.strides[axis]) if index in shifted else each
        for index, each in enumerate(step.operands)
    ]
    first, second = ([*step.sizes[:axis], size, *step.sizes[axis + 1 :]] for size in (half, step.sizes[axis] - half))
    offered = replace(step, sizes=tuple(second), operands=operands, side=Side.OFFERED)  # type: ignore[arg-type]
    return [offered, replace(step, sizes=tuple(first), side=Side.OWN)]  # type: ignore[arg-type]
