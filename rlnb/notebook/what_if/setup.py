"""What `what_if` trains, and where each slider's number goes."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb import checks
from rlnb.algorithms.loading import algorithm_named
from rlnb.envs.make import make_env
from rlnb.errors import UsageError, suggest
from rlnb.seeding import generators_put_back
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.on_policy import OnPolicyAlgorithm
from rlnb.vec.make import make_vec_env
from rlnb.vec.wrappers.normalize import VecNormalize

# Settings with which PPO learns Gymnasium's small envs in well under a second, once they are compiled.
QUICK_PPO = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3}
_RANGES = {"gamma": (0.5, 1.0), "gae_lambda": (0.0, 1.0), "learning_rate": (1e-5, 0.1), "ent_coef": (0.0, 0.5)}
Values = dict[str, float]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass
class Slider:
    name: str
    # "algorithm", "argument" of the env's constructor, or "attribute" of the env.
    home: str
    start: float
    low: float
    high: float

    @property
    def is_whole(self) -> bool:
        return all(isinstance(each, int) for each in (self.start, self.low, self.high))

    def stops(self) -> list[float]:
        """Round values, evenly spaced, or in even ratios where the range spans two orders of magnitude."""
        if self.low > 0 and self.high >= 100 * self.low:
            inner = [float(f"{each:.2g}") for each in np.geomspace(self.low, self.high, 41)]
        else:
            digits = int(np.ceil(-np.log10((self.high - self.low) / 100)))
            inner = np.linspace(self.low, self.high, 101).round(digits).tolist()
        inner = [round(each) if self.is_whole else each for each in inner if self.low < each < self.high]
        return sorted({self.low, *inner, self.high, self.start})


class Setup:
    def __init__(
        self, env: Any, algo: Any, n_envs: int | None, env_kwargs: Any, compiled: bool, settings: dict[str, Any]
    ) -> None:
        self.env_kwargs, self._make_vec_env = checks.keywords("env_kwargs", env_kwargs), make_vec_env
        if (source := getattr(env, "__dict__", {}).get("_source")) is not None:
            env, n_envs, compiled, self.env_kwargs = (
                source,
                n_envs or env.num_envs,
                True,
                env._env_kwargs | self.env_kwargs,
            )
        if not isinstance(env, str) and not callable(env):
            raise UsageError(
                f"what_if makes its own envs, and got {env!r}. Give an id, a class, a function or a compiled env."
            )
        if compiled:
            from rlnb.vec.compiled.make import compile_env

            self._make_vec_env = compile_env  # type: ignore[assignment]
        self._make: Callable[..., gym.Env] = partial(make_env, env) if isinstance(env, str) else env
        self.algorithm: Any = (
            algorithm_named(algo) if isinstance(algo, str) else checks.subclass_of(BaseAlgorithm)("algo", algo)
        )
        self.is_on_policy = issubclass(self.algorithm, OnPolicyAlgorithm)
        self.n_envs = checks.optional(checks.count)("n_envs", n_envs) or (8 if self.is_on_policy else 1)
        if "seed" in settings:
            raise UsageError("what_if trains on the seeds 0, 1 and so on. Say how many with seeds=3.")
        self.settings = (QUICK_PPO if "n_epochs" in self.algorithm._declared else {}) | settings
        self.sliders: dict[str, Slider] = {}
        example = self._make(**self.env_kwargs)
        if not isinstance(example, gym.Env):
            raise UsageError(f"{env!r} returned {example!r}. It must return one gymnasium.Env. See compiled=True.")
        with example:
            cls = type(example.unwrapped)
            self.name = f"{self.algorithm.__name__} on {env if isinstance(env, str) else cls.__name__}"
            parameters = inspect.signature(cls if isinstance(env, str) else env).parameters
            given = {name: each.default for name, each in parameters.items()} | getattr(example.spec, "kwargs", {})
            attributes = {name: inspect.getattr_static(example.unwrapped, name) for name in dir(example.unwrapped)}
        arguments: dict[str, Any] = {
            name: getattr(self.algorithm, name, None) for name in self.algorithm._declared
        } | self.settings
        homes = {"attribute": attributes, "argument": given | self.env_kwargs}
        self._env_numbers = {n: (home, v) for home, found in homes.items() for n, v in found.items() if _is_number(v)}
        self._algorithm_numbers = {name: ("algorithm", v) for name, v in arguments.items() if _is_number(v)}

    def add_sliders(self, wanted: Any) -> None:
        if isinstance(wanted, str) or not isinstance(wanted, Iterable) or not wanted:
            raise UsageError(f"sliders={wanted!r} is not valid. Give names, or ranges: {{'gravity': (1.0, 20.0)}}.")
        for name, limits in wanted.items() if isinstance(wanted, Mapping) else dict.fromkeys(wanted).items():
            home, start = self._find(str(name))
            start = int(start) if isinstance(start, int | np.integer) else float(start)
            if limits is None:
                limits = _RANGES.get(name) if home == "algorithm" else None
                limits = limits or (
                    sorted((start // 4 + 1 if type(start) is int else start / 4, start * 4)) if start else (0.0, 1.0)
                )
            if (
                np.shape(limits) != (2,)
                or not all(map(_is_number, limits))
                or not -np.inf < limits[0] < limits[1] < np.inf
            ):
                raise UsageError(f"The range of {name} is {limits!r}. Give (lowest, highest).")
            self.sliders[name] = Slider(name, home, min(max(start, limits[0]), limits[1]), *limits)
            if type(start) is float:
                self.sliders[name].start = float(self.sliders[name].start)

    def _find(self, name: str) -> tuple[str, float]:
        env = self._env_numbers
        choices = {f"env.{each}": found for each, found in env.items()} | env | self._algorithm_numbers
        if name not in choices:
            usual = [
                each for each in choices if not each.startswith(("_", "env.")) or each[4:] in self._algorithm_numbers
            ]
            raise UsageError(f"Neither the env nor the algorithm has a number named {name!r}. {suggest(name, usual)}")
        return choices[name]

    def _at(self, home: str, values: Values) -> Values:
        return {name.removeprefix("env."): value for name, value in values.items() if self.sliders[name].home == home}

    def env(self, values: Values) -> gym.Env:
        env = self._make(**self.env_kwargs | self._at("argument", values))
        for name, value in self._at("attribute", values).items():
            setattr(env.unwrapped, name, value)
        return env

    def model(self, values: Values, seed: int) -> Any:
        # A seeded model seeds the global generators, which the notebook's other code may be using.
        with generators_put_back():
            env = self._make_vec_env(partial(self.env, values), self.n_envs, seed=seed)
            try:
                return self._model_on(env, values, seed)
            except BaseException:
                env.close()
                raise

    def _model_on(self, env: Any, values: Values, seed: int) -> Any:
        env.reset()
        for name, value in self._at("attribute", values).items():
            if env.get_attr(name, 0) != [value]:
                raise UsageError(
                    f"The env's reset() sets {name}, which undoes the slider. Choose a number of __init__."
                )
        settings, space = self.settings | self._at("algorithm", values), env.observation_space
        if settings.pop("normalize", self.is_on_policy):
            is_vector = isinstance(space, gym.spaces.Box) and len(space.shape) < 3
            env = VecNormalize(env, norm_obs=is_vector, gamma=settings.get("gamma", self.algorithm.gamma))
        names = list(self.algorithm.policy_aliases)
        policy = next(
            name for name in names if name.startswith("Multi" if isinstance(space, gym.spaces.Dict) else "Mlp")
        )
        return self.algorithm(settings.pop("policy", policy), env, seed=seed, **settings)
