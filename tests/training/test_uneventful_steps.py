"""The shortcut through a normalised rollout, against the collector's own loop, which any callback turns back on."""

from contextlib import suppress
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import rlnb
from rlnb.nets.outputs import ActionMap

from helpers import (
    ACTION_SPACES,
    VECTOR,
    AtStep,
    NoiseEnv,
    Odd,
    assert_same_history,
    assert_same_weights,
    small,
    weights,
)

BOX = ACTION_SPACES["box"]
SHARED = np.zeros(3, np.float32)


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
    assert both_ways(lambda: small("PPO", normalized(lambda: Odd(NoiseEnv(), change, 20))), learn) > 0


def unplug(model):
    raise OSError("The robot is unplugged.")


EVENTS = {
    "raise": unplug,
    "stop": lambda model: model._control.stop(),
    "freeze": lambda model: setattr(model.env, "training", False),
    "raw rewards": lambda model: setattr(model.env, "norm_reward", False),
    "new mean": lambda model: setattr(model.env.obs_rms, "mean", [1, 2, 3]),
    "new statistics": lambda model: rlnb.sync_envs_normalization(normalized(NoiseEnv), model.env),
    "edited weights": lambda model: model.policy.action_net.bias.data.add_(0.5),
}


@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
def test_whatever_happens_inside_a_step_the_run_goes_on_the_same(event):
    def make_model(at):
        model = small("PPO", normalized(lambda: AtStep(NoiseEnv(VECTOR, BOX), [at], lambda: event(model)), 1))
        return model

    def train(model, callback):
        with suppress(OSError):
            model.learn(48, callback)
        if (reached := model.num_timesteps) < 48:
            model.resume()
        return reached

    for at in range(17, 25):  # An episode ends in at least one of these.
        assert both_ways(partial(make_model, at), train) > 0


@pytest.mark.parametrize("n_envs", [1, 3])
def test_a_run_saved_in_the_middle_of_a_rollout_goes_on_the_same(n_envs, tmp_path):
    def make_model():
        model = small("PPO", normalized(lambda: AtStep(NoiseEnv(), [21], lambda: model._control.stop()), 1))
        return model

    def train(model, callback):
        model.learn(96, callback).save(tmp_path / "model")
        return weights(rlnb.load(tmp_path / "model", normalized(NoiseEnv, n_envs)).resume(callback=callback))

    assert both_ways(make_model, train) > 0


@pytest.mark.parametrize(
    ("make_env", "is_covered"),
    [
        (lambda: normalized(NoiseEnv, norm_reward=False), True),
        (lambda: normalized(lambda: NoiseEnv(spaces.Box(-1, 1, (2, 2), np.float32))), True),
        (lambda: normalized(lambda: NoiseEnv(spaces.Discrete(4)), norm_obs=False), True),
        (lambda: normalized(lambda: NoiseEnv(spaces.Dict({"place": VECTOR}))), False),
        (lambda: normalized(NoiseEnv, monitored=False), False),
        (lambda: rlnb.VecNormalize(rlnb.VecCheckNan(rlnb.make_vec_env(NoiseEnv, 2))), False),
    ],
)
def test_other_envs_end_the_same_with_the_shortcut_or_without(make_env, is_covered):
    assert (both_ways(lambda: small("PPO", make_env()), learn) > 0) == is_covered


def test_an_env_sees_the_step_count_and_may_keep_what_it_sees():
    seen = []

    class Keeping(NoiseEnv):
        def step(self, action):
            arrays = action, model.env.obs_rms.mean
            seen.append((model.num_timesteps, arrays, deepcopy(arrays)))
            return super().step(action)

    model = small("PPO", normalized(lambda: Keeping(VECTOR, BOX), 1))
    model.learn(32)
    steps, kept, copies = zip(*seen, strict=True)
    np.testing.assert_equal((steps, kept), (tuple(range(32)), copies))


def test_an_action_that_is_not_finite_never_reaches_the_env():
    def spoil():
        model.policy.action_net.bias.data[:] = np.nan

    model = small("PPO", normalized(lambda: AtStep(NoiseEnv(VECTOR, BOX), [3], spoil), 1))
    with pytest.raises(rlnb.DivergenceError, match="action"):
        model.learn(16)
    assert model.num_timesteps == 3


def test_actions_are_clipped_to_bounds_that_the_env_has_moved():
    space = spaces.Box(-1, 1, (2,), np.float32)
    to_env = ActionMap(space, squashed=False)
    for rows, high in [(3, 1), (3, 0.5), (1, 0.5), (300, 0.25), (3, 0.25)]:
        space.high[0] = high
        np.testing.assert_array_equal(to_env(np.full((rows, 2), 9, np.float32)), [[high, 1]] * rows)
    for space.high in (0.5, [0.5], np.float32(0.5), np.array(0.5)):
        np.testing.assert_array_equal(to_env(np.full((3, 2), 9, np.float32)), np.full((3, 2), 0.5), strict=False)
