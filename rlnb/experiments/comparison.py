"""The plan behind `compare`: one job for each variant and seed, less the matching runs that a folder already holds."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.experiments.fingerprints import differences, env_text, fingerprint, fingerprints_differ
from rlnb.experiments.folders import Folder
from rlnb.experiments.jobs import Job, Record, Variant, build, check_env_argument, failed, score_baseline
from rlnb.experiments.run_settings import settings_of
from rlnb.metrics.episode_metrics import metric_ways
from rlnb.seeding import generators_put_back
from rlnb.training.policies import labelled, require_policy

Records = dict[str, dict[int, Record]]
CHANGED_CODE = "Its code has changed since some of these runs were stored, though it builds the same settings."
_EXAMPLE = "{'PPO': lambda env, seed: rlnb.PPO('MlpPolicy', env, seed=seed)}"
# The runs of the last comparison that was interrupted with no folder, by its fingerprint.
_interrupted: dict[str, Records] = {}


def seed_list(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        return list(range(checks.count("seeds", seeds)))
    listed = [checks.seed("seed", seed) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise UsageError(f"seeds={listed} is not valid: give a number of seeds, or a list of seeds that all differ.")
    return listed


def conditions_of(
    env: Any, eval_env: Any, total_timesteps: Any, n_eval_episodes: Any, callback: Any = None
) -> dict[str, Any]:
    """Validate and return the settings that all runs of an experiment must share."""
    check_env_argument("env", env)
    conditions = {
        "env": env_text(env),
        "total_timesteps": checks.count("total_timesteps", total_timesteps),
        "n_eval_episodes": checks.count("n_eval_episodes", n_eval_episodes),
    }
    if eval_env is not None:
        check_env_argument("eval_env", eval_env)
        conditions["eval_env"] = env_text(eval_env)
    for each in () if callback is None else callback.values() if isinstance(callback, Mapping) else [callback]:
        _check_callback_maker(each)
    if callback is not None:
        conditions["callback"] = fingerprint(callback)
    return conditions


def _check_callback_maker(make: Any) -> None:
    try:
        signature = inspect.signature(make)
        signature.bind(**{"seed": 0} if "seed" in signature.parameters else {})
    except (TypeError, ValueError):
        raise UsageError(
            f"callback is {make!r:.200}, but each run needs a new one. Give a function that makes it, with no argument "
            "or with `seed`: callback=lambda: MyCallback()."
        ) from None


def require_same(folder: Folder, then: dict[str, Any], now: dict[str, Any]) -> None:
    if changes := differences(then, now):
        raise UsageError(
            f"{folder} holds runs that were made with other settings ({changes}). Give another folder, or go back to "
            "those settings."
        )


def _check_variants(variants: Any) -> None:
    if not isinstance(variants, Mapping) or not variants:
        raise UsageError(f"variants must be a dict of labels and functions, such as {_EXAMPLE}. It is {variants!r}.")
    for label, variant in variants.items():
        if not isinstance(label, str) or not label:
            raise UsageError(f"The label {label!r} is not valid: it must be some text, such as 'lr={label}'.")
        try:
            if isinstance(variant, type):  # An algorithm's class would take the env for its policy.
                raise TypeError
            inspect.signature(variant).bind("env", "seed")
        except (TypeError, ValueError):
            raise UsageError(
                f"The variant {label!r} must be a function of (env, seed) that returns a new model, as in {_EXAMPLE}. "
                f"It is {getattr(variant, '__name__', type(variant).__name__)}."
            ) from None


class Comparison:
    adaptive, purpose = False, "Comparing"

    def __init__(
        self,
        variants: Mapping[str, Variant],
        env: Any,
        seeds: Any,
        total_timesteps: int,
        n_eval_episodes: int,
        eval_env: Any,
        folder: Any,
        baselines: Any = None,
        callback: Any = None,
        metrics: Any = None,
    ) -> None:
        _check_variants(variants)
        baselines, ways = labelled("baselines", {} if baselines is None else baselines), metric_ways("metrics", metrics)
        for label, policy in baselines.items():
            require_policy(f"The baseline {label!r}", policy)
            if label in variants:
                raise UsageError(f"{label!r} labels both a variant and a baseline. Rename one.")
        makers = callback if isinstance(callback, Mapping) else dict.fromkeys(variants, callback)
        for label in makers:
            checks.one_of("A label in callback", label, variants)
        self.conditions = conditions_of(env, eval_env, total_timesteps, n_eval_episodes, callback)
        self.conditions |= {"metrics": ways} if ways else {}
        seeds, shared = seed_list(seeds), (self.conditions["total_timesteps"], self.conditions["n_eval_episodes"])
        options: dict[str, Any] = {"metrics": ways, "seeds_each_episode": bool(baselines)}
        # Jobs are ordered by seed, so that an interrupted experiment has results for every variant.
        self._jobs = {
            (label, seed): Job(label, seed, variant, env, *shared, eval_env, make_callback=makers.get(label), **options)
            for seed in seeds
            for label, variant in {**variants, **baselines}.items()
        }
        self._baselines = set(baselines)
        self._codes = {label: fingerprint(variant) for label, variant in variants.items()}
        self._identity = fingerprint([self.conditions, self._codes, seeds])
        self.records: Records = {label: {seed: Record() for seed in seeds} for label in (*variants, *baselines)}
        self.folder = None if folder is None else Folder(folder, "comparison")
        self._missing: Iterator[Job] = iter(())

    def resume(self) -> None:
        """Load the runs that an earlier call has finished, and queue the rest."""
        if self.folder is not None:
            self._load_runs(self.folder)
        # They are quick to score, and a policy may be anything, so they are never sent to a worker or reused.
        for job in [job for job in self._jobs.values() if job.label in self._baselines]:
            self.finished(job, score_baseline(job))
        for label, records in _interrupted.pop(self._identity, {}).items():
            for seed, record in records.items():
                if record.state == "finished" and self.records[label][seed].state == "waiting":
                    self.finished(self._jobs[label, seed], record)
        self._missing = iter([job for job in self._jobs.values() if self._record(job).state == "waiting"])

    def cache_finished_runs(self) -> None:
        if self.folder is None:
            _interrupted.clear()
            _interrupted[self._identity] = self.records

    def _load_runs(self, folder: Folder) -> None:
        planned: dict[str, list[int]] = {}
        last_conditions = self.conditions
        if folder.exists():
            with folder.manifest() as manifest:
                planned, last_conditions = dict(manifest["seeds"]), dict(manifest["conditions"])
        errors: dict[tuple[str, str], str] = {}
        kept = dict.fromkeys(planned, False)
        for label, seed, record, origin in folder.read_runs():
            if record.state != "finished" or (record.is_baseline and label in self.records):
                continue
            if label in self._baselines:
                raise UsageError(f"{folder} holds trained runs of {label!r}. Give the baseline another label.")
            kept[label] = True
            require_same(folder, origin["conditions"], self.conditions)
            # A run's own fingerprints may be of an older method, and the manifest's are from the last call.
            require_same(folder, last_conditions, self.conditions)
            code = self._codes.get(label, origin["code"])
            if label in self._codes and (label, origin["code"]) not in errors:
                errors[label, origin["code"]] = self._rebuild(folder, label, seed, record, code == origin["code"])
            if error := errors.get((label, origin["code"])):
                record.notes.append(note := f"now raises an error, so its stored runs could not be checked: {error}")
                record.warnings.append(f"It {note}.")
            elif fingerprints_differ(code, origin["code"]):
                record.warnings = [*record.warnings, CHANGED_CODE]
            if (label, seed) in self._jobs:
                self.records[label][seed] = record
        seeds = {label: planned.get(label, []) for label in kept if kept[label]}
        seeds |= {label: list(records) for label, records in self.records.items()}
        folder.write_manifest(conditions=self.conditions, seeds=seeds)

    def _rebuild(self, folder: Folder, label: str, seed: int, record: Record, same_code: bool) -> str:
        """Build a stored run's model again, and require the same settings. Returns the variant's error, if it raises.

        Fingerprints are not enough: code may change only to fix a crash, or may read a file that changed.
        """
        job = next(job for job in self._jobs.values() if job.label == label)
        try:
            with generators_put_back(), warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
                then, now = record.settings, settings_of(build(replace(job, seed=seed), cleanup)[0])
        except (Exception, SystemExit) as error:
            return failed(error).error[:200]
        if same_code:  # The fingerprints in the settings came from a worker, and the code is known to match.
            then, now = ({name: text for name, text in each.items() if " #" not in text} for each in (then, now))
        if changes := differences(then, now):
            raise UsageError(
                f"{folder} holds runs of {label!r} that were made with other settings ({changes}). Give the variant a "
                f"new label, give another folder, or delete {str(folder.run_file(label, seed).parent)!r}."
            )
        return ""

    def _record(self, job: Job) -> Record:
        return self.records[job.label][job.seed]

    def next_job(self) -> Job | None:
        return next(self._missing, None)

    def progressed(self, job: Job, record: Record) -> bool:
        self.records[job.label][job.seed] = record
        return True

    def finished(self, job: Job, record: Record) -> None:
        last, record.code = self._record(job), self._codes.get(job.label, "")
        if not record.curve:  # A process that has died sends nothing.
            record.steps, record.curve = max(record.steps, last.steps), last.curve
        if self.folder is not None:
            origin = {"conditions": self.conditions, "code": record.code}
            self.folder.write_run(job.label, job.seed, record, origin)
            record.checkpoint = None
        self.records[job.label][job.seed] = record


def read_comparison(path: Any) -> tuple[Records, dict[str, Any], Folder]:
    """Every run in a folder. A run that was planned but is missing gets an empty record."""
    folder = Folder(path, "comparison")
    with folder.manifest() as manifest:
        conditions = dict(manifest["conditions"])
        conditions |= {"env": str(conditions["env"]), "total_timesteps": int(conditions["total_timesteps"])}
        records = {label: {int(seed): Record() for seed in seeds} for label, seeds in manifest["seeds"].items()}
    codes: dict[str, set[str]] = {}
    for label, seed, record, origin in folder.read_runs():
        if record.state == "finished":
            require_same(folder, origin["conditions"], conditions)
            if any(fingerprints_differ(code, origin["code"]) for code in codes.setdefault(label, set())):
                record.warnings.append(CHANGED_CODE)
            codes[label].add(origin["code"])
        elif seed not in records.get(label, ()):
            continue  # A failure of a variant or a seed that is no longer part of the comparison.
        records.setdefault(label, {})[seed] = record
    return records, conditions, folder
