"""Collecting the statistics of a `VecNormalize` over time, and a sample of its raw inputs."""

import math
import time
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from rlnb.errors import UsageError
from rlnb.metrics.history import History
from rlnb.notebook.stepping.action_sampler import ActionSampler
from rlnb.notebook.stepping.env_copies import CannotCopyError, first_base_env
from rlnb.notebook.stepping.env_runner import EnvRunner, env_of_model
from rlnb.notebook.stepping.isolation import affected_models, hold_training, is_training
from rlnb.notebook.stepping.labels import dimension_names, named_env
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.report import TRACKED_DIMENSIONS
from rlnb.vec.base import is_vec_env
from rlnb.vec.wrappers.normalize import VecNormalize, unwrap_vec_normalize

MAX_SAMPLES, MAX_SAMPLING_STEPS = 2000, 500
# The time limits, in seconds, for sampling from the env copy while the model is idle and while it is training.
_IDLE_SECONDS, _TRAINING_SECONDS = 2.0, 0.01


class NormalizerProbe:
    """Tracks a normaliser. Its arrays have a column for each observation dimension, and a last one for the return.

    For a model, `statistics` is a copy that follows the model's until it is stepped or frozen. For a vec env, it is the
    env's own `VecNormalize`.
    """

    def __init__(self, source: Any, env: Any = None) -> None:
        self.model = source if isinstance(source, BaseAlgorithm) else None
        self._source, self._env = source, env
        self._runner: EnvRunner | None = None
        # What the vec env's own `training` was before Freeze or Unfreeze changed it.
        self._training_before: bool | None = None
        self._copy = VecNormalize._from_state(self._original()._state())
        self.statistics = self._original() if self.model is None else self._copy
        self._keys = list(self._copy._obs_statistics()) if self._copy.norm_obs else []
        self._samples: deque[np.ndarray] = deque(maxlen=MAX_SAMPLES)
        self._rewards: deque[float] = deque(maxlen=MAX_SAMPLES)
        base_env = first_base_env(source) if self.model is None else named_env(source)
        shapes = {key: np.shape(self._copy._obs_statistics()[key].mean) for key in self._keys}
        self.total = sum(map(math.prod, shapes.values()))
        self.names = [
            name
            for key, shape in shapes.items()
            for name in dimension_names(base_env, () if key is None else (key,), shape, TRACKED_DIMENSIONS)
        ] + ["return"]
        if env is not None:
            self._open_runner(requested=True)
        else:
            with suppress(UsageError):  # The Step button reports the reason if it is pressed.
                self._open_runner(requested=False)
        try:
            self.follow()
        except BaseException:
            self.close()
            raise

    def _original(self) -> VecNormalize:
        source = self._source
        if self.model is None and self._env is not None:
            raise UsageError("env is for a model whose own env cannot be copied. A VecNormalize has one: leave it out.")
        if self.model is None and not (is_vec_env(source) or isinstance(source, VecNormalize)):
            raise UsageError(f"Give a model, or a vec env with a VecNormalize in it. This is {source!r}.")
        found = unwrap_vec_normalize(source) if self.model is None else self.model.get_vec_normalize_env()
        if found is None:
            raise UsageError("There is no VecNormalize here. Wrap the env: rlnb.VecNormalize(rlnb.make_vec_env(...)).")
        return found

    def _open_runner(self, requested: bool) -> EnvRunner:
        if self.model is None:
            source = self._source
        else:
            source = env_of_model(self.model, requested) if self._env is None else self._env
        self._runner = EnvRunner(source, self.model, requested=requested, statistics=self._copy)
        self._sampler = ActionSampler(self._runner.env.action_space)
        return self._runner

    @property
    def frozen(self) -> bool:
        return not (self._original() if self.following else self.statistics).training

    @property
    def steps(self) -> int:
        """The env steps that the statistics have seen. `num_timesteps` would restart at each `learn`."""
        return round(self.statistics.ret_rms.count)

    def follow(self) -> None:
        """Discard what Step and Freeze did to the copy, and follow the model's statistics again."""
        self.following = True
        self._last_fingerprint: Any = None
        self._own_history = History()
        self._samples.clear()
        self._rewards.clear()
        self.refresh()

    def refresh(self, background: bool = False) -> bool:
        """Read the latest state of the original normaliser, and return whether it had changed."""
        original, model = self._original(), self.model
        training = model is not None and is_training(model)
        state = self._fingerprint()
        if state == self._last_fingerprint or not self.following:
            return False
        first, self._last_fingerprint = self._last_fingerprint is None, state
        with hold_training([] if model is None else [model]):
            self._copy._copy_statistics(original)
            self._copy.training = False
            if model is not None:
                self._model_history = {
                    name: model.history[name] for name in model.history if name.startswith("normalizer/")
                }
                self._model_position = model.num_timesteps, self.steps, math.sqrt(original.ret_rms.var)
            if self._runner is not None and (first or model is not None):
                if not training:
                    self._samples.clear()
                    self._rewards.clear()
                seconds = _TRAINING_SECONDS if training and not first else _IDLE_SECONDS
                self._sample_copy(self._runner, seconds, background)
            elif vars(original).get("old_obs") is not None:
                self._keep_sample(original)
        if model is None:
            self._model_history = {}
            self._keep_point()
        return True

    def _fingerprint(self) -> tuple[Any, ...]:
        original, training = self._original(), self.model is not None and is_training(self.model)
        return original.ret_rms.count, self._means(original).tobytes(), original.training, training

    def _sample_copy(self, runner: EnvRunner, seconds: float, background: bool) -> None:
        deadline = time.monotonic() + seconds
        with runner.exclusive(background):
            for _ in range(min(MAX_SAMPLING_STEPS, math.ceil(MAX_SAMPLES / runner.num_envs))):
                self._step_copy(runner)
                if time.monotonic() > deadline:
                    break

    def _step_copy(self, runner: EnvRunner) -> None:
        if runner.needs_reset:
            runner.reset()
        model, sampler = self.model, self._sampler
        if model is None:
            runner.step(sampler.random_actions(runner.num_envs, runner.masks))
        else:
            inputs = model._observe(runner.obs)
            runner.step(sampler.policy_actions(model, inputs, False, runner.episode_starts, runner.masks))
        self._keep_sample(self._copy)

    def _detach(self) -> None:
        if self.model is not None and self.following:
            self._copy.training, self.following = not self.frozen, False
            self._keep_point()

    def freeze(self, frozen: bool) -> None:
        self._detach()
        if self.model is None and self.statistics.training == frozen:
            # A second press may undo the first, and then there is nothing to restore.
            self._training_before = None if self._training_before is (not frozen) else frozen
        self.statistics.training = not frozen
        self._last_fingerprint = self._fingerprint()

    def step(self, count: int) -> None:
        """Step the copy of a model's env with its policy, or a vec env itself with random actions."""
        if self.model is None:
            self._step_original(count)
            return
        try:
            runner = self._runner or self._open_runner(requested=True)
        except CannotCopyError as reason:
            raise UsageError(
                f"Step works on a copy of the model's env, but {reason}. "
                "Pass a function that makes another: rlnb.inspect_normalizer(model, env=make_env)."
            ) from None
        self._detach()
        for _ in range(count):
            with runner.exclusive():
                self._step_copy(runner)
            if self._copy.training:
                self._keep_point()

    def _step_original(self, count: int) -> None:
        env, sampler = self._source, ActionSampler(self._source.action_space)
        with hold_training(affected_models(None)):
            if self.statistics.old_obs is None:
                env.reset()
            for _ in range(count):
                env.step(sampler.random_actions(env.num_envs))
                self._keep_sample(self.statistics)
                if self.statistics.training:
                    self._keep_point()
            self._last_fingerprint = self._fingerprint()

    def _flat(self, by_key: Any, rows: int = 1) -> np.ndarray:
        parts = [np.reshape(by_key(key), (rows, -1))[:, :TRACKED_DIMENSIONS] for key in self._keys]
        return np.hstack([*parts, np.zeros((rows, 0))])

    def _means(self, normalizer: VecNormalize) -> np.ndarray:
        return np.append(self._flat(lambda key: normalizer._obs_statistics()[key].mean), normalizer.ret_rms.mean)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's running mean, variance and count."""
        by_key, returns = self.statistics._obs_statistics(), self.statistics.ret_rms
        counts = self._flat(lambda key: np.full(np.shape(by_key[key].mean), by_key[key].count))
        variances = np.append(self._flat(lambda key: by_key[key].var), returns.var)
        return self._means(self.statistics), variances, np.append(counts, returns.count)

    def _keep_sample(self, normalizer: VecNormalize) -> None:
        obs = normalizer.old_obs
        self._samples.extend(self._flat(lambda key: obs if key is None else obs[key], normalizer.num_envs))
        self._rewards.extend(normalizer.old_reward.tolist())

    def _keep_point(self) -> None:
        means, variances, _ = self.moments()
        self._own_history._record(self.steps, {"moments": np.array([means, np.sqrt(variances)], np.float32)})

    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The latest raw observations, (samples, dimensions), and rewards."""
        return np.array(self._samples).reshape(len(self._samples), len(self.names) - 1), np.array(self._rewards)

    def timeline(self) -> tuple[np.ndarray, np.ndarray]:
        """The step counts, and the (steps, 2, columns) means and stds at each, ending with the current ones."""
        means, variances, _ = self.moments()
        parts = [self._own_history["moments"]] if self._own_history else []
        # Skip the model's history if it does not match, as when the normaliser was replaced during training.
        with suppress(KeyError, ValueError):
            suffixes = ["" if key is None else f"/{key}" for key in self._keys]
            names = [[f"obs_{kind}{suffix}" for suffix in suffixes] + [f"return_{kind}"] for kind in ("mean", "std")]
            tables = [
                np.column_stack([self._model_history[f"normalizer/{name}"][1] for name in each]) for each in names
            ]
            steps = self._steps_seen(*self._model_history["normalizer/return_std"])
            parts.insert(0, (steps, np.stack(tables, axis=1).reshape(len(steps), 2, len(means))))
        parts.append((np.array([self.steps]), np.array([[means, np.sqrt(variances)]])))
        steps, values = (np.concatenate(column) for column in zip(*parts, strict=True))
        # A count falls only if the statistics were replaced, and the points before that are then not theirs.
        latest = np.append(steps[:-1] < np.minimum.accumulate(steps[:0:-1])[::-1], True) & (steps >= 0)
        return steps[latest], values[latest]

    def _steps_seen(self, timesteps: np.ndarray, return_stds: np.ndarray) -> np.ndarray:
        """Convert the history's `num_timesteps` to `steps`, counting back from the present.

        The statistics have also seen earlier runs, and saw nothing while they were frozen and so did not change.
        """
        timestep, steps, return_std = self._model_position
        added = np.diff(timesteps, append=timestep) * (np.diff(return_stds, append=return_std) != 0)
        return steps - np.cumsum(added[::-1])[::-1]

    def close(self) -> None:
        if self._training_before is not None:
            self.statistics.training = self._training_before
        if self._runner is not None:
            self._runner.close()
