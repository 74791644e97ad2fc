"""Each worker's status file, which its parent can read even after a crash: four integers, then faulthandler's dump."""

import os
import struct

# The index of the env being called. A fork server adds the worker's pid, whether it has exited, and its exit code.
STATUS = struct.Struct("qqqq")
NO_ENV = -1


def write_exit_status(status_file: int, pid: int, exit_code: int | None = None) -> None:
    os.pwrite(status_file, struct.pack("qqq", pid, exit_code is not None, exit_code or 0), struct.calcsize("q"))


def read_exit_status(status_file: int) -> tuple[int, int | None]:
    """The pid, or 0 until there is one, and the exit code."""
    _, pid, ended, exit_code = STATUS.unpack(os.pread(status_file, STATUS.size, 0))
    return pid, exit_code if ended else None
