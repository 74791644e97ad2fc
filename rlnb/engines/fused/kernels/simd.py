"""A SIMD vector of float32s for numba, which has no such type, and raw pointers to load it from.

LLVM turns a vector into whatever the machine has: two AVX registers, or four NEON ones. Vectors support the
arithmetic operators, also with a number on one side, and comparisons give 1 or 0. Nothing here checks bounds.
Each intrinsic returns its signature, and a function that writes its LLVM instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CPU_FEATURES: str = numba.config.CPU_FEATURES or llvmlite.binding.get_host_cpu_features().flatten()
LANES = 32 if "+avx512f" in CPU_FEATURES else 16
_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_VECTOR, _INTS, _EIGHT = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, 8)
Vector = Any


class _VectorType(types.Type):
    pass


_vector, _floats, _words = _VectorType(f"Vector{LANES}"), types.CPointer(types.float32), types.CPointer(types.int64)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), arguments)


def _shuffled(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(number.type, LANES), None), number, _INT(0))
    return _shuffled(builder, first, first, [0] * LANES)


def _on_vectors(build: Callable[..., Any]) -> Any:
    """Lets `build` take vectors where the caller may pass numbers."""

    def lowered(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value if kind == _vector else _repeated(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return build(builder, *vectors)

    return lowered


def _define(name: Callable[..., Any], build: Callable[..., Any]) -> None:
    type_callable(name)(lambda _: lambda left, right: _vector if _vector in (left, right) else None)
    for kinds in [(_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)]:
        lower_builtin(name, *kinds)(_on_vectors(build))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-adds. No other fast-math flag is set, so NaN and infinity behave as in torch.
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    def build(builder: Any, left: Any, right: Any) -> Any:
        compare = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        return builder.select(compare(sign, left, right), _VECTOR([1.0] * LANES), _VECTOR(None))

    return build


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
for _name, _sign in {"gt": ">", "ge": ">=", "lt": "<", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_sign))


def _unary(build: Callable[[Any, Any], Any]) -> Any:
    return intrinsic(lambda _, x: (_vector(x), _on_vectors(build)))


def _llvm(name: str) -> Any:
    return _unary(lambda builder, x: _call(builder, f"llvm.{name}.v{LANES}f32", _VECTOR, x))


absolute, sqrt, floor, nearest_integer = map(_llvm, ["fabs", "sqrt", "floor", "rint"])
repeated = _unary(lambda _, x: x)


def _all(number: int) -> Any:
    return _INTS([number] * LANES)


@_unary
def power_of_two(builder: Any, whole: Any) -> Any:
    """For whole numbers from -126 to 127."""
    return builder.bitcast(builder.shl(builder.add(builder.fptosi(whole, _INTS), _all(127)), _all(23)), _VECTOR)


@_unary
def exponent(builder: Any, positive: Any) -> Any:
    return builder.sitofp(builder.sub(builder.lshr(builder.bitcast(positive, _INTS), _all(23)), _all(127)), _VECTOR)


@_unary
def mantissa(builder: Any, positive: Any) -> Any:
    """From 1 up to 2."""
    bits = builder.and_(builder.bitcast(positive, _INTS), _all(0x007FFFFF))
    return builder.bitcast(builder.or_(bits, _all(0x3F800000)), _VECTOR)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    def build(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_unordered("!=", condition, _VECTOR(None)), chosen, otherwise)

    return _vector(condition, chosen, otherwise), _on_vectors(build)


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of a vector's lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (lanes,) = arguments
        while (half := lanes.type.count // 2) > 0:
            lanes = builder.fadd(*(_shuffled(builder, lanes, lanes, [*range(i, i + half)]) for i in (0, half)))
        return builder.extract_element(lanes, _INT(0))

    return types.float32(_vector), build


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    return _floats(types.int64), lambda _, builder, __, arguments: builder.inttoptr(*arguments, _FLOAT.as_pointer())


@intrinsic
def words_at(_: Any, address: Any) -> Any:
    word = ir.IntType(64).as_pointer()
    return _words(types.int64), lambda _, builder, __, arguments: builder.inttoptr(*arguments, word)


def _place(builder: Any, floats: Any, index: Any, of: Any = _VECTOR) -> Any:
    return builder.bitcast(builder.gep(floats, [index]), of.as_pointer())


def _first(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INTS([*range(LANES)]), _repeated(builder, builder.trunc(count, _INT)))


@intrinsic
def load(_: Any, floats: Any, index: Any) -> Any:
    """floats[index : index + LANES]"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_place(builder, *arguments), align=4, typ=_VECTOR)

    return _vector(_floats, types.int64), build


@intrinsic
def store(_: Any, floats: Any, index: Any, values: Any) -> Any:
    """floats[index : index + LANES] = values"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _place(builder, *arguments[:2]), align=4)

    return types.none(_floats, types.int64, _vector), build


@intrinsic
def totals(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Each vector's `total`, in the first four lanes. Together they take far fewer shuffles than one by one."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def added(left: Any, right: Any, picks: list[int], distance: int) -> Any:
            return builder.fadd(*(_shuffled(builder, left, right, [i + by for i in picks]) for by in (0, distance)))

        # Each vector is first folded to one register. Then each group of four lanes gets one sum of each vector.
        size = LANES // 2
        s0, s1, s2, s3 = (added(each, each, [*range(size)], size) for each in arguments)
        pairs = [group + i for group in range(0, size, 4) for i in (0, size, 1, size + 1)]
        fours = [group + i for group in range(0, size, 4) for i in (0, 1, size, size + 1)]
        sums = added(added(s0, s1, pairs, 2), added(s2, s3, pairs, 2), fours, 2)
        while (half := sums.type.count // 2) >= 4:
            sums = added(sums, sums, [*range(half)], half)
        return _shuffled(builder, sums, sums.type(None), [*range(4), *[4] * (LANES - 4)])

    return _vector(*[_vector] * 4), build


@intrinsic
def load_up_to(_: Any, floats: Any, index: Any, count: Any) -> Any:
    """Like `load`, but it reads at most `count` numbers, and the other lanes are zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, count, loaded = _place(builder, *arguments[:2]), arguments[2], []
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
            with whole:
                loaded.append((builder.load(place, align=4, typ=_VECTOR), builder.block))
            with part:
                masked = place, _INT(4), _first(builder, count), _VECTOR(None)
                loaded.append((_call(builder, f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, *masked), builder.block))
        result = builder.phi(_VECTOR)
        for value, block in loaded:
            result.add_incoming(value, block)
        return result

    return _vector(_floats, types.int64, types.int64), build


@intrinsic
def store_up_to(_: Any, floats: Any, index: Any, count: Any, values: Any) -> Any:
    """Like `store`, but it writes at most `count` numbers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, (count, values) = _place(builder, *arguments[:2]), arguments[2:]
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(values, place, align=4)
            with part:
                masked = values, place, _INT(4), _first(builder, count)
                _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *masked)

    return types.none(_floats, types.int64, types.int64, _vector), build


@intrinsic
def transpose_square(_: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, to_stride: Any) -> Any:
    """Read 8 runs of 8 numbers, `stride` apart, and write their transpose."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def places(floats: Any, start: Any, stride: Any) -> list[Any]:
            indices = [builder.add(start, builder.mul(stride, stride.type(i))) for i in range(8)]
            return [_place(builder, floats, index, _EIGHT) for index in indices]

        runs = [builder.load(place, align=4, typ=_EIGHT) for place in places(*arguments[:3])]
        for _ in range(3):  # Three perfect shuffles turn eight columns into eight rows.
            halves = [0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15]
            runs = [_shuffled(builder, runs[i], runs[i + 4], half) for i in range(4) for half in halves]
        for place, run in zip(places(*arguments[3:]), runs, strict=True):
            builder.store(run, place, align=4)

    return types.none(*[_floats, types.int64, types.int64] * 2), build


@intrinsic
def exchange(_: Any, words: Any, index: Any, expected: Any, new: Any) -> Any:
    """Atomically replace words[index] if it is `expected`, and say whether it was."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, index, expected, new = arguments
        return builder.extract_value(builder.cmpxchg(builder.gep(words, [index]), expected, new, "seq_cst"), 1)

    return types.boolean(_words, types.int64, types.int64, types.int64), build


@intrinsic
def peek(_: Any, words: Any, index: Any) -> Any:
    """words[index], where another thread may be writing it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.gep(arguments[0], [arguments[1]]), "acquire", 8, typ=ir.IntType(64))

    return types.int64(_words, types.int64), build


@intrinsic
def call(_: Any, address: Any) -> Any:
    """Call the C function at an address, which takes no arguments."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(*arguments, ir.FunctionType(_INT, []).as_pointer()), [])

    return types.none(types.int64), build
