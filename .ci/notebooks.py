"""Execute the notebooks under notebooks/, each alone in a temporary folder, and print how long each took.

    python .ci/notebooks.py                  # all of them; case studies get RLNB_QUICK=1
    python .ci/notebooks.py 03 robot         # those with one of these in their path
    python .ci/notebooks.py --save 03 robot  # the same at full length, and then store their outputs

A lesson runs with the extras' modules hidden. One with `"uses_extras": true` in its metadata runs again with them.

| In a cell's metadata | The cell | What must hold |
| --- | --- | --- |
| The tag `exercise` | Code for the student to change | It runs as it is |
| The tag `check` | `with check():`, after an exercise | It says "Not yet", and "Correct" once the solution has run |
| The tag `solution` | Markdown, after a check | Its one python block replaces the exercise |
| `"wrong": [[old, new], ...]` | A solution | With each `old` replaced by its `new`, the check says "Not yet" |
| `"claims": [...]` | Code whose output the text describes | Each of these expressions is true after it |
"""

import argparse
import base64
import io
import os
import re
import resource
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import nbformat
import PIL.Image
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = (
    *("ale_py", "Box2D", "gymnasium_robotics", "imageio_ffmpeg", "mujoco", "onnx", "onnxruntime", "onnxscript"),
    *("optuna", "pettingzoo", "pyboy", "sb3_contrib", "selenium", "stable_baselines3"),
)
# Ray reaches for the network when it starts, so no notebook may need it.
NEVER = ("ray",)
MACHINE_PATH = re.compile(r"(?<![\w.~/-])/(?:tmp|home|root|work|usr|opt|var|Users)/[\w./-]*")
FIRST_RUN_ONLY = re.compile(r"^rlnb: compiling .*\n", re.MULTILINE)
CELL_SECONDS = 1800


class Job(NamedTuple):
    path: Path
    hidden: tuple[str, ...]
    save: bool = False


class NotebookError(Exception):
    """A notebook ran, but is not as it should be."""


def tagged(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def printed(cell: NotebookNode) -> str:
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout").strip()


def solution_code(cell: NotebookNode) -> str:
    blocks = re.findall(r"^```python\n(.*?)^```", cell.source, re.DOTALL | re.MULTILINE)
    if len(blocks) != 1:
        raise NotebookError(f"A solution needs one python block, and this has {len(blocks)}:\n{cell.source}")
    return blocks[0]


def wrong_answers(solution: NotebookNode) -> list[str]:
    return [solution_code(solution).replace(old, new) for old, new in solution.metadata.get("wrong", [])]


def execute(notebook: NotebookNode, folder: Path, hidden: tuple[str, ...], quick: bool) -> None:
    """Fill in the notebook's outputs, and check its claims and exercises in the same kernel."""
    exercises, checks, solutions = (tagged(notebook, tag) for tag in ("exercise", "check", "solution"))
    if not len(exercises) == len(checks) == len(solutions):
        raise NotebookError(f"{len(exercises)} exercises have {len(checks)} checks and {len(solutions)} solutions.")

    cells = [new_code_cell(f"__import__('sys').modules.update(dict.fromkeys({hidden!r}))")]
    for cell in notebook.cells:
        cells.append(cell)
        cells += [
            new_code_cell(f"assert {claim}, 'The text claims this.'") for claim in cell.metadata.get("claims", [])
        ]
    verdicts = []
    for number, (check, solution) in enumerate(zip(checks, solutions, strict=True), 1):
        verdicts.append((check, f"Exercise {number}, unsolved", "✗ Not yet"))
        attempts = [(code, f"answered with\n{code}", "✗ Not yet") for code in wrong_answers(solution)]
        for code, state, verdict in [*attempts, (solution_code(solution), "solved", "✓ Correct")]:
            cells += [new_code_cell(code), new_code_cell(check.source)]
            verdicts.append((cells[-1], f"Exercise {number}, {state}", verdict))

    rehearsal = nbformat.v4.new_notebook()
    rehearsal.cells = cells
    environment = os.environ | {"RLNB_STATIC": "1", "RLNB_QUICK": "1"}
    if not quick:
        del environment["RLNB_QUICK"]
    with tempfile.TemporaryDirectory() as sockets:
        # Two kernels that start together can choose the same TCP port.
        kernel = AsyncKernelManager(kernel_name="python3", transport="ipc", ip=f"{sockets}/kernel")
        options = {"timeout": CELL_SECONDS, "startup_timeout": 300, "record_timing": False, "coalesce_streams": True}
        NotebookClient(rehearsal, kernel, **options).execute(cwd=folder, env=environment, cleanup_kc=True)

    for cell, attempt, verdict in verdicts:
        if not printed(cell).rpartition("\n")[2].startswith(verdict):
            raise NotebookError(f"{attempt}, should end with {verdict!r}:\n{printed(cell)}")


def without_paths(text: str, folder: Path) -> str:
    text = re.sub(r"[\w./-]*/ipykernel_\d+/\d+\.py", "<cell>", text)
    for place in (folder, sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), ROOT):
        text = text.replace(f"{place}/", "")
    if found := MACHINE_PATH.search(text):
        raise NotebookError(f"An output holds the path {found[0]}, which means nothing on another machine.")
    return text


def smaller_png(encoded: str) -> str:
    """A chart has few colours, and takes a third of the room with a palette."""
    png = io.BytesIO()
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGBA")
    # Only the octree keeps transparency, and it tints a white background.
    is_opaque = picture.getchannel("A").getextrema()[0] == 255
    method = PIL.Image.Quantize.MAXCOVERAGE if is_opaque else PIL.Image.Quantize.FASTOCTREE
    source = picture.convert("RGB") if is_opaque else picture
    source.quantize(256, method, dither=PIL.Image.Dither.NONE).save(png, "PNG", optimize=True)
    return min(encoded, base64.b64encode(png.getvalue()).decode(), key=len)


def prepare_for_storing(notebook: NotebookNode, folder: Path) -> None:
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        cell.execution_count = count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "text" in output:
                output.text = without_paths(FIRST_RUN_ONLY.sub("", output.text), folder)
            if "traceback" in output:
                output.traceback = [without_paths(line, folder) for line in output.traceback]
            for kind, content in list(output.get("data", {}).items()):
                if "jupyter.widget" in kind:
                    del output.data[kind]
                elif kind == "image/png":
                    output.data[kind] = smaller_png(content)
                elif kind.startswith("text/"):
                    output.data[kind] = without_paths(content, folder)
        cell.outputs = [output for output in cell.outputs if output.get("text") != ""]


def run(job: Job) -> tuple[float, float, str]:
    """Wall seconds, CPU seconds, and what went wrong. It needs a process of its own, for the CPU time."""
    notebook, start, problem = nbformat.read(job.path, as_version=4), time.perf_counter(), ""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        try:
            execute(notebook, folder, job.hidden, quick=not job.save)
            if job.save:
                prepare_for_storing(notebook, folder)
                nbformat.write(notebook, job.path)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, problem


def jobs_for(path: Path, save: bool) -> list[Job]:
    with_extras = Job(path, NEVER, save)
    if path.parent != ROOT / "notebooks":
        return [with_extras]
    if nbformat.read(path, as_version=4).metadata.get("uses_extras"):
        return [with_extras] if save else [Job(path, NEVER + EXTRAS), with_extras]
    return [Job(path, NEVER + EXTRAS, save)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="part of a notebook's path; by default, all")
    parser.add_argument("--save", action="store_true", help="run at full length, and store the outputs")
    parser.add_argument("--jobs", type=int, default=2, help="how many run at a time")
    arguments = parser.parse_args()
    if arguments.save and not arguments.names:
        parser.error("--save needs the names of the notebooks to rewrite.")

    everything = (path for path in sorted(ROOT.glob("notebooks/**/*.ipynb")) if ".ipynb_checkpoints" not in path.parts)
    labels = {path: str(path.relative_to(ROOT / "notebooks")) for path in everything}
    for name in arguments.names:
        if not any(name in label for label in labels.values()):
            parser.error(f"No notebook has {name!r} in its path. There are: {', '.join(labels.values())}.")
    chosen = [path for path, label in labels.items() if any(name in label for name in arguments.names or [""])]

    failures = 0
    with ProcessPoolExecutor(arguments.jobs, max_tasks_per_child=1) as pool:
        running = {pool.submit(run, job): job for path in chosen for job in jobs_for(path, arguments.save)}
        for future in as_completed(running):
            job, (seconds, cpu_seconds, problem) = running[future], future.result()
            label = f"{labels[job.path]} ({'with extras' if job.hidden == NEVER else 'base install'})"
            print(
                f"{'FAILED' if problem else 'ok':6} {seconds:4.0f} s {cpu_seconds:4.0f} s of CPU  {label}", flush=True
            )
            if problem:
                failures += 1
                print(problem, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
