"""A run of float32s that stays in the processor's vector registers, for numba, which has no such type of its own.

LLVM turns it into whatever the machine has: two AVX registers, or four NEON ones. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, register_model

_features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _features else 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType(f"Lanes{LANES}")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix, (value, row, column, *_) = signature.args[0], arguments
    array = context.make_array(matrix)(context, builder, value)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, matrix, array, [row, column]), _VECTOR.as_pointer()
    )


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES], which must lie side by side in memory."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return _lanes(matrix, types.intp, types.intp), build


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """matrix[row, column : column + LANES] = values"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.none(matrix, types.intp, types.intp, _lanes), build


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, values: Any) -> Any:
    """total + factor * values, for one number as the factor."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, values = arguments
        first = builder.insert_element(ir.Constant(_VECTOR, None), factor, ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        return builder.fadd(total, builder.fmul(factors, values, flags=["contract"]), flags=["contract"])

    return _lanes(_lanes, types.float32, _lanes), build
