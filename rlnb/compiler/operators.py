"""Python's operators, on values of every kind."""

import ast
import operator
from enum import Enum
from typing import Any

import numpy as np

from rlnb.compiler import arrays, containers
from rlnb.compiler.flow import Condition
from rlnb.compiler.kinds import BOOL, SYMBOL, Array, Constant, Maybe, Number, Reference, Tuple, class_of, describe
from rlnb.compiler.members import Members, is_object
from rlnb.compiler.registry import SUBSTITUTES
from rlnb.compiler.source import Refusal
from rlnb.compiler.values import Value, constant, is_known, items_of, known, tuple_of

_OPERATORS: dict[type, tuple[Any, Any]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder),
    ast.Pow: (operator.pow, np.power),
    ast.MatMult: (operator.matmul, np.matmul),
    ast.BitAnd: (operator.and_, np.bitwise_and),
    ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor),
    ast.LShift: (operator.lshift, np.left_shift),
    ast.RShift: (operator.rshift, np.right_shift),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.Invert: (operator.invert, np.invert),
    ast.Eq: (operator.eq, np.equal),
    ast.NotEq: (operator.ne, np.not_equal),
    ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal),
    ast.Gt: (operator.gt, np.greater),
    ast.GtE: (operator.ge, np.greater_equal),
}


def _is_number(value: Value) -> bool:
    return isinstance(value.kind, Number) or isinstance(known(value), int | float | np.number | np.bool_)


def _is_symbol(value: Value) -> bool:
    return value.kind is SYMBOL or (isinstance(known(value), str | bytes | Enum) and not _is_number(value))


class Operators(Members):
    def operate(self, sign: type, *operands: Value) -> Value:
        function, ufunc = _OPERATORS[sign]
        if all(map(is_known, operands)) and not any(isinstance(known(each), containers.Lazy) for each in operands):
            return constant(self.in_python(function, *map(known, operands)))
        operands = tuple(map(self.plain, operands))
        first, last = operands[0], operands[-1]
        if sign is ast.MatMult:
            return self.invoke(np.matmul, *operands)
        if sign is ast.Invert and first.kind == BOOL:  # It was one of NumPy's before it shared a place with Python's.
            return self.flag(self.negated(self.truth(first)))
        if all(map(_is_number, operands)) or any(_broadcasts(each) for each in operands):
            return arrays.apply_ufunc(self, ufunc, operands, by_python=True)
        if sign is ast.Add and isinstance(first.kind, Tuple) and isinstance(last.kind, Tuple):
            return tuple_of(items_of(first) + items_of(last))
        if sign is ast.Mult and isinstance(first.kind, Tuple) and is_known(last):
            return tuple_of(items_of(first) * known(last))
        name = f"__{function.__name__.strip('_')}__"
        if is_object(first) and hasattr(class_of(first.kind), name):
            return self.invoke(getattr(class_of(first.kind), name), *operands)
        if function not in SUBSTITUTES or any(map(_is_symbol, operands)):
            raise Refusal(
                f"This operator is not compiled for {' and '.join(describe(each.kind) for each in operands)}. "
                "Compute with numbers and arrays"
            )
        return self.invoke(function, *operands)

    def operate_in_place(self, sign: type, target: Value, other: Value) -> Value:
        if isinstance(kind := (target := self.plain(target)).kind, Array) and kind.ndim:
            result = self.operate(sign, target, other)
            if not np.can_cast(dtype := arrays.view_of(result).dtype, kind.dtype, "same_kind"):
                self.fail(TypeError, f"Cannot cast the result from {dtype} to the array's own {kind.dtype}")
            arrays.set_item(self, target, constant(...), result, may_overlap=False)
            return target
        if isinstance(kind, Reference) and kind.cls is not tuple:
            if sign is not ast.Add or not hasattr(kind.cls, "extend"):
                raise Refusal(f"This operator does not change {describe(kind)} in place. Write x = x + y and the like")
            self.invoke(kind.cls.extend, target, other)
            return target
        return self.operate(sign, target, other)

    def relate(self, sign: type, left: Value, right: Value) -> Value:
        if sign in (ast.Is, ast.IsNot):
            same = self._is_same(left, right)
            return self.flag(same if sign is ast.Is else self.negated(same))
        if sign in (ast.In, ast.NotIn):
            found = self._contains(self.plain(right), left)
            return self.flag(found if sign is ast.In else self.negated(found))
        if sign not in (ast.Eq, ast.NotEq) or (is_known(left) and is_known(right)):
            return self.operate(sign, left, right)
        for one, other in ((left, right), (right, left)):
            if isinstance(one.kind, Maybe):
                return self.choose(
                    containers.is_there(self, one, None),
                    lambda: self.relate(sign, Value(one.kind.item, one.words[1:]), other),  # type: ignore[attr-defined]  # noqa: B023
                    lambda: self.relate(sign, constant(None), other),  # noqa: B023
                )
        if any(known(each) is None for each in (left, right)):
            return constant(sign is ast.NotEq)
        both = self.plain(left), self.plain(right)
        if any(isinstance(each.kind, Array) for each in both) or all(map(_is_number, both)):
            return self.operate(sign, left, right)
        equal = self._is_equal(left, right)
        return self.flag(equal if sign is ast.Eq else self.negated(equal))

    def _is_equal(self, left: Value, right: Value) -> Condition:
        if _is_symbol(left) and _is_symbol(right):
            return self.compare("eq", *(self.convert(each, SYMBOL).word for each in (left, right)))
        if not all(isinstance(each.kind, Tuple | Reference) for each in (left, right)):
            return False
        is_mixed = any(isinstance(each.kind, Reference) and each.kind.contents.is_mixed for each in (left, right))
        if (class_of(left.kind) is list) != (class_of(right.kind) is list) and not is_mixed:
            return False
        if is_object(left) and class_of(left.kind).__eq__ is object.__eq__:
            return self._is_same(left, right)
        if is_object(left):
            return self.truth(self.invoke(class_of(left.kind).__eq__, left, right))
        if (
            isinstance(left.kind, Tuple)
            and isinstance(right.kind, Tuple)
            and len(left.kind.items) != len(right.kind.items)
        ):
            return False
        return self.truth(self.invoke(operator.eq, left, right))

    def _is_same(self, left: Value, right: Value) -> Condition:
        if isinstance(left.kind, Constant) and isinstance(right.kind, Constant):
            return left.kind == right.kind
        if known(right) is None or known(left) is None:
            return self.negated(containers.is_there(self, left if known(right) is None else right, None))
        if all(isinstance(each.kind, Reference) for each in (left, right)):
            return self.compare("eq", left.word, right.word)
        if any(isinstance(each.kind, Array | Reference) for each in (left, right)):
            raise Refusal("`is` is compiled for None, lists, objects and enum members. Compare values with ==")
        return self.truth(self.relate(ast.Eq, left, right))

    def _contains(self, container: Value, item: Value) -> Condition:
        if class_of(container.kind) is dict and self.is_record(container, item):
            return containers.is_there(self, containers.field(self, container, known(item)))
        if is_known(item) and is_known(container) and not isinstance(known(container), containers.Lazy):
            return self.in_python(operator.contains, known(container), known(item))
        if is_object(container):
            return self.truth(self.invoke(getattr(class_of(container.kind), "__contains__", None), container, item))
        if isinstance(text := known(container), str | bytes):
            pieces = {text[i:j]: None for i in range(len(text)) for j in range(i + 1, len(text) + 1)}
            container = constant(tuple(pieces))
        return self.truth(self.invoke(operator.contains, container, item))


def _broadcasts(value: Value) -> bool:
    """Whether it makes an array of a list on the operator's other side."""
    return isinstance(value.kind, Array) or issubclass(class_of(value.kind), np.floating)
