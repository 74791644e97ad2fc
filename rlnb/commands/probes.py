"""The doctor's checks. Each does the real thing, and returns what it found or raises.

Nothing is imported at the top: any package may be the one that is broken.
"""

import io
import json
import platform
import subprocess
import sys
import time
import urllib.request
from importlib import import_module
from pathlib import Path

from rlnb.errors import UsageError


class NonFatalError(Exception):
    """Something is missing that rlnb can do without."""


def run(name: str, folder: str) -> None:
    try:
        result = "ok", globals()[name](Path(folder))
    except NonFatalError as error:
        result = "warning", str(error)
    except Exception as error:
        summary = str(error).strip().partition("\n")[0]
        result = "PROBLEM", summary if type(error) is UsageError else f"{type(error).__name__}: {summary}"
    Path(folder, "result.json").write_text(json.dumps(result), encoding="utf-8")


def python(_: Path) -> str:
    if platform.system() == "Darwin" and platform.machine() == "x86_64":
        answer = subprocess.run(["sysctl", "-in", "sysctl.proc_translated"], capture_output=True, text=True)
        if answer.stdout.strip() == "1":
            raise UsageError("This is an x86 Python under Rosetta: slow, and prone to illegal instructions.")
    if sys.maxsize < 2**32:
        raise UsageError("This Python is 32-bit, and torch needs 64.")
    return f"{platform.machine()}, native"


def torch(_: Path) -> str:
    torch = import_module("torch")
    weights = torch.ones(64, 64, requires_grad=True)
    (torch.ones(64, 64) @ weights).sum().backward()
    image = torch.nn.functional.conv2d(torch.ones(1, 3, 36, 36), torch.ones(4, 3, 8, 8))
    if not ((weights.grad.numpy() == 64).all() and (image.numpy() == 3 * 8 * 8).all()):
        raise UsageError("torch gave wrong numbers for a matrix product or a convolution.")
    return "computes on the CPU" + (f"; sees {torch.cuda.get_device_name()}" if torch.cuda.is_available() else "")


def fused(_: Path) -> str:
    from rlnb.algorithms.ppo import PPO

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=0, device="cpu").learn(64)
    engine, reason = model._describe_engine()
    if engine != "fused":
        raise NonFatalError(f"Training works, but slowly: it is {reason}.")
    return "compiled, and trained PPO for 64 steps"


def rendering(_: Path) -> str:
    env = import_module("gymnasium").make("CartPole-v1", render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.render()
    if frame.min() == frame.max():
        raise UsageError("CartPole's frame is blank.")
    import_module("PIL.Image").fromarray(frame).save(io.BytesIO(), "JPEG")
    return f"drew CartPole at {frame.shape[1]}x{frame.shape[0]}"


def widgets(_: Path) -> str:
    import_module("ipywidgets").VBox([import_module("anywidget").AnyWidget()])
    import_module("matplotlib.figure").Figure().savefig(io.BytesIO(), format="png")
    folders = import_module("jupyter_core.paths").jupyter_path("labextensions")
    for extension in ("@jupyter-widgets/jupyterlab-manager", "anywidget"):
        if not any(Path(folder, extension).is_dir() for folder in folders):
            raise NonFatalError(f"A JupyterLab started from this Python lacks the extension {extension}.")
    return "made in Python, and JupyterLab has their extensions"


def tensorboard(folder: Path) -> str:
    from rlnb.metrics.logger import configure

    logger = configure(str(folder / "runs"), ["tensorboard"])
    logger.record("doctor", 1.0)
    logger.dump(1)
    logger.close()
    server = import_module("tensorboard.program").TensorBoard()
    server.configure(logdir=str(folder / "runs"), host="127.0.0.1", port=0, load_fast="false")
    address = f"{server.launch()}data/plugin/scalars/tags"
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 30
    while b"doctor" not in direct.open(address, timeout=30).read():
        if time.monotonic() > deadline:
            raise UsageError("TensorBoard started, but did not show a number that was logged.")
        time.sleep(0.1)
    return "served a logged number on loopback"


def worker(_: Path) -> str:
    from rlnb.vec.make import make_vec_env
    from rlnb.vec.remote.subproc import SubprocVecEnv

    here, there = (make_vec_env("CartPole-v1", seed=0, vec_env_cls=cls) for cls in (None, SubprocVecEnv))
    same = (here.reset() == there.reset()).all()
    there.close()
    if not same:
        raise UsageError("A worker gave another observation than this process did.")
    return "started, and shared an observation"
