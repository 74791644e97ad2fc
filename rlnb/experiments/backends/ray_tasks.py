"""Runs as Ray tasks. Ray places them, and does one again when its machine is lost. Nothing goes by way of a disk."""

import math
import pickle
from functools import partial
from typing import Any

from rlnb.errors import UsageError
from rlnb.experiments.backends.base import Elsewhere, Plan
from rlnb.experiments.backends.ray_progress import Mailbox
from rlnb.experiments.jobs import Job, Record, failed, perform
from rlnb.vec.remote.ray_cluster import cluster_cpus, connected_ray, first_line, own_node, require_resources
from rlnb.vec.remote.serialization import Home, capture_home, pack, settle

_TASK_OPTIONS = {"num_cpus": 1, "max_retries": 3}


def _task(number: int, job: bytes, home: Home, mailbox: Any) -> Record:
    try:
        settle(home)
        loaded = pickle.loads(job)
    except Exception as error:
        record = failed(error)
        record.error = (
            f"A Ray worker failed to load the run: {record.error}. Every machine needs the packages that it uses. "
            "Send modules of your own with ray.init(runtime_env={'working_dir': '.'})."
        )
        return record
    # As bytes, so that the mailbox need not import torch. During `ray.get`, Ray would give this CPU to another run.
    return perform(loaded, lambda record: mailbox.ask.remote(number, pickle.dumps(record)).future().result())


class OnRay(Elsewhere):
    def __init__(self, n_workers: int | None, options: dict[str, Any]) -> None:
        self._n_workers, self._options = n_workers, _TASK_OPTIONS | options
        self._ray: Any = None
        self._mailbox: Any = None
        # Every job so far, by its number, and the numbers of those under way, by their results to come.
        self._jobs: list[Job] = []
        self._pending: dict[Any, int] = {}

    def close(self) -> None:
        if self._mailbox is not None and self._ray.is_initialized():
            for result in self._pending:
                self._ray.cancel(result, force=True)
            self._ray.kill(self._mailbox)
        self._mailbox, self._pending = None, {}

    def _connect(self) -> None:
        self._ray = ray = connected_ray()
        try:
            self._remote_task = ray.remote(**self._options)(_task)
        except (AssertionError, TypeError, ValueError) as error:
            raise UsageError(f"ray_options is not valid for a task: {error}") from None
        require_resources(ray, self._options)
        # On this machine, which cannot be lost. Ray ignores a soft wish from an actor that needs no CPU.
        beside = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        here = beside(own_node(ray), soft=False)
        self._mailbox = ray.remote(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here)(Mailbox).remote()

    def _room(self, plan: Plan) -> float:
        """Jobs that are known beforehand are all handed in at once, so that an autoscaler sees the demand."""
        if self._n_workers is not None or not plan.adaptive:
            return self._n_workers or math.inf
        return max(1, cluster_cpus(self._ray) // (self._options["num_cpus"] or 1))

    def work(self, plan: Plan) -> None:
        if (job := plan.next_job()) is None:
            return
        if self._mailbox is None:
            self._connect()
        ray, answers = self._ray, dict[int, bool]()
        submit = partial(self._submit, ray.put(capture_home()))
        submit(job)
        while self._pending:
            while len(self._pending) < self._room(plan) and (job := plan.next_job()) is not None:
                submit(job)
            questions = ray.get(self._mailbox.exchange.remote(answers))
            answers = {
                ticket: number in self._pending.values() and plan.progressed(self._jobs[number], pickle.loads(message))
                for ticket, number, message in questions
            }
            for result in ray.wait(list(self._pending), num_returns=len(self._pending), timeout=0)[0]:
                plan.finished(self._jobs[self._pending[result]], self._record(result))
                del self._pending[result]
            if not self._pending and (job := plan.next_job()) is not None:
                submit(job)

    def _submit(self, home: Any, job: Job) -> None:
        self._pending[self._remote_task.remote(len(self._jobs), pack(job), home, self._mailbox)] = len(self._jobs)
        self._jobs.append(job)

    def _record(self, result: Any) -> Record:
        try:
            return self._ray.get(result)
        except self._ray.exceptions.RayError as error:
            advice = "It may crash its process or run out of memory, or a machine may lack rlnb."
            return Record("failed", error=f"Ray gave the run up ({first_line(error)}). {advice}", traceback=str(error))
