"""Making one env from its id, and finding wrappers around one."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlnb.envs.lunar_lander import without_unseen_exhaust
from rlnb.envs.old_gym import adapt
from rlnb.errors import UsageError, nearest

WrapperT = TypeVar("WrapperT")
# True in a worker that replaces a failed one. Its monitors append to their files instead of overwriting them.
is_restarted_worker = False


def make_env(env_id: str, **kwargs: Any) -> gym.Env:
    """`gymnasium.make`, with render_mode="rgb_array" where the env supports it, and suggestions for an unknown id."""
    if "render_mode" not in kwargs and _supports_rgb_array(env_id):
        try:
            return without_unseen_exhaust(_make(env_id, render_mode="rgb_array", **kwargs))
        except TypeError as error:
            if "render_mode" not in str(error):
                raise
    return _make(env_id, **kwargs)


def _make(env_id: str, **kwargs: Any) -> gym.Env:
    try:
        return gym.make(env_id, **kwargs)
    except TypeError as error:
        # Gymnasium refuses an old class or old spaces outright, so the adapter must be applied before its check.
        spec = gym.registry.get(env_id)
        if spec is None or not any(words in str(error) for words in ("gymnasium.Env", "gymnasium.spaces")):
            raise
        return gym.make(replace(spec, entry_point=partial(_make_adapted, _creator(spec))), **kwargs)
    except gym.error.Error as error:
        unknown = isinstance(error, gym.error.UnregisteredEnv | gym.error.DeprecatedEnv) or "Malformed" in str(error)
        if not unknown:
            raise
        match = _nearest_id(env_id)
        hint = f"Did you mean {match!r}? " if match else ""
        raise UsageError(
            f"No env is registered as {env_id!r}. {hint}An env from another package is registered by importing that "
            "package; gymnasium.pprint_registry() lists the known ids."
        ) from None


def _make_adapted(creator: Any, **kwargs: Any) -> gym.Env:
    return adapt(creator(**kwargs))


def _creator(spec: EnvSpec) -> Any:
    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def _nearest_id(env_id: str) -> str | None:
    """The newest version of the env with the nearest name, unless the version asked for exists."""
    name, _, version = env_id.partition("-v")
    by_age = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    newest = {spec.id.partition("-v")[0]: spec.id for spec in by_age}
    match = nearest(name, newest, cutoff=0.6)
    if match is None:
        return None
    return f"{match}-v{version}" if f"{match}-v{version}" in gym.registry else newest[match]


def _supports_rgb_array(env_id: str) -> bool:
    """False if the env's class does not list "rgb_array", or if its registration already sets a render mode."""
    spec = gym.registry.get(env_id)
    if spec is None or spec.entry_point is None:
        return True
    if "render_mode" in spec.kwargs:
        return False
    metadata = getattr(_creator(spec), "metadata", None)
    return not isinstance(metadata, dict) or "rgb_array" in metadata.get("render_modes", ())


def unwrap_wrapper(env: gym.Env, wrapper_class: type[WrapperT]) -> WrapperT | None:
    """The outermost wrapper of this class around `env`, if there is one."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, wrapper_class):
            return env
        env = env.env
    return None


def is_wrapped(env: gym.Env, wrapper_class: type) -> bool:
    """Whether a wrapper of this class is around `env`. SB3's class of the same name counts as one of rlnb's."""
    return isinstance(env, gym.Wrapper) and (counts_as(env, wrapper_class) or is_wrapped(env.env, wrapper_class))


def counts_as(value: Any, cls: type) -> bool:
    """`isinstance`, which also accepts SB3's namesake of one of rlnb's classes, without importing SB3."""
    if isinstance(value, cls):
        return True
    return getattr(cls, "__module__", "").startswith("rlnb.") and any(
        base.__name__ == cls.__name__ and base.__module__.startswith("stable_baselines3.")
        for base in type(value).__mro__
    )
