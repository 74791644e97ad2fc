"""The three ways to start workers. Each gives something with a `pid` and a `poll`, as `Popen` has.

None uses `multiprocessing`, whose children run the user's script again, with all its imports.
Each worker has a session of its own, so that an Interrupt, which signals the kernel's process group, passes it by.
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
from rlnb.vec.remote.workers.status_file import read_fate

# What a worker gets: its sockets for requests, replies and the lifeline, and the descriptor of its notes.
Ends = tuple[list[socket.socket], int]

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "__import__('rlnb.vec.remote.workers.entry_point', fromlist=['main']).main()"
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def spawn(each: Sequence[Ends], memory: int, threads: int) -> subprocess.Popen[bytes]:
    """A fresh Python: the worker itself, or for several their fork server. `threads` limits its BLAS."""
    to_handle: Any = int
    if sys.platform == "win32":
        from msvcrt import get_osfhandle as to_handle
    groups = [[*(one.fileno() for one in sockets), to_handle(notes), to_handle(memory)] for sockets, notes in each]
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


class Served:
    """A fork server's child. The server notes how it ends, and exits after the last one."""

    def __init__(self, server: subprocess.Popen[bytes], notes: int, living: set[int]) -> None:
        self._server, self._notes, self._living = server, notes, living
        self._code: int | None = None
        while not (pid := read_fate(notes)[0]) and server.poll() is None:
            time.sleep(0.002)
        self.pid = pid or read_fate(notes)[0] or server.pid

    def poll(self) -> int | None:
        if self._code is None:
            # In this order, since the server writes its last note before it exits.
            servers, own = self._server.poll(), read_fate(self._notes)[1]
            self._code = servers if own is None else own
            if self._code is not None:
                self._living.discard(self._notes)
                if not self._living:
                    self._server.kill()
                    self._server.wait()
        return self._code


class Forked:
    """A copy of this process."""

    def __init__(self, ends: Ends, memory: int, functions: Sequence[Any]) -> None:
        self._code: int | None = None
        notes = os.dup(ends[1])  # The child closes the parent's own.
        _flush()
        self.pid = os.fork()
        if self.pid:
            os.close(notes)
            return
        try:
            os.setsid()
            np.random.seed()  # Or every worker would draw the same numbers.
            serve(ends[0], notes, memory, functions)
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
