"""`rlnb.plot_normalizer`: the inspector's still form."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlnb.notebook.arguments import find_dimensions
from rlnb.notebook.figures import tidy, users_figure
from rlnb.notebook.inspector.probe import Probe
from rlnb.notebook.inspector.report import BINS, Findings, examine
from rlnb.notebook.palette import BLUE, GREEN, INK, ORANGE

_USUAL_ROWS = 6


def plot_normalizer(x: Any, *, dims: Sequence[int | str] | None = None, env: Any = None) -> Figure:
    """A row for each dimension and for the return: running mean and std, and raw and normalised histograms.

    Args:
        x: A model, or a vec env with a `VecNormalize`. Neither is changed.
        dims: The dimensions, by index or name. By default six, with flagged and clipped ones first.
        env: For a model whose env cannot be copied: an id, a function or an env to draw the histograms from.
    """
    with closing(Probe(x, env)) as probe:
        found = examine(probe)
    return draw_findings(found, None if dims is None else find_dimensions(dims, found.names[:-1]), users_figure)


def draw_findings(found: Findings, rows: list[int] | None, new_figure: Callable[[float], Figure]) -> Figure:
    last = len(found.names) - 1
    if rows is None:
        rows = sorted(sorted(range(last), key=lambda i: (not found.flags[i], -found.clipped[i]))[:_USUAL_ROWS])
    figure = new_figure(0.4 + 1.2 * (len(rows) + 1))
    figure.set_layout_engine("constrained")
    part = f", {len(rows)} of {last} dimensions" if len(rows) < last else ""
    figure.suptitle(f"Normaliser at {found.steps[-1]:,} steps{part}", x=0.01, ha="left", size=10.5, weight="bold")
    grid = figure.subplots(len(rows) + 1, 3, width_ratios=[2, 1, 1], squeeze=False)
    for (band, raw, normalised), row in zip(grid, [*rows, last], strict=True):
        mean, std = found.bands[:, 0, row], found.bands[:, 1, row]
        band.plot(found.steps, mean, color=BLUE, linewidth=1.4, marker="o" * (len(mean) == 1))
        band.fill_between(found.steps, mean - std, mean + std, color=BLUE, alpha=0.2, linewidth=4 * (len(mean) == 1))
        flag = f" ({found.flags[row]})" if found.flags[row] else ""
        title = f"{found.names[row]}{flag}: {found.means[row]:.4g} ± {found.stds[row]:.4g}"
        tidy(band, title, "steps", "mean ± std", ticks=4, counts=True)
        what = " reward" * (row == last)
        for axes, histograms, color in ((raw, found.raw, ORANGE), (normalised, found.normalised, GREEN)):
            low, high = histograms.limits[row]
            axes.stairs(histograms.shares[row], np.linspace(low, high, BINS + 1), fill=True, color=color)
            if not found.samples:
                axes.text(0.5, 0.5, "no samples", transform=axes.transAxes, ha="center", size=8, color=INK)
        tidy(raw, "", f"raw{what}", "share", ticks=3)
        tidy(normalised, f"{found.clipped[row]:.1%} clipped" * bool(found.samples), f"normalised{what}", ticks=3)
    return figure
