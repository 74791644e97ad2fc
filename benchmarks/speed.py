"""Speed and memory through plain `learn`: rlnb beside Stable-Baselines3 (SB3) and SBX, which is the `bench` extra.

    python benchmarks/speed.py [CASE ...] [--repeats N] [--without-sbx] [--device cuda] [--baseline FOLDER]
    python benchmarks/speed.py [CASE ...] --steady

Each measurement is a fresh process, and the libraries take turns. A peer is first tried on 1, 2, 4 ... threads, and
keeps the best; rlnb runs as it comes. Run nothing else meanwhile. `--steady` runs rlnb alone, 100 times as long.
`--baseline` adds another checkout of rlnb as a peer, such as one made by `git worktree add FOLDER COMMIT`.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from speed_cases import CASES, SB3

Figures = dict[str, Any]
THREAD_COUNTS = [count for count in (1, 2, 4, 8, 16) if count <= (os.cpu_count() or 1)]


def in_fresh_process(package: str, name: str, threads: int, device: str, *flags: str) -> Figures:
    script = Path(__file__).with_name("speed_cases.py")
    is_checkout = Path(package).is_absolute()
    command = [sys.executable, str(script), "rlnb" if is_checkout else package, name, str(threads), device, *flags]
    run = partial(
        subprocess.run,
        capture_output=True,
        text=True,
        env=os.environ | ({"PYTHONPATH": package} if is_checkout else {}),
    )
    result = run(command)
    if "rlnb: compiling" in result.stderr:  # That happens once for a computer, and is timed elsewhere.
        result = run(command)
    if result.returncode:
        sys.exit(f"{package} failed on {name}:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1]) | {"threads": threads}


def rate(run: Figures) -> float:
    return run["rate"]


def spread(ratios: list[float], digits: int) -> str:
    return f"{median(ratios):.{digits}f} ({min(ratios):.{digits}f} to {max(ratios):.{digits}f})"


def compare(name: str, peers: list[str], repeats: int, device: str, baseline: list[str]) -> tuple[str, str]:
    """The case's row in the table of warm speed, and in that of short runs and memory."""
    runs: dict[str, list[Figures]] = {package: [] for package in ("rlnb", *peers, *baseline)}
    for repeat in range(repeats):
        for package in ("rlnb", *baseline):
            runs[package].append(in_fresh_process(package, name, 0, device))
        for peer in peers:
            counts = [runs[peer][0]["threads"]] if repeat else THREAD_COUNTS
            runs[peer].append(max((in_fresh_process(peer, name, count, device) for count in counts), key=rate))
    if (updates := runs["rlnb"][0]["updates"]) != runs[SB3][0]["updates"]:
        sys.exit(f"{name}: rlnb made {updates} optimiser steps and SB3 {runs[SB3][0]['updates']}.")

    def each(figure: Any) -> list[str]:
        return [f"{median(map(figure, runs[p])):,.0f}" if p in runs else "" for p in ("rlnb", SB3, "sbx")]

    def ahead(figure: Any) -> list[str]:
        return [
            spread(
                [figure(own) / figure(run) for own, run in zip(runs["rlnb"], runs[peer], strict=True)],
                1 + (peer in baseline),
            )
            if peer in runs
            else ""
            for peer in (SB3, "sbx", *baseline)
        ]

    seconds = f"{median(run['seconds'] for run in runs['rlnb']):.1f}"
    short = [seconds, *ahead(lambda run: 1 / run["seconds"]), *each(lambda run: run["megabytes"])]
    return row(name, *each(rate), *ahead(rate)), row(name, *short)


def steadiness(name: str, device: str) -> str:
    run = in_fresh_process("rlnb", name, 0, device, "long")
    memory = (f"{run['megabytes'][index]:,.0f}" for index in (9, -1))
    return row(name, f"{100 * CASES[name].steps:,}", f"{median(run['speeds']):.2f}", *memory)


def row(name: str, *cells: str) -> str:
    return f"| `{name}` | {' | '.join(cells)} |"


def heading(*cells: str) -> str:
    return f"| Case | {' | '.join(cells)} |\n" + "| --- " * (1 + len(cells)) + "|"


def import_seconds() -> float:
    code = "import time; start = time.perf_counter(); import rlnb; print(time.perf_counter() - start)"
    return median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--without-sbx", action="store_true")
    parser.add_argument("--baseline", metavar="FOLDER", type=Path)
    parser.add_argument("--steady", action="store_true")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda takes engine='cuda-graph'")
    args = parser.parse_args()
    for name in set(args.cases) - CASES.keys():
        parser.error(f"there is no case {name!r}; the cases are {', '.join(CASES)}")
    if args.steady:
        print(heading("Steps", "Speed then, over a new run's", "Peak MB after a tenth", "At the end"))
        for name in args.cases or CASES:
            print(steadiness(name, args.device), flush=True)
        return
    with_sbx = not args.without_sbx and args.device == "cpu"
    if args.baseline is not None and not (args.baseline / "rlnb").is_dir():
        parser.error(f"{args.baseline} is not a checkout of rlnb")
    if with_sbx and importlib.util.find_spec("sbx") is None:
        parser.error("SBX is not installed: pip install -e '.[bench]', or pass --without-sbx")

    # rlnb keeps its compiled kernels on disk, so SBX gets to keep its own.
    cache = tempfile.TemporaryDirectory()
    os.environ.update(JAX_COMPILATION_CACHE_DIR=cache.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    print(f"`import rlnb` takes {import_seconds():.3f} s.\n")
    baseline = [] if args.baseline is None else [str(args.baseline.resolve())]
    ratios = ["Times SB3", "Times SBX", *["Times the baseline"] * len(baseline)]
    print(heading("rlnb, steps/s", "SB3", "SBX", *ratios))
    short_rows = []
    for name in args.cases or CASES:
        peers = [SB3, "sbx"] if with_sbx and CASES[name].with_sbx else [SB3]
        warm, short = compare(name, peers, args.repeats, args.device, baseline)
        print(warm, flush=True)
        short_rows.append(short)
    print()
    print(heading("From import to the end, s", *ratios, "rlnb, peak MB", "SB3", "SBX"))
    print("\n".join(short_rows))


if __name__ == "__main__":
    main()
