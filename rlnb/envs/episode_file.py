"""The CSV file of a `Monitor` or a `VecMonitor`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlnb.csv_rows import as_cell, decode_row, encode_row, whole_rows
from rlnb.envs import make
from rlnb.errors import notice
from rlnb.files import LogFile, keep_copy

EXT = "monitor.csv"


class EpisodeFile:
    """A comment line of JSON, a header, and a row for each episode."""

    def __init__(
        self,
        name: str | os.PathLike[str],
        t_start: float,
        spec: Any,
        extra_keys: tuple[str, ...],
        overwrite: bool = True,
    ) -> None:
        path = Path(os.path.expanduser(name))
        if not path.name.endswith(EXT):
            path = path / EXT if path.is_dir() else path.with_name(f"{path.name}.{EXT}")
        self._columns, self._t_start = ("r", "l", "t", *extra_keys), t_start
        # Seconds from the file's t_start to this monitor's, so that the rows of all its runs are on one clock.
        self._offset = 0.0
        self._names = encode_row(map(as_cell, self._columns))
        comment = json.dumps({"t_start": t_start, "env_id": getattr(spec, "id", None)})
        self._log = LogFile(path, f"#{comment}\n".encode() + self._names)
        if (overwrite and not make.is_restarted_worker) or (earlier := self._log.read()).count(b"\n") < 2:
            self._log.start_anew(empty_lines=2)
        elif not self._continue(earlier):
            other = path.with_name(f"{t_start:.6f}.{path.name}")
            notice(f"{path} has other columns or was saved in another form, so the new episodes go to {other.name}.")
            self._log = LogFile(other, self._log.header)
            self._log.start_anew()

    def _continue(self, earlier: bytes, since: bytes = b"") -> bool:
        """Make the file `earlier` and then the rows `since`, if it is a monitor's with the same columns."""
        comment, _, table = earlier.partition(b"\n")
        start = _start_of(earlier)
        if start is None or decode_row(table[: table.find(b"\n") + 1]) != decode_row(self._names):
            return False
        offset = self._t_start - start
        rows = whole_rows(table, self._log.path)
        with suppress(ValueError, IndexError):  # This computer's clock may be behind the one that wrote the file.
            offset = max(offset, float(decode_row(rows[-1])[2]))
        for cells in map(decode_row, whole_rows(since, self._log.path)):
            rows.append(encode_row([*cells[:2], round(float(cells[2]) + offset, 6), *cells[3:]]))
        if (data := b"".join([comment, b"\n", *rows])) != self._log.read():
            self._log.rewrite(data)
        self._log.header, self._offset = comment + b"\n" + self._names, offset
        return True

    def sync(self, saved_at: float | None) -> None:
        """Write the rows that a full disk refused, and bring back those of a run that continues from a checkpoint.

        They are that run's if their file was begun before `saved_at`, and overwritten after. 0 stands for any time.
        """
        self.flush()
        if saved_at is None or self._t_start < saved_at:
            return
        with self._log.take_previous() as earlier:
            is_later_run = saved_at and (_start_of(earlier) or 0) > saved_at
            since = self._log.read().removeprefix(self._log.header)
            if earlier and not is_later_run and not self._continue(earlier, since):
                keep_copy(self._log.path, earlier, "had other columns, and is started again")

    def add(self, episode: dict[str, Any]) -> None:
        """Add a row to those that the next `flush` writes."""
        row = episode | {"t": round(episode["t"] + self._offset, 6)}
        self._log.write(encode_row(as_cell(row[column]) for column in self._columns))

    def flush(self) -> None:
        self._log.flush()


def _start_of(data: bytes) -> float | None:
    try:
        return float(json.loads(data.partition(b"\n")[0][1:])["t_start"])
    except (ValueError, LookupError, TypeError):
        return None
