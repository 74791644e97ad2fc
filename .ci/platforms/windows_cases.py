"""What must work on Windows. `windows.py` runs these under Wine."""

import _thread
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import rlnb
from rlnb.nets.threads import OneThread


@pytest.fixture(scope="module")
def model() -> rlnb.PPO:
    assert os.name == "nt"
    return rlnb.preset("CartPole-v1", seed=0).learn(30_000)


def test_it_learns_on_the_fused_engine(model: rlnb.PPO) -> None:
    assert model.engine == "fused" and rlnb.evaluate_policy(model, "CartPole-v1", 5)[0] > 150  # Random play gets 22.


def test_workers_give_the_same_run() -> None:
    weights = []
    for kind in (rlnb.DummyVecEnv, rlnb.SubprocVecEnv):
        env = rlnb.make_vec_env("CartPole-v1", 2, vec_env_cls=kind)
        weights.append(rlnb.A2C("MlpPolicy", env, seed=0).learn(400).policy.parameters_to_vector())
        env.close()
    np.testing.assert_array_equal(*weights)


def test_a_checkpoint_is_loaded_and_written_over(model: rlnb.PPO, tmp_path: Path) -> None:
    model.save(path := tmp_path / "agent.zip")
    (loaded := rlnb.load(path)).save(path)
    observations = np.random.default_rng(0).normal(0, 0.1, (50, 4))
    np.testing.assert_array_equal(loaded.act(observations), model.act(observations))
    assert os.listdir(tmp_path) == ["agent.zip"]


def test_a_save_over_an_open_file_keeps_both(model: rlnb.PPO, tmp_path: Path) -> None:
    (path := tmp_path / "agent.zip").write_text("old")
    with open(path), pytest.raises(PermissionError, match=r"new data is in .*agent\.new1\.zip"):
        model.save(path)
    assert path.read_text() == "old" and rlnb.load(tmp_path / "agent.new1.zip").num_timesteps == model.num_timesteps


def test_a_log_that_is_being_read_gains_columns_and_starts_again(tmp_path: Path) -> None:
    logger = rlnb.configure(str(tmp_path), ["csv", "tensorboard"])
    with open(path := tmp_path / "progress.csv"):
        for step, name in enumerate("ab"):
            logger.record(name, 1)
            logger.dump(step)
        logger.close()
        assert path.read_text().split() == ["a,b", "1,", ",1"]
        rlnb.configure(str(tmp_path), ["csv"]).close()
        assert path.read_text() == ""
    assert not list(tmp_path.glob("*.new*"))


@pytest.mark.parametrize("suffix", [".py", ".pt2", ".onnx"])
def test_an_export_is_written_twice(model: rlnb.PPO, tmp_path: Path, suffix: str) -> None:
    for _ in range(2):
        report = rlnb.export(model, tmp_path / f"policy{suffix}")
    exec(report.usage, names := {"obs": np.float32([0, 0, 0.1, 0.5])})
    assert names["action"] == model.act(names["obs"])


def test_a_recording_is_written_twice(model: rlnb.PPO, tmp_path: Path) -> None:
    for _ in range(2):
        with pytest.warns(UserWarning, match="max_steps"):
            rlnb.record(model, path := tmp_path / "cart.gif", max_steps=5)
    assert os.listdir(tmp_path) == [path.name] and path.stat().st_size > 1000


def test_waiting_for_a_run_can_be_interrupted() -> None:
    run = rlnb.train(rlnb.A2C("MlpPolicy", "CartPole-v1"), 10**9, background=True, progress_bar=False)
    threading.Timer(0.5, _thread.interrupt_main).start()  # As ipykernel interrupts on Windows.
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        run.wait(60)
    run.stop()
    assert time.monotonic() - started < 50


def test_small_networks_get_one_thread() -> None:
    torch.set_num_threads(2)
    with OneThread():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == 2


def test_start_refuses_a_long_path_before_it_installs(tmp_path: Path) -> None:
    (folder := tmp_path / ("a" * 60)).mkdir()
    for name in ("start.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[2] / name, folder)
    result = subprocess.run([sys.executable, folder / "start.py"], input="", capture_output=True, text=True)
    assert "turn on long paths" in result.stderr and not (folder / ".venv").exists()
