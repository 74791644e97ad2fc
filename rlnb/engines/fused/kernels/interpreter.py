"""The loop that runs a table of instructions, and shares the large ones with a helper thread.

The main thread offers an instruction by writing its address to a shared slot, runs the next one, and then takes the
offer back unless the helper has claimed it. So it never waits for a helper that is asleep, and who runs an
instruction changes no result.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from rlnb.engines.fused.kernels import strided
from rlnb.engines.fused.kernels.compiling import compile_whole, entry_point, source_version
from rlnb.engines.fused.kernels.elementwise import adam, elementwise, quantile_pairs
from rlnb.engines.fused.kernels.encoding import (
    FINISHED,
    FIRST_CHANGE,
    KERNEL,
    OFFERED,
    OUT,
    READ_AGAIN,
    REPEAT_STRIDE,
    REPEATS,
    SHARING,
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


class EntryPoints(NamedTuple):
    # Runs the table at an address, and returns 0 if a check in it failed.
    run: Callable[[int], int]
    # Says whether each word in the table of watched memory at an address is as it was.
    words_match: Callable[[int], int]


@cache
def compiled() -> EntryPoints:
    return compile_whole(_compile)


@cache
def _compile() -> EntryPoints:
    version = source_version()

    def run(table: int) -> int:
        header = words_at(table)
        slot, following, end = words_at(header[SLOT]), table + ROW_BYTES, table + ROW_BYTES * (1 + header[LENGTH])
        offer, is_waiting = 0, False
        while True:
            # Choose the next instruction.
            if header[PATIENCE]:
                for _ in range(header[PATIENCE]):
                    address = peek(slot, 0)
                    if address and exchange(slot, 0, address, 0):
                        break
                    call(header[YIELD])
                else:
                    return version
            elif is_waiting:
                address, offer, is_waiting = offer, 0, False
                if not exchange(slot, 0, address, 0):
                    while peek(words_at(address), SHARING) != FINISHED:
                        call(header[YIELD])
                    words_at(address)[SHARING] = OFFERED
                    continue
            elif following == end:
                return version
            else:
                address, following, is_waiting = following, following + ROW_BYTES, offer != 0
                if words_at(address)[SHARING] == OFFERED and exchange(slot, 0, 0, address):
                    offer = address
                    continue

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
                    return 0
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
            if header[PATIENCE]:
                exchange(row, SHARING, OFFERED, FINISHED)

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
