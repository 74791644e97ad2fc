"""The agent's history and logger."""

from typing import Any

from rlnb.errors import UsageError
from rlnb.metrics.history import History
from rlnb.metrics.logger import Logger
from rlnb.training.agent.state import AgentState


class Reports(AgentState):
    @property
    def history(self) -> History:
        """All that was measured: `history["rollout/ep_rew_mean"]` gives `(steps, values)`."""
        return self._report.history

    @property
    def logger(self) -> Logger:
        return self._report.logger

    def set_logger(self, logger: Logger) -> None:
        """Log to this logger from now on, in place of the one that `verbose` and `tensorboard_log` make."""
        if not all(hasattr(logger, name) for name in ("record", "dump")):
            raise UsageError(f"set_logger takes a Logger, as configure(folder, formats) makes. It got {logger!r}.")
        self._report.logger, self._report.logger_is_users = logger, True

    def dump_logs(self) -> None:
        """Record the episode means and the speed, and write out everything that has been recorded."""
        self._report.dump(self.num_timesteps, self._counters())

    @property
    def ep_info_buffer(self) -> Any:
        return self._report.episodes

    @property
    def ep_success_buffer(self) -> Any:
        return self._report.successes
