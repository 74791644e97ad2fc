"""Rounds of off-policy steps and updates in one call.

The algorithm's own `_update` runs once for each call, on a planner in place of its engine, and the kernel repeats that.
"""

import math
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlnb.buffers.replay import NStepReplayBuffer, ReplayBuffer, Transitions
from rlnb.engines.fused.planning import NoPlan, Planner, address
from rlnb.nets.learning_rates import OWN_RATE
from rlnb.nets.noise import NormalActionNoise, VectorizedActionNoise
from rlnb.schedules import scheduled, value_at
from rlnb.spaces import map_arrays, pick
from rlnb.training.callbacks.base import BaseCallback, may_read_logs
from rlnb.training.compiled_loop import kernels
from rlnb.training.compiled_loop.base import FEWEST_STEPS, NO_PLAN, Loop, next_limit, rows, uses_own

# Updates may differ with their number, as TD3's do. So many in a row are planned at most.
MOST_PLANS = 8
# Where Python makes the updates, a call for fewer steps than this costs more than it saves.
FEWEST_BETWEEN_UPDATES = 16
_CHANGING = ("num_timesteps", "_n_updates", "_episode_num", "_reported_at", "_dumped_at", "exploration_rate")
_UPDATING = (
    "train _make_due_updates _update _descend _move_targets _improve_actor _adjust_ent_coef _update_learning_rate"
)


class _Count(int):
    """`_n_updates` while planning. It notes each number that it is divided by."""

    periods: list[int]

    def __add__(self, other: int) -> "_Count":
        (result := _Count(int(self) + other)).periods = self.periods
        return result

    def __mod__(self, period: int) -> int:
        self.periods.append(period)
        return int(self) % period


class ReplayLoop(Loop):
    def __init__(self, model: Any, callback: BaseCallback | None) -> None:
        super().__init__(model, callback, kernel := kernels.Replay())
        if (
            not uses_own(model, "_explore _stepped _collect _count_episodes")
            or model._has_own_predict
            or may_read_logs(callback)
        ):
            raise NoPlan
        self._is_greedy = hasattr(model, "exploration_schedule")
        methods = " ".join(name for name in _UPDATING.split() if hasattr(model, name))
        self._plans_updates = (
            uses_own(model, methods) and not model._subclass_sets_rates and not hasattr(model, "__del__")
        )
        members = (pair for cls in type(model).__mro__ for pair in vars(cls).items())
        self._changing = [*_CHANGING, *(name for name, each in members if type(each) is scheduled)]
        # By id, each replay and the step at which it was first seen to be valid.
        self._first_seen: dict[int, tuple[object, int]] = {}
        self._example: Any = None
        kernel.actions = np.zeros((model.n_envs, model.replay_buffer.action_dim), np.float32)
        kernel.choices, kernel.results = getattr(model, "_choices", 0), np.zeros((0, 0))

    def _advance(self, most_steps: int) -> bool:
        model, kernel, storage, buffer = self.model, self.kernel, self.model._storage, self.model.replay_buffer
        now, count, (frequency, unit) = model.num_timesteps, model.n_envs, model.train_freq
        is_plain = type(buffer) in (ReplayBuffer, NStepReplayBuffer) and not buffer.optimize_memory_usage
        if not is_plain or unit != "step" or storage.buffer is not buffer or not uses_own(buffer, "add _store"):
            return False
        if buffer._added * count < min(now, model.learning_starts + 1):
            return False
        end = model._last_step(min(model._budget.total, model._next_report))
        reserved = len(buffer.rewards) - buffer._added if len(buffer.rewards) < buffer.buffer_size else most_steps
        most_steps = min(most_steps, (end - now) // count, reserved)
        kernel.round_steps, kernel.frequency = storage.steps * storage.is_collecting, frequency
        kernel.updates_due, kernel.steps_before_learning = storage.updates_due, (model.learning_starts - now) // count
        kernel.gradient_steps = frequency * count if model.gradient_steps == -1 else model.gradient_steps
        if kernel.round_steps >= frequency:
            return False
        self._stand_in = object.__new__(type(model)) if self._plans_updates else None
        rate_before = self._rate()
        plans = self._plan_updates()
        steps_to_update = 0 if kernel.updates_due else max(frequency - kernel.round_steps, kernel.steps_before_learning)
        if not plans and kernel.gradient_steps and steps_to_update < FEWEST_BETWEEN_UPDATES:
            return False
        progress = _progress(now, count, most_steps, model._budget.total)
        planner, epsilons, most_steps = self._plan_steps(progress, most_steps)
        if most_steps < FEWEST_STEPS and not (plans and (kernel.updates_due or most_steps)):
            return False
        self._load_buffer(progress)
        with self.calling(most_steps, any(each.wakes_helper for each in (planner, *(plan[0] for plan in plans)))):
            self._take_steps(epsilons)
            self._take_updates(plans, rate_before)
        if kernel.outcome == kernels.UPDATE_FAILED:
            self._repeat_in_python()
        return bool(kernel.steps or kernel.updates)

    def _rate(self) -> float | None:
        groups = (group for each in self.model._optimizers() for group in each.param_groups)
        return next((group["lr"] for group in groups if OWN_RATE not in group), None)

    def _plan_steps(self, progress: list[float], most_steps: int) -> tuple[Planner, list[float], int]:
        model, kernel, count = self.model, self.kernel, self.model.n_envs
        epsilons = list(map(model.exploration_schedule, progress[:-1])) if self._is_greedy else [0.0] * most_steps
        kernel.chances = np.array(epsilons, float)
        kernel.chances[: max(-((model.num_timesteps - model.learning_starts) // count), 0)] = 1.0
        planner, kernel.chosen, kernel.act_plan, kernel.target_plan = self.planner(), kernel.actions, NO_PLAN, NO_PLAN
        try:
            kernel.chosen = planner.act(self.collector.obs).reshape(count, -1)
            kernel.act_plan = np.array(planner.table(), np.int64)
            if not np.may_share_memory(kernel.chosen, planner.variants[0].program.parts.outputs):
                raise NoPlan
        except NoPlan:
            most_steps = int(np.argmax([*(kernel.chances < 1), True]))
        kernel.steps_to_target = kernel.target_period = sys.maxsize
        if self._is_greedy:
            kernel.target_period = model.target_update_interval // count or 1
            position = (model._steps_before + model.num_timesteps) // count
            kernel.steps_to_target = kernel.target_period - position % kernel.target_period
        if kernel.steps_to_target <= most_steps:
            try:
                if not uses_own(model, "_move_targets"):
                    raise NoPlan
                self._target_planner = Planner(model._engines.current, {})
                self._target_planner.move_targets(model.tau)
                kernel.target_plan = np.array(self._target_planner.table(), np.int64)
            except NoPlan:
                most_steps = kernel.steps_to_target - 1
        noise = getattr(model, "action_noise", None)
        each = [] if noise is None else noise.noises if type(noise) is VectorizedActionNoise else [noise]
        kernel.has_noise, kernel.noise = bool(each), np.zeros((2, *kernel.actions.shape))
        for index, one in enumerate(each):
            if type(one) is not NormalActionNoise or one._dtype != "float32" or len(each) != count:
                raise NoPlan
            kernel.noise[0, index], kernel.noise[1, index] = one._mu.ravel(), one._sigma.ravel()
        return planner, epsilons, most_steps

    def _minibatch(self) -> tuple[Any, dict[int, int]]:
        """One like the buffer's, and where the kernel puts each of its arrays."""
        kernel, buffer, size = self.kernel, self.model.replay_buffer, self.model.batch_size
        key = size, buffer.n_steps, [pick(self.collector.obs, path).dtype for path in self.paths]
        if self._example is None or self._example[0] != key:
            obs, following = (
                map_arrays(lambda a: np.zeros((size, *a.shape[1:]), a.dtype), self.collector.obs) for _ in "ab"
            )
            actions, zeros = np.zeros((size, buffer.action_dim), buffer.actions.dtype), np.zeros(size, np.float32)
            discounts, sources = zeros if buffer.n_steps > 1 else None, dict[int, int]()
            batch = buffer._as_samples(Transitions(obs, actions, following, zeros, zeros, discounts))

            def place_of(array: np.ndarray) -> np.ndarray:
                sources[id(array)] = address(place := rows(np.zeros(array.shape, np.float32)))
                return place

            last = np.zeros((size, 1), np.float32) if discounts is None else place_of(batch.discounts)
            kernel.batch = (*map(place_of, (batch.actions, batch.rewards, batch.dones)), last)
            kernel.places = np.zeros(size, np.int64)
            for path, part in zip(self.paths, kernel.parts, strict=True):
                part.batch, part.batch_next = place_of(pick(obs, path)), place_of(pick(following, path))
            self._example = key, batch, sources
        return self._example[1:]

    def _plan_updates(self) -> list[tuple[Planner, dict[str, float], list[str]]]:
        """For each of the next few updates: its plan, its diagnostics, and those of them that the kernel fills in."""
        model, kernel, stand_in, plans = self.model, self.kernel, self._stand_in, list[Any]()
        batch, sources = self._minibatch()
        kernel.update_plans, kernel.most_updates, kernel.updates = NO_PLAN[None], 0, 0
        if stand_in is None or not model._n_updates or model._is_first_update:
            return []
        if not uses_own(model.replay_buffer, "sample _minibatch"):
            return []
        model._update_learning_rate(model._optimizers())
        vars(stand_in).update(vars(model))
        (number := _Count(model._n_updates)).periods = periods = [1]
        try:
            while len(plans) < min(math.lcm(*periods), MOST_PLANS):
                planner = Planner(model._engines.current, sources, model, self._changing)
                vars(stand_in).update(_engines=SimpleNamespace(current=planner), _n_updates=number + len(plans))
                stats = type(model)._update(stand_in, batch)
                plans.append((planner, stats, planner.results(stats)))
        except NoPlan:
            return []
        # A loss may read something that each step changes, such as the buffer's size. Its replay then does not last.
        seen = [self._first_seen.setdefault(id(v), (v, model.num_timesteps))[1] for p in plans for v in p[0].variants]
        if model.num_timesteps in seen:
            return []
        tables = [planner.table() for planner, _, _ in plans]
        kernel.update_plans = np.array(
            [each + each[-1:] * (max(map(len, tables)) - len(each)) for each in tables], np.int64
        )
        kernel.most_updates = (
            self.limits["updates"] if math.lcm(*periods) <= MOST_PLANS else min(self.limits["updates"], MOST_PLANS)
        )
        kernel.results = np.zeros((kernel.most_updates, max(len(stats) for _, stats, _ in plans)))
        return plans

    def _load_buffer(self, progress: list[float]) -> None:
        model, kernel, buffer = self.model, self.kernel, self.model.replay_buffer
        kernel.columns = buffer.actions, buffer.rewards, buffer.dones, buffer.timeouts
        kernel.added, kernel.buffer_size = buffer._added, buffer.buffer_size
        kernel.discounts = float(getattr(buffer, "gamma", 1)) ** np.arange(buffer.n_steps + 1)
        kernel.handles_timeouts = bool(buffer.handle_timeout_termination)
        self._raw_obs = map_arrays(np.array, model._storage.raw_obs)
        for path, part in zip(self.paths, kernel.parts, strict=True):
            part.stored, part.stored_next = (
                rows(pick(e, path), 2) for e in (buffer.observations, buffer.next_observations)
            )
            part.before = rows(pick(self._raw_obs, path))
        setting, first = model.learning_rate, -kernel.round_steps % kernel.frequency
        kernel.learning_rates = np.full(len(progress), 0.0 if callable(setting) else setting)
        if callable(setting) and kernel.most_updates:
            ends = slice(first, None, kernel.frequency)
            kernel.learning_rates[ends] = [value_at("learning_rate", setting, each) for each in progress[ends]]
            kernel.learning_rates[0] = value_at("learning_rate", setting, progress[0])
        kernel.episodes_before, kernel.log_interval = model._episode_num, model._budget.log_interval or 0
        kernel.first_dump = -((model.num_timesteps - model._next_dump) // model.n_envs)

    def _take_steps(self, epsilons: list[float]) -> None:
        model, kernel, storage = self.model, self.kernel, self.model._storage
        model.replay_buffer._added, storage.raw_obs = kernel.added, self._raw_obs
        storage.is_collecting, storage.steps = kernel.round_steps > 0, kernel.round_steps
        storage.updates_due = kernel.updates_due
        if self._is_greedy and kernel.steps and epsilons[kernel.steps - 1] != model.exploration_rate:
            model._follow_schedule(epsilons[kernel.steps - 1])
        model._episode_num += kernel.ended

    def _take_updates(self, plans: list[tuple[Planner, dict[str, float], list[str]]], rate: float | None) -> None:
        model, kernel = self.model, self.kernel
        for index, row in enumerate(kernel.results[: kernel.updates].tolist()):
            _, stats, computed = plans[index % len(plans)]
            model._measured.append(stats | {name: x for name, x in zip(stats, row, strict=False) if name in computed})
        vars(model)["_n_updates"] += kernel.updates
        self.limits["updates"] = next_limit(kernel.updates, self.limits["updates"], self.seconds)
        if callable(model.learning_rate) and (rate := kernel.learning_rate if kernel.updates else rate) is not None:
            for optimizer in model._optimizers():
                model._rates.apply(optimizer, rate, model.learning_rate)
        if kernel.outcome == kernels.LOG_DUE:
            ended = self.collector.episode_starts.nonzero()[0].tolist()
            model._episode_num -= len(ended)
            model._count_episodes(ended)

    def _repeat_in_python(self) -> None:
        """The update on the same minibatch, for the error that names the cause."""
        model, storage, normalizer = self.model, self.model._storage, self.normalizer
        self._plans_updates, due, storage.updates_due = False, storage.updates_due, 0
        buffer = model.replay_buffer
        batch = buffer._normalized(buffer._gather(self.kernel.places, normalizer), normalizer)
        try:
            model._measured.append(model._update(buffer._as_samples(batch)))
        finally:
            model._end_update()
        model._n_updates, storage.updates_due = model._n_updates + 1, due - 1


def _progress(now: int, count: int, steps: int, total: int) -> list[float]:
    """`_current_progress_remaining`, now and after each of so many steps."""
    return np.maximum(1.0 - (now + count * np.arange(steps + 1)) / total, 0.0).tolist()
