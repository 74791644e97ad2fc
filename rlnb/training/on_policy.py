"""The loop of PPO and A2C: collect a rollout, learn from it, discard it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rlnb import checks
from rlnb.buffers.returns import explained_variance
from rlnb.buffers.rollout import Column, RolloutBuffer, RolloutBufferSamples
from rlnb.engines.protocol import LossCall, Stats
from rlnb.errors import DivergenceError, diverged
from rlnb.nets.actor_critic import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.distributions import sampling_with
from rlnb.nets.inputs import obs_as_tensor
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, example_batch, map_arrays
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.hyperparameters import FIXED
from rlnb.training.agent.policy_choice import sde_arguments
from rlnb.training.callbacks.base import BaseCallback, StepLocals
from rlnb.training.collector import Actor, Columns
from rlnb.training.control import Halt
from rlnb.training.report import means
from rlnb.training.rollout_storage import RolloutStorage

BufferClass = Annotated[type[RolloutBuffer] | None, checks.optional(checks.subclass_of(RolloutBuffer)), FIXED]
# The indices of a minibatch's transitions, or its samples where the buffer has a `get` of its own.
Minibatch = np.ndarray | RolloutBufferSamples
# A larger one, of images say, would make every periodic checkpoint slow and huge.
LARGEST_SAVED_ROLLOUT = 32 * 2**20


def standardized(advantages: Tensor) -> Tensor:
    """Mean 0 and standard deviation 1. A single advantage has no spread, and is left as it is."""
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages


def _is_own(buffer: RolloutBuffer) -> bool:
    return type(buffer).__module__.startswith("rlnb.")


@dataclass
class UpdateProgress:
    """Where an update stands: the minibatches left in this epoch, and the diagnostics of each one so far."""

    batches: list[Minibatch] = field(default_factory=list)
    epochs: list[list[Stats]] = field(default_factory=list)
    interruptible: bool = True
    # For a compiled env: learns from several of the minibatches at once, and says whether it could.
    take_many: Callable[["UpdateProgress"], bool] | None = None

    def means(self, last_epoch_only: bool = False) -> dict[str, float]:
        return means(chain.from_iterable(self.epochs[-1:] if last_epoch_only else self.epochs))


class OnPolicyAlgorithm(BaseAlgorithm):
    """A subclass declares its hyperparameters and defines `loss` and `_update`."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "CnnPolicy": ActorCriticCnnPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
    }
    policy: ActorCriticPolicy
    n_steps: int
    gamma: float
    gae_lambda: float
    max_grad_norm: float
    use_sde: bool
    sde_sample_freq: int
    rollout_buffer_class: type[RolloutBuffer] | None
    rollout_buffer_kwargs: dict[str, Any] | None
    # At most one of these is set: the rollout being collected, or the update being made.
    _rollout: RolloutStorage | None
    _progress: UpdateProgress | None

    def loss(self, batch: RolloutBufferSamples) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on one minibatch, and diagnostics to log under `train/`."""
        raise NotImplementedError

    def _update(self) -> dict[str, float]:
        """Learn from the rollout through `_epochs`, `_gradient` and `_step`, and return numbers to log."""
        raise NotImplementedError

    def _columns(self) -> dict[str, Column]:
        """What is stored for each step beside its action. A column that a subclass adds is also in each minibatch."""
        return {"values": Column(), "log_probs": Column()}

    def _act(self, obs: Obs) -> Columns:
        """The actions to take, and an entry for each of `_columns`."""
        if self.use_sde:
            self._reset_noise_if_due()
        actions, values, log_probs = self._engines.current.act(obs)
        return {"actions": actions, "values": values, "log_probs": log_probs}

    def _reset_noise_if_due(self) -> None:
        row = self.rollout_buffer.pos
        if row == 0 or (self.sde_sample_freq > 0 and row % self.sde_sample_freq == 0):
            with sampling_with(self._generator):
                self.policy.reset_noise(self.n_envs)

    def _values_after(self, steps: np.ndarray, envs: np.ndarray, obs: Obs) -> np.ndarray:
        """The values of observations that followed these steps of the rollout, in these envs."""
        return self._engines.current.evaluate(self.policy.predict_values, obs)

    def _advance(self, callback: BaseCallback | None, step_locals: StepLocals) -> None:
        buffer = self.rollout_buffer
        # The user may have reset the buffer, and with it whatever was under way.
        self._rollout, self._progress = self._rollout if buffer.pos else None, self._progress if buffer.full else None
        loop = self._compiled_loop(callback)
        while self._has_work():
            if self._control.attention:
                raise Halt
            self._engines.engine(self.policy, self._generator)
            if self._progress is None:
                self._collect(callback, step_locals, loop.advance if loop else None)
            if is_overridden(self, "train"):
                self.train()  # It cannot be entered halfway, so it has no safe points inside.
                self._progress = None
            else:
                self._finish_update(loop.take_minibatches if loop else None)

    def _collect(
        self, callback: BaseCallback | None, step_locals: StepLocals, many_steps: Callable[[], bool] | None = None
    ) -> None:
        buffer, collector = self.rollout_buffer, self._collector
        if self._rollout is None or buffer.rewards.shape != (buffer.buffer_size, self.n_envs):
            buffer.buffer_size, buffer.n_envs = self.n_steps, self.n_envs
            buffer.reset()
            self._rollout = RolloutStorage(buffer, truncations=[])
            if callback is not None:
                callback.on_rollout_start()
        actor = Actor(
            self._start_episodes,
            self._act,
            self.policy._action_map,
            self._count_step,
            lambda: self.num_timesteps,
            lambda _: None,
            many_steps,
        )
        collector.collect(actor, self._rollout, callback, step_locals)
        self._rollout.finish(self._values_after, collector.obs, collector.episode_starts)
        self._rollout, self._progress = None, UpdateProgress()
        self._iteration += 1
        self._report.collected(self.num_timesteps, self._normalizer)
        if callback is not None:
            callback.on_rollout_end()
        if self._budget.log_interval is not None and self._iteration % self._budget.log_interval == 0:
            self.dump_logs()

    def _start_episodes(self) -> None:
        if self._rollout is None or self.rollout_buffer.rewards.shape[1] != self.n_envs:
            raise Halt  # A callback has given the model another number of envs, so the rollout starts again.
        truncations = self._rollout.truncations_by_reset(self._collector.obs, self._collector.episode_starts)
        self._collector.reset()
        self._rollout.truncations += truncations

    def train(self) -> None:
        """Make one whole update from the rollout in `rollout_buffer`."""
        with self._control.hold():
            self._progress = UpdateProgress(interruptible=False)
            try:
                self._engines.refresh(self.policy, self._generator)
                self._finish_update()
            finally:
                self._progress = None

    def _finish_update(self, take_many: Callable[[UpdateProgress], bool] | None = None) -> None:
        buffer, progress = self.rollout_buffer, self._update_progress()
        progress.take_many = take_many
        buffer.generator = self._generator
        self._update_learning_rate(self.policy.optimizer)
        rate = self.policy.optimizer.param_groups[0]["lr"]
        try:
            stats = self._update()
        except DivergenceError:
            self._progress = None  # The same rollout would only fail again.
            raise
        finally:
            progress.take_many = None
            self._end_update()
        self._progress = None
        stats["explained_variance"] = explained_variance(buffer.values, buffer.returns)
        if "log_std" in self.policy._parameters:
            stats["std"] = float(np.exp(self.policy.log_std.numpy(force=True)).mean())
        self._report.updated(self.num_timesteps, stats | {"learning_rate": rate, "n_updates": self._n_updates})

    def _epochs(self, n_epochs: int, batch_size: int | None) -> Iterator[Iterator[Minibatch]]:
        """Each epoch's minibatches, in a new random order. After an interrupt, only those that are left."""
        progress = self._update_progress()
        while progress.batches or len(progress.epochs) < n_epochs:
            yield self._epoch(progress, batch_size)

    def _epoch(self, progress: UpdateProgress, batch_size: int | None) -> Iterator[Minibatch]:
        buffer = self.rollout_buffer
        while True:
            if self._control.attention and progress.interruptible:
                raise Halt
            if not progress.batches:
                sample = buffer.get if is_overridden(buffer, "get") else buffer.shuffled_indices
                progress.batches = list(sample(batch_size))
                progress.epochs.append([])
                self._n_updates += 1
            if progress.take_many is None or not progress.take_many(progress):
                yield progress.batches[0]
                del progress.batches[0]
            if not progress.batches:
                return

    def _minibatches(self, n_epochs: int, batch_size: int | None) -> Iterator[Minibatch]:
        return chain.from_iterable(self._epochs(n_epochs, batch_size))

    def _update_progress(self) -> UpdateProgress:
        assert self._progress is not None
        return self._progress

    _current_sweep = _update_progress  # Its name in release 0.1, which subclasses may call.

    def _gradient(self, batch: Minibatch) -> Stats:
        """Differentiate `loss` on a minibatch, and return its diagnostics."""
        samples = self.rollout_buffer._minibatch(batch) if isinstance(batch, np.ndarray) else batch
        stats = self._engines.current.gradient(self.loss, self.policy.optimizer, samples)
        self._update_progress().epochs[-1].append(stats)
        return stats

    def _step(self) -> None:
        """Clip the gradient to `max_grad_norm` and step the optimiser."""
        if not self._engines.current.step(self.policy.optimizer, self.max_grad_norm):
            raise diverged(self._update_progress().epochs[-1][-1])

    def _example_losses(self) -> list[LossCall]:
        buffer, size = self.rollout_buffer, getattr(self, "batch_size", None) or self.n_steps * self.n_envs
        indices = buffer._minibatch_indices(np.arange(buffer.rewards.size), size)[0]
        batch = buffer._take(0 * indices)._replace(observations=example_batch(self.observation_space, indices.size))
        return [LossCall(self.loss, self.policy.optimizer, (batch,))]

    def _policy_arguments(self) -> dict[str, Any]:
        return super()._policy_arguments() | sde_arguments(self.use_sde, sde_sample_freq=self.sde_sample_freq > 0)

    def _build(self) -> None:
        buffer_class, kwargs = self.rollout_buffer_class or RolloutBuffer, self.rollout_buffer_kwargs or {}
        settings: dict[str, Any] = {
            "device": self.device,
            "gamma": self.gamma,
            "gae_lambda": self.gae_lambda,
            "n_envs": self.n_envs,
        }
        checks.known_keywords("rollout_buffer_kwargs", kwargs, buffer_class, reserved=settings)
        self.rollout_buffer = buffer_class(
            self.n_steps, self.observation_space, self.action_space, **settings, **kwargs
        )
        self.rollout_buffer._declare(self._columns())
        self._restart()

    def _prepare(self, steps: int) -> None:
        self.rollout_buffer.generator = self._generator
        self.rollout_buffer._declare(self._columns())

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name in ("gamma", "gae_lambda"):
            setattr(self.rollout_buffer, name, getattr(self, name))

    def _restart(self) -> None:
        self._iteration = 0
        self._rollout = self._progress = None

    def _round_size(self) -> tuple[int, int]:
        return self.n_steps, 0 if self._rollout is None else self.rollout_buffer.pos

    def _has_work(self) -> bool:
        return self._rollout is not None or self._progress is not None or super()._has_work()

    def _counters(self) -> dict[str, int]:
        return {"iterations": self._iteration}

    def _loop_state(self) -> dict[str, Any]:
        buffer, state = self.rollout_buffer, dict[str, Any](iteration=self._iteration)
        # A buffer class of the user's own may hold more than can be stored, so its rollout is collected again.
        is_storable = _is_own(buffer) and buffer._bytes_held() <= LARGEST_SAVED_ROLLOUT
        if is_storable and (self._rollout or self._progress):
            state |= {"rollout": buffer._state(), "shape": buffer.rewards.shape}
            if self._rollout is not None:
                state["collector"] = {"cuts": self._rollout.truncations}
            elif self._progress is not None:
                epochs = [[means([stats]) for stats in epoch] for epoch in self._progress.epochs]  # As plain numbers.
                state["sweep"] = {"batches": self._progress.batches, "epochs": epochs}
        return state

    def _restore_loop(self, state: dict[str, Any]) -> None:
        self._iteration, buffer = state["iteration"], self.rollout_buffer
        if "rollout" not in state or not _is_own(buffer):
            return
        buffer.buffer_size, buffer.n_envs = state["shape"]
        buffer._restore(state["rollout"])
        if "sweep" in state:
            self._progress = UpdateProgress(state["sweep"]["batches"], state["sweep"]["epochs"])
            return
        self._rollout = RolloutStorage(buffer, state["collector"]["cuts"])
        if state["collector"].get("values_missing"):  # Release 0.1 computed them only once a rollout was complete.
            obs = map_arrays(lambda array: array[: buffer.pos].reshape(-1, *array.shape[2:]), buffer.observations)
            with torch.no_grad():
                values = self.policy.predict_values(obs_as_tensor(obs, self.device))
            buffer.values[: buffer.pos] = values.numpy(force=True).reshape(buffer.pos, -1)
