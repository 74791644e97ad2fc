"""What `EvalCallback` keeps on the disk, and reads again when its run continues in another process."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from rlnb.checkpoints.archive import read_archive, reading
from rlnb.checkpoints.zips import open_zip, read_array
from rlnb.errors import UsageError
from rlnb.files import keep_copy, replacing

Columns = dict[str, list[Any]]


def write_evaluations(path: Path, columns: Columns) -> None:
    arrays: dict[str, Any] = {"timesteps": columns["timesteps"]}
    for name, rows in columns.items():
        if name != "timesteps" and rows:  # n_eval_episodes may have changed on the way.
            width = max(map(len, rows))
            arrays[name] = [[*row, *[math.nan] * (width - len(row))] for row in rows]
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_evaluations(path: Path, step: int) -> tuple[Columns, float]:
    """The evaluations up to `step`, and the best mean among all of them."""
    if not path.is_file():
        return {}, -math.inf
    try:
        with reading(path, "file of evaluations") as file, open_zip(file) as archive:
            arrays = {name.removesuffix(".npy"): read_array(archive, name) for name in archive.namelist()}
            count, best = int((arrays["timesteps"] <= step).sum()), np.nanmean(arrays["results"], axis=1).max()
            names = arrays.keys() & {"successes"} | {"timesteps", "results", "ep_lengths"}
            columns = {name: arrays[name][:count].tolist() for name in names}
    except UsageError:
        keep_copy(path, path.read_bytes(), "cannot be read, and is started again")
        return {}, -math.inf
    if later := len(arrays["timesteps"]) - count:
        keep_copy(path, path.read_bytes(), f"continues from step {step:,}, without the {later} evaluations after that")
    return columns, float(best)


def best_score(path: Path, logged: float) -> float:
    """The score of the best model at `path`. It was saved right after its evaluation, which ends its history."""
    if not path.is_file():
        return -math.inf
    try:
        state = read_archive(path, "model")
        scores = state["report"]["history"]["series"]["eval/mean_reward"]
        if scores["steps"][-1] == state["num_timesteps"]:
            return float(scores["values"][-1])
    except (UsageError, LookupError):  # SB3 wrote it, say.
        pass
    if logged == -math.inf:
        keep_copy(path, path.read_bytes(), "does not say what it scored, so the next evaluation replaces it")
    return logged
