"""The dashboard as a PNG, which a saved notebook keeps. pyplot is avoided: it is global, and not safe in a thread."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlnb.metrics.history import History
from rlnb.notebook.summary import Panel

WIDTH_PIXELS = 700
INK, FAINT = "#333333", "#e4e4e4"
# Heights in inches, at 100 of the page's pixels each.
HEADER, FIRST_ROW, OTHER_ROW, GAP, FOOTER = 0.85, 1.9, 1.0, 0.68, 0.45


def draw_run(status: dict[str, Any], rows: list[list[Panel]], history: History) -> bytes:
    heights = [FIRST_ROW] + [OTHER_ROW] * (len(rows) - 1)
    footer = FOOTER + 0.2 * any(len(panel.lines) > 1 for panel in rows[-1] if len(rows) > 1)
    height = HEADER + sum(heights) + GAP * (len(rows) - 1) + footer
    figure = Figure(figsize=(WIDTH_PIXELS / 100, height), dpi=150, facecolor="white")
    text: dict[str, Any] = {"va": "top", "color": INK, "parse_math": False}
    figure.text(0.01, 1 - 0.08 / height, status["title"], size=10.5, weight="bold", **text)
    figure.text(
        0.99, 1 - 0.1 / height, ", ".join(filter(None, [status["state"], status["engine"]])), size=9, ha="right", **text
    )
    figure.text(0.01, 1 - 0.32 / height, status["facts"], size=9, **text)

    top = height - HEADER
    for row, row_height in zip(rows, heights, strict=True):
        share = 1 / len(row)
        for index, panel in enumerate(row):
            axes = figure.add_axes(
                (index * share + 0.075, (top - row_height) / height, share - 0.095, row_height / height)
            )
            _draw_panel(axes, panel, history, status["total"], wide=len(row) == 1)
        if row is rows[0] and figure.axes[0].lines:
            figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, **_LEGEND)
        elif len(row[0].lines) > 1 and figure.axes[-len(row)].lines:
            handles = figure.axes[-len(row)].lines
            legend = figure.legend(handles=handles, loc="lower left", bbox_to_anchor=(0.05, 0), ncols=6, **_LEGEND)
            for label in legend.get_texts():
                label.set_parse_math(False)
        top -= row_height + GAP
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150, facecolor="white", metadata={"Software": None})
    return png.getvalue()


_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 8, "labelcolor": INK, "handlelength": 1.2, "borderaxespad": 0}


def _draw_panel(axes: Axes, panel: Panel, history: History, total: int, wide: bool) -> None:
    for line in panel.lines:
        if line.name in history:
            steps, values = history[line.name]
            style: dict[str, Any] = {"linewidth": 1.8 if wide else 1.2, "marker": "." if len(steps) == 1 else ""}
            if line.dots:
                style = {"linestyle": "", "marker": ".", "markersize": 3.5, "markeredgewidth": 0}
            column = np.reshape(values, (len(steps), -1))[:, line.column]
            axes.plot(steps, column, color=line.color, label=line.label, **style)
    if not axes.lines:
        axes.text(0.5, 0.5, "nothing to show yet", transform=axes.transAxes, ha="center", size=9, color="grey")
    axes.set_title(panel.title, loc="left", size=9, color=INK, weight="bold", pad=5, parse_math=False)
    axes.set_xlabel("steps", size=8, color=INK, labelpad=1)
    axes.set_xlim(0, total)
    axes.set_facecolor("white")
    axes.xaxis.set(
        major_locator=MaxNLocator(8 if wide else 3, steps=[1, 2, 5, 10]), major_formatter=EngFormatter(sep="")
    )
    axes.yaxis.set(
        major_locator=MaxNLocator(7 if wide else 3, steps=[1, 2, 5, 10]), major_formatter=lambda v, _: f"{v:.4g}"
    )
    axes.tick_params(labelsize=8, length=0, labelcolor=INK)
    axes.grid(color=FAINT, linewidth=0.7)
    axes.spines[:].set_visible(False)
