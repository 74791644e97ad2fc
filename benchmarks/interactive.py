"""What someone at a notebook waits for: the first compilation, an interrupt, the dashboard and the player.

    python benchmarks/interactive.py [compile] [interrupt] [dashboard] [player] [--steps N]

The widgets are timed in a real JupyterLab, with Chromium drawing them on the same machine. Run nothing else meanwhile.
"""

import argparse
import itertools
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
from typing import Any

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
# A shared machine's speed drifts by more than the dashboard costs, so two runs' times cannot be compared.
# The training thread's own CPU time drifts along with its run.
TIMED_CELL = """
import time, rlnb
class Clock(rlnb.BaseCallback):
    def _on_training_start(self): self.working = -time.thread_time()
    def _on_training_end(self): self.working += time.thread_time()
model = rlnb.PPO("MlpPolicy", rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 8)), n_steps=256, seed=0).learn(0)
start, clock = time.perf_counter(), Clock()
rlnb.train(model, {steps}, callback=clock)
print(f"seconds={{time.perf_counter() - start}},{{clock.working}}")
"""
PLAYER_CELL = """
import time, gymnasium, rlnb
class Stamped(gymnasium.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, {"taken": f"{time.time() * 1000:.0f}"}
env = rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 8))
model = rlnb.PPO("MlpPolicy", env, n_steps=64, batch_size=256, learning_rate=1e-3, seed=0).learn(60_000)
rlnb.play(Stamped(gymnasium.make("CartPole-v1", max_episode_steps=10**6)), model)
"""
# For each picture drawn: when, and its snapshot's number. Some bring new text, which tells the step and when the env
# took it. Kernel and browser share one clock.
WATCH_PLAYER = """(player, seconds) => new Promise(done => {
    const [frames, screen] = [[], player.querySelector(".rlnb-screen")];
    const read = name => Number(player.querySelector(name).textContent.match(/\\d+/));
    const watcher = new MutationObserver(
        () => frames.push([Date.now(), screen.dataset.snapshot, read(".rlnb-facts"), read(".rlnb-info")]),
    );
    watcher.observe(screen, { attributeFilter: ["data-snapshot"] });
    setTimeout(() => { watcher.disconnect(); done(frames); }, 1000 * seconds);
})"""
PARTS = ("compile", "interrupt", "dashboard", "player")


def first_learn_seconds(cache: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.run([sys.executable, "-c", FIRST_LEARN], env=environment, capture_output=True).stdout)


def interrupt_delays(engine: str) -> list[float]:
    model, delays, sent = rlnb.PPO("MlpPolicy", "CartPole-v1", engine=engine).learn(0), [], []

    # A shell starts a background job with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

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


def report_dashboard(steps: int) -> None:
    """The kernel is new, so the call also pays for importing the widgets and matplotlib."""
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as open_notebook:
        line = open_notebook(TIMED_CELL.format(steps=steps)).run(0).get_by_text("seconds=")
        line.wait_for(timeout=0)
        whole, working = map(float, line.inner_text().rpartition("=")[2].split(","))
    print(f"rlnb.train took {whole:.1f} s for {working:.1f} s of training: {whole / working - 1:+.1%}", flush=True)


def pace(frames: list[list[Any]]) -> str:
    """From what WATCH_PLAYER saw."""
    pictures = (len({number for _, number, _, _ in frames}) - 1) / (frames[-1][0] - frames[0][0]) * 1000
    fresh = [frame for before, frame in itertools.pairwise(frames) if frame[2] not in (0, before[2])]
    steps = sum(max(after[2] - before[2], 0) for before, after in itertools.pairwise(fresh))
    lags = [drawn - taken for drawn, _, _, taken in fresh]
    return (
        f"{steps / (fresh[-1][0] - fresh[0][0]) * 1000:.1f} steps and {pictures:.1f} frames a second, "
        f"lag {statistics.median(lags):.0f} ms (median), {max(lags):.0f} ms (most)"
    )


def report_player(seconds: float = 10) -> None:
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as open_notebook:
        notebook = open_notebook(PLAYER_CELL)
        player = notebook.run(0).locator(".rlnb-player")
        player.get_by_role("button", name="Play").click()
        player.get_by_text("taken").wait_for()
        devtools = notebook.page.context.new_cdp_session(notebook.page)
        for slowdown in (1, 6, 20):
            devtools.send("Emulation.setCPUThrottlingRate", {"rate": slowdown})
            print(
                f"Player, browser slowed {slowdown} times: {pace(player.evaluate(WATCH_PLAYER, seconds))}", flush=True
            )
        notebook.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--steps", type=int, default=2_500_000)
    args = parser.parse_args()
    parts = set(args.parts or PARTS)
    if unknown := parts - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if "compile" in parts:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = first_learn_seconds(cache), first_learn_seconds(cache)
        print(f"Kernels: {cold:.1f} s to compile, {warm:.1f} s from the cache")
    for engine in ("fused", "torch") if "interrupt" in parts else ():
        print(f"Interrupt, {engine}: at most {1000 * max(interrupt_delays(engine)):.0f} ms in 40 tries", flush=True)
    if "dashboard" in parts:
        report_dashboard(args.steps)
    if "player" in parts:
        report_player()


if __name__ == "__main__":
    main()
