"""`rlnb.compare`: training several variants on several seeds, and showing the results."""

import html
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.experiments.backends import Backend, choose_backend
from rlnb.experiments.comparison import Comparison
from rlnb.experiments.jobs import Record, Variant
from rlnb.experiments.results import BaseResults, title_of
from rlnb.notebook.experiments.execution import resumable, run_with_progress
from rlnb.notebook.experiments.failures import failures_html, failures_of
from rlnb.notebook.experiments.progress import Progress, comparison_progress


class Results(BaseResults):
    """The scores of a comparison, with their statistics, plots and models. `Results.load(folder)` reads stored ones."""

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """A matplotlib figure of the learning curves, the scores and the chances of one variant beating another.

        Args:
            kind: "curves", "scores" or "probability" for only that plot.
            ax: The axes to draw that one plot on.
        """
        from rlnb.notebook.experiments import plots
        from rlnb.notebook.figures import axes_or_new, pyplot_figure

        if kind is None:
            if ax is not None:
                raise UsageError(f"One ax holds one plot. Say which, with kind: {', '.join(map(repr, plots.KINDS))}.")
            return plots.comparison_figure(pyplot_figure, self, [title_of(self._conditions)])
        draw = plots.KINDS[checks.one_of("kind", kind, plots.KINDS)]
        draw(axes := axes_or_new(ax, 3.2 if kind == "curves" else plots.rows_height(self)), self)
        return axes.figure

    def _repr_html_(self) -> str:
        table = self.table()
        shown = table.drop(columns=["note"] + ["failed"] * (not self.failures)).rename_axis(None)
        for key in self.metrics:  # One column for the three, or the table would be too wide to read.
            parts = [shown.pop(f"{key} {name}") for name in ("IQM", "low", "high")]
            texts = [
                f"{v:.4g}" + f" ({low:.4g}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high:.4g})" * (low < high)
                for v, low, high in zip(*parts, strict=True)
            ]
            shown.insert(
                next((i for i, name in enumerate(shown) if name.startswith("P(")), shown.shape[1]), f"{key} ", texts
            )
        chances = {name: "{:.2f}".format for name in shown if name.startswith("P(")}
        page = shown.to_html(float_format="{:.4g}".format, formatters=chances, na_rep="", border=0)
        notes = "".join(f"<div>{html.escape(line)}</div>" for line in self._cautions())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: 700px; overflow-x: auto">{page}{notes}</div>'
            + failures_html(failures_of(self._records))
        )


def compare(
    variants: Mapping[str, Variant],
    env: Any,
    *,
    seeds: int | Iterable[int],
    total_timesteps: int,
    backend: str = "processes",
    folder: Any = None,
    n_workers: int | None = None,
    n_eval_episodes: int = 10,
    eval_env: Any = None,
    ray_options: dict[str, Any] | None = None,
    baselines: Mapping[str, Any] | None = None,
    callback: Any = None,
    metrics: Any = None,
) -> Results:
    """Train each variant on each seed, in parallel and under a live view, and score each run on fresh episodes.

    A failed run is reported and does not stop the others. After an interrupt, the same call runs only what is missing.

    Args:
        variants: Labels, each with a function `(env, seed) -> model`.
        env: An id, an env class, or a function that makes an env. A variant gets the id, or else a new env, and may
            give either to an algorithm or to `make_vec_env`.
        seeds: How many, or a list of them. Use five or more.
        total_timesteps: The steps that each run trains for.
        backend: "processes", "ray", or "serial" for one run after another in this process, as a debugger needs.
        folder: Store each finished run here, and reuse those that are already there.
        n_workers: How many runs at once. By default, one for each core.
        n_eval_episodes: The episodes whose mean return is a run's score.
        eval_env: An id, class or function for the env to score on. By default, the variant's own, with a new seed.
        ray_options: Ray's options for each run's task, such as `num_gpus`.
        baselines: Labels, each with a policy to score on the same episodes: a function from one raw observation to an
            action, an object with `predict`, a model, an exported file, or "random".
        callback: A function that makes each run's callback, which may take `seed`. Or a dict of some labels and those.
        metrics: Keys of `info` to sum over each episode and report beside the score, or a dict of keys and "sum",
            "mean", "max" or "last".
    """
    comparison = Comparison(
        variants, env, seeds, total_timesteps, n_eval_episodes, eval_env, folder, baselines, callback, metrics
    )
    with choose_backend(backend, n_workers, ray_options) as chosen:
        for label, variant in variants.items():
            chosen.require_sendable(f"The variant {label!r}", variant)
        chosen.require_sendable("The env's function", (env, eval_env))
        chosen.require_sendable("The callback's function", callback)
        with resumable(comparison):
            return run_comparison(comparison, chosen)


def run_comparison(comparison: Comparison, backend: Backend) -> Results:
    comparison.resume()
    results = Results(comparison.records, comparison.conditions, comparison.folder)

    def picture(now: Progress) -> bytes:
        from rlnb.notebook.experiments.plots import final_picture

        return final_picture(now, results)

    run_with_progress(comparison, backend, partial(comparison_progress, comparison), picture)
    forward_warnings((label, record) for label, runs in comparison.records.items() for record in runs.values())
    return results


def forward_warnings(named: Iterable[tuple[str, Record]]) -> None:
    """Repeat each warning from the workers once, with the labels of the runs that gave it."""
    names_of: dict[str, dict[str, None]] = {}
    for name, record in named:
        for message in record.warnings:
            names_of.setdefault(message, {})[name] = None
    for message, names in names_of.items():
        notice(f"{', '.join(names)}: {message}")
