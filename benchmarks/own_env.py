"""Whether `imitate` lasts into `learn`, and how `preset`'s first settings compare with default PPO.

    python benchmarks/own_env.py imitate|preset [--seeds N]

imitate: a rule teaches for 6,000 steps, and the model then learns for 4,000, evaluated after every 1,000.
preset: on the envs of tests/compilable_envs.py, default PPO trains for as much CPU time as the preset's budget takes.
"""

import argparse
import contextlib
import io
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import rlnb
from rlnb.training.agent.policy_choice import policy_name_for

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import compilable_envs

OWN_ENVS = "GridWorld Inventory Fireflies Snake Drone Maze Workshop Trader".split()
SMALL = {"policy_kwargs": {"net_arch": [64, 64]}}


def balance(obs: np.ndarray) -> int:
    return int(obs @ [0.05, 0.1, 1, 0.5] > 0)


def swing_up(obs: np.ndarray) -> list[float]:
    height, angle, speed = obs[0], np.arctan2(obs[1], obs[0]), obs[2]
    if height > 0.85:
        return [np.clip(-10 * angle - 2 * speed, -2, 2)]
    return [2.0 if (1 - height - speed**2 / 30) * speed >= 0 else -2.0]


TAUGHT = [
    ("PPO", "CartPole-v1", balance, {"n_steps": 500, "batch_size": 100}),
    ("PPO", "Pendulum-v1", swing_up, {"n_steps": 500, "batch_size": 100, "gamma": 0.95}),
    ("A2C", "CartPole-v1", balance, {}),
    ("DQN", "CartPole-v1", balance, {}),
    ("SAC", "Pendulum-v1", swing_up, SMALL),
    ("TD3", "Pendulum-v1", swing_up, SMALL),
]


def score(policy: Any, env: Any, episodes: int) -> float:
    return rlnb.evaluate_policy(policy, rlnb.compile_env(env, 10, seed=1000), episodes)[0]


def imitation(seeds: int) -> None:
    print("| Algorithm | Env | The rule | After `imitate` | Lowest during `learn`, each seed |\n" + "| --- " * 5 + "|")
    for name, env, rule, settings in TAUGHT:
        curves = []
        for seed in range(seeds):
            model = getattr(rlnb, name)("MlpPolicy", rlnb.compile_env(env, 2, seed=seed), seed=seed, **settings)
            taught = score(rlnb.imitate(model, rule, 6000, progress_bar=False), env, 10)
            curves.append([taught, *(score(model.learn(1000, reset_num_timesteps=False), env, 10) for _ in range(4))])
        taught, lowest = np.mean(curves, axis=0)[0], ", ".join(f"{min(curve[1:]):.0f}" for curve in curves)
        print(f"| {name} | `{env}` | {score(rule, env, 10):.0f} | {taught:.0f} | {lowest} |", flush=True)


def limited(cls: type) -> gym.Env:
    return gym.wrappers.TimeLimit(cls(), 200)


def first_settings(seeds: int) -> None:
    print("| Env | Algorithm | Seconds | Random | Default PPO | `preset` |\n" + "| --- " * 6 + "|")
    for name in OWN_ENVS:
        env, rows = partial(limited, getattr(compilable_envs, name)), []
        for seed in range(seeds):
            with contextlib.redirect_stdout(io.StringIO()):
                model = rlnb.preset(env, seed=seed)
            start = time.process_time()
            model.learn(model.budget)
            seconds, plain = time.process_time() - start, rlnb.make_vec_env(env, seed=seed)
            default = rlnb.PPO(policy_name_for(plain.observation_space, rlnb.PPO.policy_aliases), plain, seed=seed)
            while time.process_time() < start + 2 * seconds:
                default.learn(default.n_steps, reset_num_timesteps=False)
            rows.append([seconds, *(score(each, env, 100) for each in ("random", default, model))])
        means, errors = np.mean(rows, axis=0), np.std(rows, axis=0)
        scores = " | ".join(f"{mean:.3g} ± {error:.1g}" for mean, error in zip(means[2:], errors[2:], strict=True))
        print(f"| {name} | {type(model).__name__} | {means[0]:.0f} | {means[1]:.3g} | {scores} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["imitate", "preset"])
    parser.add_argument("--seeds", type=int)
    args = parser.parse_args()
    torch.set_num_threads(1)
    imitation(args.seeds or 5) if args.part == "imitate" else first_settings(args.seeds or 3)
