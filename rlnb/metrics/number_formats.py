"""Parsing numbers that a spreadsheet has reformatted with decimal commas or thousands separators.

pandas' `decimal` and `thousands` options are not enough: one column can mix formats, and they would silently read
an ambiguous 1.234 as one of its two meanings.
"""

import math
import re
from collections.abc import Collection, Mapping

import numpy as np

_WITH_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
# Spaces and apostrophes are thousands separators in some locales.
_TO_ASCII = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys(" '\xa0\u2009\u202f\u2019"))
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")


class AmbiguousNumberError(ValueError):
    """A dot or a comma in the number may be a decimal mark or a thousands separator."""


def find_decimal_mark(cells: Mapping[str, np.ndarray], counts: Collection[str], delimiter: str) -> str | None:
    """The decimal mark of most unambiguous numbers in the first rows, or None. `counts` names the integer columns."""
    votes, has_commas = {".": 0, ",": 0}, False
    for name, column in cells.items():
        for text in (cell.translate(_TO_ASCII) for cell in column[:500]):
            if _NUMBER.fullmatch(text) and (mark := max(".,", key=text.rfind)) in text:
                votes[mark] += not _WITH_THOUSANDS[mark].fullmatch(text)
                has_commas |= mark == "," and name not in counts
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    return "." if delimiter == "," and not has_commas else None


def parse_plain_column(cells: np.ndarray, decimal_mark: str | None) -> np.ndarray | None:
    """Convert a whole column at once. Returns None if a cell has any other separator, and so needs `parse_number`."""
    if not re.fullmatch(f"[-+0-9eEnaif{decimal_mark or ''}]*", "".join(cells)):  # The letters are for nan and inf.
        return None
    if decimal_mark == ",":
        cells = np.array([cell.replace(",", ".") for cell in cells], object)
    try:
        return np.where(cells.astype(bool), cells, "nan").astype(float)
    except ValueError:
        return None


def parse_number(cell: str, decimal_mark: str | None, is_count: bool) -> float:
    """The number in one cell, or NaN for a missing value. Raises ValueError for anything else."""
    text = cell.translate(_TO_ASCII)
    if text.lower() in _MISSING:
        return math.nan
    has_thousands_dots = bool(_WITH_THOUSANDS["."].fullmatch(text))
    # A spreadsheet leaves unchanged what it did not recognise as a number, such as 2.5e-05 among decimal commas.
    mark = "." if re.fullmatch(r"-?\d+\.\d+(e[-+]?\d+)?", text) and not has_thousands_dots else decimal_mark
    has_three_decimals = mark is not None and text.endswith(f"{mark}000")
    if is_count and not has_three_decimals and any(pattern.fullmatch(text) for pattern in _WITH_THOUSANDS.values()):
        return float(re.sub("[.,]", "", text))
    if (mark is None and re.search("[.,]", text)) or (mark == "," and has_thousands_dots and text.count(".") == 1):
        raise AmbiguousNumberError(cell)
    integer, point, fraction = text.partition(mark or ".")
    separator = "." if mark == "," else ","
    # A bare 12.345.678 is refused: a spreadsheet that expects decimal commas turns 12.345678 into that.
    if _WITH_THOUSANDS[separator].fullmatch(integer) and (point or separator == ","):
        integer = integer.replace(separator, "")
    if separator in integer or "_" in text:
        raise ValueError(cell)
    return float(f"{integer}.{fraction}" if point else integer)
