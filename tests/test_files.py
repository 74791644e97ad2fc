"""Paths, permissions, videos and the kernel cache."""

import os
import stat

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from disk import full_at

import rlnb
from rlnb.engines.fused.kernels import compiling
from rlnb.files import name_inside, replacing

from helpers import CountingEnv


def test_every_path_may_start_at_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    env = rlnb.VecNormalize(rlnb.make_vec_env(CountingEnv, monitor_dir="~/monitors"))
    model = rlnb.DQN("MlpPolicy", env, tensorboard_log="~/runs", engine="torch")
    evaluator = rlnb.EvalCallback(rlnb.Monitor(CountingEnv()), eval_freq=3, log_path="~", best_model_save_path="~")
    model.learn(3, [evaluator, rlnb.CheckpointCallback(3, "~/saves")]).save("~/agent")
    model.save_replay_buffer("~/buffer"), env.save("~/stats.pkl"), rlnb.configure("~/logs", ["csv"])
    rlnb.load("~/agent", normalizer="~/stats.pkl").load_replay_buffer("~/buffer")
    assert len(rlnb.load_results("~/monitors")) == 1 and os.listdir() == ["home"] and len(os.listdir("home")) == 9


@pytest.mark.skipif(os.name != "posix", reason="needs modes and pipes")
def test_replacing_keeps_a_files_mode_and_leaves_a_pipe_a_pipe(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for target in (path, pipe):
            with replacing(target) as file:
                file.write(b"new")
        assert reader.read() == path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and pipe.is_fifo()


def test_only_names_that_leave_their_folder_are_changed():
    assert [name_inside("name", name) for name in ("a/b", "lr..5", "a../b")] == ["a/b", "lr..5", "a../b"]
    with pytest.warns(UserWarning, match="name="):
        assert [name_inside("name", name) for name in ("/a/b", "..\\b", "a\0")] == ["a/b", "__\\b", "a_"]


class Noisy(gym.Wrapper):
    render_mode = "rgb_array"

    def render(self):
        return np.random.default_rng().integers(256, size=(64, 64, 3), dtype=np.uint8)


def test_a_video_is_whole_or_absent(tmp_path):
    env = rlnb.VecVideoRecorder(rlnb.DummyVecEnv([lambda: Noisy(CountingEnv())]), tmp_path, lambda n: n % 4 == 0, 3)
    with pytest.raises(OSError, match="did not finish"), full_at(1000):
        env.reset(), [env.step([0]) for _ in range(3)]
    assert not list(tmp_path.iterdir())
    [env.step([0]) for _ in range(4)]
    with pytest.raises(OSError):  # ffmpeg has started with room, and only the copy fails.
        env.step([0])
        with full_at(1000):
            [env.step([0]) for _ in range(3)]
    env.close()
    frames = {path.name: imageio_ffmpeg.count_frames_and_secs(path)[0] for path in tmp_path.iterdir()}
    assert frames.keys() >= {"rl-video-step-4-to-step-7.mp4"} and set(frames.values()) == {4}


def test_the_kernel_cache_is_loaded_only_when_it_is_whole(tmp_path, monkeypatch):
    (tmp_path / "tiny.py").write_text("def double(number):\n    return 2 * number\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(cache := tmp_path / "cache"))
    monkeypatch.setattr(compiling._Announcer, "announced", True)
    function = __import__("tiny").double

    def is_loaded():
        assert compiling.entry_point(function)(21) == 42
        return bool([*compiling._dispatchers.values()][-1].stats.cache_hits)

    with full_at(3000):  # There is room for the index and not for the code.
        assert not is_loaded()
    assert [is_loaded(), is_loaded()] == [False, True]
    for pattern, damage in (("*.nbc", lambda data: data[:999] + bytes(99) + data[1098:]), ("*.nbi", lambda _: b"")):
        (path,) = cache.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert [is_loaded(), is_loaded()] == [False, True]

    def read_only(*_, **__):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    assert not is_loaded()
