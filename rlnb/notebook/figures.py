"""The look that all of rlnb's matplotlib figures share."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlnb.errors import UsageError
from rlnb.notebook.palette import FAINT, INK, WIDTH_PIXELS

LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 8, "labelcolor": INK, "handlelength": 1.2, "borderaxespad": 0}


def still_figure(height: float, **options: Any) -> Figure:
    """A figure for a widget's picture. pyplot is avoided: it is global, and not safe in a thread."""
    return Figure(figsize=(WIDTH_PIXELS / 100, height), facecolor="white", **options)


def as_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150, facecolor="white", metadata={"Software": None})
    return png.getvalue()


class ShownOnce(Figure):
    """A notebook shows a pyplot figure when its cell ends, and would show it again as the cell's value."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display
        from matplotlib import pyplot

        display(Image(as_png(self), width=round(100 * self.get_figwidth())))
        pyplot.close(self)


def users_figure(height: float, width: float = WIDTH_PIXELS / 100) -> Figure:
    """A figure that `pyplot.show` knows of."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), facecolor="white", layout="constrained", FigureClass=ShownOnce)


def users_axes(ax: Axes | None, height: float) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise UsageError(f"ax must be one matplotlib Axes, as plt.subplots() gives. It is {ax!r}.")
    return users_figure(height).add_subplot() if ax is None else ax


def plain(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def tidy(axes: Axes, title: str, x_label: str, y_label: str = "", ticks: int = 7, counts: bool = False) -> None:
    """`counts` writes the x axis as 20k and 1.5M."""
    axes.set_title(plain(title), loc="left", size=9, color=INK, weight="bold", pad=5)
    axes.set_xlabel(plain(x_label), size=8, color=INK, labelpad=1)
    axes.set_ylabel(plain(y_label), size=8, color=INK)
    axes.set_facecolor("white")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=MaxNLocator(ticks, steps=[1, 2, 5, 10]), major_formatter=lambda v, _: f"{v:.5g}")
    if counts:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(labelsize=8, length=0, labelcolor=INK)
    axes.grid(color=FAINT, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
