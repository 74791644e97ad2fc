"""Use the dashboard and the player in Notebook 7, in Firefox. Needs `apt install firefox-esr`, and micromamba.

python .ci/platforms/firefox.py [--screenshots FOLDER]
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from environments import ROOT, UV, cached, conda, require, run
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

CELLS = [
    "import os, time, rlnb\nmodel = rlnb.preset('CartPole-v1', seed=0)\n"
    "def stall(*_):\n    while model.num_timesteps > 20_000 and not os.path.exists('go'): time.sleep(0.05)\n"
    "rlnb.train(model, 30_000, callback=stall)",
    "run = rlnb.train(model, 10**8, background=True)",
    "player = rlnb.play('CartPole-v1', model)",
]
PANEL = "window.jupyterapp?.shell.currentWidget"
RUN_CELL = """jupyterapp.shell.currentWidget.content.activeCellIndex = arguments[0];
    jupyterapp.commands.execute("notebook:run-cell")"""
NOTE_ERRORS = (
    "window.errors = []; addEventListener('error', event => errors.push(`${event.filename} ${event.message}`))"
)


def make(folder: Path) -> None:
    """Notebook 7 goes in a folder of its own, on top of this Python's packages."""
    conda(folder, "geckodriver")
    run(
        *UV,
        "pip",
        "install",
        "--python",
        sys.executable,
        "--prefix",
        folder / "notebook",
        "--no-deps",
        "notebook>=7,<8",
    )


def use(browser: webdriver.Firefox, folder: Path, screenshots: Path | None) -> None:
    def find(cell: int, selector: str, text: str = "") -> WebElement:
        script = """const cell = document.querySelectorAll(".jp-Cell")[arguments[0]];
            return [...cell?.querySelectorAll(arguments[1]) ?? []]
                .find(each => each.textContent.includes(arguments[2]))"""
        found = WebDriverWait(browser, 60).until(
            lambda _: browser.execute_script(script, cell, selector, text), selector
        )
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", found)
        return found

    WebDriverWait(browser, 60).until(
        lambda _: browser.execute_script(f"return {PANEL}?.sessionContext?.session?.kernel?.status") == "idle"
    )
    browser.execute_script(RUN_CELL, 0)
    find(0, ".rlnb-plot:not([data-points='0'])[data-points]")
    browser.execute_script(f"return {PANEL}.context.save()")
    browser.refresh()
    find(0, ".jp-OutputArea", "The live view cannot be restored")
    (folder / "go").touch()
    find(0, ".jp-OutputArea img")
    find(0, ".jp-OutputArea", "<Run finished")

    browser.execute_script(NOTE_ERRORS)
    browser.execute_script(RUN_CELL, 1)
    find(1, ".rlnb-state", "running")
    find(1, "button", "Pause").click()
    find(1, ".rlnb-state", "paused")
    find(1, "input[aria-label=clip_range]").send_keys(Keys.END)
    find(1, ".uplot[data-changes*='clip_range = 0.6']")
    browser.execute_script(RUN_CELL, 2)
    find(2, ".rlnb-facts", "step 0 ")
    find(2, ".rlnb-screen").click()
    webdriver.ActionChains(browser).send_keys(Keys.ARROW_LEFT).perform()
    find(2, ".rlnb-action", "push left")
    if screenshots:
        browser.save_screenshot(screenshots / "firefox.png")
    find(1, "button", "Stop").click()
    find(1, ".jp-OutputArea img")
    assert not (errors := [each for each in browser.execute_script("return errors") if "blob:" in each]), errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screenshots", type=Path)
    arguments, tools, token = parser.parse_args(), cached("firefox", make), secrets.token_hex()
    options = webdriver.FirefoxOptions()
    options.binary_location = require("firefox-esr", "apt install firefox-esr")
    options.add_argument("--headless")
    with tempfile.TemporaryDirectory() as temporary:
        folder, home = Path(temporary), Path(temporary, ".home")
        kernel = {"name": "python3", "display_name": "Python 3"}
        cells = list(map(nbformat.v4.new_code_cell, CELLS))
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / "try.ipynb")
        places = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR")
        environment = os.environ | dict.fromkeys(places, str(home))
        environment["PYTHONPATH"] = os.pathsep.join(map(str, [ROOT, *tools.glob("notebook/lib/*/site-packages")]))
        environment["JUPYTER_PATH"] = str(shared := tools / "notebook" / "share" / "jupyter")
        flags = ("--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser", "--log-level=ERROR")
        flags += (f"--IdentityProvider.token={token}", f"--JupyterNotebookApp.schemas_dir={shared / 'lab' / 'schemas'}")
        server = subprocess.Popen([sys.executable, "-m", "notebook", *flags], cwd=folder, env=environment)
        try:
            while not (found := [path for path in home.glob("jpserver-*.json") if path.stat().st_size]):
                assert server.poll() is None, "Notebook 7 did not start."
                time.sleep(0.1)
            service = webdriver.FirefoxService(str(tools / "bin" / "geckodriver"))
            with webdriver.Firefox(options, service) as browser:
                browser.set_window_size(1100, 2200)
                browser.get(f"{json.loads(found[0].read_text())['url']}notebooks/try.ipynb?token={token}")
                use(browser, folder, arguments.screenshots)
        finally:
            server.terminate()
            server.wait(60)
    print("ok: a reload, the dashboard and the player, in Notebook 7 and Firefox")


if __name__ == "__main__":
    main()
