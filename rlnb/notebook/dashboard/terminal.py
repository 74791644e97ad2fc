"""The tqdm progress bar that `rlnb.train` shows in place of the dashboard outside a notebook."""

import sys

from tqdm import tqdm

from rlnb.notebook.dashboard.status import advice, latest_return
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.training.run import Run


class TerminalBar:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._timer: RefreshTimer | None = None

    def open(self, run: Run) -> None:
        steps, total, _ = run._progress()
        name = type(run.model).__name__
        self._bar = tqdm(total=total, initial=steps, desc=name, unit="step", disable=not self._shown)
        self._timer = RefreshTimer(lambda: self._refresh(run))

    def _refresh(self, run: Run) -> None:
        steps, total, _ = run._progress()
        if (mean := latest_return(run.model)) is not None:
            self._bar.set_postfix_str(f"return {mean:.4g}", refresh=False)
        self._bar.total = total
        self._bar.update(steps - self._bar.n)

    def close(self, run: Run) -> None:
        if self._timer is not None:
            self._timer.stop()
            self._refresh(run)
            self._bar.close()
            if self._shown and (line := advice(run)):
                print(line, file=sys.stderr)
        if run.state == "failed" and run._background and run._accepted:
            print(f"The background run failed, and its wait() raises: {run._error!r}", file=sys.stderr)
