"""What the lessons share: the check under each exercise, their charts and sliders, and their data files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
from IPython.display import Image, display

from rlnb.commands.lab import find_course
from rlnb.notebook.figures import as_png
from rlnb.notebook.kernel import static_mode
from rlnb.notebook.palette import PALETTE

COLORS = PALETTE


def course_file(name: str) -> Path:
    """One of the course's data files, as installed, so that a lesson needs nothing beside it."""
    return find_course() / name


@contextmanager
def check() -> Iterator[None]:
    """Report on the asserts inside. A failure is printed and not raised, so that Run All continues."""
    try:
        yield
    except NotImplementedError:
        print("✗ Not yet. Fill in the cell above, run it, and then run this one again.")
    except AssertionError as failure:
        print(f"✗ Not yet. {failure}")
    except Exception as error:
        print(f"✗ Not yet. {type(error).__name__}: {error}")
    else:
        print("✓ Correct.")


def charts(*titles: str, x: str = "", y: str = "", height: float = 2.8, **options: Any) -> Any:
    """A row of matplotlib axes, one for each title. `options` go to `plt.subplots`."""
    figure, row = plt.subplots(1, len(titles), figsize=(7, height), layout="constrained", squeeze=False, **options)
    figure.set_facecolor("white")
    for axes, title in zip(row[0], titles, strict=True):
        axes.set_title(title, loc="left", size=9, weight="bold")
        axes.set_xlabel(x, size=9)
        axes.set_prop_cycle(color=COLORS)
        axes.tick_params(labelsize=8, length=0)
        axes.grid(color="#e4e4e4")
        axes.set_axisbelow(True)
        axes.spines[:].set_visible(False)
    row[0, 0].set_ylabel(y, size=9)
    return row[0] if len(titles) > 1 else row[0, 0]


def drag(draw: Callable[..., object], **sliders: tuple[float, float, float, float]) -> ipywidgets.Widget:
    """Sliders, each given as (start, lowest, highest, step), over the charts that `draw` makes from their values.

    The picture is an ordinary output, so a saved notebook keeps it. `close()` takes the sliders away.
    """
    controls = {
        name: (ipywidgets.IntSlider if isinstance(step, int) else ipywidgets.FloatSlider)(
            start, min=low, max=high, step=step, description=name, continuous_update=False
        )
        for name, (start, low, high, step) in sliders.items()
    }

    def picture() -> Image:
        draw(**{name: control.value for name, control in controls.items()})
        plt.close(figure := plt.gcf())
        return Image(as_png(figure), width=int(100 * figure.get_figwidth()))

    row = ipywidgets.HBox(list(controls.values()))
    if not static_mode():
        display(row)
    shown = display(picture(), display_id=True)
    for control in controls.values():
        control.observe(lambda _: shown.update(picture()), "value")
    return row
