"""What a model says about its training: episodes, speed and losses, written to its history and its logger."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
from torch import Tensor

from rlnb import checks
from rlnb.envs.step_results import episode_in, success_in
from rlnb.errors import notice
from rlnb.files import name_inside, writable_folder
from rlnb.metrics.episode_metrics import EpisodeMetrics, mean_of, metric_ways
from rlnb.metrics.history import History
from rlnb.metrics.logger import Logger, get_latest_run_id, make_output_format
from rlnb.vec.wrappers.monitor import is_monitored, sync_monitor_files
from rlnb.vec.wrappers.normalize import VecNormalize

# The history follows this many dimensions of each normalised observation. An image has tens of thousands.
TRACKED_DIMENSIONS = 512


def safe_mean(arr: Any) -> float:
    """The mean, or NaN without a warning where there is nothing to average."""
    return float(np.mean(arr)) if len(arr) else math.nan


def _mean(value: Any) -> float:
    return value.float().mean().item() if isinstance(value, Tensor) else float(np.mean(value))


def means(rows: Iterable[dict[str, Any]]) -> dict[str, float]:
    """The mean of each diagnostic, over the updates that gave it. One with a value for each transition is averaged."""
    rows, found = list(rows), {}
    for name in dict.fromkeys(chain.from_iterable(rows)):
        column = [row[name] for row in rows if name in row]
        found[name] = sum(column if set(map(type, column)) == {float} else map(_mean, column)) / len(column)
    return found


class Reporter:
    # When the model's checkpoint was saved, or 0 if it does not say. None once the model has trained again.
    _saved_at: float | None = None
    _has_failed_write = False

    def __init__(self, window: int) -> None:
        self.history = History()
        self.logger = Logger(None, [])
        self.logger_is_users = False
        self.run_folder: str | None = None
        self.episodes: deque[dict[str, Any]] = deque(maxlen=window)
        self.successes: deque[float] = deque(maxlen=window)
        # How many episodes of this run were truncated. None if it began in a file that does not say.
        self.truncations: int | None = 0
        self.metrics: EpisodeMetrics | None = None
        self.measures: deque[dict[str, float]] = deque(maxlen=window)
        self._own_names: set[str] = set()
        # Without a Monitor, the return and length of each env's episode are added up here.
        self.adds_up_episodes, self._totals = False, np.zeros((2, 0))
        self._seconds, self._started, self._first_step = 0.0, math.nan, 0

    def __getstate__(self) -> dict[str, Any]:
        # A copy of a model does not share the original's open files.
        return vars(self) | {"logger": Logger(None, []), "logger_is_users": False}

    def set_window(self, window: int) -> None:
        self.episodes, self.successes = deque(self.episodes, window), deque(self.successes, window)
        self.measures = deque(self.measures, window)

    @property
    def ways(self) -> dict[str, str]:
        return {} if self.metrics is None else self.metrics.ways

    def set_metrics(self, ways: dict[str, str]) -> None:
        if ways != self.ways:
            self.metrics = EpisodeMetrics(ways) if ways else None
            self.measures.clear()

    def begin(self, fresh: bool, step: int, verbose: int, tensorboard_log: str | None, name: str) -> None:
        """Start the clock and the logger for a `learn` or `resume`. A fresh run gets a new curve and a new folder."""
        if not self.logger_is_users:
            self._open_logger(fresh, step, verbose, tensorboard_log, name)
        elif isinstance(self.logger, Logger):
            self.logger._begin(step)
        self._seconds, self._first_step = 0.0, step
        if fresh:
            for record in (self.episodes, self.successes, self.measures):
                record.clear()
            self.history._clear()
            self.truncations = 0

    def _open_logger(self, fresh: bool, step: int, verbose: int, tensorboard_log: str | None, name: str) -> None:
        self.logger.close()
        sinks, folder = [make_output_format("stdout", "")] if verbose else [], None
        if tensorboard_log is not None:
            writable_folder("tensorboard_log", tensorboard_log)
            name = name_inside("tb_log_name", name)
            is_same_run = not fresh and re.fullmatch(rf"{re.escape(name)}_\d+", self.run_folder or "")
            if not is_same_run:
                self.run_folder = f"{name}_{get_latest_run_id(tensorboard_log, name) + fresh}"
            folder = os.path.join(tensorboard_log, str(self.run_folder))
            sinks.append(make_output_format("tensorboard", folder))
            if is_same_run and self._saved_at is not None:
                sinks[-1]._resume(step)
        if fresh:
            self.logger = Logger(None, [])
        self.logger.dir, self.logger.output_formats = folder, sinks
        if folder is not None:
            self.logger.log(f"Logging to {folder}")

    @contextmanager
    def listening(self, env: Any) -> Iterator[None]:
        """While training, let the history have the numbers that callbacks dump, and see that the logs are complete."""
        logger, saved_at = self.logger, self._saved_at if self._first_step else None
        if saved_at is not None or self._has_failed_write:
            sync_monitor_files(env, saved_at)
        logger._on_dump, self._saved_at, self._has_failed_write = self._record_dump, None, False
        try:
            yield
        except OSError:
            self._has_failed_write = True
            raise
        finally:
            logger._on_dump = None
            for sentence in () if self.metrics is None else self.metrics.missing():
                notice(f"In training, {sentence}")
            if not self.logger_is_users:
                with suppress(OSError):  # The dump that failed has raised, and its events wait for the next run.
                    logger.close()

    def _record_dump(self, step: int, values: dict[str, Any]) -> None:
        numbers = {k: v for k, v in values.items() if isinstance(v, Real) or getattr(v, "shape", None) == ()}
        self.history._record(step, {k: float(v) for k, v in numbers.items() if k not in self._own_names})

    @contextmanager
    def timing(self) -> Iterator[None]:
        self._started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds, self._started = self.seconds, math.nan

    @property
    def seconds(self) -> float:
        """Time spent training since `begin`, without pauses."""
        started = self._started
        return self._seconds + (0.0 if math.isnan(started) else time.perf_counter() - started)

    def episodes_restarted(self, env: Any) -> None:
        self.adds_up_episodes, self._totals = not is_monitored(env), np.zeros((2, env.num_envs))
        if self.metrics is not None:
            self.metrics.restart()

    def stepped(self, step: int, rewards: np.ndarray, ended: Any, infos: Any, normalizer: VecNormalize | None) -> None:
        """`ended` holds the indices of the envs whose episodes ended."""
        totals = self._totals if self.adds_up_episodes else None
        if totals is not None:
            totals[0] += rewards if normalizer is None else normalizer.old_reward
            totals[1] += 1
        if self.metrics is not None:
            for index, info in enumerate(infos):
                self.metrics.add(index, info)
        for index in ended:
            episode, success = episode_in(infos[index]), success_in(infos[index])
            if totals is not None:
                episode = episode or {"r": float(totals[0, index]), "l": int(totals[1, index])}
                totals[:, index] = 0
            if episode is not None:
                self.episodes.append(episode)
                if self.metrics is not None:
                    self.measures.append(self.metrics.finish(index))
                self.history._record(step, {"episode/return": float(episode["r"]), "episode/length": int(episode["l"])})
            if infos[index].get("TimeLimit.truncated"):
                self.truncations = (self.truncations or 0) + 1
            if success is not None:
                self.successes.append(success)

    def _episode_means(self) -> dict[str, float]:
        found = {}
        if self.episodes:
            found["rollout/ep_rew_mean"] = float(sum(map(itemgetter("r"), self.episodes))) / len(self.episodes)
            found["rollout/ep_len_mean"] = float(sum(map(itemgetter("l"), self.episodes))) / len(self.episodes)
        if self.successes:
            found["rollout/success_rate"] = sum(map(float, self.successes)) / len(self.successes)
        for key in dict.fromkeys(chain.from_iterable(self.measures)):
            found[f"metrics/{key}"] = mean_of(self.measures, key)
        return found

    def _remember(self, step: int, values: dict[str, Any]) -> None:
        self._own_names.update(values)
        self.history._record(step, values)

    def collected(self, step: int, normalizer: VecNormalize | None) -> None:
        """Add the episode means and the normaliser's statistics to the history, whatever `log_interval` is."""
        values: dict[str, Any] = self._episode_means()
        if normalizer is not None:
            for key, statistics in normalizer._obs_statistics().items():
                suffix = "" if key is None else f"/{key}"
                mean, var = (np.ravel(each)[:TRACKED_DIMENSIONS] for each in (statistics.mean, statistics.var))
                values[f"normalizer/obs_mean{suffix}"] = mean.astype(np.float32)
                values[f"normalizer/obs_std{suffix}"] = np.sqrt(var).astype(np.float32)
            values["normalizer/return_mean"] = float(normalizer.ret_rms.mean)
            values["normalizer/return_std"] = math.sqrt(normalizer.ret_rms.var)
        self._remember(step, values)

    def updated(self, step: int, stats: dict[str, float]) -> None:
        self.measured(step, {f"train/{name}": value for name, value in stats.items()})

    def measured(self, step: int, values: dict[str, float]) -> None:
        """The logger writes these with its next dump, as SB3's does. The history has them at once."""
        self._remember(step, values)
        for name, value in values.items():
            self.logger.record(name, value, "tensorboard" if name == "train/n_updates" else None)

    def dump(self, step: int, counters: dict[str, int]) -> None:
        seconds, averages = self.seconds, self._episode_means()
        self._own_names.update(averages)
        for name, value in averages.items():
            self.logger.record(name, value)
        self.logger.record("time/fps", int((step - self._first_step) / max(seconds, 1e-9)))
        for name, value in {**counters, "time_elapsed": int(seconds), "total_timesteps": step}.items():
            self.logger.record(f"time/{name}", value, "tensorboard")
        self.logger.dump(step)

    def state(self) -> dict[str, Any]:
        return {
            "history": self.history.__getstate__(),
            "episodes": [{"r": float(episode["r"]), "l": int(episode["l"])} for episode in self.episodes],
            "successes": [float(success) for success in self.successes],
            "truncations": self.truncations,
            "metrics": None if self.metrics is None else self.metrics.ways,
            "run_folder": self.run_folder,
            "saved_at": time.time(),
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        """SB3's files have no such state."""
        self._saved_at = float((state or {}).get("saved_at", 0))
        self.truncations = checks.optional(checks.whole)("truncations", (state or {}).get("truncations"))
        if state is None:
            return
        self.history.__setstate__(state["history"])
        self.episodes.extend({"r": float(each["r"]), "l": int(each["l"])} for each in state["episodes"])
        self.successes.extend(map(float, state["successes"]))
        self.run_folder = state["run_folder"]
        self.set_metrics(metric_ways("metrics", state.get("metrics")))
