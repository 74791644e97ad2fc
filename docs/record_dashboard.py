"""Record the README's example as it trains in a real JupyterLab, at its real speed: python docs/record_dashboard.py

It needs the dev extra and Chromium, and writes dashboard.gif beside itself.
"""

import base64
import io
import re
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import PIL.Image

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from lab import Notebook, jupyterlab  # noqa: E402

WIDTH, HEIGHT = 1000, 900
# Left, top, right and bottom within the cell: the code, the return and the first row of small charts.
CROP = (72, 0, 785, 575)
SECONDS_BETWEEN_FRAMES = 0.12
LAST_FRAME_SECONDS = 2.5
# Imports and the engine's compiling happen once, and are left out of the recording.
WARM_UP = "import rlnb, rlnb.notebook.dashboard.dashboard; rlnb.train(rlnb.preset('CartPole-v1'), 4096)"


def example() -> str:
    """The README's first example, as far as its training, without comments."""
    code = re.findall(r"```python\n(.*?rlnb\.train\(.*?)\n", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
    return re.sub(r"  # .*", "", code)


def record_frames(notebook: Notebook) -> list[tuple[float, PIL.Image.Image]]:
    """The cell and its output, with the time of each frame, until the dashboard is replaced by its picture."""
    page, frames = notebook.page, []
    browser = page.context.new_cdp_session(page)

    def keep(frame: dict) -> None:
        frames.append((frame["metadata"]["timestamp"], frame["data"]))
        page.wait_for_timeout(1000 * SECONDS_BETWEEN_FRAMES / 2)  # The next frame is sent after this ack.
        browser.send("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})

    browser.on("Page.screencastFrame", keep)
    output = notebook.run(0)
    output.locator(".rlnb-panel canvas").first.wait_for()
    browser.send("Page.startScreencast", {"format": "png"})
    box = page.locator(".jp-Notebook .jp-Cell").first.bounding_box()
    page.wait_for_function("!document.querySelector('.rlnb-panel')", polling=20)
    ended = page.evaluate("Date.now() / 1000") - 0.15
    browser.remove_listener("Page.screencastFrame", keep)
    page.wait_for_timeout(500)

    crop = tuple(box[axis] + edge for axis, edge in zip("xyxy", CROP, strict=True))
    kept = []
    for moment, data in sorted(frames):
        if moment < ended and (not kept or moment - kept[-1][0] >= SECONDS_BETWEEN_FRAMES):
            kept.append((moment, PIL.Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB").crop(crop)))
    return kept


def write_gif(frames: list[tuple[float, PIL.Image.Image]], path: Path) -> None:
    """With one palette for all frames, each needs to hold only what changed."""
    moments, pictures = zip(*frames, strict=True)
    palette = pictures[-1].quantize(96, PIL.Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for picture in pictures)
    seconds = [*(later - earlier for earlier, later in pairwise(moments)), LAST_FRAME_SECONDS]
    first.save(path, save_all=True, append_images=rest, duration=[round(1000 * each, -1) for each in seconds], loop=0)
    print(f"{path.name}: {len(frames)} frames, {moments[-1] - moments[0]:.1f} s, {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as open_notebook:
        notebook = open_notebook(example())
        notebook.page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
        notebook.command("application:toggle-left-area")
        notebook.page.add_style_tag(content=".jp-cell-toolbar, .jp-Collapser, .jp-InputPrompt { opacity: 0; }")
        notebook.evaluate(WARM_UP)
        recording = record_frames(notebook)
        notebook.close()
    write_gif(recording, ROOT / "docs" / "dashboard.gif")
