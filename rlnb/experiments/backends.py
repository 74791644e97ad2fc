"""Where runs are done: in this process, in worker processes, or on Ray."""

import itertools
import os
import pickle
import selectors
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, Self

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.experiments.jobs import Job, Record, perform
from rlnb.vec.exits import how_it_ended
from rlnb.vec.failures import last_lines
from rlnb.vec.shipping import capture_home, pack
from rlnb.vec.workers.channel import QUESTION
from rlnb.vec.workers.memory import nameless_file
from rlnb.vec.workers.process import WorkerProcess, close_all, start_all


class Plan(Protocol):
    """Runs to be done. `adaptive` says that the next job depends on the earlier ones' results."""

    adaptive: bool

    def next_job(self) -> Job | None: ...

    def progressed(self, job: Job, record: Record) -> bool:
        """Whether the run should go on."""

    def finished(self, job: Job, record: Record) -> None: ...


class Backend:
    """This one does the runs here, one after another. Nothing is started before `work`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """End whatever is still at work."""

    def require_sendable(self, what: str, value: Any) -> None:
        """Refuse early what no worker could be given."""

    def work(self, plan: Plan) -> None:
        while (job := plan.next_job()) is not None:
            plan.finished(job, perform(job, partial(plan.progressed, job)))


class Elsewhere(Backend):
    def require_sendable(self, what: str, value: Any) -> None:
        try:
            pack(value)
        except Exception as error:
            raise UsageError(
                f"{what} cannot be sent to another process: {error}. It uses something that was opened outside it. "
                "Open files, locks, connections and vec envs inside it, or pass backend='serial'."
            ) from error


def choose_backend(name: str, n_workers: int | None, ray_options: dict[str, Any] | None) -> Backend:
    name = checks.one_of("backend", name, ("processes", "ray", "serial"))
    n_workers = checks.optional(checks.count)("n_workers", n_workers)
    if ray_options is not None and name != "ray":
        raise UsageError(f"ray_options is for backend='ray', and this is {name!r}. Leave it out, or use that backend.")
    if name == "serial" and n_workers not in (None, 1):
        raise UsageError("backend='serial' does one run at a time. Leave n_workers out, or use backend='processes'.")
    if name == "ray":
        from rlnb.experiments.on_ray import OnRay

        return OnRay(n_workers, checks.keywords("ray_options", ray_options))
    return Backend() if name == "serial" else InProcesses(n_workers or _usable_cores())


def _usable_cores() -> int:
    """A container, as on JupyterHub or Binder, sees all of its host's cores but may use only a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max", encoding="ascii") as file:
        quota, period = map(int, file.read().split())
        return max(1, min(cores, round(quota / period)))
    return cores


class InProcesses(Elsewhere):
    """The workers of `SubprocVecEnv`, which Interrupt passes by and which end with the kernel. Each does many runs."""

    def __init__(self, n_workers: int) -> None:
        self._n_workers, self._tickets = n_workers, itertools.count(1)
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, Job] = {}

    def close(self) -> None:
        # Idle ones too: they have nothing to close, and torch takes a second to exit.
        for worker in (workers := [*self._busy, *self._idle]):
            worker.kill()
        close_all(workers)
        self._busy, self._idle = {}, []

    def work(self, plan: Plan) -> None:
        home = capture_home()
        while True:
            while len(self._busy) < self._n_workers and (job := plan.next_job()) is not None:
                self._begin(job, pack(("to load the run", "call", (pack(partial(perform, job)), home))))
            if not self._busy:
                return
            with selectors.DefaultSelector() as selector:
                for worker in self._busy:
                    selector.register(worker.channel.replies, selectors.EVENT_READ)
                selector.select(0.05)
            for worker, job in list(self._busy.items()):
                if (record := self._hear(worker, partial(plan.progressed, job))) is not None:
                    plan.finished(job, record)
                    del self._busy[worker]

    def _begin(self, job: Job, request: bytes) -> None:
        while self._idle and not self._idle[-1].is_alive():
            self._idle.pop().end()
        worker = self._idle.pop() if self._idle else WorkerProcess()
        self._busy[worker] = job
        if not worker.busy:  # It has never had a run.
            with nameless_file() as unused:
                start_all([worker], "spawn", unused.fileno(), 1, [()])
        worker.busy = next(self._tickets)
        with suppress(OSError):  # `_hear` finds out what became of it.
            worker.channel.send(worker.busy, request)

    def _hear(self, worker: WorkerProcess, answer: Any) -> Record | None:
        try:
            with suppress(OSError):
                worker.channel.flush(0.01)
            if not worker.hear(0.0):
                return None
        except EOFError:
            fate = worker.death()
            ending, cause = how_it_ended(fate.exit_code or 0)
            return Record("failed", error=f"Its process {ending}. {cause}", traceback=last_lines(fate.dump).strip())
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
