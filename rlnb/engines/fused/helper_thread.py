"""The second thread, which takes half of each large instruction while a wide network trains."""

import os
import threading
from functools import cache
from queue import SimpleQueue

import numpy as np
import torch

from rlnb.engines.fused.kernels.encoding import WIDTH
from rlnb.engines.fused.kernels.interpreter import PATIENCE, SLOT, compiled

# It looks for work this many times, for about a millisecond, before it sleeps. Waking can take as long as a product.
LOOKS = 2_000_000
# Where instructions are offered. It has a cache line to itself.
_slot = np.zeros(16, np.int64)
SLOT_ADDRESS = _slot.ctypes.data + 64


class _Helper:
    def __init__(self) -> None:
        self.is_awake, self.alarms = False, SimpleQueue[None]()
        self._slot, self._header = _slot, np.zeros(WIDTH, np.int64)
        self._header[[SLOT, PATIENCE]] = SLOT_ADDRESS, LOOKS
        threading.Thread(target=self._serve, name="rlnb-kernels", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self.alarms.get()
            compiled().run(self._header.ctypes.data)
            self.is_awake = False


@cache
def _helper_of(process: int) -> _Helper:
    """A forked process gets its own."""
    return _Helper()


def wake() -> None:
    """`torch.set_num_threads(1)` keeps everything in the calling thread."""
    if torch.get_num_threads() > 1 and not (helper := _helper_of(os.getpid())).is_awake:
        helper.is_awake = True
        helper.alarms.put(None)
