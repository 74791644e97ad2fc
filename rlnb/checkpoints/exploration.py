"""The exploration noise in force, which outlasts a step: gSDE's draws, and where a random walk stands."""

from typing import Any

import numpy as np
import torch

from rlnb.nets.noise import OrnsteinUhlenbeckActionNoise
from rlnb.nets.sde import StateDependentNoise


def _sources(model: Any) -> tuple[list[StateDependentNoise], list[OrnsteinUhlenbeckActionNoise]]:
    noise = getattr(model, "action_noise", None)
    found = [*getattr(noise, "noises", [noise]), *(vars(module).get("_sde") for module in model.policy.modules())]
    return (
        [each for each in found if isinstance(each, StateDependentNoise)],
        [each for each in found if isinstance(each, OrnsteinUhlenbeckActionNoise)],
    )


def exploration_state(model: Any) -> dict[str, Any]:
    sdes, walks = _sources(model)
    return {
        "draws": [sde.draws.numpy(force=True) for sde in sdes],
        "walks": [np.asarray(walk.noise_prev) for walk in walks],
    }


def restore_exploration(model: Any, state: dict[str, Any]) -> None:
    """Noise that `load` was told to replace with another kind or size starts from scratch."""
    sdes, walks = _sources(model)
    for sde, draws in zip(sdes, state["draws"], strict=False):
        if draws.shape[1:] == sde.draws.shape[1:]:
            sde.draws = torch.from_numpy(draws).to(model.device)
    for walk, position in zip(walks, state["walks"], strict=False):
        if position.size in (1, model.action_space.low.size):
            walk.noise_prev = position
