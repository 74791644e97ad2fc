"""The Ray actor behind `RayVecEnv`, which forwards requests to a worker process on its own machine.

The envs run outside the actor so that it survives them, and can report a fatal signal or the line that hung.
"""

import itertools
import math
import time
from contextlib import suppress

from rlnb.vec.remote.workers.process import WorkerExit, WorkerProcess, close_all, start_all
from rlnb.vec.remote.workers.shared_memory import anonymous_file


class WorkerActor:
    def __init__(self) -> None:
        self._process, self._tickets = WorkerProcess(), itertools.count(1)
        self._exit: WorkerExit | None = None
        with anonymous_file() as unused:
            start_all([self._process], "spawn", unused.fileno(), 1, [()])

    def forward(self, request: bytes, timeout: float | None) -> bytes | WorkerExit:
        """Returns the reply, or how the worker exited. That is remembered, as an interrupted caller misses it."""
        process, ticket, deadline = self._process, next(self._tickets), time.monotonic() + (timeout or math.inf)
        if self._exit is not None:
            return self._exit
        with suppress(OSError):  # `receive` detects a dead worker.
            process.channel.send(ticket, request)
        try:
            while not process.receive(0.05):
                if time.monotonic() > deadline:
                    self._exit = WorkerExit(None, *process.end())
                    return self._exit
        except EOFError:
            self._exit = process.collect_exit()
            return self._exit
        return process.channel.arrived.pop(ticket)

    def close(self) -> bool:
        """Whether the envs closed in time."""
        return not close_all([self._process])
