"""The `math` module."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rlnb.compiler import arithmetic, arrays
from rlnb.compiler.kinds import BOOL, FLOAT
from rlnb.compiler.library.primitives import external
from rlnb.compiler.registry import Operand, implements, intrinsic
from rlnb.compiler.source import Refusal
from rlnb.compiler.values import Value

if TYPE_CHECKING:
    from rlnb.compiler.statements import Compiler


def _math(ufunc: np.ufunc, compiler: "Compiler", *arguments: Value) -> Value:
    if len(arguments) != ufunc.nin:
        raise Refusal(f"This function is compiled with {ufunc.nin} arguments. Combine several calls")
    floats = [compiler.convert(each, FLOAT) for each in arguments]
    result = arrays.apply_ufunc(compiler, ufunc, floats)
    if result.kind.layout == "q":
        return result._replace(kind=BOOL)
    error = ValueError if ufunc.__name__.startswith("log") else OverflowError
    arithmetic.require_real(compiler, result.word, [each.word for each in floats], error)
    return result._replace(kind=FLOAT)


_NAMES = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp expm1 log2 log10 log1p sqrt cbrt fabs pow "
    "copysign fmod radians degrees isnan isinf isfinite"
)
for _name in _NAMES.split():
    intrinsic(getattr(math, _name))(partial(_math, getattr(np, _name)))
_natural_log = intrinsic()(partial(_math, np.log))


@implements(math.log)
def _log(x: float, base: float | None = None) -> float:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@implements(math.erf)
def _erf(x: float) -> float:
    return external("erf", float, float(x))


@implements(math.gcd)
def _gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(int(a))


@implements(math.factorial)
def _factorial(n: int) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return math.prod(range(2, n + 1))


@implements(math.floor)
def _floor(x: float) -> int:
    return int(np.floor(x))


@implements(math.ceil)
def _ceil(x: float) -> int:
    return int(np.ceil(x))


@implements(math.hypot)
def _hypot(*coordinates: float) -> float:
    if len(coordinates) == 2:
        return float(np.hypot(float(coordinates[0]), float(coordinates[1])))
    return math.sqrt(sum(float(each) ** 2 for each in coordinates))


@implements(math.dist)
def _dist(p: Operand, q: Operand) -> float:
    return math.sqrt(sum(float(a - b) ** 2 for a, b in zip(p, q, strict=True)))


@implements(math.isclose)
def _isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return bool(a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))
