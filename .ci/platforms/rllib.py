"""Train the compiler case study's env under RLlib on remote runners, and use the agent and its logs in rlnb.

    python .ci/platforms/rllib.py

RLlib pins its own Gymnasium, so this makes an environment of its own. Ray runs where there is nothing but loopback.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from environments import HERE, ROOT, UV, cached, run

sys.path.append(str(ROOT / "tests"))
from loopback import isolated


def install(folder: Path) -> None:
    pins = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    same = [line for line in pins if line.startswith(("torch==", "ray=="))]
    run(*UV, "venv", "--python", sys.executable, folder)
    run(*UV, "pip", "install", "--python", folder, "--editable", ROOT, "ray[rllib]", *same)


def main() -> None:
    python = cached("rllib", install) / "bin" / "python"
    study = nbformat.read(ROOT / "notebooks" / "case_studies" / "compiler_passes.ipynb", 4)
    cells = [cell.source for cell in study.cells if cell.cell_type == "code"]
    defining = cells[: 1 + next(index for index, source in enumerate(cells) if "gym.register" in source)]
    sources = [*defining, (HERE / "rllib_cell.py").read_text("utf-8")]
    with tempfile.TemporaryDirectory() as folder:
        nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)]), f"{folder}/a.ipynb")
        environment = os.environ | {"RLNB_STATIC": "1", "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        run(*isolated(str(python), "-m", "jupyter", "execute", "--inplace", "a.ipynb"), cwd=folder, env=environment)
        outputs = nbformat.read(f"{folder}/a.ipynb", 4).cells[-1].outputs
    print(*(line for each in outputs for line in each.get("text", "").splitlines() if "ok: " in line), sep="\n")


if __name__ == "__main__":
    main()
