"""A compiled env gives the trajectory that make_vec_env gives."""

import json
import signal
import sys
import time
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlnb
from rlnb.vec.masks import MaskReader

from compilable_envs import COMPILABLE, Drone, Gambler, Inventory

GYMNASIUMS = [
    *((name, {}) for name in "CartPole-v1 Pendulum-v1 Acrobot-v1 MountainCar-v0 MountainCarContinuous-v0".split()),
    *((name, {}) for name in "FrozenLake-v1 CliffWalking-v1 Blackjack-v1".split()),
    (next(name for name in gym.registry if name.startswith("Taxi")), {"is_rainy": True, "fickle_passenger": True}),
]


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"t"}:
            assert_close(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    elif isinstance(theirs, str) or not np.array_equal(ours, theirs):
        assert ours == theirs if isinstance(theirs, str) else np.allclose(ours, theirs, 1e-4, 1e-4), (ours, theirs)


def assert_same_run(env, steps, n_envs=2, seed=3, env_kwargs=None):
    ours, theirs = (
        make(env, n_envs, seed=seed, env_kwargs=env_kwargs) for make in (rlnb.compile_env, rlnb.make_vec_env)
    )
    assert_close(ours.reset(), theirs.reset())
    has_masks = theirs.has_attr("action_masks")
    for _ in range(steps):
        masks = MaskReader(theirs).read() if has_masks else [None] * n_envs
        if has_masks:
            assert_close(MaskReader(ours).read(), masks)
        actions = np.array([theirs.action_space.sample(m if m is None else m.astype(np.int8)) for m in masks])
        results = ours.step(actions), theirs.step(actions)
        assert_close(*results)
        assert_close(ours.reset_infos, theirs.reset_infos)
    assert [getattr(each, "dtype", None) for each in results[0]] == [
        getattr(each, "dtype", None) for each in results[1]
    ]
    for method in ("get_episode_rewards", "get_episode_lengths", "get_total_steps"):
        assert_close(ours.env_method(method), theirs.env_method(method))


class Parts(gym.Env):
    observation_space = gym.spaces.Dict(
        cell=gym.spaces.MultiDiscrete([3, 4], start=[1, -2]),
        grid=gym.spaces.Box(0, 1, (2, 2)),
        key=gym.spaces.Discrete(2, start=5),
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        cell, grid = self.np_random.integers([1, -2], [4, 2]), self.np_random.random((2, 2), np.float32)
        return {"cell": cell, "grid": grid, "key": 5 + action}, 0.0, grid[0, 0] < 0.2, False, {}


@pytest.mark.parametrize(("name", "arguments"), GYMNASIUMS)
def test_gymnasiums_envs(name, arguments):
    assert_same_run(name, 220, env_kwargs=arguments)


@pytest.mark.parametrize("env", COMPILABLE)
def test_envs_in_many_styles(env):
    assert_same_run(env, 120)


@pytest.mark.parametrize("env", ["Blackjack-v1", Inventory, Parts])
def test_flattened_observations(env):
    assert_same_run(lambda: gym.wrappers.FlattenObservation(gym.make(env) if isinstance(env, str) else env()), 30)


@settings(max_examples=8)
@given(st.integers(0, 2**31 - 9), st.integers(1, 4), st.floats(0.1, 30))
def test_with_any_seed_count_and_number(seed, n_envs, number):
    assert_same_run(Drone, 55, n_envs, seed, {"thrust": number})
    assert_same_run(Inventory, 25, n_envs, seed, {"demand": number})


@cache
def lesson_envs():
    """The classes of the lessons' cells, defined as a kernel defines them."""
    from IPython.core.interactiveshell import InteractiveShell

    shell, main = (
        InteractiveShell(user_ns={"gym": gym, "np": np, "time": time, "signal": signal}),
        sys.modules["__main__"],
    )
    for path in sorted(Path(__file__).parents[3].glob("notebooks/*.ipynb")):
        for cell in json.loads(path.read_text("utf-8"))["cells"]:
            if (source := "".join(cell["source"])).startswith("class ") and "def step" in source:
                shell.run_cell(source.partition("\n\n\n")[0]).raise_error()
    sys.modules["__main__"] = main
    return shell.user_ns


def test_the_lessons_envs_compile_from_their_cells():
    assert_same_run(lesson_envs()["Catch"], 50)
    for flag in ("terminated", "truncated"):
        assert_same_run(lesson_envs()["Pension"], 12, env_kwargs={"flag": flag})


@pytest.mark.parametrize(
    ("env", "line", "advice"),
    [
        ("WindyCatch", "np.random.normal(0, 0.03)", "Draw from self.np_random"),
        ("SlowCatch", "time.sleep(0.005)", "do not wait"),
        ("Brittle", "signal.raise_signal", "__init__"),
        (Gambler, "random.random() * action", "Draw from self.np_random"),
    ],
)
def test_the_others_are_refused_clearly(env, line, advice):
    with pytest.raises(rlnb.UsageError) as caught:
        rlnb.compile_env(lesson_envs().get(env, env))
    assert all(part in str(caught.value) for part in (line, advice, "make_vec_env still works"))
    assert caught.value.__cause__ is None and caught.value.__suppress_context__
