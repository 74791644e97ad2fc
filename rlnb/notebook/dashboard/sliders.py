"""The dashboard's hyperparameter sliders: the learning rate, and one key hyperparameter for each algorithm."""

from typing import Any

from rlnb.notebook.dashboard.panels import CHANGES
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.saving import algorithm_name

_KEY_HYPERPARAMETERS = {
    "PPO": "clip_range",
    "MaskablePPO": "clip_range",
    "RecurrentPPO": "clip_range",
    "A2C": "ent_coef",
    "DQN": "exploration_final_eps",
    "SAC": "ent_coef",
    "TD3": "target_policy_noise",
    "DDPG": "tau",
    "QRDQN": "exploration_final_eps",
    "TQC": "ent_coef",
    "CrossQ": "ent_coef",
}
# name -> (lowest, highest, whether the slider is logarithmic)
_RANGES = {
    "learning_rate": (1e-6, 0.1, True),
    "clip_range": (0.01, 0.6, False),
    "ent_coef": (0.0, 0.5, False),
    "exploration_final_eps": (0.0, 1.0, False),
    "target_policy_noise": (0.0, 1.0, False),
    "tau": (1e-4, 1.0, True),
}


def describe(model: BaseAlgorithm) -> list[dict[str, Any]]:
    main, ranges = _KEY_HYPERPARAMETERS.get(algorithm_name(type(model))), dict(_RANGES)
    if main == "ent_coef" and isinstance(getattr(model, main), str):  # SAC tunes ent_coef itself.
        main, size = "target_entropy", model.action_space.low.size
        ranges[main] = (-4.0 * size, 0.6 * size, False)  # The maximum entropy on [-1, 1] is log 2.
    sliders = []
    for name in filter(None, ["learning_rate", main]):
        setting, (low, high, logarithmic) = getattr(model, name), ranges[name]
        scheduled = not isinstance(setting, int | float)
        value = float(setting(model._current_progress_remaining) if scheduled else setting)
        low, high = min(low, value) if value > 0 or not logarithmic else low, max(high, value)
        sliders.append(
            {"name": name, "value": value, "low": low, "high": high, "log": logarithmic, "scheduled": scheduled}
        )
    return sliders


def set_hyperparameter(model: BaseAlgorithm, name: str, value: float) -> None:
    """Set a hyperparameter at a safe point, replacing any schedule, and record the change in the history."""
    with model._control.hold():
        setattr(model, name, value)
        model.history._record(model.num_timesteps, {CHANGES + name: value})
