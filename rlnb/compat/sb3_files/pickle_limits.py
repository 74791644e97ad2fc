"""Keeping the cost of reading a pickle in proportion to its size.

A pickle can refer to one object many times, so a few hundred bytes can describe billions of values.
"""

import pickletools
from collections.abc import Callable, Iterable
from typing import Any

MAX_VALUES_PER_BYTE, MAX_TUPLE_DEPTH = 100, 100
_TOO_MANY = f"it unfolds to more than {MAX_VALUES_PER_BYTE} values for each of its bytes"


def check_opcodes(data: bytes) -> None:
    """The unpickler itself allocates whatever is declared, and hashes tuples recursively. This follows its stack."""
    stack: list[tuple[int, int]] = []  # The number of values in each tuple, and its depth.
    memo: dict[int, tuple[int, int]] = {}
    marks, left = [], MAX_VALUES_PER_BYTE * len(data)
    argument: Any
    for opcode, argument, _ in pickletools.genops(data):  # It raises if a declared length is not there.
        name, before = opcode.name, opcode.stack_before
        if name == "MARK":
            marks.append(len(stack))
        elif name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif name.endswith("PUT") or name == "FRAME":
            if argument > len(data):
                raise ValueError(f"it declares a size of {argument:,} in {len(data):,} bytes")
            if name != "FRAME":
                memo[argument] = stack[-1]
        elif name.endswith("GET") or name == "DUP":
            stack.append(stack[-1] if name == "DUP" else memo[argument])
            left -= stack[-1][0]
        else:
            has_mark = pickletools.markobject in before
            start = marks.pop() - before.index(pickletools.markobject) if has_mark else len(stack) - len(before)
            taken, made = stack[start:], (1, 0)
            if name.startswith("TUPLE") or name == "FROZENSET":
                made = 1 + sum(size for size, _ in taken), 1 + max((depth for _, depth in taken), default=0)
            stack[start:] = [made] * len(opcode.stack_after)
            if made[1] > MAX_TUPLE_DEPTH:
                raise ValueError(f"it nests tuples more than {MAX_TUPLE_DEPTH} deep")
        if left < 0:
            raise ValueError(_TOO_MANY)


def check_unfolded(value: Any, n_bytes: int, parts_of: Callable[[Any], Iterable[Any]] = lambda _: ()) -> None:
    """Count each value as often as it is referred to. `parts_of` opens objects other than containers."""
    # Each object is kept with its size, so that no other can take its id.
    sizes: dict[int, tuple[int, Any]] = {}

    def size_of(item: Any) -> int:
        if isinstance(item, bytes | bytearray | str):
            return 1 + len(item) // 16
        if id(item) not in sizes:
            sizes[id(item)] = 1, item  # A function refers to itself through its globals.
            if isinstance(item, dict):
                parts: Iterable[Any] = (*item, *item.values())
            else:
                parts = item if isinstance(item, list | tuple | set | frozenset) else parts_of(item)
            sizes[id(item)] = 1 + sum(map(size_of, parts)), item
        return sizes[id(item)][0]

    if size_of(value) > MAX_VALUES_PER_BYTE * n_bytes:
        raise ValueError(_TOO_MANY)
