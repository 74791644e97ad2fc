"""`rlnb doctor`. Each check runs in its own process, so that a crash can be reported."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from rlnb.vec.remote.exit_codes import explain_exit_code
from rlnb.version import __version__

_PACKAGES = "numpy torch numba gymnasium jupyterlab ipykernel ipywidgets anywidget matplotlib tensorboard"
_SECONDS = 300
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[3:]; from rlnb.commands.probes import run; run(*sys.argv[1:3])"
# A check -> its function in `probes`, and what to do when that fails.
_CHECKS = {
    "Python": ("python", "Install an arm64 Python, from Miniforge or python.org, and make the environment again."),
    "torch": ("torch", "Install torch again, for this machine: python -m pip install --force-reinstall torch"),
    "fused engine": ("fused", "Install numba and scipy again. Until then, NUMBA_DISABLE_JIT=1 trains on plain torch."),
    "rendering": ("rendering", 'Install it: python -m pip install "gymnasium[classic-control]" pillow'),
    "widgets": ("widgets", "Install them where Jupyter runs too: python -m pip install ipywidgets anywidget"),
    "TensorBoard": ("tensorboard", "Install it again: python -m pip install --upgrade tensorboard"),
    "worker": ("worker", "See whether a sandbox or a virus scanner stops new processes. DummyVecEnv needs none."),
}


def doctor() -> bool:
    """Print versions and check this machine, with a fix for each fault. Returns whether there is no real problem."""
    print(f"rlnb {__version__}, Python {platform.python_version()} at {sys.executable}")
    print(f"{platform.platform()}, {os.cpu_count()} CPUs")
    print(textwrap.fill(", ".join(f"{name}=={_version(name)}" for name in _PACKAGES.split()), 100), end="\n\n")
    problems = []
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(_run, [probe for probe, _ in _CHECKS.values()])
        for (name, (_, fix)), (verdict, text) in zip(_CHECKS.items(), results, strict=True):
            lines = text if verdict == "ok" else f"{text}\n{fix}"
            print(f"{verdict:8} {name:13} {textwrap.indent(lines, ' ' * 23).lstrip()}", flush=True)
            problems += [name] if verdict == "PROBLEM" else []
    print(f"\nTo fix: {', '.join(problems)}." if problems else "\nThis machine is ready.")
    return not problems


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"


def _run(probe: str) -> tuple[str, str]:
    """The verdict, which is "ok", "warning" or "PROBLEM", and what was found."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        command = [sys.executable, "-X", "faulthandler", "-c", _BOOTSTRAP, probe, folder, *map(str, sys.path)]
        try:
            ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            return "PROBLEM", f"The check did not finish in {_SECONDS} seconds."
        result = Path(folder, "result.json")
        if ended.returncode == 0 and result.exists():
            verdict, text = json.loads(result.read_text(encoding="utf-8"))
            return verdict, text
    ending, cause = explain_exit_code(ended.returncode)
    if ended.returncode == 1:
        cause = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return "PROBLEM", f"The check {ending}. {cause}"
