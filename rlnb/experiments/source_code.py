"""Describing a function by its syntax tree, which is the same across Python versions and ignores formatting."""

import ast
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_IGNORED_FIELDS = ("annotation", "returns", "kind", "type_comment")
_MUTATING_METHODS = ("add", "append", "clear", "extend", "pop", "setdefault", "update")


def find_definition(code: CodeType) -> Definition | None:
    """The function's node in its file or notebook cell. None if Python has no source for it, as after `exec`."""
    linecache.checkcache(code.co_filename)
    found = []
    for node in _definitions("".join(linecache.getlines(code.co_filename))):
        first_line = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
        if (first_line, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name):
            found.append(node)
    if len(found) > 1:
        # Several lambdas start on this line. It is the innermost one whose body holds all of the code's positions.
        starts = [(line, start) for line, _, start, end in code.co_positions() if line and end and start is not None]
        found = [node for node in found if all(_contains(node.body, start) for start in starts)] if starts else []
    return found[-1] if found else None


@lru_cache(64)
def _definitions(source: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, Definition)]
    except SyntaxError:
        return []


def _contains(node: Any, position: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= position <= (node.end_lineno, node.end_col_offset)


def syntax_of(node: Any) -> Any:
    """A syntax tree as nested lists, without docstrings and annotations. `ast.dump` differs between versions."""
    if isinstance(node, list):
        is_docstring = [isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant) for each in node]
        return [syntax_of(each) for each, skip in zip(node, is_docstring, strict=True) if not skip]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: syntax_of(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]


def names_and_literals(function: FunctionType) -> list[Any]:
    """What stands in for the syntax tree where there is no source. It does not show a changed operator."""
    codes = list(_nested(function.__code__))
    literals = {each for code in codes for each in code.co_consts if not isinstance(each, CodeType)}
    return [{name for code in codes for name in code.co_names}, literals - {None, function.__doc__}]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def variables_of(function: FunctionType) -> dict[str, Any]:
    """The closure variables and globals that a function reads, and the attributes that it may take from modules."""
    codes = list(_nested(function.__code__))
    # `inspect.getclosurevars` skips nested functions, and takes `self.env` for a use of a global called `env`.
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    read = {each.argval for code in codes for each in dis.get_instructions(code) if each.opname in loads}
    found = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has not been assigned yet.
            found[name] = cell.cell_contents
    attributes = {name for code in codes for name in code.co_names}
    for name, module in list(found.items()):
        if isinstance(module, ModuleType):
            found |= {f"{name}.{attribute}": vars(module)[attribute] for attribute in attributes & vars(module).keys()}
    return found


def modified_by(definition: Definition) -> Iterator[str]:
    """The expressions that a function rebinds or changes in place, such as "LOG" for `LOG.append(x)`."""
    for node in ast.walk(definition):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                assigned = (each for each in ast.walk(definition) if isinstance(each, ast.Name))
                yield from {each.id for each in assigned if isinstance(each.ctx, ast.Store)} & set(names)
            case ast.Subscript(target, ctx=ast.Store()) | (ast.Attribute(ctx=ast.Store()) as target):
                yield ast.unparse(target)
            case ast.Call(ast.Attribute(target, method)) if method in _MUTATING_METHODS:
                yield ast.unparse(target)
