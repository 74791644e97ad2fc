"""Finding the runs in log files and folders, rlnb's, SB3's or RLlib's, and reading each into the form of a history."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from rlnb.errors import MissingFileError, UsageError, nearest
from rlnb.metrics.csv_reader import Table, read_table
from rlnb.metrics.monitor_files import episodes_of, is_monitor_header, trailing_mean

Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]
_STEPS = "time/total_timesteps"
_RLLIB_STEPS = "num_env_steps_sampled_lifetime"
_RLLIB_NAMES = {
    "rollout/ep_rew_mean": "env_runners/episode_return_mean",
    "rollout/ep_len_mean": "env_runners/episode_len_mean",
    "eval/mean_reward": "evaluation/env_runners/episode_return_mean",
}


def read_runs(path: Path) -> dict[str, Curves]:
    """The runs under `path`, by name. A file is one run, and so is each folder that holds logs."""
    if (path := Path(os.path.expanduser(path))).is_file():
        name = path.resolve().parent.name if path.name in ("progress.csv", "monitor.csv", "result.json") else path.name
        if path.suffix == ".json":
            return {name: _from_rllib(path)}
        return {name: _from_events(path) if "tfevents" in path.name else _from_csv([path])}
    if not path.is_dir():
        match = nearest(path.name, [near.name for near in path.parent.glob("*")])
        raise MissingFileError(f"There is nothing at {str(path)!r}." + f" Did you mean {match!r}?" * bool(match))
    runs: dict[str, Curves] = {}
    for folder in [path, *sorted(filter(Path.is_dir, path.rglob("*")))]:
        if ".ipynb_checkpoints" in folder.relative_to(path).parts:
            continue
        name = path.resolve().name if folder == path else folder.relative_to(path).as_posix()
        # RLlib's CSV has only the columns of its first row, and its events count iterations.
        if (folder / "result.json").is_file() and (folder / "params.json").is_file():
            runs[name] = _from_rllib(folder / "result.json")
        elif any(folder.glob("*tfevents*")):
            runs[name] = _from_events(folder)
        elif files := list(folder.glob("progress.csv")) or sorted(folder.glob("*monitor.csv")):
            runs[name] = _from_csv(files)
    if not runs:
        raise UsageError(
            f"{str(path)!r} holds no TensorBoard logs, progress.csv or Monitor files. "
            "A model writes logs if it is given tensorboard_log='runs'."
        )
    return runs


def _from_events(path: Path) -> Curves:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def is_news(record: logging.LogRecord) -> bool:
        return "Purging expired events" not in record.getMessage()  # A resumed run asks for that.

    logging.getLogger("tensorboard").addFilter(is_news)
    try:
        events = EventAccumulator(str(path), size_guidance={"scalars": 0}).Reload()
    finally:
        logging.getLogger("tensorboard").removeFilter(is_news)
    points = {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    return {tag: _in_order(*np.array(pairs).T) for tag, pairs in points.items()}


def _from_rllib(path: Path) -> Curves:
    import pandas as pd

    try:
        table = pd.json_normalize(
            [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()], sep="/"
        )
        steps = table.get(_RLLIB_STEPS, pd.Series()) if table.empty else table[_RLLIB_STEPS]
    except (KeyError, ValueError, NotImplementedError) as error:
        raise UsageError(f"{str(path)!r} is not RLlib's result.json, with a result on each line: {error!r}") from None
    columns = {name: column.dropna() for name, column in table.select_dtypes("number").items()}
    curves = {name: _in_order(steps[each.index].to_numpy(), each.to_numpy(float)) for name, each in columns.items()}
    return curves | {ours: curves[theirs] for ours, theirs in _RLLIB_NAMES.items() if theirs in curves}


def _in_order(steps: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(steps, kind="stable")
    return steps[order].astype(np.int64), values[order]


def _is_header(names: list[str]) -> bool:
    return _STEPS in names or _RLLIB_STEPS in names or is_monitor_header(names)


def _from_csv(paths: list[Path]) -> Curves:
    tables = [table for path in paths if (table := read_table(path, _is_header))]
    if tables and {_STEPS, _RLLIB_STEPS} & tables[0].cells.keys():
        return _Progress(tables[0])
    episodes = episodes_of(tables)
    returns, lengths = episodes["r"].to_numpy(float), episodes["l"].to_numpy(float)
    columns = {
        "episode/return": returns,
        "episode/length": lengths,
        "rollout/ep_rew_mean": trailing_mean(returns),
        "rollout/ep_len_mean": trailing_mean(lengths),
    }
    return {name: (np.cumsum(lengths, dtype=np.int64), values) for name, values in columns.items() if len(values)}


class _Progress(Mapping[str, tuple[np.ndarray, np.ndarray]]):
    """The curves of a progress.csv. Columns are parsed on demand, so a text column raises only if it is requested."""

    def __init__(self, table: Table) -> None:
        self._table, self._steps = table, table.numbers(_STEPS if _STEPS in table.cells else _RLLIB_STEPS)
        self._names = {name: name for name in table.cells if not table.is_empty(name)}
        self._names |= {ours: theirs for ours, theirs in _RLLIB_NAMES.items() if theirs in self._names}

    def __getitem__(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        values = self._table.numbers(self._names[name])
        known = ~np.isnan(values + self._steps)
        return _in_order(self._steps[known], values[known])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
