"""A run of float32s that stays in the processor's vector registers, for numba, which has no such type of its own.

LLVM turns it into whatever the machine has: two AVX registers, or four NEON ones. Nothing here checks bounds.
Each intrinsic returns its signature, and a function that writes its instructions.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, register_model

CPU_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in CPU_FEATURES else 16
_INT, _VECTOR, _EIGHT = ir.IntType(32), ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.FloatType(), 8)


class _LanesType(types.Type):
    pass


_lanes = _LanesType(f"Lanes{LANES}")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any, of: Any = _VECTOR) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, [row, column]), of.as_pointer())


def _shuffled(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, _INT(0))
    return _shuffled(builder, first, first, [0] * LANES)


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES], which must lie side by side in memory."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, matrix, *arguments), align=4, typ=_VECTOR)

    return _lanes(matrix, types.intp, types.intp), build


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """matrix[row, column : column + LANES] = values"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, matrix, *arguments[:3]), align=4)

    return types.none(matrix, types.intp, types.intp, _lanes), build


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, values: Any) -> Any:
    """total + factor * values, for one number as the factor."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, values = arguments
        product = builder.fmul(_repeated(builder, factor), values, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return _lanes(_lanes, types.float32, _lanes), build


@intrinsic
def at_least(_: Any, floor: Any, values: Any) -> Any:
    """The values, raised to one number where they are below it. A NaN stays."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floors, values = _repeated(builder, arguments[0]), arguments[1]
        return builder.select(builder.fcmp_ordered("<", values, floors), floors, values)

    return _lanes(types.float32, _lanes), build


@intrinsic
def copy_square(_: Any, source: Any, row: Any, column: Any, target: Any, target_column: Any) -> Any:
    """Copy 8 by 8 numbers from a matrix stored by columns to the same rows of one stored by rows."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, top, left, result, result_left = arguments
        tops, lefts = ([builder.add(index, index.type(i)) for i in range(8)] for index in (top, left))
        places = [_address(context, builder, source, values, top, each, _EIGHT) for each in lefts]
        runs = [builder.load(place, align=4, typ=_EIGHT) for place in places]
        for _ in range(3):  # Three perfect shuffles turn eight columns into eight rows.
            halves = [0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15]
            runs = [_shuffled(builder, runs[i], runs[i + 4], half) for i in range(4) for half in halves]
        for each, run in zip(tops, runs, strict=True):
            builder.store(run, _address(context, builder, target, result, each, result_left, _EIGHT), align=4)

    return types.none(source, types.intp, types.intp, target, types.intp), build


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring the 16 numbers around matrix[row, column] into the cache. Outside the matrix it does no harm."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.bitcast(_address(context, builder, matrix, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _INT(0), _INT(2), _INT(1)])  # For reading, into the second level, as data.

    return types.none(matrix, types.intp, types.intp), build
