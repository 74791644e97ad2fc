"""The parent's handle on a worker process, and starting and closing several."""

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
from rlnb.vec.remote.workers.shared_memory import anonymous_file
from rlnb.vec.remote.workers.status_file import NO_ENV, STATUS

# How long an idle worker gets to close its envs, and how long one gets that is still busy with a request.
SECONDS_TO_CLOSE = 5.0
SECONDS_IF_BUSY = 1.0
_all_workers: weakref.WeakSet["WorkerProcess"] = weakref.WeakSet()


class WorkerExit(NamedTuple):
    """How a worker exited. `exit_code` is None if it was terminated because it hung."""

    exit_code: int | None
    active_env: int | None
    dump: str


class WorkerProcess:
    """The sockets and status file of one worker. `start_all` starts its process."""

    def __init__(self) -> None:
        self._process: Any = None
        self._group_killed = False
        # The number of the last request, until that is answered.
        self.busy = 0
        self._status_file = anonymous_file()
        self._status_file.write(STATUS.pack(NO_ENV, 0, 0, 0))
        (asked, requests), (replies, answers), (watched, self._parent_watch) = (one_way_pair() for _ in range(3))
        self.channel = Channel(requests, replies)
        self._handles: launch.WorkerHandles = [asked, answers, watched], self._status_file.fileno()
        _all_workers.add(self)

    def _started(self, process: Any) -> None:
        self._process = process
        for connection in self._handles[0]:
            connection.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exitcode(self) -> int | None:
        if self._process is None:
            return 0
        code = self._process.poll()
        if code is not None and not self._group_killed:
            # Kill any programs that the env started, immediately, before the system can reuse the pid.
            self._group_killed = True
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
        return code

    def is_alive(self) -> bool:
        return self.exitcode is None

    def terminate(self) -> None:
        """Send SIGTERM, on which the worker writes its stack to the status file."""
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

    def receive(self, timeout: float) -> bool:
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

    def collect_exit(self) -> WorkerExit:
        """Clean up and report how the worker exited, after `receive` has raised EOFError."""
        self.join(1.0)
        index, dump = self.end()
        return WorkerExit(self.exitcode or 0, index, dump)

    def hang_up(self) -> None:
        """Tell it to close its envs and exit."""
        if self._process is not None:
            self.channel.hang_up()

    def end(self) -> tuple[int | None, str]:
        """Terminate the worker if it is alive. Returns the index of the active env, and faulthandler's dump."""
        for stop, patience in ((self.terminate, 0.5), (self.kill, 2.0)):
            stop()
            self.join(patience)
        status = STATUS.pack(NO_ENV, 0, 0, 0)
        with suppress(ValueError):  # An earlier call has closed the file.
            self._status_file.seek(0)
            status = self._status_file.read()
        self._release()
        index = STATUS.unpack_from(status)[0]
        return None if index == NO_ENV else index, status[STATUS.size :].decode(errors="replace")

    def _release(self) -> None:
        for connection in (self.channel.requests, self.channel.replies, self._parent_watch, *self._handles[0]):
            connection.close()
        self._status_file.close()


def start_all(workers: Sequence[WorkerProcess], method: str, memory: int, threads: int, inherited: Any) -> None:
    """`inherited` has each worker's env functions, for "fork"."""
    if method == "forkserver" and len(workers) > 1:
        server = launch.spawn([worker._handles for worker in workers], memory, threads)
        living = {worker._handles[1] for worker in workers}
        try:
            for worker in workers:
                worker._started(launch.ForkServerChild(server, worker._handles[1], living))
        except BaseException:
            server.kill()
            server.wait()
            raise
        return
    for worker, functions in zip(workers, inherited, strict=True):
        if method == "fork":
            # Duplicates, since the child closes all the sockets that it finds in `_all_workers`.
            sockets = [connection.dup() for connection in worker._handles[0]]
            worker._started(launch.ForkedChild((sockets, worker._handles[1]), memory, functions))
            for connection in sockets:
                connection.close()
        else:
            worker._started(launch.spawn([worker._handles], memory, threads))


def close_all(workers: Sequence[WorkerProcess]) -> list[int]:
    """Let workers close their envs, and kill those that take too long. Returns the indices of the latter."""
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


def _release_after_fork() -> None:
    """A fork of the parent must not hold the parent-watch sockets open, or kill workers that are not its own."""
    for worker in list(_all_workers):
        worker._process = None
        worker._release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_after_fork)
