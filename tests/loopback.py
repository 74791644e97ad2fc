"""Runs a command in a network namespace that has nothing but loopback: `python tests/loopback.py COMMAND`.

Ray listens on ports and probes outside addresses as it starts, so tests and benchmarks start it only in there.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP = 0x8914, 0x1


def only_loopback():
    return sys.platform == "linux" and [name for _, name in socket.if_nameindex()] == ["lo"]


def isolated(*command):
    """The command line that runs `command` in a new namespace. An OSError says why there can be none."""
    if sys.platform != "linux" or shutil.which("unshare") is None:
        raise OSError("a network namespace needs Linux and its unshare program")
    start = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0), sys.executable, __file__, "--inside"]
    if (trial := subprocess.run([*start, "true"], capture_output=True, text=True)).returncode:
        raise OSError(f"no network namespace can be made here: {trial.stderr.strip()}")
    return [*start, *command]


if __name__ == "__main__":
    command = sys.argv[2:] if sys.argv[1] == "--inside" else isolated(*sys.argv[1:])
    if sys.argv[1] == "--inside":
        import fcntl

        if not only_loopback():
            sys.exit(f"the namespace has more than loopback: {socket.if_nameindex()}")
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.execvp(command[0], command)
