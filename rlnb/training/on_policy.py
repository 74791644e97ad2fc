"""The loop of PPO and A2C: collect a rollout, learn from it, drop it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from torch import Tensor

from rlnb import checks
from rlnb.buffers.returns import explained_variance
from rlnb.buffers.rollout import RolloutBuffer, RolloutBufferSamples
from rlnb.errors import DivergenceError, diverged
from rlnb.fast.coverage import why_not_on_policy
from rlnb.nets.actor_critic import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from rlnb.nets.base_policy import BasePolicy
from rlnb.training.agent import BaseAlgorithm
from rlnb.training.collector import Collector
from rlnb.training.control import Halt
from rlnb.training.engines import EngineChoice
from rlnb.training.graph_engine import GraphActorCritic
from rlnb.training.hyperparameters import FIXED
from rlnb.training.policy_choice import sde_arguments
from rlnb.training.report import means
from rlnb.training.torch_engine import TorchActorCritic

BufferClass = Annotated[type[RolloutBuffer] | None, checks.optional(checks.subclass_of(RolloutBuffer)), FIXED]
# A larger one, of images say, would make every periodic checkpoint slow and huge.
LARGEST_SAVED_ROLLOUT = 32 * 2**20


def standardized(advantages: Tensor) -> Tensor:
    """Mean 0 and standard deviation 1. A single advantage has no spread, and is left as it is."""
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages


@dataclass
class Sweep:
    """Where an update stands: the minibatches left in this epoch, and what each one so far has measured."""

    batches: list[Any] = field(default_factory=list)
    epochs: list[list[dict[str, float]]] = field(default_factory=list)
    interruptible: bool = True

    def means(self, last_epoch_only: bool = False) -> dict[str, float]:
        return means(stats for epoch in (self.epochs[-1:] if last_epoch_only else self.epochs) for stats in epoch)


class OnPolicyAlgorithm(BaseAlgorithm):
    """A subclass declares its hyperparameters and defines `loss` and `_update`."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "CnnPolicy": ActorCriticCnnPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
    }
    _fused_engine: ClassVar[tuple[str, str] | None] = None
    policy: ActorCriticPolicy
    n_steps: int
    gamma: float
    gae_lambda: float
    use_sde: bool
    sde_sample_freq: int
    rollout_buffer_class: type[RolloutBuffer] | None
    rollout_buffer_kwargs: dict[str, Any] | None

    def loss(self, batch: RolloutBufferSamples) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on one minibatch, and diagnostics to log under `train/`."""
        raise NotImplementedError

    def _update(self) -> dict[str, float]:
        """Learn from the rollout through `_minibatches`, `_gradient` and `_step`, and return numbers to log."""
        raise NotImplementedError

    def _policy_arguments(self) -> dict[str, Any]:
        return super()._policy_arguments() | sde_arguments(self.use_sde, sde_sample_freq=self.sde_sample_freq > 0)

    def _build(self) -> None:
        buffer_class, kwargs = self.rollout_buffer_class or RolloutBuffer, self.rollout_buffer_kwargs or {}
        settings = {"device": self.device, "gamma": self.gamma, "gae_lambda": self.gae_lambda, "n_envs": self.n_envs}
        checks.known_keywords("rollout_buffer_kwargs", kwargs, buffer_class, reserved=settings)
        self.rollout_buffer = buffer_class(
            self.n_steps, self.observation_space, self.action_space, **settings, **kwargs
        )
        self._engines = EngineChoice(TorchActorCritic, GraphActorCritic, self._fused_engine, why_not_on_policy)
        self._restart()

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name in ("gamma", "gae_lambda"):
            setattr(self.rollout_buffer, name, getattr(self, name))

    def _restart(self) -> None:
        self._iteration = 0
        # At most one of these is set: the rollout being collected, or the update being made.
        self._collector: Collector | None = None
        self._sweep: Sweep | None = None

    def _has_work(self) -> bool:
        return self._collector is not None or self._sweep is not None or super()._has_work()

    def _counters(self) -> dict[str, int]:
        return {"iterations": self._iteration}

    def _advance(self, callback: Any, step_locals: dict[str, Any]) -> None:
        buffer = self.rollout_buffer
        buffer.generator = self._generator
        # The user may have reset the buffer, and with it whatever was under way.
        self._collector, self._sweep = self._collector if buffer.pos else None, self._sweep if buffer.full else None
        while self._has_work():
            if self._control.attention:
                raise Halt
            engine = None
            if self._sweep is None:
                engine = self._collect(callback, step_locals)
            if engine is None or callback is not None:
                engine = self._engines.bind(self)
            if not self._overrides("train"):
                self._finish_update(engine)
            else:
                # An overridden train() cannot be entered halfway, so it has no safe points inside.
                self.train()
                self._sweep = None

    def _collect(self, callback: Any, step_locals: dict[str, Any]) -> Any:
        buffer = self.rollout_buffer
        resized = buffer.rewards.shape != (buffer.buffer_size, self.env.num_envs)
        if self._collector is None or resized:
            buffer.buffer_size, buffer.n_envs = self.n_steps, self.env.num_envs
            buffer.reset()
            self._collector = Collector()
            if callback is not None:
                callback.on_rollout_start()
        engine = self._engines.bind(self)
        self._collector.collect(self, engine, callback, step_locals)
        self._collector.finish(self, engine)
        self._collector, self._sweep = None, Sweep()
        self._iteration += 1
        self._report.collected(self.num_timesteps, self._normalizer)
        if callback is not None:
            callback.on_rollout_end()
        if self._budget.log_interval is not None and self._iteration % self._budget.log_interval == 0:
            self.dump_logs()
        return engine

    def train(self) -> None:
        """Make one whole update from the rollout in `rollout_buffer`."""
        with self._control.hold():
            self._sweep = Sweep(interruptible=False)
            try:
                self._finish_update(self._engines.bind(self))
            finally:
                self._sweep = None
                self._engines.release()

    def _finish_update(self, engine: Any) -> None:
        buffer = self.rollout_buffer
        buffer.generator = self._generator
        rate = self._update_learning_rate(self.policy.optimizer)
        engine.load(buffer)
        try:
            stats = self._update()
        except DivergenceError:
            self._sweep = None  # The same rollout would only fail again.
            raise
        self._sweep = None
        if self.policy.training:
            self.policy.set_training_mode(False)
        stats["explained_variance"] = explained_variance(buffer.values, buffer.returns)
        if "log_std" in self.policy._parameters:
            stats["std"] = float(np.exp(self.policy.log_std.detach().cpu().numpy()).mean())
        self._report.updated(self.num_timesteps, stats | {"learning_rate": rate, "n_updates": self._n_updates})

    def _minibatches(self, n_epochs: int, batch_size: int | None) -> Iterator[Any]:
        """The minibatches that this update has not used yet, with a safe point before each."""
        sweep, buffer, control = self._current_sweep(), self.rollout_buffer, self._control
        while sweep.batches or len(sweep.epochs) < n_epochs:
            if control.attention and sweep.interruptible:
                raise Halt
            if not sweep.batches:
                own_sampling = type(buffer).get is not RolloutBuffer.get
                sweep.batches = list(buffer.get(batch_size) if own_sampling else buffer.shuffled_indices(batch_size))
                sweep.epochs.append([])
                self._n_updates += 1
            yield sweep.batches[0]
            del sweep.batches[0]

    def _current_sweep(self) -> Sweep:
        assert self._sweep is not None
        return self._sweep

    def _gradient(self, batch: Any) -> dict[str, float]:
        """Differentiate `loss` on a minibatch, by autograd or by the fused engine's kernels."""
        stats = self._engines.current.gradient(self, batch)
        self._current_sweep().epochs[-1].append(stats)
        return stats

    def _step(self) -> None:
        """Clip the gradient to `max_grad_norm` and step the optimiser."""
        if not self._engines.current.step(self):
            raise diverged(self._current_sweep().epochs[-1][-1])

    def _loop_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"iteration": self._iteration}
        # A buffer class of the user's own may hold more than can be stored, so its rollout is collected again.
        is_plain = type(self.rollout_buffer) is RolloutBuffer
        if is_plain and (self._collector or self._sweep) and self.rollout_buffer._bytes_held() <= LARGEST_SAVED_ROLLOUT:
            state |= {"rollout": self.rollout_buffer._state(), "shape": self.rollout_buffer.rewards.shape}
            if self._collector is not None:
                state["collector"] = asdict(self._collector)
            elif self._sweep is not None:
                epochs = [[means([stats]) for stats in epoch] for epoch in self._sweep.epochs]  # As plain numbers.
                state["sweep"] = {"batches": self._sweep.batches, "epochs": epochs}
        return state

    def _restore_loop(self, state: dict[str, Any]) -> None:
        self._iteration = state["iteration"]
        if "rollout" in state and type(self.rollout_buffer) is RolloutBuffer:
            self.rollout_buffer.buffer_size, self.rollout_buffer.n_envs = state["shape"]
            self.rollout_buffer._restore(state["rollout"])
            if "sweep" in state:
                self._sweep = Sweep(state["sweep"]["batches"], state["sweep"]["epochs"])
            else:
                self._collector = Collector(**state["collector"])
