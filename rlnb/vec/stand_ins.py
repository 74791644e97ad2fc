"""What a buffer stores for an env that spent a step on its reset.

A buffer has a place for every env at every step. That env's place gets another env's transition of the same step,
as an episode of one step. Which env's is settled before the outcome is known, so no kind of outcome is favoured.
"""

from operator import itemgetter
from typing import Any

import numpy as np

from rlnb.spaces import Obs, map_arrays


class StandIns:
    def __init__(self, resetting: np.ndarray) -> None:
        self.idle, stepped = resetting.nonzero()[0], (~resetting).nonzero()[0]
        self.sources = np.arange(len(resetting))
        self.sources[self.idle] = stepped[stepped.searchsorted(self.idle) % len(stepped)]

    def rows(self, *batches: Any) -> list[Any]:
        """Each batch with the idle envs' rows replaced."""
        return [None if batch is None else map_arrays(itemgetter(self.sources), batch) for batch in batches]

    def truncations(self, new_obs: Obs, dones: np.ndarray, infos: Any) -> list[tuple[int, Obs]]:
        """The idle envs whose borrowed transitions end nothing, each with the observation that followed."""
        found = []
        for index, source in zip(self.idle.tolist(), self.sources[self.idle].tolist(), strict=True):
            if not dones[source]:
                found.append((index, map_arrays(itemgetter(source), new_obs)))
            elif infos[source]["TimeLimit.truncated"]:
                found.append((index, infos[source]["terminal_observation"]))
        return found
