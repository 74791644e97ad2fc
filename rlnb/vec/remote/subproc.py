"""The vec env that steps its envs at the same time, in worker processes."""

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
from rlnb.vec.remote.base import MAKING, MOVING, SECONDS_TO_FOLLOW, Outcomes, RemoteVecEnv, Requests
from rlnb.vec.remote.serialization import capture_home, pack_functions
from rlnb.vec.remote.worker_errors import WorkerError
from rlnb.vec.remote.workers.channel import HEADER
from rlnb.vec.remote.workers.process import SECONDS_TO_CLOSE, Fate, WorkerProcess, close_all, start_all
from rlnb.vec.remote.workers.shared_memory import nameless_file, shared_arrays, unshared_paths

# How long a wait lasts before it looks for deaths and deadlines.
_TICK = 0.05
_NOT_YET = object()


class SubprocVecEnv(RemoteVecEnv):
    """Steps its envs in worker processes. That pays when a step takes longer than a message, or may crash.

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
        self._share_out(len(functions), n_workers, step_timeout, restart)
        self._start_method = _start_method(start_method)
        forking = self._start_method == "fork"
        self._inherited, self._packed = (functions, []) if forking else ([], pack_functions(functions))
        self._home, self._tickets = capture_home(surroundings=not forking), itertools.count(1)
        self._memory = nameless_file()
        self.processes: list[WorkerProcess] = []
        self._end_workers = weakref.finalize(self, _end_workers, self.processes, self._memory)
        try:
            everyone = range(len(self._shares))
            self.processes += [WorkerProcess() for _ in everyone]
            self._start(everyone)
            made = self._make(everyone, again=False)
            spaces = [pair for worker in everyone for pair in made[worker][0]]
            require_alike(spaces)
            self._layout = spaces[0][0], spaces[0][1], len(functions)
            self._batch, self._actions, self._rewards = shared_arrays(self._memory.fileno(), *self._layout)
            self._unshared = [pick(self._batch, path) for path in unshared_paths(spaces[0][0])]
            self._attach(everyone)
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

    def _start_again(self, worker: int) -> None:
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
            with suppress(OSError):  # `_collect` finds out what became of it.
                self.processes[worker].channel.send(ticket, message)
        return ticket

    def _post_step(self, actions: Any, workers: Iterable[int]) -> int:
        shared, processes = self._actions, self.processes
        alike = type(actions) is type(shared) is np.ndarray and actions.dtype == shared.dtype != object
        # A worker that is still at an interrupted step may yet read the shared actions.
        if not alike or actions.shape != shared.shape or any(process.busy for process in processes):
            return self._post("in step()", "step", {k: ([actions[i] for i in self._shares[k]],) for k in workers})
        shared[:] = actions
        ticket = next(self._tickets)
        header = HEADER.pack(ticket, 0)
        for worker in workers:
            process = processes[worker]
            process.busy = ticket
            try:  # noqa: SIM105
                process.channel.requests.send(header)  # It goes whole, since nothing else is on its way.
            except OSError:
                pass
        return ticket

    def _collect_step(self, ticket: int, workers: Sequence[int]) -> Outcomes:
        """Most workers have nothing to tell beyond what is in shared memory, and are left out of the outcomes."""
        header, timeout, rest = HEADER.pack(ticket, 0), _TICK, []
        # The worker that was asked last tends to finish last, so waiting for it first means waking only once.
        for worker in workers[::-1]:
            process = self.processes[worker]
            if process.busy == ticket and process.channel.took(header, timeout):
                process.busy = 0
            else:
                rest.append(worker)
            timeout = 0.0
        return super()._collect_step(ticket, rest) if rest else {}

    def _collect(self, ticket: int, workers: Collection[int], doing: str, timed: bool, patient: bool) -> Outcomes:
        outcomes: Outcomes = {}
        waiting, started, leave_at = list(workers), time.monotonic(), math.inf
        deadline = started + self.step_timeout if timed and self.step_timeout else math.inf
        try:
            while waiting and time.monotonic() < leave_at:
                # Only the first look that comes to nothing takes any time, so no slow env hides another's death.
                timeout = _TICK
                for worker in waiting:
                    outcome = self._look(worker, ticket, doing, timeout)
                    if outcome is _NOT_YET:
                        timeout = 0.0
                        if time.monotonic() < deadline:
                            continue
                        outcome = self._ended(worker, doing, Fate(None, *self.processes[worker].end()))
                    outcomes[worker] = outcome
                    if not patient and isinstance(outcome, WorkerError):
                        leave_at = min(leave_at, time.monotonic() + SECONDS_TO_FOLLOW)
                waiting = [] if timeout else [worker for worker in waiting if worker not in outcomes]
        except KeyboardInterrupt as interrupt:
            self._note_late(interrupt, [k for k in waiting if k not in outcomes], started, doing)
            raise
        return outcomes

    def _look(self, worker: int, ticket: int, doing: str, timeout: float) -> Any:
        process = self.processes[worker]
        channel = process.channel
        try:
            while ticket not in channel.arrived:
                if not process.hear(timeout):
                    return _NOT_YET
        except EOFError:
            self._require_open()
            return self._ended(worker, doing, process.death())
        if process.busy == ticket:
            process.busy = 0
        reply = channel.arrived.pop(ticket)
        if channel.arrived:
            # Replies to interrupted requests go. A step's stays while something is asked before `step_wait`.
            channel.arrived = {k: kept for k, kept in channel.arrived.items() if k == self._step_ticket}
        if not reply:
            return {}
        result = self._opened(reply)
        if doing not in MOVING or isinstance(result, WorkerError):
            return result
        for column, values in zip(self._unshared, result[1], strict=True):
            column[self._shares[worker].start : self._shares[worker].stop] = values
        return result[0]

    def close(self) -> None:
        """Close the envs and end the workers. It returns within seconds, whatever they are doing."""
        self.closed = True
        late = self._end_workers()
        # The memory is freed with the last array on it.
        self._batch, self._actions, self._rewards, self._unshared = None, None, np.empty(0), []
        if stuck := [worker for worker in late or () if not self.processes[worker].busy]:
            notice(f"{self._who(stuck[0])} was still in close() after {SECONDS_TO_CLOSE:g} seconds, and was ended.")


def _end_workers(processes: list[WorkerProcess], memory: IO[bytes]) -> list[int]:
    with memory:
        return close_all(processes)


def _start_method(start_method: str | None) -> str:
    methods = multiprocessing.get_all_start_methods()
    if start_method is not None and start_method not in methods:
        raise UsageError(f"start_method: cannot find context for {start_method!r}. {suggest(start_method, methods)}")
    # On macOS the system's libraries do not survive a fork.
    return start_method or ("forkserver" if sys.platform == "linux" else "spawn")
