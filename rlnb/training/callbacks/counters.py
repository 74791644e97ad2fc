"""The counters of rlnb's callbacks, which a checkpoint holds so that `resume` can hand them to new ones."""

from collections.abc import Iterator
from typing import Any

from rlnb.training.callbacks.base import BaseCallback

_PERIODIC = {
    "CheckpointCallback": ("n_calls",),
    "EvalCallback": ("n_calls", "best_mean_reward", "last_mean_reward"),
    "EveryNTimesteps": ("last_time_trigger",),
}
_STOPPING = {
    "StopTrainingOnMaxEpisodes": ("n_episodes",),
    "StopTrainingOnNoModelImprovement": ("n_calls", "last_best_mean_reward", "no_improvement_evals"),
}
_COUNTERS = _PERIODIC | _STOPPING


def _stock(callback: Any) -> Iterator[tuple[str, Any]]:
    """Each callback that has counters, with the name of its stock class."""
    if isinstance(callback, BaseCallback):
        names = [cls.__name__ for cls in type(callback).__mro__ if cls.__module__.startswith("rlnb.")]
        yield from ((name, callback) for name in names if name in _COUNTERS)
        callback = list(callback._children())
    for child in callback if isinstance(callback, list | tuple) else ():
        yield from _stock(child)


def counters_of(callback: Any, step: int, n_envs: int, is_training: bool) -> list[Any]:
    """Once a run has ended, its stopping rules are left out: resuming it is a wish to go past them."""
    found = []
    for name, each in _stock(callback):
        if name in _PERIODIC or is_training:
            counters = {counter: getattr(each, counter) for counter in _COUNTERS[name]}
            # A callback that comes later in the list than the one that saves has not seen this step yet.
            if "n_calls" in counters and each.parent is None and each.num_timesteps == step - n_envs:
                counters["n_calls"] += 1
            found.append([name, counters])
    return found


def restore_counters(callback: Any, stored: list[Any]) -> None:
    """The n-th callback of a class gets the counters of the n-th that was stored, unless it has run already."""
    left = list(stored)
    for name, each in _stock(callback):
        if (entry := next((entry for entry in left if entry[0] == name), None)) is not None:
            left.remove(entry)
            if not each.n_calls:
                counters = {counter: entry[1].get(counter, getattr(each, counter)) for counter in _COUNTERS[name]}
                if getattr(each, "best_model_save_path", None) is not None:
                    del counters["best_mean_reward"]  # The model in that folder says what there is to beat.
                vars(each).update(counters)
