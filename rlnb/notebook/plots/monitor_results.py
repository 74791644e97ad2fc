"""SB3's `plot_results`: the episode returns in Monitor files."""

import os
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.metrics.monitor_files import X_AXES, load_results, trailing_mean, ts2xy
from rlnb.notebook.figures import LEGEND, escape_math, pyplot_figure, style_axes
from rlnb.notebook.palette import PALETTE


def plot_results(
    dirs: Sequence[str | os.PathLike[str]],
    num_timesteps: int | None,
    x_axis: str,
    task_name: str,
    figsize: tuple[float, float] = (8, 2),
) -> Any:
    """Draw each episode's return as a dot, and the mean of the last 100 as a line. Returns the figure.

    Args:
        dirs: Folders of Monitor files, one for each curve.
        num_timesteps: Leave out the episodes that ended later.
        x_axis: "timesteps", "episodes" or "walltime_hrs".
        task_name: The title.
    """
    limit = checks.optional(checks.whole)("num_timesteps", num_timesteps)
    checks.one_of("x_axis", x_axis, X_AXES)
    folders = [dirs] if isinstance(dirs, str | os.PathLike) else list(dirs)
    tables = [load_results(folder) for folder in folders]
    axes = pyplot_figure(figsize[1], figsize[0]).add_subplot()
    for table, color in zip(tables, cycle(PALETTE)):
        x, returns = ts2xy(table if limit is None else table[np.cumsum(table["l"]) <= limit], x_axis)
        axes.scatter(x, returns, s=5, color=color, alpha=0.4, linewidths=0)
        axes.plot(x, trailing_mean(returns), color=color, linewidth=1.6)
    if len(folders) > 1:
        axes.legend(axes.lines, [escape_math(os.fspath(folder)) for folder in folders], **LEGEND)
    style_axes(axes, str(task_name), x_axis, "episode return", ticks=5, counts=x_axis != "walltime_hrs")
    return axes.figure
