"""The player as a PNG."""

import io
from typing import Any

import numpy as np
import PIL.Image

from rlnb.notebook.figures import LEGEND, as_png, escape_math, static_figure, style_axes
from rlnb.notebook.palette import TEXT_COLOR
from rlnb.vec.base import tile_images

_ROWS = 8


def draw_snapshot(setup: dict[str, Any], snapshot: dict[str, Any]) -> bytes:
    figure = static_figure(3.2, layout="constrained")
    screen, side = figure.subplots(1, 2, width_ratios=[4, 3])
    side.axis("off")
    figure.suptitle(escape_math(setup["title"]), x=0.01, ha="left", size=10.5, weight="bold", color=TEXT_COLOR)
    if not snapshot:
        screen.axis("off")
        return as_png(figure)
    tile = snapshot["tiles"][snapshot["env"]]
    text: dict[str, Any] = {"va": "top", "family": "monospace", "color": TEXT_COLOR, "clip_on": True}
    if "trace" in snapshot and setup["observations"]:
        names = setup["observations"][: len(setup["colors"])]
        trace = np.frombuffer(snapshot["trace"], "<f4").reshape(-1, len(names))
        for name, color, column in zip(names, setup["colors"], trace.T, strict=False):
            screen.plot(np.arange(1 - len(column), 1), column, ".-", color=color, label=escape_math(name), markersize=3)
        screen.legend(**LEGEND)
        style_axes(screen, "", "steps from now", "observation", ticks=5)
    else:
        screen.axis("off")
        if "picture" in tile:
            screen.imshow(tile_images([np.array(PIL.Image.open(io.BytesIO(t["picture"]))) for t in snapshot["tiles"]]))
        screen.text(0, 1, escape_math(tile.get("text", "")), size=9, transform=screen.transAxes, **text)

    lines = [f"step {snapshot['step']}, reward {snapshot['reward']}, return {tile['return']} {tile['ending']}"]
    if previous := tile.get("previous"):
        lines.append(f"last episode: {previous['ending']}, return {previous['return']}")
    if outputs := snapshot.get("policy"):
        lines += [
            "",
            f"Next action: {outputs['kind']}, value {outputs['value']}",
            *_table(setup["outputs"], outputs["numbers"]),
        ]
    lines += ["", "Observation", *_table(setup["observations"], snapshot["raw"])]
    side.text(0, 1, escape_math("\n".join(lines)), size=7.5, **text)
    return as_png(figure)


def _table(names: list[str], numbers: bytes) -> list[str]:
    rows = [
        f"  {name[:20]:20} {value:10.4g}" for name, value in zip(names, np.frombuffer(numbers, "<f4"), strict=False)
    ]
    return rows if len(rows) <= _ROWS else [*rows[: _ROWS - 1], f"  and {len(rows) - _ROWS + 1} more"]
