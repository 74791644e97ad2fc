"""The dashboard's sliders: the learning rate, and the setting that most changes how each algorithm behaves."""

from typing import Any

from rlnb.notebook.dashboard.panels import CHANGES
from rlnb.training.checkpoints import algorithm_name

_MAIN = {
    "PPO": "clip_range",
    "A2C": "ent_coef",
    "DQN": "exploration_final_eps",
    "SAC": "ent_coef",
    "TD3": "target_policy_noise",
    "DDPG": "tau",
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


def describe(model: Any) -> list[dict[str, Any]]:
    main, ranges = _MAIN.get(algorithm_name(type(model))), dict(_RANGES)
    if main == "ent_coef" and isinstance(model.ent_coef, str):  # SAC is learning it.
        main, size = "target_entropy", model.action_space.low.size
        ranges[main] = (-4.0 * size, 0.6 * size, False)  # No distribution on [-1, 1] has more than log 2.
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


def turn(model: Any, name: str, value: float) -> None:
    """A schedule gives way to the constant."""
    with model._control.hold():
        setattr(model, name, value)
        model.history._record(model.num_timesteps, {CHANGES + name: value})
