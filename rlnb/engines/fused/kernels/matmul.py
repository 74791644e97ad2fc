"""Matrix products of an MLP's sizes. On small and thin ones, BLAS spends longer on set-up than on multiplying."""

import math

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
    TILE_ROWS,
    A,
    B,
    C,
    D,
    Function,
    is_thin,
)
from rlnb.engines.fused.kernels.simd import (
    LANES,
    floats_at,
    load,
    load_up_to,
    repeated,
    store,
    store_up_to,
    totals,
    transpose_square,
    where,
)

_is_thin = kernel(is_thin)


@kernel
def _dot_products(row: Words, out: Floats, a: Floats, b: Floats, floor: f32) -> None:
    """For a few observations or an output layer, where packing b would cost too much or most of a tile be wasted."""
    bias, inner, across, spare = floats_at(row[C]), row[INNER], row[B + COLUMN_STRIDE], floats_at(row[D])
    rows, columns, down, bias_across = row[ROWS], row[COLUMNS], row[A + ROW_STRIDE], row[C + COLUMN_STRIDE]
    out_down, out_across = row[OUT + ROW_STRIDE], row[OUT + COLUMN_STRIDE]
    whole, rest = inner - inner % LANES, inner % LANES
    for left in range(0, columns, 4):
        # Past the end, the last column is computed again.
        last = min(4, columns - left) - 1
        b0, b1, b2, b3 = (
            left * across,
            (left + min(1, last)) * across,
            (left + min(2, last)) * across,
            (left + last) * across,
        )
        biases = load_up_to(bias, left, last + 1) if bias_across else repeated(bias[0])
        for i in range(rows):
            s0 = s1 = s2 = s3 = repeated(0)
            k = 0
            while k < whole:
                values = load(a, i * down + k)
                s0, s1 = s0 + values * load(b, b0 + k), s1 + values * load(b, b1 + k)
                s2, s3 = s2 + values * load(b, b2 + k), s3 + values * load(b, b3 + k)
                k += LANES
            if rest:
                values = load_up_to(a, i * down + k, rest)
                s0, s1 = s0 + values * load_up_to(b, b0 + k, rest), s1 + values * load_up_to(b, b1 + k, rest)
                s2, s3 = s2 + values * load_up_to(b, b2 + k, rest), s3 + values * load_up_to(b, b3 + k, rest)
            sums = totals(s0, s1, s2, s3) + biases
            sums, to = where(sums < floor, floor, sums), i * out_down + left * out_across
            if last == 3 and out_across == 1:
                store_up_to(out, to, 4, sums)
            else:
                store(spare, 0, sums)
                for j in range(last + 1):
                    out[to + j * out_across] = spare[j]


@kernel
def _pack(row: Words, b: Floats, left: int, strip: Floats) -> None:
    """Lay up to `LANES` of b's columns side by side, padded with zeros."""
    inner, width = row[INNER], min(LANES, row[COLUMNS] - left)
    down, across = row[B + ROW_STRIDE], row[B + COLUMN_STRIDE]
    in_squares = inner - inner % 8 if width == LANES and down == 1 else 0
    for k in range(0, in_squares, 8):
        for j in range(0, width, 8):
            transpose_square(b, (left + j) * across + k, across, strip, k * LANES + j, LANES)
    for k in range(in_squares, inner):
        store(strip, k * LANES, load_up_to(b, k * down + left, width if across == 1 else 0))
        if across != 1:
            to, place = k * LANES, k * down + left * across
            end = place + width * across
            while place != end:
                strip[to] = b[place]
                to, place = to + 1, place + across


@kernel
def matmul(row: Words, out: Floats, a: Floats, b: Floats) -> None:
    """out = a @ b + bias, in tiles of `TILE_ROWS` by `LANES` whose sums stay in registers.

    The bias is C: a row, or one number. D is scratch space for a strip of b and one tile.
    """
    rows, inner, columns = row[ROWS], row[INNER], row[COLUMNS]
    down, across = row[A + ROW_STRIDE], row[A + COLUMN_STRIDE]
    floor = f32(0.0 if row[FUNCTION] == Function.PRODUCT_RELU else -math.inf)
    if _is_thin(min(rows, columns), inner) and across == 1 and row[B + ROW_STRIDE] == 1:
        _dot_products(row, out, a, b, floor)
        return
    out_down, out_across, strip = row[OUT + ROW_STRIDE], row[OUT + COLUMN_STRIDE], floats_at(row[D])
    for left in range(0, columns, LANES):
        width, biases = min(LANES, columns - left), floats_at(row[C])
        source, first, stride = b, left, row[B + ROW_STRIDE]
        # A strip that is read only once or twice is not worth copying.
        if rows > 2 * TILE_ROWS or width < LANES or row[B + COLUMN_STRIDE] != 1:
            _pack(row, b, left, strip)
            source, first, stride = strip, 0, LANES
        bias = load_up_to(biases, left, width) if row[C + COLUMN_STRIDE] else repeated(biases[0])
        is_direct = width == LANES and out_across == 1
        for top in range(0, rows, TILE_ROWS):
            # Past the end, the last row is computed again.
            last = min(TILE_ROWS, rows - top) - 1
            r1, r2, r3, r4 = min(1, last), min(2, last), min(3, last), min(4, last)
            s0 = s1 = s2 = s3 = s4 = s5 = bias
            place = top * down
            for k in range(inner):
                values = load(source, first + k * stride)
                s0, s1 = s0 + values * a[place], s1 + values * a[place + r1 * down]
                s2, s3 = s2 + values * a[place + r2 * down], s3 + values * a[place + r3 * down]
                s4, s5 = s4 + values * a[place + r4 * down], s5 + values * a[place + last * down]
                place += across
            target, to, step = (out, top * out_down + left, out_down) if is_direct else (strip, inner * LANES, LANES)
            store(target, to, where(s0 < floor, floor, s0))
            store(target, to + r1 * step, where(s1 < floor, floor, s1))
            store(target, to + r2 * step, where(s2 < floor, floor, s2))
            store(target, to + r3 * step, where(s3 < floor, floor, s3))
            store(target, to + r4 * step, where(s4 < floor, floor, s4))
            store(target, to + last * step, where(s5 < floor, floor, s5))
            for i in range(0 if is_direct else last + 1):
                start, to = (inner + i) * LANES, (top + i) * out_down + left * out_across
                end = to + width * out_across
                while to != end:
                    out[to] = strip[start]
                    to, start = to + out_across, start + 1
