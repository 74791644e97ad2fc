"""One stretch of training, in this thread or in the background, with a handle to steer it."""

import atexit
import threading
from collections.abc import Callable
from typing import Any, Literal, Protocol, Self

from rlnb.errors import UsageError
from rlnb.interrupts import wait_until

State = Literal["running", "paused", "stopped", "finished", "failed"]
_live: list["Run"] = []


class Display(Protocol):
    """Whatever shows a run. It reads the run and the model's history by itself, and is told only of the two ends."""

    def open(self, run: "Run") -> None: ...

    def close(self, run: "Run") -> None:
        """Also called for a run that was refused, and so never opened."""


class Run:
    """What `rlnb.train` returns.

    Attributes:
        model: The model being trained.
        state: "running", "paused", "stopped", "finished" or "failed".
    """

    def __init__(self, model: Any, display: Display, background: bool) -> None:
        self.model = model
        self._display, self._background = display, background
        self._outcome: State | None = None
        self._error: BaseException | None = None
        self._thread = threading.current_thread()
        self._accepted = False
        self._begun, self._opened, self._done = threading.Event(), threading.Event(), threading.Event()
        self._first_step, self._last = 0, (0, 0, 0.0)

    @property
    def state(self) -> State:
        return self._outcome or ("paused" if self.model._control.paused else "running")

    def pause(self) -> None:
        """Hold training at its next safe point. The model can then be evaluated, changed or saved."""
        if self._outcome is None:
            self.model._control.pause()
            with self.model._control.hold():
                pass

    def resume(self) -> None:
        """Continue after `pause`."""
        if self._outcome not in (None, "finished"):
            raise UsageError(f"This run has {self._outcome}. To continue with its model, call rlnb.train(run.model).")
        if self._outcome is None:
            self.model._control.unpause()

    def stop(self) -> None:
        """End the run at its next safe point. Nothing is lost: `rlnb.train(model)` finishes the budget."""
        if self._outcome is None:
            self.model._control.stop()
        if threading.current_thread() is not self._thread:
            wait_until(self._done.wait)

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the run has ended, or for `timeout` seconds. If it failed, raise its error."""
        if timeout is None and self._outcome is None and self.state == "paused":
            raise UsageError("This run is paused, so wait() would never return. Call resume() or stop() first.")
        wait_until(self._done.wait, timeout)
        if self._outcome == "failed" and self._error is not None:
            raise self._error
        return self

    def _progress(self) -> tuple[int, int, float]:
        """Steps so far, the step at which the run will end, and seconds of training in this run."""
        if self._outcome is None:
            steps = self.model.num_timesteps
            self._last = steps, max(steps, self.model._planned_total), self.model._report.seconds
        return self._last

    def _start(self, learn: Callable[[], Any]) -> None:
        if self._background:
            self._thread = threading.Thread(target=self._train, args=(learn,), name="rlnb-train", daemon=True)
            self._thread.start()
            try:
                wait_until(self._begun.wait)
                if self._accepted:
                    # From this thread, so that the display belongs to the calling cell.
                    self._display.open(self)
            except BaseException:
                self._outcome = "stopped"
                raise
            finally:
                self._opened.set()
        else:
            self._train(learn)
        if self._error is not None and not (self._background and self._accepted):
            raise self._error

    def _on_accepted(self) -> None:
        self._accepted, self._first_step = True, self.model.num_timesteps
        _live.append(self)
        self._begun.set()
        if self._background:
            self._opened.wait()
        else:
            self._display.open(self)
        if self._outcome is not None:  # The caller was interrupted, and has no handle to stop this run with.
            self.model._control.stop()

    def _train(self, learn: Callable[[], Any]) -> None:
        outcome: State
        self.model._control.on_start = self._on_accepted
        try:
            learn()
            outcome = "stopped" if self.model._has_work() else "finished"
        except BaseException as error:
            self._error = error
            outcome = "paused" if isinstance(error, KeyboardInterrupt) and not self._background else "failed"
        try:
            self.model._control.on_start = None
            self._progress()
            self._outcome = outcome
            if self._accepted:
                _live.remove(self)
            self._display.close(self)
        finally:
            self._begun.set()
            self._done.set()

    def __repr__(self) -> str:
        steps, total, seconds = self._progress()
        return f"<Run {self.state}: {type(self.model).__name__} at {steps:,} of {total:,} steps, {seconds:.1f} s>"


def live_runs() -> list[Run]:
    return list(_live)


@atexit.register
def _stop_at_exit() -> None:
    """Let background runs end their callbacks and files, but do not hang the exit on a stuck env."""
    for run in live_runs():
        run.model._control.stop()
        run._done.wait(5)
