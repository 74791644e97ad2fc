"""How long `compile_env` takes in a fresh process: with an empty cache, and then with its code on disk.

python benchmarks/compiling.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ENVS = ["'CartPole-v1'", "'Acrobot-v1'", "'FrozenLake-v1'", "envs.Fireflies", "envs.TicTacToe"]
CODE = """
import time, gymnasium, rlnb, compilable_envs as envs
start = time.perf_counter()
rlnb.compile_env({}, 8)
print(time.perf_counter() - start)
"""


def seconds(env: str, cache: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(Path(__file__).parents[1] / "tests")}
    command = [sys.executable, "-c", CODE.format(env)]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


if __name__ == "__main__":
    print("| Env | First, s | Cached, s |\n| --- | --- | --- |")
    for env in ENVS:
        with tempfile.TemporaryDirectory() as cache:
            first, cached = seconds(env, cache), median(seconds(env, cache) for _ in range(3))
        print(f"| {env.strip(chr(39)).removeprefix('envs.')} | {first:.1f} | {cached:.2f} |", flush=True)
