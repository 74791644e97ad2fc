"""The shortcut through a normalised rollout, against the collector's own loop, which any callback turns back on."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlnb
from rlnb.nets.outputs import ActionMap

from helpers import ACTION_SPACES, VECTOR, AtStep, NoiseEnv, assert_same_history, assert_same_weights, small

SHARED = np.zeros(3, np.float32)


class Changed(gym.Wrapper):
    """Passes every step's result from the 20th on through `change`."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change, self.count = change, 0

    def step(self, action):
        self.count += 1
        result = self.env.step(action)
        return self.change(*result) if self.count >= 20 else result


def normalized(make, n_envs=3, monitored=True, **options):
    venv = rlnb.make_vec_env(make, n_envs) if monitored else rlnb.DummyVecEnv([make] * n_envs)
    return rlnb.VecNormalize(venv, **options)


def everything(model):
    env, buffer = model.env, model.rollout_buffer
    held = env._state() | {"returns": env.returns, "raw": (env.old_obs, env.old_reward, env._raw_terminal)}
    return held, env._steps, buffer._state(), model.num_timesteps, model._cursor.obs, model._cursor.episode_starts


def both_ways(make_model, train):
    """Trains one model alone and one with a callback, compares them, and gives the steps that took the shortcut."""
    outcomes, general_steps = [], []
    for callback in (None, lambda *_: True):
        model, seen = make_model(), []
        model._cursor.step = lambda *arguments, step=model._cursor.step, seen=seen: seen.append(1) or step(*arguments)
        outcomes.append((model, train(model, callback)))
        general_steps.append(len(seen))
    (quick, result), (plain, expected) = outcomes
    np.testing.assert_equal(result, expected)
    np.testing.assert_equal(everything(quick), everything(plain))
    assert_same_history(quick, plain)
    assert_same_weights(quick, plain)
    return general_steps[1] - general_steps[0]


def learn(model, callback):
    try:
        model.learn(48 * model.n_envs, callback)
    except rlnb.UsageError as error:
        return str(error)


@pytest.mark.parametrize("actions", ACTION_SPACES.values(), ids=ACTION_SPACES)
@pytest.mark.parametrize(
    ("algorithm", "n_envs", "space"),
    [
        ("PPO", 3, VECTOR),
        ("PPO", 1, spaces.Box(1e6, 1e6 + 1, (20,), np.float64)),
        ("A2C", 2, spaces.Box(0, 9, (2,), np.uint8)),
    ],
)
def test_a_run_is_the_same_to_the_last_bit(algorithm, n_envs, space, actions):
    def make_model():
        return small(algorithm, normalized(lambda: NoiseEnv(space, actions), n_envs, clip_obs=1.2, gamma=0.7))

    assert both_ways(make_model, learn) > 15


RESULTS = {
    "infos": lambda *result: (*result[:4], {"speed": 1.0}),
    "stray flag": lambda *result: (*result[:4], {"TimeLimit.truncated": True}),
    "one array for all envs": lambda obs, *rest: (np.add(obs, 0, out=SHARED), *rest),
    "NaN": lambda obs, *rest: (obs * np.nan, *rest),
    "infinite reward": lambda obs, reward, *rest: (obs, np.inf, *rest),
    "wrong shape": lambda obs, *rest: (obs[:2], *rest),
}


@pytest.mark.parametrize("change", RESULTS.values(), ids=RESULTS)
def test_odd_results_end_the_same(change):
    assert both_ways(lambda: small("PPO", normalized(lambda: Changed(NoiseEnv(), change))), learn) > 0


@pytest.mark.parametrize("at", range(17, 25))
@pytest.mark.parametrize("event", ["raise", "stop", "freeze"])
def test_whatever_happens_inside_a_step_the_run_goes_on_the_same(event, at):
    def make_model():
        def happen():
            if event == "raise":
                raise OSError("The robot is unplugged.")
            model._control.stop() if event == "stop" else setattr(model.env, "training", False)

        model = small("PPO", normalized(lambda: AtStep(NoiseEnv(), [at], happen), 1))
        return model

    def train(model, callback):
        try:
            model.learn(48, callback)
        except OSError:
            assert event == "raise"
        reached = model.num_timesteps
        if reached < 48:
            model.resume()
        return reached

    assert both_ways(make_model, train) > 0


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: normalized(NoiseEnv, monitored=False),
        lambda: normalized(NoiseEnv, norm_reward=False),
        lambda: normalized(lambda: NoiseEnv(spaces.Box(-1, 1, (2, 2), np.float32))),
        lambda: rlnb.VecNormalize(rlnb.VecCheckNan(rlnb.make_vec_env(NoiseEnv, 2))),
    ],
)
def test_what_it_does_not_cover_takes_the_plain_way(make_env):
    assert both_ways(lambda: small("PPO", make_env()), learn) == 0


def test_an_env_sees_the_step_count_and_may_keep_its_actions():
    seen = []

    class Keeping(NoiseEnv):
        def step(self, action):
            seen.append((model.num_timesteps, action, action.copy()))
            return super().step(action)

    model = small("PPO", normalized(lambda: Keeping(VECTOR, ACTION_SPACES["box"]), 1))
    kept, values = model.learn(16).env.obs_rms.mean, model.env.obs_rms.mean.copy()
    model.learn(16, reset_num_timesteps=False)
    steps, actions, copies = zip(*seen, strict=True)
    np.testing.assert_equal((steps, actions, kept), (tuple(range(32)), copies, values))


def test_an_action_that_is_not_finite_never_reaches_the_env():
    def spoil():
        model.policy.action_net.bias.data[:] = np.nan

    model = small("PPO", normalized(lambda: AtStep(NoiseEnv(VECTOR, ACTION_SPACES["box"]), [3], spoil), 1))
    with pytest.raises(rlnb.DivergenceError, match="action"):
        model.learn(16)
    assert model.num_timesteps == 3


def test_actions_are_clipped_to_bounds_that_the_env_has_moved():
    space = spaces.Box(-1, 1, (2,), np.float32)
    to_env = ActionMap(space, squashed=False)
    for rows, high in [(3, 1), (3, 0.5), (1, 0.5), (300, 0.25), (3, 0.25)]:
        space.high[0] = high
        np.testing.assert_array_equal(to_env(np.full((rows, 2), 9, np.float32)), [[high, 1]] * rows)
