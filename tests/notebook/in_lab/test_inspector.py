import numpy as np
import pytest
from playwright.sync_api import expect

from .looking import BLUE, button, eventually, pixels, where

WIDE = """
class Wide(NoiseEnv):
    def step(self, action):
        obs, *rest = super().step(action)
        self.age = getattr(self, "age", 0) + 1
        return self.observed(obs), *rest
    def reset(self, **kwargs):
        return self.observed(super().reset(**kwargs)[0]), {}
    def observed(self, obs):
        obs[300], obs[375] = 1.5, getattr(self, "age", 0)
        return obs
env = rlnb.VecNormalize(rlnb.make_vec_env(lambda: Wide(gym.spaces.Box(-2, 2, (376,))), seed=0))
"""
STATISTICS = "[[*env.obs_rms.mean, env.ret_rms.mean], np.sqrt([*env.obs_rms.var, env.ret_rms.var]).tolist()]"

pytestmark = pytest.mark.slow


def shown_statistics(output):
    cells = output.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [1, 2].map(i => row.cells[i].textContent))"
    )
    return np.array(cells, float).T


def test_the_numbers_are_the_normalisers_own_at_376_dimensions(notebook):
    output = notebook.run_new(WIDE + "rlnb.inspect_normalizer(env)")
    output.get_by_label("times").select_option("1000")
    button(output, "Step").click()
    expect(output.locator(".rlnb-facts")).to_have_text("376 dimensions · 2 flagged · 1,000 steps")
    statistics = notebook.evaluate("", STATISTICS)
    np.testing.assert_allclose(shown_statistics(output), statistics, rtol=5e-3)

    output.get_by_label("flagged").check()
    expect(output.locator("tbody tr:visible .rlnb-flag")).to_have_text(["constant", "drifting"])
    output.get_by_label("find").fill("OBS[1")
    expect(output.get_by_text("No dimension matches")).to_be_visible()
    output.get_by_label("find").fill("OBS[37")
    button(output, "obs[375]").click()
    expect(output.locator("figcaption").first).to_have_text("obs[375]")
    rows, columns = where(pixels(output.locator("canvas").first), BLUE)
    assert np.corrcoef(rows, columns)[0, 1] < -0.95, "the mean does not rise"

    button(output, "Freeze").click()
    button(output, "Step").click()
    expect(output).to_contain_text("2,000 samples")
    assert notebook.evaluate("", STATISTICS) == statistics and notebook.evaluate("", "env.training") is False


def test_a_models_statistics_are_followed_and_only_their_copy_is_stepped(notebook):
    output = notebook.run_new("model = make()\nenv = model.env\nrlnb.inspect_normalizer(model)")
    expect(output.locator(".rlnb-facts")).to_contain_text(" 0 steps")
    statistics = notebook.evaluate("model.learn(1024)", STATISTICS)

    def shows_the_model():
        return np.allclose(shown_statistics(output), statistics, rtol=5e-3, atol=0)

    eventually(shows_the_model)
    button(output, "Step").click()
    expect(output.locator(".rlnb-facts")).to_contain_text("1,224 steps")
    assert not shows_the_model() and notebook.evaluate("", STATISTICS) == statistics
    button(output, "Back to the model").click()
    eventually(shows_the_model)

    notebook.evaluate("model.learn(512)")
    expect(output.locator(".rlnb-facts")).to_contain_text("1,536 steps")


def test_the_keyboard_finds_and_chooses_rows(notebook):
    output, keyboard = notebook.run_new("rlnb.inspect_normalizer(make())"), notebook.page.keyboard
    heading = output.locator("figcaption").first
    output.get_by_label("find").fill("pole")
    keyboard.press("Enter")
    expect(heading).to_have_text("pole angle")
    keyboard.press("ArrowDown")
    expect(heading).to_have_text("pole velocity")
    expect(button(output, "pole velocity")).to_have_attribute("aria-pressed", "true")
    keyboard.press("Shift+Tab")
    expect(output.get_by_label("flagged")).to_be_focused()
    button(output, "Freeze").press("Enter")
    expect(output.locator(".rlnb-state")).to_have_text("a copy, frozen")


def test_a_narrow_window_cuts_nothing_off_and_a_late_curve_fills_its_axis(notebook):
    output = notebook.run_new("env = make().env\nenv.ret_rms.count = 10**6\ninspector = rlnb.inspect_normalizer(env)")
    button(output, "Step").click()
    expect(output.locator(".rlnb-facts")).to_contain_text("1,000,200 steps")
    expect(output.get_by_role("img", name="against steps after 1,000,000")).to_be_visible()
    picture = pixels(output.locator("canvas").first)
    assert np.ptp(where(picture, BLUE, 40)[1]) > 0.8 * picture.shape[1]

    size = notebook.page.viewport_size
    notebook.page.set_viewport_size(size | {"width": 700})
    try:
        cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"
        parts = output.locator(".rlnb-widget, .rlnb-title, .rlnb-table, th, td, figcaption b")
        eventually(lambda: output.locator(".rlnb-widget").bounding_box()["width"] < 450)
        eventually(lambda: parts.evaluate_all(cut_off) == [])
        assert min(chart.bounding_box()["width"] for chart in output.locator(".rlnb-plot").all()) >= 250
    finally:
        notebook.page.set_viewport_size(size)
