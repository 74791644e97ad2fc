"""The dashboard in a real JupyterLab."""

import base64
import io
import re

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from lab import find_chromium, jupyterlab

pytestmark = pytest.mark.skipif(find_chromium() is None, reason="Needs Chromium on PATH, or its path in $CHROMIUM.")
expect.set_options(timeout=60_000)

# Steps are slow while the file "slow" exists, so a run lasts as long as the test needs, on any machine.
SETUP = """
import os, time, rlnb
def make():
    env = rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 2))
    return rlnb.PPO("MlpPolicy", env, n_steps=64, n_epochs=2, seed=0)
def brake(*_):
    if os.path.exists("slow"):
        time.sleep(0.01)
print("ready")
"""
# How far to the right the mean return's blue line reaches, in pixels of the canvas.
REACH = """canvas => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let reach = 0;
    for (let i = 0; i < data.length; i += 4)
        if (data[i] < 10 && Math.abs(data[i + 1] - 114) < 6 && data[i + 3] > 200)
            reach = Math.max(reach, (i / 4) % width);
    return reach;
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with jupyterlab(folder) as open_notebook:
        yield open_notebook, folder / "slow"


@pytest.fixture
def slow(lab):
    lab[1].touch()
    return lab[1]


@pytest.fixture
def notebook_of(lab, slow):
    opened = []

    def open_and_set_up(*cells):
        opened.append(notebook := lab[0](SETUP, *cells))
        expect(notebook.run(0)).to_contain_text("ready")
        return notebook

    yield open_and_set_up
    slow.unlink(missing_ok=True)
    opened[0].close()
    assert not [error for error in opened[0].errors if "blob:" in error]


def wait_for_the_curve_to_grow(output):
    canvas = output.locator("canvas").first
    expect(output.locator(".rlnb-panel")).to_have_count(7)
    for _ in range(2):
        reach = canvas.evaluate(REACH)
        output.page.wait_for_function(
            f"canvas => ({REACH})(canvas) > {reach}", arg=canvas.element_handle(), polling=200
        )


def saved_picture(cell):
    (output,) = [output for output in cell.outputs if output.output_type == "display_data"]
    assert not [kind for kind in output.data if "widget" in kind]
    pixels = np.array(PIL.Image.open(io.BytesIO(base64.b64decode(output.data["image/png"]))).convert("RGB"))
    assert (pixels == (0, 114, 178)).all(axis=2).sum() > 5, "the mean return's line is missing"
    return output.data["text/plain"]


def test_a_blocking_run_is_watched_interrupted_finished_and_saved(notebook_of, slow):
    notebook = notebook_of(
        "model = make()\nrlnb.train(model, 12_800, callback=brake)",
        "print('half', 'trained')",
        "rlnb.train(model)\nslow = make().learn(12_800)\n"
        "print('same:', all(a.equal(b) for a, b in zip(model.policy.parameters(), slow.policy.parameters())))",
    )
    output, queued = notebook.run(1), notebook.run(2)
    wait_for_the_curve_to_grow(output)
    expect(output).to_contain_text(re.compile(r"of 12,800 steps . [\d,]+ steps/s . .* left"))
    expect(output).to_contain_text("Running std of obs")
    expect(output.get_by_role("button")).to_have_count(0)

    notebook.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("rlnb.train(model) goes on")
    slow.unlink()
    expect(notebook.run(3)).to_contain_text("same: True")
    expect(queued).not_to_contain_text("half trained")

    cells = notebook.save().cells
    assert (cells[1].outputs[-1].ename, len(cells[1].outputs[-1].traceback)) == ("KeyboardInterrupt", 1)
    assert "paused" in saved_picture(cells[1]) and "finished: 12,800 steps" in saved_picture(cells[3])
    notebook.page.reload()
    notebook.wait_until_idle()
    expect(notebook.output(1).locator("img")).to_be_visible()


def test_a_background_run_obeys_its_buttons(notebook_of):
    notebook = notebook_of(
        "model = make()\nrun = rlnb.train(model, 25_600, background=True, callback=brake)",
        "steps = model.num_timesteps\ntime.sleep(0.5)\n"
        "print(run.state, 'moving' if model.num_timesteps > steps else 'still')",
    )
    output = notebook.run(1)
    wait_for_the_curve_to_grow(output)
    output.get_by_role("button", name="Pause").click()
    expect(output.locator(".rlnb-state")).to_have_text("paused")
    expect(notebook.run(2)).to_contain_text("paused still")

    notebook.save()
    notebook.page.reload()
    notebook.wait_until_idle()
    output.get_by_role("button", name="Resume").click()
    expect(notebook.run(2)).to_contain_text("running moving")
    wait_for_the_curve_to_grow(output)

    output.get_by_role("button", name="Stop").click()
    expect(output.locator("img")).to_be_visible()
    expect(notebook.run(2)).to_contain_text("stopped still")

    expect(notebook.run(1).locator(".rlnb-state")).to_have_text("running")
    output.get_by_role("button", name="Stop").click()
    expect(output.locator("img")).to_be_visible()
    assert "stopped" in saved_picture(notebook.save().cells[1])


def test_reruns_leave_no_forgotten_trainer_and_a_failure_shows(notebook_of):
    notebook = notebook_of(
        "runs = []",
        "runs.append(rlnb.train(make(), 10**8, background=True, callback=brake))",
        "model = make()\nruns.append(rlnb.train(model, 10**8, background=True, callback=brake))",
        "def fail(*_):\n    if model.num_timesteps > 200:\n        raise OSError('<i>unplugged</i>')\n"
        "model = make()\nruns.append(rlnb.train(model, 10**8, background=True, callback=fail))",
        "print([run.state for run in runs])\nruns[-1].wait()",
    )
    notebook.run(1)
    expect(notebook.run(2).locator(".rlnb-state")).to_have_text("running")
    expect(notebook.run(2)).to_contain_text("its cell is running again")
    expect(notebook.run(3).locator(".rlnb-state")).to_have_text("running")
    expect(notebook.run(4).get_by_role("alert")).to_have_text("Training failed. OSError: <i>unplugged</i>")
    expect(notebook.run(5)).to_contain_text("['stopped', 'running', 'stopped', 'failed']")
    expect(notebook.output(5)).to_contain_text("OSError")
