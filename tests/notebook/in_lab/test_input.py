"""Keys and clicks in any widget: where they go, and when they must wait."""

import pytest
from playwright.sync_api import expect

from .looking import button

WIDGETS = [
    "rlnb.train(model, 10**6, background=True, callback=brake, preview_env=False)",
    "rlnb.play(rlnb.make_vec_env('Pendulum-v1', 2))",
    "rlnb.play(CountingEnv)",
    "rlnb.inspect_normalizer(model)",
    "rlnb.export_panel(model)",
]
CONTROLS = ":is(button, select, input, [tabindex='0']):visible:not(:disabled, [tabindex='-1'])"
RECORD_COMMANDS = """() => {
    window.executed = [];
    window.record ??= (_, { id }) => window.executed.push(id);
    window.jupyterapp.commands.commandExecuted.connect(window.record);
}"""

pytestmark = pytest.mark.slow


def test_every_control_has_a_name_and_keeps_its_keys_from_jupyterlab(notebook):
    page = notebook.page
    notebook.evaluate("model = make()")
    for source in WIDGETS:
        widget = notebook.run_new(source).locator(".rlnb-widget")
        expect(widget.locator("button:visible").first).to_be_visible()
        page.evaluate(RECORD_COMMANDS)
        for control in widget.locator(CONTROLS).element_handles():
            assert control.evaluate("each => each.ariaLabel || each.matches('button') && each.textContent")
            control.focus()
            # In JupyterLab these hide the output, restart the kernel, and select the cell above.
            for key in ("o", "0", "0", "Backspace", "Backspace", "Backspace", "ArrowUp"):
                page.keyboard.press(key)
            assert control.evaluate("each => each === document.activeElement")
        notebook.evaluate("")
        assert page.evaluate("window.executed") == []
        notebook.evaluate("for run in rlnb.training.run.live_runs(): run.stop()")

    page.keyboard.press("ControlOrMeta+s")
    page.wait_for_function("window.executed.includes('docmanager:save')")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowUp")
    page.wait_for_function("window.executed.includes('notebook:move-cursor-up')")


def test_a_widget_says_that_clicks_wait_while_a_cell_runs(notebook, slow):
    wait = "while os.path.exists('slow'): time.sleep(0.05)"
    earlier = notebook.run_new("rlnb.play(CountingEnv)")
    button(earlier, "Step").click()
    expect(earlier.locator(".rlnb-facts")).to_contain_text("step 1 ")
    top = button(earlier, "Step").bounding_box()["y"] - earlier.bounding_box()["y"]
    within = notebook.run_new(f"rlnb.export_panel(make())\n{wait}")
    for output in (earlier, within):
        expect(output.get_by_text("A cell is running")).to_be_visible()
    assert button(earlier, "Step").bounding_box()["y"] - earlier.bounding_box()["y"] == top
    button(earlier, "Step").click()
    slow.unlink()
    expect(earlier.locator(".rlnb-facts")).to_contain_text("step 2 ")
    expect(notebook.page.get_by_text("A cell is running")).to_have_count(0)
