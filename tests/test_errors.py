"""Bad input gets an error that names the cause and the mend."""

import inspect
import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

import rlnb
from rlnb import A2C, PPO

from helpers import IMAGE, OBSERVATION_SPACES, NoiseEnv, notices, small_ppo

CART = "CartPole-v1"
ONE_ENV = gym.make(CART)


class Printing(nn.Module):
    def forward(self, features):
        print(features)
        return features


def ppo(**settings):
    return PPO("MlpPolicy", CART, **settings)


def vec(space=OBSERVATION_SPACES["vector"]):
    return rlnb.make_vec_env(lambda: NoiseEnv(space))


class Forgetful(rlnb.BaseCallback):
    def _on_step(self):
        pass


class BareLoss(PPO):
    def loss(self, batch):
        return super().loss(batch)[0]


CASES = [
    (lambda: ppo(learning_rat=1e-3), "'learning_rat'.*Did you mean 'learning_rate'"),
    (lambda: ppo(lr=1e-3), "'lr'.*Did you mean 'learning_rate'"),
    (lambda: ppo(epochs=3), "Did you mean 'n_epochs'"),
    (lambda: ppo(net_arch=[8]), r"policy_kwargs=dict\(net_arch"),
    (lambda: ppo(total_timesteps=10), "belongs to learn"),
    (lambda: ppo(n_envs=4), "make_vec_env"),
    (lambda: ppo(gamma=1.5), "gamma=1.5.*from 0 to 1.*nearest valid value is 1"),
    (lambda: ppo(n_steps=0), "n_steps=0.*nearest valid value is 1"),
    (lambda: ppo(n_steps=100.4), "whole number.*nearest valid value is 100"),
    (lambda: ppo(learning_rate="3e-4"), "learning_rate='3e-4'.*quotes"),
    (lambda: ppo(learning_rate=-1), "learning_rate=-1.*0 or more"),
    (lambda: ppo(clip_range_vf=-0.2), "clip_range_vf=-0.2.*above 0"),
    (lambda: ppo(batch_size=1), "normalize_advantage=False"),
    (lambda: ppo(normalize_advantage="no"), "True or False"),
    (lambda: ppo(use_sde=True), "continuous actions"),
    (lambda: ppo(engine="fuse"), "Did you mean 'fused'"),
    (lambda: ppo(engine="cuda-graph", device="cpu"), "not on a CUDA GPU. Use engine='auto'"),
    (lambda: ppo(engine="fused", policy_kwargs={"activation_fn": Printing}), "cannot serve.*calls print"),
    (lambda: ppo(device="gpu"), "Did you mean 'cuda'"),
    (lambda: ppo(policy_kwargs={"netarch": [8]}), "'netarch'.*Did you mean 'net_arch'"),
    (lambda: ppo(policy_kwargs={"net_arch": 64}), r"list of layer widths"),
    (lambda: ppo(policy_kwargs={"net_arch": {"qf": [8]}}), "no key 'qf'.*'vf'"),
    (lambda: ppo(policy_kwargs={"activation_fn": nn.ReLU()}), "activation_fn.*not an instance"),
    (lambda: ppo(policy_kwargs={"optimizer_kwargs": {"epsilon": 1}}), "Adam has no argument 'epsilon'.*'eps'"),
    (lambda: ppo(policy_kwargs={"squash_output": True}), "use_sde=True"),
    (lambda: PPO("MLPPolicy", CART), "'MLPPolicy'.*Did you mean 'MlpPolicy'"),
    (lambda: PPO(ONE_ENV, CART), "first argument is the policy"),
    (lambda: PPO(CART), "missing.*'env'"),
    (lambda: PPO("CnnPolicy", CART), "'CnnPolicy' does not fit.*Use 'MlpPolicy'"),
    (lambda: PPO("MultiInputPolicy", CART), "Use 'MlpPolicy'"),
    (lambda: PPO("MultiInputPolicy", NoiseEnv(IMAGE)), "Use 'CnnPolicy'"),
    (lambda: PPO("MlpPolicy", NoiseEnv(OBSERVATION_SPACES["dict"])), "Use 'MultiInputPolicy'"),
    (lambda: PPO("CnnPolicy", NoiseEnv(spaces.Box(0, 1, (1, 40, 40)))), "normalize_images=False"),
    (lambda: PPO("CnnPolicy", NoiseEnv(spaces.Box(0, 255, (8, 8, 3), np.uint8))), "at least 36x36"),
    (lambda: PPO("MlpPolicy", NoiseEnv(spaces.Text(5))), "ObservationWrapper"),
    (lambda: PPO("MlpPolicy", NoiseEnv(action_space=spaces.Box(-np.inf, np.inf))), "finite lower and upper"),
    (lambda: PPO("MlpPolicy", "Cartpole-v1"), "'Cartpole-v1'.*Did you mean 'CartPole-v1'"),
    (lambda: PPO("MlpPolicy", "CartPole-v7"), "Did you mean 'CartPole-v1'"),
    (lambda: PPO("MlpPolicy", "cart pole"), "Did you mean 'CartPole-v1'"),
    (lambda: rlnb.make_vec_env("Pendulum-v0"), "Did you mean 'Pendulum-v1'"),
    (lambda: PPO("MlpPolicy", NoiseEnv), "Call it"),
    (lambda: setattr(ppo(), "gamma", 2), "gamma=2"),
    (lambda: setattr(ppo(), "learning_rte", 0.1), "Did you mean 'learning_rate'"),
    (lambda: setattr(ppo(), "policy_kwargs", {"net_arch": []}), "cannot change"),
    (lambda: ppo().learn(-5), "total_timesteps=-5"),
    (lambda: ppo().learn(10, Forgetful), "Pass an instance"),
    (lambda: ppo().learn(10, Forgetful()), "Forgetful._on_step returned None"),
    (lambda: ppo().learn(10, rlnb.StopTrainingOnRewardThreshold(1)), "EvalCallback"),
    (lambda: small_ppo(cls=BareLoss).learn(10), "return loss, {}"),
    (lambda: small_ppo(learning_rate=lambda left: left - 0.5).learn(10), r"learning_rate\(0\)=-0.5"),
    (lambda: ppo().predict(ONE_ENV.reset()), "obs, info = env.reset"),
    (lambda: ppo().predict(np.zeros(5)), r"shape \(5,\).*\(4,\)"),
    (lambda: ppo().set_env("Acrobot-v1"), "Observation spaces do not match"),
    (lambda: ppo().learn(0).history["reward"], "empty until"),
    (lambda: small_ppo().learn(64).history["rollout/ep_reward_mean"], "Did you mean 'rollout/ep_rew_mean'"),
    (lambda: rlnb.evaluate_policy(ppo(), "Acrobot-v1"), "the model has Box.*this env has Box"),
    (lambda: rlnb.evaluate_policy(CART, ppo()), "model first"),
    (lambda: rlnb.train(ppo(), 10, calback=None), "Did you mean 'callback'"),
    (lambda: rlnb.train(ppo()), "number of steps"),
    (lambda: rlnb.train(ppo(), 10, background=True, log_interval=0), "log_interval=0"),
    (lambda: rlnb.make_vec_env(ONE_ENV), "DummyVecEnv"),
    (lambda: rlnb.make_vec_env(lambda: ONE_ENV, 2), "same env more than once"),
    (lambda: rlnb.DummyVecEnv([ONE_ENV]), "list of functions"),
    (lambda: rlnb.DummyVecEnv([lambda: ONE_ENV, NoiseEnv]), "Env 1 has the observation_space"),
    (lambda: vec().step(0), "one action for each"),
    (lambda: rlnb.VecNormalize(ONE_ENV), "wraps a vec env"),
    (lambda: rlnb.VecNormalize(vec(spaces.Discrete(2))), "norm_obs=False"),
    (lambda: rlnb.VecNormalize(vec(OBSERVATION_SPACES["dict"])), r"norm_obs_keys=\['position'\]"),
    (lambda: rlnb.VecNormalize(vec(OBSERVATION_SPACES["dict"]), norm_obs_keys=["positon"]), "Did you mean 'position'"),
    (lambda: rlnb.VecNormalize(vec(), clip_obs=0), "clip_obs=0"),
    (lambda: rlnb.configure(None, ["tensorbord"]), "Did you mean 'tensorboard'"),
]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(("call", "message"), CASES, ids=[message for _, message in CASES])
def test_the_error_names_the_cause_and_the_mend(call, message):
    with pytest.raises(rlnb.UsageError, match=f"(?s){message}") as caught:
        call()
    assert isinstance(caught.value, ValueError) and isinstance(caught.value, AssertionError)


@pytest.mark.parametrize("algorithm", [PPO, A2C])
def test_every_hyperparameter_is_checked(algorithm):
    for name in list(inspect.signature(algorithm).parameters)[2:]:
        for nonsense in (float("nan"), object()):
            with pytest.raises(rlnb.UsageError, match=name):
                algorithm("MlpPolicy", "Pendulum-v1", **{name: nonsense})


def test_counts_may_be_floats_and_numpy_numbers():
    model = PPO("MlpPolicy", rlnb.make_vec_env(CART, 2.0), n_steps=5e1, batch_size=np.int64(50), gamma=np.float32(0.5))
    assert type(model.n_steps) is type(model.batch_size) is int
    assert model.learn(1e6, lambda step, _: step["self"].num_timesteps < 1e2).num_timesteps == 100
    assert "of 1,000,000" in repr(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ppo(sde_sample_freq=4), "no effect"),
        (lambda: A2C("MlpPolicy", CART, use_rms_prop=False, rms_prop_eps=0.1), "no effect"),
        (lambda: ppo(n_steps=100), "truncated mini-batch of size 36"),
    ],
)
def test_a_notice_points_at_the_users_line(call, message):
    with notices() as caught:
        call()
    assert re.search(message, str(caught[0].message)) and caught[0].filename == __file__
