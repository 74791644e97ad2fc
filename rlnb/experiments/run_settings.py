"""The settings of a model and its env that are stored with a run."""

from typing import Any

import gymnasium as gym

from rlnb.experiments.fingerprints import is_user_defined, text_of
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.vec.base import layers

_IGNORED_SETTINGS = ("seed", "verbose", "tensorboard_log")
_NORMALIZER = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")


def settings_of(model: BaseAlgorithm) -> dict[str, str]:
    """A newly built model's settings as text, without the hyperparameters that are at their defaults."""
    recipe, normalizer = model._env_recipe or {}, model.get_vec_normalize_env()
    found = {"algorithm": type(model), "policy": model.policy_class, "env": model._env_name(), "n_envs": model.n_envs}
    found |= {name: value for name, value in model._changed_settings().items() if name not in _IGNORED_SETTINGS}
    found |= {f"env_{name}": recipe[name] for name in ("arguments", "wrappers", "vec_wrappers") if recipe.get(name)}
    if own := [type(layer) for layer in env_layers(model.env) if is_user_defined(type(layer))]:
        found["env_classes"] = own
    if normalizer is not None:
        found["normalize"] = {name: getattr(normalizer, name) for name in _NORMALIZER}
    return {name: text_of(value) for name, value in found.items()}


def env_layers(env: Any) -> list[Any]:
    """The vec wrappers, then the first env and its wrappers if they are in this process, outermost first."""
    found = list(layers(env)) if env is not None else [None]
    single = getattr(found[-1], "envs", [None])[0]
    while single is not None:
        found.append(single)
        single = single.env if isinstance(single, gym.Wrapper) else None
    return found
