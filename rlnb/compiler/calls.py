"""Calls. Every function is compiled into its caller, for the kinds of that call's arguments."""

import ast
import dataclasses
import inspect
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, EnumType, Flag
from functools import cache, lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from rlnb.compiler import arrays, containers
from rlnb.compiler.assembly import END, GLOBALS, NEXT
from rlnb.compiler.flow import Flow, Frame
from rlnb.compiler.inference import LONGEST_TUPLE, Inference, generalized, is_foreign, is_reference
from rlnb.compiler.kinds import Array, Constant, Contents, Number, Reference, describe
from rlnb.compiler.registry import INTRINSICS, SUBSTITUTES, is_registered
from rlnb.compiler.source import Definition, Refusal, assigned_in, definition_of
from rlnb.compiler.values import NONE, Value, constant, is_known, known, tuple_of

DEEPEST_CALL = 60
_OWN_GENERATOR = "Draw from self.np_random, as in self.np_random.normal(0, 1) or self.np_random.integers(4)"
_ADVICE = {
    "random": _OWN_GENERATOR,
    "numpy.random._generator": "Draw with the methods of self.np_random that docs/compiling.md lists",
    "numpy.random": _OWN_GENERATOR,
    "collections": "Use a plain dict, with .get(key, 0) for a key that may be missing",
    "time": "Count steps in place of reading the clock, and do not wait",
    "pygame": "Draw only in render(), and make the env with render_mode='rgb_array'",
    "numpy": "Write it with loops, arithmetic or the NumPy functions that docs/compiling.md lists",
}
_IN_INIT = "Do that in __init__, which runs in Python, and keep the result in numbers, lists or arrays"


@dataclass(eq=False)
class Method:
    function: Any
    receiver: Value


@dataclass(eq=False)
class Nested:
    """A function that compiled code defines."""

    definition: Definition
    frame: Frame
    defaults: dict[str, Value]


class Shared:
    """What the passes have in common."""

    def __init__(self) -> None:
        self.inference, self.partly_assigned = Inference(), set[Hashable]()
        # The mutable objects that the code reaches through global names. They are the fields of one dict.
        self.globals: dict[str, object] = {}
        self.globals_kind = Reference(dict, Contents())
        self.globals_kind.contents.examples.append(self.globals)
        # The code holds only while each of these functions gives its value.
        self.assumptions: dict[Hashable, tuple[Callable[[], object], object]] = {}


class Calls(Flow):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared.inference, shared.partly_assigned)
        self.shared = shared

    def evaluate(self, node: ast.expr) -> Value:
        raise NotImplementedError

    def execute(self, statements: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def build(self, kind: Reference, items: Sequence[Value]) -> Value:
        return containers.build(self, kind, items)

    def new(self, cls: type, items: Sequence[Value] = (), limit: str = "-1") -> Value:
        return containers.build(self, self.inference.made_at(self.place(), cls), items, limit)

    def assume(self, key: Hashable, read: Callable[[], object]) -> Any:
        value = read()
        if not self.stack[-1].is_library:
            self.shared.assumptions[key] = read, value
        return value

    def lift(self, value: object) -> Value:
        """A Python object that does not belong to the instance."""
        if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
            return tuple_of(map(self.lift, value), type(value))
        is_mutable = is_reference(value) or type(value) in (np.ndarray, np.random.Generator)
        if not is_mutable or callable(value):
            return Value(Constant(value))
        held = self.shared.globals
        name = next((name for name, each in held.items() if each is value), str(len(held)))
        held[name] = value
        return containers.field(self, Value(self.shared.globals_kind, (self.load(self.context(), 8 * GLOBALS),)), name)

    def invoke(self, function: Any, *arguments: Value) -> Value:
        return self.call_value(constant(function), arguments, {})

    def call_value(self, callee: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        callee = self.plain(callee)
        if isinstance(kind := callee.kind, Reference):
            return self._call_reference(callee, kind, arguments, keywords)
        function = known(callee)
        if isinstance(function, Method):
            return self.call_value(constant(function.function), [function.receiver, *arguments], keywords)
        if isinstance(function, Nested):
            outer = function.frame
            frame = Frame(outer.function, function.definition, (), outer.is_library, parent=outer)
            return self._inline(frame, function.defaults, arguments, keywords)
        given = [*arguments, *keywords.values()]
        if _is_pure(function) and all(is_known(e) and not isinstance(known(e), containers.Lazy) for e in given):
            result = self.in_python(function, *map(known, arguments), **{k: known(v) for k, v in keywords.items()})
            if not isinstance(result, np.ndarray | list):
                return constant(result)
        if not is_registered(function):
            return self._call_unregistered(function, arguments, keywords)
        if function in SUBSTITUTES:
            return self._call_substitute(function, arguments, keywords)
        if why := _why_not_callable(INTRINSICS[function], len(arguments), tuple(keywords)):
            raise _wrong_arguments(_name(function), why)
        return INTRINSICS[function](self, *arguments, **keywords) or NONE

    def _call_substitute(self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        """From arrays to a number, nothing can keep its temporaries. Reusing their memory keeps it in the cache."""
        kinds = {type(each.kind) for each in (*arguments, *keywords.values())}
        if self.stack[-1].is_library or Array not in kinds or not kinds <= {Array, Number}:
            return self._call_function(SUBSTITUTES[function], arguments, keywords, original=function)
        context = self.context()
        start, end = self.load(context, 8 * NEXT), self.load(context, 8 * END)
        result = self._call_function(SUBSTITUTES[function], arguments, keywords, original=function)
        if isinstance(result.kind, Number):
            with self.only_if(self.compare("eq", self.load(context, 8 * END), end)):
                self.store(start, context, 8 * NEXT)
        return result

    def in_python(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Compute with constants now. An exception is raised if and when the code gets there."""
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            self.fail(type(error), str(error).replace("{", "{{").replace("}", "}}"))

    def _call_reference(
        self, callee: Value, kind: Reference, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        if isinstance(kind.cls, CodeType):
            return self._call_function(kind.contents.examples[0], arguments, keywords, closure=callee)
        if kind.cls is MethodType:
            function, receiver = (containers.field(self, callee, name) for name in ("__func__", "__self__"))
            return self.call_value(function, [receiver, *arguments], keywords)
        return self.call_value(constant(kind.cls.__call__), [callee, *arguments], keywords)

    def _call_unregistered(self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        if isinstance(function, Value) or not callable(function):
            kind = function.kind if isinstance(function, Value) else Constant(function)
            raise Refusal(f"This calls {describe(kind)}. Choose among functions with `if`")
        if isinstance(function, np.ufunc):
            if keywords.keys() - {"out"} or len(arguments) != function.nin:
                raise _wrong_arguments(_name(function), "only its operands and out= are taken")
            result = arrays.apply_ufunc(self, function, arguments)
            if known(out := keywords.get("out", NONE)) is None:
                return result
            self.invoke(np.copyto, out, result)
            return out
        if isinstance(function, type) and issubclass(function, np.generic):
            return self.invoke(np.ndarray.astype, *arguments, constant(function))
        if isinstance(function, MethodType) and not is_foreign(function):
            return self.call_value(constant(function.__func__), [self.lift(function.__self__), *arguments], keywords)
        if isinstance(function, FunctionType) and not is_foreign(function):
            return self._call_function(function, arguments, keywords)
        if isinstance(function, EnumType) and not issubclass(function, Flag) and "_missing_" not in vars(function):
            members: Any = function
            return self.invoke(Enum, constant(tuple((each.value, each) for each in members)), *arguments)
        if isinstance(function, type) and not is_foreign(function) and not issubclass(function, Enum | Exception):
            return self._construct(function, arguments, keywords)
        if isinstance(inner := getattr(function, "__wrapped__", None), FunctionType) and not is_foreign(inner):
            return self._call_function(inner, arguments, keywords)  # Such as one under `lru_cache` or `njit`.
        advice = next((text for start, text in _ADVICE.items() if _module(function).startswith(start)), _IN_INIT)
        raise Refusal(f"{_name(function)} is not compiled. {advice}")

    def _construct(self, cls: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        if not (is_tuple := hasattr(cls, "_fields")) and not dataclasses.is_dataclass(cls):
            made = containers.new_record(self, cls, {})
            if cls.__init__ is not object.__init__:
                self.call_value(constant(cls.__init__), [made, *arguments], keywords)
            return made
        call = self.in_python(inspect.signature(cls).bind, *arguments, **keywords)
        call.apply_defaults()
        fields = {name: each if type(each) is Value else self.lift(each) for name, each in call.arguments.items()}
        if is_tuple:
            return tuple_of(fields.values(), cls)
        for each in dataclasses.fields(cls):
            if each.default_factory is not dataclasses.MISSING and type(call.arguments.get(each.name)) is not Value:
                fields[each.name] = self.invoke(each.default_factory)
        made = containers.new_record(self, cls, fields)
        if hasattr(cls, "__post_init__"):
            self.invoke(cls.__post_init__, made)
        return made

    def _call_function(
        self,
        function: Any,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        closure: Value | None = None,
        original: object = None,
    ) -> Value:
        definition, code = definition_of(function), function.__code__
        given = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        defaults = {key: self.lift(value) for key, value in [*given, *(function.__kwdefaults__ or {}).items()]}
        is_library = str(function.__globals__.get("__name__")).startswith(_LIBRARY)
        return self._inline(
            Frame(function, definition, (), is_library, None, closure), defaults, arguments, keywords, original
        )

    def _inline(
        self,
        frame: Frame,
        defaults: Mapping[str, Value],
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        original: object = None,
    ) -> Value:
        definition = frame.definition
        assert isinstance(definition, ast.FunctionDef | ast.Lambda)
        name = _name(original) if original else getattr(definition, "name", "a lambda")
        earlier = [each.arguments for each in self.stack if each.definition is definition and not frame.is_library]
        if len(self.stack) > DEEPEST_CALL or any(_kinds(each) == _kinds(arguments) for each in earlier):
            raise Refusal(f"{name} calls itself. Write it as a loop, with a list of the work that is left")
        bound = self._bind(name, definition.args, defaults, arguments, keywords)
        frame.names, frame.arguments, frame.node = assigned_in(definition), arguments, definition
        before = self.variables
        self.variables = before | {(frame, key): value for key, value in bound.items()}
        self.stack.append(frame)
        body = definition.body
        ends = self.attempt(lambda: self.execute(body) if isinstance(body, list) else self.evaluate(body))
        self.stack.pop()
        ends = frame.returns + ends
        if len(ends) == 1 and isinstance(known(ends[0].value), containers.Lazy | Nested):
            return self.join(ends)  # The result still needs the frame's variables.
        return self.join([edge._replace(variables=before) for edge in ends])

    def _bind(
        self,
        name: str,
        parameters: ast.arguments,
        defaults: Mapping[str, Value],
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
    ) -> dict[str, Value]:
        positional = [each.arg for each in parameters.posonlyargs + parameters.args]
        named = positional + [each.arg for each in parameters.kwonlyargs]
        others = {key: value for key, value in keywords.items() if key not in named}
        bound = {**defaults, **keywords, **dict(zip(positional, arguments, strict=False))}
        if parameters.vararg:
            bound[parameters.vararg.arg] = tuple_of(arguments[len(positional) :])
        elif len(arguments) > len(positional):
            raise _wrong_arguments(name, f"it takes only {len(positional)} by position")
        if parameters.kwarg:
            bound[parameters.kwarg.arg] = containers.new_record(self, dict, others)
        elif others:
            raise _wrong_arguments(name, f"it takes no {next(iter(others))}=")
        if missing := [each for each in named if each not in bound]:
            raise _wrong_arguments(name, f"it needs {missing[0]}")
        return bound


# An error there is shown at the user's line that led to it.
_LIBRARY = ("rlnb.compiler.", "rlnb.vec.compiled.", "rlnb.training.compiled_loop.")


@cache
def _why_not_callable(function: Callable[..., Any], count: int, names: tuple[str, ...]) -> str | None:
    try:
        inspect.signature(function).bind(*[None] * (1 + count), **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def _kinds(values: Sequence[Value]) -> list[object]:
    return [generalized(each.kind) for each in values]


def _is_pure(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    if isinstance(function, type):
        return function in (int, float, bool, str, np.dtype, np.iinfo, np.finfo) or (
            issubclass(function, np.generic | Enum) and function is not Enum
        )
    return owner is math or isinstance(owner, str | bytes) or isinstance(function, np.ufunc) or function in (ord, chr)


def _module(function: Any) -> str:
    owner = getattr(function, "__self__", getattr(function, "__objclass__", None))
    is_named = owner is None or inspect.ismodule(owner)
    home = function if is_named else owner if isinstance(owner, type) else type(owner)
    return str(getattr(home, "__module__", None) or type(function).__module__)


@lru_cache(maxsize=256)
def _name(function: Any) -> str:
    module, name = _module(function).replace("numpy", "np"), getattr(function, "__name__", repr(function))
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        name = f"{owner.__name__}.{name}"
    module = ".".join(part for part in module.split(".") if part not in ("builtins", "mtrand") and part[0] != "_")
    return f"{module}.{name}()".lstrip(".")


def _wrong_arguments(name: str, why: str) -> Refusal:
    return Refusal(f"{name} is not compiled with these arguments: {why}. Call it in a simpler way")
