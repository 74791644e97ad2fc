"""What someone at a notebook waits for: the first compilation, an interrupt, and the dashboard.

    python benchmarks/interactive.py [--steps N] [--repeats N]

The dashboard is timed in a real JupyterLab, with Chromium drawing it on the same machine. Run nothing else meanwhile.
"""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import rlnb

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from lab import jupyterlab

FIRST_LEARN = """
import time, rlnb
model = rlnb.PPO("MlpPolicy", "CartPole-v1")
start = time.perf_counter()
model.learn(0)
print(time.perf_counter() - start)
"""
TIMED_CELL = """
import time, rlnb
model = rlnb.PPO("MlpPolicy", rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 8)), n_steps=256, seed=0).learn(0)
start = time.perf_counter()
{call}
print(f"seconds={{time.perf_counter() - start}}")
"""


def first_learn_seconds(cache: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.run([sys.executable, "-c", FIRST_LEARN], env=environment, capture_output=True).stdout)


def interrupt_delays(engine: str) -> list[float]:
    model, delays, sent = rlnb.PPO("MlpPolicy", "CartPole-v1", engine=engine).learn(0), [], []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    for _ in range(40):
        threading.Timer(random.uniform(0.05, 0.3), interrupt).start()
        try:
            model.learn(10**9, reset_num_timesteps=False)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - sent[-1])
    return delays


def dashboard_seconds(steps: int, repeats: int) -> list[tuple[float, ...]]:
    """(learn, train) pairs. Each has a new kernel, so `train` also pays for importing the widgets and matplotlib."""

    def timed(call: str) -> float:
        notebook = open_notebook(TIMED_CELL.format(call=call))
        line = notebook.run(0).get_by_text("seconds=")
        line.wait_for(timeout=0)
        seconds = float(line.inner_text().rpartition("=")[2])
        notebook.close()
        return seconds

    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as open_notebook:
        return [(timed(f"model.learn({steps})"), timed(f"rlnb.train(model, {steps})")) for _ in range(repeats)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        print(
            f"Kernels: {first_learn_seconds(cache):.1f} s to compile, {first_learn_seconds(cache):.1f} s from the cache"
        )
    for engine in ("fused", "torch"):
        print(f"Interrupt, {engine}: at most {1000 * max(interrupt_delays(engine)):.0f} ms in 40 tries", flush=True)
    pairs = dashboard_seconds(args.steps, args.repeats)
    print("Seconds for learn and for train:", ", ".join(f"{plain:.1f} and {shown:.1f}" for plain, shown in pairs))
    print(f"The dashboard adds {statistics.median(shown / plain - 1 for plain, shown in pairs):+.1%} (median)")


if __name__ == "__main__":
    main()
