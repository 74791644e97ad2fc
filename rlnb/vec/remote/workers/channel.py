"""Numbered messages over a socket, which stay intact and in order whenever a KeyboardInterrupt is raised.

Python can raise it between any two bytecodes, such as between a socket call and the line that stores its result.
So each call and its store are made in one call into C, through `map`, and every other state change is idempotent.
"""

import select
import socket
import struct
import sys
from contextlib import suppress

# A message's number and length. Length 0 is a step, or its reply, whose data is all in shared memory.
HEADER = struct.Struct("<QQ")
# The number of a message that the worker initiates, and of the parent's answer. Requests count from 1.
QUESTION = 0
_READ_SIZE, _HEADER_SIZE = (1 << 16,), (HEADER.size,)


def one_way_pair() -> tuple[socket.socket, socket.socket]:
    """A pipe that supports timeouts on Windows too. On a two-way socket, each read would wake the other process."""
    reader, writer = socket.socketpair()
    if writer.family == socket.AF_INET:  # Windows builds the pair on loopback.
        writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return reader, writer


class Channel:
    """The parent's end. A `timeout` is the longest wait without progress."""

    def __init__(self, requests: socket.socket, replies: socket.socket) -> None:
        self.requests, self.replies = requests, replies
        requests.settimeout(0.0)
        replies.settimeout(0.0)
        if sys.platform != "win32":  # select() refuses descriptors above 1023, but Windows has nothing else.
            self._poll = select.poll()
            self._poll.register(replies, select.POLLIN)
        # Complete messages by number.
        self.arrived: dict[int, bytes] = {}
        self._inbox = bytearray()
        # Bytes to write, and the size of each piece that has been sent.
        self._outbox: tuple[bytes, list[int]] = b"", []

    def send(self, number: int, message: bytes) -> None:
        """Write as much as the socket takes now. `flush` sends the rest."""
        data, sent = self._outbox
        self._outbox = data[sum(sent) :] + HEADER.pack(number, len(message)) + message, []
        self.flush(0.0)

    def flush(self, timeout: float) -> bool:
        """Send pending bytes, and return whether all have been sent."""
        data, sent = self._outbox
        if data:
            self.requests.settimeout(timeout)
            try:
                while (done := sum(sent)) < len(data):
                    sent.extend(map(self.requests.send, (memoryview(data)[done:],)))
            except (BlockingIOError, TimeoutError):
                return False
            self._outbox = b"", []
            self.requests.settimeout(0.0)
        return True

    def receive(self, timeout: float) -> bool:
        """Move one message to `arrived`. False if none came in time; EOFError once the other end has closed."""
        inbox = self._inbox
        while True:
            length = len(inbox)
            if length >= HEADER.size:
                number, size = HEADER.unpack_from(inbox)
                if length >= (end := HEADER.size + size):
                    self.arrived[number] = bytes(inbox[HEADER.size : end]) if size else b""
                    del inbox[:end]
                    return True
            try:
                any(map(inbox.extend, map(self.replies.recv, _READ_SIZE)))
                if len(inbox) == length:
                    raise EOFError
                continue
            except BlockingIOError:
                pass  # An Interrupt in this clause would show a second, misleading traceback.
            if not self.wait(timeout):
                return False

    def receive_header(self, header: bytes, timeout: float) -> bool:
        """Consume the next message if it is exactly this header. This is the fast path of `receive`."""
        inbox = self._inbox
        try:
            if timeout:
                self.wait(timeout)
            any(map(inbox.extend, map(self.replies.recv, _HEADER_SIZE)))
        except (OSError, ValueError):
            return False
        if inbox != header:
            return False
        inbox.clear()
        return True

    def wait(self, timeout: float) -> bool:
        """Whether there is something to read."""
        if sys.platform == "win32":
            return bool(select.select([self.replies], [], [], timeout)[0])
        return bool(self._poll.poll(timeout * 1000))

    def hang_up(self) -> None:
        for connection in (self.requests, self.replies):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
