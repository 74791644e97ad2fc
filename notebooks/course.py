"""What the lessons share: the check under each exercise, and the look of their charts. Keep it beside them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt

# The colours of rlnb's own charts, which readers with colour blindness can tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")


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
