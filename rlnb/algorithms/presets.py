"""Models with settings that are known to work, from presets.toml."""

import importlib
import tomllib
from pathlib import Path
from typing import Any

from gymnasium import spaces

from rlnb import checks
from rlnb.algorithms.loading import ALGORITHMS, algorithm_named
from rlnb.buffers.hindsight import HerReplayBuffer
from rlnb.errors import UsageError, suggest
from rlnb.schedules import LinearSchedule
from rlnb.vec.make import make_vec_env
from rlnb.vec.wrappers.normalize import VecNormalize

PRESETS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def preset(env_id: str, algo: str | type | None = None, **overrides: Any) -> Any:
    """A model with settings and wrappers tuned for the least time to a good score. `rlnb.train(model)` trains it.

    Args:
        env_id: One of the envs that have a preset. An unknown one lists them.
        algo: An algorithm's name or class, which may be a subclass of your own. By default, the fastest to learn.
        overrides: Arguments of the algorithm to change, and `n_envs`, `normalize` or `budget`, the steps to train for.
    """
    env_id = _known_env(env_id)
    by_algorithm = dict(PRESETS[env_id])
    needs = by_algorithm.pop("needs", None)
    cls = _algorithm(algo, env_id, list(by_algorithm))
    settings = dict(by_algorithm[next(base.__name__ for base in cls.__mro__ if base in ALGORITHMS.values())])
    if isinstance(settings.get("learning_rate"), list):
        settings["learning_rate"] = LinearSchedule(*settings["learning_rate"])
    if settings.pop("hindsight", False):
        settings["replay_buffer_class"] = HerReplayBuffer
    policy_kwargs = settings.get("policy_kwargs", {}) | checks.keywords("policy_kwargs", overrides.get("policy_kwargs"))
    settings |= overrides | {"policy_kwargs": policy_kwargs}
    budget = checks.count("budget", settings.pop("budget"))
    if needs is not None:
        try:
            importlib.import_module(needs["module"])
        except ImportError:
            raise UsageError(
                f'{env_id} needs more packages. Install them: pip install "rlnb[{needs["extra"]}]".'
            ) from None

    env = make_vec_env(env_id, settings.pop("n_envs", 1), seed=settings.get("seed"))
    normalize = settings.pop("normalize", False)
    if isinstance(normalize, dict) or checks.flag("normalize", normalize):
        options = normalize if isinstance(normalize, dict) else {}
        env = VecNormalize(env, **{"gamma": settings.get("gamma", cls.gamma)} | options)
    policy = settings.pop(
        "policy", "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    )
    model = cls(policy, env, **settings)
    model.budget = budget
    return model


def _known_env(env_id: Any) -> str:
    """The version may be left off."""
    for known in PRESETS:
        if env_id in (known, known.partition("-v")[0]):
            return known
    raise UsageError(f"There is no preset for {env_id!r}. {suggest(env_id, PRESETS)}")


def _algorithm(algo: Any, env_id: str, names: list[str]) -> Any:
    cls = algorithm_named(algo) if isinstance(algo, str) else algo or ALGORITHMS[names[0]]
    stock = next((base.__name__ for base in getattr(cls, "__mro__", ()) if base in ALGORITHMS.values()), None)
    if stock not in names:
        wanted = getattr(algo, "__name__", algo)
        raise UsageError(f"{env_id} has no preset for {wanted!r}. {suggest(wanted, names)}")
    return cls
