"""Reading a CSV log, as it is being written or as a spreadsheet has saved it again."""

import codecs
import csv
import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlnb.errors import UsageError

# Columns of whole numbers, in which a dot or a comma before three digits can only part thousands.
_COUNTS = ("l", "train/n_updates", "time/total_timesteps", "time/fps", "time/iterations", "time/episodes")
# Columns that only grow.
_CLOCKS = ("t", "time/total_timesteps")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_PADDING = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys(" '\xa0\u2009\u202f\u2019"))
_NOTHING = ("", "nan", "na", "n/a", "#n/a", "null", "none")


class UnreadableLogError(UsageError):
    """A log whose numbers cannot be known for sure."""


@dataclass
class Table:
    """`preamble` is the text above the header, and `lines` has each row's line number."""

    path: Path
    preamble: str
    cells: dict[str, list[str]]
    lines: list[int]
    decimal_mark: str | None

    def numbers(self, name: str) -> np.ndarray:
        """A column, with NaN for its empty cells."""
        return np.array(
            [self._number(name, cell, line) for cell, line in zip(self.cells[name], self.lines, strict=True)]
        )

    def whole_column(self, name: str) -> np.ndarray:
        """A column with a number in every row. Only a measurement may be NaN."""
        numbers = self.numbers(name)
        allowed = np.array([cell.lower() == "nan" and name not in _COUNTS + _CLOCKS for cell in self.cells[name]], bool)
        for line in np.array(self.lines)[np.isnan(numbers) & ~allowed]:
            raise UnreadableLogError(f"{self.path}, line {line} has no number for {name!r}. Mend or delete the row.")
        return numbers

    def values(self, name: str) -> Any:
        """A column as numbers, as booleans, or else as text."""
        words = [cell.lower() for cell in self.cells[name]]
        if words and set(words) <= {"true", "false"}:
            return np.array(words) == "true"
        try:
            numbers = self.numbers(name)
        except UnreadableLogError:
            return self.cells[name]
        return numbers.astype(np.int64) if all(re.fullmatch(r"-?\d{1,15}", word) for word in words) else numbers

    def _number(self, name: str, cell: str, line: int) -> float:
        text, problem = cell.translate(_PADDING), "is not a number. Mend the cell, or use the log as it was written"
        if text.lower() in _NOTHING:
            return math.nan
        # A spreadsheet leaves alone what it did not take for a number, such as 2.5e-05 among decimal commas.
        is_grouped = bool(_GROUPED["."].fullmatch(text))
        mark = "." if re.fullmatch(r"-?\d+\.\d+(e[-+]?\d+)?", text) and not is_grouped else self.decimal_mark
        if (
            name in _COUNTS
            and any(pattern.fullmatch(text) for pattern in _GROUPED.values())
            and not _is_padded(text, mark)
        ):
            return float(re.sub("[.,]", "", text))
        if (mark is None and re.search("[.,]", text)) or (mark == "," and is_grouped and text.count(".") == 1):
            problem = "may hold a decimal mark or a thousands mark. Save the file with decimal points, between commas"
        else:
            whole, point, fraction = text.partition(mark or ".")
            other = "." if mark == "," else ","
            # 12.345.678 is what a spreadsheet makes of 12.345678 where it expects a decimal comma.
            if _GROUPED[other].fullmatch(whole) and (point or other == ","):
                whole = whole.replace(other, "")
            try:
                if other not in whole and "_" not in text:
                    return float(f"{whole}.{fraction}" if point else whole)
            except ValueError:
                pass
        raise UnreadableLogError(f"{self.path}, line {line}: {cell!r} in the column {name!r} {problem}.")


def _is_padded(text: str, mark: str | None) -> bool:
    """Whether this is a count that was written with three decimals."""
    return mark is not None and text.endswith(f"{mark}000")


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The rows under the first line that `is_header`, or None for a file that has no whole header yet."""
    text = _decoded(path.read_bytes())
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise UnreadableLogError(f"{path} is not a CSV file: {error}. Save it as CSV.") from None
        rows = [(line, row) for line, row in rows if any(row)]
        start = next((index for index, (_, row) in enumerate(rows) if is_header(_names(row))), None)
        if start is not None:
            return _table(path, rows, start, delimiter, ended=text.endswith(("\n", "\r")))
    if len([line for line in re.split("[\r\n]", text)[:-1] if line.strip()]) < 2:
        return None
    raise UnreadableLogError(
        f"{path} has no header row with the columns r, l and t, as a Monitor writes, or with time/total_timesteps, "
        "as progress.csv has. Put the header back, and save the file as CSV."
    )


def _names(row: list[str]) -> list[str]:
    """In lower case, if someone has changed the case of the names that every log has."""
    retyped = any(cell != cell.lower() and cell.lower() in _COUNTS for cell in row)
    return [cell.lower() for cell in row] if retyped else row


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig").rstrip("\0\x1a")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _table(path: Path, rows: list[tuple[int, list[str]]], start: int, delimiter: str, ended: bool) -> Table:
    header = _names(rows[start][1])
    width = max(index for index, name in enumerate(header) if name) + 1
    body = [(line, row) for line, row in rows[start + 1 :] if _names(row) != header and "t_start" not in row[0]]
    if body and not ended and len(body[-1][1]) < width:
        del body[-1]
    for line, row in body:
        if any(row[width:]):
            raise UnreadableLogError(
                f"{path}, line {line} has more cells than the header has names. "
                "If its numbers have decimal commas, save it with semicolons between the cells."
            )
    cells = {name: [row[i] if i < len(row) else "" for _, row in body] for i, name in enumerate(header) if name}
    preamble = " ".join(cell for _, row in rows[:start] for cell in row)
    table = Table(path, preamble, cells, [line for line, _ in body], _decimal_mark(cells, delimiter))
    if not ended and body and body[-1][0] == rows[-1][0] and _last_row_is_cut(table, header[width - 1]):
        del table.lines[-1]
        for column in cells.values():
            del column[-1]
    return table


def _last_row_is_cut(table: Table, last_column: str) -> bool:
    """For a last row with no line end: the writer may be in the middle of it, or an editor has left the end off."""
    tail = Table(table.path, "", {last_column: table.cells[last_column][-2:]}, table.lines[-2:], table.decimal_mark)
    cell = tail.cells[last_column][-1]
    if last_column not in _CLOCKS:
        return bool(re.fullmatch(r"-|[-\d.]+e[-+]?", cell))
    try:
        clock = tail.numbers(last_column)
    except UnreadableLogError:
        return True
    return math.isnan(clock[-1]) or clock[-1] < clock[0]


def _decimal_mark(cells: dict[str, list[str]], delimiter: str) -> str | None:
    """The mark that most numbers prove. 1.234 and 1,234 prove nothing."""
    votes, has_commas = {".": 0, ",": 0}, False
    for name, column in cells.items():
        for text in (cell.translate(_PADDING) for cell in column[:500]):
            if _NUMBER.fullmatch(text) and (mark := max(".,", key=text.rfind)) in text:
                votes[mark] += not _GROUPED[mark].fullmatch(text)
                has_commas |= mark == "," and name not in _COUNTS
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    return "." if delimiter == "," and not has_commas else None
