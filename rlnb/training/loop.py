"""The frame around every algorithm's loop: set-up, callbacks at both ends, pauses and interrupts."""

from dataclasses import dataclass, replace
from typing import Any

from rlnb import checks
from rlnb.training.callbacks import as_callback
from rlnb.training.control import Halt
from rlnb.vec.finite import NotFiniteError


@dataclass(frozen=True)
class Budget:
    """What a `learn` call asked for, kept so that `resume` can finish it."""

    total: int = 0
    log_interval: int | None = None
    tb_log_name: str = ""
    callback: Any = None
    progress_bar: bool = False

    def again(self, callback: Any, progress_bar: bool | None) -> "Budget":
        bar = self.progress_bar if progress_bar is None else checks.flag("progress_bar", progress_bar)
        return replace(self, callback=self.callback if callback is None else callback, progress_bar=bar)

    def state(self) -> dict[str, Any]:
        return {"total": self.total, "log_interval": self.log_interval, "tb_log_name": self.tb_log_name}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a model does not call the original's callbacks.
        return Budget, tuple(self.state().values())


class StepLocals(dict[str, Any]):
    """The callbacks' `locals`. The entries named in `lazy` cost a forward pass, and are computed only when read."""

    def __init__(self, /, **entries: Any) -> None:
        super().__init__(entries)
        self.lazy: dict[str, Any] = {}

    def __missing__(self, name: str) -> Any:
        return self.lazy[name]()

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.lazy

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def run_loop(model: Any, budget: Budget, fresh: bool) -> None:
    if model.env is None:
        model.set_env(model._remade_env(model.n_envs))
        model._unseen_statistics = model._normalizer is not None
    control, report = model._control, model._report
    callback = as_callback(budget.callback, budget.progress_bar)
    control.require_idle()
    model._prepare(budget.total - (0 if fresh else model.num_timesteps))
    # Kernels compile before anything has changed, so an interrupt during those seconds needs no safe point.
    model._engines.prepare(model)
    with control.training():
        report.begin(
            fresh, 0 if fresh else model.num_timesteps, model.verbose, model.tensorboard_log, budget.tb_log_name
        )
        model._budget = budget
        if fresh:
            model.num_timesteps = 0
            model._restart()
            model._cursor.lose_place()
        if control.on_start is not None:
            control.on_start()
        step_locals = StepLocals(self=model, total_timesteps=budget.total, env=model.env)
        with report.listening():
            if callback is not None:
                callback.init_callback(model)
            try:
                if callback is not None:
                    callback.on_training_start(step_locals, {})
                while not _advance(model, callback, step_locals) and control.carry_on():
                    pass
            finally:
                if callback is not None:
                    callback.on_training_end()


def _advance(model: Any, callback: Any, step_locals: StepLocals) -> bool:
    """Train until the budget is spent (True) or someone wants the loop's attention (False)."""
    try:
        with model._report.timing():
            model._advance(callback, step_locals)
    except Halt:
        return False
    except NotFiniteError as error:
        error.step = model.num_timesteps + model.n_envs  # Whoever raised it does not know the model's count.
        raise
    finally:
        model._engines.release()
    return True
