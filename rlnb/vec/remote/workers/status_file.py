"""A file for each worker, in which its parent can read what became of it: four numbers, then faulthandler's dump."""

import os
import struct

# The index of the env at work; and from a fork server the worker's pid, whether it has ended, and its exit code.
NOTES = struct.Struct("qqqq")
NO_ENV = -1


def write_fate(notes: int, pid: int, exit_code: int | None = None) -> None:
    os.pwrite(notes, struct.pack("qqq", pid, exit_code is not None, exit_code or 0), struct.calcsize("q"))


def read_fate(notes: int) -> tuple[int, int | None]:
    """The pid, or 0 until there is one, and the exit code."""
    _, pid, ended, exit_code = NOTES.unpack(os.pread(notes, NOTES.size, 0))
    return pid, exit_code if ended else None
