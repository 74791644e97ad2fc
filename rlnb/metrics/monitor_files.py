"""Reading the CSV files that `Monitor` and `VecMonitor` write, in rlnb or in SB3."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.metrics.csv_reader import Table, UnreadableLogError, read_table

if TYPE_CHECKING:
    import pandas

X_TIMESTEPS, X_EPISODES, X_WALLTIME = X_AXES = ("timesteps", "episodes", "walltime_hrs")
WINDOW = 100


class LoadMonitorResultsError(UsageError):
    """A folder with no Monitor files."""


def get_monitor_files(path: str | os.PathLike[str]) -> list[str]:
    """The paths of the Monitor files in a folder."""
    return sorted(map(str, Path(checks.folder("path", path)).glob("*monitor.csv")))


def load_results(path: str | os.PathLike[str]) -> "pandas.DataFrame":
    """The episodes of all Monitor files in a folder, or of one file, in the order in which they ended.

    The columns are `r` (return), `l` (length), `t` (seconds since the first monitor began), `index` (the episode's
    place in its own file), and any that the monitors were told to add.
    """
    files = [path] if os.path.isfile(path := checks.folder("path", path)) else get_monitor_files(path)
    if not files:
        raise LoadMonitorResultsError(
            f"No monitor files, named *monitor.csv, are in {os.fspath(path)!r}. "
            "They are written by make_vec_env(..., monitor_dir=folder) and by Monitor(env, folder)."
        )
    return episodes_of([table for file in files if (table := read_table(Path(file), is_monitor_header))])


def is_monitor_header(names: list[str]) -> bool:
    return {"r", "l", "t"} <= set(names)


def episodes_of(tables: Sequence[Table]) -> "pandas.DataFrame":
    import pandas

    starts = [_start_time(table, needed=len(tables) > 1) for table in tables]
    frames = []
    for table, start in zip(tables, starts, strict=True):
        extras = {name: table.values(name) for name in table.cells if name not in ("r", "l", "t", "index")}
        lengths, times = table.required_numbers("l").astype(np.int64), _one_clock(table)
        columns = {"index": np.arange(len(times)), "r": table.required_numbers("r"), "l": lengths}
        frames.append(pandas.DataFrame(columns | {"t": times + (start - min(starts))} | extras))
    if not frames:
        return pandas.DataFrame({name: [] for name in ("index", "r", "l", "t")})
    return pandas.concat([f for f in frames if len(f)] or frames).sort_values("t", kind="stable", ignore_index=True)


def _one_clock(table: Table) -> np.ndarray:
    """The column t. Runs that SB3 appended to one file each count from 0, so each is moved behind the one before."""
    times = table.required_numbers("t")
    falls = np.flatnonzero(np.diff(times) < 0)
    # Rows that were sorted, logs that were joined, and monitors that share a file give other patterns.
    if (times[falls + 1] > times[falls] / 2).any() or (np.diff(table.lines) != 1).any():
        return times
    offsets = np.zeros(len(times))
    offsets[falls + 1] = times[falls]
    return times + np.cumsum(offsets)


def _start_time(table: Table, needed: bool) -> float:
    # A regex and not a JSON parser, because a spreadsheet splits the first line into quoted cells.
    if found := re.search(r"t_start\W+(\d+(?:[.,]\d+)?)", table.preamble):
        return float(found[1].replace(",", "."))
    if needed:
        raise UnreadableLogError(
            f"{table.path} has lost its first line, with t_start, so its episodes cannot be put in order among the "
            "other files'. Put the line back, or read this file alone."
        )
    return 0.0


def ts2xy(data_frame: "pandas.DataFrame", x_axis: str) -> tuple[np.ndarray, np.ndarray]:
    """The x values and returns of a table from `load_results`, by "timesteps", "episodes" or "walltime_hrs"."""
    checks.one_of("x_axis", x_axis, X_AXES)
    if not is_monitor_header(list(getattr(data_frame, "columns", []))):
        raise UsageError(f"ts2xy takes the table that load_results(folder) gives. It got {type(data_frame).__name__}.")
    lengths, seconds, returns = (data_frame[name].to_numpy() for name in "ltr")
    x = {X_TIMESTEPS: np.cumsum(lengths), X_EPISODES: np.arange(len(returns)), X_WALLTIME: seconds / 3600}
    return x[x_axis], returns


def trailing_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the last 100 values, or of all so far: what a model logs as `rollout/ep_rew_mean`."""
    if not len(values):
        return np.zeros(0)
    return np.convolve(values, np.ones(WINDOW))[: len(values)] / np.minimum(np.arange(1, len(values) + 1), WINDOW)
