import re

import numpy as np
import pytest
from playwright.sync_api import expect

from .looking import BLUE, button, eventually, pixels, saved_picture, where

MOVES = "steps = model.num_timesteps\ntime.sleep(0.2)"

pytestmark = pytest.mark.slow


def wait_for_the_curve_to_grow(output):
    def reach():
        return where(pixels(output.locator("canvas").first), BLUE)[1].max(initial=0)

    expect(output.locator(".rlnb-panel")).to_have_count(7)
    for _ in range(2):
        eventually(lambda before=reach(): reach() > before)  # noqa: B008


def saved_curve(cell):
    picture, text = saved_picture(cell)
    assert len(where(picture, BLUE, 0)[0]) > 5, "the mean return's line is missing"
    return text


def test_a_blocking_run_is_watched_interrupted_finished_and_saved(notebook, slow):
    output = notebook.run_new("model = make()\nrlnb.train(model, 12_800, callback=brake)")
    queued = notebook.run_new("print('half', 'trained')")
    wait_for_the_curve_to_grow(output)
    expect(output).to_contain_text(re.compile(r"of 12,800 steps . [\d,]+ steps/s . .* left"))
    expect(output.get_by_role("button")).to_have_count(0)
    expect(output.locator(".rlnb-clip figcaption")).to_contain_text("steps")
    assert len(where(pixels(output.locator(".rlnb-clip canvas")), (202, 152, 101), 30)[0]) > 50, "no pole"

    # The kernel is busy, so these choices are the browser's own work.
    output.get_by_text("metrics", exact=True).click()
    output.get_by_label("train/approx_kl", exact=True).check()
    output.get_by_label("Value loss", exact=True).uncheck()
    output.get_by_label("x axis").select_option("seconds")
    expect(output.get_by_role("img", name="train/approx_kl, against seconds")).to_have_attribute(
        "data-points", re.compile("[1-9]")
    )
    expect(output.get_by_role("img", name="Value loss")).to_have_count(0)

    notebook.interrupt()
    expect(output).to_contain_text("Call rlnb.train(model) to resume")
    slow.unlink()
    same = "rlnb.train(model)\nassert_same_weights(model, make().learn(12_800))\nprint('the', 'same')"
    expect(notebook.run_new(same)).to_contain_text("the same")
    expect(queued).not_to_contain_text("half trained")

    cells = notebook.save().cells
    assert (cells[1].outputs[-1].ename, len(cells[1].outputs[-1].traceback)) == ("KeyboardInterrupt", 1)
    assert "paused" in saved_curve(cells[1]) and "finished: 12,800 steps" in saved_curve(cells[3])


def test_a_background_run_obeys_its_buttons(notebook):
    output = notebook.run_new("model = make()\nrun = rlnb.train(model, 25_600, background=True, callback=brake)")
    wait_for_the_curve_to_grow(output)
    button(output, "Pause").click()
    expect(output.locator(".rlnb-state")).to_have_text("paused")
    assert notebook.evaluate(MOVES, "[run.state, model.num_timesteps - steps]") == ["paused", 0]
    button(output, "Resume").click()
    wait_for_the_curve_to_grow(output)
    button(output, "Stop").click()
    expect(output.locator("img")).to_be_visible()
    assert notebook.evaluate(MOVES, "[run.state, model.num_timesteps - steps]") == ["stopped", 0]

    expect(notebook.run(1).locator(".rlnb-state")).to_have_text("running")
    wait_for_the_curve_to_grow(output)
    button(output, "Stop").click()
    expect(output.locator("img")).to_be_visible()
    assert "stopped" in saved_curve(notebook.save().cells[1])


def test_sliders_steer_and_the_curve_shows_changes_evaluations_and_values(notebook):
    output = notebook.run_new(
        "model = make(learning_rate=lambda left: 1e-4 * left)\n"
        "evaluation = rlnb.EvalCallback('CartPole-v1', n_eval_episodes=1, eval_freq=100, verbose=0)\n"
        "run = rlnb.train(model, 25_600, background=True, callback=[evaluation, brake], preview_env=False)"
    )
    expect(output).to_contain_text("(schedule)")
    output.get_by_role("slider", name="learning_rate").press("Home")
    for _ in range(10):
        output.get_by_role("slider", name="clip_range").press("ArrowRight")
    curve = output.locator(".uplot").first
    expect(curve).to_have_attribute("data-changes", re.compile("(?=.*learning_rate = 1e-06)(?=.*clip_range = 0.3)"))
    last = "[history[name][1][-1] for name in ('train/learning_rate', 'train/clip_range') if name in history]"
    eventually(lambda: np.allclose(notebook.evaluate("history = model.history", last) or 0, [1e-6, 0.3]))
    expect(output.locator(".rlnb-facts")).to_contain_text("evaluation")
    button(output, "Pause").click()
    expect(output.locator(".rlnb-state")).to_have_text("paused")
    expect(button(output, "Resume")).to_be_focused()
    expect(output.locator(".rlnb-clip")).to_be_hidden()
    eventually(lambda: len(where(pixels(curve.locator("canvas")), (230, 159, 0))[0]) > 5)  # The evaluations.

    def shown_at_the_end(label):
        area = curve.locator(".u-over")
        for x in (3, 2):
            area.hover(position={"x": area.bounding_box()["width"] - x, "y": 150})
        found = re.search(rf"{label}: ([\d.]+)", curve.locator(".rlnb-tip").inner_text())
        return float(found[1]) if found else np.nan

    means = notebook.evaluate("run.pause()", "history['rollout/ep_rew_mean'][1].tolist()")
    eventually(lambda: np.isclose(shown_at_the_end("last 100"), means[-1], rtol=1e-3))
    eventually(lambda: shown_at_the_end("evaluation") == notebook.evaluate("", "float(evaluation.last_mean_reward)"))
    output.get_by_label("smoothing").fill("0.9")
    smooth = np.average(means, weights=0.9 ** np.arange(len(means))[::-1])
    eventually(lambda: np.isclose(shown_at_the_end("last 100"), smooth, rtol=1e-3))
    output.get_by_label("x axis").select_option("episodes")
    episodes = notebook.evaluate("", "[len(env.get_episode_rewards()) for env in model.env.envs]")
    expect(output.get_by_role("img", name="Episode return, against episodes")).to_be_visible()
    eventually(lambda: shown_at_the_end("each episode") > 0)
    assert abs(int(re.findall(r"\d+", curve.locator(".rlnb-tip b").inner_text())[0]) - sum(episodes)) < 12


def test_reruns_leave_no_forgotten_trainer_and_a_failure_shows(notebook):
    start = "runs.append(rlnb.train({}, 10**8, background=True, callback={}))"
    notebook.evaluate("runs = []")
    expect(notebook.run_new(start.format("make()", "brake")).locator(".rlnb-state")).to_have_text("running")
    expect(notebook.run(1)).to_contain_text("its cell is running again")
    notebook.run_new("model = make()\n" + start.format("model", "brake"))
    fail = "def fail(*_):\n    if model.num_timesteps > 200:\n        raise OSError('<i>unplugged</i>')\n"
    failed = notebook.run_new(fail + "model = make()\n" + start.format("model", "fail"))
    expect(failed.get_by_role("alert")).to_have_text("Training failed. OSError: <i>unplugged</i>")
    assert notebook.evaluate("", "[run.state for run in runs]") == ["stopped", "running", "stopped", "failed"]
    expect(notebook.run_new("runs[-1].wait()")).to_contain_text("OSError")
