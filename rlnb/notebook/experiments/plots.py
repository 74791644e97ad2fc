"""Matplotlib figures of comparisons and searches."""

import math
import textwrap
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlnb.experiments.results import BaseResults
from rlnb.notebook.experiments.progress import GREY, TRAINING_RETURN, Progress, curve_steps, line_styles, mean_curve
from rlnb.notebook.figures import LEGEND, as_png, escape_math, static_figure, style_axes
from rlnb.notebook.palette import BLUE, ORANGE, TEXT_COLOR

# Heights in inches.
CURVES, ROW, AROUND_ROWS, TEXT_LINE, LABEL_LINE = 2.5, 0.3, 0.75, 0.18, 0.14
_MAX_VARIANTS_FOR_ALL_PAIRS = 4
_LABEL_WIDTH = 24


def _wrap(label: str) -> str:
    return escape_math("\n".join(textwrap.wrap(label, _LABEL_WIDTH)))


def _label_lines(results: BaseResults) -> list[int]:
    return [_wrap(label).count("\n") + 1 for label in results._records]


def draw_curves(axes: Axes, results: BaseResults) -> None:
    total, handles = results._conditions["total_timesteps"], []
    for label, (color, dashed) in line_styles(results._records).items():
        runs = [record for record in results._records[label].values() if record.state == "finished"]
        for record in runs:
            axes.plot(curve_steps(len(record.curve), total), record.curve, color=color, linewidth=0.7, alpha=0.35)
        mean = mean_curve(runs)
        style = "--" if dashed else "-"
        handles += axes.plot(curve_steps(len(mean), total), mean, style, color=color, linewidth=2, zorder=3)
    labels = [_wrap(label) for label in results._records]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), **LEGEND | {"handlelength": 2})
    axes.set_xlim(0, total)
    style_axes(axes, f"{TRAINING_RETURN}: each seed, and their mean", "steps", counts=True)


def _rows(axes: Axes, title: str, x_label: str, names: list[str]) -> None:
    style_axes(axes, title, x_label, ticks=5)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(visible=False, axis="y")


def _interval(axes: Axes, row: int, estimate: Any, color: str) -> None:
    axes.plot([estimate.low, estimate.high], [row] * 2, color=color, linewidth=11, alpha=0.35, solid_capstyle="butt")
    axes.plot(estimate.value, row, "|", color=TEXT_COLOR, markersize=14, markeredgewidth=1.8, zorder=3)


def draw_scores(axes: Axes, results: BaseResults) -> None:
    for row, (label, (color, _)) in enumerate(line_styles(results._records).items()):
        scores = results._known_scores(label)
        _interval(axes, row, results.iqm(label), color)
        axes.plot(scores, [row] * len(scores), "o", color=color, markersize=3.5, markeredgewidth=0)
        if not scores:
            place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "ha": "center", "va": "center"}
            axes.text(0.5, row, "no score", size=8, color=TEXT_COLOR, **place)
    _rows(axes, "Score: IQM and 95% interval", "mean return in evaluation", list(map(_wrap, results._records)))


def pairs(results: BaseResults) -> list[tuple[str, str]]:
    """The (better, worse) pairs to plot. With many variants, only the best is paired with each of the others."""
    scored = [label for label in results._records if results._known_scores(label)]
    ranked = sorted(scored, key=lambda label: -results.iqm(label).value)
    found = list(combinations(ranked, 2))
    return found if len(ranked) <= _MAX_VARIANTS_FOR_ALL_PAIRS else found[: len(ranked) - 1]


def draw_probabilities(axes: Axes, results: BaseResults) -> None:
    shown, style = pairs(results), line_styles(results._records)
    for row, (better, worse) in enumerate(shown):
        _interval(axes, row, results.probability(better, worse), style[better][0])
    axes.axvline(0.5, color=GREY, linewidth=0.9, linestyle="--")
    axes.set_xlim(-0.02, 1.02)
    names = [f"{_wrap(better)}\nbeats {_wrap(worse)}" for better, worse in shown]
    _rows(axes, "Chance of a better run", "probability, and 95% interval", names or ["no pair"])


KINDS = {"curves": draw_curves, "scores": draw_scores, "probability": draw_probabilities}


def rows_height(results: BaseResults) -> float:
    lines = max(_label_lines(results))
    scores, chances = ROW + LABEL_LINE * (lines - 1), 1.2 * ROW + 2 * LABEL_LINE * (lines - 1)
    return AROUND_ROWS + max(scores * len(results._records), chances * len(pairs(results)))


def _wrapped(lines: list[str], width: int) -> list[str]:
    return [part for line in lines for part in textwrap.wrap(line, width)]


def _framed(new_figure: Any, heights: list[float], above: list[str], below: list[str]) -> tuple[Figure, list[Any]]:
    """A figure with a header, a footer of notes, and a subfigure of each height between them."""
    title, below = _wrapped(above[:1], 72), _wrapped(below, 104)
    above = title + _wrapped(above[1:], 96)
    top, bottom = 0.1 + 0.22 * len(above), 0.02 + TEXT_LINE * len(below) + 0.06 * bool(below)
    figure = new_figure(sum(heights) + top + bottom)
    header, *parts, footer = figure.subfigures(len(heights) + 2, height_ratios=[top, *heights, bottom], hspace=0)
    text: dict[str, Any] = {"va": "top", "color": TEXT_COLOR, "parse_math": False}
    for index, line in enumerate(above):
        style: dict[str, Any] = {"size": 9} if index >= len(title) else {"size": 10.5, "weight": "bold"}
        header.text(0.01, 1 - (0.06 + 0.23 * index) / top, line, **style, **text)
    footer.text(0.01, 0.97, "\n".join(below), size=8, linespacing=1.45, **text)
    return figure, parts


def comparison_figure(new_figure: Any, results: BaseResults, above: list[str]) -> Figure:
    legend = 0.6 + sum(0.05 + LABEL_LINE * lines for lines in _label_lines(results))
    heights = [max(CURVES, legend), rows_height(results)]
    figure, (upper, lower) = _framed(new_figure, heights, above, results._cautions())
    draw_curves(upper.add_subplot(), results)
    drawers = [draw_scores, draw_probabilities] if pairs(results) else [draw_scores]
    for draw, axes in zip(drawers, lower.subplots(1, len(drawers), squeeze=False)[0], strict=True):
        draw(axes, results)
    return figure


def draw_panel(axes: Axes, panel: dict[str, Any]) -> None:
    """Draw one of the scoreboard's charts."""
    for line in panel["faint"]:
        axes.plot(line["xs"], line["ys"], color=GREY, linewidth=0.7, alpha=0.5)
    for line in panel["lines"]:
        style = {"linestyle": "", "marker": "o", "markersize": 4} if line.get("dots") else {"linewidth": 2}
        axes.plot(line["xs"], line["ys"], color=line["color"], label=line["label"], **style)
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.2), ncols=3, **LEGEND)
    axes.set_xlim(panel["xRange"])
    style_axes(axes, panel["title"], panel["xLabel"], ticks=5, counts=True)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))


def _draw_parameter(axes: Axes, study: Any, name: str) -> None:
    trials = [trial for trial in study.trials if trial.value is not None and name in trial.params]
    distribution = trials[0].distributions[name]
    choices = list(dict.fromkeys(c for trial in trials for c in getattr(trial.distributions[name], "choices", ())))
    best = study.best_trial.number
    for trial in trials:
        x = choices.index(trial.params[name]) if choices else trial.params[name]
        color = ORANGE if trial.number == best else BLUE if trial.state.name == "COMPLETE" else GREY
        axes.plot(x, trial.value, "o", color=color, markersize=4, zorder=2 + (color == ORANGE))
    style_axes(axes, "", name, ticks=4)
    if choices:
        labels = [escape_math(str(choice).partition(" #")[0][:16]) for choice in choices]
        slanted: dict[str, Any] = {"rotation": 20, "ha": "right"} if sum(map(len, labels)) > 30 else {}
        axes.set_xticks(range(len(choices)), labels, size=7, **slanted)
        axes.set_xlim(-0.5, len(choices) - 0.5)
    elif isinstance(distribution.low, int):
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    elif distribution.log:
        axes.set_xscale("log")
        axes.set_xlim(distribution.low / 1.3, distribution.high * 1.3)
        axes.tick_params(which="minor", length=0, labelbottom=distribution.high < 10 * distribution.low, labelsize=7)


def search_figure(
    new_figure: Any, progress: Progress, above: list[str], study: Any = None, check: Any = None
) -> Figure:
    """The charts of a search. `study` adds the scores against each parameter, and `check` those on fresh seeds."""
    done = [trial for trial in study.trials if trial.value is not None] if study else []
    names = list(dict.fromkeys(name for trial in done for name in trial.params))
    n_rows = math.ceil(len(names) / 3)
    heights = [CURVES + 0.2, *[0.25 + 1.2 * n_rows] * bool(names), *([rows_height(check)] if check else [])]
    below = [progress["note"], *(check._cautions() if check else [])]
    figure, parts = _framed(new_figure, heights, above, below)
    for axes, panel in zip(parts[0].subplots(1, 2), progress["panels"], strict=True):
        draw_panel(axes, panel)
    if names:
        grid = np.ravel(parts[1].subplots(n_rows, min(3, len(names)), sharey=True))
        for axes, name in zip(grid, names, strict=False):
            _draw_parameter(axes, study, name)
        for axes in grid[len(names) :]:
            axes.remove()
        grid[0].set_title("Score against each parameter", loc="left", size=9, color=TEXT_COLOR, weight="bold", pad=5)
    if check:
        draw_scores(axes := parts[-1].add_subplot(), check)
        axes.set_title(
            "On fresh seeds: IQM and 95% interval", loc="left", size=9, color=TEXT_COLOR, weight="bold", pad=5
        )
    return figure


def final_picture(progress: Progress, results: BaseResults | None = None) -> bytes:
    """The PNG that replaces the scoreboard: of a comparison if `results` is given, and otherwise of a search."""

    def new_figure(height: float) -> Figure:
        return static_figure(height, layout="constrained")

    above = [progress["title"], f"{progress['state'].capitalize()}: {progress['facts']}"]
    return as_png(
        comparison_figure(new_figure, results, above) if results else search_figure(new_figure, progress, above)
    )
