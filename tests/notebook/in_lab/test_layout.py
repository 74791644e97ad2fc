"""Widgets in a narrow window."""

import pytest
from playwright.sync_api import expect

from .looking import eventually

LONG = "a variant whose label is long, because it says all that was changed"
COMPARE = f"""
def stall(*_):
    while os.path.exists("slow"): time.sleep(0.05)
rlnb.compare({{{LONG!r}: lambda env, seed: rlnb.A2C("MlpPolicy", env, seed=seed) if not stall() else None}},
             "CartPole-v1", seeds=2, total_timesteps=50, n_eval_episodes=1, backend="serial")
"""
CUT_TEXT = """widget => [widget, ...widget.querySelectorAll("b, span, div:not(.u-wrap, .uplot, .rlnb-plot), label")]
    .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1).map(each => each.className)"""

pytestmark = pytest.mark.slow


@pytest.fixture
def narrow(notebook):
    size = notebook.page.viewport_size
    notebook.page.set_viewport_size({"width": 700, "height": 2400})
    yield
    notebook.page.set_viewport_size(size)


@pytest.mark.parametrize(
    ("code", "charts"),
    [("run = rlnb.train(make().learn(128), 10**6, background=True, callback=brake)", 7), (COMPARE, 1)],
    ids=["dashboard", "scoreboard"],
)
def test_charts_wrap_and_no_text_is_cut(notebook, narrow, code, charts):
    output = notebook.run_new(code)
    expect(areas := output.locator(".u-over")).to_have_count(charts)
    eventually(lambda: min(areas.evaluate_all("areas => areas.map(area => area.clientWidth)")) > 130)
    assert output.locator(".rlnb-widget").evaluate(CUT_TEXT) == []
