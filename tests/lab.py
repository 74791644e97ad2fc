"""A real JupyterLab on loopback, driven through Chromium."""

import ast
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright

QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Returns once the request has left, so that whatever is sent next reaches the kernel after it.
RUN_CELL = """index => new Promise(sent => {
    const { content, sessionContext } = window.jupyterapp.shell.currentWidget;
    const { anyMessage } = sessionContext.session.kernel;
    const listen = (_, { msg }) => msg.header.msg_type === "execute_request" && sent(anyMessage.disconnect(listen));
    anyMessage.connect(listen);
    content.activeCellIndex = index;
    window.jupyterapp.commands.execute("notebook:run-cell").finally(sent);
})"""


def find_chromium():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def jupyterlab(folder, launcher=(sys.executable, "-m", "jupyterlab")):
    """Yields a function that opens a notebook of the given cells."""
    token, home = secrets.token_hex(), folder / ".jupyter"
    places = (
        "JUPYTER_RUNTIME_DIR",
        "JUPYTER_CONFIG_DIR",
        "JUPYTERLAB_SETTINGS_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "IPYTHONDIR",
    )
    command = [
        *launcher,
        *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1"),
        *("--port=0", f"--IdentityProvider.token={token}", "--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    settings = home / "@jupyterlab" / "apputils-extension" / "notification.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"fetchNews": "false"}')  # Or a question about news covers a corner of the page.
    environment = os.environ | dict.fromkeys(places, str(home))
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 180
        while not (found := [path for path in home.glob("jpserver-*.json") if path.stat().st_size]):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.1)
        port = json.loads(found[0].read_text())["port"]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_CHROMIUM)
            yield lambda *cells: Notebook(browser, folder, f"http://127.0.0.1:{port}", token, cells)
            browser.close()
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


class Notebook:
    def __init__(self, browser, folder, address, token, cells):
        name = secrets.token_hex(4)
        self.path = folder / f"{name}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.path)
        self.page = browser.new_page(viewport={"width": 1200, "height": 1400})
        self.page.set_default_timeout(120_000)
        self.errors = []
        self.page.on("pageerror", self._note_thrown_error)
        self.page.on("console", self._note_logged_error)
        self.page.goto(f"{address}/lab/workspaces/{name}/tree/{self.path.name}?token={token}")
        self.wait_until_idle()

    def _note_thrown_error(self, error):
        # anywidget reports this of any widget that is closed before its script has loaded. No view depends on it.
        if error.message != "[anywidget] Failed to initialize model.":
            self.errors.append(error.stack or error.message)

    def _note_logged_error(self, message):
        """anywidget catches what a widget throws, and logs it. A widget's script has a blob: address."""
        if message.type == "error" and re.search(r"blob:|anywidget", f"{message.text} {message.location['url']}"):
            self.errors.append(message.text)

    def wait_until_idle(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { window.jupyterapp.commands.execute(name, args); }", [name, arguments])

    def run(self, index):
        """Start a cell, and return its output area without waiting."""
        self.page.evaluate(RUN_CELL, index)
        return self.output(index)

    def add_cell(self, source):
        """Returns its index."""
        cells = "window.jupyterapp.shell.currentWidget.content.model.sharedModel"
        add = f"source => {{ {cells}.addCell({{ cell_type: 'code', source }}); return {cells}.cells.length; }}"
        return self.page.evaluate(add, source) - 1

    def run_new(self, source):
        """Start a new cell at the end, and return its output area without waiting."""
        return self.run(self.add_cell(source))

    def evaluate(self, code, expression="None"):
        """Run code in the kernel, outside any cell, and return the expression's value by way of JSON."""
        request = {"code": code, "user_expressions": {"value": f"__import__('json').dumps({expression})"}}
        reply = self.page.evaluate(
            """async request => (await window.jupyterapp.shell.currentWidget.sessionContext.session.kernel
                .requestExecute({ ...request, store_history: false, stop_on_error: false }).done).content""",
            request,
        )
        if reply["status"] == "aborted":  # It was queued behind a cell that failed.
            return self.evaluate(code, expression)
        reply = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return json.loads(ast.literal_eval(reply["data"]["text/plain"]))

    def interrupt(self):
        """Returns when the kernel has dropped the cells that were queued, and will run new ones."""
        self.command("notebook:interrupt-kernel")
        self.evaluate("")

    def clear(self):
        """Delete all cells but the first."""
        self.page.evaluate(
            """() => {
                const notebook = window.jupyterapp.shell.currentWidget.content.model.sharedModel;
                notebook.deleteCellRange(1, notebook.cells.length);
            }"""
        )

    def reload(self, save=True, busy=False):
        if save:
            self.save()
        self.page.reload()
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel")
        if not busy:
            self.wait_until_idle()

    def set_theme(self, name):
        """`name` is "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea")

    def save(self):
        self.page.evaluate("window.jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)

    def restart(self):
        self.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.wait_until_idle()

    def close(self):
        self.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        self.page.close()
