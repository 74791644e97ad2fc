"""The player as a PNG."""

import io
from typing import Any

import numpy as np
import PIL.Image

from rlnb.notebook.figures import LEGEND, as_png, plain, still_figure, tidy
from rlnb.notebook.palette import INK
from rlnb.vec.base import tile_images

_ROWS = 8


def draw_scene(setup: dict[str, Any], scene: dict[str, Any]) -> bytes:
    figure = still_figure(3.2, layout="constrained")
    stage, side = figure.subplots(1, 2, width_ratios=[4, 3])
    side.axis("off")
    figure.suptitle(plain(setup["title"]), x=0.01, ha="left", size=10.5, weight="bold", color=INK)
    if not scene:
        stage.axis("off")
        return as_png(figure)
    tile, text = scene["tiles"][scene["env"]], {"va": "top", "family": "monospace", "color": INK, "clip_on": True}
    if "trace" in scene and setup["observations"]:
        names = setup["observations"][: len(setup["colors"])]
        trace = np.frombuffer(scene["trace"], "<f4").reshape(-1, len(names))
        for name, color, column in zip(names, setup["colors"], trace.T, strict=False):
            stage.plot(np.arange(1 - len(column), 1), column, ".-", color=color, label=plain(name), markersize=3)
        stage.legend(**LEGEND)
        tidy(stage, "", "steps from now", "observation", ticks=5)
    else:
        stage.axis("off")
        if "picture" in tile:
            stage.imshow(tile_images([np.array(PIL.Image.open(io.BytesIO(t["picture"]))) for t in scene["tiles"]]))
        stage.text(0, 1, plain(tile.get("text", "")), size=9, transform=stage.transAxes, **text)

    lines = [f"step {scene['step']}, reward {scene['reward']}, return {tile['return']} {tile['ending']}"]
    if thoughts := scene.get("thoughts"):
        lines += [
            "",
            f"Next action: {thoughts['kind']}, value {thoughts['value']}",
            *_table(setup["outputs"], thoughts["numbers"]),
        ]
    lines += ["", "Observation", *_table(setup["observations"], scene["raw"])]
    side.text(0, 1, plain("\n".join(lines)), size=7.5, **text)
    return as_png(figure)


def _table(names: list[str], numbers: bytes) -> list[str]:
    rows = [
        f"  {name[:20]:20} {value:10.4g}" for name, value in zip(names, np.frombuffer(numbers, "<f4"), strict=False)
    ]
    return rows if len(rows) <= _ROWS else [*rows[: _ROWS - 1], f"  and {len(rows) - _ROWS + 1} more"]
