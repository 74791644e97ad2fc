"""The entry point of a spawned Python, which becomes either one worker or a fork server for several.

Forks of one small process share its imports. So they start sooner, take less memory, and on a shared core find more
of their code in its caches.
"""

import gc
import json
import os
import signal
import socket
import sys

import numpy as np

from rlnb.vec.remote.workers.serve import serve
from rlnb.vec.remote.workers.status_file import write_exit_status


def main() -> None:
    """The first argument lists the handles of each worker: three sockets, its status file and the shared memory."""
    groups = json.loads(sys.argv[1])
    *handles, status_file, memory = groups[0] if len(groups) == 1 else _fork_workers(groups)
    if sys.platform == "win32":
        import msvcrt

        status_file, memory = (msvcrt.open_osfhandle(handle, os.O_RDWR) for handle in (status_file, memory))
        # Duplicating is how Winsock shares a socket between processes. An inherited handle may not work as one.
        sockets = [socket.fromfd(handle, socket.AF_INET, socket.SOCK_STREAM) for handle in handles]
        for handle in handles:
            os.set_handle_inheritable(handle, False)
    else:
        sockets = [socket.socket(fileno=handle) for handle in handles]
    for connection in sockets:
        connection.set_inheritable(False)
    for descriptor in (status_file, memory):
        os.set_inheritable(descriptor, False)
    serve(sockets, status_file, memory)


def _fork_workers(groups: list[list[int]]) -> list[int]:
    """Returns in each worker, with its handles. The server stays to record their exit codes."""
    signal.signal(signal.SIGINT, lambda *_: None)
    gc.freeze()  # A garbage collection would write to every shared page, and so copy it.
    status_file_of = {}
    for group in groups:
        if (pid := os.fork()) == 0:
            os.setsid()
            np.random.seed()
            for handle in {handle for other in groups for handle in other} - set(group):
                os.close(handle)
            write_exit_status(group[3], os.getpid())
            return group
        status_file_of[pid] = group[3]
    for handle in (handle for group in groups for handle in group[:3]):
        os.close(handle)
    while status_file_of:
        pid, status = os.wait()
        write_exit_status(status_file_of.pop(pid), pid, os.waitstatus_to_exitcode(status))
    os._exit(0)
