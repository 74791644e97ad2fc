"""Run `windows_cases.py` with Windows's Python and wheels, under Wine. Needs `apt install wine wine64`.

python .ci/platforms/windows.py [PYTEST ARGUMENTS]
"""

import os
import subprocess
import sys
from pathlib import Path

from environments import HERE, ROOT, UV, cached, conda, require, run

PYTHON = "3.12"


def make(folder: Path) -> None:
    conda(folder, "--platform", "win-64", f"python={PYTHON}")
    (folder / "DLLs" / "_wmi.pyd").unlink()  # It crashes under Wine, and `platform` does without it.
    target = ("--target", folder / "Lib" / "site-packages", "--python-platform", "windows", "--python-version", PYTHON)
    # JupyterLab is a large part of the download, and none of the cases uses it.
    (unused := folder / "unused.txt").write_text("jupyterlab; python_version < '3'\n")
    wanted = ("-r", ROOT / "pyproject.toml", "--extra", "onnx", "pytest", "--override", unused)
    run(*UV, "pip", "install", *target, "--only-binary", ":all:", "-c", ROOT / "constraints.txt", *wanted)


def main() -> int:
    wine, folder = require("wine", "apt install wine wine64"), cached("windows", make, ROOT / "constraints.txt")
    environment = os.environ | {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        # Wine's own C runtime lacks functions that NumPy calls, and Intel's OpenMP cannot read its processor map.
        "WINEDLLOVERRIDES": "ucrtbase=n;mscoree,mshtml=",
        "KMP_AFFINITY": "disabled",
        "WINEPATH": f"Z:{folder / 'Library' / 'bin'}",
        "PYTHONPATH": f"Z:{ROOT}",
        "NUMBA_CACHE_DIR": f"Z:{folder / 'numba'}",
    }
    if not (folder / "wine").exists():
        run(wine, "winecfg", "-v", "win10", env=environment | {"WINEDLLOVERRIDES": "mscoree,mshtml="})
    # Wine's Python needs pipes for its standard streams.
    cases = ("-m", "pytest", "-c", "NUL", "-p", "no:cacheprovider", "--rootdir=.", "windows_cases.py", *sys.argv[1:])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run([wine, folder / "python.exe", *cases], cwd=HERE, env=environment, **pipes)
    sys.stdout.buffer.write(result.stdout)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
