import runpy

import numpy as np
import pytest
from playwright.sync_api import expect

from .looking import button, saved_picture

pytestmark = pytest.mark.slow


def test_the_panel_exports_shows_its_check_and_offers_the_file(notebook):
    panel = notebook.run_new("model = make()\npanel = rlnb.export_panel(model)")
    panel.get_by_label("format").select_option(".py")
    expect(panel).to_contain_text("needs only NumPy")
    panel.get_by_label("file name").fill("cart")
    button(panel, "Export").click()
    expect(panel.get_by_role("status")).to_contain_text("the largest difference from model.act is 0.")
    expect(panel.get_by_role("status")).to_contain_text("runpy.run_path('cart.py')")
    with notebook.page.expect_download() as download:
        panel.get_by_role("link", name="Download").click()
    actions = runpy.run_path(str(download.value.path()))["act"](np.eye(4) - 0.4).tolist()
    assert download.value.suggested_filename == "cart.py"
    assert actions == notebook.evaluate("", "model.act(np.eye(4) - 0.4).tolist()")

    notebook.evaluate("model.predict = lambda *_, **__: eval('<b>')")
    button(panel, "Export").click()
    button(panel, "Replace").click()
    expect(panel.get_by_role("alert")).to_contain_text("SyntaxError: invalid syntax (<string>, line 1)")
    expect(panel.get_by_role("link")).to_have_count(0)

    notebook.evaluate("del model.predict")
    button(panel, "Export").click()
    button(panel, "Replace").click()
    expect(panel.get_by_role("status")).to_contain_text("Wrote cart.py")
    expect(panel.get_by_role("alert")).to_be_hidden()
    notebook.evaluate("panel.close()")
    expect(panel.locator("img")).to_be_visible()
    assert saved_picture(notebook.save().cells[1])[1] == "<Export PPO on CartPole-v1>"


def test_the_panel_asks_before_it_replaces_a_file_and_its_lines_load_the_new_one(notebook):
    keyboard, file = notebook.page.keyboard, notebook.path.with_name("out") / "test.py"
    file.parent.mkdir()
    file.write_text("my homework")
    panel = notebook.run_new("model = make()\npanel = rlnb.export_panel(model)")
    panel.get_by_label("format").select_option(".py")
    panel.get_by_label("file name").fill("out/test")
    keyboard.press("Enter")
    expect(panel.get_by_role("alertdialog", name="out/test.py already exists.")).to_be_visible()
    expect(button(panel, "Cancel")).to_be_focused()
    keyboard.press("Enter")
    expect(panel.get_by_role("alertdialog")).to_be_hidden()
    assert file.read_text() == "my homework"

    for action in (0, 1):
        notebook.evaluate(f"model.policy.action_net.bias.data = 9 * torch.eye(2)[{action}]")
        keyboard.press("Enter")
        expect(button(panel, "Cancel")).to_be_focused()
        keyboard.press("Shift+Tab")
        keyboard.press("Enter")
        expect(panel.get_by_role("alertdialog")).to_be_hidden()
        notebook.evaluate("")  # It waits for the export.
        lines = panel.get_by_role("status").locator("pre").inner_text()
        assert notebook.evaluate(f"obs = np.zeros(4)\n{lines}", "int(action)") == action
        expect(button(panel, "Export")).to_be_enabled()


def test_the_title_of_a_loaded_model_names_its_env_only_if_it_knows_it(notebook):
    for env, title in [("'CartPole-v1'", "Export PPO on CartPole-v1"), ("CountingEnv()", "Export PPO")]:
        panel = notebook.run_new(f"small_ppo({env}).save('loaded')\nrlnb.export_panel(rlnb.load('loaded'))")
        expect(panel.locator(".rlnb-title")).to_have_text(title)
