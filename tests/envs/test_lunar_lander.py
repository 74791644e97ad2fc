"""LunarLander's exhaust is left out until it is drawn, and nothing else changes."""

import gymnasium as gym
import numpy as np
import pytest

import rlnb
from rlnb.envs.make import make_env

pytest.importorskip("Box2D")


def test_it_flies_as_gymnasiums_own_and_is_registered_the_same():
    ours, theirs = make_env("LunarLander-v3"), gym.make("LunarLander-v3", render_mode="rgb_array")
    assert ours.spec == theirs.spec
    for seed in range(3):
        np.testing.assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
        for action in np.random.default_rng(seed).integers(4, size=200):
            np.testing.assert_equal(result := ours.step(action), theirs.step(action))
            if result[2]:
                break
        assert len(theirs.unwrapped.particles) > 20
        assert not ours.unwrapped.particles


def test_an_episode_has_exhaust_from_its_first_drawn_frame():
    env = rlnb.make_vec_env("LunarLander-v3", seed=0)
    lander, main_engine = env.envs[0].unwrapped, np.array([2])
    env.reset(), env.step(main_engine)
    assert (lander.particles, lander.render_mode) == ([], "rgb_array")
    assert env.render().shape == (400, 600, 3)
    env.step(main_engine)
    assert len(lander.particles) == 1
    env.reset(), env.step(main_engine)
    assert not lander.particles


def test_compile_env_blames_a_line_of_the_lander_itself():
    with pytest.raises(rlnb.UsageError, match=r"box2d.lunar_lander\.py"):
        rlnb.compile_env("LunarLander-v3")
