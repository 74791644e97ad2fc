"""Control flow with typed variables: branches, loops, failures, and converting values where paths meet."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from rlnb.compiler.assembly import Assembly, Block, Unreachable, float_word
from rlnb.compiler.inference import Inference, generalized
from rlnb.compiler.kinds import (
    BOOL,
    LENGTH,
    NOTHING,
    SYMBOL,
    UNSET,
    Array,
    Conflict,
    Constant,
    Kind,
    Maybe,
    Number,
    Reference,
    Tuple,
    describe,
    number_kind,
)
from rlnb.compiler.source import Line, Refusal
from rlnb.compiler.symbols import Symbols
from rlnb.compiler.values import NONE, Value, constant, items_of, tuple_of

if TYPE_CHECKING:
    from rlnb.compiler.memory import Memory

# Python's part in compiled code, such as raising an exception. It gets the memory and two words.
Callout = Callable[["Memory", int, int], None]
# An LLVM i1, or a bool that is known while compiling.
Condition = str | bool
Variable = tuple["Frame", str]
Exceptions = type[BaseException] | tuple[type[BaseException], ...]


class Edge(NamedTuple):
    """A path on its way to a join. Its block is still open, so that conversions can be added."""

    block: Block
    variables: dict[Variable, Value]
    value: Value


@dataclass(eq=False)
class Frame:
    """One inlined call, or one comprehension."""

    function: Any
    definition: ast.AST
    names: Sequence[str]
    is_library: bool
    # The frame around a nested function, and the object that holds a closure's variables.
    parent: "Frame | None" = None
    closure: Value | None = None
    arguments: Sequence[Value] = ()
    node: Any = None
    returns: list[Edge] = field(default_factory=list)
    # For each loop around the present statement, its breaks and its continues.
    loops: list[tuple[list[Edge], list[Edge]]] = field(default_factory=list)


class Flow(Assembly):
    """One pass over the source. A refusal only ends its own path, since a later pass may know more."""

    def __init__(self, inference: Inference, partly_assigned: set[Hashable]) -> None:
        super().__init__()
        self.inference, self.symbols = inference, Symbols()
        # Variables that are read where not every path has assigned them. Any other such variable is dropped.
        self.partly_assigned = partly_assigned
        self.variables: dict[Variable, Value] = {}
        self.stack: list[Frame] = []
        self.handlers: list[tuple[Exceptions, list[Edge]]] = []
        self.callouts: list[Callout] = [lambda *_: None, lambda memory, size, _: memory.grow(size)]
        self.refusal: Refusal | None = None
        self._visits: Counter[Hashable] = Counter()

    def invoke(self, function: Any, *arguments: Value) -> Value:
        """Compile a call of a Python function, or of the library's version of it."""
        raise NotImplementedError

    def build(self, kind: Reference, items: Sequence[Value]) -> Value:
        raise NotImplementedError

    def place(self) -> Hashable:
        """Names this point of the source, in the same way in each pass."""
        path = tuple(frame.node for frame in self.stack)
        self._visits[path] += 1
        return path, self._visits[path]

    def lines(self) -> tuple[Line, ...]:
        return tuple(
            Line(frame.function.__code__.co_filename, frame.node.lineno, frame.function.__name__)
            for frame in self.stack
            if not frame.is_library
        )

    def attempt(self, write: Callable[[], Value | None]) -> list[Edge]:
        """Write one path, and give its end if that can be reached."""
        stack = self.stack.copy()
        try:
            return [self.edge(write() or NONE)]
        except Unreachable:
            pass
        except Exception as error:
            fault = Refusal(f"rlnb's compiler failed here, with {error!r}. Write the line in another way")
            refusal = error if isinstance(error, Refusal) else fault
            refusal.lines, self.refusal = self.lines(), self.refusal or refusal
        self.stack[:] = stack
        return []

    def edge(self, value: Value = NONE) -> Edge:
        return Edge(self.block, self.variables.copy(), value)

    def choose(self, condition: Condition, yes: Callable[[], Value | None], no: Callable[[], Value | None]) -> Value:
        if isinstance(condition, bool):
            return (yes() if condition else no()) or NONE
        before, edges = self.variables, []
        for block, write in zip(self.fork(condition), (yes, no), strict=True):
            self.block, self.variables = block, before.copy()
            edges += self.attempt(write)
        return self.join(edges)

    def join(self, edges: list[Edge]) -> Value:
        if not edges:
            raise Unreachable
        if len(edges) == 1:
            self.block, self.variables, value = edges[0]
            return value
        same, columns = {}, dict[Any, list[Value]]()
        for name in dict.fromkeys(name for edge in edges for name in edge.variables):
            values = [edge.variables.get(name, _UNSET) for edge in edges]
            if all(each is values[0] for each in values):
                same[name] = values[0]
            elif not any(each is _UNSET for each in values) or (name[0].definition, name[1]) in self.partly_assigned:
                columns[name] = values
        columns[None] = [edge.value for edge in edges]
        kinds = {name: self.inference.merge_all(each.kind for each in values) for name, values in columns.items()}
        slots, after = {name: self.slots(kind.layout) for name, kind in kinds.items()}, self.new_block()
        for index, edge in enumerate(edges):
            self.block, self.variables = edge.block, edge.variables
            self.attempt(lambda: self._cross(after, kinds, slots, {n: v[index] for n, v in columns.items()}))  # noqa: B023
        self.block = after
        self.variables = same | {name: Value(kind, self.get(slots[name])) for name, kind in kinds.items()}
        return self.variables.pop(None)  # type: ignore[call-overload]

    def _cross(self, target: Block, kinds: dict[Any, Kind], slots: dict[Any, Any], values: dict[Any, Value]) -> None:
        words = {name: self.convert(values[name], kind).words for name, kind in kinds.items()}
        for name in kinds:
            self.put(slots[name], words[name])
        self.jump(target)

    def loop(self, carried: Sequence[Variable], test: Callable[[], Condition], body: Callable[[], None]) -> None:
        """`carried` are the variables that it may assign."""
        place, head = self.place(), self.new_block()
        names = [n for n in carried if n in self.variables or (n[0].definition, n[1]) in self.partly_assigned]

        def current() -> dict[Variable, Value]:
            return {name: self.variables.get(name, _UNSET) for name in names}

        def widened() -> dict[Variable, Kind]:
            return {n: self.inference.widen((place, n[1]), generalized(v.kind)) for n, v in current().items()}

        def go_round() -> None:
            body()
            if widened() == kinds:
                self._cross(head, kinds, slots, current())

        kinds = widened()
        slots = {name: self.slots(kind.layout) for name, kind in kinds.items()}
        self._cross(head, kinds, slots, current())
        self.block = head
        self.variables.update({name: Value(kind, self.get(slots[name])) for name, kind in kinds.items()})
        if (condition := test()) is True:
            self.attempt(go_round)
            raise Unreachable
        if condition is not False:
            (self.block, after), variables = self.fork(condition), self.variables.copy()
            self.attempt(go_round)
            self.block, self.variables = after, variables

    def call_out(self, callout: Callout, a: str | int = 0, b: str | int = 0) -> str:
        self.callouts.append(callout)
        return self.call_python(len(self.callouts) - 1, a, b)

    def catch(self, error: Any) -> None:
        """Go to the `except` clause for this class, if there is one."""
        for caught, edges in reversed(self.handlers):
            if isinstance(error, type) and issubclass(error, caught):
                edges.append(self.edge())
                raise Unreachable

    def fail(self, error: type[Exception], message: str, a: str | int = 0, b: str | int = 0) -> NoReturn:
        """Raise at the user's line. The message may have `{}` for each of two integers."""
        self.catch(error)
        lines = self.lines()
        self.call_out(lambda _, *words: raise_at(lines, error(message.format(*words))), a, b)
        self.leave()
        raise Unreachable

    def require(self, condition: str, error: type[Exception], message: str, a: str | int = 0, b: str | int = 0) -> None:
        passed, self.block = self.fork(condition)
        try:
            self.fail(error, message, a, b)
        except Unreachable:
            self.block = passed

    def present(self, value: Value, error: type[Exception], message: str, absent: object = UNSET) -> Value:
        if value.kind is NOTHING or (isinstance(value.kind, Constant) and value.kind.value is absent):
            self.fail(error, message)
        if isinstance(value.kind, Maybe) and value.kind.absent is absent:
            self.require(self.compare("ne", value.word, 0), error, message)
            return Value(value.kind.item, value.words[1:])
        return value

    def plain(self, value: Value) -> Value:
        """A value that is about to be used, and so must not be None."""
        if isinstance(value.kind, Conflict):
            raise Refusal(f"A value here is {describe(value.kind)}. {value.kind.advice}")
        return self.present(value, TypeError, "None was used where a value is needed", absent=None)

    def flag(self, condition: Condition) -> Value:
        if isinstance(condition, bool):
            return constant(condition)
        return Value(BOOL, (self.result(f"zext i1 {condition} to i64"),))

    def negated(self, condition: Condition) -> Condition:
        return not condition if isinstance(condition, bool) else self.op("xor", condition, "true", "i1")

    def truth(self, value: Value) -> Condition:
        match kind := value.kind:
            case Constant():
                return bool(kind.value)
            case Maybe(item):
                inner = Value(item, value.words[1:])
                is_there = self.compare("ne", value.word, 0)
                return self.truth(self.choose(is_there, lambda: self.flag(self.truth(inner)), lambda: constant(False)))
            case Number() if kind.layout == "d":
                return self.result(f"fcmp une double {value.word}, 0.0")
            case Tuple(items):
                return bool(items)
            case Array():
                return self.truth(self.invoke(np.ndarray.__bool__, value))
            case Reference() if kind.has_items:
                return self.compare("ne", self.load(value.word, 8 * LENGTH), 0)
            case Reference() if hasattr(kind.cls, "__len__") or hasattr(kind.cls, "__bool__"):
                return self.truth(self.invoke(getattr(kind.cls, "__bool__", len), value))
        return self.compare("ne", self.plain(value).word, 0)

    def number(self, value: Value) -> tuple[Number, str]:
        kind = (value := self.plain(value)).kind
        if isinstance(kind, Number):
            return kind, value.word
        if isinstance(kind, Constant) and (found := number_kind(kind.value)):
            return found, float_word(kind.value) if found.layout == "d" else str(int(kind.value))
        if isinstance(kind, Array):
            return self.number(self.invoke(np.ndarray.item, value))
        raise Refusal(f"A number is needed here, and this is {describe(kind)}. Compute with numbers and arrays")

    def cast(self, value: Value, target: Number) -> str:
        """As `astype` does."""
        source, word = self.number(value)
        if source.dtype == target.dtype:
            return word
        if target.dtype.kind == "b":
            return self.flag(self.truth(Value(source, (word,)))).word
        if source.layout == "d" and target.layout == "q":
            word = self.call("llvm.fptosi.sat.i64.f64", "i64", ("double", word))
        elif source.layout != target.layout:
            word = self.result(f"sitofp i64 {word} to double")
        return self.narrowed(word, target.dtype)

    def narrowed(self, word: str, dtype: np.dtype[Any]) -> str:
        if dtype.itemsize == 8:
            return word
        if dtype.kind == "f":
            return self.result(f"fpext float {self.result(f'fptrunc double {word} to float')} to double")
        small = self.result(f"trunc i64 {word} to i{8 * dtype.itemsize}")
        return self.result(f"{'sext' if dtype.kind == 'i' else 'zext'} i{8 * dtype.itemsize} {small} to i64")

    def convert(self, value: Value, kind: Kind) -> Value:
        """To a kind that was merged from the value's own."""
        if value.kind == kind:
            return value
        match kind, value.kind:
            case Maybe(_, absent), Constant(given) if given is absent:
                return Value(kind, tuple("0.0" if code == "d" else "0" for code in kind.layout))
            case Maybe(item, absent), Maybe(inner) if value.kind.absent is absent:
                slots = self.slots(kind.layout)
                self.put(slots, self.convert(constant(absent), kind).words)
                with self.only_if(self.compare("ne", value.word, 0)):
                    self.put(slots, ("1", *self.convert(Value(inner, value.words[1:]), item).words))
                return Value(kind, self.get(slots))
            case Maybe(item), _:
                return Value(kind, ("1", *self.convert(value, item).words))
            case Number(), _:
                return Value(kind, (self.cast(value, kind),))
            case _, Constant(symbol) if kind is SYMBOL:
                return Value(kind, (str(self.symbols.number(symbol)),))
            case Tuple(items), _:
                return tuple_of(map(self.convert, items_of(value), items), kind.cls)
            case Array(dtype, ndim), _ if not isinstance(value.kind, Array) or value.kind.dtype != dtype:
                return self.invoke(np.array, value, constant(dtype), constant(ndim))._replace(kind=kind)
            case Reference(), Tuple():
                return self.build(kind, items_of(value))
        return Value(kind, value.words[: len(kind.layout)])


_UNSET = constant(UNSET)
_RAISE = ast.parse("raise error").body[0]


def raise_at(lines: Sequence[Line], error: BaseException) -> NoReturn:
    if lines:
        exec(lines[-1].code(_RAISE), {"error": error})
    raise error
