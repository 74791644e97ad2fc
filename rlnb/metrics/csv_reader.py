"""Reading a CSV log that may still be being written, or that a spreadsheet has saved again."""

import csv
import heapq
import io
import math
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from rlnb.csv_rows import from_cell
from rlnb.errors import UsageError
from rlnb.metrics.number_formats import AmbiguousNumberError, find_decimal_mark, parse_number, parse_plain_column

_DELIMITERS = ",;\t|"
MAX_CELLS_PER_BYTE = 16
# Columns of integers, in which a dot or a comma before three digits can only be a thousands separator.
_COUNTS = ("l", "train/n_updates", "time/total_timesteps", "time/fps", "time/iterations", "time/episodes")
# Columns that never decrease.
_CLOCKS = ("t", "time/total_timesteps")
_strip, _lower = np.frompyfunc(str.strip, 1, 1), np.frompyfunc(str.lower, 1, 1)


class UnreadableLogError(UsageError):
    """A log whose numbers cannot be read unambiguously."""


@dataclass
class Table:
    """The cells of a CSV file by column name: numbers where pandas could parse them safely, and otherwise strings.

    `preamble` is the text above the header. `lines` holds
    each row's line number, not counting line breaks inside quoted cells.
    """

    path: Path
    preamble: str
    cells: dict[str, np.ndarray]
    lines: np.ndarray
    decimal_mark: str | None

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, with NaN for its empty cells."""
        if (cells := self.cells[name]).dtype != object:
            return cells.astype(float)
        if (plain := parse_plain_column(cells, None if name in _COUNTS else self.decimal_mark)) is not None:
            return plain
        return np.array([self._number(name, row) for row in range(len(cells))])

    def required_numbers(self, name: str) -> np.ndarray:
        """A column that must have a number in every row. Only a measurement, such as a return, may be "nan"."""
        numbers = self.numbers(name)
        for row in np.flatnonzero(np.isnan(numbers)).tolist():
            if name in _COUNTS + _CLOCKS or self.cells[name][row].lower() != "nan":
                raise UnreadableLogError(f"{self.location(row)} has no number for {name!r}. Fix or delete the row.")
        return numbers

    def values(self, name: str) -> Any:
        """A column as booleans, as integers, as floats, or else as text."""
        if self.cells[name].dtype != object:
            return self.cells[name]
        words = _lower(self.cells[name])
        distinct = set(words)
        if distinct and distinct <= {"true", "false"}:
            return words == "true"
        try:
            numbers = self.numbers(name)
        except UnreadableLogError:
            return list(map(from_cell, self.cells[name]))
        return numbers.astype(np.int64) if all(re.fullmatch(r"-?\d{1,15}", word) for word in distinct) else numbers

    def is_empty(self, name: str) -> bool:
        return self.cells[name].dtype == object and not any(self.cells[name])

    def location(self, row: int) -> str:
        line_breaks = sum(str(cell).count("\n") for column in self.cells.values() for cell in column[: row + 1])
        return f"{self.path}, line {self.lines[row] + line_breaks}"

    def without_last_row(self) -> "Table":
        return replace(self, cells={name: column[:-1] for name, column in self.cells.items()}, lines=self.lines[:-1])

    def _number(self, name: str, row: int) -> float:
        cell = self.cells[name][row]
        try:
            return parse_number(cell, self.decimal_mark, is_count=name in _COUNTS)
        except AmbiguousNumberError:
            problem = "may hold a decimal mark or a thousands mark. Save the file with decimal points, between commas"
        except ValueError:
            problem = "is not a number. Fix the cell, or use the log as it was written"
        raise UnreadableLogError(f"{self.location(row)}: {cell!r} in the column {name!r} {problem}.")


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The rows under the first line that `is_header` accepts, or None if the header has not been written yet."""
    from bs4 import UnicodeDammit

    if not (data := path.read_bytes()):
        return None
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    text = text.rstrip("\0\x1a")  # Padding after a crash, and DOS's end-of-file mark.
    # pandas must be told the delimiter and the header's line, so the first rows are read with each delimiter at once.
    above: dict[str, list[str]] = {delimiter: [] for delimiter in _DELIMITERS}
    try:
        for line, delimiter, row, end in heapq.merge(*(_rows(text, d) for d in _DELIMITERS), key=lambda each: each[0]):
            if is_header(header := _column_names(row)):
                preamble, body = " ".join(above[delimiter]), text[end:].lstrip("\n")
                line += len(text) - end - len(body)
                _require_dense(path, body, delimiter, len(header))
                if delimiter == "," and (columns := _parse_unedited(body, header)):
                    return Table(path, preamble, columns, line + 1 + np.arange(len(columns[header[0]])), ".")
                return _read_as_text(path, preamble, header, line, delimiter, body)
            above[delimiter] += row
    except csv.Error as error:
        raise UnreadableLogError(f"{path} is not a CSV file: {error}. Save it as CSV.") from None
    if len([line for line in re.split("[\r\n]", text)[:-1] if line.strip()]) < 2:
        return None
    raise UnreadableLogError(
        f"{path} has no header row with the columns r, l and t, as a Monitor writes, or with time/total_timesteps, "
        "as progress.csv has. Put the header back, and save the file as CSV."
    )


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, str, list[str], int]]:
    """Yields the line number, the delimiter, the cells, and the offset in `text` at which the row ends."""
    stream = io.StringIO(text, newline="")
    # With the wrong delimiter a long header is one cell, which is more than the csv module takes.
    with suppress(csv.Error) if delimiter != "," else nullcontext():
        for row in (reader := csv.reader(stream, delimiter=delimiter, skipinitialspace=True)):
            yield reader.line_num, delimiter, [cell.strip() for cell in row], stream.tell()


def _require_dense(path: Path, body: str, delimiter: str, width: int) -> None:
    """Every row is padded to the widest, so one wide row among many short ones would take quadratic memory."""
    limit, rows = MAX_CELLS_PER_BYTE * len(body) + 2**22, 1 + body.count("\n") + body.count("\r")
    if rows * max(width, body.count(delimiter)) <= limit:
        return
    lines = re.sub('"[^"]*"', "", body).splitlines()
    if len(lines) * (width := max(width, *map(str.count, lines, repeat(delimiter)))) > limit:
        raise UnreadableLogError(
            f"{path} has {len(lines):,} rows and {width:,} columns, nearly all of them missing. Delete the stray cells."
        )


def _column_names(row: list[str]) -> list[str]:
    """The names in lower case if someone has capitalised the standard columns, and otherwise unchanged."""
    is_capitalised = any(cell != cell.lower() and cell.lower() in _COUNTS for cell in row)
    return [from_cell(cell.lower() if is_capitalised else cell) for cell in row]


def _parse_unedited(body: str, header: list[str]) -> dict[str, np.ndarray] | None:
    """The columns of a log with a plain number or boolean in every cell, as a Monitor writes it. Otherwise None."""
    import pandas

    if not body.endswith("\n") or not all(header):
        return None
    # With these options an empty cell or a blank line makes its column text, which is refused below.
    options = {"header": None, "na_filter": False, "skip_blank_lines": False}
    try:
        frame = pandas.read_csv(io.StringIO(body), low_memory=False, **options)
        columns = {name: frame[index].to_numpy() for name, index in zip(header, frame, strict=True)}
    except ValueError:  # The rows are ragged, or there are none.
        return None
    # A count that pandas reads as a float may really have a thousands separator, as in 2.048.
    if any(column.dtype.kind not in ("i" if name in _COUNTS else "ifb") for name, column in columns.items()):
        return None
    return {name: each.astype(str).astype(object) if each.dtype == bool else each for name, each in columns.items()}


def _read_as_text(path: Path, preamble: str, header: list[str], header_line: int, delimiter: str, body: str) -> Table:
    named = [index for index, name in enumerate(header) if name]
    width = named[-1] + 1
    grid = _parse_as_text(body, delimiter, width)
    # A row that starts with a number is data. Others may be blank, or the first two lines of a concatenated log.
    is_data = np.isin(grid[:, 0].astype("U1"), list("-0123456789"))
    for index in np.flatnonzero(~is_data):
        row = grid[index].tolist()
        is_data[index] = any(row) and "t_start" not in row[0].lower() and _column_names(row[:width]) != header[:width]
    rows = np.flatnonzero(is_data)
    may_be_partial = is_data[-1] and not body.endswith(("\n", "\r"))
    if may_be_partial and _lacks_cells(grid[-1, :width], body, delimiter):
        rows, may_be_partial = rows[:-1], False
    cells = {header[index]: grid[rows, index] for index in named}
    table = Table(path, preamble, cells, header_line + rows, find_decimal_mark(cells, _COUNTS, delimiter))
    for row in np.flatnonzero(grid[rows, width:].astype(bool).any(axis=1)).tolist():
        raise UnreadableLogError(
            f"{table.location(row)} has more cells than the header has names. "
            "If its numbers have decimal commas, save it with semicolons between the cells."
        )
    if may_be_partial and _is_partial(table, header[width - 1]):
        return table.without_last_row()
    return table


def _parse_as_text(body: str, delimiter: str, min_columns: int) -> np.ndarray:
    """The stripped cells as a two-dimensional array of strings. Row 0 is empty, so row `i` is line `i` of `body`."""
    import pandas

    unquoted_lines = re.sub('"[^"]*"', "", body).splitlines()
    n_columns = max(2, min_columns, 1 + max(map(str.count, unquoted_lines, repeat(delimiter)), default=0))

    def parse(text: str) -> np.ndarray:
        # pandas takes the number of columns from the first row, so an empty row of full width goes in front.
        stream = io.StringIO(f"{delimiter * (n_columns - 1)}\n{text}")
        layout = {"sep": delimiter, "header": None, "usecols": range(n_columns), "skip_blank_lines": False}
        as_text = {"dtype": object, "na_filter": False, "skipinitialspace": True, "low_memory": False}
        return _strip(pandas.read_csv(stream, **layout, **as_text).to_numpy())

    with suppress(pandas.errors.ParserError):
        return parse(body)
    return parse(f'{body}"')  # The writer is in the middle of a quoted cell.


def _lacks_cells(last_row: np.ndarray, body: str, delimiter: str) -> bool:
    """pandas pads a short row with empty cells, so only the delimiters at the end of the text tell the two apart."""
    in_file, when_padded = (
        text[len(text.rstrip(f'{delimiter}" ')) :].count(delimiter) for text in (body, delimiter.join(last_row))
    )
    return in_file < when_padded


def _is_partial(table: Table, last_column: str) -> bool:
    """Whether the writer is in the middle of the last cell. An editor may just have removed the final line break."""
    if last_column not in _CLOCKS:
        return bool(re.fullmatch(r"-|[-\d.]+e[-+]?", table.cells[last_column][-1]))
    try:
        clock = [parse_number(c, table.decimal_mark, last_column in _COUNTS) for c in table.cells[last_column][-2:]]
    except ValueError:
        return True
    return math.isnan(clock[-1]) or clock[-1] < clock[0]
