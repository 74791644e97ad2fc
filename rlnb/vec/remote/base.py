"""The base class of `SubprocVecEnv` and `RayVecEnv`: assigning envs to workers, and handling worker failures."""

import logging
import pickle
import threading
import time
import warnings
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.spaces import Obs, layout, map_arrays
from rlnb.vec.base import VecEnvIndices, VecEnvStepReturn
from rlnb.vec.group import SENT_MASK, Events, GroupedVecEnv
from rlnb.vec.remote.exit_codes import explain_exit_code
from rlnb.vec.remote.serialization import ParentState, pack
from rlnb.vec.remote.worker_errors import WorkerError, rebuild_exception, timeout_error, traceback_from_dump
from rlnb.vec.remote.workers.process import WorkerExit

# Restarting stops after MAX_FAILURES failures of one worker, each within STEPS_TO_RECOVER steps of the one before.
MAX_FAILURES = 5
STEPS_TO_RECOVER = 10
_EPISODE_END_KEYS = ("episode", "terminal_observation", "is_success")
# After one failure the other workers get this long to reply, so that simultaneous failures are detected too.
SECONDS_AFTER_FAILURE = 0.5
_RECOVERY_ADVICE = (
    "A model is unharmed: resume(), like reset(), starts the env again. restart=True does so without stopping."
)
# Phrases for error messages that say what a worker was doing. Replies to `STEP_OR_RESET` carry observations.
MAKING, STEP_OR_RESET = "while it was being made", ("in step()", "in reset()")

# A worker's number -> the arguments for it.
Requests = dict[int, tuple[Any, ...]]
# A worker's number -> its result, or its WorkerError.
Outcomes = dict[int, Any]


class RemoteVecEnv(GroupedVecEnv):
    """A subclass sends requests to workers, each of which holds an `EnvGroup`, and fills `_batch` and `_rewards`."""

    _batch: Obs
    _rewards: np.ndarray
    _packed: list[bytes]
    _parent_state: ParentState
    # The action masks that came with the latest step, while they are known to be current.
    _sent_masks: list[Any] | None = None
    _wants_masks = False

    def _assign_envs(self, n_envs: int, n_workers: int | None, step_timeout: float | None, restart: bool) -> None:
        n_workers = checks.optional(checks.Number(1, n_envs, whole=True))("n_workers", n_workers) or n_envs
        self.step_timeout = checks.optional(checks.positive)("step_timeout", step_timeout)
        self.restart, self.closed = checks.flag("restart", restart), False
        self._shares = [range(n_envs * k // n_workers, n_envs * (k + 1) // n_workers) for k in range(n_workers)]
        self._owners = [worker for worker, share in enumerate(self._shares) for _ in share]
        # A widget may ask for a frame while another thread trains.
        self._lock = threading.RLock()
        self._step_ticket: int | None = None
        self._running, self._warned = set[int](), set[str]()
        # Workers whose episodes were lost, and why.
        self._lost: dict[int, WorkerError] = {}
        self._failures, self._failed_at = [0] * n_workers, [0] * n_workers
        # The attributes and seeds to restore in a restarted env, and its last observation and info for the truncation.
        self._assigned: list[dict[str, Any]] = [{} for _ in range(n_envs)]
        self._seed_sources: list[np.random.Generator | None] = [None] * n_envs
        self._last_obs: Obs = None
        self._last_infos: list[dict[str, Any]] = [{}] * n_envs

    @abstractmethod
    def _post(self, doing: str, method: str, requests: Requests) -> int:
        """Send requests for a method of `EnvGroup`, and return a ticket. `doing` is for messages: "in step()"."""

    @abstractmethod
    def _post_step(self, actions: Any, workers: Iterable[int]) -> int:
        """`_post` for a step, with the actions of all the envs."""

    @abstractmethod
    def _collect(self, ticket: int, workers: Collection[int], doing: str, timed: bool, wait_for_all: bool) -> Outcomes:
        """Wait for the workers' replies. Unless `wait_for_all` is set, the wait ends soon after the first failure."""

    @abstractmethod
    def _restart_process(self, worker: int) -> None:
        """Replace a worker with a new one that has new envs."""

    def __reduce__(self) -> Any:
        name = type(self).__name__
        raise UsageError(f"A {name} cannot be copied or pickled. Make a new one from the same functions.")

    def _is_running(self, worker: int) -> bool:
        """False once a worker has been found dead or has been terminated."""
        return worker in self._running

    def _worker_name(self, worker: int, index: int | None = None) -> str:
        share = self._shares[worker]
        if index is None and len(share) > 1:
            return f"The worker of envs {share[0]} to {share[-1]}"
        return f"Env {share[0] if index is None else index}"

    def _make(self, workers: Iterable[int], again: bool) -> Outcomes:
        shares = {worker: self._shares[worker] for worker in workers}
        requests = {
            k: (self._worker_name(k), s.start, self._packed[s.start : s.stop], self._parent_state, again)
            for k, s in shares.items()
        }
        return self._call(MAKING, "make", requests)

    def _make_again(self, worker: int, expected: gym.Space) -> None:
        for observation_space, _ in self._make([worker], again=True)[worker][0]:
            if layout(observation_space) != layout(expected):
                raise UsageError(
                    f"{self._worker_name(worker)} came back with another observation_space: {observation_space}."
                )

    def _messages(self, doing: str, method: str, requests: Requests) -> dict[int, bytes]:
        try:
            return {worker: pack((doing, method, args)) for worker, args in requests.items()}
        except Exception as error:
            raise UsageError(f"The arguments {doing} cannot be sent to another process: {error}.") from error

    def _decode_reply(self, reply: bytes) -> Any:
        """Deserialize a reply into its result or its WorkerError, and show the warnings that came with it."""
        result, failure, warned = pickle.loads(reply)
        for message, category in warned:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, category, stacklevel=1)
        return result if failure is None else rebuild_exception(*failure)

    def _recovery_advice(self, doing: str) -> str:
        return "" if self.restart or doing == MAKING else f" {_RECOVERY_ADVICE}"

    def _exit_error(self, worker: int, doing: str, worker_exit: WorkerExit) -> WorkerError:
        self._running.discard(worker)
        who, lines = self._worker_name(worker, worker_exit.active_env), traceback_from_dump(worker_exit.dump)
        if worker_exit.exit_code is None:
            slow = "" if self.restart else " If it is only slow, raise step_timeout."
            return timeout_error(
                f"{who} hung {doing}: it gave no answer within step_timeout={self.step_timeout:g} seconds, so its "
                f"process was ended.{slow}{self._recovery_advice(doing)}{lines}"
            )
        ending, cause = explain_exit_code(worker_exit.exit_code)
        when = doing if worker_exit.active_env is not None or doing == MAKING else "between calls"
        return WorkerError(f"{who} died {when}: its process {ending}. {cause}{self._recovery_advice(doing)}{lines}")

    def _annotate_interrupt(self, interrupt: KeyboardInterrupt, late: list[int], started: float, doing: str) -> None:
        if (seconds := time.monotonic() - started) > 1 and late:
            interrupt.add_note(
                f"{self._worker_name(min(late))} had not answered for {seconds:.0f} s {doing}. If it has hung, close() "
                f"ends it, and {type(self).__name__}(..., step_timeout=...) shows the line that it is stuck on."
            )

    def _collect_step(self, ticket: int, workers: Sequence[int]) -> Outcomes:
        return self._collect(ticket, workers, "in step()", timed=True, wait_for_all=self.restart)

    def _require_open(self) -> None:
        if self.closed:
            raise UsageError(f"This {type(self).__name__} has been closed. Make a new one.")

    def _call(self, doing: str, method: str, requests: Requests, timed: bool = False) -> Outcomes:
        outcomes = self._collect(self._post(doing, method, requests), requests, doing, timed, wait_for_all=False)
        self._raise_any(outcomes)
        return outcomes

    def _raise_any(self, outcomes: Outcomes) -> None:
        failures = {worker: each for worker, each in sorted(outcomes.items()) if isinstance(each, WorkerError)}
        self._lost |= {worker: failure for worker, failure in failures.items() if not self._is_running(worker)}
        for failure in failures.values():
            raise failure

    def _replace(self, worker: int) -> None:
        self._restart_process(worker)
        for index in self._shares[worker]:
            for name, value in self._assigned[index].items():
                self._call(f"in set_attr({name!r})", "set_attr", {worker: ([index], name, value)})

    def _restart_dead_workers(self, workers: Iterable[int]) -> None:
        self._require_open()
        for worker in workers:
            if not self._is_running(worker):
                self._lost.setdefault(worker, WorkerError(f"The worker of env {self._shares[worker][0]} has ended."))
                self._replace(worker)

    def _ask(self, method: str, indices: VecEnvIndices, *args: Any) -> list[Any]:
        if method in ("set_attr", "env_method", "apply"):
            self._sent_masks = None
        wanted, by_worker = self._get_indices(indices), dict[int, list[int]]()
        for index in wanted:
            by_worker.setdefault(self._owners[index], []).append(index)
        with self._lock:
            doing, requests = f"in {method}({args[0]!r})", {k: (own, *args) for k, own in by_worker.items()}
            self._restart_dead_workers(by_worker)
            try:
                outcomes = self._call(doing, method, requests)
            except WorkerError:
                # A method may have had its effect in the other envs, so it is not called twice.
                if not self.restart or method == "env_method" or all(map(self._is_running, by_worker)):
                    raise
                self._restart_dead_workers(by_worker)
                outcomes = self._call(doing, method, requests)
        answers = {worker: iter(outcome) for worker, outcome in outcomes.items()}
        return [next(answers[self._owners[index]]) for index in wanted]

    def _action_masks(self) -> list[Any]:
        """Only the first call needs a round trip of its own, and any after a reset or a restart."""
        if self._sent_masks is None or any(mask is None for mask in self._sent_masks):
            self._wants_masks = True
            self._sent_masks = self._ask("send_masks", None, "action_masks")
        return self._sent_masks

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        wanted = self._get_indices(indices)
        super().set_attr(attr_name, value, wanted)
        for index in wanted:
            self._assigned[index][attr_name] = value

    def _reset_request(self, worker: int, fresh_seeds: bool) -> tuple[Any, ...]:
        """A restarted env gets a seed derived from its last one, because the same seed would repeat its episodes."""
        seeds = []
        for index in self._shares[worker]:
            seed, source = self._seeds[index] if not fresh_seeds else None, self._seed_sources[index]
            if seed is not None:
                self._seed_sources[index] = np.random.default_rng(seed)
            elif source is not None and worker in self._lost:
                seed = int(source.integers(2**31))
            seeds.append(seed)
        return seeds, [{} if fresh_seeds else self._options[index] for index in self._shares[worker]]

    def reset(self) -> Obs:
        with self._lock:
            self._moves += 1
            self._latest_step = self._sent_masks = None
            self._step_ticket, all_workers = None, range(len(self._shares))
            self._restart_dead_workers(all_workers)
            requests = {worker: self._reset_request(worker, fresh_seeds=False) for worker in all_workers}
            ticket = self._post("in reset()", "reset", requests)
            outcomes = self._collect(ticket, all_workers, "in reset()", timed=True, wait_for_all=self.restart)
            self._raise_unless_restartable(outcomes)
            for worker, outcome in outcomes.items():
                infos = self._restart(worker, outcome, requests[worker]) if type(outcome) is not list else outcome
                self.reset_infos[self._shares[worker].start : self._shares[worker].stop] = infos
            self._lost.clear()
            self._reset_seeds()
            self._reset_options()
            return self._observations()

    def step_async(self, actions: np.ndarray) -> None:
        actions, workers = self._one_each(actions), range(len(self._shares))
        with self._lock:
            self._require_open()
            if self._lost and not self.restart:
                reason = str(next(iter(self._lost.values()))).partition("\n")[0]
                raise UsageError(f"Call reset() first, since an episode has been lost. {reason}")
            self._moves += 1
            self._step_ticket = self._sent_masks = None
            self._stepping = [worker for worker in workers if worker not in self._lost] if self._lost else workers
            self._step_ticket = self._post_step(actions, self._stepping)

    def step_wait(self) -> VecEnvStepReturn:
        with self._lock:
            self._require_open()
            ticket, self._step_ticket = self._step_ticket, None
            if ticket is None:
                raise UsageError("step_wait() has no step to wait for. Call step_async(actions) first.")
            outcomes = self._collect_step(ticket, self._stepping) | self._lost
            events: Events = {}
            for worker, outcome in outcomes.items():
                if type(outcome) is not dict:
                    self._raise_unless_restartable(outcomes)
                    outcome = self._truncate_and_restart(worker, outcome)
                events |= outcome
            dones, self._last_infos = self._dones_and_infos(events)
            self._latest_step = dones, self._last_infos
            if self._wants_masks:
                self._sent_masks = [info.pop(SENT_MASK, None) for info in self._last_infos]
            return self._observations(), self._rewards.copy(), dones, self._last_infos

    def _observations(self) -> Obs:
        if self.restart:
            # A worker may die halfway through writing, and the caller may change what it is given.
            self._last_obs = map_arrays(np.ndarray.copy, self._batch)
        return map_arrays(np.ndarray.copy, self._batch)

    def _raise_unless_restartable(self, outcomes: Outcomes) -> None:
        """A UsageError is raised even with restart=True, because a new env would repeat the same mistake."""
        self._raise_any({k: each for k, each in outcomes.items() if not self.restart or isinstance(each, UsageError)})

    def _truncate_and_restart(self, worker: int, failure: WorkerError) -> Events:
        """Restart a worker, and end its envs' episodes as truncated at their last observations."""
        if self._last_obs is None:
            raise failure
        share, infos = self._shares[worker], []
        for index in share:
            # The last info is carried over, because callbacks rely on an env's usual keys.
            info = {key: value for key, value in self._last_infos[index].items() if key not in _EPISODE_END_KEYS}
            last = map_arrays(lambda array, index=index: array[index : index + 1].copy()[0], self._last_obs)  # type: ignore[misc]
            infos.append(info | {"TimeLimit.truncated": True, "terminal_observation": last})
        reset_infos = self._restart(worker, failure)
        self._rewards[share.start : share.stop] = 0
        return {index: (info, new or {}) for index, info, new in zip(share, infos, reset_infos, strict=True)}

    def _restart(self, worker: int, failure: WorkerError, request: tuple[Any, ...] | None = None) -> list[Any]:
        """Replace a worker and reset its envs, until that works or has failed too often. Returns the reset infos."""
        while True:
            self._lost[worker] = failure
            recovered = self._moves - self._failed_at[worker] > STEPS_TO_RECOVER
            self._failures[worker], self._failed_at[worker] = (
                1 if recovered else self._failures[worker] + 1,
                self._moves,
            )
            if self._failures[worker] >= MAX_FAILURES:
                self._failures[worker] = 0
                failure.args = (f"restart=True gave up after {MAX_FAILURES} failures in a row. The last: {failure}",)
                raise failure
            logging.getLogger("rlnb").warning("Restarting; its episode counts as truncated. %s", failure)
            try:
                self._replace(worker)
                requests = {worker: request or self._reset_request(worker, fresh_seeds=True)}
                infos = self._call("in reset()", "reset", requests, timed=True)[worker]
            except WorkerError as error:
                failure = error
            else:
                del self._lost[worker]
                return infos
