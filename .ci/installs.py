"""Install rlnb as a user would, into a new venv outside the checkout, and use it in JupyterLab through `rlnb lab`.

    python .ci/installs.py                    # from a wheel, then from a git+file:// URL
    python .ci/installs.py wheel              # only that one
    python .ci/installs.py --screenshots DIR  # keep a picture of each
    python .ci/installs.py --python PATH      # install nothing, and try that environment's rlnb

Run it with the dev extra's Python. It installs the files that git tracks, as they are now, at the tested versions.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "notebook")]
from in_lab.looking import BLUE, button, eventually, pixels, where  # noqa: E402

from lab import jupyterlab  # noqa: E402

# A background run's dashboard is live for as long as this script looks, on any machine.
TRAIN = """\
import sys, rlnb
model = rlnb.preset("CartPole-v1", seed=0)
run = rlnb.train(model, 100_000_000, background=True)"""
PLAY = 'player = rlnb.play("CartPole-v1", model)'
SCORE = "rlnb.evaluate_policy(model, 'CartPole-v1', 5)[0]"


def run(*command: str | Path, cwd: Path) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def snapshot(folder: Path) -> Path:
    """A repository whose one commit holds the working tree, since pip would not see changes that are uncommitted."""
    source = folder / "source"
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    run("git", "init", "--quiet", cwd=source)
    run("git", "add", "--force", ".", cwd=source)
    run("git", "-c", "user.name=rlnb", "-c", "user.email=", "commit", "--quiet", "--message=Snapshot", cwd=source)
    return source


def install(way: str, folder: Path) -> Path:
    """Returns the new venv's Python. The source is gone by then, so nothing can lean on it."""
    source, python = snapshot(folder), folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", folder / "venv", cwd=folder)
    if way == "wheel":
        run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", source, cwd=folder)
    target = next(folder.glob("rlnb-*.whl")) if way == "wheel" else f"git+{source.as_uri()}"
    pinned = ("--constraint", ROOT / "constraints.txt")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *pinned, target, cwd=folder)
    shutil.rmtree(source)
    return python


def use(python: Path, folder: Path, screenshot: Path | None) -> str:
    """Train under the dashboard and step the player. Returns what was found."""
    course = folder / "course"
    course.mkdir()
    with jupyterlab(course, launcher=(python.with_name("rlnb"), "lab", course, "--")) as open_notebook:
        notebook = open_notebook(TRAIN, PLAY)
        notebook.page.set_viewport_size({"width": 1200, "height": 1500})
        dashboard = notebook.run(0)
        expect(dashboard.locator(".rlnb-panel").first).to_be_visible()
        eventually(lambda: notebook.evaluate("", "model.num_timesteps > model.budget"))
        button(dashboard, "Pause").click()
        dashboard.get_by_label("x axis").select_option("seconds")
        eventually(lambda: notebook.evaluate("", "run.state") == "paused")
        eventually(lambda: len(where(pixels(dashboard.locator("canvas").first), BLUE)[0]) > 50)

        player = notebook.run(1)
        button(player, "Step").click()
        expect(player.locator(".rlnb-facts")).to_contain_text("step 1 ")
        if screenshot:
            notebook.page.screenshot(path=screenshot)
        prefix, engine, score = notebook.evaluate("run.stop()", f"[sys.prefix, model.engine, {SCORE}]")
        errors = notebook.errors
        notebook.close()

    assert Path(prefix).samefile(python.parent.parent), f"The kernel ran in {prefix}."
    assert engine == "fused" and score > 150 and not errors, (engine, score, errors)  # A random policy gets 22.
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "notebooks", text=True).splitlines()
    missing = [name for name in tracked if not (course / name).is_file()]
    assert not missing, f"rlnb lab did not copy {missing}."
    return f"{len(tracked)} course files, a return of {score:.0f}, and both widgets"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("way", nargs="?", choices=["wheel", "git"])
    which.add_argument("--python", type=Path)
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    for name in ("PYTHONPATH", "RLNB_STATIC"):
        os.environ.pop(name, None)
    expect.set_options(timeout=300_000)  # A new venv compiles torch's modules and the fused engine first.

    for way in ["given"] if arguments.python else [arguments.way] if arguments.way else ["wheel", "git"]:
        with tempfile.TemporaryDirectory() as temporary:
            start = time.perf_counter()
            python = arguments.python.absolute() if arguments.python else install(way, Path(temporary))
            installed = time.perf_counter()
            found = use(python, Path(temporary), arguments.screenshots and arguments.screenshots / f"{way}.png")
        print(
            f"ok {way}: {found}; {installed - start:.0f} s to install, {time.perf_counter() - installed:.0f} s in use"
        )


if __name__ == "__main__":
    main()
