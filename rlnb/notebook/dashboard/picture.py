"""The dashboard as a PNG, which a saved notebook keeps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rlnb.metrics.history import History
from rlnb.notebook.dashboard.panels import Panel, changes
from rlnb.notebook.figures import LEGEND, as_png, static_figure, style_axes
from rlnb.notebook.palette import TEXT_COLOR

# Heights in inches. One inch is 100 pixels on the page.
HEADER, FIRST_ROW, OTHER_ROW, GAP, FOOTER = 0.85, 1.9, 1.0, 0.68, 0.45


def draw_run(status: dict[str, Any], rows: list[list[Panel]], history: History) -> bytes:
    heights = [FIRST_ROW] + [OTHER_ROW] * (len(rows) - 1)
    footer = FOOTER + 0.2 * any(len(panel.lines) > 1 for panel in rows[-1] if len(rows) > 1)
    header = HEADER + 0.2 * bool(status.get("advice"))
    height = header + sum(heights) + GAP * (len(rows) - 1) + footer
    figure = static_figure(height)
    text: dict[str, Any] = {"va": "top", "color": TEXT_COLOR, "parse_math": False}
    figure.text(0.01, 1 - 0.08 / height, status["title"], size=10.5, weight="bold", **text)
    figure.text(
        0.99, 1 - 0.1 / height, ", ".join(filter(None, [status["state"], status["engine"]])), size=9, ha="right", **text
    )
    figure.text(0.01, 1 - 0.32 / height, status["facts"], size=9, **text)
    figure.text(0.01, 1 - 0.52 / height, status.get("advice", ""), size=9, style="italic", **text)

    top = height - header
    for row, row_height in zip(rows, heights, strict=True):
        share = 1 / len(row)
        for index, panel in enumerate(row):
            axes = figure.add_axes((0, 0, share, row_height / height))
            _draw_panel(axes, panel, history, status["total"], wide=len(row) == 1)
            margin = max(0.075, _tick_label_width(axes) + 0.012)
            axes.set_position(
                (index * share + margin, (top - row_height) / height, share - margin - 0.02, row_height / height)
            )
        if row is rows[0] and figure.axes[0].lines:
            figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, **LEGEND)
        elif len(row[0].lines) > 1 and figure.axes[-len(row)].lines:
            handles = figure.axes[-len(row)].lines
            legend = figure.legend(handles=handles, loc="lower left", bbox_to_anchor=(0.05, 0), ncols=6, **LEGEND)
            for label in legend.get_texts():
                label.set_parse_math(False)
        top -= row_height + GAP
    _mark_changes(figure.axes[0], history)
    return as_png(figure)


def _tick_label_width(axes: Axes) -> float:
    """The widest label of the y axis, as a share of the figure. A constrained layout would take twice as long."""
    return max(label.get_window_extent().width for label in axes.get_yticklabels()) / axes.figure.bbox.width


def _mark_changes(axes: Axes, history: History) -> None:
    for step, _ in (recent := changes(history)):
        axes.axvline(step, color=TEXT_COLOR, linewidth=0.7, linestyle="--")
    for index, (step, text) in enumerate(change for change in recent if change[1]):
        on_left = step > 0.7 * axes.get_xlim()[1]
        place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "ha": "right" if on_left else "left"}
        axes.text(step, 0.04 + 0.09 * index, f" {text} ", size=7.5, color=TEXT_COLOR, **place)


def _draw_panel(axes: Axes, panel: Panel, history: History, total: int, wide: bool) -> None:
    for line in panel.lines:
        if line.name in history:
            steps, values = history[line.name]
            style: dict[str, Any] = {
                "linewidth": 1.8 if wide else 1.2,
                "marker": "." if len(steps) == 1 or line.marked else "",
            }
            if line.dots:
                style = {"linestyle": "", "marker": ".", "markersize": 3.5, "markeredgewidth": 0}
            column = np.reshape(values, (len(steps), -1))[:, line.column]
            axes.plot(steps, column, color=line.color, label=line.label, **style)
    if not axes.lines:
        axes.text(0.5, 0.5, "nothing to show yet", transform=axes.transAxes, ha="center", size=9, color=TEXT_COLOR)
    axes.set_xlim(0, total)
    style_axes(axes, panel.title, "steps", ticks=8 if wide else 3, counts=True)
