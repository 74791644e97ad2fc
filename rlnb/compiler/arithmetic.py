"""Operations on single numbers: by Python's rules between Python's numbers, and by NumPy's otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlnb.compiler.assembly import float_word
from rlnb.compiler.flow import Flow
from rlnb.compiler.kinds import BOOL, FLOAT, INT, SYMBOL, Kind, Number, class_of, number_kind
from rlnb.compiler.source import Refusal
from rlnb.compiler.values import Value, known

_RELATIONS = {
    "equal": ("eq", "oeq"),
    "not_equal": ("ne", "une"),
    "less": ("slt", "olt"),
    "less_equal": ("sle", "ole"),
    "greater": ("sgt", "ogt"),
    "greater_equal": ("sge", "oge"),
}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_LOGICAL = {"logical_and": "and", "logical_or": "or", "logical_xor": "xor"}
_BASIC = {"add": "add", "subtract": "sub", "multiply": "mul"}
_LLVM = {name: f"llvm.{name}.f64" for name in "sqrt floor ceil trunc rint fabs copysign".split()}
_C_LIBRARY = (
    {name: name for name in "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p cbrt hypot fmod".split()}
    | {f"arc{name}": f"a{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}
    | {"absolute": "llvm.fabs.f64", "power": "pow", "float_power": "pow"}
    | _LLVM
)
_FACTORS = dict.fromkeys(["deg2rad", "radians"], np.pi / 180) | dict.fromkeys(["rad2deg", "degrees"], 180 / np.pi)
_OVERFLOW = "An integer has outgrown 64 bits, which compiled code cannot hold. Use a float, or take a remainder"
_INFINITY = float_word(np.inf)


def signature(ufunc: np.ufunc, kinds: Sequence[Kind], by_python: bool) -> tuple[list[Any], Number]:
    """The kinds that the operands are converted to, and the result's."""
    name = ufunc.__name__
    if SYMBOL in kinds:
        if name not in ("equal", "not_equal") or set(kinds) != {SYMBOL}:
            raise Refusal("Strings can only be compared with other strings, by == and !=. Use numbers")
        return [SYMBOL, SYMBOL], Number(BOOL.dtype)
    numbers = [each for each in kinds if isinstance(each, Number)]
    is_python = all(each.is_python for each in numbers)
    if by_python and is_python:
        common = FLOAT if FLOAT in numbers or name == "divide" else INT
        common = BOOL if name in _BITWISE and INT not in numbers else common
        return [common] * len(numbers), BOOL if name in _RELATIONS else common
    given = [class_of(each) if each.is_python and each != BOOL and not is_python else each.dtype for each in numbers]
    try:
        dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    except TypeError as error:
        raise Refusal(f"NumPy refuses this too: {str(error).rstrip('.')}") from None
    *inputs, output = (Number(np.dtype(np.float32) if each == np.float16 else each) for each in dtypes)
    # NumPy compares a small integer with a Python one by value.
    return [INT if name in _RELATIONS and each.layout == "q" else each for each in inputs], output


def apply(flow: Flow, ufunc: np.ufunc, operands: Sequence[Value], inputs: Sequence[Any], result: Number) -> Value:
    name, kind = ufunc.__name__, inputs[0]
    words = [flow.convert(each, to).word for each, to in zip(operands, inputs, strict=True)]
    if name in _RELATIONS:
        test = f"fcmp {_RELATIONS[name][1]} double" if kind.layout == "d" else f"icmp {_RELATIONS[name][0]} i64"
        return Value(result, flow.flag(flow.result(f"{test} {words[0]}, {words[1]}")).words)
    if name.startswith("logical_") or (name == "invert" and kind.dtype.kind == "b"):
        flags = [flow.cast(Value(kind, (word,)), BOOL) for word in words]
        return Value(result, (flow.op(_LOGICAL.get(name, "xor"), flags[0], [*flags, "1"][1]),))
    if result.is_python and name in ("divide", "floor_divide", "remainder"):
        flow.require(str(flow.truth(Value(kind, (words[1],)))), ZeroDivisionError, "division by zero")
    word = _on_floats(flow, name, *words) if kind.layout == "d" else _on_integers(flow, name, result.is_python, *words)
    if word is None or ufunc.nout > 1:
        raise Refusal(f"np.{name} is not compiled. Write it with arithmetic and the common functions")
    if result.is_python and name == "power" and kind.layout == "d":
        require_real(flow, word, words)
    is_flag = result.dtype.kind == "b"
    return Value(result, (flow.cast(Value(INT, (word,)), BOOL) if is_flag else flow.narrowed(word, result.dtype),))


def require_room(flow: Flow, value: Value, dtype: np.dtype[Any]) -> None:
    """NumPy wraps its own numbers around, and raises for one of Python's that an integer dtype cannot hold."""
    kind = value.kind if isinstance(value.kind, Number) else number_kind(known(value))
    if dtype.kind in "iu" and kind in (INT, FLOAT):
        word = flow.number(flow.invoke(int, value))[1]
        fits = flow.compare("eq", flow.narrowed(word, dtype), word)
        flow.require(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", word)


def is_negative_constant(value: Value) -> bool:
    return isinstance(exponent := known(value), int) and exponent < 0


def require_real(flow: Flow, result: str, arguments: Sequence[str], error: type[Exception] = OverflowError) -> None:
    """Python raises where NumPy gives NaN or infinity for finite arguments."""
    with flow.only_if(flow.negated(_is_finite(flow, result))):  # type: ignore[arg-type]
        were_finite = flow.op("and", _is_finite(flow, arguments[0]), _is_finite(flow, arguments[-1]), "i1")
        with flow.only_if(were_finite):
            flow.require(flow.result(f"fcmp ord double {result}, 0.0"), ValueError, "math domain error")
            flow.fail(error, "math range error" if error is OverflowError else "math domain error")


def _is_finite(flow: Flow, x: str) -> str:
    return flow.result(f"fcmp olt double {flow.call(_LLVM['fabs'], 'double', ('double', x))}, {_INFINITY}")


def _on_floats(flow: Flow, name: str, x: str, y: str | None = None) -> str | None:
    def op(instruction: str, a: str | None, b: str | None) -> str:
        return flow.result(f"{instruction} double {a}, {b}")

    def c(function: str, *words: str | None) -> str:
        return flow.call(_C_LIBRARY[function], "double", *[("double", word) for word in words if word])

    def either(condition: str, a: str | None, b: str | None) -> str:
        return flow.select(condition, str(a), str(b), "double")

    match name:
        case "add" | "subtract" | "multiply" | "divide":
            return op(f"f{name[:3]}", x, y)
        case "negative" | "positive":
            return op("fmul", x, "-1.0" if name == "negative" else "1.0")
        case "square":
            return op("fmul", x, x)
        case "reciprocal":
            return op("fdiv", "1.0", x)
        case "remainder" | "floor_divide":  # The remainder has the sign of the divisor.
            rest = c("fmod", x, y)
            is_opposed = flow.op("xor", op("fcmp olt", rest, "0.0"), op("fcmp olt", y, "0.0"), "i1")
            rest = either(flow.op("and", is_opposed, op("fcmp one", rest, "0.0"), "i1"), op("fadd", rest, y), rest)
            return rest if name == "remainder" else c("rint", op("fdiv", op("fsub", x, rest), y))
        case "minimum" | "maximum":  # A NaN on either side wins.
            is_first = op("fcmp ole" if name == "minimum" else "fcmp oge", x, y)
            return either(flow.op("or", is_first, op("fcmp uno", x, x), "i1"), x, y)
        case "sign":
            return either(op("fcmp one", x, "0.0"), c("copysign", "1.0", x), x)
        case "isnan" | "isinf" | "isfinite":
            relation = {"isnan": "uno", "isinf": "oeq", "isfinite": "olt"}[name]
            return flow.flag(op(f"fcmp {relation}", c("fabs", x), _INFINITY)).word
    if name in _FACTORS:
        return op("fmul", x, float_word(_FACTORS[name]))
    return c(name, x, y) if name in _C_LIBRARY else None


def checked(flow: Flow, instruction: str, x: str | int, y: str | int) -> str:
    pair = flow.call(f"llvm.s{instruction}.with.overflow.i64", "{i64, i1}", ("i64", x), ("i64", y))
    has_overflowed = flow.result(f"extractvalue {{i64, i1}} {pair}, 1")
    flow.require(str(flow.negated(has_overflowed)), OverflowError, _OVERFLOW)
    return flow.result(f"extractvalue {{i64, i1}} {pair}, 0")


def _on_integers(flow: Flow, name: str, is_python: bool, x: str, y: str = "") -> str | None:
    def op(instruction: str, a: str | int, b: str | int) -> str:
        return checked(flow, instruction, a, b) if is_python else flow.op(instruction, a, b)

    def at_most(word: str, limit: int) -> str:
        return flow.select(flow.compare("slt", word, limit), word, limit)

    match name:
        case "add" | "subtract" | "multiply":
            return op(_BASIC[name], x, y)
        case "bitwise_and" | "bitwise_or" | "bitwise_xor":
            return flow.op(_BITWISE[name], x, y)
        case "negative":
            return op("sub", 0, x)
        case "invert":
            return flow.op("xor", x, -1)
        case "square":
            return op("mul", x, x)
        case "absolute":
            return flow.select(flow.compare("slt", x, 0), op("sub", 0, x), x)
        case "minimum" | "maximum":
            return flow.select(flow.compare("sle" if name == "minimum" else "sge", x, y), x, y)
        case "sign":
            return flow.select(flow.compare("slt", x, 0), -1, flow.flag(flow.compare("ne", x, 0)).word)
        case "positive" | "floor" | "ceil" | "trunc":
            return x
        case "isnan" | "isinf" | "isfinite":
            return str(int(name == "isfinite"))
        case "floor_divide" | "remainder":
            # The processor traps on a divisor of 0, where NumPy gives 0, and on -2**63 // -1.
            is_special = flow.compare("ule", flow.op("add", y, 1), 1)
            divisor = flow.select(is_special, 1, y)
            quotient, rest = flow.op("sdiv", x, divisor), flow.op("srem", x, divisor)
            is_opposed = flow.compare("slt", flow.op("xor", rest, y), 0)
            is_rounded_up = flow.op("and", is_opposed, flow.compare("ne", rest, 0), "i1")
            if name == "remainder":
                return flow.select(is_rounded_up, flow.op("add", rest, y), rest)
            floor = flow.select(is_rounded_up, flow.op("sub", quotient, 1), quotient)
            return flow.select(is_special, flow.op("mul", x, y), floor)
        case "left_shift" | "right_shift":
            flow.require(flow.compare("sge", y, 0), ValueError, "negative shift count")
            if name == "right_shift":
                return flow.op("ashr", x, at_most(y, 63))
            # In two products, since 2**63 itself does not fit.
            first = at_most(y, 62)
            rest = at_most(flow.op("sub", y, first), 2)
            return op("mul", op("mul", x, flow.op("shl", 1, first)), flow.op("shl", 1, rest))
        case "power":
            flow.require(flow.compare("sge", y, 0), ValueError, "An integer to a negative power. Make it a float")
            flow.put(product := flow.slots("q"), ["1"])
            with flow.repeat(y):
                flow.put(product, [op("mul", flow.get(product)[0], x)])
            return flow.get(product)[0]
    return None
