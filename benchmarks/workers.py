"""Eight envs in worker processes: rlnb beside SB3's SubprocVecEnv and Gymnasium's AsyncVectorEnv.

    python benchmarks/workers.py [CASE ...] [--repeats N]
    python benchmarks/workers.py --leaks [ENVS]
    python benchmarks/workers.py --break-even

Each measurement is a fresh process, and the libraries take turns, with their default settings unless one is named.
Start is the time from the constructor to the first observations. Memory is the proportional set size of all child
processes, so pages that they share count once. Run nothing else meanwhile.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

N_ENVS = 8
SECONDS = 2.0
# A name -> the module, the class and its settings.
LIBRARIES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "SB3": ("stable_baselines3.common.vec_env", "SubprocVecEnv", {}),
    "Gymnasium": ("gymnasium.vector", "AsyncVectorEnv", {}),
    "rlnb": ("rlnb", "SubprocVecEnv", {}),
    'rlnb, `"spawn"`': ("rlnb", "SubprocVecEnv", {"start_method": "spawn"}),
    "rlnb, `n_workers=2`": ("rlnb", "SubprocVecEnv", {"n_workers": 2}),
}


class Frames(gym.Env):
    """A new 84x84x4 image at every step, after `work` seconds of computing."""

    observation_space = gym.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, work: float = 0.0) -> None:
        self.work = work

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self.time = 0
        return np.zeros((84, 84, 4), np.uint8), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.work:
            until = time.thread_time() + self.work
            while time.thread_time() < until:
                pass
        self.time += 1
        return np.full((84, 84, 4), self.time, np.uint8), 1.0, False, self.time == 200, {}


CASES = {"cartpole": lambda: gym.make("CartPole-v1"), "images": Frames}


def steps_per_second(env: Any, seconds: float = SECONDS) -> float:
    actions = np.random.default_rng(0).integers(2, size=(50, N_ENVS))
    for action in actions:
        env.step(action)
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        for action in actions:
            env.step(action)
        steps += actions.size
    return steps / elapsed


def measure(library: str, case: str) -> dict[str, float]:
    module, name, settings = LIBRARIES[library]
    cls = getattr(importlib.import_module(module), name)
    start = time.perf_counter()
    env = cls([CASES[case]] * N_ENVS, **settings)
    env.reset()
    started = time.perf_counter() - start
    rate = steps_per_second(env)
    sizes = [child.memory_full_info() for child in psutil.Process().children(recursive=True)]
    env.close()
    # Only Linux has the proportional size.
    return {"rate": rate, "start": started, "memory": sum(getattr(size, "pss", size.uss) for size in sizes) / 1e6}


def compare(case: str, repeats: int) -> None:
    runs: dict[str, list[dict[str, float]]] = {library: [] for library in LIBRARIES}
    for _ in range(repeats):
        for library in LIBRARIES:
            command = [sys.executable, __file__, case, "--measure", library]
            runs[library].append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    print(f"\n| `{case}` | Steps/s | Start, s | Memory, MB |\n" + "| --- " * 4 + "|")
    for library, results in runs.items():
        rate, start, memory = (statistics.median(run[key] for run in results) for key in ("rate", "start", "memory"))
        print(f"| {library} | {rate:,.0f} | {start:.2f} | {memory:,.0f} |")
    rounds = list(zip(runs["rlnb"], runs["SB3"], runs["Gymnasium"], strict=True))
    ratios = {
        "steps, against the better peer": [own["rate"] / max(a["rate"], b["rate"]) for own, a, b in rounds],
        "start, SB3's over rlnb's": [sb3["start"] / own["start"] for own, sb3, _ in rounds],
        "memory, SB3's over rlnb's": [sb3["memory"] / own["memory"] for own, sb3, _ in rounds],
    }
    for name, each in ratios.items():
        print(f"{name}: {statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})", flush=True)


def holdings() -> dict[str, int]:
    process = psutil.Process()
    return {
        "processes": len(process.children(recursive=True)),
        "descriptors": process.num_handles() if sys.platform == "win32" else process.num_fds(),
        "shared mappings": sum("memfd" in each.path for each in getattr(process, "memory_maps", lambda _: [])(False)),
        "files in /dev/shm": len(os.listdir("/dev/shm")) if os.path.isdir("/dev/shm") else 0,
    }


def leaks(n_envs: int) -> None:
    import rlnb

    before = holdings()
    # Closed envs are kept, so that it is `close` that frees things and not the garbage collector.
    closed = []
    for _ in range(0, n_envs, N_ENVS):
        env = rlnb.SubprocVecEnv([Frames] * N_ENVS)
        env.reset()
        env.step(np.zeros(N_ENVS, int))
        env.close()
        closed.append(env)
    after = holdings()
    print(f"{len(closed) * N_ENVS} envs, each in its own process. Before: {before}. After: {after}.")
    sys.exit(before != after)


def break_even() -> None:
    import rlnb

    print("| Work in a step, µs | `DummyVecEnv`, steps/s | One worker an env | `n_workers=2` |\n" + "| --- " * 4 + "|")
    for microseconds in (10, 30, 100, 300, 1000):
        functions, rates = [partial(Frames, microseconds / 1e6)] * N_ENVS, []
        for make in (rlnb.DummyVecEnv, rlnb.SubprocVecEnv, partial(rlnb.SubprocVecEnv, n_workers=2)):
            env = make(functions)
            env.reset()
            rates.append(steps_per_second(env, 1.5))
            env.close()
        print(f"| {microseconds} | {rates[0]:,.0f} | {rates[1] / rates[0]:.2f} | {rates[2] / rates[0]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--leaks", type=int, nargs="?", const=1000, metavar="ENVS")
    parser.add_argument("--break-even", action="store_true", help="how slow a step must be before workers pay")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()!r}; the cases are {', '.join(CASES)}")
    if args.measure:
        print(json.dumps(measure(args.measure, args.cases[0])))
    elif args.leaks:
        leaks(args.leaks)
    elif args.break_even:
        break_even()
    else:
        for case in args.cases or CASES:
            compare(case, args.repeats)


if __name__ == "__main__":
    main()
