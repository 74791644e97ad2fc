"""`rlnb.plot_normalizer`: the inspector's charts as a matplotlib figure."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlnb.notebook.arguments import find_dimensions
from rlnb.notebook.figures import pyplot_figure, style_axes
from rlnb.notebook.inspector.probe import NormalizerProbe
from rlnb.notebook.inspector.report import BINS, NormalizerReport, build_report
from rlnb.notebook.palette import BLUE, GREEN, ORANGE, TEXT_COLOR

_DEFAULT_ROWS = 6


def plot_normalizer(x: Any, *, dims: Sequence[int | str] | None = None, env: Any = None) -> Figure:
    """Plot the running mean and std, and raw and normalised histograms, of each dimension and of the return.

    Args:
        x: A model, or a vec env with a `VecNormalize`. Neither is changed.
        dims: The dimensions, by index or name. By default six, with flagged and clipped ones first.
        env: For a model whose env cannot be copied: an id, a function or an env to draw the histograms from.
    """
    with closing(NormalizerProbe(x, env)) as probe:
        report = build_report(probe)
    return draw_report(report, None if dims is None else find_dimensions(dims, report.names[:-1]), pyplot_figure)


def draw_report(report: NormalizerReport, rows: list[int] | None, new_figure: Callable[[float], Figure]) -> Figure:
    last = len(report.names) - 1
    if rows is None:
        rows = sorted(sorted(range(last), key=lambda i: (not report.flags[i], -report.clipped[i]))[:_DEFAULT_ROWS])
    figure = new_figure(0.4 + 1.2 * (len(rows) + 1))
    figure.set_layout_engine("constrained")
    part = f", {len(rows)} of {last} dimensions" if len(rows) < last else ""
    heading = f"Normaliser at {report.steps[-1]:,} steps{part}"
    figure.suptitle(heading, x=0.01, ha="left", size=10.5, weight="bold", color=TEXT_COLOR)
    grid = figure.subplots(len(rows) + 1, 3, width_ratios=[2, 1, 1], squeeze=False)
    for (band, raw, normalised), row in zip(grid, [*rows, last], strict=True):
        mean, std = report.bands[:, 0, row], report.bands[:, 1, row]
        band.plot(report.steps, mean, color=BLUE, linewidth=1.4, marker="o" * (len(mean) == 1))
        band.fill_between(report.steps, mean - std, mean + std, color=BLUE, alpha=0.2, linewidth=4 * (len(mean) == 1))
        flag = f" ({report.flags[row]})" if report.flags[row] else ""
        title = f"{report.names[row]}{flag}: {report.means[row]:.4g} ± {report.stds[row]:.4g}"
        style_axes(band, title, "steps", "mean ± std", ticks=4, counts=True)
        what = " reward" * (row == last)
        for axes, histograms, color in ((raw, report.raw, ORANGE), (normalised, report.normalised, GREEN)):
            low, high = histograms.limits[row]
            axes.stairs(histograms.shares[row], np.linspace(low, high, BINS + 1), fill=True, color=color)
            if not report.samples:
                axes.text(0.5, 0.5, "no samples", transform=axes.transAxes, ha="center", size=8, color=TEXT_COLOR)
        style_axes(raw, "", f"raw{what}", "share", ticks=3)
        style_axes(
            normalised, f"{report.clipped[row]:.1%} clipped" * bool(report.samples), f"normalised{what}", ticks=3
        )
    return figure
