"""The three ways to start workers. Each gives something with a `pid` and a `poll`, as `Popen` has.

None uses `multiprocessing`, whose children run the user's script again, with all its imports.
Each worker has its own session, so Jupyter's Interrupt, which signals the kernel's process group, does not reach it.
"""

import json
import os
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rlnb.vec.remote.workers.serve import serve
from rlnb.vec.remote.workers.status_file import read_exit_status

# What a worker gets: its request, reply and parent-watch sockets, and the descriptor of its status file.
WorkerHandles = tuple[list[socket.socket], int]

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "__import__('rlnb.vec.remote.workers.entry_point', fromlist=['main']).main()"
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def spawn(each: Sequence[WorkerHandles], memory: int, threads: int) -> subprocess.Popen[bytes]:
    """Start a new Python as one worker, or as the fork server of several. `threads` limits its BLAS threads."""
    to_handle: Any = int
    if sys.platform == "win32":
        from msvcrt import get_osfhandle as to_handle
    groups = [
        [*(one.fileno() for one in sockets), to_handle(status_file), to_handle(memory)] for sockets, status_file in each
    ]
    handles = sorted({handle for group in groups for handle in group})
    options: dict[str, Any] = {"pass_fds": handles, "start_new_session": True}
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        inherit = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        options = {"startupinfo": inherit, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    chosen = any(name in os.environ for name in _THREAD_VARIABLES)
    environment = os.environ | dict.fromkeys(() if chosen else _THREAD_VARIABLES, str(threads))
    command = [sys.executable, "-u", "-c", _BOOTSTRAP, json.dumps(groups), *map(str, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **options)


class ForkServerChild:
    """A fork server's child. The server records its exit code, and exits after its last child."""

    def __init__(self, server: subprocess.Popen[bytes], status_file: int, living: set[int]) -> None:
        self._server, self._status_file, self._living = server, status_file, living
        self._code: int | None = None
        while not (pid := read_exit_status(status_file)[0]) and server.poll() is None:
            time.sleep(0.002)
        self.pid = pid or read_exit_status(status_file)[0] or server.pid

    def poll(self) -> int | None:
        if self._code is None:
            # The order matters: the server writes its last exit code before it exits.
            servers, own = self._server.poll(), read_exit_status(self._status_file)[1]
            self._code = servers if own is None else own
            if self._code is not None:
                self._living.discard(self._status_file)
                if not self._living:
                    self._server.kill()
                    self._server.wait()
        return self._code


class ForkedChild:
    """A worker forked from this process."""

    def __init__(self, ends: WorkerHandles, memory: int, functions: Sequence[Any]) -> None:
        self._code: int | None = None
        status_file = os.dup(ends[1])  # The child closes the parent's own.
        _flush()
        self.pid = os.fork()
        if self.pid:
            os.close(status_file)
            return
        try:
            os.setsid()
            np.random.seed()  # Otherwise every worker would draw the same numbers.
            serve(ends[0], status_file, memory, functions)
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
