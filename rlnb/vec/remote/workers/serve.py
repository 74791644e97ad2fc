"""The worker's main loop: it makes some envs, answers requests about them, and exits when the parent does."""

import faulthandler
import mmap
import os
import pickle
import selectors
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
from rlnb.vec.group import EnvGroup, new_batch
from rlnb.vec.remote.serialization import ParentState, pack_result, restore_parent_state
from rlnb.vec.remote.worker_errors import describe_exception
from rlnb.vec.remote.workers.channel import HEADER, QUESTION
from rlnb.vec.remote.workers.shared_memory import shared_arrays, unshared_paths
from rlnb.vec.remote.workers.status_file import NO_ENV, STATUS


def serve(sockets: list[socket.socket], status_file: int, memory: int, inherited: Sequence[Any] = ()) -> None:
    """`inherited` are the env functions of a forked worker, which need no pickling."""
    requests, replies, parent_watch = sockets
    for connection in sockets:
        connection.setblocking(True)
    # A handler, not SIG_IGN, which programs that the env starts would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)
    _exit_with_parent(parent_watch)
    faulthandler.enable(status_file, all_threads=False)
    if sys.platform != "win32":
        faulthandler.unregister(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        faulthandler.register(signal.SIGTERM, status_file, all_threads=False, chain=True)
    read = requests.makefile("rb").read if sys.platform == "win32" else open(requests.detach(), "rb").read  # noqa: SIM115

    def ask(question: Any) -> Any:
        message = pickle.dumps(question)
        replies.sendall(HEADER.pack(QUESTION, len(message)) + message)
        return pickle.loads(read(HEADER.unpack(read(HEADER.size))[1]))

    server = _Server(status_file, memory, inherited, ask)
    with suppress(ConnectionError):
        while len(header := read(HEADER.size)) == HEADER.size:
            number, size = HEADER.unpack(header)
            reply = server.answer(read(size) if size else b"")
            replies.sendall(HEADER.pack(number, len(reply)) + reply if reply else header)
    if server.group is not None:
        server.group.close()


def _exit_with_parent(parent_watch: socket.socket) -> None:
    """The parent never writes to this socket, so it becomes readable only when the parent has exited."""

    def watch() -> None:
        # Not recv(): Linux sends no signal for a socket that a thread is reading.
        with selectors.DefaultSelector() as selector:
            selector.register(parent_watch, selectors.EVENT_READ)
            while not selector.select():
                pass
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    if sys.platform == "linux":
        import fcntl

        # The thread cannot run while compiled code hangs with the GIL held. Linux can send the signal itself.
        fcntl.fcntl(parent_watch, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent_watch, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent_watch, fcntl.F_SETFL, fcntl.fcntl(parent_watch, fcntl.F_GETFL) | os.O_ASYNC)
    threading.Thread(target=watch, daemon=True).start()


def _load_and_call(packed: bytes) -> gym.Env:
    return pickle.loads(packed)()


class _Server:
    def __init__(self, status_file: int, memory: int, inherited: Sequence[Callable[[], gym.Env]], ask: Any) -> None:
        self.group: Any = None
        self._worker_name = "A worker"
        self._memory, self._inherited, self._ask = memory, inherited, ask
        self._current_env = memoryview(mmap.mmap(status_file, STATUS.size)).cast("q")
        # The parent shows these: there they reach the right cell, and eight envs' warnings count as one.
        self._warnings: list[tuple[str, type[Warning]]] = []
        warnings.showwarning = self._keep_warning

    def _keep_warning(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        built_in = next(cls for cls in category.__mro__ if cls.__module__ == "builtins" and issubclass(cls, Warning))
        self._warnings.append((str(message), built_in))

    def answer(self, request: bytes) -> bytes:
        """The pickle of `(result, failure, warnings)`, or b"" if shared memory holds the whole result."""
        doing = "to read a request"
        try:
            if request:
                doing, method, args = pickle.loads(request)
                result = (getattr(self, method, None) or getattr(self.group, method))(*args)
                self._current_env[0] = NO_ENV
            else:
                # Nearly every step takes this path. Keep it short: workers that share a core run with cold caches.
                doing = "in step()"
                actions = self._actions.copy() if self._actions_are_views else self._actions
                events = self.group.step_events(actions, self._batch, self._rewards)
                self._current_env[0] = NO_ENV
                if not (events or self._unshared or self._warnings):
                    return b""
                result = events, self._unshared
            reply = self._pack(result)
        except BaseException as error:  # Even sys.exit() in an env is the env's failure, not the worker's.
            index, self._current_env[0] = self._current_env[0], NO_ENV
            who = f"Env {index}" if index != NO_ENV else self._worker_name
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

    def call(self, function: bytes, parent_state: ParentState) -> Any:
        """Run a pickled function, such as an experiment's job. Its argument is a function that queries the parent."""
        restore_parent_state(parent_state)
        return pickle.loads(function)(self._ask)

    def make(
        self, who: str, first: int, functions: list[bytes], parent_state: ParentState, again: bool
    ) -> tuple[Any, ...]:
        self._worker_name = who
        restore_parent_state(parent_state)
        make.is_restarted_worker = again
        makers = self._inherited or [partial(_load_and_call, packed) for packed in functions]
        self.group = group = EnvGroup(makers, first, self._current_env)
        return group.spaces(), group.envs[0].metadata

    def attach(self, observation_space: gym.Space, action_space: gym.Space, n_envs: int) -> None:
        rows = slice(self.group.first, self.group.first + len(self.group.envs))
        shared = shared_arrays(self._memory, observation_space, action_space, n_envs)
        self._batch, self._actions, rewards = map_arrays(itemgetter(rows), shared)
        self._rewards: Any = memoryview(rewards)
        # An env may keep its action, which must then not change.
        self._actions_are_views = bool(action_space.shape)
        self._unshared = [pick(self._batch, path) for path in unshared_paths(observation_space)]

    def detach(self, observation_space: gym.Space) -> None:
        """Used instead of `attach` by a vec env on another machine, so that a step's results are sent in its reply."""
        size = len(self.group.envs)
        self._batch, self._rewards = self._unshared = [new_batch(observation_space, size), np.zeros(size, np.float32)]

    def reset(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[Any, ...]:
        return self.group.reset(seeds, options, self._batch), self._unshared

    def step(self, actions: list[Any]) -> tuple[Any, ...]:
        return self.group.step_events(actions, self._batch, self._rewards), self._unshared
