"""The interface between an experiment and a backend, and the serial backend."""

from functools import partial
from typing import Any, Protocol, Self

from rlnb.errors import UsageError
from rlnb.experiments.jobs import Job, Record, perform
from rlnb.vec.remote.serialization import pack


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
