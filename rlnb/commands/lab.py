"""`rlnb lab`: a copy of the course for a student to work in, and JupyterLab on it."""

import os
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlnb.errors import UsageError

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has the course inside the package, and a checkout has it alongside.
_PLACES = (_PACKAGE / "course", _PACKAGE.parent / "notebooks")
_FIRST_LESSON = "01_first_agent.ipynb"


class Copy(NamedTuple):
    """The course's files, as paths within it: those just written, and those left alone because they differ."""

    written: list[Path]
    kept: list[Path]


def find_course() -> Path:
    for place in _PLACES:
        if (place / _FIRST_LESSON).is_file():
            return place
    raise UsageError(f"This installation has lost its notebooks, which belong in {_PLACES[0]}. Install rlnb again.")


def usual_folder() -> Path:
    """The default folder. Inside a copy of the course it is that copy, so that students find their earlier work."""
    return Path() if Path(_FIRST_LESSON).is_file() else Path("rlnb-course")


def course_files(course: Path) -> list[Path]:
    """The course's files, without hidden files and Python's caches."""
    files = (path.relative_to(course) for path in sorted(course.rglob("*")) if path.is_file())
    return [path for path in files if not any(part.startswith((".", "__pycache__")) for part in path.parts)]


def copy_course(folder: Path) -> Copy:
    """Write the files that `folder` lacks. Nothing that is there is ever written over."""
    course, copy = find_course(), Copy([], [])
    if course in folder.resolve().parents:
        raise UsageError(f"{folder} is inside the course itself, and would be copied too. Name a folder elsewhere.")
    try:
        for path in course_files(course):
            content, target = (course / path).read_bytes(), folder / path
            if not os.path.lexists(target):
                _write_new(target, content)
                copy.written.append(path)
            elif not target.is_file() or target.read_bytes() != content:
                copy.kept.append(path)
    except OSError as error:
        raise UsageError(
            f"The course could not be copied to {folder}: {error}. Name a folder that you can write to."
        ) from None
    return copy


def _write_new(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    file = target.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:
        target.unlink()  # The next run would take half a file for the student's work, and keep it.
        raise


def report(folder: Path, copy: Copy) -> str:
    lines = [f"The course is in {folder}. Files copied now: {len(copy.written)}."]
    if copy.kept:
        lines.append(
            "These differ from the originals, and were kept. For a fresh one, rename yours and run this again."
        )
        lines += [f"  {path}" for path in copy.kept]
    return "\n".join(lines)


def open_jupyterlab(folder: Path, arguments: Sequence[str]) -> int:
    """Hand this process over to JupyterLab, in this Python, showing the first lesson."""
    # -P, or a student's random.py would be imported in place of Python's own.
    command = [sys.executable, "-P", "-m", "jupyterlab", *arguments]
    if not any(".default_url" in argument for argument in arguments):
        command.append(f"--LabApp.default_url=/lab/tree/{_FIRST_LESSON}")
    if not any("root_dir" in argument or "notebook-dir" in argument for argument in arguments):
        command.append(f"--ServerApp.root_dir={folder}")  # Jupyter's own settings may name another.
    os.chdir(folder)
    # So that `!pip` and `%tensorboard` in a cell find this environment's, even if it was never activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    sys.stdout.flush()
    if os.name != "nt":
        os.execv(sys.executable, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Windows has no exec; the child process handles Ctrl-C.
    return subprocess.call(command)
