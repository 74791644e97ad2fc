"""Env steps per second through plain `learn`: rlnb beside Stable-Baselines3.

    python benchmarks/speed.py [CASE ...] [--repeats N]

Each measurement is a fresh process, and the libraries take turns. SB3 gets the better of one and two threads.
A short warm-up comes first, so imports and compilation are not timed. Run nothing else meanwhile.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Case:
    algorithm: str
    env_id: str
    steps: int
    warm_up: int
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    normalize: bool = False
    callback: bool = False


SMALL = {"policy_kwargs": {"net_arch": [64, 64]}}
CASES = {
    "ppo": Case("PPO", "CartPole-v1", steps=10_240, warm_up=2048),
    "ppo-wide": Case("PPO", "CartPole-v1", 40_960, 1024, 8, {"n_steps": 32, "batch_size": 256, "n_epochs": 20}),
    "ppo-callback": Case("PPO", "CartPole-v1", 10_240, 2048, callback=True),
    "ppo-normalized": Case("PPO", "Pendulum-v1", 16_384, 8192, 4, normalize=True),
    "a2c": Case("A2C", "CartPole-v1", 60_000, 400, 8),
    "dqn": Case("DQN", "CartPole-v1", 12_000, 1000, settings=SMALL),
    "sac-small": Case("SAC", "Pendulum-v1", 1200, 200, settings=SMALL),
    "td3-small": Case("TD3", "Pendulum-v1", 3000, 300, settings=SMALL),
    "sac": Case("SAC", "Pendulum-v1", 600, 150),
}


def reading_callback(package: str) -> Any:
    class Tally(importlib.import_module(f"{package}.common.callbacks").BaseCallback):
        total = episodes = 0

        def _on_step(self) -> bool:
            self.total += self.locals["rewards"][0]
            self.episodes += self.locals["dones"][0] and "episode" in self.locals["infos"][0]
            return True

    return Tally()


def measure(package: str, threads: int, case: Case) -> dict[str, float]:
    import torch

    if threads:
        torch.set_num_threads(threads)
    algorithm = getattr(importlib.import_module(package), case.algorithm)
    env = importlib.import_module(f"{package}.common.env_util").make_vec_env(case.env_id, case.n_envs, seed=0)
    if case.normalize:
        env = importlib.import_module(f"{package}.common.vec_env").VecNormalize(env)
    callback = reading_callback(package) if case.callback else None
    model = algorithm("MlpPolicy", env, seed=0, device="cpu", **case.settings).learn(case.warm_up)
    first_step, start = model.num_timesteps, time.perf_counter()
    model.learn(case.steps, callback, reset_num_timesteps=False)
    rate = (model.num_timesteps - first_step) / (time.perf_counter() - start)
    # Counted by the optimisers themselves, so that neither library can have skipped any.
    optimizers = [state for name, state in model.get_parameters().items() if "optimizer" in name]
    return {"rate": rate, "updates": sum(int(state["state"][0]["step"]) for state in optimizers)}


def in_fresh_process(package: str, threads: int, name: str) -> dict[str, float]:
    command = [sys.executable, __file__, name, "--measure", package, str(threads)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare(name: str, repeats: int) -> str:
    ours, theirs = [], []
    for _ in range(repeats):
        peers = [in_fresh_process("stable_baselines3", threads, name) for threads in (1, 2)]
        own = in_fresh_process("rlnb", 0, name)
        if own["updates"] != peers[0]["updates"]:
            sys.exit(f"{name}: rlnb made {own['updates']} optimiser steps and SB3 {peers[0]['updates']}.")
        ours.append(own["rate"])
        theirs.append(max(peer["rate"] for peer in peers))
    ratios = [own / peer for own, peer in zip(ours, theirs, strict=True)]
    return (
        f"| `{name}` | {statistics.median(theirs):,.0f} | {statistics.median(ours):,.0f} "
        f"| {statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f}) | {own['updates']:,} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    for name in set(args.cases) - CASES.keys():
        parser.error(f"there is no case {name!r}; the cases are {', '.join(CASES)}")
    if args.measure:
        print(json.dumps(measure(args.measure[0], int(args.measure[1]), CASES[args.cases[0]])))
        return
    print(
        "| Case | SB3, steps/s | rlnb, steps/s | Ratio: median (range) | Optimiser steps, each |\n" + "| --- " * 5 + "|"
    )
    for name in args.cases or CASES:
        print(compare(name, args.repeats), flush=True)


if __name__ == "__main__":
    main()
