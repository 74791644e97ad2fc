"""Kernels over strided matrices: copying, reducing each row, and indexing."""

from numpy import float32 as f32

from rlnb.engines.fused.kernels.compiling import Floats, Words, kernel
from rlnb.engines.fused.kernels.encoding import (
    COLUMN_STRIDE,
    COLUMNS,
    FUNCTION,
    INNER,
    OUT,
    ROW_STRIDE,
    ROWS,
    A,
    B,
    C,
    Function,
)
from rlnb.engines.fused.kernels.simd import (
    LANES,
    floats_at,
    load,
    load_up_to,
    repeated,
    store,
    store_up_to,
    total,
    transpose_square,
)

# The scalar loops here are `while` loops whose end depends on a stride. LLVM does not try to vectorise those, which
# would double the compile time and only slow down rows of a few elements.


@kernel
def copy(row: Words, out: Floats, a: Floats) -> None:
    columns, out_step, step = row[COLUMNS], row[OUT + COLUMN_STRIDE], row[A + COLUMN_STRIDE]
    in_vectors = columns >= LANES and out_step == 1 and step <= 1
    in_squares = 0
    if out_step == 1 and row[A + ROW_STRIDE] == 1 and columns % 8 == 0:
        in_squares, down = row[ROWS] // 8 * 8, row[OUT + ROW_STRIDE]
        for j in range(0, columns, 8):
            for i in range(0, in_squares, 8):
                transpose_square(a, j * step + i, step, out, i * down + j, down)
    for i in range(in_squares, row[ROWS]):
        to, start = i * row[OUT + ROW_STRIDE], i * row[A + ROW_STRIDE]
        if in_vectors:
            for j in range(0, columns, LANES):
                j = min(j, columns - LANES)  # The last vector overlaps the one before it.
                store(out, to + j, load(a, start + j) if step else repeated(a[start]))
        else:
            end = to + columns * out_step
            while to != end:
                out[to] = a[start]
                to, start = to + out_step, start + step


@kernel
def reduce(row: Words, out: Floats, a: Floats) -> None:
    """One result for each row, side by side. CUMSUM writes whole rows."""
    function, rows, columns = row[FUNCTION], row[ROWS], row[COLUMNS]
    row_step, step = row[A + ROW_STRIDE], row[A + COLUMN_STRIDE]
    if function == Function.SUM and row_step == 1 and rows >= 4:
        for i in range(0, rows, LANES):
            sums = repeated(0)
            for j in range(columns):
                sums = sums + load_up_to(a, i + j * step, rows - i)
            store_up_to(out, i, rows - i, sums)
    elif function == Function.SUM_OF_SQUARES or (function == Function.SUM and step == 1 and columns >= 8):
        for i in range(rows):
            sums = repeated(0)
            for j in range(0, columns, LANES):
                values = load_up_to(a, i * row_step + j, columns - j)
                sums = sums + (values if function == Function.SUM else values * values)
            out[i] = total(sums)
    else:
        for i in range(rows):
            start = i * row_step
            place, end, chosen = start, start + columns * step, start
            if function == Function.MAX or function == Function.ARGMAX:
                while place != end:
                    # As in torch, the first NaN wins.
                    chosen = chosen if a[place] <= a[chosen] or a[chosen] != a[chosen] else place
                    place += step
                out[i] = a[chosen] if function == Function.MAX else f32(chosen - start) / f32(step)
            else:
                running, to = f32(0), i * columns if function == Function.CUMSUM else i
                while place != end:
                    running += a[place]
                    out[to] = running
                    place, to = place + step, to + (function == Function.CUMSUM)


@kernel
def index(row: Words) -> bool:
    """Move element i from or to the place `starts[i] + indices[i] * stride`. False if an index is out of range."""
    function, out, a = row[FUNCTION], floats_at(row[OUT]), floats_at(row[A])
    indices, starts, size, stride = floats_at(row[B]), floats_at(row[C]), row[INNER], row[ROWS]
    for i in range(row[COLUMNS]):
        if not 0 <= indices[i] < size:
            return False
        place = int(starts[i]) + int(indices[i]) * stride
        if function == Function.GATHER:
            out[i] = a[place]
        else:
            out[place] = a[i] + out[place] if function == Function.SCATTER_ADD else a[i]
    return True


@kernel
def check(row: Words) -> bool:
    """Whether no element is 0."""
    values = floats_at(row[A])
    for i in range(row[COLUMNS]):  # noqa: SIM110
        if values[i] == 0:
            return False
    return True
