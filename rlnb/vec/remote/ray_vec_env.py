"""`RayVecEnv`, which steps its envs on Ray actors."""

import itertools
import math
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.spaces import leaves, pick
from rlnb.vec.group import env_functions, new_batch, require_alike
from rlnb.vec.remote.base import MAKING, SECONDS_AFTER_FAILURE, STEP_OR_RESET, Outcomes, RemoteVecEnv, Requests
from rlnb.vec.remote.ray_actor import WorkerActor
from rlnb.vec.remote.ray_cluster import cluster_cpus, connected_ray, first_line, own_node, require_resources
from rlnb.vec.remote.serialization import capture_parent_state, pack_functions
from rlnb.vec.remote.worker_errors import WorkerError, timeout_error
from rlnb.vec.remote.workers.process import SECONDS_IF_BUSY, SECONDS_TO_CLOSE, WorkerExit

_POLL_SECONDS = 0.1
# An actor reports a hang itself. One that is silent for this much longer has lost its machine or its network.
_SECONDS_OF_SILENCE = 30.0
# Actors reserve no CPU: an env that waits on I/O needs none, and an actor that needs one might never be scheduled.
_ACTOR_OPTIONS = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}


class RayVecEnv(RemoteVecEnv):
    """Steps its envs on the machines of a Ray cluster. Use it when one machine is too small for them.

    It uses the Ray that you have started, or else starts a local one. Failures are as in `SubprocVecEnv`, and a
    machine that is lost counts as the death of its workers.

    Args:
        env_fns: One function for each env, which makes and returns it.
        n_workers: How many actors share the envs. By default one for each CPU of the cluster, or for each env if fewer.
        step_timeout: The seconds that a step or a reset may take before its worker counts as hung.
        restart: Start a worker again when it raises, dies or hangs, and count its episodes as truncated.
        ray_options: Ray's options for each actor, such as `num_gpus` or `resources`.
    """

    def __init__(
        self,
        env_fns: Sequence[Callable[[], gym.Env]],
        *,
        n_workers: int | None = None,
        step_timeout: float | None = None,
        restart: bool = False,
        ray_options: dict[str, Any] | None = None,
    ) -> None:
        functions = env_functions("RayVecEnv", env_fns)
        # This first call only checks the arguments, so that a mistake is reported before Ray's slow start.
        self._assign_envs(len(functions), n_workers, step_timeout, restart)
        options = _ACTOR_OPTIONS | checks.keywords("ray_options", ray_options)
        self._packed, self._parent_state = pack_functions(functions), capture_parent_state()
        self._ray = ray = connected_ray()
        self._assign_envs(len(functions), n_workers or min(len(functions), cluster_cpus(ray)), step_timeout, restart)
        self._node, self._actor_class = own_node(ray), _remote_class(ray, options)
        require_resources(ray, options)
        # The pending replies by ticket and then by worker, and each worker's latest reply.
        self._awaited: dict[int, dict[int, Any]] = {}
        self._latest: dict[int, Any] = {}
        self._tickets, all_workers = itertools.count(1), range(len(self._shares))
        self._actors = {worker: self._actor_class.remote() for worker in all_workers}
        self._end_actors = weakref.finalize(self, _end_actors, ray, self._node, self._actors, self._latest)
        try:
            made = self._make(all_workers, again=False)
            spaces = [pair for worker in all_workers for pair in made[worker][0]]
            require_alike(spaces)
            self._space = spaces[0][0]
            self._paths = [path for path, _ in leaves(self._space)]
            self._batch, self._rewards = new_batch(self._space, len(functions)), np.zeros(len(functions), np.float32)
            self._detach(all_workers)
            super().__init__(len(functions), *spaces[0])
        except BaseException:
            self.close()
            raise
        self.metadata = made[0][1]

    def _detach(self, workers: Collection[int]) -> None:
        self._call(MAKING, "detach", dict.fromkeys(workers, (self._space,)))
        self._running.update(workers)

    def _restart_process(self, worker: int) -> None:
        self._require_open()
        self._running.discard(worker)
        _end_actors(self._ray, self._node, {worker: self._actors[worker]}, self._latest)
        self._actors[worker] = self._actor_class.remote()
        self._make_again(worker, self._space)
        self._detach([worker])

    def _post(self, doing: str, method: str, requests: Requests) -> int:
        if own_node(self._ray) != self._node:
            raise UsageError("Ray has been shut down, and this RayVecEnv's envs with it. Make a new one.")
        messages, ticket = self._messages(doing, method, requests), next(self._tickets)
        timeout = self.step_timeout if doing in STEP_OR_RESET else None
        replies = {k: self._actors[k].forward.remote(message, timeout) for k, message in messages.items()}
        self._latest |= replies
        # Drop replies to interrupted requests, but keep a step's replies until `step_wait` collects them.
        self._awaited = {k: kept for k, kept in self._awaited.items() if k == self._step_ticket} | {ticket: replies}
        return ticket

    def _post_step(self, actions: Any, workers: Iterable[int]) -> int:
        return self._post("in step()", "step", {k: ([actions[i] for i in self._shares[k]],) for k in workers})

    def _collect(self, ticket: int, workers: Collection[int], doing: str, timed: bool, wait_for_all: bool) -> Outcomes:
        outcomes: Outcomes = {}
        waiting = {reply: worker for worker, reply in self._awaited.pop(ticket).items()}
        started, stop_waiting_at = time.monotonic(), math.inf
        deadline = started + self.step_timeout + _SECONDS_OF_SILENCE if timed and self.step_timeout else math.inf
        try:
            while waiting and time.monotonic() < stop_waiting_at:
                for reply in self._ray.wait(list(waiting), num_returns=len(waiting), timeout=_POLL_SECONDS)[0]:
                    worker = waiting.pop(reply)
                    outcomes[worker] = self._outcome(worker, reply, doing)
                    if not wait_for_all and isinstance(outcomes[worker], WorkerError):
                        stop_waiting_at = min(stop_waiting_at, time.monotonic() + SECONDS_AFTER_FAILURE)
                if time.monotonic() > deadline:
                    return outcomes | {worker: self._unresponsive_error(worker, doing) for worker in waiting.values()}
        except KeyboardInterrupt as interrupt:
            self._annotate_interrupt(interrupt, list(waiting.values()), started, doing)
            raise
        return outcomes

    def _outcome(self, worker: int, reply: Any, doing: str) -> Any:
        try:
            answer = self._ray.get(reply)
        except self._ray.exceptions.RayError as error:
            self._require_open()
            self._running.discard(worker)
            failure = WorkerError(
                f"{self._worker_name(worker)} died {doing}: Ray has lost its actor, or cannot start it "
                f"({first_line(error)}). Its machine may have gone, run out of memory, or lack rlnb."
                f"{self._recovery_advice(doing)}"
            )
            failure.__cause__ = error
            return failure
        if isinstance(answer, WorkerExit):
            return self._exit_error(worker, doing, answer)
        result = self._decode_reply(answer)
        if doing not in STEP_OR_RESET or isinstance(result, WorkerError):
            return result
        told, (batch, rewards) = result
        rows = slice(self._shares[worker].start, self._shares[worker].stop)
        for path in self._paths:
            pick(self._batch, path)[rows] = pick(batch, path)
        self._rewards[rows] = rewards
        return told

    def _unresponsive_error(self, worker: int, doing: str) -> WorkerError:
        self._running.discard(worker)
        self._ray.kill(self._actors[worker])
        name, advice = self._worker_name(worker), self._recovery_advice(doing)
        return timeout_error(f"{name} hung {doing}: its machine has stopped answering.{advice}")

    def close(self) -> None:
        """Close the envs and end the actors. It returns within seconds, whatever they are doing. Ray stays up."""
        self.closed = True
        if stuck := self._end_actors():
            name = self._worker_name(stuck[0])
            notice(f"{name} was still in close() after {SECONDS_TO_CLOSE:g} seconds, and was ended.")


def _remote_class(ray: Any, options: dict[str, Any]) -> Any:
    try:
        return ray.remote(**options)(WorkerActor)
    except (AssertionError, TypeError, ValueError) as error:
        raise UsageError(f"ray_options is not valid for an actor: {error}") from None


def _end_actors(ray: Any, node: str | None, actors: dict[int, Any], latest: dict[int, Any]) -> list[int]:
    """Returns the workers whose envs would not close. A worker's process ends with its actor."""
    stuck: list[int] = []
    if own_node(ray) != node:  # That Ray has been shut down, and any call would start another.
        return stuck
    with suppress(Exception):  # The cluster may be unreachable.
        try:
            last = {latest[worker]: worker for worker in actors if worker in latest}
            idle = ray.wait(list(last), num_returns=len(last), timeout=SECONDS_IF_BUSY)[0] if last else []
            closing = {actors[last[reply]].close.remote(): last[reply] for reply in idle}
            for reply in ray.wait(list(closing), num_returns=len(closing), timeout=SECONDS_TO_CLOSE + 3)[0]:
                with suppress(ray.exceptions.RayError):
                    stuck += [] if ray.get(reply) else [closing[reply]]
        finally:
            for actor in actors.values():
                ray.kill(actor)
    return stuck
