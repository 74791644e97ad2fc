"""Logs under a full disk, a kill and a resume, and with any text in them."""

import csv
import io
import json
import os
import shutil
import time

import gymnasium as gym
import numpy as np
import pandas
import pytest
import stable_baselines3.common.monitor as sb3_monitor
from disk import full_at
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlnb
from rlnb.metrics.log_reader import read_runs

from helpers import CountingEnv

STEPS = "time/total_timesteps"
FORMATS = ["log", "csv", "json", "tensorboard"]


def a2c(env=None, **settings):
    return rlnb.A2C("MlpPolicy", env or CountingEnv(), seed=0, engine="torch", **settings)


def stop_at(step):
    return lambda locals_, _: locals_["self"].num_timesteps != step


def event_steps(folder):
    return [event.step for event in EventAccumulator(str(folder)).Reload().Scalars("time/fps")]


def logged_steps(folder):
    return {
        "log": [int(row.split("|")[2]) for row in (folder / "log.txt").read_text().splitlines() if "total_t" in row],
        "csv": pandas.read_csv(folder / "progress.csv")[STEPS].tolist(),
        "json": [json.loads(line)[STEPS] for line in (folder / "progress.json").read_text().splitlines()],
        "tensorboard": event_steps(folder),
    }


@pytest.mark.parametrize("room", [150, 420, 700, 1500])
def test_every_log_has_every_row_once_there_is_room(tmp_path, room):
    model = a2c()
    model.set_logger(rlnb.configure(tmp_path, FORMATS))
    with pytest.raises(OSError, match=tmp_path.name), full_at(room):
        model.learn(40, log_interval=1)
    model.resume()
    assert logged_steps(tmp_path) == {key: list(range(5, 41, 5)) for key in FORMATS}


def test_the_models_own_tensorboard_log_outlasts_two_full_disks(tmp_path):
    model = a2c(tensorboard_log=tmp_path)
    with pytest.raises(OSError), full_at(500):
        model.learn(40, log_interval=1)
    with pytest.raises(OSError), full_at(500):
        model.resume()
    model.resume()
    assert event_steps(tmp_path / "A2C_1") == list(range(5, 41, 5))


@pytest.mark.parametrize("wrapper", ["Monitor", "VecMonitor"])
def test_no_episode_is_lost_to_a_full_disk(tmp_path, wrapper):
    if wrapper == "Monitor":
        env = rlnb.make_vec_env(CountingEnv, monitor_dir=tmp_path)
    else:
        env = rlnb.VecMonitor(rlnb.DummyVecEnv([CountingEnv] * 3), tmp_path)
    model, (path,) = a2c(env, n_steps=4), tmp_path.iterdir()
    with pytest.raises(OSError), full_at(path.stat().st_size + 4):
        model.learn(4 * env.num_envs)
    assert rlnb.load_results(tmp_path).empty
    model.resume()  # Too short for another episode to end.
    assert sb3_monitor.load_results(str(tmp_path))[["r", "l"]].to_numpy().tolist() == [[3, 3]] * env.num_envs


def test_a_log_whose_folder_is_deleted_starts_again_with_its_header(tmp_path):
    logger = rlnb.configure(tmp_path / "logs", ["csv"])
    for value in (1, 2):
        shutil.rmtree(tmp_path / "logs") if value == 2 else None
        logger.record("a", value), logger.dump()
    assert (tmp_path / "logs" / "progress.csv").read_text() == "a\n2\n"


def test_a_resumed_run_keeps_its_rows_up_to_the_checkpoint_and_names_the_rest(tmp_path):
    def start():
        return rlnb.make_vec_env(CountingEnv, monitor_dir=tmp_path), rlnb.configure(tmp_path, FORMATS)

    env, logger = start()
    (model := a2c(env)).set_logger(logger)
    model.learn(40, [rlnb.CheckpointCallback(12, tmp_path), stop_at(22)], log_interval=1)
    for name in ("progress.csv", "0.monitor.csv"):
        with open(tmp_path / name, "a") as file:
            file.write("9.0,")
    start()  # A restart that fails before it trains must cost nothing.
    env, logger = start()
    (model := rlnb.load(tmp_path / "rl_model_12_steps", env, engine="torch")).set_logger(logger)
    with pytest.warns(UserWarning) as caught:
        model.resume()
    said = "".join(str(each.message) for each in caught)
    assert said.count("without the 2 rows") == said.count("unfinished row") == 2
    steps = logged_steps(tmp_path)
    assert steps.pop("log") == [5, 10, 15, 20, *range(15, 41, 5)]
    assert steps == {key: list(range(5, 41, 5)) for key in FORMATS[1:]}
    assert next(iter(read_runs(tmp_path).values()))["time/fps"][0].tolist() == list(range(5, 41, 5))
    assert pandas.read_csv(tmp_path / "progress.csv.1.bak")[STEPS].tolist()[:4] == [5, 10, 15, 20]
    episodes = rlnb.load_results(tmp_path)
    assert episodes["index"].tolist() == list(range(22 // 3 + 28 // 3)) and set(episodes.r) == {3}


def test_a_new_run_never_inherits_the_rows_that_it_overwrote(tmp_path):
    for _ in range(2):
        model = a2c(env := rlnb.make_vec_env(CountingEnv, monitor_dir=tmp_path))
        model.set_logger(logger := rlnb.configure(tmp_path, FORMATS[1:3]))
        model.learn(5, log_interval=1).learn(5, log_interval=1, reset_num_timesteps=False).save(file := io.BytesIO())
    (model := rlnb.load(file, env, engine="torch")).set_logger(logger)
    model.learn(5, log_interval=1, reset_num_timesteps=False)
    assert pandas.read_csv(tmp_path / "progress.csv")[STEPS].tolist() == [5, 10, 15]
    assert len(rlnb.load_results(tmp_path)) == 10 // 3 + 5 // 3


def play(monitor, wait=0.0):
    for _ in range(2):
        monitor.reset()
        time.sleep(wait)
        while not any(monitor.step(0)[2:4]):
            pass
    monitor.close()


@pytest.mark.parametrize("library", [rlnb, sb3_monitor], ids=["rlnb", "sb3"])
def test_appended_runs_are_read_in_the_order_in_which_they_ran(tmp_path, library):
    for length, wait in ((2, 0.05), (3, 0.0)):
        play(library.Monitor(CountingEnv(length), str(tmp_path), override_existing=length == 2), wait)
    assert rlnb.load_results(tmp_path).l.tolist() == [2, 2, 3, 3]
    if library is rlnb:
        assert sb3_monitor.load_results(str(tmp_path)).l.tolist() == [2, 2, 3, 3]


class Worded(gym.Wrapper):
    def __init__(self, word):
        super().__init__(CountingEnv())
        self.word = word

    def step(self, action):
        return *super().step(action)[:4], {"word": self.word}


def test_episodes_with_other_columns_are_appended_beside_the_file(tmp_path):
    play(rlnb.Monitor(CountingEnv(2), tmp_path))
    with pytest.warns(UserWarning, match="other columns"):
        play(rlnb.Monitor(Worded("w"), tmp_path, info_keywords=("word",), override_existing=False))
    assert rlnb.load_results(tmp_path).fillna("")[["l", "word"]].to_numpy().tolist() == [[2, ""]] * 2 + [[3, "w"]] * 2


@pytest.mark.parametrize("text", ["=SUM(1)", "+a", "-a", "@a", "\ta", "'=a", "a\rb", 'a,"\nb', "'a", "é"])
def test_text_stays_text(tmp_path, text):
    logger = rlnb.configure(tmp_path, ["csv"])
    for step, key in enumerate([text, "note", "later"]):
        logger.record(key, text if key == "note" else -1.5), logger.record(STEPS, step), logger.dump()
    play(rlnb.Monitor(Worded(text), tmp_path, info_keywords=("word",)))
    shown = f"'{text}" if text.lstrip("'")[0] in "=+-@\t" else text
    with open(tmp_path / "progress.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[:3] == [[shown, STEPS, "note", "later"], ["-1.5", "0", "", ""], ["", "1", shown, ""]]
    assert read_runs(tmp_path / "progress.csv")[tmp_path.name][text][1].tolist() == [-1.5]
    assert pandas.read_csv(tmp_path / "monitor.csv", skiprows=1).word.tolist() == [shown] * 2
    assert rlnb.load_results(tmp_path).word.tolist() == [text] * 2


def test_ever_new_names_seldom_write_the_file_again(tmp_path, monkeypatch):
    logger, path, rewrites, replace = rlnb.configure(tmp_path, ["csv"]), tmp_path / "progress.csv", [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: rewrites.append(replace(*paths)))
    for step in range(400):
        logger.record(f"key{step}", step), logger.record(STEPS, step), logger.dump()
    for _ in ("while open", "once closed"):
        table = pandas.read_csv(path).drop(columns=STEPS)
        np.testing.assert_array_equal(table.fillna(0), np.diag(range(400)))
        np.testing.assert_array_equal(read_runs(path)[tmp_path.name]["key7"], [[7], [7]])
        logger.close()
    assert len(rewrites) < 40 and {line.count(",") for line in path.read_text().splitlines()} == {400}


def test_a_very_wide_log_reads_and_a_nearly_empty_grid_is_refused(tmp_path):
    logger, path = rlnb.configure(tmp_path, ["csv"]), tmp_path / "progress.csv"
    for key in (STEPS, *(f"{'long' * 50}{index}" for index in range(700))):
        logger.record(key, 1)
    logger.dump()
    assert len(read_runs(path)[tmp_path.name]) == 701
    path.write_text(f"{STEPS},a\n" + "1,2\n" * 50_000 + "," * 50_000 + "\n")
    with pytest.raises(rlnb.UsageError, match="50,001 rows"):
        read_runs(path)


@pytest.mark.parametrize(("name", "folder"), [("../x", "__/x_1"), ("a/../../x", "a/__/__/x_1")])
def test_a_runs_name_stays_inside_its_folder(tmp_path, name, folder):
    with pytest.warns(UserWarning, match="tb_log_name"):
        a2c(tensorboard_log=tmp_path / "runs").learn(5, tb_log_name=name)
    assert [path.parent for path in tmp_path.rglob("events.*")] == [tmp_path / "runs" / folder]
