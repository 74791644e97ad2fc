"""Starting a compiled loop, where the model and its env allow one."""

from typing import Any

from rlnb.engines.fused.planning import NoPlan
from rlnb.training.callbacks.base import BaseCallback
from rlnb.training.compiled_loop.base import Loop
from rlnb.training.compiled_loop.off_policy import ReplayLoop
from rlnb.training.compiled_loop.on_policy import RolloutLoop


def start(model: Any, callback: BaseCallback | None) -> Loop | None:
    try:
        return (ReplayLoop if hasattr(model, "replay_buffer") else RolloutLoop)(model, callback)
    except NoPlan:
        return None
