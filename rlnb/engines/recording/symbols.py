"""Hyperparameters as inputs of a record.

A loss is recorded on a stand-in for its model, whose numbers are symbols. A symbol remembers the arithmetic done to
it as source code, which is evaluated on the real model before each replay. A comparison becomes a guard. So does any
use that needs the plain number, and the loss is then recorded again whenever that number changes.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlnb.engines.recording.guards import Guards
from rlnb.engines.recording.refusal import NotReplayable, current_line
from rlnb.schedules import scheduled

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_CONVERSIONS = "float int index round trunc floor ceil hash str repr format"


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or type(value) is int


class Numbers:
    """The symbols of one recording. `lines` compute them, and return None if a guard on them fails."""

    def __init__(self, guards: Guards, device: torch.device) -> None:
        self._guards, self._device = guards, device
        self.lines: list[str] = []
        # The variables that the record takes as inputs, and the tensors that stand for them.
        self.inputs: dict[str, Tensor] = {}
        # The attributes whose exact values were needed.
        self.fixed: set[str] = set()
        self.names_read: set[str] = set()
        self.stand_in_attributes: dict[str, Any] = {}
        self.owner_attributes: dict[str, Any] = {}
        self._lifted: dict[str, Symbol | None] = {}
        self._owner = ""
        self.on_input: Callable[[Tensor], None] = lambda _: None

    def stand_in(self, owner: Any) -> Any:
        """A shallow copy of `owner` with symbols for its numbers, and for its `scheduled` attributes."""
        self._owner, self.owner_attributes = self._guards.name(owner), vars(owner)
        self._guards.volatile.add(id(self.owner_attributes))
        self._guards.add("type({0}) is {1}", "the model's class", owner, type(owner), depends_on=owner)
        computed = {name for cls in type(owner).__mro__ for name, each in vars(cls).items() if type(each) is scheduled}
        values = {name: value for name, value in vars(owner).items() if _is_number(value) and name.isidentifier()}
        for name, value in (values | {name: getattr(owner, name) for name in computed}).items():
            kind = CallableSymbol if callable(value) else Symbol
            self._lifted[name] = None if value is None else kind(self, f"owner_{name}", value, {name})
        stand_in = object.__new__(type(owner))
        self.stand_in_attributes = vars(stand_in)
        self.stand_in_attributes.update(vars(owner) | self._lifted)
        return stand_in

    def read(self, name: str, default: Any) -> Any:
        """The stand-in's symbol of this name, which from now on is computed before each replay."""
        if name not in self._lifted:
            return default
        symbol = self._lifted[name]
        self.names_read.add(name)
        self.lines.append(f"owner_{name} = {self._owner}.{name}")
        self.require(f"type(owner_{name}) is {self._guards.name(type(None if symbol is None else symbol._value))}")
        return symbol

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def source_of(self, value: Any) -> str:
        return value._variable if is_symbol(value) else self._guards.name(value)

    def derive(self, template: str, function: Callable[..., Any], *operands: Any) -> "Symbol":
        value = function(*(each._value if is_symbol(each) else each for each in operands))
        variable = f"number_{len(self.lines)}"
        self.lines.append(f"{variable} = {template.format(*map(self.source_of, operands))}")
        return Symbol(self, variable, value, set().union(*(each._origins for each in operands if is_symbol(each))))

    def fix(self, symbol: "Symbol") -> Any:
        self.fixed |= symbol._origins
        self.require(f"{symbol._variable} == {self._guards.name(symbol._value)}")
        return symbol._value

    def as_tensor(self, symbol: "Symbol") -> Tensor:
        if symbol._variable not in self.inputs:
            self.inputs[symbol._variable] = torch.tensor(float(symbol._value), dtype=torch.float32, device=self._device)
            self.on_input(self.inputs[symbol._variable])
        return self.inputs[symbol._variable]


class _Disguised:
    """Passes for a number with `isinstance`, and makes torch hand any call that it is in to the recorder."""

    _value: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        return NotImplemented


class Symbol(_Disguised):
    def __init__(self, numbers: Numbers, variable: str, value: Any, origins: set[str]) -> None:
        self._numbers, self._variable, self._value, self._origins = numbers, variable, value, origins

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> "Symbol":
        return self._numbers.derive("-{}", operator.neg, self)

    def __abs__(self) -> "Symbol":
        return self._numbers.derive("abs({})", abs, self)

    def __getattr__(self, name: str) -> Any:
        getattr(self._value, name)  # One that is missing fixes nothing.
        return getattr(self._numbers.fix(self), name)


class CallableSymbol(Symbol):
    """A constant schedule is a number that can be called. It has its own class so that `callable` tells the truth."""

    def __call__(self, progress_remaining: Any) -> Symbol:
        return self._numbers.derive("{}({})", operator.call, self, progress_remaining)


def is_symbol(value: Any) -> bool:
    return type(value) in (Symbol, CallableSymbol)


def _binary(name: str, sign: str, is_reflected: bool) -> Callable[[Symbol, Any], Any]:
    function = getattr(operator, name)

    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, Tensor | Unread):
            return NotImplemented
        operands = (other, self) if is_reflected else (self, other)
        if not isinstance(other, int | float):
            return function(*(self._numbers.fix(each) if each is self else each for each in operands))
        result = self._numbers.derive(f"{{}} {sign} {{}}", function, *operands)
        return self._numbers.fix(result) if name in _COMPARISONS else result

    return method


def _conversion(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self._numbers.fix(self), name)(*arguments)


class Unread(_Disguised):
    """What `tensor.item()` gives while recording. It can be returned as a diagnostic, and any other use is refused."""

    _value = 0.0

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self._line = tensor, current_line()

    def refuse(self, *_: Any) -> Any:
        raise NotReplayable(f"{self._line} reads a tensor's value into Python and uses it")

    __getattr__ = __bool__ = __neg__ = __abs__ = refuse


for _name, _sign in (_ARITHMETIC | _COMPARISONS).items():
    for _prefix in ("", "r") if _name in _ARITHMETIC else ("",):
        setattr(Symbol, f"__{_prefix}{_name}__", _binary(_name, _sign, is_reflected=bool(_prefix)))
        setattr(Unread, f"__{_prefix}{_name}__", Unread.refuse)
for _name in _CONVERSIONS.split():
    setattr(Symbol, f"__{_name}__", _conversion(f"__{_name}__"))
    setattr(Unread, f"__{_name}__", Unread.refuse)
