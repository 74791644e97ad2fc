"""Starting and stopping the process that serves TensorBoard."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

START_TIMEOUT = 120


class Server:
    def __init__(self, folder: Path) -> None:
        # The open boards that show this server.
        self.boards = 0
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        # The server gets its own process group, because Interrupt signals the kernel's whole group.
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("server_script.py")), str(folder)],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        try:
            self.port = self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _wait_until_ready(self) -> int:
        deadline = time.monotonic() + START_TIMEOUT
        while True:
            alive = self.alive
            self._log.seek(0)
            output = self._log.read()
            if (found := re.search(r"^port=(\d+)\n", output, re.MULTILINE)) and _responds(int(found[1])):
                return int(found[1])
            if not alive or time.monotonic() > deadline:
                what = f"did not respond in {START_TIMEOUT} s" if alive else "exited during start-up"
                raise RuntimeError(
                    f"TensorBoard {what}. Try: {sys.executable} -m pip install -U tensorboard\n{output[-2000:]}"
                )
            time.sleep(0.1)

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()


def _responds(port: int) -> bool:
    # urllib is avoided, because it would send the request to any HTTP proxy set in the environment.
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/data/environment")
        return connection.getresponse().status == 200
    return False
