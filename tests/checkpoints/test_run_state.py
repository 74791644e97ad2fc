"""A checkpoint holds all that a run needs: on an env that stands where it stood, it ends as the original does."""

import copy
import io

import numpy as np
import pytest

import rlnb

from helpers import assert_same_weights, small


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("PPO", {"use_sde": True}),
        ("SAC", {"use_sde": True, "train_freq": 8}),
        ("TD3", {"action_noise": rlnb.OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))}),
    ],
)
def test_noise_and_running_returns_go_on_where_they_stood(algorithm, settings):
    model = small(algorithm, rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1", 2)), engine="torch", **settings)
    model.learn(32, lambda step, _: step["self"].num_timesteps != 22)
    model.save(file := io.BytesIO(), replay_buffer=algorithm != "PPO")
    loaded = type(model).load(file, copy.deepcopy(model.env.venv), force_reset=False, engine="torch")
    assert_same_weights(loaded.resume(), model.resume())
