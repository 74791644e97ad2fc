"""Resolve rlnb's wheels for each system and Python, and check that start.py refuses exactly those that have none.

python .ci/platforms/wheels.py
"""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from environments import ROOT, UV

START = runpy.run_path(str(ROOT / "start.py"))
# uv's name for each, with Python's `sys.platform`, `platform.machine()` and macOS version there.
SYSTEMS = {
    "Linux, x86": ("x86_64-manylinux_2_28", "linux", "x86_64", 0),
    "Linux, ARM": ("aarch64-manylinux_2_28", "linux", "aarch64", 0),
    "Windows, x86": ("x86_64-pc-windows-msvc", "win32", "AMD64", 0),
    "Windows, ARM": ("aarch64-pc-windows-msvc", "win32", "ARM64", 0),
    **{f"macOS {each}, ARM": ("aarch64-apple-darwin", "darwin", "arm64", each) for each in (11, 12, 13, 14, 15)},
    "macOS 15, Intel": ("x86_64-apple-darwin", "darwin", "x86_64", 15),
}
PYTHONS = [(3, minor) for minor in range(11, 16)]


def resolves(system: str, python: tuple[int, int], *options: str) -> bool:
    target, _, _, macos = SYSTEMS[system]
    where = ("--python-platform", target, "--python-version", f"{python[0]}.{python[1]}.9", "--only-binary", ":all:")
    command = [*UV, "pip", "compile", "pyproject.toml", *where, *options]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos}.0"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if result.returncode and "No solution found" not in result.stderr:
        sys.exit(result.stderr)
    return not result.returncode


def outcome(system: str, python: tuple[int, int]) -> str:
    if resolves(system, python, "--constraint", "constraints.txt"):
        found = "tested versions"
    else:
        found = "other versions" if resolves(system, python) else "no wheels"
    is_refused = START["why_no_wheels"](*SYSTEMS[system][1:], python) is not None
    return found if is_refused == (found == "no wheels") else f"WRONG: {found}"


def main() -> int:
    with ThreadPoolExecutor(4) as pool:
        cases = list(product(SYSTEMS, PYTHONS))
        outcomes = dict(zip(cases, pool.map(lambda case: outcome(*case), cases), strict=True))
    print(f"{'':16}", *(f"{f'Python {major}.{minor}':22}" for major, minor in PYTHONS))
    for system in SYSTEMS:
        print(f"{system:16}", *(f"{outcomes[system, python]:22}" for python in PYTHONS))
    return any(each.startswith("WRONG") for each in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
