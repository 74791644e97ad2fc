"""Creating and styling rlnb's matplotlib figures."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlnb.errors import UsageError
from rlnb.notebook.palette import GRID_COLOR, TEXT_COLOR, WIDTH_PIXELS

LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": 8,
    "labelcolor": TEXT_COLOR,
    "handlelength": 1.2,
    "borderaxespad": 0,
}


def static_figure(height: float, **options: Any) -> Figure:
    """A figure for the picture that replaces a widget. It avoids pyplot, whose global state is not thread-safe."""
    return Figure(figsize=(WIDTH_PIXELS / 100, height), **options)


def as_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150, transparent=True, metadata={"Software": None})
    return png.getvalue()


class ShownOnce(Figure):
    """Closes itself once displayed. Otherwise a notebook shows it twice: as the cell's value and when the cell ends."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display
        from matplotlib import pyplot

        display(Image(as_png(self), width=round(100 * self.get_figwidth())))
        pyplot.close(self)


def pyplot_figure(height: float, width: float = WIDTH_PIXELS / 100) -> Figure:
    """A figure to return to the user. It is registered with pyplot, so `pyplot.show()` displays it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), facecolor="white", layout="constrained", FigureClass=ShownOnce)


def axes_or_new(ax: Axes | None, height: float) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise UsageError(f"ax must be one matplotlib Axes, as plt.subplots() gives. It is {ax!r}.")
    return pyplot_figure(height).add_subplot() if ax is None else ax


def escape_math(text: str) -> str:
    """Escape dollar signs, which matplotlib would parse as mathtext."""
    return text.replace("$", r"\$")


def style_axes(axes: Axes, title: str, x_label: str, y_label: str = "", ticks: int = 7, counts: bool = False) -> None:
    """Apply the shared style. `counts` formats the x axis as 20k and 1.5M."""
    axes.set_title(escape_math(title), loc="left", size=9, color=TEXT_COLOR, weight="bold", pad=5)
    axes.set_xlabel(escape_math(x_label), size=8, color=TEXT_COLOR, labelpad=1)
    axes.set_ylabel(escape_math(y_label), size=8, color=TEXT_COLOR)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=MaxNLocator(ticks, steps=[1, 2, 5, 10]), major_formatter=lambda v, _: f"{v:,.10g}")
    if counts:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(labelsize=8, length=0, labelcolor=TEXT_COLOR)
    axes.grid(color=GRID_COLOR, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
