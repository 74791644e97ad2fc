import csv
import json
import re
import sys
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis.extra.numpy import array_shapes
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env

import rlnb

from helpers import IMAGE, OBSERVATION_SPACES, VECTOR, CountingEnv, NoiseEnv, notices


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


VEC_ENVS = {"dummy": rlnb.DummyVecEnv, "workers": partial(rlnb.SubprocVecEnv, start_method="fork", n_workers=1)}


class Thrifty(gym.Env):
    """Keeps one array, and hands it out deep inside its observation and its info."""

    observation_space, action_space = spaces.Dict(arm=spaces.Tuple([VECTOR])), spaces.Discrete(2)

    def __init__(self):
        self.state = np.zeros(3, np.float32)
        self.obs, self.info = {"arm": (self.state,)}, {"log": {"states": [self.state]}}

    def reset(self, *, seed=None, options=None):
        self.state[:] = 0
        return self.obs, self.info

    def step(self, action):
        self.state += 1
        return self.obs, 0.0, self.state[0] == 2, False, self.info


@pytest.mark.parametrize("kind", VEC_ENVS)
def test_arrays_that_are_reused_deep_inside_are_copied(kind):
    with closing(VEC_ENVS[kind]([Thrifty])) as env:
        env.reset()
        infos = [env.step([0])[3][0] for _ in range(3)]
    assert [info["log"]["states"][0][0] for info in [*infos, env.reset_infos[0]]] == [1, 2, 1, 0]
    assert infos[1]["terminal_observation"]["arm"][0].tolist() == [2, 2, 2]


def returning(obs, space, when="step", reward=0.0):
    """An env that gives `obs` from `reset`, from `step`, or as the last of a truncated episode."""
    env = NoiseEnv(space)
    if when == "reset":
        env.reset = lambda seed=None: (obs, {})
    else:
        env.step = lambda _: (obs, reward, False, when == "last", {})
    return env


@pytest.mark.parametrize("kind", VEC_ENVS)
@pytest.mark.parametrize("when", ["reset", "step", "last"])
@pytest.mark.parametrize(
    ("space", "obs", "message"),
    [
        (VECTOR, np.zeros(1), "of shape (1,), but observation_space expects the shape (3,)"),
        (VECTOR, [1, [2, 3]], "that is [1, [2, 3]], but observation_space expects numbers in the shape (3,)"),
        (spaces.Discrete(2), None, "that is None"),
        (spaces.Dict(a=VECTOR, b=VECTOR), {"a": np.zeros(3)}, "without ['b']: its keys are ['a']"),
        (spaces.Dict(a=VECTOR), {"a": 0}, "['a'] of shape (), but observation_space['a'] expects the shape (3,)"),
        (spaces.Dict(a=VECTOR), np.zeros(3), "of type ndarray, but observation_space expects a dict"),
        (spaces.Tuple([VECTOR]), (np.zeros(3),) * 2, "expects a tuple of 1"),
    ],
)
def test_an_observation_that_does_not_fit_is_shown_beside_what_was_expected(kind, when, space, obs, message):
    pattern = rf"{'reset' if when == 'reset' else 'step'}\(\) of env 1 returned an observation.*{re.escape(message)}"
    with closing(VEC_ENVS[kind]([partial(NoiseEnv, space), partial(returning, obs, space, when)])) as env:  # noqa: SIM117
        with pytest.raises(rlnb.UsageError, match=pattern):
            env.reset(), env.step([0, 0])


@given(*[array_shapes(min_dims=0, max_dims=3, max_side=3)] * 2)
def test_no_shape_is_broadcast_to_another(declared, actual):
    env = rlnb.DummyVecEnv([partial(returning, np.ones(actual), spaces.Box(0, 1, declared), "reset")])
    if np.empty(declared).squeeze().shape == np.empty(actual).squeeze().shape:
        np.testing.assert_array_equal(env.reset(), np.ones((1, *declared), np.float32), strict=True)
    else:
        with pytest.raises(rlnb.UsageError, match=re.escape(f"of shape {actual}")):
            env.reset()


@pytest.mark.parametrize("kind", VEC_ENVS)
def test_bounds_dtypes_and_finiteness_are_not_enforced(kind):
    with closing(VEC_ENVS[kind]([partial(returning, [50, np.nan, -np.inf], VECTOR, reward=np.array([np.inf]))])) as env:
        env.reset()
        np.testing.assert_equal(env.step([0])[:2], ([[50, np.nan, -np.inf]], [np.inf]))


def test_a_reward_that_is_not_one_number_is_refused():
    env = rlnb.DummyVecEnv([partial(returning, np.zeros(3), VECTOR, reward=np.ones(2))])
    with pytest.raises(rlnb.UsageError, match="one number as the reward"):
        env.step([0])


def test_surplus_actions_get_a_notice():
    env = rlnb.make_vec_env(CountingEnv)
    env.reset()
    with pytest.warns(UserWarning, match="2 actions for 1 envs"):
        assert env.step([0, 1])[0].tolist() == [[1]]


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
@pytest.mark.parametrize(
    ("observation_space", "high", "fix"),
    [
        (spaces.Text(3), 1, "Text.*ObservationWrapper"),
        (spaces.Dict(a=VECTOR, b=spaces.Sequence(VECTOR)), 1, r"\['b'\] is Sequence.*ObservationWrapper"),
        (spaces.Graph(VECTOR, None), 1, "Graph.*ObservationWrapper"),
        (VECTOR, np.inf, "finite lower and upper bound"),
    ],
)
def test_spaces_that_cannot_be_trained_on_are_refused_with_a_fix(algorithm, observation_space, high, fix):
    with pytest.raises(rlnb.UsageError, match=fix):
        getattr(rlnb, algorithm)("MultiInputPolicy", NoiseEnv(observation_space, spaces.Box(-1, high)))


def test_vec_check_nan_names_the_number_and_where_it_came_from():
    def watched(value, when="step", **settings):
        space = spaces.Dict(a=VECTOR)
        functions = [partial(NoiseEnv, space), partial(returning, {"a": np.array([0, 0, value])}, space, when)]
        env = rlnb.VecCheckNan(rlnb.DummyVecEnv(functions), **settings)
        env.reset()
        return env

    with pytest.raises(ValueError, match=r"observations\['a'\]\[1, 2\] is inf.*reset"):
        watched(np.inf, "reset", raise_exception=True)
    with pytest.raises(ValueError, match=r"terminal_observations\[1\]\['a'\]\[2\] is nan.*step"):
        watched(np.nan, "last", raise_exception=True).step([0, 0])
    with pytest.raises(ValueError, match=r"actions\[1\] is nan.*policy"):
        watched(0, raise_exception=True).step(np.array([0, np.nan]))
    assert watched(np.inf, raise_exception=True, check_inf=False).step([0, 0])[0]["a"][1, 2] == np.inf
    for warn_once, count in ((True, 1), (False, 2)):
        env = watched(np.nan, warn_once=warn_once)
        with notices() as caught:
            env.step([0, 0]), env.step([0, 0])
        assert ["is nan" in str(each.message) for each in caught] == [True] * count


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
        assert env.render("ansi") is None


@pytest.mark.parametrize(
    ("in_notebook", "display", "advice"), [(False, "", "no display; rlnb.record"), (True, ":0", "use rlnb.play")]
)
def test_where_no_window_can_open_human_rendering_says_what_to_use(in_notebook, display, advice, monkeypatch):
    monkeypatch.setattr("rlnb.vec.window.show", lambda _: pytest.fail("A window was opened."))
    modules = {"ipykernel": sys} if in_notebook else {}
    monkeypatch.setattr("rlnb.vec.window.sys", SimpleNamespace(platform="linux", modules=modules))
    for name, value in {"DISPLAY": display, "WAYLAND_DISPLAY": "", "SDL_VIDEODRIVER": ""}.items():
        monkeypatch.setenv(name, value)
    env = rlnb.make_vec_env("CartPole-v1")
    env.reset()
    with notices() as said:
        assert env.render("human") is None
    assert [(advice in str(each.message), each.filename) for each in said] == [(True, __file__)]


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
