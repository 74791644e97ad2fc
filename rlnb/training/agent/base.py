"""`BaseAlgorithm`: the constructor and the repr. Its other jobs are in the files beside this one."""

import inspect
from typing import Any

import numpy as np

from rlnb import seeding
from rlnb.devices import best_device, get_device
from rlnb.engines.selection import EngineChoice
from rlnb.spaces import require_trainable
from rlnb.training.agent.acting import Acts
from rlnb.training.agent.budget import Budget
from rlnb.training.agent.learning import Learns
from rlnb.training.agent.policy_choice import choose_policy
from rlnb.training.agent.reporting import Reports
from rlnb.training.agent.saving import Saves
from rlnb.training.agent.sb3_hooks import refuse_sb3_hooks
from rlnb.training.collector import Collector
from rlnb.training.control import Control
from rlnb.training.env_setup import StoredSpaces, prepare_env
from rlnb.training.report import Reporter


class BaseAlgorithm(Learns, Acts, Saves, Reports):
    """The base of every algorithm. A subclass builds its parts in `_build` and trains in `_advance`."""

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
        self._normalizer = self._env_recipe = None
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
        if not self._built:
            return object.__repr__(self)
        cls = type(self)
        policy = next((n for n, c in self.policy_aliases.items() if c is self.policy_class), self.policy_class.__name__)
        weights = sum(parameter.numel() for parameter in self.policy.parameters())
        copies = f" x {self.n_envs}" if self.env is not None and self.n_envs > 1 else ""
        normalised = "" if self.get_vec_normalize_env() is None else ", normalised"
        progress = f"{self.num_timesteps:,} steps"
        if self._has_work():
            progress += f" of {self._budget.total:,}; resume() goes on"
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
