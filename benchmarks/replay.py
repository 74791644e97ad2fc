"""What sampling costs as a replay buffer grows, and what hindsight does for bit flipping.

python benchmarks/replay.py
"""

import timeit
from typing import Any

import gymnasium as gym
import numpy as np

import rlnb

EPISODE_STEPS, BATCH = 10, 256


def sampling_microseconds(buffer_class: Any, transitions: int) -> float:
    env, n_envs = rlnb.make_vec_env(rlnb.BitFlippingEnv), 100
    options = {"env": env} if buffer_class is rlnb.HerReplayBuffer else {}
    buffer = buffer_class(transitions, env.observation_space, env.action_space, n_envs=n_envs, device="cpu", **options)
    obs = gym.vector.utils.batch_space(env.observation_space, n_envs).sample()
    for step in range(transitions // n_envs):
        dones = np.full(n_envs, (step + 1) % EPISODE_STEPS == 0)
        buffer.add(obs, obs, np.zeros(n_envs), np.zeros(n_envs), dones, [{}] * n_envs)
    return min(timeit.repeat(lambda: buffer.sample(BATCH), number=200, repeat=5)) / 200 * 1e6


def bit_flipping_success(buffer_class: Any, seed: int) -> float:
    settings = {"learning_rate": 1e-3, "batch_size": 64, "target_update_interval": 200, "gamma": 0.9}
    model = rlnb.DQN(
        "MultiInputPolicy", rlnb.BitFlippingEnv(10), replay_buffer_class=buffer_class, seed=seed, **settings
    )
    test_env = rlnb.make_vec_env(rlnb.BitFlippingEnv, 100, seed=10_000)
    returns = rlnb.evaluate_policy(model.learn(15_000), test_env, 100, return_episode_rewards=True)[0]
    return 100 * float(np.mean(np.array(returns) > -10))


def main() -> None:
    for buffer_class in (rlnb.ReplayBuffer, rlnb.HerReplayBuffer, rlnb.PrioritizedReplayBuffer):
        small, large = (sampling_microseconds(buffer_class, size) for size in (10_000, 1_000_000))
        print(f"{buffer_class.__name__}: {small:.0f} us a batch at 10,000 transitions, {large:.0f} us at 1,000,000")
    for name, buffer_class in (("with hindsight", rlnb.HerReplayBuffer), ("without", None)):
        rates = ", ".join(f"{bit_flipping_success(buffer_class, seed):.0f}%" for seed in range(5))
        print(f"DQN on 10 bits, {name}: {rates}")


if __name__ == "__main__":
    main()
