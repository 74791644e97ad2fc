"""What the wheel holds, and `rlnb lab`. Whole installs are tried by .ci/installs.py."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from rlnb.commands import lab
from rlnb.commands.main import main

ROOT = Path(__file__).parents[2]
FIRST = "01_first_agent.ipynb"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Unpacked, and built by way of the sdist from a copy of the checkout in which someone has worked."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("rlnb", "notebooks"):
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder / "source")
    for name in (".ipynb_checkpoints/litter.ipynb", "case_studies/runs/litter.zip", "__pycache__/litter.pyc"):
        (folder / "source" / "notebooks" / name).parent.mkdir(exist_ok=True)
        (folder / "source" / "notebooks" / name).touch()

    def build(kind, source):
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder], cwd=source, check=True)

    build("sdist", folder / "source")
    subprocess.run([sys.executable, "-m", "tarfile", "-e", next(folder.glob("*.tar.gz")), folder / "sdist"], check=True)
    build("wheel", next((folder / "sdist").iterdir()))
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_package_and_the_course_and_no_litter(wheel):
    tracked = subprocess.check_output(["git", "ls-files", "rlnb", "notebooks"], cwd=ROOT, text=True).splitlines()
    held = contents(wheel)
    assert {name.replace("notebooks/", "rlnb/course/", 1) for name in tracked} <= held.keys()
    assert {"rlnb/py.typed", "rlnb/notebook/dashboard/dashboard.js", f"rlnb/course/{FIRST}"} <= held.keys()
    assert [name for name in held if "litter" in name or not name.startswith(("rlnb/", "rlnb-"))] == []
    assert {Path(name).name for name in held if ".dist-info/licenses/" in name} == {"LICENSE", "uPlot.LICENSE"}


def test_lab_copies_the_course_from_a_wheel_and_starts_jupyterlab_there(wheel, tmp_path):
    (tmp_path / "jupyterlab.py").write_text("import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]]))")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(wheel), str(tmp_path)]),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    code = "import rlnb.commands.main as m; print(m.__file__); m.main(['lab', '--', '--port', '9000'])"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).splitlines()
    folder, *arguments = json.loads(said[-1])
    assert Path(said[0]).is_relative_to(wheel) and Path(folder).samefile(tmp_path / "rlnb-course")
    assert arguments == ["--port", "9000", f"--LabApp.default_url=/lab/tree/{FIRST}", f"--ServerApp.root_dir={folder}"]
    assert contents(Path(folder)) == contents(wheel / "rlnb" / "course")


@pytest.mark.slow
def test_lab_inside_a_copy_stays_there_and_imports_none_of_the_students_files(tmp_path):
    lab.copy_course(tmp_path)
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong random')")
    command = [sys.executable, "-P", "-m", "rlnb", "lab", "--", "--version"]
    assert "Files copied now: 0" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert not (tmp_path / "rlnb-course").exists()


def test_lab_puts_back_what_is_missing_and_keeps_every_edit(tmp_path, capsys):
    folder = tmp_path / "my wörk" / "rl"
    assert main(["lab", str(folder), "--copy-only"]) == 0
    fresh = contents(folder)
    assert fresh[FIRST] == (ROOT / "notebooks" / FIRST).read_bytes() and "kept" not in capsys.readouterr().out

    edits = {FIRST: b"my answers", "course.py": b"", "notes.txt": b"mine"}
    for name, content in edits.items():
        (folder / name).write_bytes(content)
    shutil.rmtree(folder / "case_studies")
    assert main(["lab", str(folder), "--copy-only"]) == 0
    assert contents(folder) == fresh | edits
    assert capsys.readouterr().out.splitlines()[2:] == [f"  {FIRST}", "  course.py"]


def test_lab_does_not_write_through_a_link_or_over_a_folder(tmp_path):
    (tmp_path / FIRST).symlink_to(tmp_path / "elsewhere")
    (tmp_path / "course.py").mkdir()
    assert lab.copy_course(tmp_path).kept == [Path(FIRST), Path("course.py")]
    assert not (tmp_path / "elsewhere").exists()


def test_a_copy_that_fails_leaves_no_half_file_to_be_taken_for_an_edit(tmp_path):
    code = (
        "import resource, sys; from rlnb.commands.main import main; sys.dont_write_bytecode = True;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); sys.exit(main(sys.argv[1:]))"
    )
    ended = subprocess.run([sys.executable, "-c", code, "lab", tmp_path, "--copy-only"], capture_output=True, text=True)
    assert ended.returncode == 1 and "could not be copied" in ended.stderr and "Traceback" not in ended.stderr
    assert lab.copy_course(tmp_path).kept == []


def test_lab_says_why_a_folder_will_not_do(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").write_text("mine")
    inside = ROOT / "notebooks" / "copy"
    for folder, reason in ((tmp_path / "file", "Name a folder that you can write to"), (inside, "inside the course")):
        assert main(["lab", str(folder), "--copy-only"]) == 1
        assert reason in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "mine" and not inside.exists()
    monkeypatch.setattr(lab, "_PLACES", (tmp_path,))
    assert main(["lab", str(tmp_path / "new"), "--copy-only"]) == 1
    assert "Install rlnb again" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lab --port 9000", "--port. JupyterLab's go after --"),
        ("lab --copy-only -- --port=9000", "unrecognized arguments: --port=9000"),
        ("doctor -- --port=9000", "unrecognized arguments: --port=9000"),
    ],
)
def test_an_argument_that_would_be_ignored_is_refused(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
