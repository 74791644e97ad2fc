from pathlib import Path

import pytest
from playwright.sync_api import expect

from lab import find_chromium, jupyterlab

expect.set_options(timeout=120_000)

# Steps are slow while the file "slow" exists, so a run lasts as long as the test needs, on any machine.
SETUP = f"""
import os, sys, threading, time, gymnasium as gym, numpy as np, torch, rlnb
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from helpers import *
torch.set_num_threads(1)
def make(**settings):
    env = rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 2))
    return rlnb.PPO("MlpPolicy", env, n_steps=64, n_epochs=2, seed=0, **settings)
def brake(*_):
    if os.path.exists("slow"):
        time.sleep(0.01)
print("ready")
"""
CLEAN_UP = """
from rlnb.notebook import cell_reruns
for each in cell_reruns.live_runs(): each.stop()
for each in list(cell_reruns._widget_cells): each._discard()
"""
THREADS = "[t.name for t in threading.enumerate() if t.name.startswith(('rlnb-env', 'rlnb-view', 'rlnb-player'))]"


@pytest.fixture(scope="package")
def shared_notebook(tmp_path_factory):
    if find_chromium() is None:
        pytest.skip("Needs Chromium on PATH, or its path in $CHROMIUM.")
    with jupyterlab(tmp_path_factory.mktemp("lab")) as open_notebook:
        yield (notebook := open_notebook(SETUP))
        notebook.close()


@pytest.fixture
def slow(shared_notebook):
    return shared_notebook.path.with_name("slow")


@pytest.fixture
def notebook(shared_notebook, slow):
    """A notebook with nothing but the set-up. Afterwards, no script has failed and no thread is left."""
    if not shared_notebook.evaluate("", "'brake' in globals()"):
        shared_notebook.run(0)
        shared_notebook.evaluate("", "brake.__name__")
    slow.touch()
    yield shared_notebook
    slow.unlink(missing_ok=True)
    errors, shared_notebook.errors[:] = list(shared_notebook.errors), []
    left = shared_notebook.evaluate(CLEAN_UP, THREADS) if shared_notebook.evaluate("", "'brake' in globals()") else []
    shared_notebook.clear()
    if shared_notebook.page.locator("body[data-jp-theme-light='false']").count():
        shared_notebook.set_theme("Light")
    assert (errors, left) == ([], [])
