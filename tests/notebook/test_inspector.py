"""The inspector's count of steps, its curves, and what it leaves behind."""

from contextlib import closing

import numpy as np
import pytest

import rlnb

from helpers import small_ppo


def normalised(**settings):
    return rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 2, seed=0), **settings)


def curve(source):
    return rlnb.plot_normalizer(source, dims=[0]).axes[0].lines[0].get_data()


def test_the_steps_are_those_that_the_statistics_have_seen():
    model = small_ppo(env := normalised(), n_steps=32).learn(128).learn(192)
    steps, means = curve(model)
    assert steps.tolist() == [192, 256, 320] and means[-1] == env.obs_rms.mean[0]
    env.training = False
    model.learn(128, reset_num_timesteps=False)
    env.training = True
    model.learn(64, reset_num_timesteps=False)
    assert curve(model)[0].tolist() == [192, 256, 320, 384]


def test_many_presses_of_step_do_not_thin_out_the_curve_from_training():
    model = small_ppo(normalised(), n_steps=128, batch_size=256, n_epochs=1).learn(2560)
    with closing(rlnb.inspect_normalizer(model)) as inspector:
        inspector._do_step(1000)
        steps = inspector._statistics["steps"]
    assert steps[:10] == list(range(256, 2561, 256)) and steps[-1] == 4560 and len(steps) <= 200


def test_a_few_steps_on_top_of_many_are_not_flagged_as_drift():
    env = normalised()
    env.reset()
    for action in np.random.default_rng(0).integers(2, size=(300, 2)):
        env.step(action)
    with closing(rlnb.inspect_normalizer(env)) as inspector:
        for _ in range(30):
            inspector._do_step(1)
            assert not any(inspector._statistics["flags"])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("presses", [1, 2, 3])
def test_closing_undoes_freeze(training, presses):
    env = normalised(training=training)
    with closing(rlnb.inspect_normalizer(env)) as inspector:
        for _ in range(presses):
            inspector._do_freeze(env.training)
        assert env.training == (training ^ presses % 2)
    assert env.training is training


def test_closing_keeps_what_the_users_code_has_set():
    env = normalised()
    with closing(rlnb.inspect_normalizer(env)) as inspector:
        inspector._do_freeze(True), inspector._do_freeze(False)
        env.training = False
    assert env.training is False
