"""Small and thin matrix products, on which BLAS spends up to four times as long setting out as multiplying."""

import numpy as np

from rlnb.fast.kernel import AnyMatrix, inlined, kernel
from rlnb.fast.lanes import LANES, add_scaled, load, store, zeros


@inlined
def is_for_blas(rows: int, inner: int, columns: int) -> bool:
    """From this size on BLAS is as quick as `multiply`, and on some processors quicker."""
    return min(rows, inner, columns) >= 128


@kernel
def multiply(a: AnyMatrix, b: AnyMatrix, out: AnyMatrix) -> None:
    """out = a @ b, in tiles of four rows by `LANES` columns, whose sums stay in registers."""
    rows, inner, columns = len(a), len(b), b.shape[1]
    # A strip of b's columns, side by side and padded with zeros, and after it one tile.
    scratch = np.empty((inner + 4, LANES), np.float32)
    for left in range(0, columns, LANES):
        width = min(LANES, columns - left)
        is_whole = width == LANES and b.strides[1] == 4
        for k in range(inner):
            store(scratch, k, 0, load(b, k, left) if is_whole else zeros())
        for j in range(0 if is_whole else width):
            for k in range(inner):
                scratch[k, j] = b[k, left + j]

        for top in range(0, rows, 4):
            # Past the end, the last row is worked out again.
            r1, r2, r3 = min(top + 1, rows - 1), min(top + 2, rows - 1), min(top + 3, rows - 1)
            sum0 = sum1 = sum2 = sum3 = zeros()
            for k in range(inner):
                strip = load(scratch, k, 0)
                sum0, sum1 = add_scaled(sum0, a[top, k], strip), add_scaled(sum1, a[r1, k], strip)
                sum2, sum3 = add_scaled(sum2, a[r2, k], strip), add_scaled(sum3, a[r3, k], strip)
            if width == LANES and out.strides[1] == 4:
                store(out, top, left, sum0)
                store(out, r1, left, sum1)
                store(out, r2, left, sum2)
                store(out, r3, left, sum3)
                continue
            store(scratch, inner, 0, sum0)
            store(scratch, inner + 1, 0, sum1)
            store(scratch, inner + 2, 0, sum2)
            store(scratch, inner + 3, 0, sum3)
            for i in range(min(4, rows - top)):
                for j in range(width):
                    out[top + i, left + j] = scratch[inner + i, j]
