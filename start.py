"""Set rlnb up in .venv, then open the first notebook or run the tests.

python start.py [JUPYTERLAB ARGUMENTS]
python start.py test [PYTEST ARGUMENTS]
"""

import hashlib
import os
import platform
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS / ("python.exe" if os.name == "nt" else "python"))
OLDEST_PYTHON = (3, 11)
# The deepest file in .venv then just fits Windows's limit of 260 characters.
LONGEST_WINDOWS_PATH = 67
PIP = (PYTHON, "-m", "pip", "install", "--only-binary", ":all:")


def why_no_wheels(system: str, machine: str, macos: int, python: "tuple[int, int]") -> "str | None":
    """What keeps torch or numba from being installed, and what to use. .ci/platforms/wheels.py checks these facts."""
    if (system, machine) == ("darwin", "x86_64"):
        return (
            "PyPI has no recent torch for an Intel Mac, so use conda with environment.yml, or Colab, "
            "or on Apple silicon a Python that is built for it."
        )
    if (system, machine) == ("win32", "ARM64"):
        return "PyPI has no torch for Windows on ARM, so install the x64 build of Python and start this with that."
    if system == "darwin" and macos < 12:
        return "rlnb's packages have no wheels for macOS 11, so upgrade to macOS 12 or newer, or use Colab."
    if system == "darwin" and macos < 14 and python >= (3, 15):
        return "PyPI has no torch for this Python before macOS 14, so start this with Python 3.11 to 3.14."
    if python < OLDEST_PYTHON:
        return f"Python {python[0]}.{python[1]} is too old, so start this with Python 3.11 or newer."
    return None


def why_path_is_too_long() -> "str | None":
    if sys.platform == "win32" and len(str(ROOT)) > LONGEST_WINDOWS_PATH:
        import winreg

        is_enabled = False
        settings = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, settings) as key:
            is_enabled = winreg.QueryValueEx(key, "LongPathsEnabled")[0]
        if not is_enabled:
            return (
                f"This folder's path has {len(str(ROOT))} characters, and the install would fail with over "
                f"{LONGEST_WINDOWS_PATH}, so move it to a place such as C:\\rlnb, or turn on long paths in Windows."
            )
    return None


def run(purpose: str, *command: str) -> None:
    print(f"rlnb: {purpose} ...", flush=True)
    if subprocess.call(command, cwd=ROOT):
        sys.exit(f"rlnb: {purpose} failed, for the reason above. Fix that and run start.py again.")


def has_pip() -> bool:
    return os.path.exists(PYTHON) and not subprocess.run([PYTHON, "-c", "import pip"], capture_output=True).returncode


def dev_requirements() -> "list[str]":
    """The dev extra in parts that can be installed alone: each of rlnb's own extras, and each tool."""
    import tomllib  # Older Pythons lack it, and must get as far as the message for them.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    own, *tools = project["optional-dependencies"]["dev"]
    return [*tools, *(f".[{extra}]" for extra in own.removeprefix("rlnb[").removesuffix("]").split(","))]


def install(dev: bool) -> None:
    """Install unless this was done for the same requirements, so that later starts are quick and work offline."""
    inputs = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    wanted = hashlib.sha256(inputs).hexdigest()
    stamp = VENV / "rlnb-installed.txt"
    if has_pip() and stamp.exists() and stamp.read_text() in (wanted + "[dev]", wanted + "[dev]" * dev):
        return
    macos = int(platform.mac_ver()[0].partition(".")[0] or 0)
    if reason := why_no_wheels(sys.platform, platform.machine(), macos, sys.version_info[:2]) or why_path_is_too_long():
        sys.exit(f"rlnb: {reason}")
    if not has_pip():
        run("making .venv", sys.executable, "-m", "venv", "--clear", str(VENV))
    print("rlnb: installing (a few minutes the first time) ...", flush=True)
    if subprocess.call([*PIP, "--constraint", "constraints.txt", "--editable", ".[dev]" if dev else "."], cwd=ROOT):
        run("installing other versions than the tested ones, which may have no wheels here", *PIP, "--editable", ".")
        for name in dev_requirements() if dev else ():
            if subprocess.call([*PIP, "--quiet", *["--editable"] * name.startswith("."), name], cwd=ROOT):
                print(f"rlnb: {name} cannot be installed here, so the tests that need it are skipped.", flush=True)
    stamp.write_text(wanted + "[dev]" * dev)


def main() -> int:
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
