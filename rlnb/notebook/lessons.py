"""What the lessons share: the check under each exercise, the look of their charts, and their data files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from rlnb.commands.lab import find_course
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
