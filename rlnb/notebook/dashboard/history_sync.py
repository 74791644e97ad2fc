"""Sending `model.history` to the browser as a `base` that is rarely resent, plus a short `tail` of newer points.

Both are widget state rather than messages. A view that appears late, or after a page reload, cannot ask a busy kernel
for the messages that it missed.
"""

from typing import Any

import numpy as np

from rlnb.metrics.history import History

MAX_TAIL_POINTS = 200


class HistorySync:
    def __init__(self, history: History) -> None:
        self._history = history
        self._marks: dict[str, Any] = {}
        self._base_lengths: dict[str, int] = {}

    def changes(self, widths: dict[str, int]) -> dict[str, Any]:
        """The traits to update. `widths` maps the name of each series to the number of its columns to send."""
        tails = {name: self._history._since(name, self._marks.get(name)) for name in widths}
        # The last point of the base may have been provisional. If more points are gone, the history was downsampled and
        # the base must be resent.
        if widths.keys() == self._marks.keys() and all(
            len(steps) <= MAX_TAIL_POINTS and kept >= self._base_lengths[name] - 1
            for name, (steps, _, _, kept) in tails.items()
        ):
            return {"tail": {name: _packed(s, v, widths[name], kept) for name, (s, v, _, kept) in tails.items()}}
        whole = {name: self._history._since(name, None) for name in widths}
        self._marks = {name: mark for name, (_, _, mark, _) in whole.items()}
        self._base_lengths = {name: len(steps) for name, (steps, _, _, _) in whole.items()}
        return {"base": {name: _packed(s, v, widths[name], 0) for name, (s, v, _, _) in whole.items()}, "tail": {}}


def _packed(steps: list[int], values: list[Any], width: int, start: int) -> dict[str, Any]:
    is_vector = bool(values) and np.ndim(values[0]) > 0
    table = np.array([value[:width] for value in values] if is_vector else values, "<f4")
    return {"start": start, "width": width, "steps": np.array(steps, "<f8").tobytes(), "values": table.tobytes()}
