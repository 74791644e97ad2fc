"""Models with settings that are known to work, from presets.toml, or with good first ones for any other env."""

import importlib
import os
import tomllib
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium import registry

from rlnb import checks
from rlnb.algorithms import first_settings
from rlnb.algorithms.loading import ALGORITHMS, algorithm_named
from rlnb.algorithms.zoo_settings import zoo_settings
from rlnb.buffers.hindsight import HerReplayBuffer
from rlnb.compat import zoo_files
from rlnb.errors import UsageError, suggest
from rlnb.schedules import LinearSchedule
from rlnb.seeding import generators_put_back
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.policy_choice import policy_name_for
from rlnb.training.agent.saving import algorithm_name
from rlnb.vec.make import make_vec_env
from rlnb.vec.wrappers.normalize import VecNormalize
from rlnb.vec.wrappers.observations import VecFrameStack

PRESETS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
Settings = dict[str, Any]


def preset(env_id: Any, algo: str | type | None = None, *, zoo: Any = None, **overrides: Any) -> Any:
    """A model with settings and wrappers for the least time to a good score. `rlnb.train(model)` trains it.

    For an env with no tuned entry, it takes up to 2,000 random steps, chooses settings, and prints them as code.

    Args:
        env_id: An id, an env class, or a function that makes an env. Or the path of a zoo agent's config.yml.
        algo: An algorithm's name or class, which may be a subclass of your own. By default, the fastest to learn.
        zoo: A YAML file of the RL Baselines3 Zoo to take the settings from. No code in it is run.
        overrides: Arguments of the algorithm to change, and `n_envs`, `normalize`, `frame_stack`, `env_kwargs`,
            `compiled`, which uses `compile_env`, or `budget`, the steps to train for.
    """
    cls: Any = algorithm_named(algo) if isinstance(algo, str) else algo
    cls = checks.optional(checks.subclass_of(BaseAlgorithm))("algo", cls)
    if zoo is None and (isinstance(env_id, os.PathLike) or str(env_id).lower().endswith((".yml", ".yaml"))):
        env_id, zoo = None, env_id
    if zoo is not None:
        path = Path(zoo).expanduser()
        zoo_files.read(path)  # So that a wrong path is the first thing to be said.
        env, cls = env_id or zoo_files.env_of(path), cls or ALGORITHMS[zoo_files.algorithm_of(path)]
        return build(cls, env, zoo_settings(path, env, cls, overrides))
    env = _full_id(env_id) if isinstance(env_id, str) else env_id
    tuned = dict(PRESETS.get(env, {})) if isinstance(env, str) else {}
    if (needs := tuned.pop("needs", None)) is not None:
        try:
            importlib.import_module(needs["module"])
        except ImportError:
            raise UsageError(
                f'{env} needs more packages. Install them: pip install "rlnb[{needs["extra"]}]".'
            ) from None
    name = next(iter(tuned), None) if cls is None else algorithm_name(cls)
    if name is not None and name in tuned:
        cls, settings = cls or ALGORITHMS[name], with_overrides(tuned[name], overrides)
        if settings.get("compiled") and "compiled" not in overrides:
            # Another version of Gymnasium may have code that does not compile. Any other error comes again below.
            with suppress(UsageError):
                return build(cls, env, settings)
            settings.pop("compiled")
        return build(cls, env, settings)
    with generators_put_back(), closing(make_vec_env(env, seed=0, env_kwargs=overrides.get("env_kwargs"))) as probed:
        choice = first_settings.choose(probed, name)
    model = build(cls or ALGORITHMS[choice.algorithm], env, settings := with_overrides(choice.settings, overrides))
    policy = settings.get("policy") or policy_name_for(model.observation_space, model.policy_aliases)
    source = repr(env) if isinstance(env, str) else getattr(env, "__name__", "<lambda>").replace("<lambda>", "make_env")
    algorithm = "rlnb." * (type(model) in ALGORITHMS.values()) + type(model).__name__
    print("# There is no tuned preset for this. These are first settings, as code to edit:")
    print(first_settings.as_code(choice, source, policy, algorithm, settings))
    return model


def with_overrides(settings: Settings, overrides: Settings) -> Settings:
    changed = settings | overrides
    for name in changed.keys() & {"policy_kwargs", "env_kwargs"}:
        changed[name] = settings.get(name, {}) | checks.keywords(name, overrides.get(name))
    return changed


def build(cls: Any, source: Any, settings: Settings) -> Any:
    """presets.toml describes the settings."""
    settings, make = dict(settings), make_vec_env
    if isinstance(settings.get("learning_rate"), list):
        settings["learning_rate"] = LinearSchedule(*settings["learning_rate"])
    if settings.pop("hindsight", False):
        settings.setdefault("replay_buffer_class", HerReplayBuffer)
    budget = checks.count("budget", settings.pop("budget"))
    if checks.flag("compiled", settings.pop("compiled", False)):
        make = importlib.import_module("rlnb.vec.compiled.make").compile_env
    options: Settings = {name: settings.pop(name) for name in ("env_kwargs", "monitor_kwargs") if name in settings}
    if wrappers := settings.pop("env_wrapper", None):
        options["wrapper_class"] = partial(_wrapped, wrappers)
    if make is not make_vec_env and options.keys() - {"env_kwargs"}:
        raise UsageError(
            "compiled=True takes no wrappers or monitor_kwargs. Give a function that makes the wrapped env."
        )
    env = make(source, settings.pop("n_envs", 1), seed=settings.get("seed"), **options)
    env = _wrapped(settings.pop("vec_env_wrapper", ()), env)
    normalize, n_stack = settings.pop("normalize", False), settings.pop("frame_stack", None)
    if n_stack is not None and "buffer_size" in cls._declared:  # A replay buffer holds what the normaliser is given.
        env, n_stack = VecFrameStack(env, n_stack), None
    if isinstance(normalize, dict) or checks.flag("normalize", normalize):
        options = normalize if isinstance(normalize, dict) else {}
        env = VecNormalize(env, **{"gamma": settings.get("gamma", cls.gamma)} | options)
    env = env if n_stack is None else VecFrameStack(env, n_stack)
    model = cls(
        settings.pop("policy", None) or policy_name_for(env.observation_space, cls.policy_aliases), env, **settings
    )
    model.budget = budget
    return model


def _wrapped(wrappers: Any, env: Any) -> Any:
    for wrapper in [wrappers] if callable(wrappers) else wrappers:
        env = wrapper(env)
    return env


def _full_id(env_id: str) -> str:
    """The version of an env with a preset may be left off."""
    for known in PRESETS:
        if env_id in (known, known.partition("-v")[0]):
            return known
    if ":" in env_id or any(env_id in (each, each.partition("-v")[0]) for each in registry):
        return env_id
    raise UsageError(f"There is no preset for {env_id!r}, and no env is registered so. {suggest(env_id, PRESETS)}")
