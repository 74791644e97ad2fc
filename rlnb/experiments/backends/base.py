"""The interface between an experiment and a backend, and the serial backend."""

from functools import partial
from typing import Any, Protocol, Self

from rlnb.errors import UsageError
from rlnb.experiments.jobs import Job, Record, perform
from rlnb.vec.remote.serialization import pack


class Plan(Protocol):
    """A comparison or a search, as a source of jobs. `adaptive` says that a job depends on earlier results."""

    adaptive: bool

    def next_job(self) -> Job | None: ...

    def progressed(self, job: Job, record: Record) -> bool:
        """Receive a run's progress, and return False to prune it."""

    def finished(self, job: Job, record: Record) -> None: ...


class Backend:
    """The serial backend, and the base class of the others. No backend starts a process before `work` is called."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """Stop any runs that are still in progress."""

    def require_sendable(self, what: str, value: Any) -> None:
        """Raise before any run starts if `value` cannot be serialized for a worker."""

    def work(self, plan: Plan) -> None:
        while (job := plan.next_job()) is not None:
            plan.finished(job, perform(job, partial(plan.progressed, job)))


class RemoteBackend(Backend):
    def require_sendable(self, what: str, value: Any) -> None:
        try:
            pack(value)
        except Exception as error:
            raise UsageError(
                f"{what} cannot be sent to another process: {error}. It uses something that was opened outside it. "
                "Open files, locks, connections and vec envs inside it, or pass backend='serial'."
            ) from error
