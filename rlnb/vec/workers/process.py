"""One worker process, as its parent sees it.

It is not started by `multiprocessing`, whose children run the user's script again, with all its imports.
It has a session of its own, so that an Interrupt, which signals the kernel's whole process group, passes it by.
"""

import os
import signal
import socket
import subprocess
import sys
import time
import traceback
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from rlnb.vec.workers.channel import Channel, one_way_pair
from rlnb.vec.workers.memory import nameless_file
from rlnb.vec.workers.serve import NO_ENV, NOTES_HEADER, serve

# How long envs get to close, and how long a worker gets that is still at an earlier request.
SECONDS_TO_CLOSE = 5.0
SECONDS_IF_BUSY = 1.0
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[6:]; "
    "__import__('rlnb.vec.workers.serve', fromlist=['main']).main(*map(int, sys.argv[1:6]))"
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_everyone: weakref.WeakSet["WorkerProcess"] = weakref.WeakSet()


class WorkerProcess:
    """
    Args:
        memory: The file for observations.
        threads: How many threads its BLAS may use, unless the user's environment says.
        inherited: Env functions. Given these, the worker is forked and not spawned.
    """

    def __init__(self, memory: IO[bytes], threads: int, inherited: Sequence[Any] = ()) -> None:
        self._process: Any = None
        self._swept = False
        # The number of the last request, until that is answered.
        self.busy = 0
        self._notes = nameless_file()
        self._notes.write(NO_ENV.to_bytes(NOTES_HEADER, sys.byteorder, signed=True))
        (asked, requests), (replies, answers), (watched, self._lifeline) = (one_way_pair() for _ in range(3))
        self.channel = Channel(requests, replies)
        _everyone.add(self)
        with asked, answers, watched:
            sockets, files = [asked, answers, watched], [self._notes.fileno(), memory.fileno()]
            self._process = _Forked(sockets, files, inherited) if inherited else _spawn(sockets, files, threads)
        self.pid: int = self._process.pid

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

    def hang_up(self) -> None:
        """Tell it to close its envs and exit."""
        if self._process is not None:
            self.channel.hang_up()

    def end(self) -> tuple[int | None, str]:
        """End it now, if it is still there. Returns the env that was at work, and faulthandler's dump."""
        for stop, patience in ((self.terminate, 0.5), (self.kill, 2.0)):
            stop()
            self.join(patience)
        notes = b""
        with suppress(ValueError):  # It has been ended before.
            self._notes.seek(0)
            notes = self._notes.read()
        self._release()
        index = int.from_bytes(notes[:NOTES_HEADER], sys.byteorder, signed=True) if notes else NO_ENV
        return None if index == NO_ENV else index, notes[NOTES_HEADER:].decode(errors="replace")

    def _release(self) -> None:
        for each in (self.channel.requests, self.channel.replies, self._lifeline, self._notes):
            each.close()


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


def _spawn(sockets: list[socket.socket], files: list[int], threads: int) -> Any:
    options: dict[str, Any]
    handles = [*(each.fileno() for each in sockets), *files]
    if sys.platform == "win32":
        import msvcrt

        handles[len(sockets) :] = map(msvcrt.get_osfhandle, files)
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        inherit = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        options = {"startupinfo": inherit, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        options = {"pass_fds": handles, "start_new_session": True}
    chosen = any(name in os.environ for name in _THREAD_VARIABLES)
    environment = os.environ | dict.fromkeys(() if chosen else _THREAD_VARIABLES, str(threads))
    command = [sys.executable, "-u", "-c", _BOOTSTRAP, *map(str, [*handles, *sys.path])]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **options)


class _Forked:
    """As much of `Popen` as is needed, for a copy of this process."""

    def __init__(self, sockets: list[socket.socket], files: list[int], functions: Sequence[Any]) -> None:
        self._code: int | None = None
        notes = os.dup(files[0])  # The child closes the parent's own.
        _flush()
        self.pid = os.fork()
        if self.pid:
            os.close(notes)
            return
        try:
            os.setsid()
            np.random.seed()  # Or every worker would draw the same numbers.
            serve(sockets, notes, files[1], functions)
        except BaseException:
            traceback.print_exc()
        finally:
            _flush()
            os._exit(0)

    def poll(self) -> int | None:
        if self._code is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:
                pid, status = self.pid, 0
            self._code = os.waitstatus_to_exitcode(status) if pid else None
        return self._code


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _disown() -> None:
    """A fork of the parent must not hold the lifelines open, nor end workers that are not its own."""
    for worker in list(_everyone):
        worker._process = None
        worker._release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
