import csv
import json
import threading

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlnb
from rlnb.metrics.history import CAPACITY, History
from rlnb.notebook.dashboard.history_sync import HistorySync

from helpers import CountingEnv, small_ppo, threads_since


def events(folder):
    return EventAccumulator(str(folder)).Reload()


@pytest.mark.parametrize("count", [1, CAPACITY, CAPACITY + 1, CAPACITY + 2, 4 * CAPACITY + 3, 50_001])
def test_history_is_bounded_even_and_ends_at_the_newest_point(count):
    history = History()
    for step in range(count):
        history._record(step, {"x": 2.0 * step})
    steps, values = history["x"]
    assert min(count, CAPACITY // 2) <= len(steps) <= CAPACITY
    assert (steps[0], steps[-1]) == (0, count - 1) and len(set(np.diff(steps[:-1]))) <= 1
    np.testing.assert_array_equal(values, 2 * steps)


@given(st.lists(st.sampled_from([0, 1, 2, 3, 50, 199, 1000, 1999, 2000, -1]), min_size=1, max_size=25))
@settings(max_examples=150)
def test_a_view_built_from_the_feed_equals_the_history(bursts):
    history, state, step = History(), {}, 0
    feed = HistorySync(history)
    for burst in bursts:
        if burst < 0:
            history._clear()
        for step in range(step + 1, step + 1 + burst):  # noqa: B020
            history._record(step, {"x": np.array([step, -step, 0.0])})
        state |= feed.changes({"x": 2})
        base, tail = state["base"]["x"], state["tail"].get("x")
        shown = np.frombuffer(base["values"], "<f4").reshape(-1, 2)
        if tail:
            shown = np.vstack([shown[: tail["start"]], np.frombuffer(tail["values"], "<f4").reshape(-1, 2)])
            assert len(tail["steps"]) <= 8 * 200
        np.testing.assert_array_equal(shown, history["x"][1][:, :2] if "x" in history else np.zeros((0, 2)))


def test_history_does_not_depend_on_the_log_interval_or_a_monitor():
    env = rlnb.VecNormalize(rlnb.DummyVecEnv([CountingEnv]))
    model = rlnb.A2C("MlpPolicy", env).learn(15, log_interval=None)
    np.testing.assert_equal(model.history["episode/return"], ([3, 6, 9, 12, 15], [3] * 5))
    np.testing.assert_equal(model.history["rollout/ep_rew_mean"], ([5, 10, 15], [3] * 3))
    np.testing.assert_allclose(model.history["normalizer/obs_std"][1][-1], np.sqrt(env.obs_rms.var), rtol=1e-6)
    assert model.learn(5, reset_num_timesteps=False).history["train/value_loss"][0].tolist() == [5, 10, 15, 20]
    assert model.learn(5).history["train/value_loss"][0].tolist() == [5]


def test_tensorboard_gets_sb3s_folders_tags_and_steps(tmp_path):
    threads = threading.enumerate()
    for library in (rlnb, sb3):
        model = library.PPO(
            "MlpPolicy", CountingEnv(), n_steps=64, n_epochs=1, tensorboard_log=str(tmp_path / library.__name__)
        )
        model.learn(128).learn(64, reset_num_timesteps=False).learn(64).learn(64, tb_log_name="other")
        if library is rlnb:
            assert not threads_since(threads)
    ours, theirs = tmp_path / "rlnb", tmp_path / "stable_baselines3"
    assert (
        {path.name for path in ours.iterdir()}
        == {path.name for path in theirs.iterdir()}
        == {"PPO_1", "PPO_2", "other_1"}
    )
    ours, theirs = events(ours / "PPO_1"), events(theirs / "PPO_1")
    assert set(ours.Tags()["scalars"]) == set(theirs.Tags()["scalars"])
    assert [(e.step, e.value) for e in ours.Scalars("rollout/ep_rew_mean")] == [(64, 3), (128, 3), (192, 3)]


def test_text_formats(tmp_path, capsys):
    logger = rlnb.configure(tmp_path, ["stdout", "log", "csv", "json"])
    logger.record("a/x", np.float32(1.5))
    logger.record("note", 'say "hi",\nthen go', exclude="stdout")
    logger.dump()
    logger.record_mean("b", 1), logger.record_mean("b", 4)
    logger.record("a/x", torch.tensor(2), exclude=("json",))
    logger.dump()
    with open(tmp_path / "progress.csv", newline="") as file:
        assert list(csv.reader(file)) == [["a/x", "note", "b"], ["1.5", 'say "hi",\nthen go', ""], ["2", "", "2.5"]]
    assert json.loads((tmp_path / "progress.json").read_text().splitlines()[1]) == {"b": 2.5}
    printed = capsys.readouterr().out
    assert "|    x | 1.5 |" in printed and "hi" not in printed and printed == (tmp_path / "log.txt").read_text()


def test_media_go_to_tensorboard_only(tmp_path):
    logger = rlnb.configure(tmp_path, ["tensorboard"])
    logger.record("image", rlnb.Image(np.zeros((4, 5, 3), np.uint8), "HWC"))
    logger.record("figure", rlnb.Figure(Figure(), close=False))
    logger.record("video", rlnb.Video(torch.rand(2, 3, 1, 4, 5), fps=10))
    logger.record("weights", np.arange(9))
    logger.dump(3)
    logger.close()
    written = events(tmp_path)
    assert set(written.Tags()["images"]) == {"image", "figure", "video"} and written.Tags()["histograms"] == ["weights"]
    assert written.Images("video")[0].width == 10
    logger = rlnb.configure(tmp_path, ["csv"])
    logger.record("image", rlnb.Image(np.zeros((4, 5)), "HW"))
    with pytest.raises(rlnb.FormatUnsupportedError, match="exclude="):
        logger.dump()


def test_a_logger_of_the_users_and_the_history_both_get_what_callbacks_record(tmp_path):
    model = small_ppo()
    model.set_logger(rlnb.configure(tmp_path, ["csv"]))
    model.learn(64, [lambda *_: model.logger.record("mine", model.num_timesteps), rlnb.LogEveryNTimesteps(20)], None)
    with open(tmp_path / "progress.csv") as file:
        assert [row["mine"] for row in csv.DictReader(file)] == ["20", "40", "60"]
    assert model.history["mine"][1].tolist() == [20, 40, 60]
    assert model.history["train/loss"][0].tolist() == [32, 64]
