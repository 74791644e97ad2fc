"""How lesson 9's agent was made, with Stable-Baselines3 2.9.2. The lesson needs only the two files that this wrote."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

here = Path(__file__).parent
env = VecNormalize(make_vec_env("MountainCar-v0", n_envs=16, seed=0))
model = PPO(
    "MlpPolicy",
    env,
    n_steps=16,
    n_epochs=4,
    gae_lambda=0.98,
    ent_coef=0.003,
    learning_rate=1.5e-3,
    policy_kwargs={"net_arch": [32, 32]},
    seed=0,
    device="cpu",
)
model.learn(150_000)
model.save(here / "ppo_mountain_car.zip")
env.save(here / "vecnormalize.pkl")
