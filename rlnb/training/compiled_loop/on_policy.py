"""Collecting a rollout in a few calls."""

from operator import itemgetter
from typing import Any

import numpy as np

from rlnb.engines.fused.planning import NoPlan, address
from rlnb.spaces import map_arrays, pick
from rlnb.training.callbacks.base import BaseCallback
from rlnb.training.compiled_loop import kernels
from rlnb.training.compiled_loop.base import FEWEST_STEPS, Loop, rows, uses_own
from rlnb.training.compiled_loop.epochs import Epochs


class RolloutLoop(Loop):
    _epochs: Epochs | None = None

    def __init__(self, model: Any, callback: BaseCallback | None) -> None:
        super().__init__(model, callback, kernel := kernels.Rollout())
        self.uses_masks = bool(model._needs_masks)
        kernel.masks = self.env._stepper.legal if self.uses_masks else np.zeros((0, 0), bool)
        kernel.mask_inputs = np.zeros(kernel.masks.shape, np.float32)
        columns = {"values", "log_probs", *["action_masks"] * self.uses_masks}
        if model._columns().keys() != columns or (self.uses_masks and not kernel.masks.size):
            raise NoPlan

    def take_minibatches(self, progress: Any) -> bool:
        self._epochs = self._epochs or Epochs()
        return self._epochs.advance(self.model, progress)

    def _advance(self, most_steps: int) -> bool:
        kernel, storage = self.kernel, self.model._rollout
        buffer = storage.buffer
        if (most_steps := min(most_steps, len(buffer.rewards) - buffer.pos)) < FEWEST_STEPS:
            return False
        planner = self.planner({id(kernel.masks): address(kernel.mask_inputs)})
        outputs = planner.act((self.collector.obs, kernel.masks) if self.uses_masks else self.collector.obs)
        if not uses_own(buffer, "add _store"):
            return False
        kernel.act_plan, (kernel.actions, kernel.values, kernel.log_probs) = (
            np.array(planner.table(), np.int64),
            outputs,
        )
        kernel.first_row, kernel.episode_starts = buffer.pos, self.collector.episode_starts.copy()
        kernel.columns = buffer.actions, buffer.rewards, buffer.episode_starts, buffer.values, buffer.log_probs
        kernel.stored_masks = buffer.action_masks if self.uses_masks else np.zeros((0, 0, 0), bool)
        for path, part in zip(self.paths, kernel.parts, strict=True):
            part.stored = rows(pick(buffer.observations, path), 2)
        with self.calling(most_steps, planner.wakes_helper):
            endings = self.endings()
            for episode, (step, env, is_truncated) in enumerate(kernel.episodes[: kernel.ended, :3].tolist()):
                if is_truncated:
                    last = map_arrays(itemgetter(episode), endings)
                    storage.truncations.append((buffer.pos + int(step), int(env), last))
            buffer.pos += kernel.steps
        return kernel.steps > 0
