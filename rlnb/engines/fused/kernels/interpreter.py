"""The loop that runs a table of instructions, and shares its forks with a helper thread.

The main thread offers a fork's first part by writing the fork's address to a shared slot, runs the second part, and
then takes the offer back unless the helper has claimed it. So it never waits for a helper that is asleep, and who runs
an instruction changes no result.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from rlnb.engines.fused.kernels import strided
from rlnb.engines.fused.kernels.compiling import compile_whole, entry_point, kernel, source_version
from rlnb.engines.fused.kernels.elementwise import adam, elementwise, quantile_pairs
from rlnb.engines.fused.kernels.encoding import (
    CHECK_FAILED,
    FINISHED,
    FIRST_CHANGE,
    KERNEL,
    OFFERED_COUNT,
    OUT,
    OUTCOME,
    OWN_COUNT,
    PENDING,
    READ_AGAIN,
    REPEAT_STRIDE,
    REPEATS,
    WIDTH,
    A,
    B,
    Kernel,
)
from rlnb.engines.fused.kernels.matmul import matmul
from rlnb.engines.fused.kernels.simd import call, exchange, floats_at, peek, words_at

# A table's first row is a header with these words. The helper's has no instructions, and waits for offers instead.
# YIELD is the address of a function that lets other threads run. Where both share a core, a bare spin would stall.
LENGTH, SLOT, YIELD, PATIENCE = range(4)
ROW_BYTES = 8 * WIDTH
# The main thread waits for about 0.1 ms before it yields, since a busy process would then keep its core for far longer.
SPINS = 2**18


class EntryPoints(NamedTuple):
    # Runs the table at an address, and returns 0 if a check in it failed.
    run: Callable[[int], int]
    # Says whether each word in the table of watched memory at an address is as it was.
    words_match: Callable[[int], int]


@kernel
def _run_rows(first: int, last: int) -> bool:
    """From one address to another, both included. False if a check failed."""
    for address in range(first, last + 1, ROW_BYTES):
        row = words_at(address)
        kind = row[KERNEL]
        if kind == Kernel.ELEMENTWISE:
            elementwise(row)
        elif kind == Kernel.ADAM:
            adam(row)
        elif kind == Kernel.QUANTILES:
            quantile_pairs(row)
        elif kind == Kernel.INDEX or kind == Kernel.CHECK:
            if not (strided.index(row) if kind == Kernel.INDEX else strided.check(row)):
                return False
        else:
            for i in range(row[REPEATS]):
                out = floats_at(row[OUT] + 4 * i * row[OUT + REPEAT_STRIDE])
                a = floats_at(row[A] + 4 * i * row[A + REPEAT_STRIDE])
                if kind == Kernel.COPY:
                    strided.copy(row, out, a)
                elif kind == Kernel.REDUCE:
                    strided.reduce(row, out, a)
                else:
                    matmul(row, out, a, floats_at(row[B] + 4 * i * row[B + REPEAT_STRIDE]))
    return True


@cache
def compiled() -> EntryPoints:
    return compile_whole(_compile)


@cache
def _compile() -> EntryPoints:
    version = source_version()

    def run(table: int) -> int:
        header = words_at(table)
        slot, address, end = words_at(header[SLOT]), table + ROW_BYTES, table + ROW_BYTES * (1 + header[LENGTH])
        looks = header[PATIENCE]
        while looks:  # Only in the helper thread.
            offer = peek(slot, 0)
            if offer and exchange(slot, 0, offer, 0):
                has_passed = _run_rows(offer + ROW_BYTES, offer + ROW_BYTES * words_at(offer)[OFFERED_COUNT])
                outcome = FINISHED if has_passed else CHECK_FAILED
                exchange(words_at(offer), OUTCOME, PENDING, outcome)
                looks = header[PATIENCE]
            else:
                call(header[YIELD])
                looks -= 1
        while address != end:
            row = words_at(address)
            if row[KERNEL] == Kernel.FORK:
                row[OUTCOME], last_offered = PENDING, address + ROW_BYTES * row[OFFERED_COUNT]
                last = last_offered + ROW_BYTES * row[OWN_COUNT]
                is_offered = exchange(slot, 0, 0, address)
                has_passed = _run_rows(last_offered + ROW_BYTES, last)
                if is_offered and not exchange(slot, 0, address, 0):
                    spins = 0
                    while peek(row, OUTCOME) == PENDING:
                        spins += 1
                        if spins > SPINS:
                            call(header[YIELD])
                    has_passed &= row[OUTCOME] == FINISHED
                else:
                    has_passed &= _run_rows(address + ROW_BYTES, last_offered)
                address = last
            else:
                has_passed = _run_rows(address, address)
            if not has_passed:
                return 0
            address += ROW_BYTES
        return version

    def words_match(table: int) -> int:
        words = words_at(table)
        for i in range(words[0]):
            word = words_at(words[2 * i + 2])[0]
            if word != words[2 * i + 3]:
                if words[FIRST_CHANGE] != READ_AGAIN:
                    words[FIRST_CHANGE] = i
                    return 0
                words[2 * i + 3] = word
        words[FIRST_CHANGE] = 0
        return version

    return EntryPoints(entry_point(run), entry_point(words_match, releases_gil=False))
