"""Envs with any part of the old gym API give what their modern twin gives."""

import itertools
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformReward

import rlnb
from rlnb.envs.old_gym import OldGymAdapter, convert_space
from rlnb.vec.make import as_vec_env

from helpers import OBSERVATION_SPACES, assert_same_weights, notices, small_ppo

TRAITS = ("class", "spaces", "seed", "no info", "four values", "render")


def as_old(space):
    """A lookalike from another package: the same class name and attributes, but no relation of Gymnasium's."""
    fields = {
        name: getattr(space, name)
        for name in ("low", "high", "shape", "dtype", "n", "nvec", "start")
        if hasattr(space, name)
    }
    if isinstance(space, spaces.Dict):
        fields["spaces"] = {key: as_old(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        fields["spaces"] = tuple(map(as_old, space))
    return type(type(space).__name__, (), fields)()


def env_class(*old):
    """Action 1 ends an episode, and the third step cuts it short."""
    wrap = as_old if "spaces" in old else lambda space: space

    class Game(object if "class" in old else gym.Env):
        metadata = {"render.modes" if "render" in old else "render_modes": ["human", "rgb_array"]}  # noqa: RUF012
        observation_space, action_space = wrap(spaces.Box(0, 9, (2,), np.float32)), wrap(spaces.Discrete(2))
        level = 0

        def seed(self, seed):
            self.generator = np.random.default_rng(seed)

        def start(self):
            self.time = 0
            return self.observe() if "no info" in old else (self.observe(), {})

        def observe(self):
            return np.float32([self.time + self.level, self.generator.random()])

        def step(self, action):
            self.time += 1
            terminated, truncated = bool(action == 1), self.time == 3 and action == 0
            if "four values" in old:
                return self.observe(), 1.0, terminated or truncated, {"TimeLimit.truncated": truncated}
            return self.observe(), 1.0, terminated, truncated, {}

        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.seed(seed)
            return self.start()

        if "seed" in old:
            reset = start
        if "render" in old:

            def render(self, mode="human"):
                return np.full((2, 2, 3), self.time, np.uint8) if mode == "rgb_array" else None
        else:
            render_mode = "rgb_array"

            def render(self):
                return np.full((2, 2, 3), self.time, np.uint8)

    return Game


def play(make_vec_env):
    """What a vec env of two gives, and the notices meanwhile."""
    with notices() as caught, closing(make_vec_env()) as env:
        env.seed(3)
        env.set_attr("level", 2)
        results = [env.observation_space, env.action_space, env.reset(), env.get_attr("level")]
        for action in (0, 0, 0, 0, 1, 0):
            *arrays, infos = env.step(np.array([action, 0]))
            ends = [(info["TimeLimit.truncated"], info.get("terminal_observation")) for info in infos]
            results += [arrays, ends, env.render()]
    return results, [str(each.message) for each in caught if "old gym API" in str(each.message)]


def registered(cls):
    gym.registry["OldGame-v0"] = gym.envs.registration.EnvSpec("OldGame-v0", lambda: cls(), max_episode_steps=99)
    try:
        return rlnb.make_vec_env("OldGame-v0", 2)
    finally:
        del gym.registry["OldGame-v0"]


class Passing(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info


WAYS = {
    "bare": lambda cls: rlnb.DummyVecEnv([cls, cls]),
    "make_vec_env": lambda cls: rlnb.make_vec_env(cls, 2),
    "under a wrapper of the user's": lambda cls: rlnb.make_vec_env(cls, 2, wrapper_class=Passing),
    "registered": registered,
}


@pytest.mark.parametrize("way", WAYS)
def test_every_mixture_of_old_and_new_is_adapted_with_one_notice(way):
    expected, notices = play(lambda: WAYS[way](env_class()))
    assert not notices and [ends[0][0] for ends in expected[5::3]] == [False, False, True, False, False, False]
    for old in (each for size in range(1, 7) for each in itertools.combinations(TRAITS, size)):
        results, notices = play(lambda old=old: WAYS[way](env_class(*old)))
        np.testing.assert_equal(results, expected, err_msg=str(old))
        assert len(notices) == 1 and notices[0].startswith("Game has"), old


def test_workers_adapt_too_with_one_notice():
    results, notices = play(lambda: rlnb.SubprocVecEnv([env_class(*TRAITS)] * 2))
    np.testing.assert_equal(results, play(lambda: WAYS["bare"](env_class()))[0])
    assert len(notices) == 1


def test_a_model_takes_an_old_env_and_leaves_it_as_it_was():
    old = env_class(*TRAITS)()
    with pytest.warns(UserWarning, match="old gym API"):
        assert_same_weights(small_ppo(old).learn(64), small_ppo(env_class()()).learn(64))
    assert old.reset().shape == (2,) and len(old.step(0)) == 4


def test_a_modern_env_keeps_no_adapter():
    env = env_class()()
    wrapped = TransformReward(env_class()(), abs)
    vec_env = rlnb.DummyVecEnv([lambda: env, lambda: wrapped])
    for call in (lambda: vec_env.seed(0), vec_env.reset, lambda: vec_env.step([0, 0])):
        call()
        assert vec_env.envs == [env, wrapped] and wrapped.env is wrapped.unwrapped


def test_a_loose_but_modern_env_is_not_taken_for_an_old_one():
    class Loose(env_class()):
        def reset(self, seed, options):
            return [super().reset(seed=seed)[0], None]

    results, notices = play(lambda: rlnb.DummyVecEnv([lambda: TransformReward(Loose(), abs)] * 2))
    np.testing.assert_equal((results, notices), play(lambda: WAYS["bare"](env_class())))


def test_options_that_an_old_env_cannot_take_are_refused():
    with pytest.warns(UserWarning, match="old gym API"):
        env = as_vec_env(env_class("seed")())
    env.set_options({"level": 1})
    with pytest.raises(rlnb.UsageError, match="options=None"):
        env.reset()


def test_an_observation_that_looks_like_a_pair_with_an_info_is_not_split():
    env = env_class("no info")()
    env.observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))])
    env.observe = lambda: (1, {"a": 0})
    assert OldGymAdapter(env).reset() == ((1, {"a": 0}), {})


@pytest.mark.parametrize("name", OBSERVATION_SPACES)
def test_spaces_are_converted(name):
    # The old MultiDiscrete always starts at 0.
    space = spaces.MultiDiscrete([2, 3]) if name == "multi_discrete" else OBSERVATION_SPACES[name]
    assert convert_space(as_old(space)) == space
    with pytest.raises(rlnb.UsageError, match=r"gymnasium\.spaces"):
        convert_space(name)
