"""`SubprocVecEnv`, which steps its envs in parallel in worker processes."""

import itertools
import math
import multiprocessing
import os
import sys
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import IO, Any

import gymnasium as gym
import numpy as np

from rlnb.errors import UsageError, notice, suggest
from rlnb.spaces import pick
from rlnb.vec.group import env_functions, require_alike
from rlnb.vec.remote.base import MAKING, SECONDS_AFTER_FAILURE, STEP_OR_RESET, Outcomes, RemoteVecEnv, Requests
from rlnb.vec.remote.serialization import capture_parent_state, pack_functions
from rlnb.vec.remote.worker_errors import WorkerError
from rlnb.vec.remote.workers.channel import HEADER
from rlnb.vec.remote.workers.process import SECONDS_TO_CLOSE, WorkerExit, WorkerProcess, close_all, start_all
from rlnb.vec.remote.workers.shared_memory import anonymous_file, shared_arrays, unshared_paths

# The seconds between checks for dead workers and timeouts while waiting for a reply.
_POLL_SECONDS = 0.05
_NOT_YET = object()


class SubprocVecEnv(RemoteVecEnv):
    """Steps its envs in worker processes. Use it when an env is slow or may crash.

    A worker that dies or hangs is reported by an error, and `reset` then starts it again.

    Args:
        env_fns: One function for each env, which makes and returns it.
        start_method: "spawn" starts a fresh Python for each worker. "forkserver", the default on Linux, starts one
            and forks it. Neither runs your script again. "fork" copies this process, for functions that cannot be
            pickled; it is unsafe beside threads. Windows has only "spawn".
        n_workers: How many processes share the envs. By default each env has its own.
        step_timeout: The seconds that a step or a reset may take before its worker counts as hung.
        restart: Start a worker again when it raises, dies or hangs, and count its episodes as truncated.
    """

    def __init__(
        self,
        env_fns: Sequence[Callable[[], gym.Env]],
        start_method: str | None = None,
        *,
        n_workers: int | None = None,
        step_timeout: float | None = None,
        restart: bool = False,
    ) -> None:
        functions = env_functions("SubprocVecEnv", env_fns)
        self._assign_envs(len(functions), n_workers, step_timeout, restart)
        self._start_method = _start_method(start_method)
        forking = self._start_method == "fork"
        self._inherited, self._packed = (functions, []) if forking else ([], pack_functions(functions))
        self._parent_state, self._tickets = capture_parent_state(main_snapshot=not forking), itertools.count(1)
        self._memory = anonymous_file()
        self.processes: list[WorkerProcess] = []
        self._end_workers = weakref.finalize(self, _end_workers, self.processes, self._memory)
        try:
            all_workers = range(len(self._shares))
            self.processes += [WorkerProcess() for _ in all_workers]
            self._start(all_workers)
            made = self._make(all_workers, again=False)
            spaces = [pair for worker in all_workers for pair in made[worker][0]]
            require_alike(spaces)
            self._layout = spaces[0][0], spaces[0][1], len(functions)
            self._batch, self._actions, self._rewards = shared_arrays(self._memory.fileno(), *self._layout)
            self._unshared = [pick(self._batch, path) for path in unshared_paths(spaces[0][0])]
            self._attach(all_workers)
            super().__init__(len(functions), *spaces[0])
        except BaseException:
            self.close()
            raise
        self.metadata = made[0][1]

    def _start(self, workers: Sequence[int]) -> None:
        threads = max(1, (os.cpu_count() or 1) // len(self._shares))
        inherited = [self._inherited[self._shares[k].start : self._shares[k].stop] for k in workers]
        start_all([self.processes[k] for k in workers], self._start_method, self._memory.fileno(), threads, inherited)

    def _attach(self, workers: Collection[int]) -> None:
        self._call(MAKING, "attach", dict.fromkeys(workers, self._layout))
        self._running.update(workers)

    def _restart_process(self, worker: int) -> None:
        self._require_open()
        self._running.discard(worker)
        close_all([self.processes[worker]])
        self.processes[worker] = WorkerProcess()
        self._start([worker])
        self._make_again(worker, self._layout[0])
        self._attach([worker])

    def _post(self, doing: str, method: str, requests: Requests) -> int:
        messages, ticket = self._messages(doing, method, requests), next(self._tickets)
        for worker, message in messages.items():
            self.processes[worker].busy = ticket
            with suppress(OSError):  # `_collect` detects and reports a dead worker.
                self.processes[worker].channel.send(ticket, message)
        return ticket

    def _post_step(self, actions: Any, workers: Iterable[int]) -> int:
        shared, processes = self._actions, self.processes
        alike = type(actions) is type(shared) is np.ndarray and actions.dtype == shared.dtype != object
        # A worker that is still running an interrupted step may not have read the shared actions yet.
        if not alike or actions.shape != shared.shape or any(process.busy for process in processes):
            return self._post("in step()", "step", {k: ([actions[i] for i in self._shares[k]],) for k in workers})
        shared[:] = actions
        ticket = next(self._tickets)
        header = HEADER.pack(ticket, 0)
        for worker in workers:
            process = processes[worker]
            process.busy = ticket
            try:  # noqa: SIM105
                process.channel.requests.send(header)  # The socket's buffer is empty, so the send is complete.
            except OSError:
                pass
        return ticket

    def _collect_step(self, ticket: int, workers: Sequence[int]) -> Outcomes:
        """Most steps return everything through shared memory. Those workers have no entry in the outcomes."""
        header, timeout, rest = HEADER.pack(ticket, 0), _POLL_SECONDS, []
        # The worker that was asked last tends to finish last, so waiting for it first means waking only once.
        for worker in workers[::-1]:
            process = self.processes[worker]
            if process.busy == ticket and process.channel.receive_header(header, timeout):
                process.busy = 0
            else:
                rest.append(worker)
            timeout = 0.0
        return super()._collect_step(ticket, rest) if rest else {}

    def _collect(self, ticket: int, workers: Collection[int], doing: str, timed: bool, wait_for_all: bool) -> Outcomes:
        outcomes: Outcomes = {}
        waiting, started, stop_waiting_at = list(workers), time.monotonic(), math.inf
        deadline = started + self.step_timeout if timed and self.step_timeout else math.inf
        try:
            while waiting and time.monotonic() < stop_waiting_at:
                # Only the first unanswered poll blocks, so that a slow env cannot hide another worker's death.
                timeout = _POLL_SECONDS
                for worker in waiting:
                    outcome = self._poll(worker, ticket, doing, timeout)
                    if outcome is _NOT_YET:
                        timeout = 0.0
                        if time.monotonic() < deadline:
                            continue
                        outcome = self._exit_error(worker, doing, WorkerExit(None, *self.processes[worker].end()))
                    outcomes[worker] = outcome
                    if not wait_for_all and isinstance(outcome, WorkerError):
                        stop_waiting_at = min(stop_waiting_at, time.monotonic() + SECONDS_AFTER_FAILURE)
                waiting = [] if timeout else [worker for worker in waiting if worker not in outcomes]
        except KeyboardInterrupt as interrupt:
            self._annotate_interrupt(interrupt, [k for k in waiting if k not in outcomes], started, doing)
            raise
        return outcomes

    def _poll(self, worker: int, ticket: int, doing: str, timeout: float) -> Any:
        process = self.processes[worker]
        channel = process.channel
        try:
            while ticket not in channel.arrived:
                if not process.receive(timeout):
                    return _NOT_YET
        except EOFError:
            self._require_open()
            return self._exit_error(worker, doing, process.collect_exit())
        if process.busy == ticket:
            process.busy = 0
        reply = channel.arrived.pop(ticket)
        if channel.arrived:
            # Drop replies to interrupted requests, but keep a step's reply until `step_wait` collects it.
            channel.arrived = {k: kept for k, kept in channel.arrived.items() if k == self._step_ticket}
        if not reply:
            return {}
        result = self._decode_reply(reply)
        if doing not in STEP_OR_RESET or isinstance(result, WorkerError):
            return result
        for column, values in zip(self._unshared, result[1], strict=True):
            column[self._shares[worker].start : self._shares[worker].stop] = values
        return result[0]

    def close(self) -> None:
        """Close the envs and end the workers. It returns within seconds, whatever they are doing."""
        self.closed = True
        late = self._end_workers()
        # The shared memory is freed when the last array that views it is dropped.
        self._batch, self._actions, self._rewards, self._unshared = None, None, np.empty(0), []
        if stuck := [worker for worker in late or () if not self.processes[worker].busy]:
            notice(
                f"{self._worker_name(stuck[0])} was still in close() after {SECONDS_TO_CLOSE:g} seconds, and was ended."
            )


def _end_workers(processes: list[WorkerProcess], memory: IO[bytes]) -> list[int]:
    with memory:
        return close_all(processes)


def _start_method(start_method: str | None) -> str:
    methods = multiprocessing.get_all_start_methods()
    if start_method is not None and start_method not in methods:
        raise UsageError(f"start_method: cannot find context for {start_method!r}. {suggest(start_method, methods)}")
    # On macOS the system's libraries do not survive a fork.
    return start_method or ("forkserver" if sys.platform == "linux" else "spawn")
