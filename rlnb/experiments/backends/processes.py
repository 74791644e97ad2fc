"""The backend that runs jobs in worker processes on this machine."""

import itertools
import os
import pickle
import selectors
from contextlib import suppress
from functools import partial
from typing import Any

from rlnb.experiments.backends.base import Plan, RemoteBackend
from rlnb.experiments.jobs import Job, Record, perform
from rlnb.vec.remote.exit_codes import explain_exit_code
from rlnb.vec.remote.serialization import capture_parent_state, pack
from rlnb.vec.remote.worker_errors import traceback_from_dump
from rlnb.vec.remote.workers.channel import QUESTION
from rlnb.vec.remote.workers.process import WorkerProcess, close_all, start_all
from rlnb.vec.remote.workers.shared_memory import anonymous_file


def usable_cores() -> int:
    """The cores within this process's quota. A container, as on JupyterHub, sees more cores than it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max", encoding="ascii") as file:
        quota, period = map(int, file.read().split())
        return max(1, min(cores, round(quota / period)))
    return cores


class ProcessBackend(RemoteBackend):
    """Uses `SubprocVecEnv`'s workers, which ignore Interrupt and exit with the kernel. Each runs many jobs."""

    def __init__(self, n_workers: int) -> None:
        self._n_workers, self._tickets = n_workers, itertools.count(1)
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, Job] = {}

    def close(self) -> None:
        # Idle workers are killed too: they have nothing to close, and torch takes a second to exit.
        for worker in (workers := [*self._busy, *self._idle]):
            worker.kill()
        close_all(workers)
        self._busy, self._idle = {}, []

    def work(self, plan: Plan) -> None:
        parent_state = capture_parent_state()
        while True:
            while len(self._busy) < self._n_workers and (job := plan.next_job()) is not None:
                self._begin(job, pack(("to load the run", "call", (pack(partial(perform, job)), parent_state))))
            if not self._busy:
                return
            with selectors.DefaultSelector() as selector:
                for worker in self._busy:
                    selector.register(worker.channel.replies, selectors.EVENT_READ)
                selector.select(0.05)
            for worker, job in list(self._busy.items()):
                if (record := self._receive(worker, partial(plan.progressed, job))) is not None:
                    plan.finished(job, record)
                    del self._busy[worker]

    def _begin(self, job: Job, request: bytes) -> None:
        while self._idle and not self._idle[-1].is_alive():
            self._idle.pop().end()
        worker = self._idle.pop() if self._idle else WorkerProcess()
        self._busy[worker] = job
        if not worker.busy:  # It has never had a run.
            with anonymous_file() as unused:
                start_all([worker], "spawn", unused.fileno(), 1, [()])
        worker.busy = next(self._tickets)
        with suppress(OSError):  # `_receive` detects and reports a dead worker.
            worker.channel.send(worker.busy, request)

    def _receive(self, worker: WorkerProcess, answer: Any) -> Record | None:
        try:
            with suppress(OSError):
                worker.channel.flush(0.01)
            if not worker.receive(0.0):
                return None
        except EOFError:
            worker_exit = worker.collect_exit()
            ending, cause = explain_exit_code(worker_exit.exit_code or 0)
            return Record(
                "failed",
                error=f"Its process {ending}. {cause}",
                traceback=traceback_from_dump(worker_exit.dump).strip(),
            )
        number, message = worker.channel.arrived.popitem()
        if number == QUESTION:
            verdict = pickle.dumps(answer(pickle.loads(message)))
            with suppress(OSError):
                worker.channel.send(QUESTION, verdict)
            return None
        self._idle.append(worker)
        record, failure, _ = pickle.loads(message)
        if failure is None:
            return record
        error, _, details = failure[0].partition("\n\n")
        return Record("failed", error=error, traceback=details)
