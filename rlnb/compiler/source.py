"""Finding a function's syntax tree, and showing a user the line that cannot be compiled."""

import ast
import linecache
from contextlib import suppress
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


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    for _ in range(2):
        linecache.lazycache(code.co_filename, function.__globals__)
        if found := _definition(code, code.co_filename):
            return found
        linecache.checkcache(code.co_filename)
        _definition.cache_clear()
    raise Refusal(
        f"The source of {function.__qualname__} cannot be found. Define it in a file or a notebook cell, and if that "
        "file has changed since it was imported, reload it"
    )


@lru_cache(maxsize=1024)
def _definition(code: CodeType, file: str) -> Definition | None:
    lines, first = linecache.getlines(file), code.co_firstlineno
    if first > len(lines):
        return None
    if code.co_name == "<lambda>":
        return _lambda(code, "".join(lines))
    # Parsing whole files would take longer than compiling does. The function ends before some line that is no deeper.
    depth, last = _indent(lines[first - 1]), max(line or 0 for _, _, line in code.co_lines())
    before = "\n" * (first - 2) + "if True:\n" if depth else "\n" * (first - 1)
    for end in range(last, len(lines) + 1):
        if end == len(lines) or (_indent(lines[end]) <= depth and lines[end].strip()[:1] not in ("", "#")):
            with suppress(SyntaxError):
                for node in ast.parse(before + "".join(lines[first - 1 : end])).body[:1]:
                    found = node.body[0] if isinstance(node, ast.If) else node
                    return found if isinstance(found, ast.FunctionDef) and found.name == code.co_name else None
    return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _lambda(code: CodeType, source: str) -> Definition | None:
    """A line may have several, so it is known by the places of its instructions."""
    places = {(line, start, end) for line, _, start, end in code.co_positions()}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
                parts = (each for each in ast.walk(node.body) if isinstance(each, ast.expr))
                if places & {(each.lineno, each.col_offset, each.end_col_offset) for each in parts}:
                    return node
    return None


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
