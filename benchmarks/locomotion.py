"""The MuJoCo presets' scores and times, and SB3's with the same settings on Hopper.

    python benchmarks/locomotion.py [--folder PATH] [--seeds N] [--jobs N]

A score is the mean return of the last 20 training episodes, as in the published figures. Times are the CPU seconds of
`learn`, on one thread. With a folder, each run's result is kept there, and is not measured again.
"""

import argparse
import json
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import rlnb

CASES = [
    *(("rlnb", "PPO", env) for env in ("Hopper", "HalfCheetah", "Walker2d", "Ant")),
    ("rlnb", "SAC", "HalfCheetah"),
    ("rlnb", "SAC", "Hopper"),
    ("SB3", "PPO", "Hopper"),
]


def in_sb3(model: Any, env_id: str, seed: int) -> Any:
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env, rate = VecNormalize(make_vec_env(env_id, model.n_envs, seed=seed)), model.learning_rate
    return sb3.PPO("MlpPolicy", env, lambda left: rate(max(left, 0)), model.n_steps, seed=seed, device="cpu")


def outcome(folder: Path, run: tuple[tuple[str, str, str], int]) -> dict[str, float]:
    (library, algorithm, env), seed = run
    if not (file := folder / f"{library}-{algorithm}-{env}-{seed}.json").exists():
        torch.set_num_threads(1)
        preset = rlnb.preset(f"{env}-v5", algorithm, seed=seed)
        model = preset if library == "rlnb" else in_sb3(preset, f"{env}-v5", seed)
        start = time.process_time()
        model.learn(preset.budget)
        score = statistics.mean(float(episode["r"]) for episode in list(model.ep_info_buffer)[-20:])
        file.write_text(json.dumps({"seconds": time.process_time() - start, "score": score}))
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    runs = [(case, seed) for seed in range(args.seeds) for case in CASES]
    with tempfile.TemporaryDirectory() as spare, ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        (folder := args.folder or Path(spare)).mkdir(exist_ok=True)
        results = dict(zip(runs, pool.map(partial(outcome, folder), runs), strict=True))
    print("| Library | Algorithm | Env | Score | Each seed | Seconds |\n" + "| --- " * 6 + "|")
    for case in CASES:
        scores, seconds = ([results[case, seed][key] for seed in range(args.seeds)] for key in ("score", "seconds"))
        each = ", ".join(f"{score:.0f}" for score in scores)
        print(f"| {' | '.join(case)} | {statistics.mean(scores):,.0f} | {each} | {statistics.median(seconds):.0f} |")


if __name__ == "__main__":
    main()
