"""One worker process, as its parent sees it."""

import os
import signal
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rlnb.vec.remote.workers import launch
from rlnb.vec.remote.workers.channel import Channel, one_way_pair
from rlnb.vec.remote.workers.shared_memory import nameless_file
from rlnb.vec.remote.workers.status_file import NO_ENV, NOTES

# How long envs get to close, and how long a worker gets that is still at an earlier request.
SECONDS_TO_CLOSE = 5.0
SECONDS_IF_BUSY = 1.0
_everyone: weakref.WeakSet["WorkerProcess"] = weakref.WeakSet()


class Fate(NamedTuple):
    """`exit_code` is None for a worker that was ended as hung."""

    exit_code: int | None
    index_at_work: int | None
    dump: str


class WorkerProcess:
    """It has no process until `start_all` gives it one."""

    def __init__(self) -> None:
        self._process: Any = None
        self._swept = False
        # The number of the last request, until that is answered.
        self.busy = 0
        self._notes = nameless_file()
        self._notes.write(NOTES.pack(NO_ENV, 0, 0, 0))
        (asked, requests), (replies, answers), (watched, self._lifeline) = (one_way_pair() for _ in range(3))
        self.channel = Channel(requests, replies)
        self._ends: launch.Ends = [asked, answers, watched], self._notes.fileno()
        _everyone.add(self)

    def _started(self, process: Any) -> None:
        self._process = process
        for connection in self._ends[0]:
            connection.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exitcode(self) -> int | None:
        if self._process is None:
            return 0
        code = self._process.poll()
        if code is not None and not self._swept:
            # Whatever the env started goes with it. At once, before the id can be another process's.
            self._swept = True
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
        return code

    def is_alive(self) -> bool:
        return self.exitcode is None

    def terminate(self) -> None:
        """On the way out it notes the line that it was on."""
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(getattr(signal, "SIGKILL", signal.SIGTERM))

    def _signal(self, number: int) -> None:
        if self.is_alive():
            with suppress(OSError):
                os.kill(self.pid, number)

    def join(self, timeout: float) -> None:
        deadline, pause = time.monotonic() + timeout, 0.0005
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(pause := min(2 * pause, 0.01))

    def hear(self, timeout: float) -> bool:
        """Move one message to `channel.arrived`. False if none came in time; EOFError if none ever will."""
        channel = self.channel
        try:
            if channel.receive(timeout if channel.flush(timeout) else 0.0):
                return True
            # A program that the env has forked keeps the socket open, so there may be no EOF.
            if self.is_alive():
                return False
            if channel.receive(0.0):
                return True
        except (OSError, ValueError):
            pass
        raise EOFError

    def death(self) -> Fate:
        """How it came to an end, once `hear` has found that it has."""
        self.join(1.0)
        index, dump = self.end()
        return Fate(self.exitcode or 0, index, dump)

    def hang_up(self) -> None:
        """Tell it to close its envs and exit."""
        if self._process is not None:
            self.channel.hang_up()

    def end(self) -> tuple[int | None, str]:
        """End it now, if it is still there. Returns the env that was at work, and faulthandler's dump."""
        for stop, patience in ((self.terminate, 0.5), (self.kill, 2.0)):
            stop()
            self.join(patience)
        notes = NOTES.pack(NO_ENV, 0, 0, 0)
        with suppress(ValueError):  # It has been ended before.
            self._notes.seek(0)
            notes = self._notes.read()
        self._release()
        index = NOTES.unpack_from(notes)[0]
        return None if index == NO_ENV else index, notes[NOTES.size :].decode(errors="replace")

    def _release(self) -> None:
        for connection in (self.channel.requests, self.channel.replies, self._lifeline, *self._ends[0]):
            connection.close()
        self._notes.close()


def start_all(workers: Sequence[WorkerProcess], method: str, memory: int, threads: int, inherited: Any) -> None:
    """`inherited` has each worker's env functions, for "fork"."""
    if method == "forkserver" and len(workers) > 1:
        server = launch.spawn([worker._ends for worker in workers], memory, threads)
        living = {worker._ends[1] for worker in workers}
        try:
            for worker in workers:
                worker._started(launch.Served(server, worker._ends[1], living))
        except BaseException:
            server.kill()
            server.wait()
            raise
        return
    for worker, functions in zip(workers, inherited, strict=True):
        if method == "fork":
            # Duplicates, since the child closes all the sockets that it finds in `_everyone`.
            sockets = [connection.dup() for connection in worker._ends[0]]
            worker._started(launch.Forked((sockets, worker._ends[1]), memory, functions))
            for connection in sockets:
                connection.close()
        else:
            worker._started(launch.spawn([worker._ends], memory, threads))


def close_all(workers: Sequence[WorkerProcess]) -> list[int]:
    """Let workers close their envs, and end those that do not in time. Returns the places of these in the list."""
    started = time.monotonic()
    try:
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.join(started + (SECONDS_IF_BUSY if worker.busy else SECONDS_TO_CLOSE) - time.monotonic())
        return [place for place, worker in enumerate(workers) if worker.is_alive()]
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.end()


def _disown() -> None:
    """A fork of the parent must not hold the lifelines open, nor end workers that are not its own."""
    for worker in list(_everyone):
        worker._process = None
        worker._release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
