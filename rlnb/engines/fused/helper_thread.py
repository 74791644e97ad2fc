"""The second thread, which runs one part of each fork while a network trains."""

import ctypes
import os
import sys
import threading
from functools import cache
from queue import SimpleQueue

import numpy as np
import torch

from rlnb.engines.fused.kernels.encoding import WIDTH
from rlnb.engines.fused.kernels.interpreter import PATIENCE, SLOT, YIELD, compiled

# It looks for work this many times, for about ten milliseconds, before it sleeps. That spans a compiled env's rollout,
# since in a virtual machine a core that has slept can be slow for a whole update.
LOOKS = 20_000
# Where instructions are offered. It has a cache line to itself.
_slot = np.zeros(16, np.int64)
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield


def fill_header(header: np.ndarray) -> None:
    header[[SLOT, YIELD]] = _slot.ctypes.data + 64, ctypes.cast(_yield, ctypes.c_void_p).value


class _Helper:
    def __init__(self) -> None:
        self.is_awake, self.alarms = False, SimpleQueue[None]()
        self._slot, self._header = _slot, np.zeros(WIDTH, np.int64)
        fill_header(self._header)
        self._header[PATIENCE] = LOOKS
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
