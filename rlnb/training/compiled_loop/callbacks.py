"""Which steps rlnb's periodic callbacks can do without. Any other callback gets every step."""

import sys
from typing import Any

from rlnb.training.callbacks.base import CallbackList, ProgressBarCallback
from rlnb.training.callbacks.periodic import CheckpointCallback, EvalCallback, EveryNTimesteps, LogEveryNTimesteps

_HOOKS = {f"{prefix}on_{event}" for prefix in ("", "_") for event in ("step", "rollout_start", "rollout_end")}


def steps_to_skip(callback: Any, num_timesteps: int, n_envs: int) -> int:
    """How many steps of the vec env come before the next one at which it does something."""
    if callback is None:
        return sys.maxsize
    cls = type(callback) if _HOOKS.isdisjoint(getattr(callback, "__dict__", _HOOKS)) else None
    if cls is CallbackList:
        return min((steps_to_skip(each, num_timesteps, n_envs) for each in callback.callbacks), default=sys.maxsize)
    if cls in (EveryNTimesteps, LogEveryNTimesteps):
        return max((callback.last_time_trigger + callback.n_steps - num_timesteps - 1) // n_envs, 0)
    if cls is CheckpointCallback:
        return (-1 - callback.n_calls) % callback.save_freq
    if cls is EvalCallback and not callback._due and not callback._has_events:
        return (-1 - callback.n_calls) % callback.eval_freq if callback.eval_freq > 0 else sys.maxsize
    return sys.maxsize if cls is ProgressBarCallback else 0


def skip(callback: Any, steps: int) -> None:
    if callback is None:
        return
    callback.n_calls, callback.num_timesteps = callback.n_calls + steps, callback.model.num_timesteps
    if type(callback) is ProgressBarCallback:
        callback._on_step()
    for each in callback.callbacks if type(callback) is CallbackList else ():
        skip(each, steps)
