"""Callbacks: code of the user's that runs at each step, and at the ends of rollouts and runs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from rlnb.errors import UsageError
from rlnb.metrics.logger import Logger
from rlnb.nets.inputs import obs_as_tensor
from rlnb.spaces import Obs


class StepLocals(dict[str, Any]):
    """The callbacks' `locals`. A rollout's columns become tensors, as in SB3, only when they are read."""

    def __init__(self, /, **entries: Any) -> None:
        super().__init__(entries)
        self.columns: dict[str, Obs] = {}

    def __missing__(self, name: str) -> Any:
        column = self.columns[name][:, None] if name == "values" else self.columns[name]
        return obs_as_tensor(column, self["self"].device)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.columns

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class BaseCallback:
    """Subclass this and define any of `_on_training_start`, `_on_rollout_start`, `_on_step`, `_on_rollout_end`
    and `_on_training_end`. `_on_step` returns whether training should continue.

    Attributes:
        model, training_env, logger: Those of the run.
        n_calls: How often `_on_step` has been called: once for each step of the vec env.
        num_timesteps: The model's count, over all its envs.
        locals: The step just taken: `new_obs rewards dones infos actions`, also `self` and `total_timesteps`,
            for PPO and A2C `obs_tensor clipped_actions values log_probs`, and for the others `buffer_actions`.
        parent: The `EventCallback` that calls this one, if any.
    """

    model: Any

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose
        self.n_calls = self.num_timesteps = 0
        self.locals: dict[str, Any] = {}
        self.globals: dict[str, Any] = {}
        self.parent: Any = None

    @property
    def training_env(self) -> Any:
        return self.model.get_env()

    @property
    def logger(self) -> Logger:
        return self.model.logger

    def _children(self) -> Sequence[Any]:
        return ()

    def init_callback(self, model: Any) -> None:
        self.model = model
        for child in self._children():
            child.init_callback(model)
        self._init_callback()

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.locals, self.globals, self.num_timesteps = locals_, globals_, self.model.num_timesteps
        self._on_training_start()
        for child in self._children():
            child.on_training_start(locals_, globals_)

    def on_rollout_start(self) -> None:
        self._on_rollout_start()

    def on_step(self) -> bool:
        self.n_calls += 1
        self.num_timesteps = self.model.num_timesteps
        keep_going = self._on_step()
        if keep_going is None:
            raise UsageError(
                f"{type(self).__name__}._on_step returned None. Return True to continue training, or False to stop."
            )
        return bool(keep_going)

    def on_rollout_end(self) -> None:
        self._on_rollout_end()

    def on_training_end(self) -> None:
        # Every child gets to close its files, even if another one raises.
        with ExitStack() as stack:
            for child in reversed(self._children()):
                stack.callback(child.on_training_end)
            self._on_training_end()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        self.locals = locals_
        self.update_child_locals(locals_)

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        for child in self._children():
            child.update_locals(locals_)

    def _init_callback(self) -> None:
        pass

    def _on_training_start(self) -> None:
        pass

    def _on_rollout_start(self) -> None:
        pass

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        pass

    def _on_training_end(self) -> None:
        pass


class CallbackList(BaseCallback):
    """Several callbacks as one. Each gets every step, and any of them can stop the run."""

    def __init__(self, callbacks: Sequence[Any]) -> None:
        super().__init__()
        if not isinstance(callbacks, list | tuple):
            raise UsageError(f"CallbackList takes a list of callbacks, but got {callbacks!r}.")
        self.callbacks = [as_callback(callback) for callback in callbacks if callback is not None]

    def _children(self) -> Sequence[Any]:
        return self.callbacks

    def init_callback(self, model: Any) -> None:
        for callback in self.callbacks:
            callback.parent = self.parent
        super().init_callback(model)

    def _on_rollout_start(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_start()

    def _on_step(self) -> bool:
        keep_going = True
        for callback in self.callbacks:
            keep_going = bool(callback.on_step()) and keep_going
        return keep_going

    def _on_rollout_end(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_end()


class EventCallback(BaseCallback):
    """Calls another callback whenever a subclass calls `_on_event`."""

    def __init__(self, callback: Any = None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.callback = self._adopt(callback)

    def _adopt(self, callback: Any) -> Any:
        child = as_callback(callback)
        if child is not None:
            child.parent = self
        return child

    def _children(self) -> Sequence[Any]:
        return () if self.callback is None else (self.callback,)

    def _on_event(self) -> bool:
        return self.callback is None or self.callback.on_step()


class ConvertCallback(BaseCallback):
    """A function of `(locals, globals)` as a callback. It stops the run by returning False."""

    def __init__(self, callback: Callable[[dict[str, Any], dict[str, Any]], Any] | None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.callback = callback

    def _on_step(self) -> bool:
        result = None if self.callback is None else self.callback(self.locals, self.globals)
        return result is None or bool(result)


class ProgressBarCallback(BaseCallback):
    """A tqdm bar over the run's steps. `learn(..., progress_bar=True)` adds one."""

    def __init__(self) -> None:
        super().__init__()
        self.pbar: Any = None

    def _on_training_start(self) -> None:
        from tqdm.auto import tqdm

        self.pbar = tqdm(total=self.model._planned_total, initial=self.num_timesteps, unit="step")

    def _on_step(self) -> bool:
        if self.num_timesteps > self.pbar.total:  # Rounds of whole episodes have no known length.
            self.pbar.total = self.num_timesteps
        self.pbar.update(self.num_timesteps - self.pbar.n)
        return True

    def _on_training_end(self) -> None:
        if self.pbar is not None:
            self.pbar.close()


def may_read_logs(callback: Any) -> bool:
    """Whether any code of the user's runs in this callback."""
    if callback is None:
        return False
    is_own = type(callback).__module__.startswith("rlnb.") and not isinstance(callback, ConvertCallback)
    return not is_own or any(map(may_read_logs, callback._children()))


def as_callback(callback: Any, progress_bar: bool = False) -> Any:
    """One callback for whatever `learn` was given, or None where there is nothing to call."""
    if progress_bar:
        return CallbackList([callback, ProgressBarCallback()])
    if isinstance(callback, list | tuple):
        return CallbackList(callback)
    if isinstance(callback, type):
        raise UsageError(f"The callback is the class {callback.__name__}. Pass an instance: {callback.__name__}().")
    if isinstance(callback, BaseCallback) and not hasattr(callback, "n_calls"):
        raise UsageError(f"{type(callback).__name__}.__init__ must call super().__init__().")
    if callback is None or all(hasattr(callback, name) for name in ("init_callback", "on_step")):
        return callback
    if callable(callback):
        return ConvertCallback(callback)
    raise UsageError(f"callback={callback!r} is not valid. Give a BaseCallback, a function, or a list of them.")
