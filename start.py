"""Set rlnb up in .venv, then open the first notebook or run the tests.

python start.py [JUPYTERLAB ARGUMENTS]
python start.py test [PYTEST ARGUMENTS]
"""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS / ("python.exe" if os.name == "nt" else "python"))
OLDEST_PYTHON = (3, 11)


def run(purpose: str, *command: str) -> None:
    print(f"rlnb: {purpose} ...", flush=True)
    if subprocess.call(command, cwd=ROOT):
        sys.exit(f"rlnb: {purpose} failed, for the reason above. Fix that and run start.py again.")


def has_pip() -> bool:
    return os.path.exists(PYTHON) and not subprocess.run([PYTHON, "-c", "import pip"], capture_output=True).returncode


def install(dev: bool) -> None:
    """Install unless this was done for the same requirements, so that later starts are quick and work offline."""
    if not has_pip():
        run("making .venv", sys.executable, "-m", "venv", "--clear", str(VENV))
    inputs = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    wanted = hashlib.sha256(inputs).hexdigest()
    stamp = VENV / "rlnb-installed.txt"
    if stamp.exists() and stamp.read_text() in (wanted + "[dev]", wanted + "[dev]" * dev):
        return
    pip = (PYTHON, "-m", "pip", "install", "--only-binary", ":all:", "--constraint", "constraints.txt")
    run("installing (a few minutes the first time)", *pip, "--editable", ".[dev]" if dev else ".")
    stamp.write_text(wanted + "[dev]" * dev)


def main() -> int:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"rlnb needs Python 3.11 or newer, and this is {sys.version.split()[0]}. Start it with a newer one.")
    testing = sys.argv[1:2] == ["test"]
    install(dev=testing)
    if testing:
        command = [PYTHON, "-m", "pytest", *sys.argv[2:]]
    else:
        first_notebook = "--LabApp.default_url=/lab/tree/notebooks/01_first_agent.ipynb"
        command = [PYTHON, "-m", "jupyterlab", first_notebook, *sys.argv[1:]]
    os.chdir(ROOT)
    os.environ["PATH"] = str(SCRIPTS) + os.pathsep + os.environ.get("PATH", "")
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Windows has no exec; the child process handles Ctrl-C.
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
