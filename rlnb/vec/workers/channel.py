"""Numbered messages over a socket, which stay whole and in order wherever a KeyboardInterrupt falls.

Python raises it between any two bytecodes, so also between a socket call and the line that notes its result.
Here the call and the note are one call into C, through `map`, and every other change of state can be done twice.
"""

import select
import socket
import struct
import sys

_HEADER = struct.Struct("<QQ")
_READ_SIZE = (1 << 16,)


class Channel:
    """A `timeout` is the longest wait without progress. On a blocking socket there is no limit."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        # Whole messages by number, for the reader to take out.
        self.arrived: dict[int, bytearray] = {}
        self._inbox = bytearray()
        # Bytes to write, and the size of each piece of them that has gone.
        self._outbox: tuple[bytes, list[int]] = b"", []
        if connection.family == socket.AF_INET:  # Windows builds socket pairs on loopback.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, number: int, message: bytes) -> None:
        """Write as much as the socket takes now. `flush` goes on with the rest."""
        data, sent = self._outbox
        self._outbox = data[sum(sent) :] + _HEADER.pack(number, len(message)) + message, []
        self.flush()

    def flush(self, timeout: float = 0.0) -> bool:
        """Whether all has been written."""
        data, sent = self._outbox
        while (done := sum(sent)) < len(data):
            try:
                sent.extend(map(self.socket.send, (memoryview(data)[done:] if done else data,)))
            except BlockingIOError:
                if not self._wait(timeout, writing=True):
                    return False
        return True

    def receive(self, timeout: float = 0.0) -> bool:
        """Move one message to `arrived`. False if none came in time; EOFError once the other end has closed."""
        inbox = self._inbox
        while True:
            length = len(inbox)
            if length >= _HEADER.size:
                number, size = _HEADER.unpack_from(inbox)
                if length >= (end := _HEADER.size + size):
                    self.arrived[number] = inbox[_HEADER.size : end]
                    del inbox[:end]
                    return True
            try:
                any(map(inbox.extend, map(self.socket.recv, _READ_SIZE)))
            except BlockingIOError:
                if self._wait(timeout, writing=False):
                    continue
                return False
            if len(inbox) == length:
                raise EOFError

    def _wait(self, timeout: float, writing: bool) -> bool:
        if sys.platform == "win32":
            return any(select.select([self.socket] * (not writing), [self.socket] * writing, [], timeout))
        poll = select.poll()  # select() refuses descriptors above 1023.
        poll.register(self.socket, select.POLLOUT if writing else select.POLLIN)
        return bool(poll.poll(timeout * 1000))
