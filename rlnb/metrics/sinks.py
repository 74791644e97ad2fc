"""What every sink does, and those that write a logger's values as a table or as JSON."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from rlnb.files import LogFile, keep_copy
from rlnb.metrics.media import MEDIA, FormatUnsupportedError

Excluded = dict[str, tuple[str, ...]]
STEPS = "time/total_timesteps"


class KVWriter:
    """Where a logger's values go. A subclass defines `write`."""

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define write(key_values, key_excluded, step).")

    def close(self) -> None:
        """Release whatever the sink holds open."""

    def _flush(self) -> None:
        """Write what a full disk refused."""

    def _resume(self, step: int) -> None:
        """The run continues from `step`, so keep what it logged up to there."""


class FileSink(KVWriter):
    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self._log = LogFile(filename)
        self._log.start_anew()

    def _flush(self) -> None:
        self._log.flush()

    def close(self) -> None:
        self._flush()


def rows_until(step: int, rows: list[bytes], step_of: Callable[[bytes], Any], path: Path, whole: bytes) -> list[bytes]:
    """The rows up to a checkpoint's step. Later ones describe training that was lost, and that is now done again."""
    for index in reversed(range(end := len(rows))):
        with suppress(ValueError, TypeError, LookupError):  # A row need not have a step.
            if float(step_of(rows[index])) <= step:
                break
            end = index
    if end < len(rows):
        keep_copy(path, whole, f"continues from step {step:,}, without the {len(rows) - end:,} rows logged after that")
    return rows[:end]


def included(key_values: dict[str, Any], key_excluded: Excluded, *formats: str) -> dict[str, Any]:
    return {k: v for k, v in key_values.items() if not any(name in (key_excluded.get(k) or ()) for name in formats)}


def plain_values(key_values: dict[str, Any], key_excluded: Excluded, *formats: str) -> dict[str, Any]:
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
        self._target: Any = filename_or_file
        # Notebooks and test runners swap sys.stdout, so it is looked up at each write.
        self._to_stdout = filename_or_file is sys.stdout
        self._log = LogFile(filename_or_file) if isinstance(filename_or_file, str | os.PathLike) else None
        if self._log is not None:
            self._log.start_anew(empty_lines=1)

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        rows, last_group = [], ""
        for key, value in sorted(plain_values(key_values, key_excluded, "stdout", "log").items()):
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
        if self._log is None:
            print(text, file=sys.stdout if self._to_stdout else self._target, flush=True)
        else:
            self._log.write(f"{text}\n".encode(errors="backslashreplace"))
            self._log.flush()

    def _flush(self) -> None:
        if self._log is not None:
            self._log.flush()

    def _resume(self, step: int) -> None:
        if self._log is not None:
            self._log.flush()
            with self._log.take_previous() as earlier:
                if earlier:
                    self._log.rewrite(earlier.removesuffix(b"\n") + b"\n" + self._log.read())

    def close(self) -> None:
        self._flush()


class JSONOutputFormat(FileSink):
    """One JSON object on each line."""

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        self._log.write(json.dumps(plain_values(key_values, key_excluded, "json"), default=str).encode() + b"\n")
        self._log.flush()

    def _resume(self, step: int) -> None:
        self._flush()
        with self._log.take_previous() as earlier:
            if earlier:
                *lines, unfinished = earlier.split(b"\n")
                if unfinished:
                    keep_copy(self._log.path, earlier, "ended in an unfinished line, which is dropped")
                lines = rows_until(step, lines, lambda line: json.loads(line)[STEPS], self._log.path, earlier)
                self._log.rewrite(b"\n".join([*lines, self._log.read()]))
