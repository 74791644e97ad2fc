"""An env and variants that make a run take a few milliseconds."""

import gymnasium as gym
import numpy as np

import rlnb


class Dial(gym.Env):
    """Pays more the nearer the action is to the observation, so every change of the weights changes the score."""

    observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=2):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def look(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target.copy()

    def step(self, action):
        self.time, reward = self.time + 1, -abs(float(action[0] - self.target[0]))
        return self.look(), reward, self.time == self.length, False, {}


def ppo(env, seed, **settings):
    return rlnb.PPO("MlpPolicy", env, seed=seed, **{"n_steps": 32, "batch_size": 32, "n_epochs": 2} | settings)


def normalised_a2c(env, seed):
    return rlnb.A2C("MlpPolicy", rlnb.VecNormalize(rlnb.make_vec_env(env, 2)), seed=seed)


def score_alone(variant, seed, steps=64, episodes=10):
    """The recipe in docs/experiments.md."""
    model = variant(Dial if variant is normalised_a2c else Dial(), seed).learn(steps)
    model.env.seed(1_000_000 + 1000 * seed)
    return rlnb.evaluate_policy(model, model.env, episodes)[0]


def rates(trial):
    rate = trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True)
    return {"learning_rate": rate, "n_steps": 32, "batch_size": 32, "n_epochs": 2}
