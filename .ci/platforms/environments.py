"""What the platform checks share: their environments, which are made once and kept in the user's cache."""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rlnb-platforms")
UV = (sys.executable, "-m", "uv", "--quiet", "--system-certs", "--no-python-downloads")


def run(*command: str | Path, **options: object) -> None:
    subprocess.run(command, check=True, **options)


def require(program: str, source: str) -> str:
    return shutil.which(program) or sys.exit(f"This check needs {program}: {source}")


def conda(prefix: Path, *packages: str) -> None:
    micromamba = require("micromamba", "see mamba.readthedocs.io")
    run(micromamba, "create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge", "-p", prefix, *packages)


def cached(name: str, make: Callable[[Path], None], *inputs: Path) -> Path:
    """A folder that `make` fills. It is made again when pyproject.toml or one of `inputs` has changed."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in (ROOT / "pyproject.toml", *inputs))).hexdigest()
    folder, stamp = CACHE / name, CACHE / f"{name}.sha256"
    if not (stamp.is_file() and stamp.read_text() == digest):
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        make(folder)
        stamp.write_text(digest)
    return folder
