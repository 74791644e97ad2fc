"""What every algorithm shares: the env, the policy, the generators, and the verbs learn, resume, predict and save."""

import inspect
from contextlib import suppress
from types import FunctionType
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch

from rlnb import checks, seeding
from rlnb.checkpoints.archive import File
from rlnb.checks import Count, Keywords
from rlnb.devices import best_device, get_device, get_system_info
from rlnb.engines.protocol import Engine, LossCall
from rlnb.engines.selection import EngineChoice
from rlnb.errors import UsageError, notice
from rlnb.metrics.history import History
from rlnb.metrics.logger import Logger
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.inputs import as_batch
from rlnb.schedules import FloatSchedule, Schedule, scheduled, value_at
from rlnb.spaces import Obs, example_batch, map_arrays, require_trainable
from rlnb.training import checkpoints
from rlnb.training.control import Control, Halt
from rlnb.training.callbacks import BaseCallback, StepLocals, as_callback
from rlnb.training.collector import Collector
from rlnb.training.describe import describe
from rlnb.training.env_setup import StoredSpaces, env_for, prepare_env
from rlnb.training.sb3_hooks import refuse_sb3_hooks
from rlnb.training.hyperparameters import FIXED, HasHyperparameters
from rlnb.training.loop import Budget
from rlnb.training.policy_choice import choose_policy
from rlnb.training.report import Reporter
from rlnb.vec.base import VecEnv, is_vec_env, layers
from rlnb.vec.finite import NotFiniteError
from rlnb.vec.wrappers.frozen_normalizer import looks_normalized, scalings
from rlnb.vec.wrappers.normalize import VecNormalize, recent, unwrap_vec_normalize
from rlnb.vec.recipe import Recipe, recipe_of, remake
from rlnb.vec.wrappers.frozen_normalizer import looks_normalized, scalings
from rlnb.vec.wrappers.normalize import VecNormalize, recent, unwrap_vec_normalize


class BaseAlgorithm(HasHyperparameters):
    """The base of every algorithm. A subclass builds its parts in `_build` and trains in `_advance`."""

    stats_window_size: Count = 100
    tensorboard_log: Annotated[str | None, checks.optional(checks.folder)] = None
    policy_kwargs: Annotated[Keywords, FIXED] = None
    verbose: Annotated[int, checks.level] = 0
    seed: Annotated[int | None, checks.optional(checks.seed)] = None

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {}
    learning_rate: float | Schedule
    policy: Any
    policy_class: Any
    # The steps that `rlnb.train` takes when it is given no total. A preset sets it.
    budget: int | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        set_by_subclass = set(vars(self))
        given = self._take_arguments(*args, **kwargs)
        restoring = isinstance(given["env"], StoredSpaces)
        env: Any = given["env"] if restoring else prepare_env(given["env"])
        self.observation_space, self.action_space, self.n_envs = env.observation_space, env.action_space, env.num_envs
        require_trainable(self.observation_space, self.action_space)
        aliases, policy_kwargs = self.policy_aliases, self.policy_kwargs or {}
        self.policy_class = choose_policy(given["policy"], aliases, self.observation_space, policy_kwargs)
        for cls in (type(self), self.policy_class):
            refuse_sb3_hooks(cls)
        self.num_timesteps = self._n_updates = 0
        self._budget, self.budget = Budget(), None
        self._control, self._report, self._engines = Control(), Reporter(self.stats_window_size), EngineChoice()
        self._collector = Collector(self._control, self._report)
        self._normalizer: VecNormalize | None = None
        self._env_recipe: Recipe | None = None
        # `_unseen_statistics`: the caller may not know that observations need normalising. `predict` looks out for it.
        self._was_loaded, self._unseen_statistics = restoring, False

        seed_was_given = self.seed is not None
        draw = np.random.default_rng().integers if restoring else np.random.randint
        self.seed = seed = int(draw(2**31 - 1)) if self.seed is None else self.seed
        self._generator = seeding.model_generator(seed)
        with seeding.seeded_torch(seed):
            arguments = self._policy_arguments()
            self.policy = self.policy_class(self.observation_space, self.action_space, self.lr_schedule, **arguments)
            wants_gpu = given["engine"] == "cuda-graph"
            device = get_device(given["device"]) if wants_gpu else best_device(self.policy, given["device"])
            self.policy.to(device).set_training_mode(False)
            self._build()
        self.engine = given["engine"]
        if not restoring:
            self._attach(env)
            if seed_was_given:
                self.set_random_seed(seed)
        self._built, self._own_attributes = True, set(vars(self)) - set_by_subclass
        if self.verbose and not restoring:
            print(self)

    def _policy_arguments(self) -> dict[str, Any]:
        return dict(self.policy_kwargs or {})

    def _build(self) -> None:
        """Make the buffer and whatever else the algorithm needs beside the policy."""
        raise NotImplementedError

    def _prepare(self, steps: int) -> None:
        """Get ready for so many more steps, or refuse them before anything has changed."""

    def _advance(self, callback: BaseCallback | None, step_locals: StepLocals) -> None:
        """Train until the budget is spent, raising `Halt` at the first safe point after `_control.attention` is set."""
        raise NotImplementedError

    def _restart(self) -> None:
        """Drop whatever was under way, for a run that starts again from step 0."""
        raise NotImplementedError

    def _loop_state(self) -> dict[str, Any]:
        """What `_advance` needs to go on after a load."""
        raise NotImplementedError

    def _restore_loop(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def _has_work(self) -> bool:
        return self.num_timesteps < self._budget.total

    def _example_losses(self) -> list[LossCall]:
        """A call of each loss on a made-up minibatch, from which an engine can tell whether it could replay it."""
        return []

    def _examples(self) -> tuple[Obs, list[LossCall]]:
        return example_batch(self.observation_space, self.n_envs), self._example_losses()

    def _count_step(self, ended: list[int]) -> None:
        self.__dict__["num_timesteps"] += self.n_envs  # It is no hyperparameter, so `__setattr__` has nothing to check.

    def _leave_training_mode(self) -> None:
        if self.policy.training:
            self.policy.set_training_mode(False)

    def _run(self, budget: Budget, fresh: bool) -> None:
        """The frame around `_advance`: set-up, callbacks at both ends, pauses and interrupts."""
        if self.env is None:
            self.set_env(self._remade_env(self.n_envs))
            self._unseen_statistics = self._normalizer is not None
        control, report = self._control, self._report
        callback, first_step = as_callback(budget.callback, budget.progress_bar), 0 if fresh else self.num_timesteps
        control.require_idle()
        self._prepare(budget.total - first_step)
        self._engines.warm_up(self.policy, self._generator, self._examples)
        with control.training():
            report.begin(fresh, first_step, self.verbose, self.tensorboard_log, budget.tb_log_name)
            self._budget = budget
            if fresh:
                self._restart()
                self.num_timesteps = 0
                self._collector.mark_stale()
            if control.on_start is not None:
                control.on_start()
            buffers = {name: getattr(self, name) for name in ("rollout_buffer", "replay_buffer") if hasattr(self, name)}
            step_locals = StepLocals(self=self, total_timesteps=budget.total, env=self.env, **buffers)
            with report.listening():
                if callback is not None:
                    callback.init_callback(self)
                try:
                    if callback is not None:
                        callback.on_training_start(step_locals, {})
                    while not self._advance_until_halted(callback, step_locals) and control.carry_on():
                        pass
                finally:
                    if callback is not None:
                        callback.on_training_end()

    def _advance_until_halted(self, callback: BaseCallback | None, step_locals: StepLocals) -> bool:
        """Train until the budget is spent (True) or someone wants the loop's attention (False)."""
        try:
            with self._report.timing():
                self._engines.refresh(self.policy, self._generator)
                self._advance(callback, step_locals)
        except Halt:
            return False
        except NotFiniteError as error:
            error.step = self.num_timesteps + self.n_envs  # Whoever raised it does not know the model's count.
            raise
        return True

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for at least `total_timesteps` env steps. After an interrupt, `resume()` finishes them.

        Args:
            total_timesteps: Steps over all envs together. `1e6` will do.
            callback: A callback, a list of them, or a function of `(locals, globals)`. Returning False stops the run.
            log_interval: Dump the logger after this many rollouts, or episodes if off-policy. None never does.
            tb_log_name: The name of the run's folder in `tensorboard_log`.
            reset_num_timesteps: Count from 0, with new episodes and a new history. False trains that much more.
            progress_bar: Show a tqdm bar.
        """
        steps = checks.whole("total_timesteps", total_timesteps)
        fresh = checks.flag("reset_num_timesteps", reset_num_timesteps)
        budget = Budget(
            total=steps if fresh else self.num_timesteps + steps,
            log_interval=checks.optional(checks.count)("log_interval", log_interval),
            tb_log_name=str(tb_log_name),
            callback=callback,
            progress_bar=checks.flag("progress_bar", progress_bar),
        )
        self._run(budget, fresh)
        return self

    def resume(self, callback: Any = None, progress_bar: bool | None = None) -> Self:
        """Finish the budget of an interrupted, stopped or checkpointed `learn`, on the same schedule.

        That call's callback and progress bar are used again unless others are given. A checkpoint holds no callback.
        """
        if not self._budget.total:
            raise UsageError("This model has no run to go on with. Start one with a number of steps: learn(100_000).")
        if not self._has_work():
            notice(f"All {self._budget.total:,} steps of this run are done. To train more, give a number of steps.")
            return self
        self._run(self._budget.again(callback, progress_bar), fresh=False)
        return self

    def predict(
        self, observation: Obs, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """`(action, state)` for one observation or a batch, as the training env gives them: so already normalised."""
        with self._control.hold():
            if self._unseen_statistics:
                self._look_out_for_raw(observation)
            return self.policy.predict(observation, state, episode_start, deterministic)

    def _look_out_for_raw(self, observation: Obs) -> None:
        by_key: Any = None
        with suppress(UsageError):
            by_key = scalings(self._normalizer, self.observation_space)
        if by_key and not looks_normalized(as_batch(observation, self.observation_space)[0], by_key):
            self._unseen_statistics = False
            notice(
                "This model was trained on normalised observations, and predict() expects them, but this one looks "
                "raw. Use model.act(obs), which applies the model's statistics."
            )

    def act(self, raw_obs: Obs, deterministic: bool = True) -> np.ndarray:
        """The env-ready action for one raw observation or a batch, through the model's statistics, frozen."""
        with self._control.hold():
            return self.predict(self._observe(raw_obs), deterministic=deterministic)[0]

    def _observe(self, raw_obs: Obs) -> Obs:
        """One raw observation or a batch, as the policy would have got it from the training env."""
        batch, was_batch = as_batch(raw_obs, self.observation_space)
        for key, scaling in scalings(self._normalizer, self.observation_space).items():
            batch = scaling(batch) if key is None else batch | {key: scaling(batch[key])}
        recent.observations.append(batch)
        return batch if was_batch else map_arrays(lambda array: array[0], batch)

    def save(self, path: File, exclude: Any = None, include: Any = None, *, replay_buffer: bool = False) -> None:
        """Write the whole model, with its normaliser, to one file. A name with no suffix gets `.zip`.

        `replay_buffer` adds the filled part of an off-policy model's buffer, as SB3's `include=["replay_buffer"]` does.
        `exclude` may name "rollout_buffer", or attributes of your own.
        """
        wanted = {*(include or ()), *["replay_buffer"] * checks.flag("replay_buffer", replay_buffer)}
        checkpoints.save(self, path, set(exclude or ()) - wanted, wanted)

    @classmethod
    def load(
        cls,
        path: File,
        env: Any = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        force_reset: bool = True,
        *,
        normalizer: File | None = None,
        print_system_info: bool = False,
        **overrides: Any,
    ) -> Self:
        """Read a model that rlnb or SB3 saved. No code from the file is run.

        Args:
            env: The env to go on training on. It is put under the stored statistics unless it has its own.
                Without one, training makes the env again from its id.
            custom_objects: Values to use in place of stored ones, by hyperparameter, or classes by their name.
            force_reset: Start new episodes. False says that `env` still stands where the model left it.
            normalizer: The statistics file that goes with a model of SB3's.
            print_system_info: Print the versions that saved the file, and those here.
            overrides: Hyperparameters to change, and `engine`.
        """
        state = checkpoints.read(path, normalizer)
        if checks.flag("print_system_info", print_system_info):
            print(f"Saved with:\n{state['system']}\nLoaded with:\n{get_system_info(False)[1]}")
        return checkpoints.restore(cls, state, env, device, custom_objects, force_reset, overrides)

    def get_parameters(self) -> dict[str, dict[str, Any]]:
        """The `state_dict` of the policy and of each optimiser, by attribute path."""
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        """Take weights from what `get_parameters` gave or from a checkpoint. `exact_match` wants all of them."""
        if device != "auto" and get_device(device).type != self.device.type:
            raise UsageError(f"The weights go where the model is, on {self.device}. Leave device={device!r} out.")
        checkpoints.set_parameters(self, load_path_or_dict, exact_match)

    def _stateful_parts(self) -> dict[str, Any]:
        policy = getattr(self.policy, "_orig_mod", self.policy)  # torch.compile's wrapper renames every key.
        return {"policy": policy, **policy._optimizers()}

    @property
    def env(self) -> Any:
        """The vec env that the model trains on, or None."""
        return self._collector.env

    @env.setter
    def env(self, env: Any) -> None:
        if env is None:
            self._collector.attach(None)
        else:
            self.set_env(env)

    def get_env(self) -> VecEnv | None:
        """The same as `env`."""
        return self.env

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Train on another env with the same spaces. It is put under the model's statistics unless it has its own."""
        with self._control.hold():
            vec_env = env_for(self, env, to_train=True)
            self._attach(vec_env, keep_place=not force_reset)
            self._unseen_statistics = self._normalizer not in (None, *layers(env if is_vec_env(env) else None))
            if not force_reset:
                self._report.episodes_restarted(vec_env)

    def _remade_env(self, n_envs: int) -> VecEnv:
        """A new env like the one that the model was trained on, under a copy of its statistics."""
        return remake(self._env_recipe, n_envs, self._normalizer, (self.seed or 0) + self.num_timesteps)

    def _attach(self, env: VecEnv, keep_place: bool = False) -> None:
        self._collector.attach(env, keep_place)
        self._normalizer, self.n_envs = unwrap_vec_normalize(env), env.num_envs
        self._env_recipe = recipe_of(env)
        if not getattr(layers(env)[-1], "_was_seeded", True):
            env.seed((self.seed or 0) + self.num_timesteps)

    def get_vec_normalize_env(self) -> VecNormalize | None:
        """The `VecNormalize` whose statistics the policy depends on, if there is one."""
        return self._normalizer

    # A train() written for SB3 reads this.
    _vec_normalize_env = property(get_vec_normalize_env)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed this model's generator and its env. As in SB3 the global generators too, which some envs draw from."""
        if seed is None:
            return
        seeding.set_random_seed(seed, using_cuda=self.device.type == "cuda")
        vars(self)["seed"] = seed = checks.seed("seed", seed)
        self._generator.bit_generator.state = seeding.model_generator(seed).bit_generator.state
        self.action_space.seed(seed)
        if self.env is not None:
            self.env.seed(seed)

    @property
    def device(self) -> torch.device:
        return self.policy.device

    @property
    def engine(self) -> str:
        """What would train the model as it is now: "fused", "cuda-graph" or "torch". The repr says why."""
        return self._describe_engine()[0]

    @engine.setter
    def engine(self, name: str) -> None:
        with self._control.hold():
            self._engines.request(name, self.policy, self._generator, self._examples)
            self._engines.engine(self.policy, self._generator)

    def _describe_engine(self) -> tuple[str, str]:
        with self._control.hold():
            return self._engines.describe(self.policy, self._generator, self._examples)

    @property
    def history(self) -> History:
        """All that was measured: `history["rollout/ep_rew_mean"]` gives `(steps, values)`."""
        return self._report.history

    @property
    def logger(self) -> Logger:
        return self._report.logger

    def set_logger(self, logger: Logger) -> None:
        """Log to this logger from now on, in place of the one that `verbose` and `tensorboard_log` make."""
        if not all(hasattr(logger, name) for name in ("record", "dump")):
            raise UsageError(f"set_logger takes a Logger, as configure(folder, formats) makes. It got {logger!r}.")
        self._report.logger, self._report.logger_is_users = logger, True

    def dump_logs(self) -> None:
        """Record the episode means and the speed, and write out everything that has been recorded."""
        self._report.dump(self.num_timesteps, self._counters())

    def _counters(self) -> dict[str, int]:
        return {}

    @property
    def ep_info_buffer(self) -> Any:
        return self._report.episodes

    @property
    def ep_success_buffer(self) -> Any:
        return self._report.successes

    @property
    def lr_schedule(self) -> Schedule:
        return FloatSchedule(self.learning_rate)

    @lr_schedule.setter
    def lr_schedule(self, schedule: Schedule) -> None:
        self.learning_rate = schedule

    @scheduled
    def _current_progress_remaining(self) -> float:
        # The last rollout may overshoot the budget, which must not turn a decaying rate negative.
        total = self._budget.total
        return 1.0 - self.num_timesteps / total if self.num_timesteps < total else 0.0 if total else 1.0

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return list(self.policy._optimizers().values())

    def _update_learning_rate(self, optimizers: Any) -> float:
        rate = value_at("learning_rate", self.learning_rate, self._current_progress_remaining)
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            for group in optimizer.param_groups:
                group["lr"] = rate
        return rate

    def _setting_changed(self, name: str) -> None:
        if name == "seed":
            self.set_random_seed(self.seed)
        elif name == "stats_window_size":
            self._report.set_window(self.stats_window_size)

    @classmethod
    def _belongs_elsewhere(cls, name: str) -> str | None:
        if name in inspect.signature(cls.policy_aliases["MlpPolicy"]).parameters and name != "lr_schedule":
            return f"It belongs to the policy: policy_kwargs=dict({name}=...)."
        if name in inspect.signature(cls.learn).parameters:
            return f"It belongs to learn: model.learn({name}=...)."
        return "It belongs to the env: make_vec_env(env_id, n_envs=...)." if name in ("n_envs", "num_envs") else None

    def __repr__(self) -> str:
        return describe(self) if self._built else object.__repr__(self)


def learn_with_defaults(log_interval: int, tb_log_name: str) -> Any:
    """`BaseAlgorithm.learn` for an algorithm's class body, with defaults of its own that Shift-Tab shows."""
    base = BaseAlgorithm.learn
    learn = FunctionType(base.__code__, base.__globals__, argdefs=(None, log_interval, tb_log_name, True, False))
    learn.__annotations__ = base.__annotations__
    return learn
