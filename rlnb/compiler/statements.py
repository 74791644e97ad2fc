"""Statements. Those that raise, print or warn are handed to Python when they are reached, so they are exact."""

import ast
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rlnb.compiler import containers
from rlnb.compiler.assembly import Unreachable
from rlnb.compiler.calls import Method
from rlnb.compiler.expressions import Expressions
from rlnb.compiler.flow import Condition, Edge, Variable, raise_at
from rlnb.compiler.kinds import UNSET, Tuple, class_of
from rlnb.compiler.source import Line, Refusal, assigned_in
from rlnb.compiler.values import NONE, Value, constant, items_of, known, tuple_of

if TYPE_CHECKING:
    from rlnb.compiler.memory import Memory

_ADVICE = {
    ast.Global: "Keep what changes in an attribute of `self`",
    ast.Nonlocal: "Return the new value",
    ast.With: "Open files and the like in __init__",
}


def _only_reports(function: object) -> bool:
    function = function.function if isinstance(function, Method) else function
    is_logger = isinstance(getattr(function, "__self__", None), logging.Logger)
    module = getattr(function, "__module__", None)
    return is_logger or function is print or function is warnings.warn or module in ("logging", "gymnasium.logger")


class Compiler(Expressions):
    def execute(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.stack[-1].node = statement
            self._execute(statement)

    def _execute(self, node: ast.stmt) -> None:
        frame = self.stack[-1]
        match node:
            case ast.Assign(targets, source):
                value = (self.unchanging if isinstance(targets[0], ast.Tuple) else self.evaluate)(source)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign(target, sign, source):
                read, write = self._place_of(target)
                write(self.operate_in_place(type(sign), read(), self.evaluate(source)))
            case ast.AnnAssign(target, _, source):
                if source is not None:
                    self.assign(target, self.evaluate(source))
            case ast.If(test, yes, no):
                self.choose(self.test(test), partial(self.execute, yes), partial(self.execute, no))
            case ast.Return(source):
                frame.returns.append(self.edge(NONE if source is None else self.evaluate(source)))
                raise Unreachable
            case ast.Expr(ast.Call(ast.Name() | ast.Attribute(ast.Name() | ast.Attribute(ast.Name())) as callee)) if (
                self._names_a_report(callee)
            ):
                self._run_in_python(node)
            case ast.Expr(source):
                self.evaluate(source)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Break() | ast.Continue():
                frame.loops[-1][isinstance(node, ast.Continue)].append(self.edge())
                raise Unreachable
            case ast.Raise(error) if error is not None:
                self._raise(node, error.func if isinstance(error, ast.Call) else error)
            case ast.Assert(test, message):
                name = ast.copy_location(ast.Name("AssertionError", ast.Load()), node)
                failure = ast.Raise(ast.Call(name, [message] if message else [], []))
                self.choose(self.test(test), lambda: None, partial(self._raise, failure, name))
            case ast.Try(finalbody=[]):
                self._try(node)
            case ast.Match(subject, cases):
                self._match(self.evaluate(subject), cases)
            case ast.FunctionDef(name, decorator_list=[]):
                self.variables[frame, name] = self.define(node)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target)
            case ast.Import() | ast.ImportFrom(level=0):
                self._import(node)
            case ast.Pass():
                pass
            case _:
                advice = _ADVICE.get(type(node), "Write it with assignments, `if` and loops")
                raise Refusal(f"This statement is not compiled. {advice}")

    def assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            return self._place_of(target)[1](value)
        star = next((index for index, each in enumerate(target.elts) if isinstance(each, ast.Starred)), None)
        value, count = self.plain(value), len(target.elts)
        items = containers.unpacked(self, value, count) if star is None else self._around(value, star, count - star - 1)
        for part, item in zip(target.elts, items, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _around(self, value: Value, before: int, after: int) -> list[Value]:
        """So many items from each end, and the list of those between. Items that no list can hold stay a tuple."""
        value = value if isinstance(value.kind, Tuple) else self.invoke(list, value)
        is_long_enough = self.truth(self.relate(ast.GtE, self.invoke(len, value), constant(before + after)))
        self.choose(is_long_enough, lambda: None, partial(self.fail, ValueError, "not enough values to unpack"))
        rest = self.get_item(value, constant(containers.Slice(constant(before), constant(-after or None), NONE)))
        if isinstance(rest.kind, Tuple) and len({class_of(each) for each in rest.kind.items}) <= 1:
            rest = self.new(list, items_of(rest))
        ends = [self.get_item(value, constant(index)) for index in (*range(before), *range(-after, 0))]
        return [*ends[:before], rest, *ends[before:]]

    def _place_of(self, target: ast.expr) -> tuple[Callable[[], Value], Callable[[Value], None]]:
        """Functions that read and assign it. What leads to it is evaluated once."""
        if isinstance(target, ast.Attribute):
            member = self.evaluate(target.value), self.mangled(target.attr)
            return partial(self.attribute, *member), partial(self.set_attribute, *member)
        if isinstance(target, ast.Subscript):
            item = self.evaluate(target.value), self.evaluate(target.slice)
            return partial(self.get_item, *item), partial(self.set_item, *item)
        assert isinstance(target, ast.Name)
        variable = self.stack[-1], target.id
        return partial(self.look_up, target.id), lambda value: self.variables.update({variable: value})

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
            owner = self.plain(self.evaluate(target.value))
            self.invoke(getattr(class_of(owner.kind), "pop", None), owner, self.evaluate(target.slice))
        elif not isinstance(target, ast.Name):
            raise Refusal("`del` is compiled for one item of a list or dict. Assign None or a shorter list")

    def _import(self, node: ast.stmt) -> None:
        imported: dict[str, Any] = {}
        self.in_python(exec, ast.unparse(node), {}, imported)
        self.variables.update({(self.stack[-1], name): self.lift(each) for name, each in imported.items()})

    def _loop(self, node: ast.For | ast.While) -> None:
        frame, breaks = self.stack[-1], list[Edge]()
        carried: list[Variable] = [(frame, name) for name in assigned_in(node)]

        def turn(item: Value = NONE) -> None:
            if isinstance(node, ast.For):
                self.assign(node.target, item)
            else:
                self.check_signals()
            frame.loops.append((breaks, continues := list[Edge]()))
            ends = self.attempt(partial(self.execute, node.body))
            frame.loops.pop()
            frame.node = node
            self.join(ends + continues)

        def whole() -> None:
            if isinstance(node, ast.For):
                self.iterate(self.unchanging(node.iter), turn, carried)
            else:
                self.loop(carried, partial(self.test, node.test), turn)
            self.execute(node.orelse)

        self.join(self.attempt(whole) + breaks)

    def _try(self, node: ast.Try) -> None:
        count = len(self.handlers)
        clauses = [
            (known(self.evaluate(each.type)) if each.type else Exception, list[Edge]()) for each in node.handlers
        ]
        self.handlers += clauses[::-1]
        passed = self.attempt(partial(self.execute, node.body))
        del self.handlers[count:]
        ends = []
        for edges, body in [
            (passed, node.orelse),
            *((e, h.body) for (_, e), h in zip(clauses, node.handlers, strict=True)),
        ]:
            ends += self.attempt(partial(self._continue_from, edges, body))
        self.join(ends)

    def _continue_from(self, edges: list[Edge], statements: Sequence[ast.stmt]) -> None:
        self.join(edges)
        self.execute(statements)

    def _match(self, subject: Value, cases: Sequence[ast.match_case]) -> None:
        if cases:
            case = cases[0]
            fits = self._fits(subject, case.pattern)
            if (guard := case.guard) is not None:
                fits = self.truth(self.choose(fits, lambda: self.flag(self.test(guard)), lambda: constant(False)))
            self.choose(fits, partial(self.execute, case.body), partial(self._match, subject, cases[1:]))

    def _fits(self, subject: Value, pattern: ast.pattern) -> Condition:
        match pattern:
            case ast.MatchValue(source):
                return self.truth(self.relate(ast.Eq, subject, self.evaluate(source)))
            case ast.MatchSingleton(literal):
                return self.truth(self.relate(ast.Is, subject, constant(literal)))
            case ast.MatchOr(patterns):
                return self.truth(self.invoke(any, tuple_of(self.flag(self._fits(subject, each)) for each in patterns)))
            case ast.MatchSequence(patterns) if len(getattr(subject.kind, "items", ())) == len(patterns):
                return self.truth(
                    self.invoke(all, tuple_of(map(self.flag, map(self._fits, items_of(subject), patterns))))
                )
            case ast.MatchAs(None, name):
                self.variables[self.stack[-1], name or "_"] = subject
                return True
        raise Refusal("This pattern is not compiled. Use `if` and `elif`")

    def _names_a_report(self, callee: ast.expr) -> bool:
        """Only names and attributes are evaluated, so doing it twice changes nothing."""
        return _only_reports(known(self.evaluate(callee)))

    def _raise(self, node: ast.stmt, error: ast.expr) -> None:
        if self.handlers:
            self.catch(known(self.evaluate(error)))
        self._run_in_python(node)
        self.leave()
        raise Unreachable

    def _run_in_python(self, node: ast.stmt) -> None:
        frame, lines = self.stack[-1], self.lines()
        function, free = frame.function, frame.function.__code__.co_freevars
        names = sorted({each.id for each in ast.walk(node) if isinstance(each, ast.Name)})
        found = {name: self.variables.get((self.frame_of(name), name)) for name in names}  # type: ignore[arg-type]
        values = {name: each for name, each in found.items() if each} | {n: self.look_up(n) for n in names if n in free}
        bundle = tuple_of(values.values())
        self.store_words(bundle.kind.layout, bundle.words, address := self.allocate(8 * len(bundle.words)))
        line = Line(function.__code__.co_filename, frame.node.lineno, function.__name__)
        kind, keys, is_library = bundle.kind, list(values), frame.is_library
        assert isinstance(kind, Tuple)

        def run(memory: "Memory", address: int, _: int) -> None:
            given = {
                name: each for name, each in zip(keys, memory.read(kind, address), strict=True) if each is not UNSET
            }
            try:
                exec(line.code(node), function.__globals__ | given)
            except Exception:
                if not is_library:
                    raise
                error = sys.exception()
            else:
                return
            raise_at(lines, error.with_traceback(None))  # type: ignore[union-attr]

        self.leave_unless(self.call_out(run, address))
