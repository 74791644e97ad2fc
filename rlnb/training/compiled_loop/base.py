"""Giving a kernel the state of the env, the normaliser and the collector, and taking it back after a call."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces

from rlnb.compiler import assembly
from rlnb.compiler.expressions import LONGEST_UNROLLED
from rlnb.compiler.program import Compiled
from rlnb.engines.fused import helper_thread
from rlnb.engines.fused.engine import FusedEngine
from rlnb.engines.fused.kernels.compiling import address_of
from rlnb.engines.fused.kernels.interpreter import compiled
from rlnb.engines.fused.planning import NoPlan, Planner, address
from rlnb.errors import diverged
from rlnb.nets.outputs import ActionMap
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, leaves, map_arrays, pick
from rlnb.training.callbacks.base import BaseCallback
from rlnb.training.compiled_loop import callbacks, kernels
from rlnb.vec.base import layers
from rlnb.vec.compiled.vec_env import CompiledVecEnv
from rlnb.vec.finite import FiniteCheck
from rlnb.vec.running_mean_std import RunningMeanStd
from rlnb.vec.wrappers.normalize import VecNormalize

# The time that a call aims at. Interrupts and widgets wait for its end.
SECONDS = 0.01
# Fewer steps are quicker in Python than a call is to set up.
FEWEST_STEPS = 4
_limits: WeakKeyDictionary[object, dict[str, int]] = WeakKeyDictionary()
NO_PLAN = np.zeros((1, 4), np.int64)


def uses_own(instance: object, methods: str) -> bool:
    return not any(is_overridden(instance, name) for name in methods.split())


def rows(array: np.ndarray, axes: int = 1) -> np.ndarray:
    """A view with one axis after the first ones."""
    if not array.flags.c_contiguous or not array.flags.writeable:
        raise NoPlan
    return array.reshape(*array.shape[:axes], math.prod(array.shape[axes:]))


def next_limit(done: int, limit: int, seconds: float) -> int:
    """It shrinks after a slow call, and grows after one that it cut short."""
    if done == limit or (done and seconds > SECONDS):
        return max(min(int(done * SECONDS / seconds), 16 * limit), 1)
    return limit


class Loop:
    """It lasts from one safe point to the next. `advance` gives False where Python must take the next step."""

    kernel: Any
    uses_masks = False

    def __init__(self, model: Any, callback: BaseCallback | None, kernel: kernels.Steps) -> None:
        self.model, self.callback, self.kernel, self.collector = model, callback, kernel, model._collector
        self.vec_env = self.collector.env
        *outer, self.env = layers(self.vec_env)
        self.normalizer = outer[0] if outer else None
        self.paths = [path for path, _ in leaves(self.env.observation_space)]
        if not (
            type(self.env) is CompiledVecEnv
            and [type(each) for each in outer] in ([], [VecNormalize])
            and all(uses_own(each, "step step_async step_wait") for each in (*outer, self.env))
            and uses_own(model, "_act _count_step")
            and not getattr(model, "use_sde", False)
            and type(model.policy._action_map) is ActionMap
            and len(self.paths) <= LONGEST_UNROLLED
            and not any(monitor.info_keywords for monitor in self.env._stepper.monitors)
        ):
            raise NoPlan
        self._compiled = Compiled(kernel, ("run",), "the training loop")
        self._has_failed = False
        # How many steps and updates fit in a call. The next loop starts from what this one has found.
        self.limits = _limits.setdefault(model._control, {"steps": 64, "updates": 2})
        self._connect()

    def _connect(self) -> None:
        kernel, stepper, count = self.kernel, self.env._stepper, self.env.num_envs
        kernel.returned, kernel.results, kernel.learning_rate = np.zeros(2, np.int64), np.zeros((0, 0)), 0.0
        kernel.env_actions, kernel.raw_rewards = rows(stepper.actions), stepper.rewards
        kernel.dones, kernel.truncations = stepper.dones, stepper.truncations
        kernel.episode_facts = stepper.truncations, stepper.returns, stepper.lengths, stepper.successes
        kernel.episodes = np.zeros((kernels.MOST_EPISODES + count, 6))
        kernel.parts = tuple(kernels.Part() for _ in self.paths)
        for path, part in zip(self.paths, kernel.parts, strict=True):
            part.raw, part.last = (rows(pick(each, path)) for each in (stepper.observations, stepper.last_observations))
            part.inputs, part.endings = np.zeros(part.raw.shape, np.float32), np.zeros((0, 0))
        kernel.return_statistics = _statistics(RunningMeanStd(), 1.0, 1.0)
        kernel.returns, kernel.gamma, kernel.is_training, kernel.scales_rewards = np.zeros(count), 0.0, False, False

    def advance(self) -> bool:
        model, collector = self.model, self.collector
        steps = callbacks.steps_to_skip(self.callback, model.num_timesteps, model.n_envs)
        if steps < FEWEST_STEPS or self._has_failed or collector.stale or collector.env is not self.vec_env:
            return False
        if type(model._engines.current) is not FusedEngine or model.policy.training or model._report.metrics:
            return False
        try:
            return self._advance(min(steps, self.limits["steps"]))
        except NoPlan:
            return False

    def take_minibatches(self, progress: Any) -> bool:
        return False

    def _advance(self, most_steps: int) -> bool:
        raise NotImplementedError

    def planner(self, sources: dict[int, int] | None = None) -> Planner:
        """It knows where the collector's observation will be."""
        parts = zip(self.paths, self.kernel.parts, strict=True)
        own = {id(pick(self.collector.obs, path)): address(part.inputs) for path, part in parts}
        return Planner(self.model._engines.current, own | (sources or {}))

    def _load(self) -> Obs:
        """Gives the observation that the kernel will keep up to date."""
        kernel, normalizer, space = self.kernel, self.normalizer, self.model.policy._action_map._space
        kernel.generator, kernel.run_table = self.model._generator, address_of(compiled().run)
        kernel.is_box, kernel.is_squashed = isinstance(space, spaces.Box), bool(self.model.policy._action_map._squashed)
        bounds = (space.low, space.high) if kernel.is_box else [getattr(space, "start", 0)] * 2
        kernel.low, kernel.high = (np.full(space.shape, each).ravel() for each in bounds)
        obs, by_key = map_arrays(np.array, self.collector.obs), dict[Any, RunningMeanStd]()
        if normalizer is not None:
            kernel.is_training, kernel.scales_rewards = bool(normalizer.training), bool(normalizer.norm_reward)
            kernel.gamma, kernel.returns = float(normalizer.gamma), np.array(normalizer.returns, float)
            kernel.return_statistics = _statistics(normalizer.ret_rms, normalizer.epsilon, normalizer.clip_reward)
            by_key = normalizer._obs_statistics() if normalizer.norm_obs else {}
        self._statistics = [by_key.get(path[0] if path else None) for path in self.paths]
        for path, part, found in zip(self.paths, kernel.parts, self._statistics, strict=True):
            part.current = rows(pick(obs, path))
            if part.current.dtype != (part.raw.dtype if found is None else np.float32):
                raise NoPlan  # `norm_obs` has changed since the latest step.
            part.statistics = found and _statistics(found, normalizer.epsilon, normalizer.clip_obs)  # type: ignore[union-attr]
            if part.endings.dtype != part.current.dtype or not part.endings.size:
                part.endings = np.empty((len(kernel.episodes), part.raw.shape[1]), part.current.dtype)
        return obs

    @contextmanager
    def calling(self, most_steps: int, wakes_helper: bool) -> Iterator[None]:
        """Run the kernel. The block then takes over what it did, even if the env raised."""
        kernel, env, error = self.kernel, self.env, None
        obs = self._load()
        kernel.most_steps, kernel.steps, kernel.ended, kernel.outcome = most_steps, 0, 0, kernels.FINISHED
        with env._lock:
            memory, code = env._push().memory, env._compiled.program.code
            kernel.env_context, kernel.env_end, kernel.env_limit = (
                memory.address,
                memory.context[assembly.END],
                memory.limit,
            )
            kernel.step_env = code.address("step")
            kernel.find_masks = code.address("find_masks") if self.uses_masks else 0
            self._compiled.push()
            if wakes_helper:
                helper_thread.wake()
            start = time.perf_counter()
            try:
                self._compiled.call("run.without_gil")
            except BaseException as raised:
                error = raised
            self.seconds = time.perf_counter() - start
            self._compiled.pull()
            self.limits["steps"] = max(next_limit(kernel.steps, self.limits["steps"], self.seconds), FEWEST_STEPS)
            has_stepped = error is None and kernel.outcome in (kernels.FINISHED, kernels.LOG_DUE, kernels.NOT_FINITE)
            infos = (
                env._take_infos()[1] if has_stepped and (kernel.steps or kernel.outcome == kernels.NOT_FINITE) else []
            )
        self._store(obs)
        yield
        self._has_failed = kernel.outcome == kernels.ACT_FAILED
        if error is not None or kernel.outcome in (kernels.NOT_FINITE, kernels.BAD_ACTION):
            if kernel.outcome != kernels.BAD_ACTION:
                self.collector.mark_stale()
            if kernel.outcome == kernels.NOT_FINITE:
                ended = kernel.dones.nonzero()[0].tolist()
                FiniteCheck(env.observation_space).step(env._stepper.observations, kernel.raw_rewards, ended, infos)
            raise error or diverged({}, "the action to be taken")

    def _store(self, obs: Obs) -> None:
        kernel, model, collector, normalizer = self.kernel, self.model, self.collector, self.normalizer
        if not kernel.steps:
            return
        self.env._moves += kernel.steps
        collector.obs, collector._moves_expected = obs, self.env._moves
        collector.episode_starts = np.zeros(model.n_envs, bool)
        if normalizer is not None:
            normalizer.returns, normalizer._steps = kernel.returns, normalizer._steps + kernel.steps * model.n_envs
            normalizer.old_obs = map_arrays(np.array, self.env._stepper.observations)
            normalizer.old_reward = kernel.raw_rewards.copy()
            for theirs, ours in zip(
                [normalizer.ret_rms, *self._statistics],
                [kernel.return_statistics, *(part.statistics for part in kernel.parts)],
                strict=True,
            ):
                if theirs is not None and kernel.is_training:
                    shape = np.shape(theirs.mean)
                    theirs.mean, theirs.var, theirs.count = (
                        ours.mean.reshape(shape)[()],
                        ours.var.reshape(shape)[()],
                        ours.count,
                    )
        for step, index, is_truncated, total, length, success in kernel.episodes[: kernel.ended].tolist():
            info = {"TimeLimit.truncated": is_truncated} | ({} if math.isnan(success) else {"is_success": success})
            info["episode"] = self.env._stepper.monitors[index := int(index)]._record(total, int(length), info)
            collector.episode_starts[index] = step == kernel.steps - 1
            model._report.stepped(
                model.num_timesteps + (int(step) + 1) * model.n_envs, None, [index], {index: info}, None
            )
        vars(model)["num_timesteps"] += kernel.steps * model.n_envs
        callbacks.skip(self.callback, kernel.steps)

    def endings(self) -> Obs:
        """A batch of the last observations of the episodes that ended in the latest call."""
        count = self.kernel.ended
        batch = map_arrays(lambda like: np.empty((count, *like.shape[1:]), like.dtype), self.collector.obs)
        for path, part in zip(self.paths, self.kernel.parts, strict=True):
            rows(pick(batch, path))[:] = part.endings[:count]
        return batch


def _statistics(source: RunningMeanStd, epsilon: float, limit: float) -> kernels.Statistics:
    if type(source) is not RunningMeanStd or np.result_type(source.mean, source.var) != np.float64:
        raise NoPlan
    copy = kernels.Statistics()
    copy.mean, copy.var = np.array(source.mean, float).ravel(), np.array(source.var, float).ravel()
    copy.count, copy.epsilon, copy.limit = float(source.count), float(epsilon), np.float32(limit)
    return copy
