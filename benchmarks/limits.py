"""How far each case of speed.py is from its limit, and where its time goes.

    python benchmarks/limits.py [CASE ...] [--functions]

The limit is the speed of a library that spent time on nothing but the env's own steps and the networks' matrix
products, at the rate of a large product on this machine. `--functions` lists the costliest functions too. Unix only.
"""

import argparse
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import matmul
from statistics import median
from types import FrameType
from typing import Any

import torch
from speed import heading, row
from speed_cases import CASES, Case, make_model, timed_stretch, warm_model
from torch.utils.flop_counter import FlopCounterMode

from rlnb.experiments.blas_threads import single_threaded_blas
from rlnb.seeding import single_threaded_torch
from rlnb.vec.base import layers

ROUNDS = 5
TICK, PROFILED_SECONDS = 0.001, 5
# The cases whose products rlnb shares between cores.
ON_TWO_CORES = ("sac", "sac-extractor", "ppo-cnn")
# A sample counts for the first part that has one of its places anywhere on the stack.
PARTS = {
    "env": ("gymnasium/", "envs/monitor.py", "envs/atari.py"),
    "tensors": ("<rlnb replay>", "torch/nn/", "torch/autograd/", "engines/optimizers.py", "rlnb/nets/distributions"),
    "engine": ("rlnb/engines/", "<rlnb guards>"),
    "vec": ("rlnb/vec/",),
    "buffers": ("rlnb/buffers/",),
}


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def flops_per_second() -> float:
    """Of one core, with the quicker of torch's BLAS and NumPy's."""
    matrix = torch.randn(512, 512)
    with single_threaded_torch(), single_threaded_blas():
        times = [median(seconds(partial(matmul, each, each)) for _ in range(30)) for each in (matrix, matrix.numpy())]
    return 2 * 512**3 / min(times)


def env_seconds(env: Any, steps: int) -> float:
    """For one step. Resets are left out: how many there are depends on the policy."""
    actions, resets = [env.action_space.sample() for _ in range(steps)], []

    def play() -> None:
        for action in actions:
            if any(env.step(action)[2:4]):
                resets.append(seconds(env.reset))

    env.reset()
    return (seconds(play) - sum(resets)) / steps


def flops(case: Case) -> int:
    """In one stretch, as eager torch counts its products."""
    model, callback = warm_model("rlnb", replace(case, engine="torch"), "cpu")
    with FlopCounterMode(display=False) as counter:
        timed_stretch(model, callback, case)
    return counter.get_total_flops()


def profile(learn: Callable[[], Any]) -> tuple[Counter[str], Counter[str]]:
    """The main thread's time in ticks, by part and by function."""
    parts: Counter[Any] = Counter()
    functions: Counter[Any] = Counter()

    def sample(_: int, frame: FrameType | None) -> None:
        # Python handles no signal inside a kernel, so a sample stands for every tick since the one before.
        ticks, codes = max(0, int((time.perf_counter() - start) / TICK) - parts.total()), []
        while frame is not None:
            codes.append(frame.f_code)
            frame = frame.f_back
        files = " ".join(code.co_filename for code in codes)
        parts[next((part for part in PARTS if any(place in files for place in PARTS[part])), "rest")] += ticks
        functions[codes[0].co_qualname] += ticks

    handler = signal.signal(signal.SIGALRM, sample)
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    while time.perf_counter() - start < PROFILED_SECONDS:
        learn()
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, handler)
    return parts, functions


def report(name: str, case: Case, with_functions: bool) -> str:
    (model, callback), env = make_model("rlnb", case), layers(make_model("rlnb", case)[0].env)[-1].envs[0]

    def learn() -> None:
        model.learn(case.steps, callback, reset_num_timesteps=False)

    model.learn(case.warm_up)
    work, cores = (
        flops(case) / case.steps,
        min(torch.get_num_threads(), 2) if name in ON_TWO_CORES else 1,
    )
    # In turns, since a shared machine's speed drifts.
    rounds = [
        (seconds(learn) / case.steps, env_seconds(env, 1000), work / flops_per_second() / cores) for _ in range(ROUNDS)
    ]
    own, stepping, products = (median(column) for column in zip(*rounds, strict=True))
    parts, functions = profile(learn)
    times = (f"{1e6 * each:,.1f}" for each in (own, stepping, products))
    shares = (f"{parts[part] / parts.total():.0%}" for part in (*PARTS, "rest"))
    costliest = [f"{spent / parts.total():8.1%} {function}" for function, spent in functions.most_common(30)]
    line = row(name, *times, f"{(stepping + products) / own:.0%}", *shares)
    return "\n".join([line, *costliest]) if with_functions else line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--functions", action="store_true")
    args = parser.parse_args()
    for name in set(args.cases) - CASES.keys():
        parser.error(f"there is no case {name!r}; the cases are {', '.join(CASES)}")
    print(f"One core multiplies matrices at {flops_per_second() / 1e9:.0f} GFLOP/s.\n")
    times = ("rlnb, µs a step", "The env alone", "The products alone", "Share of the limit")
    print(heading(*times, "Env", "Tensor work", "Engine", "Vec env", "Buffers", "The rest"))
    for name in args.cases or CASES:
        print(report(name, CASES[name], args.functions), flush=True)


if __name__ == "__main__":
    main()
