"""TensorBoard through a real jupyter-server-proxy."""

import re

import pytest
from playwright.sync_api import expect

from .looking import eventually

WRITE = """
import shutil
def write(steps):
    logger = rlnb.configure("boards/run", ["tensorboard"])
    for step in steps:
        logger.record("rollout/ep_rew_mean", float(step))
        logger.dump(step)
    logger.close()
"""

pytestmark = pytest.mark.slow


def test_it_is_proxied_refreshes_itself_forgets_deleted_runs_and_is_shared(notebook):
    notebook.evaluate(WRITE + "write([1000, 2000])")
    output = notebook.run_new("first = rlnb.tensorboard('boards')")
    expect(frame := output.locator("iframe")).to_have_attribute("src", re.compile(r"/proxy/\d+/"))
    card = output.frame_locator("iframe").locator("scalar-card", has_text="rollout/ep_rew_mean").first
    expect(card).to_contain_text("2,000")
    notebook.evaluate("write([50_000])")
    expect(card).to_contain_text("50,000", timeout=25_000)  # Sooner than TensorBoard's own refresh could be.

    def steps():
        address = frame.get_attribute("src").partition("?")[0] + "data/plugin/scalars/scalars"
        reply = notebook.page.request.get(address, params={"run": "run", "tag": "rollout/ep_rew_mean"})
        return [step for _, step, _ in reply.json()] if reply.ok else None

    assert steps() == [1000, 2000, 50_000]
    notebook.evaluate("shutil.rmtree('boards/run')\nwrite([70_000])")
    eventually(lambda: steps() == [70_000])

    expect(notebook.run_new("second = rlnb.tensorboard('boards')").locator("iframe")).to_be_attached()
    notebook.evaluate("server = second._server\nsecond.close()")
    assert steps() == [70_000]
    assert notebook.evaluate("first.close()", "server.alive") is False
