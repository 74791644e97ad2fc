"""Which of the training env's wrappers an export holds, and which its caller must still apply."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.envs.transforms import Transform
from rlnb.vec.recipe import Recipe
from rlnb.vec.transforms import recorded_transforms, split_rescaling

# The file applies the first two itself, and the metadata has `frame_stack`.
_HANDLED = ("VecNormalize", "VecTransposeImage", "VecFrameStack")


@dataclass(frozen=True)
class Wrappers:
    """`rescaled_to` is the env's own action space, if `RescaleAction` is in the file. Lists run from the env out."""

    rescaled_to: spaces.Box | None
    observations: list[str]
    actions: list[str]
    unknown: list[str]
    frame_stack: int

    def metadata(self) -> dict[str, Any]:
        outside = {"observations": self.observations, "actions": self.actions, "unknown": self.unknown}
        inside = ["RescaleAction"] * (self.rescaled_to is not None)
        return {"frame_stack": self.frame_stack, "wrappers_inside": inside, "wrappers_outside": outside}

    def warnings(self) -> list[str]:
        """Where the file would give a wrong result if it were used like `model.act`, or on the bare env."""
        found = []
        if self.rescaled_to is not None:
            found.append(
                f"RescaleAction is in the file. Unlike model.act, it gives actions in {self.rescaled_to}: "
                "do not rescale them again."
            )
        if self.observations:
            found.append(f"Not in the file: {', '.join(self.observations)}. Apply that to each observation first.")
        if self.actions:
            found.append(f"Not in the file: {', '.join(self.actions)}. Apply that to each action that it gives.")
        return found

    def reminders(self) -> list[str]:
        found = []
        if self.unknown:
            found.append(f"Not in the file: {', '.join(self.unknown)}. Keep that if it alters observations or actions.")
        if self.frame_stack > 1:
            found.append(f"obs is a stack of {self.frame_stack} frames, oldest first, with zeros before the first.")
        return found


def wrappers_of(recipe: Recipe | None, action_space: spaces.Space) -> Wrappers:
    vec_wrappers = recipe["vec_wrappers"] if recipe else []
    outer: list[Transform] = [
        {"name": name, "changes": ["observations" if name == "VecExtractDictObs" else "unknown"]}
        for name, _ in vec_wrappers
        if name not in _HANDLED
    ]
    target, rest = split_rescaling(recorded_transforms(recipe) + outer, action_space)
    observations, actions, unknown = (
        [each["name"] for each in rest if kind in each["changes"]] for kind in ("observations", "actions", "unknown")
    )
    frames = int(np.prod([arguments["n_stack"] for name, arguments in vec_wrappers if name == "VecFrameStack"]))
    return Wrappers(None if target == action_space else target, observations, actions, unknown, frames)
