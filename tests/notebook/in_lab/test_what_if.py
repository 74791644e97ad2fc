import pytest
from playwright.sync_api import expect

from .looking import BLUE, eventually, pixels, saved_picture, where

ORANGE = (230, 159, 0)
CELL = (
    "tried = rlnb.what_if('CartPole-v1', {'gravity': (1.0, 50.0), 'gamma': None}, compiled=True, total_timesteps=8192)"
)

pytestmark = pytest.mark.slow


def test_a_slider_adds_a_band_and_a_picture_is_left(notebook):
    output = notebook.run_new(CELL)
    expect(output.locator(".rlnb-state")).to_have_text("finished")
    expect(output.locator(".rlnb-clip figcaption")).to_contain_text("at 8,192 steps")
    output.get_by_role("slider", name="gravity").press("End")
    expect(output.locator(".rlnb-legend span")).to_have_text(["gravity=9.8", "gravity=50"])
    chart = output.locator(".rlnb-plot canvas")
    eventually(lambda: min(len(where(pixels(chart), color)[0]) for color in (BLUE, ORANGE)) > 100)
    notebook.evaluate("tried.close()")
    expect(output.locator("img")).to_be_visible()
    assert "gravity=9.8; gravity=50" in saved_picture(notebook.save().cells[1])[1]
