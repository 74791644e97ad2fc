"""The backend that runs jobs as Ray tasks. Ray retries one whose machine is lost, and no shared disk is needed."""

import math
import pickle
from functools import partial
from typing import Any

from rlnb.errors import UsageError
from rlnb.experiments.backends.base import Plan, RemoteBackend
from rlnb.experiments.backends.ray_progress import ProgressRelay
from rlnb.experiments.jobs import Job, Record, failed, perform
from rlnb.vec.remote.ray_cluster import cluster_cpus, connected_ray, first_line, own_node, require_resources
from rlnb.vec.remote.serialization import ParentState, capture_parent_state, pack, restore_parent_state

_TASK_OPTIONS = {"num_cpus": 1, "max_retries": 3}


def _task(number: int, job: bytes, parent_state: ParentState, relay: Any) -> Record:
    try:
        restore_parent_state(parent_state)
        loaded = pickle.loads(job)
    except Exception as error:
        record = failed(error)
        record.error = (
            f"A Ray worker failed to load the run: {record.error}. Every machine needs the packages that it uses. "
            "Send modules of your own with ray.init(runtime_env={'working_dir': '.'})."
        )
        return record
    # Reports are bytes so that the relay need not import torch. `ray.get` would release this CPU to another run.
    return perform(loaded, lambda record: relay.ask.remote(number, pickle.dumps(record)).future().result())


class RayBackend(RemoteBackend):
    def __init__(self, n_workers: int | None, options: dict[str, Any]) -> None:
        self._n_workers, self._options = n_workers, _TASK_OPTIONS | options
        self._ray: Any = None
        self._relay: Any = None
        # Every job submitted so far, and the indices of the unfinished ones by their object refs.
        self._jobs: list[Job] = []
        self._pending: dict[Any, int] = {}

    def close(self) -> None:
        if self._relay is not None and self._ray.is_initialized():
            for result in self._pending:
                self._ray.cancel(result, force=True)
            self._ray.kill(self._relay)
        self._relay, self._pending = None, {}

    def _connect(self) -> None:
        self._ray = ray = connected_ray()
        try:
            self._remote_task = ray.remote(**self._options)(_task)
        except (AssertionError, TypeError, ValueError) as error:
            raise UsageError(f"ray_options is not valid for a task: {error}") from None
        require_resources(ray, self._options)
        # The relay is pinned to the driver's node. Ray ignores a soft affinity for an actor that needs no CPU.
        beside = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        here = beside(own_node(ray), soft=False)
        self._relay = ray.remote(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here)(ProgressRelay).remote()

    def _max_pending(self, plan: Plan) -> float:
        """Jobs that are known beforehand are all submitted at once, so that an autoscaler sees the demand."""
        if self._n_workers is not None or not plan.adaptive:
            return self._n_workers or math.inf
        return max(1, cluster_cpus(self._ray) // (self._options["num_cpus"] or 1))

    def work(self, plan: Plan) -> None:
        if (job := plan.next_job()) is None:
            return
        if self._relay is None:
            self._connect()
        ray, answers = self._ray, dict[int, bool]()
        submit = partial(self._submit, ray.put(capture_parent_state()))
        submit(job)
        while self._pending:
            while len(self._pending) < self._max_pending(plan) and (job := plan.next_job()) is not None:
                submit(job)
            questions = ray.get(self._relay.exchange.remote(answers))
            answers = {
                ticket: number in self._pending.values() and plan.progressed(self._jobs[number], pickle.loads(message))
                for ticket, number, message in questions
            }
            for result in ray.wait(list(self._pending), num_returns=len(self._pending), timeout=0)[0]:
                plan.finished(self._jobs[self._pending[result]], self._record(result))
                del self._pending[result]
            if not self._pending and (job := plan.next_job()) is not None:
                submit(job)

    def _submit(self, parent_state: Any, job: Job) -> None:
        self._pending[self._remote_task.remote(len(self._jobs), pack(job), parent_state, self._relay)] = len(self._jobs)
        self._jobs.append(job)

    def _record(self, result: Any) -> Record:
        try:
            return self._ray.get(result)
        except self._ray.exceptions.RayError as error:
            advice = "It may crash its process or run out of memory, or a machine may lack rlnb."
            return Record("failed", error=f"Ray gave the run up ({first_line(error)}). {advice}", traceback=str(error))
