"""Comparisons and Ray: what parallel runs gain, how often the intervals are right, and when remote envs pay.

    python benchmarks/experiments.py speed-up [--seconds S]
    python benchmarks/experiments.py coverage [--experiments N]
    python tests/loopback.py python benchmarks/experiments.py break-even

The last starts Ray, and so runs only in a network namespace that has nothing but loopback. Run nothing else meanwhile.
"""

import argparse
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from workers import N_ENVS, Frames

import rlnb

RUNS = 8
Sampler = Callable[[np.random.Generator, Any], np.ndarray]
SHAPES: dict[str, Sampler] = {
    "Normal": lambda random, size: random.normal(size=size),
    "Skewed (log-normal)": lambda random, size: random.lognormal(size=size),
    "Three runs in ten fail": lambda random, size: random.normal(size=size) + 8 * (random.random(size) > 0.3),
    "Six in ten at the ceiling": lambda random, size: np.minimum(random.normal(size=size), stats.norm.ppf(0.4)),
}


def speed_up(seconds: float) -> None:
    """The runs one after another pay no start-up. The parallel ones pay for their workers' start and end."""
    variants = {"PPO": lambda env, seed: rlnb.PPO("MlpPolicy", env, seed=seed)}
    variants["PPO"]("CartPole-v1", 0).learn(2048)
    started = time.perf_counter()
    trial = variants["PPO"]("CartPole-v1", 0).learn(20_000)
    steps = round(seconds * trial.num_timesteps / (time.perf_counter() - started))
    times, scores = {}, {}
    for backend in ("serial", "processes"):
        started = time.perf_counter()
        results = rlnb.compare(variants, "CartPole-v1", seeds=RUNS, total_timesteps=steps, backend=backend)
        times[backend], scores[backend] = time.perf_counter() - started, results.scores
        each = [record.seconds for record in results._records["PPO"].values()]
        print(f"{backend}: {times[backend]:.1f} s; runs of {steps:,} steps took {min(each):.1f} to {max(each):.1f} s")
    print(f"{times['serial'] / times['processes']:.2f} times as fast")
    assert scores["serial"] == scores["processes"], scores


def coverage(experiments: int) -> None:
    """For the probability, the second variant's scores are the first's shape, moved down by half its deviation."""
    from rlnb.experiments.statistics import interquartile_mean, probability_of_improvement

    sizes, random = (3, 5, 10, 20), np.random.default_rng(0)
    print("| Scores | " + " | ".join(f"{n} seeds" for n in sizes) + " |\n" + "| --- " * (len(sizes) + 1) + "|")
    for name, sample in SHAPES.items():
        many, others = sample(random, (2, 2_000_000))
        shift = many.std() / 2
        iqm, chance = stats.trim_mean(many, 0.25), np.mean(many > others - shift)
        cells = []
        for n in sizes:
            pairs = sample(random, (experiments, 2, n))
            iqms = np.array([interquartile_mean(first) for first, _ in pairs])
            chances = np.array([probability_of_improvement(first, second - shift) for first, second in pairs])
            shares = (
                np.mean((each[:, 1] <= true) & (true <= each[:, 2])) for each, true in ((iqms, iqm), (chances, chance))
            )
            cells.append(", ".join(f"{share:.0%}" for share in shares))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _seconds_a_step(env: Any, seconds: float = 1.5) -> float:
    actions, steps, started = np.zeros(N_ENVS, int), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        env.step(actions)
        steps += 1
    return elapsed / steps


def break_even() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("This starts Ray. Run it as: python tests/loopback.py python benchmarks/experiments.py ...")
    makers = (rlnb.DummyVecEnv, partial(rlnb.SubprocVecEnv, n_workers=2), partial(rlnb.RayVecEnv, n_workers=2))
    envs = [make([Frames] * N_ENVS) for make in makers]
    for env in envs:
        env.reset()
        _seconds_a_step(env)
    print(
        "| Computing in a step, µs | Dummy, ms | Subproc, ms | Ray, ms | Subproc's gain | Ray's gain |\n"
        + "| --- " * 6
        + "|"
    )
    for microseconds in (0, 30, 100, 300, 1000, 3000, 10_000):
        for env in envs:
            env.set_attr("work", microseconds / 1e6)
        times = np.median([[_seconds_a_step(env, 0.5) for env in envs] for _ in range(3)], axis=0)
        print(
            f"| {microseconds} | " + " | ".join(f"{each:.2f}" for each in (*1000 * times, *times[0] / times[1:])) + " |"
        )
    for env in envs:
        env.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["speed-up", "coverage", "break-even"])
    parser.add_argument("--seconds", type=float, default=12, help="how long each run of speed-up should take")
    parser.add_argument("--experiments", type=int, default=1000, help="for each cell of coverage")
    args = parser.parse_args()
    if args.case == "speed-up":
        speed_up(args.seconds)
    elif args.case == "coverage":
        coverage(args.experiments)
    else:
        break_even()


if __name__ == "__main__":
    main()
