"""A Ray actor's work: passing requests to a worker process of its own, on whichever machine the actor is.

The envs are not in the actor itself, so that it outlives them to tell of a signal, or of the line that hung.
"""

import itertools
import math
import time
from contextlib import suppress

from rlnb.vec.remote.workers.process import Fate, WorkerProcess, close_all, start_all
from rlnb.vec.remote.workers.shared_memory import nameless_file


class Relay:
    def __init__(self) -> None:
        self._process, self._tickets = WorkerProcess(), itertools.count(1)
        self._fate: Fate | None = None
        with nameless_file() as unused:
            start_all([self._process], "spawn", unused.fileno(), 1, [()])

    def pass_on(self, request: bytes, timeout: float | None) -> bytes | Fate:
        """The fate is kept, since the caller may have been interrupted and never hear this answer."""
        process, ticket, deadline = self._process, next(self._tickets), time.monotonic() + (timeout or math.inf)
        if self._fate is not None:
            return self._fate
        with suppress(OSError):  # `hear` finds out what became of it.
            process.channel.send(ticket, request)
        try:
            while not process.hear(0.05):
                if time.monotonic() > deadline:
                    self._fate = Fate(None, *process.end())
                    return self._fate
        except EOFError:
            self._fate = process.death()
            return self._fate
        return process.channel.arrived.pop(ticket)

    def close(self) -> bool:
        """Whether the envs closed in time."""
        return not close_all([self._process])
