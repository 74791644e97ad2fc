"""Running one job: building a variant's model, training it and evaluating it. Every backend uses this code."""

import inspect
import io
import math
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.devices import get_system_info
from rlnb.envs.make import make_env
from rlnb.envs.old_gym import is_env
from rlnb.errors import UsageError
from rlnb.experiments.blas_threads import single_threaded_blas
from rlnb.experiments.fairness import GivenEnv, ignores_env, reward_note, unwrapped_returns
from rlnb.experiments.fingerprints import fingerprint
from rlnb.experiments.run_settings import settings_of
from rlnb.metrics.episode_metrics import EpisodeMetrics, mean_of
from rlnb.seeding import generators_put_back, set_random_seed, single_threaded_torch
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.callbacks.base import BaseCallback
from rlnb.training.evaluation import evaluate_policy
from rlnb.training.policies import Policy, is_model
from rlnb.vec.make import as_vec_env, make_vec_env
from rlnb.vec.remote.worker_errors import users_traceback
from rlnb.vec.transforms import missing_transforms
from rlnb.vec.wrappers.monitor import is_monitored
from rlnb.vec.wrappers.normalize import sync_envs_normalization, unwrap_vec_normalize

CURVE_POINTS = 40
SECONDS_BETWEEN_REPORTS = 0.4
LONGEST_EPISODE = 200_000
Variant = Callable[[Any, int], Any]


@dataclass(frozen=True)
class Job:
    """One run to do. `stages` is the number of intermediate evaluations, after each of which it may be pruned."""

    label: str
    seed: int
    variant: Variant
    env: Any
    total_timesteps: int
    n_eval_episodes: int
    eval_env: Any = None
    stages: int = 0
    keep_model: bool = True
    metrics: Mapping[str, str] = field(default_factory=dict)
    make_callback: Callable[..., Any] | None = None
    # So that all runs with one seed are scored on the same episodes, on however many envs.
    seeds_each_episode: bool = False

    @property
    def key(self) -> tuple[str, int]:
        return self.label, self.seed

    def stage_steps(self) -> list[int]:
        return [math.ceil(self.total_timesteps * (k + 1) / (self.stages + 1)) for k in range(self.stages)]


@dataclass
class Record:
    """A run's state and results so far.

    `curve` is the mean return of the training episodes in each of `CURVE_POINTS` equal parts of the budget. `notes`
    are for the table. `code` and `weights` are fingerprints of the variant and of the trained network.
    """

    state: str = "waiting"  # Then "running", and then "finished", "pruned" or "failed".
    steps: int = 0
    curve: list[float] = field(default_factory=list)
    stage_scores: list[float] = field(default_factory=list)
    score: float = math.nan
    returns: list[float] = field(default_factory=list)
    # The mean of each over the evaluation's episodes. One that the env never gave is left out.
    metrics: dict[str, float] = field(default_factory=dict)
    is_baseline: bool = False
    seconds: float = 0.0
    error: str = ""
    traceback: str = ""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    code: str = ""
    weights: str = ""
    model_seed: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    checkpoint: bytes | None = None


# Takes a run's progress, and returns False if the run should be pruned.
ProgressCallback = Callable[[Record], bool]


def failed(error: BaseException, record: Record | None = None) -> Record:
    record = record or Record()
    record.state, record.score, record.traceback = "failed", math.nan, users_traceback(error)
    record.error = traceback.format_exception_only(error)[-1 if isinstance(error, SyntaxError) else 0].strip()
    record.error = record.error.partition("\n")[0].removeprefix("rlnb.errors.")
    return record


def check_env_argument(name: str, env: Any) -> None:
    # An id of the form "module:id", or with no version, is for Gymnasium to resolve in each run.
    if (
        isinstance(env, str)
        and ":" not in env
        and env not in {*gym.registry, *(i.partition("-v")[0] for i in gym.registry)}
    ):
        make_env(env).close()  # For its error, which suggests the right id.
    if not isinstance(env, str) and (not callable(env) or is_env(env)):
        raise UsageError(
            f"{name} must be an id, an env class or a function that makes an env, since each run needs its own. "
            f"It is {env!r}. Write {name}=lambda: gymnasium.make(...)."
        )


def vec_env_of(env: Any, n_envs: int = 1, seed: int | None = None) -> Any:
    """`make_vec_env`, which here also takes a function that makes a whole vec env."""
    if not callable(env):
        return make_vec_env(env, n_envs, seed)
    if not hasattr(first := env(), "num_envs"):
        unused = [first]
        return make_vec_env(lambda: unused.pop() if unused else env(), n_envs, seed)
    if n_envs != 1:
        first.close()
        raise UsageError(f"n_envs={n_envs} cannot apply, since env makes a vec env of its own. Leave n_envs out.")
    return as_vec_env(first)


def build(job: Job, cleanup: ExitStack) -> tuple[BaseAlgorithm, Any]:
    """The job's model, and the env that its variant was given. The envs are closed when `cleanup` exits."""
    # A variant that ignores its seed is then still repeatable, and differs from seed to seed.
    set_random_seed(job.seed)
    env = job.env
    if not isinstance(env, str) and not hasattr(job.variant, "makes_its_envs"):
        env = made if hasattr(made := env(), "num_envs") else cleanup.enter_context(GivenEnv(made, env))
    model = job.variant(env, job.seed)
    if not isinstance(model, BaseAlgorithm) or model.env is None:
        raise UsageError(
            f"The variant {job.label!r} returned {model!r}. It must return an rlnb model that has an env, as "
            "lambda env, seed: rlnb.PPO('MlpPolicy', env, seed=seed) does."
        )
    cleanup.callback(model.env.close)
    return model, env


def perform(job: Job, on_progress: ProgressCallback) -> Record:
    """Train and evaluate. An exception is not raised, but is stored in the record."""
    record, started = Record("running"), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught, single_threaded_blas(), single_threaded_torch():
        try:
            on_progress(Record("running"))
            with ExitStack() as cleanup:
                _train_and_score(job, *build(job, cleanup), record, on_progress)
        except (Exception, SystemExit) as error:
            failed(error, record)
    record.warnings = list(dict.fromkeys(str(warning.message) for warning in caught))[:10]
    record.seconds, record.versions = time.perf_counter() - started, get_system_info(print_info=False)[0]
    return record


def _train_and_score(job: Job, model: BaseAlgorithm, given: Any, record: Record, on_progress: ProgressCallback) -> None:
    record.settings, record.model_seed = settings_of(model), model.seed
    if not hasattr(job.variant, "makes_its_envs") and ignores_env(
        model.env, (model._env_recipe or {}).get("id"), given
    ):
        record.notes.append(f"ignores the env that it was given, and trains on a {model._env_name()} of its own")
    report_lock = threading.Lock()

    def report() -> bool:
        with report_lock:
            record.steps, record.curve = model.num_timesteps, curve_of(model, job.total_timesteps)
            return on_progress(Record("running", record.steps, record.curve, list(record.stage_scores)))

    with ExitStack() as cleanup:
        env = model.env
        if job.eval_env is not None:
            cleanup.callback((env := vec_env_of(job.eval_env)).close)
            model._fitted_env(env)  # Before training, so that a mismatch does not waste the run.
            if missing := missing_transforms(env, model._env_recipe, model.action_space):
                record.notes.append(note := f"trains under {', '.join(missing)}, which eval_env lacks")
                warnings.warn(f"It {note}. Wrap eval_env in the same way, or leave it out.", stacklevel=1)
                warnings.filterwarnings("ignore", "The model was trained under")  # Evaluation would say it again.

        def at_stage() -> bool:
            record.stage_scores.append(
                float(np.mean(_returns(model, env, job, Record(), -(-job.n_eval_episodes // 2))))
            )
            record.state = "running" if report() else "pruned"
            return record.state == "running"

        with _repeating(report):
            callbacks = [_own_callback(job)] if job.make_callback else []
            callbacks += [_PruningCallback(job.stage_steps(), at_stage)] if job.stages else []
            model._report.set_metrics(dict(job.metrics) or model._report.ways)
            model.learn(job.total_timesteps, callbacks or None)
        record.steps, record.curve = model.num_timesteps, curve_of(model, job.total_timesteps)
        if record.state == "pruned":
            return
        if job.keep_model:  # Before the evaluation, which may fail.
            model.save(file := io.BytesIO())
            record.checkpoint = file.getvalue()
        record.weights = fingerprint(model)
        if job.eval_env is not None:
            record.returns = _returns(model, env, job, record, job.n_eval_episodes)
        else:
            with unwrapped_returns(env, given) as unwrapped:
                record.returns = _returns(model, env, job, record, job.n_eval_episodes)
            if note := reward_note(env, record.returns, unwrapped):
                record.notes.append(note)
                warnings.warn(
                    f"It is {note}. To score on the env's own, pass eval_env=, or wrap with "
                    "make_vec_env(env, wrapper_class=...).",
                    stacklevel=1,
                )
    record.score, record.state = float(np.mean(record.returns)), "finished"


def _own_callback(job: Job) -> Any:
    assert job.make_callback is not None
    wants_seed = "seed" in inspect.signature(job.make_callback).parameters
    return job.make_callback(seed=job.seed) if wants_seed else job.make_callback()


def score_baseline(job: Job) -> Record:
    """Here `job.variant` is a policy. It runs in this process, and its errors are raised."""
    record = Record("finished", job.total_timesteps, is_baseline=True)
    policy: Any = job.variant
    with generators_put_back(), closing(vec_env_of(job.env if job.eval_env is None else job.eval_env, seed=0)) as env:
        set_random_seed(job.seed)
        if not is_model(policy):
            policy = Policy(policy, env.observation_space, env.action_space, job.seed, f"The baseline {job.label!r}")
        record.returns = _returns(policy, env, job, record, job.n_eval_episodes)
    record.score = float(np.mean(record.returns))
    record.curve = [record.score] * CURVE_POINTS
    return record


def _returns(policy: Any, env: Any, job: Job, record: Record, n_episodes: int) -> list[float]:
    metrics, measures, returns = EpisodeMetrics(job.metrics), list[dict[str, float]](), list[float]()

    def watch(step: dict[str, Any], _: Any) -> None:
        if step["steps"][step["i"]] > LONGEST_EPISODE:
            raise UsageError(
                f"An evaluation episode had not ended after {LONGEST_EPISODE:,} steps. Give the env a time limit: "
                "lambda: gymnasium.make(env_id, max_episode_steps=...)."
            )
        metrics.add(step["i"], step["info"])
        if step["done"] and ("episode" in step["info"] or not is_monitored(env)):
            measures.append(metrics.finish(step["i"]))

    if is_model(policy) and env is not policy.env and (own := unwrap_vec_normalize(env)) is not None:
        sync_envs_normalization(policy.env, env)
        own.training = False
    together = env.num_envs if job.seeds_each_episode else n_episodes
    for first in range(0, n_episodes, together):
        # Training has used `seed`, `seed + 1` and so on for its envs.
        env.seed(1_000_000 + 1000 * job.seed + first)
        count = min(together, n_episodes - first)
        returns += evaluate_policy(policy, env, count, callback=watch, return_episode_rewards=True, warn=False)[0]
    if not np.isfinite(returns).all():
        raise UsageError(f"The evaluation gave the returns {returns}. The env's rewards must be finite.")
    record.metrics = {key: mean for key in job.metrics if math.isfinite(mean := mean_of(measures, key))}
    record.notes += [sentence.rstrip(".") for sentence in metrics.missing()]
    return returns


def curve_of(model: BaseAlgorithm, total: int) -> list[float]:
    """The learning curve up to the current step. It is NaN before the first episode ends."""
    if "episode/return" not in model.history:
        return []
    steps, returns = model.history["episode/return"]
    parts = np.clip((steps - 1) * CURVE_POINTS // total, 0, CURVE_POINTS - 1)
    counts = np.bincount(parts)
    filled = counts.nonzero()[0]
    means = np.bincount(parts, returns)[filled] / counts[filled]
    reached = max(len(counts), min(model.num_timesteps * CURVE_POINTS // total, CURVE_POINTS))
    return np.interp(np.arange(reached), filled, means, left=math.nan).tolist()


@contextmanager
def _repeating(report: Callable[[], Any]) -> Iterator[None]:
    """Call `report` periodically from a thread, because a callback at every step would slow training."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(SECONDS_BETWEEN_REPORTS):
            report()

    (thread := threading.Thread(target=repeat, name="rlnb-reporter", daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class _PruningCallback(BaseCallback):
    def __init__(self, steps: list[int], at_stage: Callable[[], bool]) -> None:
        super().__init__()
        self._steps, self._at_stage = steps, at_stage

    def _on_step(self) -> bool:
        while self._steps and self.num_timesteps >= self._steps[0]:
            del self._steps[0]
            if not self._at_stage():
                return False
        return True
