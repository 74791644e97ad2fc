"""`BaseAlgorithm`: the constructor and the repr. Its other jobs are in the files beside this one."""

import inspect
from typing import Any

import numpy as np
from torch.nn.parameter import is_lazy

from rlnb import seeding
from rlnb.devices import best_device, get_device
from rlnb.engines.selection import EngineChoice
from rlnb.errors import UsageError
from rlnb.spaces import require_trainable
from rlnb.training.agent.acting import Acts
from rlnb.training.agent.budget import Budget
from rlnb.training.agent.policy_choice import choose_policy
from rlnb.training.agent.sb3_hooks import Sb3Hooks
from rlnb.training.collector import Collector
from rlnb.training.control import Control
from rlnb.training.env_setup import StoredSpaces, prepare_env
from rlnb.training.report import Reporter


class BaseAlgorithm(Sb3Hooks, Acts):
    """The base of every algorithm. A subclass builds its parts in `_build` and trains in `_advance`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        set_by_subclass, build_now = set(vars(self)), kwargs.pop("_init_setup_model", True)
        given = self._take_arguments(*args, **kwargs)
        restoring = isinstance(given["env"], StoredSpaces)
        env: Any = given["env"] if restoring else prepare_env(given["env"])
        self.observation_space, self.action_space, self.n_envs = env.observation_space, env.action_space, env.num_envs
        require_trainable(self.observation_space, self.action_space)
        aliases, policy_kwargs = self.policy_aliases, self.policy_kwargs or {}
        self.policy_class = choose_policy(given["policy"], aliases, self.observation_space, policy_kwargs)
        self.num_timesteps = self._n_updates = 0
        self._budget, self.budget = Budget(), None
        self._control, self._report, self._engines = Control(), Reporter(self.stats_window_size), EngineChoice()
        self._collector = Collector(self._control, self._report)
        self._normalizer = self._env_recipe = None
        self._was_loaded, self._unseen_statistics = restoring, False

        self._own_attributes = set(vars(self)) - set_by_subclass
        self._requested = given["device"], given["engine"]
        if not restoring:
            self._collector.attach(env)
        if build_now:
            self._setup_model()
            if not self._built:
                raise UsageError(f"{type(self).__name__}._setup_model must call super()._setup_model().")

    def _setup_model(self) -> None:
        """Make the policy and the buffer. A subclass can add parts of its own after calling this."""
        set_before, restoring, (device, engine) = set(vars(self)), self._was_loaded and not self._built, self._requested
        if self._built:
            device, engine, self._built = self.device, self._engines.requested, False
        seed_was_given = self.seed is not None
        draw = np.random.default_rng().integers if restoring else np.random.randint
        self.seed = seed = int(draw(2**31 - 1)) if self.seed is None else self.seed
        self._generator = seeding.model_generator(seed)
        self._setup_lr_schedule()
        self._convert_train_freq()
        with seeding.seeded_torch(seed):
            arguments = self._policy_arguments()
            self.policy = self.policy_class(self.observation_space, self.action_space, self.lr_schedule, **arguments)
            self.policy._materialize_all()
            device = get_device(device) if engine == "cuda-graph" else best_device(self.policy, device)
            self.policy.to(device).set_training_mode(False)
            self._build()
        self._create_aliases()
        self._check_overrides()
        self.policy._remember_settings()
        self._as_built = self._constructor_state()
        # An optimiser that a policy subclass made with another rate is left for the first update to report.
        start = self.lr_schedule(1.0)
        self._rates.accept(each for each in self._optimizers() if all(g["lr"] == start for g in each.param_groups))
        self.engine = engine
        if self.env is not None:
            self._attach(self.env)
            if seed_was_given:
                self.set_random_seed(seed)
        self._built = True
        self._own_attributes |= set(vars(self)) - set_before
        if self.verbose and not restoring:
            print(self)

    def _setting_changed(self, name: str) -> None:
        if name == "seed":
            self.set_random_seed(self.seed)
        elif name == "learning_rate":
            self._rates.take_over(self._optimizers())
        elif name == "stats_window_size":
            self._report.set_window(self.stats_window_size)

    @classmethod
    def _belongs_elsewhere(cls, name: str) -> str | None:
        if name in inspect.signature(next(iter(cls.policy_aliases.values()))).parameters and name != "lr_schedule":
            return f"It belongs to the policy: policy_kwargs=dict({name}=...)."
        if name in inspect.signature(cls.learn).parameters:
            return f"It belongs to learn: model.learn({name}=...)."
        return "It belongs to the env: make_vec_env(env_id, n_envs=...)." if name in ("n_envs", "num_envs") else None

    def __repr__(self) -> str:
        if not self._built:
            return object.__repr__(self)
        cls = type(self)
        policy = next((n for n, c in self.policy_aliases.items() if c is self.policy_class), self.policy_class.__name__)
        weights = sum(parameter.numel() for parameter in self.policy.parameters() if not is_lazy(parameter))
        copies = f" x {self.n_envs}" if self.env is not None and self.n_envs > 1 else ""
        normalised = "" if self.get_vec_normalize_env() is None else ", normalised"
        progress = f"{self.num_timesteps:,} steps"
        if self._has_work():
            progress += f" of {self._budget.total:,}; resume() continues"
        elif self.budget is not None and not self.num_timesteps:
            progress += f" of a budget of {self.budget:,}"
        changed = [
            f"{name}={getattr(value, '__name__', None) or repr(value)}"
            for name, value in self._changed_settings().items()
        ]
        engine, reason = self._describe_engine()
        rows = {
            "policy": f"{policy}, {weights:,} weights, on {self.device}",
            "env": f"{self._env_name()}{copies}{normalised}",
            "engine": f"{engine} ({reason})",
            "trained": progress,
            "settings": ", ".join(changed),
        }
        return "\n".join([cls.__name__, *(f"  {name + ':':9} {text}" for name, text in rows.items())])
