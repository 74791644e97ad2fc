"""A page that is reloaded while the kernel is busy, to which Jupyter sends no more of the cell's outputs."""

import re

import pytest
from playwright.sync_api import expect

from .looking import saved_picture

STALL = "def stall(*_):\n    while os.path.exists('slow'): time.sleep(0.05)\n"
TRAIN = "rlnb.train(model := make(), 512, callback=lambda *_: stall() if model.num_timesteps > 300 else None)"
COMPARE = """
variants = {"only": lambda env, seed: stall() or rlnb.A2C("MlpPolicy", env, seed=seed)}
rlnb.compare(variants, "CartPole-v1", seeds=2, total_timesteps=50, n_eval_episodes=1, backend="serial")
"""

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("code", "saved_first", "meanwhile", "in_the_end", "value"),
    [
        (TRAIN, True, "running: 302 of 512 steps", "finished: 512 steps", "<Run finished"),
        (COMPARE, False, "running: 0 of 2 runs", "finished: 2 of 2 runs", "IQM"),
    ],
    ids=["train", "compare"],
)
def test_progress_shows_and_the_result_is_saved(notebook, slow, code, saved_first, meanwhile, in_the_end, value):
    notebook.evaluate(STALL)
    notebook.add_cell(code)
    notebook.save()
    output = notebook.run(1)
    expect(output.locator(".rlnb-state")).to_have_text("running")
    notebook.reload(save=saved_first, busy=True)
    expect(output).to_contain_text(meanwhile)
    slow.unlink()
    expect(output.locator("img")).to_be_visible()
    expect(output).to_contain_text(value)
    expect(output).not_to_contain_text(re.compile("Loading widget|running"))
    assert in_the_end in saved_picture(notebook.save().cells[1])[1]


def test_a_background_run_that_ends_after_a_reload_is_saved_as_its_picture(notebook, slow):
    output = notebook.run_new("run = rlnb.train(make(), 12_800, background=True, callback=brake)")
    expect(output.locator(".rlnb-state")).to_have_text("running")
    notebook.reload()
    expect(output.locator(".rlnb-state")).to_have_text("running")
    slow.unlink()
    expect(output.locator("img")).to_be_visible()
    assert "finished: 12,800 steps" in saved_picture(notebook.save().cells[1])[1]
