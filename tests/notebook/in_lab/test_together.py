"""What all widgets promise."""

import re
import socket

import numpy as np
import pytest
from playwright.sync_api import expect

from .looking import BLUE, button, eventually, pixels, saved_picture, where

pytestmark = pytest.mark.slow


def test_static_mode_and_plots_give_one_picture_each(notebook):
    notebook.evaluate("os.environ['RLNB_STATIC'] = '1'\nmodel = make(tensorboard_log='still')")
    try:
        calls = ["train(model, 512)", "inspect_normalizer(model)", "tensorboard(model)", "plot_curves(model)"]
        for call in [*calls, "play('CartPole-v1', model)", "export_panel(model)"]:
            notebook.run_new(f"rlnb.{call}")
        recording = notebook.run_new("rlnb.record(model, 'cart.gif', seed=0, max_steps=5)").locator("img")
        expect(recording).to_have_js_property("naturalWidth", 600)
    finally:
        notebook.evaluate("del os.environ['RLNB_STATIC']")
    *curves, player, panel = [saved_picture(cell)[0] for cell in notebook.save().cells[1:-1]]
    assert all(len(where(picture, BLUE)[0]) > 100 for picture in curves)
    assert len(where(player, (202, 152, 101), 30)[0]) > 100, "no pole"
    assert len(where(panel, (120, 120, 120), 20)[0]) > 1000, "no text"


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_all_widgets_share_a_run_outlive_a_reload_and_end_with_the_kernel(notebook, slow):
    page = notebook.page
    dashboard = notebook.run_new(
        "model = make(tensorboard_log='runs')\nrun = rlnb.train(model, 19_200, background=True, callback=brake)"
    )
    player = notebook.run_new("rlnb.play(model.env, model)")
    inspector = notebook.run_new("rlnb.inspect_normalizer(model)")
    player.get_by_label("who acts").select_option("sampled")
    button(player, "Play").click()
    button(inspector, "Step").click()
    button(inspector, "pole angle").click()
    expect(inspector.locator(".rlnb-state")).to_have_text("a copy")
    button(dashboard, "Pause").click()
    expect(dashboard.locator(".rlnb-state")).to_have_text("paused")

    notebook.reload()
    expect(inspector.locator("figcaption").first).to_have_text("pole angle")
    expect(dashboard.locator(".rlnb-plot").first).to_have_attribute("data-points", re.compile("^[1-9]"))
    button(dashboard, "Resume").click()
    reached = int(player.get_by_label("rewind").get_attribute("max"))
    eventually(lambda: int(player.get_by_label("rewind").get_attribute("max")) > reached + 15)
    button(player, "Pause").click()

    def axis_ink():
        picture = pixels(inspector.locator("canvas").first)[:, :40]
        return picture[picture[..., 3] > 150][:, :3].mean()

    eventually(lambda: axis_ink() < 80)
    notebook.set_theme("Dark")
    eventually(lambda: axis_ink() > 180)
    widths = page.locator(".rlnb-widget").evaluate_all("widgets => widgets.map(widget => widget.scrollWidth)")
    assert len(widths) == 3 and np.max(widths) <= 700

    slow.unlink()
    notebook.evaluate("run.wait()\nassert_same_history(model, alone := make().learn(19_200))")
    notebook.evaluate("assert_same_weights(model, alone)")
    expect(dashboard.locator("img")).to_be_visible()

    board = notebook.run_new("board = rlnb.tensorboard(model)")
    # Chromium does not draw a frame that is out of sight.
    board.locator("iframe").scroll_into_view_if_needed()
    card = board.frame_locator("iframe").locator("scalar-card", has_text="rollout/ep_rew_mean").first
    card.scroll_into_view_if_needed()
    expect(card).to_contain_text("19,200")
    expect(board.frame_locator("iframe").locator("body.dark-mode")).to_be_attached()
    url = notebook.evaluate("", "board.url")
    port = int(url.rpartition(":")[2].strip("/"))
    waiting = notebook.run_new("print('wait' + 'ing', flush=True)\nwhile True: time.sleep(0.05)")
    expect(waiting).to_contain_text("waiting")
    notebook.interrupt()
    expect(waiting).to_contain_text("KeyboardInterrupt")
    # The cell runs again and finds the same server, directly where Jupyter has no proxy.
    page.route(f"**/proxy/{port}/**", lambda route: route.fulfill(status=404))
    expect(notebook.run(4).locator(f"iframe[src^='{url}']")).to_be_attached()
    notebook.evaluate("os.environ['TENSORBOARD_PROXY_URL'] = '/static/board/%PORT%/'")
    expect(notebook.run(4).locator(f"iframe[src*='/static/board/{port}/']")).to_be_attached()
    assert listening(port)

    expect(page.locator(".rlnb-banner:visible")).to_have_count(0)
    notebook.restart()
    for output in (player, inspector, board):
        expect(output.locator(".rlnb-banner")).to_contain_text("the kernel is gone")
    expect(button(player, "Play")).to_be_disabled()
    eventually(lambda: not listening(port))
