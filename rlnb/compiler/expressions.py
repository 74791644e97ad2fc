"""Expressions, and loops over iterables."""

import ast
import builtins
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rlnb.compiler import containers
from rlnb.compiler.calls import Method, Nested
from rlnb.compiler.flow import Condition, Frame, Variable
from rlnb.compiler.inference import generalized
from rlnb.compiler.kinds import UNSET, Conflict, Maybe, Reference, Tuple, class_of
from rlnb.compiler.members import Super
from rlnb.compiler.operators import Operators
from rlnb.compiler.source import Definition, Refusal, assigned_in
from rlnb.compiler.values import NONE, Value, constant, is_known, items_of, known, tuple_of

# A loop over a tuple this short is written out, so each item keeps its own kind.
LONGEST_UNROLLED = 8
Body = Callable[[Value], None]
_COMPREHENSIONS = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}


@dataclass(eq=False)
class Generator(containers.Lazy):
    element: ast.expr
    clauses: list[ast.comprehension]
    first: Value
    frame: Frame

    @property
    def has_fixed_length(self) -> bool:
        is_unrolled = isinstance(self.first.kind, Tuple) and len(self.first.kind.items) <= LONGEST_UNROLLED
        return is_unrolled and len(self.clauses) == 1 and not self.clauses[0].ifs


class Expressions(Operators):
    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def evaluate(self, node: ast.expr) -> Value:
        frame = self.stack[-1]
        outer, frame.node = frame.node, node
        value = self._evaluate(node)
        frame.node = outer
        return value

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name):
                return self.look_up(name)
            case ast.Constant(literal):
                return constant(literal)
            case ast.Attribute(owner, name):
                return self.attribute(self.evaluate(owner), self.mangled(name))
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, sign, right):
                return self.operate(type(sign), self.evaluate(left), self.evaluate(right))
            case ast.Subscript(owner, index):
                return self.get_item(self.unchanging(owner), self.evaluate(index))
            case ast.Compare(left, signs, others):
                return self._chain(self.evaluate(left), signs, others)
            case ast.UnaryOp(ast.Not(), operand):
                return self.flag(self.negated(self.test(operand)))
            case ast.UnaryOp(sign, operand):
                return self.operate(type(sign), self.evaluate(operand))
            case ast.BoolOp(sign, operands):
                return self._short_circuit(isinstance(sign, ast.And), operands, self.evaluate)
            case ast.IfExp(test, yes, no):
                return self.choose(self.test(test), partial(self.evaluate, yes), partial(self.evaluate, no))
            case ast.Slice(start, stop, step):
                return constant(containers.Slice(*(self.evaluate(e) if e else NONE for e in (start, stop, step))))
            case ast.Tuple(elements):
                return self._sequence(tuple, elements, self.evaluate)
            case ast.List(elements):
                return self._sequence(list, elements, self.evaluate)
            case ast.Set(elements):
                return self.invoke(set, self._sequence(tuple, elements, self.evaluate))
            case ast.Dict(keys, values):
                return self._dict(keys, values)
            case ast.GeneratorExp(element, clauses):
                return constant(Generator(element, clauses, self.unchanging(clauses[0].iter), self.stack[-1]))
            case ast.ListComp(generators=clauses) | ast.SetComp(generators=clauses) | ast.DictComp(generators=clauses):
                element = _pair(node) if isinstance(node, ast.DictComp) else node.elt
                items = Generator(element, clauses, self.unchanging(clauses[0].iter), self.stack[-1])
                return self.invoke(_COMPREHENSIONS[type(node)], constant(items))
            case ast.NamedExpr(target, source):
                self.assign(target, value := self.evaluate(source))
                return value
            case ast.Lambda():
                return self.define(node)
            case ast.JoinedStr():
                raise Refusal("Text is put together only in raise, assert and print. Use a number or a fixed string")
        raise Refusal(f"{type(node).__name__.lower()} is not compiled. Collect the values in a list")

    def unchanging(self, node: ast.expr, is_deep: bool = False) -> Value:
        """A list that is written out where it is only read becomes a tuple, which needs no memory."""
        if isinstance(node, ast.List) or (is_deep and isinstance(node, ast.Tuple)):
            return self._sequence(
                tuple, node.elts, partial(self.unchanging, is_deep=True) if is_deep else self.evaluate
            )
        return self.evaluate(node)

    def mangled(self, name: str) -> str:
        if not name.startswith("__") or name.endswith("__"):
            return name
        return f"_{['', *self.stack[-1].function.__code__.co_qualname.split('.')][-2].lstrip('_')}{name}"

    def frame_of(self, name: str) -> Frame | None:
        frame: Frame | None = self.stack[-1]
        while frame is not None and name not in frame.names and (frame, name) not in self.variables:
            frame = frame.parent
        return frame

    def look_up(self, name: str) -> Value:
        if (frame := self.frame_of(name)) is not None:
            if (frame, name) not in self.variables and (frame.definition, name) not in self.partly_assigned:
                self.partly_assigned.add((frame.definition, name))
                self.inference.has_widened = True
            value = self.variables.get((frame, name), constant(UNSET))
            return self.present(value, UnboundLocalError, f"the variable {name!r} has no value here")
        frame = self._outermost()
        function, free = frame.function, frame.function.__code__.co_freevars
        if name in free and frame.closure is not None:
            return containers.field(self, frame.closure, name)
        if name in free:
            cell = function.__closure__[free.index(name)]
            return self.lift(self.assume(id(cell), partial(getattr, cell, "cell_contents")))
        if name not in function.__globals__ and hasattr(builtins, name):
            return constant(getattr(builtins, name))
        found = self.assume((id(function.__globals__), name), partial(function.__globals__.get, name, UNSET))
        return self.present(self.lift(found), NameError, f"name {name!r} is not defined")

    def _outermost(self) -> Frame:
        frame = self.stack[-1]
        while frame.parent is not None:
            frame = frame.parent
        return frame

    def define(self, definition: Definition) -> Value:
        given = definition.args
        pairs = [*zip(given.args[::-1], given.defaults[::-1], strict=False)]
        pairs += [(name, node) for name, node in zip(given.kwonlyargs, given.kw_defaults, strict=True) if node]
        return constant(Nested(definition, self.stack[-1], {name.arg: self.evaluate(node) for name, node in pairs}))

    def test(self, node: ast.expr) -> Condition:
        """Only the truth of `a and b` is needed, so the two may be of any kinds."""
        if isinstance(node, ast.BoolOp):
            is_and = isinstance(node.op, ast.And)
            return self.truth(self._short_circuit(is_and, node.values, lambda each: self.flag(self.test(each))))
        return self.truth(self.evaluate(node))

    def _short_circuit(self, is_and: bool, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Value]) -> Value:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        rest, is_true = partial(self._short_circuit, is_and, nodes[1:], evaluate), self.truth(first)
        return (
            self.choose(is_true, rest, lambda: first)
            if is_and
            else self.choose(is_true, partial(self.plain, first), rest)
        )

    def _chain(self, left: Value, signs: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Value:
        right = (self.unchanging if isinstance(signs[0], ast.In | ast.NotIn) else self.evaluate)(others[0])
        result = self.relate(type(signs[0]), left, right)
        if len(signs) == 1:
            return result
        return self.choose(self.truth(result), partial(self._chain, right, signs[1:], others[1:]), lambda: result)

    def _sequence(self, cls: type, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Value]) -> Value:
        parts = [
            self.plain(self.evaluate(each.value)) if isinstance(each, ast.Starred) else tuple_of([evaluate(each)])
            for each in nodes
        ]
        if all(isinstance(part.kind, Tuple) for part in parts):
            items = [item for part in parts for item in items_of(part)]
            return tuple_of(items) if cls is tuple else self.new(cls, items)
        result = self.new(cls)
        for part in parts:
            self.iterate(part, partial(containers.append, self, result))
        return result

    def _dict(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Value:
        pairs = [(self.evaluate(k) if k else None, self.evaluate(v)) for k, v in zip(keys, values, strict=True)]
        if all(key is not None and type(known(key)) is str for key, _ in pairs):
            return containers.new_record(self, dict, {known(key): value for key, value in pairs if key})
        result = containers.new_record(self, dict, {})
        for key, value in pairs:
            if key is None:
                self.invoke(dict.update, result, value)
            else:
                self.set_item(result, key, value)
        return result

    def _call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        if (function := known(callee)) is super:
            given = [self.evaluate(each) for each in node.args] or [
                self.look_up("__class__"),
                self._outermost().arguments[0],
            ]
            return constant(Super(known(given[0]), given[1]))
        if function is next and node.args and isinstance(node.args[0], ast.Name) and not self.stack[-1].is_library:
            raise Refusal("A variable cannot keep its place in an iterator. Make a list, and keep an index into it")
        owner = function.function if isinstance(function, Method) else function
        is_numpy = str(getattr(getattr(owner, "__objclass__", owner), "__module__", "")).startswith("numpy")
        only_reads = is_numpy or any(function is each for each in (min, max, sum, any, all, len, zip, enumerate))
        evaluate = partial(self.unchanging, is_deep=is_numpy) if only_reads else self.evaluate
        arguments, keywords = list[Value](), dict[str, Value]()
        for each in node.args:
            if isinstance(each, ast.Starred):
                arguments += self._spread(self.evaluate(each.value), function, node)
            else:
                arguments.append(evaluate(each))
        for keyword in node.keywords:
            value = evaluate(keyword.value)
            keywords |= {keyword.arg: value} if keyword.arg else self._named(value)
        self.stack[-1].node = node
        return self.call_value(callee, arguments, keywords)

    def _spread(self, value: Value, function: Any, call: ast.Call) -> list[Value]:
        """An array or a list must have as many items as the function has parameters left."""
        if isinstance((value := self.plain(value)).kind, Tuple):
            return items_of(value)
        if function is math.hypot:
            return [self.invoke(np.linalg.norm, value)]
        count, stars = _parameter_count(function), sum(isinstance(each, ast.Starred) for each in call.args)
        if count is None or stars > 1 or call.keywords:
            raise Refusal("This * needs a tuple of a fixed length. Pass the items one by one: f(x[0], x[1])")
        return containers.unpacked(self, value, count - len(call.args) + 1)

    def _named(self, value: Value) -> dict[str, Value]:
        kind = (value := self.plain(value)).kind
        if isinstance(kind, Reference) and not kind.has_items:
            fields = {name: containers.field(self, value, name) for name in list(kind.contents.fields)}
            if not any(isinstance(each.kind, Maybe) and each.kind.absent is UNSET for each in fields.values()):
                return {name: each for name, each in fields.items() if known(each) is not UNSET}
        raise Refusal("** in a call needs a dict whose keys never change. Name the arguments one by one")

    def iterate(self, iterable: Value, body: Body, carried: Sequence[Variable] = ()) -> None:
        """`carried` are the variables that the body may assign."""
        kind = (iterable := self.plain(iterable)).kind
        if isinstance(generator := known(iterable), Generator):
            self._generate(generator, body, carried)
        elif isinstance(kind, Tuple):
            is_mixed = isinstance(
                self.inference.merge_all(map(generalized, kind.items[LONGEST_UNROLLED:] and kind.items)), Conflict
            )
            if len(kind.items) > LONGEST_UNROLLED and not is_mixed:
                return self.iterate(self.new(tuple, items_of(iterable)), body, carried)
            for item in items_of(iterable):
                body(item)
        elif isinstance(kind, Reference) and kind.cls is dict and kind.has_items:
            self.iterate(self.invoke(dict.items, iterable), lambda pair: body(items_of(pair)[0]), carried)
        elif isinstance(kind, Reference) and class_of(kind) is dict:
            for name in list(kind.contents.fields):
                is_there = containers.is_there(self, containers.field(self, iterable, name))
                self.choose(is_there, partial(body, constant(name)), lambda: None)
        elif is_known(iterable) and isinstance(known(iterable), type):  # An enum.
            self.iterate(constant(self.in_python(tuple, known(iterable))), body, carried)
        else:
            items, counter = self.indexed(iterable), self.slots("q")
            self.put(counter, ["0"])

            def turn() -> None:
                (index,) = self.get(counter)
                self.put(counter, [self.op("add", index, 1)])
                self.check_signals()
                body(items.item(index))

            self.loop(carried, lambda: self.compare("slt", self.get(counter)[0], items.length()), turn)

    def _generate(self, generator: Generator, body: Body, carried: Sequence[Variable]) -> None:
        """The body runs inside the generator's loops, so nothing is computed that is not asked for."""
        outer, consumer = generator.frame, self.stack.copy()
        names = [name for clause in generator.clauses for name in assigned_in(clause)]
        frame = Frame(outer.function, generator.element, names, outer.is_library, outer, node=generator.element)

        def through(steps: Sequence[Any]) -> None:
            if not steps:
                element = self.evaluate(generator.element)
                self.stack[:] = consumer
                body(element)
                self.stack.append(frame)
            elif isinstance(clause := steps[0], ast.comprehension):
                source = generator.first if clause is generator.clauses[0] else self.unchanging(clause.iter)
                self.iterate(source, partial(take, clause.target, steps[1:]), carried)
            else:
                self.choose(self.test(clause), partial(through, steps[1:]), lambda: None)

        def take(target: ast.expr, steps: Sequence[Any], item: Value) -> None:
            self.assign(target, item)
            through(steps)

        self.stack.append(frame)
        through([step for clause in generator.clauses for step in (clause, *clause.ifs)])
        self.stack.pop()


def _parameter_count(function: Any) -> int | None:
    """None unless the function takes just one number of arguments."""
    if isinstance(function, np.ufunc):
        return function.nin
    if isinstance(function, Method):
        return (count := _parameter_count(function.function)) and count - 1
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    is_fixed = all(each.kind < each.VAR_POSITIONAL and each.default is each.empty for each in parameters)
    return len(parameters) if is_fixed else None


def _pair(node: ast.DictComp) -> ast.expr:
    """Made once, because places in the source are told apart by their nodes."""
    return vars(node).setdefault("pair", ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node))
