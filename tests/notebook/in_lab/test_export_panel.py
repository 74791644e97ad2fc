import runpy

import numpy as np
from playwright.sync_api import expect

from .looking import button, saved_picture


def test_the_panel_exports_shows_its_check_and_offers_the_file(notebook):
    panel = notebook.run_new("model = make()\npanel = rlnb.export_panel(model)")
    panel.get_by_label("format").select_option(".py")
    expect(panel).to_contain_text("needs only NumPy")
    panel.get_by_label("file name").fill("cart")
    button(panel, "Export").click()
    expect(panel.get_by_role("status")).to_contain_text("the largest difference from model.act is 0.")
    expect(panel.get_by_role("status")).to_contain_text("from cart import act")
    with notebook.page.expect_download() as download:
        panel.get_by_role("link", name="Download").click()
    actions = runpy.run_path(str(download.value.path()))["act"](np.eye(4) - 0.4).tolist()
    assert download.value.suggested_filename == "cart.py"
    assert actions == notebook.evaluate("", "model.act(np.eye(4) - 0.4).tolist()")

    notebook.evaluate("model.predict = lambda *_, **__: eval('<b>')")
    button(panel, "Export").click()
    expect(panel.get_by_role("alert")).to_contain_text("SyntaxError: invalid syntax (<string>, line 1)")
    expect(panel.get_by_role("link")).to_have_count(0)

    notebook.evaluate("del model.predict")
    button(panel, "Export").click()
    expect(panel.get_by_role("status")).to_contain_text("Wrote cart.py")
    expect(panel.get_by_role("alert")).to_be_hidden()
    notebook.evaluate("panel.close()")
    expect(panel.locator("img")).to_be_visible()
    assert saved_picture(notebook.save().cells[1])[1] == "<Export PPO on CartPole-v1>"
