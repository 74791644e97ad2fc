"""The progress of a comparison or a search, as JSON data of bounded size for the scoreboard to draw."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, cycle, zip_longest
from typing import Any

from rlnb.experiments.comparison import Comparison
from rlnb.experiments.jobs import CURVE_POINTS, Record
from rlnb.experiments.results import title_of
from rlnb.experiments.search import Search
from rlnb.notebook.experiments.failures import failures_of, group_failures
from rlnb.notebook.formatting import format_score
from rlnb.notebook.palette import BLUE, ORANGE, PALETTE

GREY = "#909090"
MAX_CURVES, MAX_CELLS, MAX_DOTS = 60, 200, 500
TRAINING_RETURN = "Episode return in training"
Progress = dict[str, Any]


def line_styles(labels: Iterable[str]) -> dict[str, tuple[str, bool]]:
    """Each label's colour, and whether its line is dashed. Dashes are used once the colours run out."""
    return dict(zip(labels, cycle([(color, dashed) for dashed in (False, True) for color in PALETTE]), strict=False))


def curve_steps(length: int, total: int) -> list[float]:
    return [(part + 0.5) * total / CURVE_POINTS for part in range(length)]


def mean_curve(records: Iterable[Record]) -> list[float]:
    """The mean learning curve. Each point averages the runs that have reached it."""
    parts = zip_longest(*(record.curve for record in records if record.state != "failed"), fillvalue=math.nan)
    known = [[value for value in part if math.isfinite(value)] for part in parts]
    return [sum(values) / len(values) if values else math.nan for values in known]


def _points(xs: Sequence[float], ys: Sequence[float]) -> dict[str, list[float]]:
    pairs = [(x, float(f"{y:.5g}")) for x, y in zip(xs, ys, strict=True) if math.isfinite(y)]
    return {"xs": [x for x, _ in pairs], "ys": [y for _, y in pairs]}


def _curve(curve: list[float], total: int) -> dict[str, list[float]]:
    return _points(curve_steps(len(curve), total), curve)


def _cell(name: str, record: Record, total: int) -> dict[str, Any]:
    share = min(record.steps / total, 1.0)
    text = {"waiting": "", "running": f"{share:.0%}", "finished": ""}.get(record.state, record.state)
    text = format_score(record.score) if record.state == "finished" else text
    return {"state": record.state, "share": share, "text": text, "name": f"{name}: {text or record.state}"}


def _counts(records: list[Record], expected: int, total: int, noun: str) -> Progress:
    counts = Counter(record.state for record in records)
    done = counts["finished"] + counts["pruned"] + counts["failed"]
    under_way = sum(min(record.steps / total, 0.99) for record in records if record.state == "running")
    facts = [f"{done} of {expected} {noun}"] + [
        f"{counts[k]} {k}" for k in ("running", "pruned", "failed") if counts[k]
    ]
    starting = done < expected and not counts["running"]
    return {"done": done + under_way, "total": max(expected, 1), "facts": facts, "starting": starting}


def comparison_progress(comparison: Comparison) -> Progress:
    records, total = comparison.records, comparison.conditions["total_timesteps"]
    all_records, styles = [record for runs in records.values() for record in runs.values()], line_styles(records)
    lines, faint, rows = [], [], []
    for label, runs in records.items():
        color, dashed = styles[label]
        lines.append({"label": label, "color": color, "dashed": dashed, **_curve(mean_curve(runs.values()), total)})
        started = [record for record in runs.values() if record.curve][-max(1, MAX_CURVES // len(records)) :]
        faint += [{"color": color, **_curve(record.curve, total)} for record in started]
        cells = [_cell(f"{label}, seed {seed}", record, total) for seed, record in list(runs.items())[:MAX_CELLS]]
        rows.append({"label": label, "color": color, "cells": cells})
    title = f"{TRAINING_RETURN}: each seed, and their mean"
    return _counts(all_records, len(all_records), total, "runs") | {
        "title": f"{comparison.purpose}: {title_of(comparison.conditions)}",
        "panels": [{"title": title, "xLabel": "steps", "xRange": [0, total], "lines": lines, "faint": faint}],
        "rows": rows,
        "note": "A box for each seed. It fills as the run trains, and then shows the score in evaluation.",
        "failures": failures_of(records),
    }


def settings_text(settings: dict[str, str]) -> str:
    def short(text: str) -> str:
        try:
            return f"{float(text):.3g}" if "." in text else text
        except ValueError:
            return text

    return ", ".join(f"{name}={short(text)}" for name, text in settings.items())


def search_title(search: Search) -> str:
    return f"Tuning {search.algorithm.__name__}: {title_of(search.conditions)}"


def search_progress(search: Search) -> Progress:
    total, best = search.conditions["total_timesteps"], search.best()
    records = {number: trial.record for number, trial in sorted(search.trials.copy().items())}
    scores = {k: record.score for k, record in records.items() if record.state == "finished"}
    pruned = {k: r.stage_scores[-1] for k, r in records.items() if r.state == "pruned" and r.stage_scores}
    so_far = accumulate((scores.get(number, -math.inf) for number in records), max)
    highest = dict(zip(records, so_far, strict=True))
    by_trial = [
        {"label": label, "color": color, "dots": dots, **_points(list(ys)[-MAX_DOTS:], list(ys.values())[-MAX_DOTS:])}
        for label, color, dots, ys in (
            ("best so far", ORANGE, False, highest),
            ("finished", BLUE, True, scores),
            ("pruned", GREY, True, pruned),
        )
    ]
    faint = [
        {"color": BLUE if record.state == "running" else GREY, "strong": record.state == "running"}
        | _curve(record.curve, total)
        for record in list(records.values())[-MAX_CURVES:]
    ]
    leader = {"label": "best trial", "color": ORANGE, **_curve([] if best is None else records[best].curve, total)}
    cells = [_cell(f"trial {number}", record, total) for number, record in records.items()]
    cells += [_cell("future trial", Record(), total)] * (search.expected - len(cells))
    first = max(0, min(len(records) - MAX_CELLS // 2, len(cells) - MAX_CELLS))
    note = "A box for each trial."
    if best is not None:
        note = f"Best: trial {best}, with {settings_text(search.trials[best].settings)}"
    trials = [-0.5, max([search.expected - 1, *records]) + 0.5]
    return _counts(list(records.values()), search.expected, total, "trials") | {
        "title": search_title(search),
        "panels": [
            {"title": "Score in evaluation", "xLabel": "trial", "xRange": trials, "lines": by_trial, "faint": []},
            {"title": TRAINING_RETURN, "xLabel": "steps", "xRange": [0, total], "lines": [leader], "faint": faint},
        ],
        "rows": [{"label": "", "color": BLUE, "cells": cells[first : first + MAX_CELLS]}],
        "note": note,
        "failures": group_failures((("", str(number), record) for number, record in records.items()), "Trial"),
    }
