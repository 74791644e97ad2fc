"""How well rlnb learns, beside Stable-Baselines3 with the same settings and seeds.

    python benchmarks/learning.py [CASE ...] [--seeds N] [--folder PATH] [--only PACKAGE]

A score is the mean return of the final, deterministic policy over 100 fixed episodes. With a folder, each finished
run is kept there and not made again: SB3's take half an hour of one core. Delete rlnb's files after changing rlnb.
"""

import argparse
import importlib
import tempfile
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import stats

PACKAGES = ("stable_baselines3", "rlnb")
EPISODES, EVALUATION_SEED = 100, 10_000


@dataclass
class Case:
    algorithm: str
    env_id: str
    steps: int
    settings: dict[str, Any]
    n_envs: int = 1
    normalize: bool = False
    action_noise: float = 0.0


def decaying(rate: float) -> Any:
    return lambda progress_remaining: rate * progress_remaining


# The settings follow the RL Baselines3 Zoo, with 64-wide networks and no gSDE.
SMALL = {"policy_kwargs": {"net_arch": [64, 64]}}
PPO_CARTPOLE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
DQN_CARTPOLE = {"learning_rate": 2.3e-3, "batch_size": 64, "learning_starts": 1000, "target_update_interval": 10}
DQN_CARTPOLE |= {"train_freq": 256, "gradient_steps": 128, "exploration_fraction": 0.16, "exploration_final_eps": 0.04}
DETERMINISTIC = {"gamma": 0.98, "learning_starts": 2000, **SMALL}
TEN_QUANTILES = {"net_arch": [64, 64], "n_quantiles": 10}
RECURRENT = {"n_steps": 32, "batch_size": 256, "learning_rate": 2e-3, "gae_lambda": 0.98, "max_grad_norm": 1}
RECURRENT |= {"policy_kwargs": {"lstm_hidden_size": 64, "net_arch": {"pi": [], "vf": [64]}, "ortho_init": False}}
CASES = {
    "ppo-cartpole": Case("PPO", "CartPole-v1", 100_000, PPO_CARTPOLE | {"learning_rate": decaying(1e-3)}, 8),
    "ppo-acrobot": Case("PPO", "Acrobot-v1", 100_000, {"n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94}, 16, True),
    "ppo-pendulum": Case("PPO", "Pendulum-v1", 100_000, {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3}, 4),
    "a2c-cartpole": Case("A2C", "CartPole-v1", 200_000, {}, 8),
    "dqn-cartpole": Case("DQN", "CartPole-v1", 50_000, DQN_CARTPOLE | {"policy_kwargs": {"net_arch": [256, 256]}}),
    "sac-pendulum": Case("SAC", "Pendulum-v1", 10_000, {"learning_rate": 1e-3, **SMALL}),
    "td3-pendulum": Case("TD3", "Pendulum-v1", 20_000, DETERMINISTIC, action_noise=0.1),
    "ddpg-pendulum": Case("DDPG", "Pendulum-v1", 15_000, DETERMINISTIC, action_noise=0.1),
    "tqc-pendulum": Case("TQC", "Pendulum-v1", 5000, {"learning_rate": 2e-3, "batch_size": 64, **SMALL}),
    "crossq-pendulum": Case("CrossQ", "Pendulum-v1", 5000, {"batch_size": 64, **SMALL}),
    "maskable-taxi": Case("MaskablePPO", "taxi", 60_000, {"n_steps": 256, "batch_size": 128, "learning_rate": 2e-3}, 8),
    "recurrent-cartpole": Case("RecurrentPPO", "no-velocities", 30_000, RECURRENT, 8, True),
    "qrdqn-cartpole": Case("QRDQN", "CartPole-v1", 30_000, DQN_CARTPOLE | {"policy_kwargs": TEN_QUANTILES}),
}


def taxi_with_masks() -> gym.Env:
    from rlnb import ActionMasker

    return ActionMasker(gym.make("Taxi-v4"), lambda env: env.unwrapped.action_mask(env.unwrapped.s))


def cartpole_without_velocities() -> gym.Env:
    space = gym.spaces.Box(-5, 5, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda obs: obs[::2], space)


OWN_ENVS = {"taxi": taxi_with_masks, "no-velocities": cartpole_without_velocities}


def score(package: str, case: Case, seed: int) -> float:
    import torch

    def common(module: str) -> Any:
        return importlib.import_module(f"{package}.common.{module}")

    torch.set_num_threads(1)
    env_id = OWN_ENVS.get(case.env_id, case.env_id)
    env = common("env_util").make_vec_env(env_id, case.n_envs, seed=seed)
    test_env = common("env_util").make_vec_env(env_id, EPISODES, seed=EVALUATION_SEED)
    if case.normalize:
        env, test_env = common("vec_env").VecNormalize(env), common("vec_env").VecNormalize(test_env, training=False)
    settings = deepcopy(case.settings)
    if case.action_noise:
        settings["action_noise"] = common("noise").NormalActionNoise(np.zeros(1), np.full(1, case.action_noise))
    home = package if hasattr(importlib.import_module(package), case.algorithm) else "sb3_contrib"
    algorithm = getattr(importlib.import_module(home), case.algorithm)
    model = algorithm(next(iter(algorithm.policy_aliases)), env, seed=seed, device="cpu", **settings).learn(case.steps)
    if case.normalize:
        common("vec_env").sync_envs_normalization(env, test_env)
    evaluation = (
        importlib.import_module(f"{home}.common.maskable.evaluation") if case.env_id == "taxi" else common("evaluation")
    )
    return float(evaluation.evaluate_policy(model, test_env, EPISODES)[0])


def kept_score(folder: Path, package: str, name: str, seed: int) -> float:
    path = folder / f"{package}-{name}-{seed}.txt"
    if not path.exists():
        path.write_text(str(score(package, CASES[name], seed)))
    return float(path.read_text())


def with_interval(scores: np.ndarray) -> str:
    """The mean, and half the width of its 95% t interval."""
    return f"{scores.mean():.0f} ± {stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only", choices=PACKAGES)
    args = parser.parse_args()
    for name in set(args.cases) - CASES.keys():
        parser.error(f"there is no case {name!r}; the cases are {', '.join(CASES)}")
    packages = [args.only] if args.only else PACKAGES
    print(f"| Case | Steps | {' | '.join(packages)} |\n" + "| --- " * (2 + len(packages)) + "|")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        folder = args.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        runs = {
            name: [
                [pool.submit(kept_score, folder, package, name, s) for s in range(args.seeds)] for package in packages
            ]
            for name in args.cases or CASES
        }
        for name, by_package in runs.items():
            cells = [with_interval(np.array([run.result() for run in by_seed])) for by_seed in by_package]
            print(f"| `{name}` | {CASES[name].steps:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
