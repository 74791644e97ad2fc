import csv
import json

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env

import rlnb

from helpers import IMAGE, OBSERVATION_SPACES, CountingEnv, NoiseEnv


class Passthrough(rlnb.VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_steps_are_those_of_sb3(env_id):
    ours, theirs = (
        make(env_id, 3, seed=4, env_kwargs={"max_episode_steps": 12}) for make in (rlnb.make_vec_env, sb3_make_vec_env)
    )
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for _ in range(60):
        actions = np.array([ours.action_space.sample() for _ in range(3)])
        (*arrays, infos), (*expected_arrays, expected_infos) = ours.step(actions), theirs.step(actions)
        for array, expected in zip(arrays, expected_arrays, strict=True):
            np.testing.assert_array_equal(array, expected, strict=True)
        for info in infos + expected_infos:
            info.get("episode", {}).pop("t", None)
        np.testing.assert_equal(infos, expected_infos)


@pytest.mark.parametrize("terminates", [False, True])
def test_last_observation_and_info_survive_an_env_that_reuses_them(terminates):
    env = rlnb.DummyVecEnv([lambda: CountingEnv(2, terminates)])
    first = env.reset()
    steps = [env.step([0]) for _ in range(3)]
    assert [first[0, 0], *(obs[0, 0] for obs, *_ in steps)] == [0, 1, 0, 1]
    assert [infos[0]["time"] for *_, infos in steps] == [1, 2, 1]
    assert steps[1][3][0]["terminal_observation"] == 2
    assert steps[1][3][0]["TimeLimit.truncated"] is not terminates
    assert "terminal_observation" not in steps[2][3][0]


@pytest.mark.parametrize("space", OBSERVATION_SPACES.values(), ids=OBSERVATION_SPACES)
def test_batches_lie_in_the_batched_space(space):
    env = rlnb.make_vec_env(lambda: NoiseEnv(space), 3)
    batched = gym.vector.utils.batch_space(space, 3)
    assert batched.contains(env.reset())
    assert batched.contains(env.step([0, 1, 2])[0])


def test_seeds_and_options_reach_the_next_reset_only():
    env = Passthrough(rlnb.make_vec_env(CountingEnv, 2, seed=7))
    env.set_options([{"level": 1}, {"level": 2}])
    env.reset()
    assert env.get_attr("last_reset") == [(7, {"level": 1}), (8, {"level": 2})]
    assert env.reset_infos == [{"fresh": True}] * 2
    env.reset()
    assert env.get_attr("last_reset") == [(None, None)] * 2


def test_set_attr_reaches_the_env_inside_its_wrappers():
    env = rlnb.make_vec_env(CountingEnv, 2)
    env.set_attr("length", 1, indices=1)
    env.reset()
    assert env.step([0, 0])[2].tolist() == [False, True]
    assert env.env_method("get_episode_lengths") == [[], [1]]
    assert env.has_attr("length") and not env.has_attr("width")


def test_a_wrapper_finds_attributes_inside_unless_they_are_ambiguous():
    inner = rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1"))
    assert Passthrough(inner).obs_rms is inner.obs_rms
    assert Passthrough(inner).unwrapped is inner.venv
    with pytest.raises(AttributeError, match="ambiguous"):
        _ = Passthrough(rlnb.VecNormalize(inner)).obs_rms


def test_render_tiles_every_env():
    env = rlnb.make_vec_env("CartPole-v1", 3)
    env.reset()
    picture, frames = env.render(), env.get_images()
    assert picture.shape == (800, 1200, 3)
    np.testing.assert_array_equal(picture[400:, :600], frames[2])
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render("human") is None


def test_images_are_transposed_with_their_last_observations():
    space = gym.spaces.Dict({"camera": IMAGE, "speed": gym.spaces.Box(0, 1, (1,))})
    plain, transposed = (rlnb.make_vec_env(lambda: NoiseEnv(space, limit=1), seed=0) for _ in range(2))
    transposed = rlnb.VecTransposeImage(transposed)
    plain.reset(), transposed.reset()
    (obs, *_, infos), (moved, *_, moved_infos) = plain.step([0]), transposed.step([0])
    assert transposed.observation_space["camera"].shape == (3, 36, 40)
    np.testing.assert_array_equal(moved["camera"], obs["camera"].transpose(0, 3, 1, 2))
    last, moved_last = (each[0]["terminal_observation"] for each in (infos, moved_infos))
    np.testing.assert_array_equal(moved_last["camera"], last["camera"].transpose(2, 0, 1))


def test_monitor_writes_a_row_for_each_episode_and_can_append(tmp_path):
    for override in (True, False):
        options = {"info_keywords": ("time",), "override_existing": override}
        env = rlnb.make_vec_env(CountingEnv, monitor_dir=tmp_path / "logs", monitor_kwargs=options, start_index=4)
        env.reset()
        infos = [env.step([0])[3][0] for _ in range(7)]
    assert infos[2]["episode"].items() >= {"r": 3.0, "l": 3, "time": 3}.items()
    header, *rows = (tmp_path / "logs" / "4.monitor.csv").read_text().splitlines()
    assert json.loads(header.removeprefix("#")).keys() == {"t_start", "env_id"}
    assert [(row["r"], row["l"], row["time"]) for row in csv.DictReader(rows)] == [("3.0", "3", "3")] * 4


def test_monitor_refuses_steps_and_resets_out_of_order():
    env = rlnb.Monitor(CountingEnv(), allow_early_resets=False)
    with pytest.raises(RuntimeError, match="Call reset"):
        env.step(0)
    env.reset()
    with pytest.raises(RuntimeError, match="allow_early_resets"):
        env.reset()
