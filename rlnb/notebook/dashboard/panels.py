"""Which metrics the dashboard's charts show. The live widget and the final picture both use these definitions."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.notebook.palette import BLUE, GREEN, ORANGE, PALETTE, PINK, RED, SKY
from rlnb.notebook.stepping.labels import dimension_names, named_env
from rlnb.training.agent.base import BaseAlgorithm

_TITLES = {"policy_gradient_loss": "Policy loss", "ent_coef_loss": "Entropy coefficient loss"}
_OUTCOMES = {"win": GREEN, "draw": SKY, "loss": RED}
# The history records each slider change, and each level line, under these prefixes.
CHANGES, BASELINES = "change/", "baseline/"
MAX_OTHER_PANELS = 60


@dataclass(frozen=True)
class Line:
    """One column of one series in the history."""

    name: str
    label: str
    color: str
    column: int = 0
    dots: bool = False
    # Draw a marker at each point, for a sparse series such as evaluations.
    marked: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    lines: tuple[Line, ...]


def panel_rows(model: BaseAlgorithm) -> list[list[Panel]]:
    """The default charts, in rows: the returns, then the losses, then the normaliser."""
    returns = (
        Line("episode/return", "each episode", SKY, dots=True),
        Line("rollout/ep_rew_mean", f"mean of the last {model.stats_window_size}", BLUE),
    ) + (Line("eval/mean_reward", "evaluation", ORANGE, marked=True),) * ("eval/mean_reward" in model.history)
    levels = [name for name in model.history if name.startswith(BASELINES)]
    returns += tuple(
        Line(name, name.removeprefix(BASELINES), color) for name, color in zip(levels, cycle([GREEN, PINK, RED]))
    )
    names = [name.removeprefix("train/") for name in model.history if name.startswith("train/")]
    losses = [
        Panel(_TITLES.get(name, name.replace("_", " ").capitalize()), (Line(f"train/{name}", name, RED),))
        for name in sorted(
            [n for n in names if n.endswith("_loss")] or {"loss"} & set(names), key=lambda n: ("ent" in n[:3], n)
        )
    ]
    losses += [
        Panel(title, (Line(name, name.partition("/")[2], GREEN),))
        for name, title in (("rollout/success_rate", "Success rate"), ("rollout/exploration_rate", "Exploration rate"))
        if name in model.history
    ]
    for stem in sorted({name.rpartition("/")[0] for name in model.history if name.startswith("self_play/")}):
        rates = (Line(f"{stem}/{each}_rate", each, color, marked=True) for each, color in _OUTCOMES.items())
        losses.append(Panel(f"Against {stem.partition('/')[2]}", tuple(rates)))
    own = [
        Panel(f"{key}, {way} of an episode", (Line(f"metrics/{key}", key, PINK),))
        for key, way in model._report.ways.items()
    ]
    losses = own + losses
    loss_rows = [losses[start : start + 3] for start in range(0, len(losses), 3)]
    return [row for row in ([Panel("Episode return", returns)], *loss_rows, _normalizer_panels(model)) if row]


def other_panels(model: BaseAlgorithm, rows: list[list[Panel]]) -> list[Panel]:
    """A chart for each remaining metric in the history, which the user can turn on."""
    shown = {line.name for row in rows for panel in row for line in panel.lines}
    names = [name for name in model.history if name not in shown and not name.startswith((CHANGES, "normalizer/obs"))]
    return [Panel(name, (Line(name, name, GREEN),)) for name in names[:MAX_OTHER_PANELS]]


def changes(history: Any) -> list[tuple[int, str]]:
    """The step and label of each recent slider change. The last three and each slider's last have one."""
    # Of several moves of one slider in a pause, only the last takes effect.
    found = {
        (int(step), name): f"{name.removeprefix(CHANGES)} = {value:.3g}"
        for name in history
        if name.startswith(CHANGES)
        for step, value in zip(*history[name], strict=True)
    }
    keys = sorted(found)[-50:]
    labelled = {*keys[-3:], *{name: (step, name) for step, name in keys}.values()}
    return [(key[0], found[key] if key in labelled else "") for key in keys]


def _normalizer_panels(model: BaseAlgorithm) -> list[Panel]:
    normalizer = model.get_vec_normalize_env()
    if normalizer is None:
        return []
    sizes = {key: np.size(statistics.mean) for key, statistics in normalizer._obs_statistics().items()}
    is_dict = isinstance(normalizer._raw_space, spaces.Dict)
    # Interleave the keys of a Dict observation, so that each key is represented.
    shown = [(key, i) for i in range(len(PALETTE)) for key, size in sizes.items() if i < size][: len(PALETTE)]
    part = f" ({len(shown)} of {sum(sizes.values())})" if len(shown) < sum(sizes.values()) else ""
    base_env, paths = named_env(model), {key: (key,) * is_dict for key in sizes}
    names = {key: dimension_names(base_env, paths[key], (size,), len(PALETTE)) for key, size in sizes.items()}
    panels = []
    for statistic in ("mean", "std") if shown else ():
        lines = (
            Line(f"normalizer/obs_{statistic}" + f"/{key}" * is_dict, names[key][i], color, i)
            for (key, i), color in zip(shown, PALETTE, strict=False)
        )
        panels.append(Panel(f"Running {statistic} of obs{part}", tuple(lines)))
    return [*panels, Panel("Running std of return", (Line("normalizer/return_std", "std", RED),))]
