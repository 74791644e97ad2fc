"""An Optuna study whose trials are runs. Optuna stays in this process, so workers need neither it nor its storage."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from rlnb import checks
from rlnb.algorithms.loading import ALGORITHMS, algorithm_named
from rlnb.errors import UsageError, suggest
from rlnb.experiments.choices import accept_any_choices
from rlnb.experiments.comparison import Comparison, conditions_of, require_same
from rlnb.experiments.fingerprints import differences, fingerprint, text_of
from rlnb.experiments.folders import Folder, curve_from_json, curve_to_json
from rlnb.experiments.jobs import Job, Record, vec_env_of
from rlnb.experiments.search_spaces import DEFAULT_SPACES, Settings, Space
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.policy_choice import policy_name_for
from rlnb.training.agent.saving import algorithm_name
from rlnb.vec.wrappers.normalize import VecNormalize

STAGES = 3
# The check's seeds begin this far from the trials', and so do those of their envs.
_CHECK_OFFSET = 100_000
_NON_ALGORITHM_SETTINGS = ("n_envs", "normalize", "policy")
_STATES = {"COMPLETE": "finished", "PRUNED": "pruned", "FAIL": "failed"}
# The storage of the last search that was interrupted with no folder, by its fingerprint.
_interrupted: dict[str, Any] = {}


@dataclass(frozen=True)
class Recipe:
    """A variant: makes a model with these settings."""

    algorithm: Any
    settings: Settings
    # It is given the env's function instead of an env, so that no unused env is made.
    makes_its_envs = True

    def __call__(self, env: Any, seed: int | None = None) -> Any:
        settings = deepcopy(self.settings)
        env = vec_env_of(env, settings.pop("n_envs", 1), seed)
        normalize = settings.pop("normalize", False)
        if isinstance(normalize, dict) or checks.flag("normalize", normalize):
            options = normalize if isinstance(normalize, dict) else {}
            env = VecNormalize(env, **{"gamma": settings.get("gamma", self.algorithm.gamma)} | options)
        policy = settings.pop("policy", policy_name_for(env.observation_space, self.algorithm.policy_aliases))
        return self.algorithm(policy, env, seed=seed, **settings)


@dataclass
class Trial:
    settings: dict[str, str]
    seed: int
    record: Record
    pruned: bool = False


def _optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise UsageError('rlnb.tune needs Optuna. Install it: pip install "rlnb[tune]".') from None
    return optuna


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Silence Optuna's log line for each trial, which would repeat what the widget shows."""
    logging = _optuna().logging
    before = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(before)


def _algorithm(algo: Any) -> Any:
    cls = algorithm_named(algo) if isinstance(algo, str) else algo
    if not (isinstance(cls, type) and issubclass(cls, BaseAlgorithm)):
        shown = f"a {type(algo).__name__} model" if isinstance(algo, BaseAlgorithm) else repr(algo)
        raise UsageError(f"algo must be an algorithm's name or class, but it is {shown}. {suggest(algo, ALGORITHMS)}")
    return cls


class Search:
    adaptive = True

    def __init__(
        self,
        algo: Any,
        env: Any,
        n_trials: int,
        total_timesteps: int,
        space: Space | None,
        folder: Any,
        seed: int,
        n_eval_episodes: int,
        callback: Any = None,
    ) -> None:
        if isinstance(callback, Mapping):
            raise UsageError("A search has no labels. Give one function that makes a callback.")
        self._callback = callback
        self.algorithm, self.env, self._optuna = _algorithm(algo), env, _optuna()
        self.n_trials, self._seed = checks.count("n_trials", n_trials), checks.Number(0, 2**31, True)("seed", seed)
        self.conditions = conditions_of(env, None, total_timesteps, n_eval_episodes, callback)
        self.conditions |= {"algorithm": text_of(self.algorithm), "seed": self._seed}
        chosen = DEFAULT_SPACES.get(algorithm_name(self.algorithm)) if space is None else space
        if not callable(chosen):
            raise UsageError(
                f"space must be a function from an Optuna trial to settings, but it is {space!r}. Write space=lambda "
                "trial: {'learning_rate': trial.suggest_float('learning_rate', 1e-4, 1e-2, log=True)}."
            )
        self._space, self.folder = chosen, None if folder is None else Folder(folder, "search")
        self._identity = fingerprint([self.conditions, chosen])
        # By number, for views. They read from another thread, and never touch Optuna.
        self.trials: dict[int, Trial] = {}
        self._asked: dict[int, Any] = {}

    def resume(self) -> None:
        """Open the study, with the trials of earlier calls."""
        optuna = self._optuna
        self._storage = _interrupted.pop(self._identity, None) if self.folder is None else self._journal(self.folder)
        self._storage = self._storage or optuna.storages.InMemoryStorage()
        pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
        self.study = study = optuna.create_study(
            storage=self._storage, study_name="rlnb", direction="maximize", pruner=pruner, load_if_exists=True
        )
        self._stored_distributions = {name: each for t in study.trials for name, each in t.distributions.items()}
        earlier = [trial for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]
        if self.folder is not None:
            for trial in earlier:
                require_same(self.folder, study.user_attrs["conditions"], self.conditions)
                if trial.value is not None:
                    require_same(self.folder, self._searched(trial), self._searched(*self._replayed(trial)))
        study.set_user_attr("conditions", self.conditions)
        for trial in study.trials:
            if trial.state.name == "RUNNING":
                study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        self.trials = {trial.number: _stored(trial) for trial in study.trials if "record" in trial.user_attrs}
        # As in `compare`, a failure does not count as done: its cause may have been fixed since.
        self.missing = max(0, self.n_trials - len(earlier))
        self.expected = len(self.trials) + self.missing
        with warnings.catch_warnings(category=optuna.exceptions.ExperimentalWarning, action="ignore"):
            study.sampler = optuna.samplers.TPESampler(
                # With the same seed, a resumed search would try its first settings again.
                seed=self._seed + len(study.trials),
                n_startup_trials=min(10, max(5, self.n_trials // 3)),
                constant_liar=True,
            )

    def _journal(self, folder: Folder) -> Any:
        """Optuna's journal storage is lines of JSON, which unlike its database need no migration."""
        if folder.exists():
            with folder.manifest():
                pass
        folder.write_manifest()
        journal, path = self._optuna.storages.journal, folder.path / "study.log"
        if path.exists() and (lines := path.read_bytes()) and not lines.endswith(b"\n"):
            with path.open("r+b") as file:  # A killed kernel has left half a line, to which the next would be joined.
                file.truncate(lines.rfind(b"\n") + 1)
        try:
            lock = journal.JournalFileOpenLock(str(path))  # The default is a link, which Windows may forbid.
            return self._optuna.storages.JournalStorage(journal.JournalFileBackend(str(path), lock))
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{str(path)!r} is damaged ({error}). Try another copy, or another folder.") from error

    def cache_finished_runs(self) -> None:
        if self.folder is None:
            _interrupted.clear()
            _interrupted[self._identity] = self._storage

    def _settings(self, trial: Any) -> Settings:
        accept_any_choices(trial, self._stored_distributions)
        settings = self._space(trial)
        if not isinstance(settings, Mapping):
            raise UsageError(f"space returned {settings!r}. It must return a dict of the algorithm's arguments.")
        if taken := sorted({"seed", "env"} & settings.keys()):
            raise UsageError(f"space returned {taken[0]!r}, which rlnb.tune sets for each trial. Leave it out.")
        if hasattr(self.algorithm.__init__, "__signature__"):  # A constructor of the user's may take anything.
            self.algorithm._refuse_unknown(settings.keys() - _NON_ALGORITHM_SETTINGS)
        return dict(settings)

    def _replayed(self, trial: Any) -> tuple[Any, Settings]:
        """The settings that the current search space gives for an earlier trial's parameters."""
        again = self._optuna.trial.FixedTrial(trial.params, trial.number)
        try:
            with warnings.catch_warnings(action="ignore"):
                return again, self._settings(again)
        except (ValueError, self._optuna.TrialPruned) as error:
            raise UsageError(
                f"{self.folder} holds trials from another search space ({error}). Give another folder, or go back to "
                "that space."
            ) from None

    def _searched(self, trial: Any, settings: Settings | None = None) -> dict[str, str]:
        texts = trial.user_attrs["settings"] if settings is None else _texts(settings)
        return texts | {f"the range of {name}": str(each) for name, each in trial.distributions.items()}

    def next_job(self) -> Job | None:
        while self.missing:
            trial = self.study.ask()
            number, seed = trial.number, self._seed + trial.number
            try:
                settings = self._settings(trial)
            except self._optuna.TrialPruned:  # Optuna's way for a space to refuse a combination.
                settings = None
            self.missing -= 1
            self._asked[number], self.trials[number] = trial, Trial(_texts(settings or {}), seed, Record())
            trial.set_user_attr("settings", self.trials[number].settings)
            budget = self.conditions["total_timesteps"], self.conditions["n_eval_episodes"]
            variant = Recipe(self.algorithm, settings or {})
            job = Job(
                str(number), seed, variant, self.env, *budget, self.env, STAGES, False, make_callback=self._callback
            )
            if settings is not None:
                return job
            self.finished(job, Record("pruned"))
        return None

    def progressed(self, job: Job, record: Record) -> bool:
        trial, shown = self._asked[int(job.label)], self.trials[int(job.label)]
        # Ray starts a run again when its machine is lost, and it then gives the same scores again.
        known = len(shown.record.stage_scores)
        news = list(zip(job.stage_steps(), record.stage_scores, strict=False))[known:]
        shown.record = replace(record, stage_scores=max(record.stage_scores, shown.record.stage_scores, key=len))
        for step, score in news:
            trial.report(score, step)
        # The decision is remembered, because the run may act on a later report than the one with the score.
        shown.pruned |= bool(news) and trial.should_prune()
        return not shown.pruned

    def finished(self, job: Job, record: Record) -> None:
        trial, states = self._asked.pop(int(job.label)), self._optuna.trial.TrialState
        kept = {"seed": job.seed, "curve": curve_to_json(record.curve), "steps": record.steps}
        trial.set_user_attr("record", kept | {"error": record.error, "traceback": record.traceback})
        trial.set_user_attr("versions", record.versions)
        if record.state == "finished":
            self.study.tell(trial, record.score)
        else:
            self.study.tell(trial, state=states.PRUNED if record.state == "pruned" else states.FAIL)
        self.trials[trial.number].record = record

    def best(self) -> int | None:
        """The number of the trial with the highest score. The earlier wins a tie, as in Optuna."""
        scores = {k: trial.record.score for k, trial in self.trials.copy().items() if trial.record.state == "finished"}
        return max(sorted(scores), key=scores.__getitem__, default=None)

    def best_recipe(self) -> Recipe:
        if (number := self.best()) is None:
            errors = [f"{t.record.error}\n\n{t.record.traceback}" for t in self.trials.values() if t.record.error]
            cause = f"The last failure: {errors[-1]}" if errors else "The space has pruned them all."
            raise UsageError(f"No trial has finished. {cause}")
        settings = self._replayed(self.study.trials[number])[1]
        if changes := differences(self.trials[number].settings, _texts(settings)):
            raise UsageError(
                f"space gave trial {number}, the best, other settings than it gives for the same choices now "
                f"({changes}). Let it draw only through trial.suggest_float and its like."
            )
        return Recipe(self.algorithm, settings)

    def check(self, n_seeds: int) -> Comparison:
        """Compare with the defaults on fresh seeds, because the best of many noisy scores is biased upwards."""
        variants = {"tuned": self.best_recipe(), "default": Recipe(self.algorithm, {})}
        seeds = range(self._seed + _CHECK_OFFSET, self._seed + _CHECK_OFFSET + n_seeds)
        folder = None if self.folder is None else self.folder.path / f"check-{self.best()}"
        budget = self.conditions["total_timesteps"], self.conditions["n_eval_episodes"]
        comparison = Comparison(variants, self.env, seeds, *budget, self.env, folder, callback=self._callback)
        comparison.purpose = "Checking on fresh seeds"
        return comparison


def _texts(settings: Settings) -> dict[str, str]:
    return {name: text_of(value) for name, value in settings.items()}


def _stored(trial: Any) -> Trial:
    kept, state = trial.user_attrs["record"], _STATES[trial.state.name]
    stage_scores = [score for _, score in sorted(trial.intermediate_values.items())]
    record = Record(state, kept["steps"], curve_from_json(kept["curve"]), stage_scores)
    record.score = trial.value if state == "finished" else math.nan
    record.error, record.traceback = kept["error"], kept["traceback"]
    return Trial(trial.user_attrs["settings"], kept["seed"], record)
