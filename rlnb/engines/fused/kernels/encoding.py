"""How an instruction is laid out in memory: a row of int64 words, which the kernels read.

Each operand has four words: its address, then its strides in elements between repeats, rows and columns.
The first operand is the result. All values are float32, including booleans and indices.
"""

from enum import IntEnum, auto

KERNEL, FUNCTION, REPEATS, ROWS, COLUMNS, INNER = range(6)
ADDRESS, REPEAT_STRIDE, ROW_STRIDE, COLUMN_STRIDE = range(4)
OUT, A, B, C, D, E, F, G = OPERANDS = range(8, 40, 4)
WIDTH = 40
# The rows of a product that are computed together. With twice as many or fewer, it is a short product.
TILE_ROWS = 6

# A FORK's words: how many of the next instructions the helper thread may run, how many of those after them run
# meanwhile, and what has come of the first.
OFFERED_COUNT, OWN_COUNT, OUTCOME = range(1, 4)
PENDING, FINISHED, CHECK_FAILED = range(3)
# A table of watched memory holds a count, the index of the first word found changed, then (address, word) pairs.
# With READ_AGAIN in place of that index, the kernel notes the words instead of comparing them.
FIRST_CHANGE, READ_AGAIN = 1, -1


class Kernel(IntEnum):
    ELEMENTWISE = auto()
    COPY = auto()
    REDUCE = auto()
    INDEX = auto()
    MATMUL = auto()
    ADAM = auto()
    CHECK = auto()
    QUANTILES = auto()
    FORK = auto()


class Function(IntEnum):
    """What a kernel computes, where it can do more than one thing."""

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    GT = auto()
    GE = auto()
    EQ = auto()
    NE = auto()
    WHERE = auto()
    ABS = auto()
    SQRT = auto()
    FLOOR = auto()
    ROUND = auto()
    EXP = auto()
    LOG = auto()
    TANH = auto()
    SIGMOID = auto()
    ERF = auto()
    TANH_BACKWARD = auto()
    THRESHOLD_BACKWARD = auto()
    SILU = auto()
    SILU_BACKWARD = auto()
    LERP = auto()

    SUM = auto()
    SUM_OF_SQUARES = auto()
    MAX = auto()
    ARGMAX = auto()
    CUMSUM = auto()

    GATHER = auto()
    SCATTER = auto()
    SCATTER_ADD = auto()

    PRODUCT = auto()
    PRODUCT_RELU = auto()


def is_thin(side: int, inner: int) -> bool:
    """Whether, with so many rows or columns, dot products are quicker than a tiled product."""
    return side <= min(8, inner // 6)
