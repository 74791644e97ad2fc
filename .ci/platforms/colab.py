"""Install rlnb among Colab's versions of its packages, and use lesson 1 and every widget in a browser.

    python .ci/platforms/colab.py [--screenshots FOLDER]

The page is that of Notebook 6, which has the widget models of ipywidgets 7 as Colab's does.
Needs micromamba and Chromium.
"""

import argparse
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nbformat
from environments import HERE, PROJECT, ROOT, UV, cached, conda, run
from playwright.sync_api import Locator, Page, expect, sync_playwright

sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "notebook")]
from in_lab.looking import button, eventually  # noqa: E402

from lab import QUIET_CHROMIUM, find_chromium  # noqa: E402

VERSIONS = HERE / "colab.txt"
BACKGROUND = "model.tensorboard_log = 'runs/board'\nrun = rlnb.train(model, 10**8, background=True)"
COMPARE = """
def slow(env, seed):
    __import__("time").sleep(2)
    return rlnb.A2C("MlpPolicy", env, seed=seed)
rlnb.compare({"A2C": slow}, "CartPole-v1", seeds=2, total_timesteps=500, n_eval_episodes=1)
"""


def make(folder: Path) -> None:
    pins = [line for line in VERSIONS.read_text().splitlines() if not line.startswith("#")]
    # PyPI's torch is several gigabytes, and conda-forge has no 2.11, so this is the release before Colab's.
    conda(folder, "python=3.13", "pytorch=2.10=cpu_generic*")
    python = folder / "bin" / "python"
    # An index may lag behind Colab's list, and then has the release before.
    limits = [pin.replace("==", "<=") for pin in pins if not pin.startswith("torch==")]
    run(*UV, "pip", "install", "--python", python, "--no-deps", "--upgrade", *limits)

    extras = ",".join(PROJECT["optional-dependencies"].keys() - {"dev"})
    report = folder / "report.json"
    run(python, "-m", "pip", "install", "--quiet", "--dry-run", "--report", report, f"{ROOT}[{extras}]")
    wanted = {
        each["metadata"]["name"]: each["metadata"]["version"] for each in json.loads(report.read_text())["install"]
    }
    present = {normalized(pin.partition("==")[0]) for pin in pins}
    if replaced := {name: version for name, version in wanted.items() if normalized(name) in present}:
        sys.exit(f"Installing rlnb with its extras would replace packages of Colab's: {replaced}")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", ROOT)
    # Colab has pkg_resources only for as long as it keeps an old setuptools.
    shutil.rmtree(next(folder.glob("lib/python3.13/site-packages/pkg_resources")))


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@contextmanager
def lesson_page(python: Path, folder: Path) -> Iterator[Page]:
    """Lesson 1 with no outputs, alone in `folder`."""
    lesson = nbformat.read(ROOT / "notebooks" / "01_first_agent.ipynb", as_version=4)
    cells = [nbformat.v4.new_code_cell(cell.source) for cell in lesson.cells if cell.cell_type == "code"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=lesson.metadata), folder / "lesson.ipynb")
    home, token = folder / ".home", secrets.token_hex()
    (startup := home / "profile_default" / "startup").mkdir(parents=True)
    shutil.copy(HERE / "colab_kernel.py", startup)
    environment = os.environ | dict.fromkeys(("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"), str(home))
    environment |= {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    options = ("--no-browser", "--allow-root", "--ip=127.0.0.1", "--log-level=ERROR", f"--NotebookApp.token={token}")
    server = subprocess.Popen([python, "-m", "notebook", *options], cwd=folder, env=environment)
    try:
        eventually(lambda: any(path.stat().st_size for path in home.glob("nbserver-*.json")))
        address = json.loads(next(home.glob("nbserver-*.json")).read_text())["url"]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_CHROMIUM)
            page = browser.new_page(viewport={"width": 1100, "height": 1400})
            page.add_init_script(path=HERE / "colab_page.js")
            page.goto(f"{address}notebooks/lesson.ipynb?token={token}")
            page.wait_for_function("window.Jupyter?.notebook?.kernel?.widget_manager && !Jupyter.notebook.kernel_busy")
            yield page
    finally:
        server.terminate()
        server.wait(60)


def run_cell(page: Page, index: int, source: str | None = None) -> Locator:
    """Start a cell, which is added if need be, and return its output area."""
    page.evaluate(
        """([index, source]) => {
            const cell = Jupyter.notebook.get_cell(index) ?? Jupyter.notebook.insert_cell_at_bottom("code");
            if (source) cell.set_text(source);
            window.runningCell = `cell-${index}`;
            cell.execute();
        }""",
        [index, source],
    )
    return page.locator(".cell").nth(index).locator(".output")


def use(page: Page, screenshots: Path | None) -> None:
    def keep(name: str, output: Locator) -> None:
        if screenshots:
            output.screenshot(path=screenshots / f"colab_{name}.png")

    errors: list[str] = []
    page.on("pageerror", lambda error: errors.append(error.stack or error.message))
    sources = page.evaluate("Jupyter.notebook.get_cells().map(cell => cell.get_text())")
    for index, source in enumerate(sources):
        output = run_cell(page, index)
        if source.startswith("run = rlnb.train("):
            expect(output.locator(".rlnb-state")).to_have_text("running")
            expect(output.locator("img")).to_be_visible()
        elif "rlnb.play(" in source:
            button(output, "Step").click()
            expect(output.locator(".rlnb-facts")).to_contain_text("step 1 ")
            metadata = page.evaluate("index => Jupyter.notebook.get_cell(index).output_area.outputs[0].metadata", index)
            assert "custom_widget_manager" in json.dumps(metadata), "Colab would not load the widget."
            keep("player", output)
        expect(page.locator(".cell").nth(index).locator(".input_prompt")).to_contain_text(re.compile(r"\d"))
        assert not output.locator(".output_error").count(), output.inner_text()
    assert float(re.findall(r"Trained: return (\d+)", page.inner_text("#notebook"))[0]) > 200

    page.evaluate("useDarkTheme()")
    dashboard = run_cell(page, last := len(sources), BACKGROUND)
    expect(dashboard.locator(".rlnb-plot").first).to_have_attribute("data-points", re.compile("^[1-9]"))
    run_cell(page, last, f"# Edited, so only its id tells that it is the same cell.\n{BACKGROUND}")
    expect(dashboard).to_contain_text("its cell is running again")
    button(dashboard, "Pause").click()
    expect(dashboard.locator(".rlnb-state")).to_have_text("paused")
    expect(dashboard.locator(".rlnb-widget")).to_have_css("color", "rgb(213, 213, 213)")
    expect(button(dashboard, "Stop")).to_have_css("background-color", "rgb(56, 56, 56)")
    keep("dashboard", dashboard)
    button(dashboard, "Stop").click()
    expect(dashboard.locator("img")).to_be_visible()

    inspector = run_cell(page, last + 1, "rlnb.inspect_normalizer(model)")
    button(inspector, "Step").click()
    expect(inspector.locator(".rlnb-state")).to_have_text("a copy")
    panel = run_cell(page, last + 2, "rlnb.export_panel(model)")
    panel.get_by_label("format").select_option(".py")
    button(panel, "Export").click()
    expect(panel).to_contain_text("Wrote policy.py")
    board = run_cell(page, last + 3, "rlnb.tensorboard(model)")
    expect(board.locator("iframe")).to_have_attribute("src", re.compile("tensorboardColab=true"))
    board.locator("iframe").scroll_into_view_if_needed()
    expect(board.frame_locator("iframe").locator("scalar-card").first).to_contain_text("ep_rew_mean")
    keep("tensorboard", board)
    scoreboard = run_cell(page, last + 4, COMPARE)
    expect(scoreboard.locator(".rlnb-cell")).to_have_count(2)
    expect(scoreboard).to_contain_text("IQM")
    assert not [error for error in errors if "blob:" in error], errors  # Notebook 6 has errors of its own.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    expect.set_options(timeout=120_000)
    python = cached("colab", make, VERSIONS) / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", ROOT)
    with tempfile.TemporaryDirectory() as folder, lesson_page(python, Path(folder)) as page:
        use(page, arguments.screenshots)
    print("ok: lesson 1 and every widget, among Colab's versions")


if __name__ == "__main__":
    main()
