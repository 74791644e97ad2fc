"""What other systems need, as far as any system can check it. .ci/platforms has the checks on stand-ins."""

import _thread
import os
import runpy
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlnb
from rlnb.files import LogFile

from helpers import small

ROOT = Path(__file__).parents[1]


@pytest.fixture
def in_use(monkeypatch):
    """Names of files that cannot be moved or replaced, as on Windows while they are open, each for so many tries."""
    tries, replace = {}, os.replace

    def refusing(source, target):
        for name in {Path(source).name, Path(target).name} & {name for name in tries if tries[name]}:
            tries[name] -= 1
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    return tries


def test_a_save_waits_a_moment_and_then_keeps_the_new_data_beside_its_target(in_use, tmp_path):
    model, in_use["agent.zip"] = small("A2C", "CartPole-v1"), 2
    model.save(tmp_path / "agent")
    in_use["agent.zip"] = 99
    with pytest.raises(PermissionError, match=r"new data is in .*agent\.new1\.zip"):
        model.learn(20).save(tmp_path / "agent")
    assert {path.name: rlnb.load(path).num_timesteps for path in tmp_path.iterdir()} == {
        "agent.zip": 0,
        "agent.new1.zip": model.num_timesteps,
    }


def test_a_log_that_is_open_elsewhere_is_written_in_place(in_use, tmp_path):
    (path := tmp_path / "log.csv").write_bytes(b"old\n")
    in_use["log.csv"] = 99
    (log := LogFile(path)).start_anew()
    log.rewrite(b"new\n")
    with log.take_previous() as previous:
        assert (previous, log.read()) == (b"old\n", b"new\n")
    assert os.listdir(tmp_path) == ["log.csv"]


def test_waiting_for_a_run_sees_an_interrupt_that_wakes_no_lock():
    run = rlnb.train(small("A2C", "CartPole-v1"), 10**9, background=True, progress_bar=False)
    threading.Timer(0.1, _thread.interrupt_main).start()  # As ipykernel interrupts on Windows.
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        run.wait(60)
    run.stop()
    assert time.monotonic() - started < 50


class Float64(gym.Env):
    observation_space = gym.spaces.Dict({"x": gym.spaces.Box(-1, 1, (2,), np.float64)})
    action_space = gym.spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, seed=None, options=None):
        return {"x": np.zeros(2)}, {}

    def step(self, action):
        return {"x": np.full(2, 0.5)}, np.float64(1), False, self.np_random.random() < 0.2, {}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("PPO", {"use_sde": True}),
        ("TD3", {"n_steps": 2}),
        ("SAC", {}),
    ],
)
def test_no_float64_reaches_a_device_that_lacks_it(name, settings, monkeypatch):
    monkeypatch.setattr("rlnb.devices.WITHOUT_FLOAT64", {"cpu"})
    seen = set()

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function not in (torch.Tensor.float, torch.Tensor.dtype.__get__) or args[0].dtype != torch.float64:
                seen.update(each.dtype for each in args if isinstance(each, torch.Tensor))
            return function(*args, **kwargs or {})

    model = small(name, Float64(), engine="torch", **settings)
    with Watching():
        model.learn(64).predict({"x": np.zeros(2)})
    assert torch.float32 in seen and torch.float64 not in seen


def test_advice_to_install_works_in_cmd_which_has_no_single_quotes():
    files = [
        *ROOT.glob("rlnb/**/*.py"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("notebooks/**/*.ipynb"),
        ROOT / "README.md",
    ]
    assert [path.name for path in files if "pip install '" in path.read_text("utf-8")] == []


def start_script(monkeypatch, tmp_path, fails=lambda command: False, **changes):
    """start.py's `install`, and the list of the pip commands that it gives."""
    install, commands = runpy.run_path(str(ROOT / "start.py"))["install"], []
    install.__globals__.update(VENV=tmp_path, has_pip=lambda: True, **changes)
    monkeypatch.setattr("subprocess.call", lambda command, cwd: commands.append(command) or fails(command))
    return install, commands


def test_start_refuses_a_system_without_wheels_before_any_download(monkeypatch, tmp_path):
    install, commands = start_script(monkeypatch, tmp_path, OLDEST_PYTHON=(4, 0))
    with pytest.raises(SystemExit, match=r"Python 3\.\d+ is too old, so start this with Python 3\.11"):
        install(dev=False)
    assert commands == []


def test_start_installs_what_has_wheels(monkeypatch, tmp_path, capsys):
    install, commands = start_script(monkeypatch, tmp_path, lambda command: command[-1] in (".[dev]", ".[box2d]"))
    install(dev=True)
    assert {".", ".[onnx]", "pytest>=8,<10"} <= {command[-1] for command in commands if "--constraint" not in command}
    assert ".[box2d] cannot be installed here" in capsys.readouterr().out
