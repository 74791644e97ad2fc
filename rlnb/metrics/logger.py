"""The logger: values are recorded by name, then dumped to every sink at once."""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rlnb import checks
from rlnb.files import writable_folder
from rlnb.metrics.csv_sink import CSVOutputFormat
from rlnb.metrics.sinks import HumanOutputFormat, JSONOutputFormat, KVWriter
from rlnb.metrics.tensorboard_sink import TensorBoardOutputFormat

DEBUG, INFO, WARN, ERROR, DISABLED = 10, 20, 30, 40, 50
FORMATS = ("stdout", "log", "csv", "json", "tensorboard")
Exclude = str | Sequence[str] | None


class Logger:
    """Collects values and writes them to `output_formats`. `configure` makes one from format names."""

    # Set by a model while it trains, so that what callbacks record reaches its history too.
    _on_dump: Callable[[int, dict[str, Any]], None] | None = None
    _has_begun = False

    def __init__(self, folder: str | None, output_formats: list[KVWriter]) -> None:
        self.dir = folder
        self.output_formats = output_formats
        self.level = INFO
        self.name_to_value: dict[str, Any] = defaultdict(float)
        self.name_to_count: dict[str, int] = defaultdict(int)
        self.name_to_excluded: dict[str, tuple[str, ...]] = {}

    def record(self, key: str, value: Any, exclude: Exclude = None) -> None:
        """Keep `value` for the next dump, in place of any earlier one. `exclude` names formats to leave it out of."""
        names = [exclude] if isinstance(exclude, str) else exclude or ()
        self.name_to_excluded[key] = tuple(checks.one_of("exclude", name, FORMATS) for name in names)
        self.name_to_value[key] = value

    def record_mean(self, key: str, value: float | None, exclude: Exclude = None) -> None:
        """Like `record`, but the dump gets the mean of all the values since the last one."""
        if value is not None:
            self.name_to_count[key] += 1
            mean = self.name_to_value[key]
            self.record(key, mean + (value - mean) / self.name_to_count[key], exclude)

    def dump(self, step: int = 0) -> None:
        """Write the recorded values to every sink, and clear them."""
        try:
            if self._on_dump is not None:
                self._on_dump(step, self.name_to_value)
            if self.level < DISABLED:
                self._each_sink(lambda sink: sink.write(self.name_to_value, self.name_to_excluded, step))
        finally:
            for record in (self.name_to_value, self.name_to_count, self.name_to_excluded):
                record.clear()

    def log(self, *args: Any, level: int = INFO) -> None:
        """Write a line to the sinks that are for people to read."""
        for sink in self.output_formats:
            if level >= self.level and isinstance(sink, HumanOutputFormat):
                sink.write_line(" ".join(map(str, args)))

    def debug(self, *args: Any) -> None:
        self.log(*args, level=DEBUG)

    def info(self, *args: Any) -> None:
        self.log(*args, level=INFO)

    def warn(self, *args: Any) -> None:
        self.log(*args, level=WARN)

    def error(self, *args: Any) -> None:
        self.log(*args, level=ERROR)

    def set_level(self, level: int) -> None:
        self.level = level

    def get_dir(self) -> str | None:
        return self.dir

    def close(self) -> None:
        self._each_sink(lambda sink: sink.close())

    def _begin(self, step: int) -> None:
        """A run starts at `step`. If that is not 0 and the files were only just opened, they are that run's."""
        for sink in self.output_formats:
            if isinstance(sink, KVWriter):
                sink._resume(step) if step and not self._has_begun else sink._flush()
        self._has_begun = True

    def _each_sink(self, call: Callable[[KVWriter], None]) -> None:
        """One sink's full disk does not keep a row from the others."""
        errors = []
        for sink in self.output_formats:
            try:
                call(sink)
            except OSError as error:
                errors.append(error)
        if errors:
            raise errors[0]


def make_output_format(_format: str, log_dir: str | os.PathLike[str], log_suffix: str = "") -> KVWriter:
    """The sink for "stdout", "log", "csv", "json" or "tensorboard", writing into `log_dir`."""
    if checks.one_of("format", _format, FORMATS) == "stdout":
        return HumanOutputFormat(sys.stdout)
    folder = writable_folder("the logs", log_dir)
    if _format == "tensorboard":
        return TensorBoardOutputFormat(folder)
    if _format == "log":
        return HumanOutputFormat(folder / f"log{log_suffix}.txt")
    return (CSVOutputFormat if _format == "csv" else JSONOutputFormat)(folder / f"progress{log_suffix}.{_format}")


def configure(folder: str | os.PathLike[str] | None = None, format_strings: Sequence[str] | None = None) -> Logger:
    """A logger for `model.set_logger`. By default it writes stdout, log and csv, into a new temporary folder."""
    names = [format_strings] if isinstance(format_strings, str) else format_strings
    formats = [checks.one_of("format", name, FORMATS) for name in (FORMATS[:3] if names is None else names)]
    path = tempfile.mkdtemp(prefix="rlnb-") if folder is None else checks.folder("folder", folder)
    logger = Logger(path, [make_output_format(name, path) for name in formats])
    if set(formats) - {"stdout"}:
        logger.log(f"Logging to {path}")
    return logger


def get_latest_run_id(log_path: str | os.PathLike[str] = "", log_name: str = "") -> int:
    """The highest N among the folders `log_name_N` in `log_path`, or 0."""
    stem = Path(os.path.expanduser(log_path), f"{log_name}_")
    endings = (path.name.removeprefix(stem.name) for path in stem.parent.glob("*") if path.name.startswith(stem.name))
    return max((int(ending) for ending in endings if ending.isdecimal()), default=0)
