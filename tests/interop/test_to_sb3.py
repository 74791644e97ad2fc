import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlnb

from helpers import ACTION_SPACES, IMAGE, OBSERVATION_SPACES, MaskedEnv, NoiseEnv, actions_for, small, weights

ALL = "PPO A2C DQN SAC TD3 DDPG MaskablePPO RecurrentPPO TQC CrossQ QRDQN".split()


def trained(algorithm, **settings):
    make = MaskedEnv if algorithm == "MaskablePPO" else lambda: NoiseEnv(action_space=actions_for(algorithm))
    env = rlnb.VecNormalize(rlnb.make_vec_env(make, 2), clip_obs=3.0, gamma=0.9)
    return small(algorithm, env, gamma=0.9, engine="torch", **settings).learn(64)


@pytest.mark.parametrize("algorithm", ALL)
def test_it_acts_the_same_saves_and_trains_on(algorithm, tmp_path):
    model = trained(algorithm, learning_rate=rlnb.LinearSchedule(1e-3, 1e-4))
    theirs, raw = rlnb.to_sb3(model), np.random.default_rng(0).uniform(-2, 2, (50, 3)).astype(np.float32)
    assert type(theirs).__name__ == algorithm and not type(theirs).__module__.startswith("rlnb")
    normalizer = theirs.get_vec_normalize_env()
    assert type(normalizer).__module__.startswith("stable_baselines3") and normalizer.clip_obs == 3
    inputs = model.get_vec_normalize_env().normalize_obs(raw)
    np.testing.assert_allclose(normalizer.normalize_obs(raw), inputs, atol=1e-6)
    np.testing.assert_allclose(*(each.predict(inputs, deterministic=True)[0] for each in (model, theirs)), atol=1e-5)
    for name, stored in theirs.get_parameters().items():
        if name != "policy":
            assert stored["state"]
            torch.testing.assert_close(stored["state"], model.get_parameters()[name]["state"])
    assert (theirs.gamma, theirs.num_timesteps, theirs.lr_schedule(1)) == (0.9, model.num_timesteps, 1e-3)

    before = weights(model)
    theirs.learn(64, reset_num_timesteps=False).save(tmp_path / "theirs")
    assert (weights(theirs) != before).any() and (weights(model) == before).all()
    np.testing.assert_array_equal(weights(type(theirs).load(tmp_path / "theirs")), weights(theirs))
    assert model.learn(32, reset_num_timesteps=False).num_timesteps > 64


@pytest.mark.slow
def test_its_files_open_without_rlnb(tmp_path):
    theirs = rlnb.to_sb3(trained("TD3", action_noise=rlnb.OrnsteinUhlenbeckActionNoise(0, 0.2), train_freq=2))
    theirs.learn(8).save(tmp_path / "model"), theirs.env.save(tmp_path / "statistics.pkl")
    code = (
        "import pickle, sys, warnings; sys.modules['rlnb'] = None; import stable_baselines3 as sb3;"
        "warnings.simplefilter('error', UserWarning); sb3.TD3.load('model'); pickle.load(open('statistics.pkl', 'rb'))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.filterwarnings("ignore:The last trajectory")
def test_the_replay_buffer_and_hindsight_come_along():
    model = small("DQN", rlnb.BitFlippingEnv(3), replay_buffer_class=rlnb.HerReplayBuffer, buffer_size=40).learn(60)
    theirs = rlnb.to_sb3(model)
    assert type(theirs.replay_buffer).__module__.startswith("stable_baselines3.her")
    np.testing.assert_array_equal(theirs.replay_buffer.rewards, np.roll(model.replay_buffer.rewards, -20, axis=0))
    assert theirs.learn(8, reset_num_timesteps=False).num_timesteps == 68


def test_images_frame_stacks_and_loaded_models(tmp_path):
    env = rlnb.VecFrameStack(rlnb.make_vec_env(lambda: NoiseEnv(IMAGE)), 2)
    assert rlnb.to_sb3(small("A2C", env, "CnnPolicy").learn(5)).learn(5).env.reset().shape == (1, 6, 36, 40)
    small("PPO", rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1"))).learn(16).save(tmp_path / "stock")
    assert rlnb.to_sb3(rlnb.load(tmp_path / "stock")).learn(16).get_vec_normalize_env().obs_rms.count > 32
    trained("PPO").save(tmp_path / "own")
    theirs = rlnb.to_sb3(rlnb.load(tmp_path / "own"))
    assert theirs.env is None and theirs.get_vec_normalize_env().obs_rms.count > 64


class Fined(rlnb.PPO):
    def loss(self, batch):
        return super().loss(batch)


def edited():
    model = small("PPO")
    model.policy.action_net.register_forward_hook(lambda *arguments: arguments[2] + 1)
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: small(Fined), r"your own loss\(\)"),
        (lambda: small("DQN", double_q=True), "double_q=True"),
        (lambda: small("DQN", replay_buffer_class=rlnb.PrioritizedReplayBuffer), "PrioritizedReplayBuffer"),
        (lambda: small("RecurrentPPO", MaskedEnv(), use_masking=True), "use_masking=True"),
        (lambda: small("PPO", NoiseEnv(OBSERVATION_SPACES["nested"], ACTION_SPACES["box"])), "Nested"),
        (lambda: small("PPO", NoiseEnv(action_space=gym.spaces.Discrete(3, start=5))), "cannot express"),
        (edited, "acts differently"),
    ],
)
def test_what_sb3_cannot_express_is_named(make, message):
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.to_sb3(make())
