"""Rows of the CSV logs, in which a user's text stays text for a parser and for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from numbers import Number
from pathlib import Path
from typing import Any

from rlnb.errors import notice
from rlnb.files import keep_copy

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d*)?([eE][-+]?\d+)?\Z)'*[-=+@\t\r]")
_ROW = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')
_CELL = re.compile(rb'((?:[^",\r\n]++|"[^"]*+")*+)(?:,|\r?\n)')


def as_cell(value: Any) -> Any:
    if value is None or isinstance(value, Number):
        return value
    return f"'{text}" if _FORMULA.match(text := str(value)) else text


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def encode_row(cells: Iterable[Any]) -> bytes:
    """One row of what `as_cell` gave."""
    # The writer quotes only the line breaks that it ends rows with, which by default are both.
    csv.writer(text := io.StringIO()).writerow(cells)
    return f"{text.getvalue()[:-2]}\n".encode(errors="backslashreplace")


def decode_row(row: bytes) -> list[str]:
    """The inverse of `encode_row`. The csv module's reader refuses long cells."""
    cells = (cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell for cell in _CELL.findall(row))
    return [cell.decode(errors="replace") for cell in cells]


def whole_rows(data: bytes, path: Path) -> list[bytes]:
    """The rows of a log that is to be continued, without one that a crash has cut short."""
    rows, end = [], 0
    while row := _ROW.match(data, end):
        rows.append(row[0])
        end = row.end()
    if b"\n" in (rest := data[end:].rstrip(b"\0")):
        keep_copy(path, data, f"has a quote that is never closed, and continues from its row {len(rows):,}")
    elif rest:
        notice(f"{path} ends in an unfinished row, which is dropped: {rest.decode(errors='replace')!r:.200}")
    return rows
