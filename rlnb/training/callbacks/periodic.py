"""Callbacks that do something every so often: log, save, evaluate."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.envs.step_results import success_in
from rlnb.files import name_inside, real_path, writable_folder
from rlnb.metrics.evaluation_files import best_score, read_evaluations, write_evaluations
from rlnb.training.callbacks.base import BaseCallback, EventCallback
from rlnb.training.control import Halt
from rlnb.training.env_setup import shares_envs
from rlnb.training.evaluation import evaluate_policy
from rlnb.vec.make import as_vec_env
from rlnb.vec.wrappers.normalize import sync_envs_normalization, unwrap_vec_normalize


class EveryNTimesteps(EventCallback):
    """Calls `callback` whenever `n_steps` more steps have passed, counted over all envs."""

    def __init__(self, n_steps: int, callback: Any) -> None:
        super().__init__(callback)
        self.n_steps = checks.count("n_steps", n_steps)
        self.last_time_trigger = 0

    def _on_training_start(self) -> None:
        self.last_time_trigger = min(self.last_time_trigger, self.num_timesteps)

    def _on_step(self) -> bool:
        if self.num_timesteps - self.last_time_trigger < self.n_steps:
            return True
        self.last_time_trigger = self.num_timesteps
        return self._on_event()


class LogEveryNTimesteps(EveryNTimesteps):
    """Dumps the logger every `n_steps` steps. Pass `log_interval=None` to `learn` to have only these dumps."""

    def __init__(self, n_steps: int) -> None:
        super().__init__(n_steps, lambda *_: self.model.dump_logs())


class CheckpointCallback(BaseCallback):
    """Saves the model as `<save_path>/<name_prefix>_<steps>_steps.zip`.

    Args:
        save_freq: Save after this many steps of the vec env, each of which is `n_envs` timesteps.
        save_replay_buffer: Also write the replay buffer, for algorithms that have one.
        save_vecnormalize: Also write the normaliser to a file of its own. The checkpoint holds it either way.
    """

    def __init__(
        self,
        save_freq: int,
        save_path: str | os.PathLike[str],
        name_prefix: str = "rl_model",
        save_replay_buffer: bool = False,
        save_vecnormalize: bool = False,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self.save_freq = checks.count("save_freq", save_freq)
        self.save_path = checks.folder("save_path", save_path)
        self.name_prefix = name_inside("name_prefix", str(name_prefix))
        self.save_replay_buffer = save_replay_buffer
        self.save_vecnormalize = save_vecnormalize
        self._unsaved_at: int | None = None

    def _init_callback(self) -> None:
        writable_folder("save_path", self.save_path)

    def _on_training_start(self) -> None:
        if self._unsaved_at == self.num_timesteps:  # The disk was full.
            self._save()

    def _path(self, part: str, suffix: str) -> str:
        return os.path.join(self.save_path, f"{self.name_prefix}_{part}{self.num_timesteps}_steps.{suffix}")

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0:
            self._save()
        return True

    def _save(self) -> None:
        self._unsaved_at = self.num_timesteps
        self.model.save(self._path("", "zip"))
        if self.save_replay_buffer and hasattr(self.model, "replay_buffer"):
            self.model.save_replay_buffer(self._path("replay_buffer_", "pkl"))
        if self.save_vecnormalize and (normalizer := self.model.get_vec_normalize_env()) is not None:
            normalizer.save(self._path("vecnormalize_", "pkl"))
        self._unsaved_at = None
        if self.verbose >= 2:
            print(f"Saved {self._path('', 'zip')}")


class EvalCallback(EventCallback):
    """Evaluates the policy during training, logs the result under `eval/`, and keeps the best model.

    Args:
        eval_env: An id, an env or a vec env. It sees the model's statistics, frozen.
        callback_on_new_best, callback_after_eval: Called on each new best mean, and after each evaluation.
        eval_freq: Evaluate after this many steps of the vec env, each of which is `n_envs` timesteps.
            0 or -1 never does.
        log_path: A folder for `evaluations.npz`.
        best_model_save_path: A folder for `best_model.zip`.
        n_eval_episodes, deterministic, render, warn, use_masking: As in `evaluate_policy`.
    """

    def __init__(
        self,
        eval_env: Any,
        callback_on_new_best: Any = None,
        callback_after_eval: Any = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10000,
        log_path: str | os.PathLike[str] | None = None,
        best_model_save_path: str | os.PathLike[str] | None = None,
        deterministic: bool = True,
        render: bool = False,
        verbose: int = 1,
        warn: bool = True,
        use_masking: bool | None = None,
    ) -> None:
        super().__init__(callback_after_eval, verbose)
        self.eval_env = as_vec_env(eval_env, monitor=False)
        self.callback_on_new_best = self._adopt(callback_on_new_best)
        self.n_eval_episodes = checks.count("n_eval_episodes", n_eval_episodes)
        self.eval_freq = checks.Number(-1, whole=True)("eval_freq", eval_freq)
        self.log_path = None if log_path is None else os.path.join(checks.folder("log_path", log_path), "evaluations")
        self.best_model_save_path = checks.optional(checks.folder)("best_model_save_path", best_model_save_path)
        self.deterministic, self.render, self.warn = deterministic, render, warn
        self.use_masking = checks.optional(checks.flag)("use_masking", use_masking)
        self.best_mean_reward = self.last_mean_reward = -np.inf
        self.evaluations_timesteps: list[int] = []
        self.evaluations_results: list[list[float]] = []
        self.evaluations_length: list[list[int]] = []
        self.evaluations_successes: list[list[float]] = []
        self._due = False
        # What an evaluation still owes if the disk was full: its files, and the calls of the child callbacks.
        self._unwritten_at: int | None = None
        self._is_best = self._has_events = False

    def _children(self) -> Sequence[Any]:
        return [child for child in (self.callback_on_new_best, self.callback) if child is not None]

    def _init_callback(self) -> None:
        if self.best_model_save_path is not None:
            writable_folder("best_model_save_path", self.best_model_save_path)
        if self.log_path is not None:
            writable_folder("log_path", os.path.dirname(self.log_path))

    def _on_training_start(self) -> None:
        if self._unwritten_at == self.num_timesteps:
            self._write_files()
        elif self.num_timesteps and not self.evaluations_timesteps:
            self._take_over_files()

    def _columns(self) -> dict[str, list[Any]]:
        return {
            "timesteps": self.evaluations_timesteps,
            "results": self.evaluations_results,
            "ep_lengths": self.evaluations_length,
            "successes": self.evaluations_successes,
        }

    def _take_over_files(self) -> None:
        """The run began under another callback, whose evaluations and best model still count."""
        best = -np.inf
        if self.log_path is not None:
            stored, best = read_evaluations(real_path(f"{self.log_path}.npz"), self.num_timesteps)
            for name, rows in stored.items():
                self._columns()[name][:] = rows
        if self.best_model_save_path is not None:
            best = best_score(real_path(self.best_model_save_path) / "best_model.zip", best)
        self.best_mean_reward = max(self.best_mean_reward, best)
        if self.verbose and best > -np.inf:
            print(f"The best return of this run so far is {best:.2f}.")

    def _on_step(self) -> bool:
        self._due |= self.eval_freq > 0 and self.n_calls % self.eval_freq == 0
        if not self._due:
            return not self._has_events or self._call_children()
        try:
            returns, lengths, successes = self._evaluate()
        except Halt:
            return True  # An interrupt does not wait for the episodes. They are played when training continues.
        self._due = False
        self.last_mean_reward = float(np.mean(returns))
        self._is_best, self._has_events = self.last_mean_reward > self.best_mean_reward, True
        self._unwritten_at = self.num_timesteps
        if self._is_best:
            self.best_mean_reward = self.last_mean_reward
        self._log(returns, lengths, successes)
        if self._is_best and self.verbose:
            print("That is the best so far.")
        self._write_files()
        return self._call_children()

    def _write_files(self) -> None:
        if self._is_best and self.best_model_save_path is not None:
            self.model.save(os.path.join(self.best_model_save_path, "best_model.zip"))
        if self.log_path is not None:
            write_evaluations(real_path(f"{self.log_path}.npz"), self._columns())
        self._unwritten_at = None

    def _call_children(self) -> bool:
        self._has_events = False
        on_best = self.callback_on_new_best if self._is_best else None
        return (on_best is None or on_best.on_step()) and self._on_event()

    def _evaluate(self) -> tuple[Any, Any, list[float]]:
        successes = []
        # Leaving halfway is exact only where the episodes played do not move the training env.
        may_leave = not shares_envs(self.eval_env, self.training_env)

        def watch(step: dict[str, Any], _: Any) -> None:
            if may_leave and self.model._control.interrupted:
                raise Halt
            if step["done"] and (success := success_in(step["info"])) is not None:
                successes.append(success)

        if unwrap_vec_normalize(self.eval_env) is not None:
            sync_envs_normalization(self.training_env, self.eval_env)
        settings = (self.n_eval_episodes, self.deterministic, self.render, watch)
        returns, lengths = evaluate_policy(
            self.model,
            self.eval_env,
            *settings,
            return_episode_rewards=True,
            warn=self.warn,
            use_masking=self.use_masking,
        )
        return returns, lengths, successes

    def _log(self, returns: list[float], lengths: list[int], successes: list[float]) -> None:
        self.evaluations_timesteps.append(self.num_timesteps)
        self.evaluations_results.append(returns)
        self.evaluations_length.append(lengths)
        self.logger.record("eval/mean_reward", self.last_mean_reward)
        self.logger.record("eval/mean_ep_length", float(np.mean(lengths)))
        if successes:
            self.evaluations_successes.append(successes + [np.nan] * (len(returns) - len(successes)))
            self.logger.record("eval/success_rate", float(np.mean(successes)))
        if self.verbose:
            print(f"At {self.num_timesteps:,} steps: return {self.last_mean_reward:.2f} +/- {np.std(returns):.2f}")
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
