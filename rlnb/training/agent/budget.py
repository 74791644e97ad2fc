"""What a `learn` call asked for."""

from dataclasses import dataclass, replace
from typing import Any

from rlnb import checks
from rlnb.training.callbacks.counters import restore_counters


@dataclass(frozen=True)
class Budget:
    """What a `learn` call asked for, kept so that `resume` can finish it."""

    total: int = 0
    log_interval: int | None = None
    tb_log_name: str = ""
    callback: Any = None
    progress_bar: bool = False
    # From a checkpoint, for the callbacks that `resume` is given.
    counters: Any = None

    def again(self, callback: Any, progress_bar: bool | None) -> "Budget":
        bar = self.progress_bar if progress_bar is None else checks.flag("progress_bar", progress_bar)
        restore_counters(callback, self.counters or [])
        return replace(self, callback=self.callback if callback is None else callback, progress_bar=bar, counters=None)

    def state(self) -> dict[str, Any]:
        return {"total": self.total, "log_interval": self.log_interval, "tb_log_name": self.tb_log_name}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a model does not call the original's callbacks.
        return Budget, tuple(self.state().values())
