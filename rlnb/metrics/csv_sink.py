"""The sink that writes progress.csv."""

import os
from typing import Any

from rlnb.csv_rows import as_cell, decode_row, encode_row, from_cell, whole_rows
from rlnb.files import keep_copy
from rlnb.metrics.sinks import STEPS, Excluded, FileSink, plain_values, rows_until

# A new column means writing the file again. After this many, room is left for the header to grow in place.
_TIDY_REWRITES = 32


class CSVOutputFormat(FileSink):
    """One row for each dump. A new name adds a column, empty in the earlier rows.

    Where new names keep coming, the earlier rows stay short and blank lines follow the header, until `close`.
    """

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        super().__init__(filename)
        self.keys: list[str] = []
        self._columns: dict[str, int] = {}
        self._named = self._rewrites = self._room = 0

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        if row := plain_values(key_values, key_excluded, "csv"):
            self._add({str(key): as_cell(value) for key, value in row.items()})
            self._flush()

    def _add(self, row: dict[str, Any]) -> None:
        for key in row:
            if key not in self._columns:
                self._columns[key] = len(self.keys)
                self.keys.append(key)
        # Runs of empty cells are written as runs of commas, so a row costs only as much as it has values.
        cells, last = [], 0
        for column, value in sorted((self._columns[key], value) for key, value in row.items()):
            cells += [b"," * (column - last), encode_row([value, ""])[:-2]]
            last = column
        self._log.write((b"".join([*cells, b"," * (len(self.keys) - 1 - last)]) or b'""') + b"\n")

    def _flush(self) -> None:
        if self._named < len(self.keys):
            self._name_new_columns()
        self._log.flush()

    def _name_new_columns(self) -> None:
        log, names = self._log, b"," + encode_row(map(as_cell, self.keys[self._named :]))
        if len(names) <= self._room and log.path.is_file():
            with open(log.path, "r+b") as file:
                file.seek(len(log.header) - 1)
                file.write(names)
            log.header, self._named, self._room = log.header[:-1] + names, len(self.keys), self._room - len(names) + 1
        else:
            self._rewrite(self._rows(), leave_room=self._rewrites >= _TIDY_REWRITES)
            self._rewrites += 1

    def _rows(self) -> list[bytes]:
        written = self._log.read()[len(self._log.header) :].lstrip(b"\n")
        return whole_rows(written + self._log.waiting, self._log.path)

    def _rewrite(self, rows: list[bytes], leave_room: bool) -> None:
        header = encode_row(map(as_cell, self.keys))
        room = len(header) * leave_room
        if not leave_room:
            widths = (len(decode_row(row)) if b'"' in row else row.count(b",") + 1 for row in rows)
            rows = [row[:-1] + b"," * (len(self.keys) - n) + b"\n" for row, n in zip(rows, widths, strict=True)]
        self._log.rewrite(b"".join([header, b"\n" * room, *rows]))
        self._log.waiting.clear()
        self._log.header, self._named, self._room = header, len(self.keys), room

    def _resume(self, step: int) -> None:
        self._flush()
        with self._log.take_previous() as earlier:
            rows = [row.rstrip(b"\r\n") + b"\n" for row in whole_rows(earlier, self._log.path) if row.strip()]
            names = [from_cell(name) for name in decode_row(rows.pop(0))] if rows else []
            if STEPS not in names or len(set(names)) < len(names):
                if earlier:
                    keep_copy(self._log.path, earlier, f"has no single column {STEPS}, and is started again")
                return
            clock = slice(names.index(STEPS), names.index(STEPS) + 1)
            rows = rows_until(step, rows, lambda row: "".join(decode_row(row)[clock]), self._log.path, earlier)
            keys = list(dict.fromkeys(names + self.keys))
            for row in self._rows():
                cells = dict(zip(self.keys, decode_row(row), strict=False))
                rows.append(encode_row(cells.get(key, "") for key in keys))
            own, self.keys = self.keys, keys
            try:
                self._rewrite(rows, leave_room=False)
            except OSError:
                self.keys = own
                raise
            self._columns = {key: column for column, key in enumerate(keys)}

    def close(self) -> None:
        self._flush()
        if self._room:
            self._rewrite(self._rows(), leave_room=False)
