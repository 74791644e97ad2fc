"""Rewrites of a list of instructions that change no result. `kept` holds the buffers that are read after the last."""

from collections import Counter
from dataclasses import replace

from rlnb.engines.fused.instructions import Buffer, Instruction, Operand, Side, Step, TorchCall
from rlnb.engines.fused.kernels.encoding import Function, Kernel


def _is(step: Step, kernel: Kernel) -> bool:
    return isinstance(step, Instruction) and step.kernel == kernel


def without_dead_code(steps: list[Step], kept: set[Buffer]) -> list[Step]:
    needed, live = set(kept), []
    for step in reversed(steps):
        has_effect = step.has_effect if isinstance(step, TorchCall) else step.kernel in (Kernel.CHECK, Kernel.INDEX)
        if has_effect or any(buffer in needed or buffer.address is not None for buffer in step.written()):
            needed.update(step.buffers())
            live.append(step)
    return live[::-1]


def with_relu_in_products(steps: list[Step], kept: set[Buffer]) -> list[Step]:
    """max(a @ b, 0) in one instruction, where nothing else reads the product."""
    users = Counter(buffer for step in steps for buffer in set(step.buffers()))
    products = {step.written()[0]: step for step in steps if isinstance(step, Instruction) and _is(step, Kernel.MATMUL)}
    result = []
    for step in steps:
        if isinstance(step, Instruction) and step.kernel == Kernel.ELEMENTWISE and step.function == Function.MAXIMUM:
            out, x, floor = step.operands[:3]
            is_relu = floor.buffer.values is not None and not floor.strides[2] and not floor.buffer.values[floor.offset]
            is_whole = x.strides[2] and x.buffer.size == step.sizes[2]
            if is_relu and is_whole and x.buffer in products and users[x.buffer] == 2 and x.buffer not in kept:
                product = products[x.buffer]
                product.function, product.operands[0] = (
                    Function.PRODUCT_RELU,
                    product.operands[0]._replace(buffer=out.buffer),
                )
                continue
        result.append(step)
    return result


def without_copies(steps: list[Step], kept: set[Buffer]) -> list[Step]:
    """Where a temporary's last use is to be copied whole, compute it in the copy's place."""
    first_use: dict[Buffer, int] = {}
    last_use, pinned = {}, set(kept)
    for index, step in enumerate(steps):
        pinned.update(step.buffers() if isinstance(step, TorchCall) else ())
        for buffer in step.buffers():
            first_use.setdefault(buffer, index)
            last_use[buffer] = index
    moved: dict[Buffer, Operand] = {}
    touched: dict[Buffer, int] = {}
    remaining = []
    for index, step in enumerate(steps):
        if isinstance(step, Instruction) and step.kernel == Kernel.COPY:
            target, source = step.operands
            buffer, start = source.buffer, first_use[source.buffer]
            is_whole = (
                step.sizes[:3] == (1, 1, buffer.size)
                and target.strides[2] == 1
                and (source.strides[2] == 1 or buffer.size == 1)
            )
            is_temporary = buffer.values is None and buffer.address is None and buffer not in pinned
            is_free = touched.get(target.buffer, -1) < start or (
                touched[target.buffer] == start and _reads_only_in_place(steps[start], target)
            )
            if is_whole and is_temporary and is_free and last_use[buffer] == index:
                moved[buffer], touched[target.buffer] = target, index
                first_use[target.buffer] = min(first_use[target.buffer], start)
                continue
        touched.update(dict.fromkeys(step.buffers(), index))
        remaining.append(step)

    def placed(operand: Operand) -> Operand:
        while (home := moved.get(operand.buffer)) is not None:
            operand = Operand(home.buffer, home.offset + operand.offset, operand.strides)
        return operand

    return [
        replace(step, operands=list(map(placed, step.operands))) if isinstance(step, Instruction) else step
        for step in remaining
    ]


def _reads_only_in_place(step: Step, target: Operand) -> bool:
    """Whether each element of the result depends on no other element of `target` than the one that it replaces."""
    if not isinstance(step, Instruction) or step.kernel != Kernel.ELEMENTWISE or step.operands[0].offset:
        return False
    reads = [each for each in step.operands[1:] if each.buffer is target.buffer]
    is_whole = step.sizes[2] == step.operands[0].buffer.size
    return is_whole and all(each.offset == target.offset and (each.strides[2] or step.sizes[2] == 1) for each in reads)


def invariant_first(steps: list[Step], given: set[Buffer]) -> tuple[list[Step], list[Step]]:
    """The instructions that depend on weights and constants alone, and the others. `given` holds the arguments.

    There are none of the first where the steps change something outside, since that may be a weight.
    """
    writes = Counter(buffer for step in steps for buffer in step.written())
    if any(buffer.address is not None for buffer in writes):
        return [], steps
    varying, invariant, others = {*given, *writes}, list[Step](), list[Step]()
    for step in steps:
        if isinstance(step, Instruction) and step.kernel in (Kernel.COPY, Kernel.ELEMENTWISE, Kernel.REDUCE):
            out, *reads = step.buffers()
            if writes[out] == 1 and out not in given and varying.isdisjoint(reads):
                invariant.append(step)
                varying.remove(out)
                continue
        others.append(step)
    return invariant, others


def memory_plan(steps: list[Step], kept: set[Buffer], alignment: int) -> tuple[dict[Buffer, int], int]:
    """Where each buffer starts in the program's memory, and that memory's size.

    A temporary takes the place of the one that was freed last, which is likely to be in the cache. Each thread
    reuses only its own temporaries, and one that both use keeps its place.
    """
    starts: dict[Buffer, int] = {}
    last_use = {buffer: index for index, step in enumerate(steps) for buffer in step.buffers()}
    offered, others = set[Buffer](), set[Buffer]()
    for step in steps:
        (offered if isinstance(step, Instruction) and step.side is Side.OFFERED else others).update(step.buffers())
    free: dict[tuple[bool, int], list[int]] = {}
    end = 0

    def room(buffer: Buffer) -> int:
        return -(-max(buffer.size, 1) // alignment) * alignment

    def places_for(buffer: Buffer) -> list[int]:
        return free.setdefault((buffer in offered, room(buffer)), [])

    def place(buffer: Buffer) -> None:
        nonlocal end
        if buffer not in starts and buffer.address is None:
            starts[buffer] = places_for(buffer).pop() if places_for(buffer) else end
            end = max(end, starts[buffer] + room(buffer))

    permanent = dict.fromkeys([*kept, *(b for b in last_use if b.values is not None or (b in offered and b in others))])
    for buffer in permanent:
        place(buffer)
    for index, step in enumerate(steps):
        dying = [
            b
            for b in dict.fromkeys(step.buffers())
            if last_use[b] == index and b not in permanent and b.address is None
        ]
        if isinstance(step, Instruction) and (out := step.operands[0].buffer) not in starts and out.address is None:
            heir = next(
                (b for b in dying if b in starts and b.size == out.size and _reads_only_in_place(step, Operand(b, 0))),
                None,
            )
            if heir is not None:
                starts[out] = starts[heir]
                dying.remove(heir)
        for buffer in step.buffers():
            place(buffer)
        for buffer in dying:
            places_for(buffer).append(starts[buffer])
    return starts, end
