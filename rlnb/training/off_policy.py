"""The loop of DQN, SAC and TD3: take a few steps into the replay buffer, learn from random samples of it, repeat."""

import math
from dataclasses import asdict
from typing import Annotated, Any, ClassVar

import numpy as np

from rlnb import checks
from rlnb.buffers.replay import NStepReplayBuffer, ReplayBuffer
from rlnb.checkpoints.archive import File, path_to_read, path_to_write, read_archive, write_archive
from rlnb.errors import DivergenceError, diverged, notice
from rlnb.fast.parts import why_not_off_policy
from rlnb.spaces import Obs, map_arrays
from rlnb.training import replay
from rlnb.training.agent import BaseAlgorithm
from rlnb.training.callbacks import may_change_model
from rlnb.training.control import Halt
from rlnb.training.engines import EngineChoice
from rlnb.training.explorer import Explorer, train_frequency
from rlnb.training.graph_engine import GraphOffPolicy
from rlnb.training.hooks import refuse_sb3_hooks
from rlnb.training.hyperparameters import FIXED
from rlnb.training.report import means
from rlnb.training.torch_engine import TorchOffPolicy
from rlnb.vec.base import VecEnv

BufferClass = Annotated[type[ReplayBuffer] | None, checks.optional(checks.subclass_of(ReplayBuffer)), FIXED]
Frequency = Annotated[int | tuple[int, str], train_frequency]
# An update can take as little as 50 microseconds, so reporting, and looking whether the engine still fits, are done
# only after this many steps. A callback of the user's gets both at every update.
REPORT_EVERY, REBIND_EVERY = 200, 2000


class OffPolicyAlgorithm(BaseAlgorithm):
    """A subclass declares its hyperparameters and defines `loss`, `_explore` and `_update`."""

    _fused_engine: ClassVar[tuple[str, str] | None] = None
    buffer_size: int
    learning_starts: int
    batch_size: int
    tau: float
    gamma: float
    train_freq: Any
    gradient_steps: int
    n_steps: int

    def _explore(self, engine: Any, obs: Obs, steps_this_round: int) -> np.ndarray:
        """The actions to take, as the buffer stores them: choices counted from 0, or values in [-1, 1]."""
        raise NotImplementedError

    def _stepped(self, engine: Any, ended: list[int]) -> None:
        """Called once each step is stored, with the envs whose episodes it ended."""

    def _update(self, batch: Any) -> dict[str, float]:
        """Learn from one minibatch through `_descend` and `_move_targets`, and return numbers to log."""
        raise NotImplementedError

    def _gauges(self) -> dict[str, float]:
        """Numbers to log that come from no update, by their full names."""
        return {}

    def _build(self) -> None:
        self.replay_buffer = replay.make_buffer(self)
        refuse_sb3_hooks(type(self.replay_buffer))
        self._engines = EngineChoice(TorchOffPolicy, GraphOffPolicy, self._fused_engine, why_not_off_policy)
        self._raw_obs: Obs = None
        self._said: set[str] = set()
        self._restart()

    def _restart(self) -> None:
        self._episode_num = self._reported_at = self._dumped_at = 0
        # At most one of these is under way: a round of steps, or the updates that follow it.
        self._explorer: Explorer | None = None
        self._updates_due = 0
        self._measured: list[dict[str, float]] = []

    def _attach(self, env: VecEnv, keep_place: bool = False) -> None:
        before = self.env, self._normalizer, self.n_envs, self._env_recipe
        super()._attach(env, keep_place and self._raw_obs is not None)
        try:
            replay.fit_to_env(self)
        except ValueError:
            self._cursor.attach(before[0])
            self._normalizer, self.n_envs, self._env_recipe = before[1:]
            raise

    def _prepare(self, steps: int) -> None:
        replay.fit_to_env(self)
        replay.make_room(self.replay_buffer, self.n_envs, steps)

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name == "gamma":
            self.replay_buffer.gamma = self.gamma
        elif name == "n_steps":
            replay.set_n_steps(self.replay_buffer, self.n_steps)
        elif name == "buffer_size":
            self.replay_buffer._resize(self.buffer_size)

    def _has_work(self) -> bool:
        return self._explorer is not None or self._updates_due > 0 or super()._has_work()

    def _advance(self, callback: Any, step_locals: dict[str, Any]) -> None:
        watched, bound_at = may_change_model(callback), self.num_timesteps
        engine, own_train = self._engines.bind(self), self._overrides("train")
        self._has_own_predict, optimizers = self._overrides("predict"), self._optimizers()
        if self._updates_due and self.replay_buffer._why_not_ready():
            self._updates_due = 0  # They were due on a buffer that was not saved with the model.
        self._allow_shortcut(callback is None and not own_train)
        try:
            while self.num_timesteps < self._budget.total or self._has_work():
                if self._control.attention:
                    raise Halt
                if not self._updates_due:
                    self._collect(engine, callback, step_locals)
                if watched or self.num_timesteps - bound_at >= REBIND_EVERY:
                    engine, optimizers, bound_at = self._engines.bind(self), self._optimizers(), self.num_timesteps
                if self._updates_due and own_train:
                    # An overridden train() cannot be entered halfway, so it has no safe points inside.
                    due, self._updates_due = self._updates_due, 0
                    self.train(gradient_steps=due, batch_size=self.batch_size)
                elif self._updates_due:
                    self._make_due_updates(engine, optimizers, self.batch_size, True)
                if self.num_timesteps - self._reported_at >= REPORT_EVERY:
                    self._report_progress()
                    self._allow_shortcut(callback is None and not own_train)
                elif watched:
                    self._report_updates()
            self._report_progress()
        finally:
            if self.policy.training:
                self.policy.set_training_mode(False)

    def _allow_shortcut(self, unwatched: bool) -> None:
        buffer = self.replay_buffer
        is_stock = type(buffer) in (ReplayBuffer, NStepReplayBuffer) and "add" not in vars(buffer)
        self._cursor.allow_shortcut(unwatched and is_stock and not buffer.optimize_memory_usage)

    def _collect(self, engine: Any, callback: Any, step_locals: dict[str, Any]) -> None:
        if (explorer := self._explorer) is None:
            explorer = vars(self)["_explorer"] = Explorer()
            if callback is not None:
                callback.on_rollout_start()
        explorer.collect(self, engine, callback, step_locals)
        collected, vars(self)["_explorer"] = explorer.steps * self.n_envs, None
        if self.num_timesteps > self.learning_starts and self._buffer_is_ready():
            vars(self)["_updates_due"] = collected if self.gradient_steps == -1 else self.gradient_steps
        if callback is not None:
            callback.on_rollout_end()

    def _start_episodes(self) -> None:
        """Reset the env. The episodes under way count as cut short at the last stored step."""
        self._prepare(0)
        self.replay_buffer.truncate_last_trajectory()
        self._cursor.reset()
        raw = None if self._normalizer is None else self._normalizer.old_obs
        self._raw_obs = map_arrays(np.array, replay.with_raw_parts(self._normalizer, self._cursor.obs, raw))
        self._report.episodes_restarted(self.env)

    def _count_episodes(self, count: int) -> None:
        before, interval = self._episode_num, self._budget.log_interval
        self._episode_num += count
        if interval is None or self._episode_num // interval == before // interval:
            return
        # With no one to read them, the dumps of short episodes would be a twentieth of the run.
        unread = not self.logger.output_formats and not self._report.logger_is_users and self._budget.callback is None
        if not unread or self.num_timesteps - self._dumped_at >= 5 * REPORT_EVERY:
            self._dumped_at = self.num_timesteps
            self.dump_logs()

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
        size = self.batch_size if batch_size is None else checks.count("batch_size", batch_size)
        with self._control.hold():
            pending, self._updates_due = self._updates_due, checks.whole("gradient_steps", gradient_steps)
            try:
                self._make_due_updates(self._engines.bind(self), self._optimizers(), size, interruptible=False)
                self._report_updates()
            finally:
                self._updates_due = pending
                self._engines.release()
                self.policy.set_training_mode(False)

    def _make_due_updates(self, engine: Any, optimizers: list[Any], batch_size: int, interruptible: bool) -> None:
        self._update_learning_rate(optimizers)
        self.replay_buffer.progress_remaining, state = self._current_progress_remaining, vars(self)
        try:
            while self._updates_due:
                if interruptible and self._control.attention:
                    raise Halt
                self._measured.append(self._update(engine.sample(self, batch_size)))
                state["_n_updates"] += 1
                state["_updates_due"] -= 1
        except DivergenceError:
            self._updates_due = 0
            raise

    def _descend(self, network: str, batch: Any, max_norm: float = math.inf) -> dict[str, Any]:
        """Step one network down the gradient of its `loss`, found by autograd or by the fused engine."""
        engine = self._engines.current
        stats = engine.gradient(self, batch, network)
        if network != "q_net":
            stats[f"{network}_loss"] = stats.pop("loss")
        if not engine.step(network, max_norm):
            raise diverged(stats, f"the gradient of {network}")
        return stats

    def _move_targets(self) -> None:
        self._engines.current.move_targets(self.tau)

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
        buffer = replay.make_buffer(self)
        buffer._restore(state)
        self.replay_buffer = buffer
        replay.fit_to_env(self)

    def _loop_state(self) -> dict[str, Any]:
        explorer = None if self._explorer is None else asdict(self._explorer)
        return {"episodes": self._episode_num, "explorer": explorer, "due": self._updates_due, "raw_obs": self._raw_obs}

    def _restore_loop(self, state: dict[str, Any]) -> None:
        self._episode_num, self._updates_due, self._raw_obs = state["episodes"], state["due"], state["raw_obs"]
        self._explorer = None if state["explorer"] is None else Explorer(**state["explorer"])
