"""A model's env under SB3's wrappers. Importing this module imports SB3."""

from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
from stable_baselines3.common import vec_env as sb3

from rlnb.errors import UsageError
from rlnb.vec.base import layers
from rlnb.vec.recipe import arguments_of


class Borrowed(sb3.VecEnv):
    """SB3 takes only its own class of vec env."""

    def __init__(self, env: Any) -> None:
        self._env = env
        super().__init__(env.num_envs, env.observation_space, env.action_space)

    def reset(self) -> Any:
        obs, self.reset_infos = self._env.reset(), self._env.reset_infos
        return obs

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: Any = None) -> list[bool]:
        from rlnb.envs.monitor import Monitor

        return self._env.env_is_wrapped(Monitor if wrapper_class.__name__ == "Monitor" else wrapper_class, indices)

    def _forwarded(name: str) -> Any:  # type: ignore[misc]
        return property(lambda self: getattr(self._env, name))

    step_async, step_wait, close, seed = map(_forwarded, ["step_async", "step_wait", "close", "seed"])
    get_attr, set_attr, env_method, has_attr = map(_forwarded, ["get_attr", "set_attr", "env_method", "has_attr"])
    set_options, get_images, render = map(_forwarded, ["set_options", "get_images", "render"])


class _Spaces(gym.Env):
    def __init__(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space


def sb3_env(model: Any) -> tuple[sb3.VecEnv, bool]:
    """False comes with a stand-in, for a loaded model whose env cannot be made again."""
    try:
        chain = layers(model._remade_env(model.n_envs) if model.env is None else model.env)
    except UsageError:
        normalizer = model._normalizer
        space = model.observation_space if normalizer is None else normalizer._raw_space
        env = sb3.DummyVecEnv([partial(_Spaces, space, model.action_space)] * model.n_envs)
        if normalizer is not None and normalizer.observation_space.shape != model.observation_space.shape:
            raise
        return env if normalizer is None else _normalized(env, normalizer), False
    count = next(index for index, each in enumerate(chain) if arguments_of(each) is None)
    if any(type(each).__name__ == "VecNormalize" for each in chain[count:]):
        raise UsageError(f"SB3 cannot reach the VecNormalize inside {type(chain[count]).__name__}. Put it outside.")
    outer: Any = chain[count] if isinstance(chain[count], sb3.VecEnv) else Borrowed(chain[count])
    for each in reversed(chain[:count]):
        name, arguments = type(each).__name__, arguments_of(each) or {}
        outer = _normalized(outer, each) if name == "VecNormalize" else getattr(sb3, name)(outer, **arguments)
    return outer, True


def _normalized(env: sb3.VecEnv, ours: Any) -> sb3.VecNormalize:
    names = "training norm_obs norm_reward clip_obs clip_reward gamma epsilon norm_obs_keys".split()
    theirs = sb3.VecNormalize(env, **{name: getattr(ours, name) for name in names})
    pairs = [(theirs.ret_rms, ours.ret_rms)]
    if ours.norm_obs:
        keys = ours.obs_rms if isinstance(ours.obs_rms, dict) else ()
        pairs += [(theirs.obs_rms[key], ours.obs_rms[key]) for key in keys] or [(theirs.obs_rms, ours.obs_rms)]  # type: ignore[list-item]
    for target, source in pairs:
        target.mean, target.var, target.count = deepcopy((source.mean, source.var, source.count))
    return theirs
