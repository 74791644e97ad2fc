"""A history as widget state: a `base` that is seldom sent, and a short `tail` of what has come since.

State, rather than a stream of messages, because no reply reaches a busy kernel: a view that appears late
or after a page reload cannot ask for what it missed.
"""

from typing import Any

import numpy as np

from rlnb.metrics.history import History

LONGEST_TAIL = 200


class Feed:
    def __init__(self, history: History) -> None:
        self._history = history
        self._marks: dict[str, Any] = {}
        self._base_lengths: dict[str, int] = {}

    def changes(self, widths: dict[str, int]) -> dict[str, Any]:
        """The traits to set for these series, of which the first `widths[name]` columns are wanted."""
        tails = {name: self._history._since(name, self._marks.get(name)) for name in widths}
        # The base's last point may have been a provisional one. If more than that is gone, the series was thinned.
        if widths.keys() == self._marks.keys() and all(
            len(steps) <= LONGEST_TAIL and kept >= self._base_lengths[name] - 1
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
