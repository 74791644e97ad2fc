"""`learn` and `resume`: the frame around every algorithm's loop, and the choice of engine."""

from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

from rlnb import checks
from rlnb.engines.protocol import LossCall
from rlnb.engines.untrained import notice_untrained
from rlnb.errors import UsageError, notice
from rlnb.spaces import Obs, example_batch
from rlnb.training.agent.budget import Budget
from rlnb.training.agent.environment import HasEnv
from rlnb.training.callbacks.base import BaseCallback, StepLocals, as_callback
from rlnb.training.control import Halt
from rlnb.training.self_play.callback import with_self_play
from rlnb.vec.finite import NotFiniteError

if TYPE_CHECKING:
    from rlnb.training.compiled_loop.base import Loop


class Learns(HasEnv):
    _is_first_update = True

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for at least `total_timesteps` env steps. After an interrupt, `resume()` finishes them.

        Args:
            total_timesteps: Steps over all envs together. `1e6` will do.
            callback: A callback, a list of them, or a function of `(locals, globals)`. Returning False stops the run.
            log_interval: Dump the logger after this many rollouts, or episodes if off-policy. None never does.
            tb_log_name: The name of the run's folder in `tensorboard_log`.
            reset_num_timesteps: Count from 0, with new episodes and a new history. False trains that much more.
            progress_bar: Show a tqdm bar.
        """
        steps = checks.whole("total_timesteps", total_timesteps)
        fresh = checks.flag("reset_num_timesteps", reset_num_timesteps)
        budget = Budget(
            total=steps if fresh else self.num_timesteps + steps,
            log_interval=checks.optional(checks.count)("log_interval", log_interval),
            tb_log_name=str(tb_log_name),
            callback=callback,
            progress_bar=checks.flag("progress_bar", progress_bar),
        )
        self._run(budget, fresh)
        return self

    def resume(self, callback: Any = None, progress_bar: bool | None = None) -> Self:
        """Finish the budget of an interrupted, stopped or checkpointed `learn`, on the same schedule.

        That call's callback and progress bar are used again unless others are given. A checkpoint holds no callback.
        """
        if not self._budget.total:
            raise UsageError("This model has no run to resume. Start one with a number of steps: learn(100_000).")
        if not self._has_work():
            notice(f"All {self._budget.total:,} steps of this run are done. To train more, give a number of steps.")
            return self
        self._run(self._budget.again(callback, progress_bar), fresh=False)
        return self

    def _run(self, budget: Budget, fresh: bool) -> None:
        """The frame around `_advance`: set-up, callbacks at both ends, pauses and interrupts."""
        if self.env is None:
            self.set_env(self._remade_env(self.n_envs))
            self._unseen_statistics = self._normalizer is not None
        control, report = self._control, self._report
        callback, first_step = as_callback(budget.callback, budget.progress_bar), 0 if fresh else self.num_timesteps
        control.require_idle()
        for caution in self._cautions:
            notice(caution)
        self._cautions = ()
        self._note_env_settings()
        self._prepare(budget.total - first_step)
        is_interrupted = False
        try:
            self._engines.warm_up(self.policy, self._generator, self._examples)
        except KeyboardInterrupt:
            is_interrupted = True  # The run begins all the same, and halts at once, so that it can be resumed.
        with control.training(is_interrupted):
            report.begin(fresh, first_step, self.verbose, self.tensorboard_log, budget.tb_log_name)
            self._budget, self._is_first_update = budget, True
            if fresh:
                self._restart()
                self.num_timesteps = 0
                self._collector.mark_stale()
            callback = with_self_play(self._hooked_callback(callback, fresh), self.env)
            self._planned_total = self._last_step(budget.total)
            if control.on_start is not None:
                control.on_start()
            buffers = {name: getattr(self, name) for name in ("rollout_buffer", "replay_buffer") if hasattr(self, name)}
            step_locals = StepLocals(self=self, total_timesteps=budget.total, env=self.env, **buffers)
            with report.listening(self.env):
                if callback is not None:
                    callback.init_callback(self)
                try:
                    if callback is not None:
                        callback.on_training_start(step_locals, {})
                    while not self._advance_until_halted(callback, step_locals) and control.should_continue():
                        pass
                finally:
                    self._note_env_settings()
                    if callback is not None:
                        callback.on_training_end()

    def _round_size(self) -> tuple[int, int]:
        """The steps of the vec env between two updates, and how many of this round's have been taken."""
        return 1, 0

    def _last_step(self, total: int) -> int:
        size, taken = (steps * self.n_envs for steps in self._round_size())
        start = self.num_timesteps - taken
        return start + size * max(-((start - total) // size), taken > 0)

    def _advance_until_halted(self, callback: BaseCallback | None, step_locals: StepLocals) -> bool:
        """Train until the budget is spent (True) or someone wants the loop's attention (False)."""
        try:
            with self._report.timing():
                self._engines.refresh(self.policy, self._generator)
                self._advance(callback, step_locals)
        except Halt:
            return False
        except NotFiniteError as error:
            error.step = self.num_timesteps + self.n_envs  # Whoever raised it does not know the model's count.
            raise
        return True

    def _compiled_loop(self, callback: BaseCallback | None) -> "Loop | None":
        """For a compiled env, what can take many steps in one call, with the same results."""
        if getattr(self._collector._innermost, "_is_compiled", False) and self._engines.name_in_use == "fused":
            return import_module("rlnb.training.compiled_loop.start").start(self, callback)
        return None

    def _count_step(self, ended: list[int]) -> None:
        self.__dict__["num_timesteps"] += self.n_envs  # It is no hyperparameter, so `__setattr__` has nothing to check.

    def _end_update(self) -> None:
        if self._is_first_update:
            self._is_first_update = False
            notice_untrained(self.policy, vars(self))
        if self.policy.training:
            self.policy.set_training_mode(False)

    @property
    def engine(self) -> str:
        """What would train the model as it is now: "fused", "cuda-graph" or "torch". The repr says why."""
        return self._describe_engine()[0]

    @engine.setter
    def engine(self, name: str) -> None:
        with self._control.hold():
            self._engines.request(name, self.policy, self._generator, self._examples)
            self._engines.engine(self.policy, self._generator)

    def _describe_engine(self) -> tuple[str, str]:
        if self._control.is_running_elsewhere:
            return self._engines.describe(self.policy, self._generator, None)
        with self._control.hold():
            return self._engines.describe(self.policy, self._generator, self._examples)

    def _examples(self) -> tuple[Obs, list[LossCall]]:
        return example_batch(self.observation_space, self.n_envs), self._example_losses()


def learn_with_defaults(log_interval: int, tb_log_name: str) -> Any:
    """`BaseAlgorithm.learn` for an algorithm's class body, with defaults of its own that Shift-Tab shows."""
    base = Learns.learn
    learn = FunctionType(base.__code__, base.__globals__, argdefs=(None, log_interval, tb_log_name, True, False))
    learn.__annotations__ = base.__annotations__
    return learn
