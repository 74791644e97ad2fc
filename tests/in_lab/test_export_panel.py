import runpy

import numpy as np
from playwright.sync_api import expect

from .looking import button


def test_the_panel_exports_shows_its_check_and_offers_the_file(notebook):
    panel = notebook.run_new("model = make()\nrlnb.export_panel(model)")
    button(panel, "NumPy").click()
    expect(panel).to_contain_text("needs only NumPy")
    panel.get_by_label("File name").fill("cart")
    button(panel, "Export").click()
    expect(panel.get_by_role("status")).to_contain_text("the largest difference from model.act is 0.")
    expect(panel.locator("pre")).to_contain_text("from cart import act")
    with notebook.page.expect_download() as download:
        panel.get_by_role("link", name="Download").click()
    actions = runpy.run_path(str(download.value.path()))["act"](np.eye(4) - 0.4).tolist()
    assert download.value.suggested_filename == "cart.py"
    assert actions == notebook.evaluate("", "model.act(np.eye(4) - 0.4).tolist()")

    notebook.evaluate("model.predict = lambda *_, **__: eval('<b>')")
    button(panel, "Export").click()
    expect(panel.get_by_role("alert")).to_contain_text("SyntaxError: invalid syntax (<string>, line 1)")
