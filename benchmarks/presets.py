"""How long each preset trains, and what it then scores on 100 fixed episodes.

    python benchmarks/presets.py [ENV ...] [--seeds N] [--jobs N]

It exits with 1 unless every preset reaches its target on nine seeds in ten. Times are the CPU seconds of `learn`, on
one thread, with the kernels already compiled.
"""

import argparse
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import gymnasium as gym
import torch

import rlnb
from rlnb.algorithms.presets import PRESETS

EPISODES, EVALUATION_SEED = 100, 10_000
# Other envs' targets are their reward_threshold. The arm's is the percentage of episodes that end at the goal.
TARGETS = {"Pendulum-v1": -200, "MountainCar-v0": -120, "FetchReach-v4": 95}
# locomotion.py measures the others.
QUICK = [env for env, entry in PRESETS.items() if entry.get("needs", {}).get("module") != "mujoco"]


def trained(env_id: str, algorithm: str, seed: int) -> tuple[str, float, float]:
    torch.set_num_threads(1)
    rlnb.preset(env_id, algorithm).learn(2500)  # It compiles what the run needs.
    model, successes = rlnb.preset(env_id, algorithm, seed=seed), []
    start = time.process_time()
    model.learn(model.budget)
    seconds = time.process_time() - start

    def note(step: dict[str, Any], _: Any) -> None:
        if step["done"] and "is_success" in step["info"]:
            successes.append(100 * float(step["info"]["is_success"]))

    mean = rlnb.evaluate_policy(model, rlnb.make_vec_env(env_id, 10, EVALUATION_SEED), EPISODES, callback=note)[0]
    return f"{type(model).__name__} | {model.budget:,}", seconds, statistics.mean(successes or [mean])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("envs", nargs="*", metavar="ENV", help=", ".join(QUICK))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    args, missed = parser.parse_args(), False
    print("| Env | Algorithm | Steps | Seconds | Target | Score of each seed |\n" + "| --- " * 6 + "|")
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for env_id, algorithm in [
            (env, each) for env in args.envs or QUICK for each in PRESETS[env] if each != "needs"
        ]:
            recipes, seconds, scores = zip(
                *pool.map(partial(trained, env_id, algorithm), range(args.seeds)), strict=True
            )
            target = TARGETS.get(env_id) or gym.spec(env_id).reward_threshold
            missed |= sum(score >= target for score in scores) < 0.9 * args.seeds
            listed = ", ".join(f"{score:.0f}" for score in scores)
            print(
                f"| `{env_id}` | {recipes[0]} | {statistics.median(seconds):.1f} | {target:g} | {listed} |", flush=True
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
