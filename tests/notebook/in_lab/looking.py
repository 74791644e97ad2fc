"""Reading what a widget has drawn."""

import base64
import io
import time

import numpy as np
import PIL.Image

BLUE = (0, 114, 178)


def decoded(data):
    return np.array(PIL.Image.open(io.BytesIO(base64.b64decode(data))).convert("RGBA")).astype(int)


def pixels(canvas):
    return decoded(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])


def where(picture, color, tolerance=6):
    """The rows and the columns of the solid pixels of this colour."""
    return np.nonzero((np.abs(picture[..., :3] - color) <= tolerance).all(axis=2) & (picture[..., 3] > 200))


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def saved_picture(cell):
    """The pixels and the text of a cell's one display, which must not be a widget."""
    (output,) = [
        output
        for output in cell.outputs
        if output.output_type in ("display_data", "execute_result") and "image/png" in output.data
    ]
    assert not [kind for each in cell.outputs for kind in each.get("data", {}) if "widget" in kind]
    return decoded(output.data["image/png"]), output.data["text/plain"]


def button(output, name):
    return output.get_by_role("button", name=name, exact=True)
