"""`rlnb.plot_curves`: learning curves from models and from logs, with seeds as a band."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rlnb.errors import UsageError, notice, suggest
from rlnb.metrics.log_reader import Curves, read_runs
from rlnb.notebook.figures import LEGEND, axes_or_new, escape_math, style_axes
from rlnb.notebook.palette import PALETTE
from rlnb.notebook.stepping.labels import model_title
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.run import Run

RETURN = "rollout/ep_rew_mean"
BAND_POINTS = 400
_SEED_NUMBER = re.compile(r"(^|[_/])(seed[_-]?)?\d{1,4}$")
Groups = dict[str, list[Curves]]


def plot_curves(*sources: Any, metric: str = RETURN, ax: Axes | None = None) -> Any:
    """Draw one metric against steps, and return the figure. Seeds are drawn as their mean, in a band of their range.

    Args:
        sources: Models, runs, Monitor files, `progress.csv` files, or folders of those or of TensorBoard's logs.
            A list of them is one band, and a dict gives labels. Models that differ only in their seeds are one band
            too, as are folders that differ only in a final number, such as PPO_1 and PPO_2.
        metric: A name in the history or the logs.
        ax: The axes to draw on.
    """
    groups = _curves_by_label(sources, metric)
    axes = axes_or_new(ax, 3.2)
    _draw(axes, groups, metric)
    return axes.figure


def draw_curves(axes: Axes, sources: Sequence[Any]) -> None:
    _draw(axes, _curves_by_label(sources, RETURN), RETURN)


def _curves_by_label(sources: Sequence[Any], metric: str) -> dict[str, list[tuple[np.ndarray, np.ndarray]]]:
    if not sources:
        raise UsageError("plot_curves needs something to draw: a model, a run, a log file or a folder of logs.")
    models = [source.model if isinstance(source, Run) else source for source in sources]
    groups = _by_settings([model for model in models if isinstance(model, BaseAlgorithm)])
    for source in models:
        for label, runs in [] if isinstance(source, BaseAlgorithm) else _labelled(source):
            groups[_unique_label(label, groups)] = runs
    found = {}
    for label, runs in groups.items():
        found[label] = [_finite(*run[metric], metric) for run in runs if metric in run]
        if len(found[label]) < len(runs) and found[label]:
            notice(f"{len(runs) - len(found[label])} of the {len(runs)} runs of {label} have no {metric} yet.")
    if not any(found.values()):
        names = sorted({name for runs in groups.values() for run in runs for name in run})
        hint = suggest(metric, names) if names else "Nothing has been logged yet: train until an episode ends."
        raise UsageError(f"There is no {metric!r} in {', '.join(groups)}. {hint}")
    return found


def _finite(steps: np.ndarray, values: np.ndarray, metric: str) -> tuple[np.ndarray, np.ndarray]:
    if values.ndim > 1:
        raise UsageError(f"{metric!r} has a value for each dimension. rlnb.plot_normalizer draws those.")
    return steps, np.where(np.isfinite(values), values, np.nan)


def _unique_label(label: str, groups: Groups) -> str:
    return next(name for n in range(1, len(groups) + 2) if (name := label + f" ({n})" * (n > 1)) not in groups)


def _by_settings(models: list[BaseAlgorithm]) -> Groups:
    """Group models that differ only in their seeds. Labels show the settings that differ within an algorithm."""
    groups: Groups = {}
    for model in models:
        same_algorithm = [_settings(other) for other in models if type(other) is type(model)]
        differences = [
            f"{name}={text}" for name, text in _settings(model).items() if any(k[name] != text for k in same_algorithm)
        ]
        label = ", ".join([model_title(model), *differences])
        groups.setdefault(label, []).append(model.history)
    return groups


def _settings(model: BaseAlgorithm) -> dict[str, str]:
    settings = model._settings() | {"n_envs": model.n_envs, "normalised": model.get_vec_normalize_env() is not None}
    # Each seed may have its own schedule or noise object, whose repr would hold an address.
    texts = {name: re.sub(" at 0x[0-9a-fA-F]+", "", repr(value)) for name, value in settings.items()}
    return {name: text for name, text in texts.items() if name not in ("seed", "verbose", "tensorboard_log")}


def _labelled(source: Any) -> Iterator[tuple[str, list[Curves]]]:
    source = source.model if isinstance(source, Run) else source
    if isinstance(source, BaseAlgorithm):
        yield from _by_settings([source]).items()
    elif isinstance(source, str | os.PathLike):
        groups: dict[str, dict[str, Curves]] = {}
        for name, run in read_runs(Path(source)).items():
            groups.setdefault(_SEED_NUMBER.sub("", name), {})[name] = run
        for label, runs in groups.items():
            yield (label or Path(source).resolve().name) if len(runs) > 1 else next(iter(runs)), list(runs.values())
    elif isinstance(source, Mapping) and source:
        for label, part in source.items():
            yield str(label), [run for _, runs in _labelled(part) for run in runs]
    elif isinstance(source, list | tuple) and source:
        parts = [group for part in source for group in _labelled(part)]
        labels = dict.fromkeys(_SEED_NUMBER.sub("", label) or "runs" for label, _ in parts)
        yield " + ".join(labels) if len(labels) <= 2 else "runs", [run for _, runs in parts for run in runs]
    else:
        raise UsageError(f"plot_curves takes models, runs, paths, and lists or dicts of them. It got {source!r}.")


def _draw(axes: Axes, groups: dict[str, list[tuple[np.ndarray, np.ndarray]]], metric: str) -> None:
    handles, labels = [], []
    for (label, curves), (dashes, color) in zip(groups.items(), cycle(product(["-", "--", ":"], PALETTE))):
        if len(curves) > 1:
            steps, table = _aligned(curves)
            axes.fill_between(steps, np.nanmin(table, 0), np.nanmax(table, 0), color=color, alpha=0.2, linewidth=0)
            values, label = np.nanmean(table, 0), f"{label} (mean and range of {len(curves)})"
        else:
            steps, values = curves[0] if curves else (np.zeros(0), np.zeros(0))
            label += f" (no {metric})" * (not curves)
        labels.append(escape_math(label))
        style: dict[str, Any] = {"color": color, "linestyle": dashes, "marker": "." * (len(steps) == 1)}
        handles += axes.plot(steps, values, linewidth=1.6, label=labels[-1], **style)
    spacing: dict[str, Any] = {"borderaxespad": 0.5, "handlelength": 2}
    axes.legend(handles, labels, **LEGEND | spacing)
    style_axes(axes, "", "steps", "mean episode return" if metric == RETURN else metric, counts=True)


def _aligned(curves: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate the curves onto common steps. A curve is NaN outside its own range."""
    steps = np.unique(np.concatenate([steps for steps, _ in curves]))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, BAND_POINTS).round().astype(int))]
    table = np.array([np.interp(steps, *curve, left=np.nan, right=np.nan) for curve in curves])
    known = ~np.isnan(table).all(axis=0)
    return steps[known], table[:, known]
