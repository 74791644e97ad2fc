"""The one mechanism behind Interrupt, Pause, Stop, and saving from another thread.

The loop reads `attention` at every env step and minibatch. When it is set, the loop raises `Halt`, which unwinds to
the top with all state kept on the model, and `should_continue` then decides whether to wait, continue or leave.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rlnb.errors import UsageError
from rlnb.interrupts import handling_interrupts


class Halt(BaseException):
    """Leaves the loop at a safe point. It is no Exception, so that nothing on the way up catches it by accident."""


class Control:
    def __init__(self) -> None:
        self.attention = False
        self.interrupted = False
        self.stopping = False
        self.paused = False
        # Called in the training thread once `learn` has accepted its arguments.
        self.on_start: Callable[[], None] | None = None
        self._trainer: int | None = None
        self._holders: list[int] = []
        self._parked = False
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a model is not training.
        return Control, ()

    @contextmanager
    def training(self, is_interrupted: bool = False) -> Iterator[None]:
        """Make this thread the model's only trainer, and put interrupts off until a safe point."""
        with self._changed:
            self._changed.wait_for(lambda: set(self._holders) <= {threading.get_ident()})
            self.require_idle()
            self._trainer = threading.get_ident()
            self.interrupted = self.attention = is_interrupted
        try:
            with handling_interrupts(self._on_interrupt):
                yield
        finally:
            with self._changed:
                interrupted = self.interrupted
                self._trainer = None
                self.attention = self.interrupted = self.stopping = self.paused = self._parked = False
                self._changed.notify_all()
        if interrupted:
            raise KeyboardInterrupt

    def require_idle(self) -> None:
        if self._trainer is not None:
            raise UsageError(
                "This model is already training. Use the run's resume(), stop() or wait(), "
                "or call rlnb.train(model), which takes over from it."
            )

    def _on_interrupt(self, *_: Any) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = self.attention = True

    def _held(self) -> bool:
        return any(holder != self._trainer for holder in self._holders)

    def _ask(self, **wishes: bool) -> None:
        with self._changed:
            if self._trainer is not None:
                vars(self).update(wishes, attention=True)
                self._changed.notify_all()

    def stop(self) -> None:
        self._ask(stopping=True)

    def pause(self) -> None:
        self._ask(paused=True)

    def unpause(self) -> None:
        self._ask(paused=False)

    @property
    def is_running_elsewhere(self) -> bool:
        """Whether another thread is training, so that `hold` would have to wait for its env."""
        return self._trainer not in (None, threading.get_ident()) and not self._parked

    @property
    def leaving(self) -> bool:
        return self.stopping or self.interrupted

    def should_continue(self) -> bool:
        """For the trainer, at a safe point: wait out any pause, then say whether to continue."""
        with self._changed:
            self._parked = True
            self._changed.notify_all()
            # A signal handler cannot take the lock to notify, hence the timeout.
            while self._held() or (self.paused and not self.leaving):
                self._changed.wait(0.05)
            self._parked = self.attention = False
            return not self.leaving

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep a trainer in another thread at a safe point, so that the model can be read or changed whole."""
        me = threading.get_ident()
        try:
            with self._changed:
                self._holders.append(me)
                while self._trainer not in (None, me) and not self._parked:
                    self.attention = True
                    self._changed.wait(0.05)  # On Windows, a wait without a timeout ignores Interrupt.
            yield
        finally:
            with self._changed:
                self._holders.remove(me)
                self._changed.notify_all()
