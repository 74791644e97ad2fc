"""The results of a comparison: scores, statistics, warnings and trained models."""

import io
import math
from typing import Any, NamedTuple, Self

from rlnb import checks
from rlnb.algorithms.loading import load
from rlnb.errors import UsageError
from rlnb.experiments import statistics
from rlnb.experiments.comparison import CHANGED_CODE, Records, read_comparison
from rlnb.experiments.folders import Folder
from rlnb.experiments.jobs import Record
from rlnb.experiments.statistics import Estimate


class Failure(NamedTuple):
    label: str
    seed: int
    error: str
    traceback: str


class BaseResults:
    def __init__(self, records: Records, conditions: dict[str, Any], folder: Folder | None) -> None:
        self._records, self._conditions, self._folder = records, conditions, folder

    @classmethod
    def load(cls, folder: Any) -> Self:
        """All the runs in a folder that `compare` wrote, even one that is unfinished. No code from it is run."""
        return cls(*read_comparison(folder))

    @property
    def scores(self) -> dict[str, list[float]]:
        """By label, each seed's mean return in evaluation. NaN for a run that failed or is missing."""
        return {label: [record.score for record in runs.values()] for label, runs in self._records.items()}

    @property
    def metrics(self) -> dict[str, dict[str, list[float]]]:
        """By metric and label, each seed's mean over the episodes of its evaluation."""
        return {
            key: {
                label: [run.metrics.get(key, math.nan) for run in runs.values()]
                for label, runs in self._records.items()
            }
            for key in self._conditions.get("metrics", ())
        }

    @property
    def seeds(self) -> dict[str, list[int]]:
        """By label, the seeds in the order of `scores`."""
        return {label: list(runs) for label, runs in self._records.items()}

    @property
    def failures(self) -> list[Failure]:
        return [
            Failure(label, seed, record.error, record.traceback)
            for label, runs in self._records.items()
            for seed, record in runs.items()
            if record.state == "failed"
        ]

    def _known_scores(self, label: str, metric: str | None = None) -> list[float]:
        scores = self.scores if metric is None else self.metrics[checks.one_of("metric", metric, self.metrics)]
        return [score for score in scores[checks.one_of("label", label, self._records)] if not math.isnan(score)]

    def iqm(self, label: str, metric: str | None = None) -> Estimate:
        """The interquartile mean of a variant's scores or a metric, as `(value, low, high)` with a 95% interval."""
        return statistics.interquartile_mean(self._known_scores(label, metric))

    def probability(self, better: str, worse: str) -> Estimate:
        """The chance that a run of one variant beats a run of another, as `(value, low, high)` with a 95% interval."""
        return statistics.probability_of_improvement(self._known_scores(better), self._known_scores(worse))

    def table(self) -> Any:
        """A pandas DataFrame with a row for each variant. Its `note` column says what to beware of."""
        import pandas

        rows = {
            label: {
                "seeds": len(self._known_scores(label)),
                "failed": sum(record.state == "failed" for record in runs.values()),
                **dict(zip(("IQM", "low", "high"), self.iqm(label), strict=True)),
                **{
                    name: value
                    for key in self.metrics
                    for name, value in zip(
                        (f"{key} IQM", f"{key} low", f"{key} high"), self.iqm(label, key), strict=True
                    )
                },
                **{
                    f"P(beats {other})": math.nan if other == label else self.probability(label, other).value
                    for other in self._records
                    if len(self._records) > 1
                },
                "note": "; ".join(self._notes(label)),
            }
            for label, runs in self._records.items()
        }
        return pandas.DataFrame.from_dict(rows, orient="index").rename_axis("variant")

    def model(self, label: str, seed: int | None = None, **load_kwargs: Any) -> Any:
        """A run's trained model, with its history. By default that of the seed with the highest score.

        Other arguments go to `rlnb.load`.
        """
        runs = self._records[checks.one_of("label", label, self._records)]
        if any(record.is_baseline for record in runs.values()):
            raise UsageError(f"{label!r} is a baseline, so no model was trained for it.")
        if seed is None:
            seed = max(runs, key=lambda each: -math.inf if math.isnan(runs[each].score) else runs[each].score)
        if seed not in runs:
            raise UsageError(f"{label!r} was not run on seed {seed!r}. Its seeds are {list(runs)}.")
        record, file = runs[seed], None if self._folder is None else self._folder.run_file(label, seed, ".zip")
        if record.checkpoint is not None:
            return load(io.BytesIO(record.checkpoint), **load_kwargs)
        if file is None or (record.state != "finished" and not file.exists()):
            raise UsageError(f"Seed {seed} of {label!r} did not finish training, so it has no model. {record.error}")
        return load(file, **load_kwargs)

    def _notes(self, label: str) -> list[str]:
        runs = self._records[label]
        notes = list(dict.fromkeys(note for record in runs.values() for note in record.notes))
        twins = [other for other, theirs in self._records.items() if other == label or _identical(runs, theirs)]
        if len(twins) > 1:
            notes.append(
                f"identical variants ({' = '.join(twins)}); if they are lambdas made in a loop, bind its variable, "
                "as in lambda env, seed, x=x"
            )
        for states, words in ((("failed",), "failed"), (("waiting", "running"), "not done yet")):
            if seeds := [str(seed) for seed, record in runs.items() if record.state in states]:
                notes.append(f"seed{'s' * (len(seeds) > 1)} {', '.join(seeds)} {words}, and not counted")
        used = [record.model_seed for record in runs.values() if record.state == "finished"]
        if len(used) > 1 and len(set(used)) == 1 and used[0] is not None:
            notes.append(f"every model had seed={used[0]}, so these are not independent runs: pass on the seed given")
        steps = max((record.steps for record in runs.values() if record.state == "finished"), default=0)
        if steps > 1.1 * self._conditions["total_timesteps"]:
            notes.append(f"trained for {steps:,} steps, since a rollout is always completed")
        releases = {record.versions.get("rlnb") for record in runs.values() if record.state == "finished"}
        notes += [f"run under rlnb {' and '.join(sorted(map(str, releases)))}"] * (len(releases) > 1)
        notes += ["its code has changed since some runs were stored"] * any(
            CHANGED_CODE in record.warnings for record in runs.values()
        )
        return [note for note in (*notes, statistics.caution(len(self._known_scores(label)))) if note]

    def _cautions(self) -> list[str]:
        labels_of: dict[str, list[str]] = {}
        for label in self._records:
            for note in self._notes(label):
                labels_of.setdefault(note, []).append(label)
        return [f"{', '.join(labels)}: {note}." for note, labels in labels_of.items()]

    def __repr__(self) -> str:
        table = self.table().drop(columns="note").to_string(float_format="{:.4g}".format, na_rep="-", index_names=False)
        errors = dict.fromkeys(f"{failure.label}: {failure.error}" for failure in self.failures)
        return "\n".join([title_of(self._conditions), table, *self._cautions(), *errors])


def _identical(first: dict[int, Record], second: dict[int, Record]) -> bool:
    """Whether two variants did the same on every seed that both finished."""

    def same(ours: Record, theirs: Record) -> bool:
        if ours.weights and (ours.weights, ours.returns) == (theirs.weights, theirs.returns):
            return True
        # An env that ignores its seed makes even one variant's runs differ. Only a hash of source is exact enough.
        return ours.code.startswith("s") and (ours.code, ours.settings) == (theirs.code, theirs.settings)

    shared = [seed for seed in first.keys() & second.keys() if first[seed].state == second[seed].state == "finished"]
    return bool(shared) and all(same(first[seed], second[seed]) for seed in shared)


def title_of(conditions: dict[str, Any]) -> str:
    env = conditions["env"].partition(" #")[0]
    return f"{'Your env' if env in ('<lambda>', 'partial') else env}, {conditions['total_timesteps']:,} steps a run"
