"""Matrix products of an MLP's sizes. On small and thin ones BLAS spends longer setting out than multiplying."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from rlnb.fast.kernel import AnyMatrix, Matrix, Vector, allocating_kernel, inlined
from rlnb.fast.lanes import CPU_FEATURES, LANES, add_scaled, at_least, copy_square, load, prefetch, store, zeros

# `multiply` has been timed on x86 only. Elsewhere BLAS may have a matrix unit to itself, as on Apple's chips.
_BLAS_FROM = 512 if "+avx2" in CPU_FEATURES else 128


@inlined
def is_for_blas(rows: int, inner: int, columns: int) -> bool:
    return min(rows, inner, columns) >= _BLAS_FROM


@allocating_kernel
def blas(a: Any, b: Any, out: Any) -> None:
    """It has no signature, and is compiled with its callers: BLAS must know which matrices are transposed."""
    np.dot(a, b, out)


@inlined
def _aligned_rows(count: int) -> Matrix:
    """Rows of `LANES` numbers that start at cache lines, which numba's own arrays need not."""
    room = np.empty(count * LANES + 16, np.float32)
    start = -np.int64(room.ctypes.data) // 4 % 16
    return room[start : start + count * LANES].reshape(count, LANES)


@inlined
def _copy_strip(b: AnyMatrix, left: int, width: int, strip: Matrix) -> None:
    """Lay `width` of b's columns side by side, padded with zeros."""
    is_whole, inner = width == LANES and b.strides[1] == 4, len(b)
    for k in range(inner):
        store(strip, k, 0, load(b, k, left) if is_whole else zeros())
    if not is_whole:
        in_squares = inner - inner % 8 if width % 8 == 0 and b.strides[0] == 4 else 0
        for j in range(0, width, 8):
            for k in range(0, in_squares, 8):
                copy_square(b, k, left + j, strip, j)
        for k in range(in_squares, inner):
            for j in range(width):
                strip[k, j] = b[k, left + j]


@allocating_kernel
def multiply(a: AnyMatrix, b: AnyMatrix, out: AnyMatrix, bias: Vector, floor: float) -> None:
    """out = max(a @ b + bias, floor), in tiles of four rows by `LANES` columns, whose sums stay in registers.

    An empty `bias` adds nothing.
    """
    rows, inner, columns = len(a), len(b), b.shape[1]
    # A strip of b, then its part of the bias, then room for one tile.
    scratch, tile = _aligned_rows(inner + 5), inner + 1
    # A wide network does not fit the cache, so each tile asks for its share of the next strip, and for its own place.
    share = 4 * inner // rows if min(inner, columns) >= 128 else 0
    for left in range(0, columns, LANES):
        width = min(LANES, columns - left)
        _copy_strip(b, left, width, scratch)
        store(scratch, inner, 0, zeros())
        for j in range(width if len(bias) else 0):
            scratch[inner, j] = bias[left + j]

        for top in range(0, rows, 4):
            for j in range(left, left + LANES if share else left, 16):
                for i in range(top, top + 4):
                    prefetch(out, i, j)
                for k in range(top // 4 * share, top // 4 * share + share):
                    turn = 0 if b.strides[1] == 4 else k % 16
                    prefetch(b, k - turn, j + LANES + turn)

            # Past the end, the last row is worked out again.
            r1, r2, r3 = min(top + 1, rows - 1), min(top + 2, rows - 1), min(top + 3, rows - 1)
            sum0 = sum1 = sum2 = sum3 = load(scratch, inner, 0)
            for k in range(inner):
                strip = load(scratch, k, 0)
                sum0, sum1 = add_scaled(sum0, a[top, k], strip), add_scaled(sum1, a[r1, k], strip)
                sum2, sum3 = add_scaled(sum2, a[r2, k], strip), add_scaled(sum3, a[r3, k], strip)
            sum0, sum1 = at_least(f32(floor), sum0), at_least(f32(floor), sum1)
            sum2, sum3 = at_least(f32(floor), sum2), at_least(f32(floor), sum3)

            if width == LANES and out.strides[1] == 4:
                store(out, top, left, sum0)
                store(out, r1, left, sum1)
                store(out, r2, left, sum2)
                store(out, r3, left, sum3)
                continue
            store(scratch, tile, 0, sum0)
            store(scratch, tile + 1, 0, sum1)
            store(scratch, tile + 2, 0, sum2)
            store(scratch, tile + 3, 0, sum3)
            for i in range(min(4, rows - top)):
                for j in range(width):
                    out[top + i, left + j] = scratch[tile + i, j]
