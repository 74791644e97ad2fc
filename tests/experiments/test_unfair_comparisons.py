"""The notes in `compare`'s table about variants whose scores do not mean what they seem to."""

import gymnasium as gym
import numpy as np
import pytest
from experiment_envs import Dial, ppo

import rlnb

from helpers import notices

USUAL = {"seeds": 1, "total_timesteps": 32, "n_eval_episodes": 2, "backend": "serial"}


def compare(variants, env=Dial, **arguments):
    with notices():
        return rlnb.compare(variants, env, **USUAL | arguments)


def noted(results, words):
    return [label for label, note in results.table().note.items() if words in note]


class Bonus(gym.Wrapper):
    def __init__(self, env, bonus=1):
        super().__init__(env)
        self.bonus = bonus

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + self.bonus, *rest


@pytest.mark.parametrize("env", [Dial, "Pendulum-v1", lambda: Bonus(Dial(), 5)])
def test_rewards_that_a_plain_wrapper_changes(env, tmp_path):
    def one(env):
        return gym.make(env) if isinstance(env, str) else env()

    variants = {
        "plain": ppo,
        "shaped": lambda env, seed: ppo(Bonus(gym.make(env) if isinstance(env, str) else env), seed),
        "several": lambda env, seed: ppo(rlnb.make_vec_env(lambda: Bonus(one(env)), 2), seed),
        "harmless": lambda env, seed: ppo(Bonus(one(env), 0), seed),
        "outside": lambda env, seed: ppo(rlnb.make_vec_env(env, wrapper_class=Bonus), seed),
    }
    for results in (compare(variants, env, folder=tmp_path), rlnb.Results.load(tmp_path)):
        assert noted(results, "rewards that its wrappers changed") == ["shaped", "several"]
        assert noted(results, "ignores") == []


def test_rewards_that_are_changed_in_a_worker():
    def variant(env, seed):
        return ppo(rlnb.make_vec_env(lambda: Bonus(env()), vec_env_cls=rlnb.SubprocVecEnv), seed)

    results = compare({"far": variant})
    assert noted(results, "Bonus may have changed") == ["far"] and noted(results, "ignores") == []


def test_a_variant_that_ignores_its_env():
    variants = {
        "given": ppo,
        "same": lambda env, seed: ppo("CartPole-v1", seed),
        "other": lambda env, seed: ppo("Acrobot-v1", seed),
        "own": lambda env, seed: ppo(Dial(), seed),
    }
    for env in ("CartPole-v1", lambda: gym.make("CartPole-v1")):
        assert noted(compare(variants, env, n_eval_episodes=1), "ignores the env") == ["other", "own"]
    variants = {"given": ppo, "unwrapped": lambda env, seed: ppo(env.unwrapped, seed), "own": variants["own"]}
    assert noted(compare(variants, lambda: Dial(length=5)), "ignores the env") == ["own"]


class Unseeded(Dial):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int(np.random.default_rng().integers(2**31)))


@pytest.mark.parametrize("env", [Dial, Unseeded])
def test_lambdas_made_in_a_loop(env):
    variants = {}
    for rate in (0.01, 0.001):
        variants[f"late {rate}"] = lambda env, seed: ppo(env, seed, learning_rate=rate)  # noqa: B023
    for each in (0.02, 0.002):
        variants[f"bound {each}"] = lambda env, seed, rate=each: ppo(env, seed, learning_rate=rate)
    results = compare(variants, env)
    assert noted(results, "identical") == ["late 0.01", "late 0.001"] and "late 0.01 = late 0.001" in repr(results)


def test_other_code_that_trains_the_same_weights():
    results = compare({"default": ppo, "spelt out": lambda env, seed: ppo(env, seed, gamma=0.99)})
    assert noted(results, "identical") == ["default", "spelt out"]


def test_an_action_wrapper_that_eval_env_lacks():
    variants = {"flipped": lambda env, seed: ppo(gym.wrappers.TransformAction(env, np.negative, None), seed)}
    assert noted(compare(variants, eval_env=Dial), "TransformAction, which eval_env lacks") == ["flipped"]


def test_a_stored_variant_that_now_raises(tmp_path):
    before = compare({"ppo": ppo}, folder=tmp_path)
    with notices() as said:
        results = rlnb.compare({"ppo": lambda env, seed: 1 / 0}, Dial, **USUAL, folder=tmp_path)
    assert results.scores == before.scores and noted(results, "could not be checked: ZeroDivisionError") == ["ppo"]
    (message,) = (str(each.message) for each in said)
    assert "ZeroDivisionError" in message and "same settings" not in message
