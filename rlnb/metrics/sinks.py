"""Sinks that write a logger's values as text: a table, CSV or JSON."""

import csv
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, TextIO

from rlnb.checkpoints.archive import replacing
from rlnb.metrics.media import MEDIA, FormatUnsupportedError

Excluded = dict[str, tuple[str, ...]]


class KVWriter:
    """Where a logger's values go. A subclass defines `write`."""

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define write(key_values, key_excluded, step).")

    def close(self) -> None:
        """Release whatever the sink holds open."""


def included(key_values: dict[str, Any], key_excluded: Excluded, *formats: str) -> dict[str, Any]:
    return {k: v for k, v in key_values.items() if not any(name in (key_excluded.get(k) or ()) for name in formats)}


def _plain_values(key_values: dict[str, Any], key_excluded: Excluded, *formats: str) -> dict[str, Any]:
    plain = {}
    for key, value in included(key_values, key_excluded, *formats).items():
        if isinstance(value, MEDIA):
            raise FormatUnsupportedError(
                f"{key!r} is {type(value).__name__.lower()} data, which the {formats[0]} format cannot hold. "
                "Record it with exclude=('stdout', 'log', 'json', 'csv')."
            )
        if hasattr(value, "tolist"):
            value = value.item() if value.reshape(-1).shape[0] == 1 else value.tolist()
        plain[key] = value
    return plain


class HumanOutputFormat(KVWriter):
    """A table, grouped by the part of each name before the slash. Values longer than `max_length` are shortened."""

    def __init__(self, filename_or_file: str | os.PathLike[str] | TextIO, max_length: int = 36) -> None:
        self.max_length = max_length
        self._target = filename_or_file
        # Notebooks and test runners swap sys.stdout, so it is looked up at each write.
        self._to_stdout = filename_or_file is sys.stdout
        if isinstance(filename_or_file, str | os.PathLike):
            Path(filename_or_file).write_text("")

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        rows, last_group = [], ""
        for key, value in sorted(_plain_values(key_values, key_excluded, "stdout", "log").items()):
            group, slash, name = key.partition("/")
            if slash and group != last_group:
                rows.append((f"{group}/", ""))
            last_group = group
            text = f"{value:.3g}" if isinstance(value, float) else str(value)
            cut = text if len(text) <= self.max_length else text[: self.max_length - 3] + "..."
            rows.append((f"   {name}" if slash else key, cut))
        if rows:
            left, right = (max(map(len, column)) for column in zip(*rows, strict=True))
            rule = "-" * (left + right + 7)
            self.write_line("\n".join([rule, *(f"| {name:{left}} | {text:{right}} |" for name, text in rows), rule]))

    def write_line(self, text: str) -> None:
        if isinstance(self._target, str | os.PathLike):
            with open(self._target, "a", encoding="utf-8") as file:
                print(text, file=file)
        else:
            print(text, file=sys.stdout if self._to_stdout else self._target, flush=True)


class JSONOutputFormat(KVWriter):
    """One JSON object on each line."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self._path = Path(filename).resolve()
        self._path.write_text("")

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        line = json.dumps(_plain_values(key_values, key_excluded, "json"), default=str)
        with open(self._path, "a", encoding="utf-8") as file:
            print(line, file=file)


class CSVOutputFormat(KVWriter):
    """One row for each dump. A new name adds a column, empty in the earlier rows."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self._path = Path(filename).resolve()
        self._path.write_text("")
        self.keys: list[str] = []

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        row = _plain_values(key_values, key_excluded, "csv")
        if new_keys := [key for key in row if key not in self.keys]:
            self._add_columns(new_keys)
        if row:
            with open(self._path, "a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self.keys, lineterminator="\n").writerow(row)

    def _add_columns(self, new_keys: list[str]) -> None:
        self.keys += new_keys
        writer = csv.DictWriter(text := io.StringIO(), self.keys, lineterminator="\n")
        writer.writeheader()
        with open(self._path, newline="", encoding="utf-8") as old:
            writer.writerows(csv.DictReader(old))
        with replacing(self._path) as new:
            new.write(text.getvalue().encode())
