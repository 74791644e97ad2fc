"""For copies of the lessons from rlnb 0.1, which import these from here."""

from rlnb.notebook.lessons import COLORS, charts, check

__all__ = ["COLORS", "charts", "check"]
