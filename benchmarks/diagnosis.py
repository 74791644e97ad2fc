"""How often `rlnb.diagnose` names a planted fault, and how often it blames a healthy run.

    python benchmarks/diagnosis.py [--half tuning|held-out] [--seed N] [--folder PATH]

Faults and healthy runs go to the two halves in turn. A fault counts only if it harms: its run must lose a fifth of what
the sound run gains over random play, and a healthy run only if it beats random play. Each run is diagnosed with an env
to probe, and from its stored data alone. With a folder, the evidence of each run is kept there, so that thresholds can
be changed without training again.
"""

import argparse
import pickle
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diagnosis_cases import FAULTS, HEALTHY, Run

import rlnb
from rlnb.diagnosis.gathering import gather
from rlnb.diagnosis.verdict import judge
from rlnb.notebook.diagnosis.diagnose import examine

HARM, EPISODES = 0.2, 10


def score(run: Run, model: Any) -> float:
    """The mean return that the env should have given. Without a model, of random play."""
    total = 0.0
    for seed in range(EPISODES):
        env, is_over = run.env(), False
        obs, _ = env.reset(seed=seed), env.action_space.seed(seed)
        obs = obs[0]
        while not is_over:
            masks = {"action_masks": env.action_masks()} if getattr(model, "_needs_masks", False) else {}
            obs, reward, *ends, info = env.step(
                env.action_space.sample() if model is None else model.act(obs, **masks)[()]
            )
            total, is_over = total + info.get("score", reward), any(ends)
    return total / EPISODES


def outcome(folder: Path, seed: int, name: str) -> dict[str, Any]:
    if (file := folder / f"{name}-{seed}.pickle").exists():
        return pickle.loads(file.read_bytes())
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    code, sound, spoil = FAULTS[int(name)] if name.isdigit() else ("", name, lambda run: run)
    run = spoil(HEALTHY[sound])
    env = rlnb.compile_env(run.env, run.n_envs, seed=seed)
    env = rlnb.VecNormalize(env, gamma=run.settings.get("gamma", 0.99)) if run.normalize else env
    model = getattr(rlnb, run.algorithm)("MlpPolicy", env, seed=seed, **run.settings)
    try:
        model.learn(run.steps)
    except rlnb.DivergenceError:
        model._end_update()
    # Whoever uses the agent resets a new env, and lets it run to its true time limit.
    judged_on = replace(run, env=HEALTHY[sound].env) if code in ("time-limit-as-terminal", "incomplete-reset") else run
    started, probed = time.perf_counter(), examine(model, run.env)[0]
    judge(deepcopy(probed))  # What it works out stays on the evidence, and must not be stored.
    result = {"seconds": time.perf_counter() - started, "probed": probed, "stored": gather(model, None, None, None)}
    result |= {"score": score(judged_on, model), "random": score(judged_on, None)}
    file.write_bytes(pickle.dumps(result))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    half = slice(args.half == "held-out", None, 2)
    healthy, faults = list(HEALTHY)[half], list(range(len(FAULTS)))[half]
    names = list(dict.fromkeys([*healthy, *(FAULTS[index][1] for index in faults), *map(str, faults)]))
    with tempfile.TemporaryDirectory() as spare, ProcessPoolExecutor(2, get_context("spawn")) as pool:
        (folder := args.folder or Path(spare)).mkdir(exist_ok=True)
        results = dict(zip(names, pool.map(partial(outcome, folder, args.seed), names), strict=True))

    def found(name: str) -> list[list[str]]:
        return [[each.code for each in judge(results[name][kind]).findings] for kind in ("probed", "stored")]

    alarms, hits = [], []
    for name in healthy:
        if results[name]["score"] > results[name]["random"]:
            alarms.append([bool(set(codes) - {"still-improving"}) for codes in found(name)])
        print(f"{name}: {results[name]['random']:.3g} to {results[name]['score']:.3g}", *found(name))
    for index in faults:
        (code, name, _), score_with_fault = FAULTS[index], results[str(index)]["score"]
        sound, codes = results[name], found(str(index))
        is_harmful = sound["score"] - score_with_fault > HARM * abs(sound["score"] - sound["random"])
        hits += [[code in each[:2] for each in codes]] * bool(is_harmful)
        mark = "harmless" if not is_harmful else "found" if hits[-1][0] else "MISSED"
        print(f"{index} {code} in {name}: {score_with_fault:.3g} against {sound['score']:.3g}, {mark}", *codes)
    print("\n| | With an env | From stored data |\n| --- | --- | --- |")
    for label, rows in (("Planted cause among the first two", hits), ("Healthy runs with a false alarm", alarms)):
        print(f"| {label} | {' | '.join(f'{count} of {len(rows)}' for count in np.sum(rows, axis=0))} |")
    print(f"\nThe slowest diagnosis took {max(each['seconds'] for each in results.values()):.1f} s.")


if __name__ == "__main__":
    main()
