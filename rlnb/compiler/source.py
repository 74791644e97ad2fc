"""Finding a function's syntax tree, and showing a user the line that cannot be compiled."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

Definition = ast.FunctionDef | ast.Lambda


class Line(NamedTuple):
    file: str
    number: int
    function: str

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f'  File "{self.file}", line {self.number}, in {self.function}\n    {text}'

    def code(self, statement: ast.stmt) -> CodeType:
        """Compile a statement so that a traceback shows this line for it."""
        placed = ast.parse(ast.unparse(statement))
        for node in ast.walk(placed):
            vars(node).update(lineno=self.number, end_lineno=self.number, col_offset=-1, end_col_offset=-1)
        return compile(placed, self.file, "exec").replace(co_name=self.function)


class Refusal(Exception):
    """Code that cannot be compiled. The message says why, and what to write instead."""

    # The user's lines that led there, outermost first.
    lines: tuple[Line, ...] = ()


@lru_cache(maxsize=64)
def _definitions(source: str) -> dict[tuple[int, str], list[Definition]]:
    found: dict[tuple[int, str], list[Definition]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            found.setdefault(([*node.decorator_list, node][0].lineno, node.name), []).append(node)
    return found


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    for _ in range(2):
        try:
            source = "".join(linecache.getlines(code.co_filename, function.__globals__))
            found = _definitions(source).get((code.co_firstlineno, code.co_name), [])
        except SyntaxError:
            found = []
        if len(found) > 1:  # Several lambdas on one line.
            places = {(line, column) for line, _, column, _ in code.co_positions()}
            found = [each for each in found if places & {(n.lineno, n.col_offset) for n in _expressions(each)}]
        if found:
            return found[0]
        linecache.checkcache(code.co_filename)
    raise Refusal(
        f"The source of {function.__qualname__} cannot be found. Define it in a file or a notebook cell, and if that "
        "file has changed since it was imported, reload it"
    )


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    return (each for each in ast.walk(node) if isinstance(each, ast.expr) and each is not node)


@lru_cache(maxsize=4096)
def assigned_in(node: ast.AST) -> tuple[str, ...]:
    """The variables that a statement or function assigns, without those of the scopes inside it."""
    names: list[str] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
            names.append(child.id)
        elif isinstance(child, ast.FunctionDef | ast.MatchAs | ast.ExceptHandler) and child.name:
            names.append(child.name)
        elif isinstance(child, ast.alias):
            names.append(child.asname or child.name.partition(".")[0])
        elif isinstance(child, ast.arg):
            names.append(child.arg)
        if not isinstance(child, ast.FunctionDef | ast.Lambda | ast.comprehension):
            names += assigned_in(child)
    return tuple(dict.fromkeys(names))
