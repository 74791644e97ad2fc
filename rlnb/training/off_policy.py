"""The loop of DQN, SAC and TD3: take a few steps into the replay buffer, learn from random samples of it, repeat."""

import math
from typing import Annotated, Any

import numpy as np
from torch.optim import Optimizer

from rlnb import checks
from rlnb.buffers.memory import make_room
from rlnb.buffers.replay import ReplayBuffer, ReplayBufferSamples
from rlnb.checkpoints.archive import File, path_to_read, path_to_write, read_archive, write_archive
from rlnb.engines.protocol import Engine, Loss, LossCall, Stats
from rlnb.errors import DivergenceError, diverged, notice
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, map_arrays
from rlnb.training import replay_setup
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.hyperparameters import FIXED
from rlnb.training.callbacks.base import BaseCallback, StepLocals, may_read_logs
from rlnb.training.collector import Actor, Columns
from rlnb.training.control import Halt
from rlnb.training.replay_storage import ReplayStorage, train_frequency
from rlnb.training.report import means
from rlnb.vec.base import VecEnv

BufferClass = Annotated[type[ReplayBuffer] | None, checks.optional(checks.subclass_of(ReplayBuffer)), FIXED]
Frequency = Annotated[int | tuple[int, str], train_frequency]
# Progress is reported after this many steps, and sooner to a callback that may read it.
REPORT_EVERY = 200
# A policy that has one of these has no other network to train.
_LONE_NETWORKS = ("q_net", "quantile_net")


class OffPolicyAlgorithm(BaseAlgorithm):
    """A subclass declares its hyperparameters and defines `loss`, `_explore` and `_update`."""

    buffer_size: int
    learning_starts: int
    batch_size: int
    tau: float
    gamma: float
    train_freq: Any
    gradient_steps: int
    replay_buffer_class: type[ReplayBuffer] | None
    replay_buffer_kwargs: dict[str, Any] | None
    optimize_memory_usage: bool
    n_steps: int
    loss: Loss
    _episode_num: int
    _reported_at: int
    _dumped_at: int

    def _explore(self, engine: Engine, obs: Obs, steps_this_round: int) -> np.ndarray:
        """The actions to take, as the buffer stores them: choices counted from 0, or values in [-1, 1]."""
        raise NotImplementedError

    def _stepped(self, engine: Engine, ended: list[int]) -> None:
        """Called once each step is stored, with the envs whose episodes it ended."""

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        """Learn from one minibatch through `_descend` and `_move_targets`, and return numbers to log."""
        raise NotImplementedError

    def _gauges(self) -> dict[str, float]:
        """Numbers to log that come from no update, by their full names."""
        return {}

    def _advance(self, callback: BaseCallback | None, step_locals: StepLocals) -> None:
        storage, has_own_train = self._storage, is_overridden(self, "train")
        self._fit_buffer()
        self._has_own_predict, is_watched = self._explores_by_predict(), may_read_logs(callback)
        actor = Actor(
            self._start_episodes,
            self._act,
            self.policy._action_map,
            self._count_step,
            lambda: self.num_timesteps,
            self._count_episodes,
        )
        if storage.updates_due and self.replay_buffer._why_not_ready():
            storage.updates_due = 0  # They were due on a buffer that was not saved with the model.
        loop = self._compiled_loop(callback)
        while self._has_work():
            if self._control.attention:
                raise Halt
            self._engines.engine(self.policy, self._generator)
            if loop is not None and loop.advance():
                if storage.is_collecting or storage.updates_due:
                    continue
            elif not storage.updates_due:
                self._collect(actor, callback, step_locals)
            if storage.updates_due and has_own_train:
                # It cannot be entered halfway, so it has no safe points inside.
                due, storage.updates_due = storage.updates_due, 0
                self.train(gradient_steps=due, batch_size=self.batch_size)
            elif storage.updates_due:
                self._make_due_updates(self.batch_size, interruptible=True)
            if self.num_timesteps >= self._next_report:
                self._report_progress()
            elif is_watched:
                self._report_updates()
        self._report_progress()

    def _collect(self, actor: Actor, callback: BaseCallback | None, step_locals: StepLocals) -> None:
        storage = self._storage
        if not storage.is_collecting:
            storage.is_collecting, storage.steps, storage.episodes = True, 0, 0
            if callback is not None:
                callback.on_rollout_start()
        if storage.buffer is not self.replay_buffer or storage.train_freq is not self.train_freq:
            self._fit_buffer()
        self._collector.collect(actor, storage, callback, step_locals)
        storage.is_collecting = False
        if self.num_timesteps > self.learning_starts and self._buffer_is_ready():
            storage.updates_due = storage.steps * self.n_envs if self.gradient_steps == -1 else self.gradient_steps
        if callback is not None:
            callback.on_rollout_end()

    def _act(self, obs: Obs) -> Columns:
        return {"actions": self._explore(self._engines.current, obs, self._storage.steps)}

    def _count_step(self, ended: list[int]) -> None:
        super()._count_step(ended)
        self._stepped(self._engines.current, ended)

    def _start_episodes(self) -> None:
        """Reset the env, which truncates the episodes under way at the last stored step."""
        self._prepare(0)
        self.replay_buffer.truncate_last_trajectory()
        self._collector.reset()
        raw = None if self._normalizer is None else self._normalizer.old_obs
        self._storage.raw_obs = map_arrays(
            np.array, replay_setup.with_raw_parts(self._normalizer, self._collector.obs, raw)
        )

    def _count_episodes(self, ended: list[int]) -> None:
        before, interval = self._episode_num, self._budget.log_interval
        self._episode_num += len(ended)
        if interval and self._episode_num // interval != before // interval and self.num_timesteps >= self._next_dump:
            self._dumped_at = self.num_timesteps
            self.dump_logs()

    @property
    def _next_report(self) -> int:
        return self._reported_at + REPORT_EVERY

    @property
    def _next_dump(self) -> int:
        # Dumps that no sink or callback receives only serve `logger.name_to_value`, so they can be rare.
        unread = not self.logger.output_formats and not self._report.logger_is_users and self._budget.callback is None
        return self._dumped_at + 5 * REPORT_EVERY if unread else 0

    def _buffer_is_ready(self) -> bool:
        reason = self.replay_buffer._why_not_ready()
        if self.replay_buffer._added * self.n_envs <= self.learning_starts:
            reason = f"the replay buffer started empty, and needs learning_starts={self.learning_starts:,} transitions"
        if reason is not None and reason not in self._said:
            self._said.add(reason)
            notice(f"Updates are due but will wait, because {reason}. They begin by themselves.")
        return reason is None

    def train(self, gradient_steps: int, batch_size: int | None = None) -> None:
        """Make so many updates from `replay_buffer`, with the model's own `batch_size` unless one is given."""
        size, storage = self.batch_size if batch_size is None else checks.count("batch_size", batch_size), self._storage
        with self._control.hold():
            pending, storage.updates_due = storage.updates_due, checks.whole("gradient_steps", gradient_steps)
            try:
                self._engines.refresh(self.policy, self._generator)
                self._make_due_updates(size, interruptible=False)
                self._report_updates()
            finally:
                storage.updates_due = pending

    def _make_due_updates(self, batch_size: int, interruptible: bool) -> None:
        storage, buffer = self._storage, self.replay_buffer
        self._update_learning_rate(self._optimizers())
        buffer.progress_remaining = self._current_progress_remaining
        # An engine takes arrays. Code of the user's that sees the batch before then expects tensors.
        is_seen = is_overridden(self, "_update") or is_overridden(buffer, "sample")
        sample = buffer.sample if is_seen else buffer._minibatch
        try:
            while storage.updates_due:
                if interruptible and self._control.attention:
                    raise Halt
                self._measured.append(self._update(sample(batch_size, env=self._normalizer)))
                self._n_updates += 1
                storage.updates_due -= 1
        except DivergenceError:
            storage.updates_due = 0
            raise
        finally:
            self._end_update()

    def _loss_call(self, network: str, batch: ReplayBufferSamples) -> tuple[Optimizer, tuple[Any, ...]]:
        """A policy with one network has one optimiser, and its `loss` is not told which network is meant."""
        if network in _LONE_NETWORKS:
            return self.policy.optimizer, (batch,)
        return getattr(self.policy, network).optimizer, (batch, network)

    def _descend(self, network: str, batch: ReplayBufferSamples, max_norm: float = math.inf) -> Stats:
        """Step one network down the gradient of its `loss`, and return the diagnostics."""
        engine, (optimizer, arguments) = self._engines.current, self._loss_call(network, batch)
        stats = engine.gradient(self.loss, optimizer, *arguments)
        if network not in _LONE_NETWORKS:
            stats[f"{network}_loss"] = stats.pop("loss")
        if not engine.step(optimizer, max_norm):
            raise diverged(stats, f"the gradient of {network}")
        return stats

    def _move_targets(self) -> None:
        self._engines.current.move_targets(self.tau)

    def _example_losses(self) -> list[LossCall]:
        batch = self.replay_buffer._example(self.observation_space, self.batch_size)
        networks = ["critic", "actor"] if hasattr(self.policy, "critic") else ["q_net"]
        return [LossCall(self.loss, *self._loss_call(network, batch)) for network in networks]

    def _build(self) -> None:
        self.replay_buffer = self._new_buffer()
        self._storage = ReplayStorage()
        self._said: set[str] = set()
        self._restart()

    def _new_buffer(self) -> ReplayBuffer:
        arguments = self.buffer_size, self.observation_space, self.action_space
        settings = {"device": self.device, "n_envs": self.n_envs, "optimize_memory_usage": self.optimize_memory_usage}
        kwargs = self.replay_buffer_kwargs or {}
        buffer = replay_setup.make_buffer(self.replay_buffer_class, arguments, settings, kwargs, self.n_steps)
        buffer.generator, buffer.gamma = self._generator, kwargs.get("gamma", self.gamma)
        return buffer

    def _fit_buffer(self) -> None:
        space = replay_setup.raw_space(self._normalizer, self.observation_space)
        replay_setup.fit_to_env(self.replay_buffer, self.env, space, self.n_envs, self.buffer_size)
        self.replay_buffer.generator = self._generator
        self._storage.aim_at(self.replay_buffer, self._normalizer, self.train_freq)

    def _restart(self) -> None:
        self._episode_num = self._reported_at = self._dumped_at = 0
        self._storage.restart()
        self._measured: list[dict[str, float]] = []

    def _attach(self, env: VecEnv, keep_place: bool = False) -> None:
        before = self._collector.env, self._normalizer, self.n_envs, self._env_recipe
        super()._attach(env, keep_place and self._storage.raw_obs is not None)
        try:
            self._fit_buffer()
        except ValueError:
            self._collector.attach(before[0])
            self._normalizer, self.n_envs, self._env_recipe = before[1:]
            raise

    def _prepare(self, steps: int) -> None:
        self._fit_buffer()
        make_room(self.replay_buffer, self.n_envs, steps)

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name == "gamma":
            self.replay_buffer.gamma = self.gamma
        elif name == "n_steps":
            replay_setup.set_n_steps(self.replay_buffer, self.n_steps)
        elif name == "buffer_size":
            self.replay_buffer._resize(self.buffer_size)

    def _round_size(self) -> tuple[int, int]:
        frequency, unit = self.train_freq
        return (frequency, self._storage.steps * self._storage.is_collecting) if unit == "step" else (1, 0)

    def _has_work(self) -> bool:
        return self.num_timesteps < self._budget.total or self._storage.is_collecting or self._storage.updates_due > 0

    def _report_updates(self) -> None:
        if self._measured:
            counters = {"learning_rate": self._optimizers()[0].param_groups[0]["lr"], "n_updates": self._n_updates}
            self._report.updated(self.num_timesteps, means(self._measured) | counters)
            self._measured = []

    def _report_progress(self) -> None:
        self._report_updates()
        if self._reported_at != self.num_timesteps:
            self._reported_at = self.num_timesteps
            self._report.collected(self.num_timesteps, self._normalizer)
            self._report.measured(self.num_timesteps, self._gauges())

    def dump_logs(self) -> None:
        self._report_progress()
        super().dump_logs()

    def _counters(self) -> dict[str, int]:
        return {"episodes": self._episode_num}

    def save_replay_buffer(self, path: File) -> None:
        """Write the filled part of the buffer, as data. A name with no suffix gets `.pkl`, as in SB3."""
        with self._control.hold():
            write_archive(path_to_write(path, ".pkl"), "replay buffer", self.replay_buffer._state())

    def load_replay_buffer(self, path: File, truncate_last_traj: bool = True) -> None:
        """Take the buffer that `save_replay_buffer` wrote, with its size, in place of the model's own.

        `truncate_last_traj=False` says that the env still stands where the buffer's last episodes left off.
        """
        state = read_archive(path_to_read(path, ".pkl"), "replay buffer")
        with self._control.hold():
            self._restore_buffer(state)
            if checks.flag("truncate_last_traj", truncate_last_traj):
                self.replay_buffer.truncate_last_trajectory()

    def _restore_buffer(self, state: dict[str, Any]) -> None:
        buffer = self._new_buffer()
        buffer._restore(state)
        self.replay_buffer = buffer
        self._fit_buffer()

    def _loop_state(self) -> dict[str, Any]:
        storage = self._storage
        collected = {"steps": storage.steps, "episodes": storage.episodes} if storage.is_collecting else None
        return {
            "episodes": self._episode_num,
            "explorer": collected,
            "due": storage.updates_due,
            "raw_obs": storage.raw_obs,
        }

    def _restore_loop(self, state: dict[str, Any]) -> None:
        storage, collected = self._storage, state["explorer"]
        self._episode_num, storage.updates_due, storage.raw_obs = state["episodes"], state["due"], state["raw_obs"]
        if collected is not None:
            storage.is_collecting, storage.steps, storage.episodes = True, collected["steps"], collected["episodes"]
