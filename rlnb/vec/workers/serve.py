"""A worker's life: make some envs, answer requests about them, and end when the parent does."""

import faulthandler
import mmap
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs import make
from rlnb.errors import UsageError
from rlnb.spaces import map_arrays, pick
from rlnb.vec.failures import describe_exception
from rlnb.vec.group import EnvGroup
from rlnb.vec.shipping import Surroundings, pack_result
from rlnb.vec.workers.channel import Channel
from rlnb.vec.workers.memory import shared_batch, unshared_paths

# A worker's notes are a file: first the index of the env at work, then whatever faulthandler writes.
NOTES_HEADER = 8
NO_ENV = -1


def main(channel: int, lifeline: int, notes: int, memory: int) -> None:
    """The start of a spawned worker. The arguments are inherited handles."""
    if sys.platform == "win32":
        import msvcrt

        notes, memory = (msvcrt.open_osfhandle(handle, os.O_RDWR) for handle in (notes, memory))
    connections = [socket.socket(fileno=handle) for handle in (channel, lifeline)]
    for connection in connections:
        connection.set_inheritable(False)
    for descriptor in (notes, memory):
        os.set_inheritable(descriptor, False)
    serve(connections[0], connections[1], notes, memory)


def serve(
    connection: socket.socket, lifeline: socket.socket, notes: int, memory: int, inherited: Sequence[Any] = ()
) -> None:
    """`inherited` are the env functions of a forked worker, which need no pickling."""
    # A handler, not SIG_IGN, which programs that the env starts would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)
    _end_with_parent(lifeline)
    faulthandler.enable(notes, all_threads=False)
    if sys.platform != "win32":
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        faulthandler.unregister(signal.SIGTERM)
        faulthandler.register(signal.SIGTERM, notes, all_threads=False, chain=True)
    connection.setblocking(True)
    channel, server = Channel(connection), _Server(notes, memory, inherited)
    with suppress(EOFError, ConnectionError):
        while channel.receive():
            number, request = channel.arrived.popitem()
            channel.send(number, server.answer(request))
    if server.group is not None:
        server.group.close()


def _end_with_parent(lifeline: socket.socket) -> None:
    """The parent never writes to the lifeline, so it becomes readable only when the parent has gone."""

    def watch() -> None:
        with suppress(OSError):
            lifeline.recv(1)
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    lifeline.setblocking(True)
    if sys.platform == "linux":
        import fcntl

        # The thread cannot run while compiled code hangs with the GIL held. Linux can send the signal itself.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
    threading.Thread(target=watch, daemon=True).start()


def _load_and_call(packed: bytes) -> gym.Env:
    return pickle.loads(packed)()


class _Server:
    def __init__(self, notes: int, memory: int, inherited: Sequence[Callable[[], gym.Env]]) -> None:
        self.group: Any = None
        self._who = "A worker"
        self._memory, self._inherited = memory, inherited
        self._at_work = memoryview(mmap.mmap(notes, NOTES_HEADER)).cast("q")
        # The parent shows these: there they reach the right cell, and eight envs' warnings count as one.
        self._warnings: list[tuple[str, type[Warning]]] = []
        warnings.showwarning = self._keep_warning

    def _keep_warning(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        built_in = next(cls for cls in category.__mro__ if cls.__module__ == "builtins" and issubclass(cls, Warning))
        self._warnings.append((str(message), built_in))

    def answer(self, request: bytearray) -> bytes:
        """The pickle of `(result, failure, warnings)`."""
        doing = "to read a request"
        try:
            doing, method, args = pickle.loads(request)
            result = (getattr(self, method, None) or getattr(self.group, method))(*args)
            self._at_work[0] = NO_ENV
            reply = self._pack(result)
        except BaseException as error:  # Even sys.exit() in an env is the env's failure, not the worker's.
            index, self._at_work[0] = self._at_work[0], NO_ENV
            who = f"Env {index}" if index != NO_ENV else self._who
            reply = pickle.dumps((None, describe_exception(error, who, doing), self._warnings))
        self._warnings.clear()
        return reply

    def _pack(self, result: Any) -> bytes:
        try:
            return pack_result((result, None, self._warnings))
        except Exception as error:
            raise UsageError(
                f"What it returned cannot be sent to the main process: {error}. Keep open files, locks and "
                "simulator handles out of infos, and ask for plain values with get_attr and env_method."
            ) from None

    def make(self, who: str, first: int, functions: list[bytes], home: tuple[Any, ...], again: bool) -> tuple[Any, ...]:
        self._who = who
        surroundings: Surroundings | None
        surroundings, sys.argv[:], multiprocessing.current_process().authkey = home
        if surroundings is not None:
            surroundings.install()
        make.remaking = again
        makers = self._inherited or [partial(_load_and_call, packed) for packed in functions]
        self.group = group = EnvGroup(makers, first, self._at_work)
        return group.spaces(), group.envs[0].metadata

    def attach(self, space: gym.Space, n_envs: int) -> None:
        rows = slice(self.group.first, self.group.first + len(self.group.envs))
        self._batch = map_arrays(itemgetter(rows), shared_batch(self._memory, space, n_envs))
        self._unshared = [pick(self._batch, path) for path in unshared_paths(space)]

    def reset(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[Any, ...]:
        return self.group.reset(seeds, options, self._batch), self._unshared

    def step(self, actions: Any, dtype: str | None = None, shape: tuple[int, ...] = ()) -> tuple[Any, ...]:
        if dtype is not None:
            actions = np.ndarray(shape, dtype, bytearray(actions))
        return self.group.step(actions, self._batch), self._unshared
