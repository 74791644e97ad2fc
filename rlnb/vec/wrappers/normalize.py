"""Normalising observations and rewards by their running statistics."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.checkpoints.archive import File, open_zip, read_state, reading, write_archive
from rlnb.checkpoints.consistency import check_normalizer
from rlnb.compat.sb3_files.normalizer_pickle import sb3_normalizer_state
from rlnb.envs.make import counts_as
from rlnb.errors import UsageError, notice, suggest
from rlnb.spaces import Obs, is_image_space, layout, map_arrays
from rlnb.vec.base import VecEnv, VecEnvStepReturn, layers
from rlnb.vec.finite import FiniteCheck
from rlnb.vec.gym_vector import adapted
from rlnb.vec.running_mean_std import RunningMeanStd
from rlnb.vec.wrappers.base import VecEnvWrapper

_SETTINGS = ("training", "norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon", "norm_obs_keys")


class StatisticsMismatchError(UsageError):
    def __init__(self, ours: spaces.Space, theirs: spaces.Space) -> None:
        super().__init__(
            f"The statistics are for observations {ours}, but the env gives {theirs}. Use the env that they came from."
        )
        self.spaces = ours, theirs


class _Recent(threading.local):
    """What normalisers have last given to this thread. `predict` tells by it whether it is being fed raw values."""

    def __init__(self) -> None:
        self.observations: deque[Obs] = deque(maxlen=4)


recent = _Recent()


class VecNormalize(VecEnvWrapper):
    """Centres and scales observations, and scales rewards by the spread of the discounted return.

    The statistics are in `obs_rms` (a dict of them for Dict observations) and `ret_rms`.

    Args:
        venv: The vec env to wrap.
        training: Whether the statistics follow what the env gives. Set it to False to freeze them.
        norm_obs: Whether to normalise observations.
        norm_reward: Whether to scale rewards.
        clip_obs: The largest size of a normalised observation.
        clip_reward: The largest size of a scaled reward.
        gamma: The discount of the return whose spread scales the rewards.
        epsilon: Added to each variance before its root is taken.
        norm_obs_keys: For Dict observations, the keys to normalise. All of them by default.
    """

    _resets = 0

    def __init__(
        self,
        venv: VecEnv,
        training: bool = True,
        norm_obs: bool = True,
        norm_reward: bool = True,
        clip_obs: float = 10.0,
        clip_reward: float = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
        norm_obs_keys: list[str] | None = None,
    ) -> None:
        super().__init__(venv)
        self.training = checks.flag("training", training)
        self.norm_obs = checks.flag("norm_obs", norm_obs)
        self.norm_reward = checks.flag("norm_reward", norm_reward)
        self.clip_obs = checks.limit("clip_obs", clip_obs)
        self.clip_reward = checks.limit("clip_reward", clip_reward)
        self.gamma = checks.fraction("gamma", gamma)
        self.epsilon = checks.non_negative("epsilon", epsilon)
        self.norm_obs_keys = norm_obs_keys
        self.obs_rms: Any = None
        self.ret_rms = RunningMeanStd()
        self._raw_space = venv.observation_space
        if self.norm_obs:
            self._start_obs_statistics()
        elif norm_obs_keys is not None:
            raise UsageError("norm_obs_keys has no effect with norm_obs=False. Leave one of them out.")
        self._forget_episodes()

    def _start_obs_statistics(self) -> None:
        space = self._raw_space
        if isinstance(space, spaces.Dict):
            self.norm_obs_keys = _box_keys(space, self.norm_obs_keys)
            self.obs_rms = {key: RunningMeanStd(shape=space[key].shape or ()) for key in self.norm_obs_keys}
        elif not isinstance(space, spaces.Box):
            raise UsageError(
                f"VecNormalize only supports Box observations and Dicts of them, not {space}. "
                "Pass norm_obs=False to scale the rewards alone."
            )
        elif self.norm_obs_keys is not None:
            raise UsageError(f"norm_obs_keys is applicable only to Dict observations, not {space}. Leave it out.")
        else:
            self.obs_rms = RunningMeanStd(shape=space.shape)
        self._declare_observations()

    def _declare_observations(self) -> None:
        space, keys = self._raw_space, self._obs_statistics() if self.norm_obs else {}
        if None in keys:
            self.observation_space = self._scaled(space)
        elif keys and isinstance(space, spaces.Dict):
            self.observation_space = spaces.Dict(
                [(k, self._scaled(s) if k in keys else s) for k, s in space.spaces.items()]
            )

    def _scaled(self, space: Any) -> spaces.Box:
        """Whole-number spaces must be declared anew, or buffers would round and policies divide by 255."""
        if is_image_space(space) or not np.issubdtype(space.dtype, np.floating):
            return spaces.Box(-self.clip_obs, self.clip_obs, space.shape, np.float32)
        return space

    def _forget_episodes(self) -> None:
        self.returns = np.zeros(self.num_envs)
        self.old_obs: Obs = None
        self.old_reward = np.zeros(0, np.float32)
        # By env, the raw last observation of its latest episode. Clipping makes it impossible to work back to.
        self._raw_terminal: dict[int, Obs] = {}
        self._finite, self._steps = FiniteCheck(self._raw_space), 0

    def reset(self) -> Obs:
        obs = self.venv.reset()
        self._finite.observations(obs, self._steps)
        self.returns, self._resets = np.zeros(self.num_envs), self._resets + 1
        return self._observe(obs)

    def step_wait(self) -> VecEnvStepReturn:
        raw_obs, rewards, dones, infos = self.venv.step_wait()
        ended = dones.nonzero()[0].tolist()
        self._steps += self.num_envs
        self._finite.step(raw_obs, rewards, ended, infos, self._steps)
        self.old_reward = rewards
        if self.training:
            self.returns = self.returns * self.gamma + rewards
            self.ret_rms.update(self.returns)
        obs, rewards = self._observe(raw_obs), self.normalize_reward(rewards)
        for index in ended:
            self.returns[index] = 0.0
            if "terminal_observation" in infos[index]:
                self._raw_terminal[index] = last = infos[index]["terminal_observation"]
                infos[index]["terminal_observation"] = self._transform(self._standardize, last)
        return obs, rewards, dones, infos

    def _observe(self, obs: Obs) -> Obs:
        self.old_obs = obs
        if self.training and self.norm_obs:
            for key, statistics in self._obs_statistics().items():
                statistics.update(obs if key is None else obs[key])
        return self.normalize_obs(obs)

    def _obs_statistics(self) -> dict[Any, RunningMeanStd]:
        """The statistics by Dict key, or under None for a Box."""
        if self.obs_rms is None:
            if self.norm_obs:
                raise UsageError(
                    "This VecNormalize was made with norm_obs=False, so it has no statistics. Make another."
                )
            return {}
        return self.obs_rms if isinstance(self.obs_rms, dict) else {None: self.obs_rms}

    def _transform(self, function: Callable[[Any, RunningMeanStd], np.ndarray], obs: Obs) -> Obs:
        if not self.norm_obs:
            return map_arrays(np.array, obs)
        if self.obs_rms is not None and not isinstance(self.obs_rms, dict):
            return function(obs, self.obs_rms)
        statistics = self._obs_statistics()
        return {k: function(v, statistics[k]) if k in statistics else map_arrays(np.array, v) for k, v in obs.items()}

    def _standardize(self, obs: Any, statistics: RunningMeanStd) -> np.ndarray:
        return _clipped((obs - statistics.mean) / np.sqrt(statistics.var + self.epsilon), self.clip_obs)

    def normalize_obs(self, obs: Obs) -> Obs:
        """Normalise one observation or a batch. The statistics do not change."""
        recent.observations.append(normalized := self._transform(self._standardize, obs))
        return normalized

    def unnormalize_obs(self, obs: Obs) -> Obs:
        """The inverse of `normalize_obs`, for values that it did not clip."""
        return self._transform(lambda value, rms: value * np.sqrt(rms.var + self.epsilon) + rms.mean, obs)

    def normalize_reward(self, reward: np.ndarray) -> np.ndarray:
        """Scale rewards. The statistics do not change."""
        if not self.norm_reward:
            return np.array(reward, np.float32)
        return _clipped(reward / np.sqrt(self.ret_rms.var + self.epsilon), self.clip_reward)

    def unnormalize_reward(self, reward: np.ndarray) -> np.ndarray:
        """The inverse of `normalize_reward`, for values that it did not clip."""
        return reward * np.sqrt(self.ret_rms.var + self.epsilon) if self.norm_reward else reward

    def get_original_obs(self) -> Obs:
        """The latest observations, as the env gave them."""
        if self.old_obs is None:
            raise UsageError("There is no observation yet. Call reset() first.")
        return map_arrays(np.array, self.old_obs)

    def _raw_last(self, env: int, normalized: Obs) -> Obs:
        """The last observation of this env's latest episode, as the env gave it."""
        return self._raw_terminal.get(env)

    def get_original_reward(self) -> np.ndarray:
        """The latest rewards, as the env gave them."""
        return self.old_reward.copy()

    def save(self, save_path: File) -> None:
        """Write the statistics and settings. A model's own checkpoint holds them too."""
        write_archive(save_path, "normalizer", self._state())

    @classmethod
    def load(cls, load_path: File, venv: VecEnv) -> Self:
        """Wrap `venv` with the statistics and settings that rlnb or SB3 saved. No code from the file is run."""
        return cls._read(load_path)._copy_around(venv)

    @classmethod
    def _read(cls, path: File) -> Self:
        with reading(path, "normalizer") as file:
            data = file.read()
            if data.startswith(b"\x80"):  # A pickle's first byte.
                check_normalizer(state := sb3_normalizer_state(data))
                return cls._from_state(state)
            return cls._from_state(read_state(open_zip(file), "normalizer"))

    def _copy_around(self, venv: VecEnv) -> Self:
        normalizer = self._from_state(self._state())
        normalizer.set_venv(venv)
        return normalizer

    def set_venv(self, venv: VecEnv) -> None:
        """Put statistics that were unpickled, and so have no env, around one."""
        if vars(self).get("venv") is not None:
            raise UsageError("This VecNormalize already wraps an env. Use sync_envs_normalization to share statistics.")
        if unwrap_vec_normalize(venv := adapted(venv)) is not None:
            raise UsageError("This env is already in a VecNormalize and would be normalised twice. Pass its .venv.")
        self._require_fit(venv.observation_space)
        VecEnvWrapper.__init__(self, venv)
        self._raw_space = venv.observation_space
        self._declare_observations()
        self._forget_episodes()

    def _fits(self, space: spaces.Space) -> bool:
        # SB3 stores an image's space as it is once normalised, so only shapes can be compared.
        return layout(space) == layout(self._raw_space)

    def _require_fit(self, space: spaces.Space) -> None:
        if not self._fits(space):
            raise StatisticsMismatchError(self._raw_space, space)

    def _is_fresh(self) -> bool:
        """Whether it has no statistics to speak of: it has at most been reset, and never stepped."""
        seen_in_resets = self._resets * vars(self).get("num_envs", 0)
        return self.ret_rms.count < 1 and all(
            each.count < seen_in_resets + 1 for each in self._obs_statistics().values()
        )

    def _take_over(self, source: "VecNormalize") -> None:
        """Give a policy what `source` gave it: the statistics, and the settings that shape observations."""
        source._require_fit(self._raw_space)
        theirs = {name: getattr(source, name) for name in ("norm_obs", "norm_obs_keys", "clip_obs", "epsilon")}
        if changed := [f"{name}={value!r}" for name, value in theirs.items() if getattr(self, name) != value]:
            notice(f"This VecNormalize now has {', '.join(changed)}, which the model was trained with.")
        self._assign(theirs | {"obs_rms": None, "observation_space": self._raw_space})
        self._copy_statistics(source)
        self._declare_observations()

    def _assign(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    def _copy_statistics(self, source: "VecNormalize") -> None:
        source._require_fit(self._raw_space)
        self.ret_rms = source.ret_rms.copy()
        if source.obs_rms is not None:
            self.obs_rms = map_arrays(RunningMeanStd.copy, source.obs_rms)

    def _state(self) -> dict[str, Any]:
        return {
            "settings": {name: getattr(self, name) for name in _SETTINGS},
            "raw_space": self._raw_space,
            "observation_space": self.observation_space,
            "obs_rms": {key: statistics._state() for key, statistics in self._obs_statistics().items()},
            "ret_rms": self.ret_rms._state(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        """A normaliser around no env: it transforms values, and `set_venv` makes it whole."""
        normalizer = cls.__new__(cls)
        vars(normalizer).update({name: state["settings"][name] for name in _SETTINGS})
        normalizer._raw_space, normalizer.observation_space = state["raw_space"], state["observation_space"]
        by_key = {key: RunningMeanStd._from_state(part) for key, part in state["obs_rms"].items()}
        normalizer.obs_rms = by_key.get(None, by_key or None)
        normalizer.ret_rms = RunningMeanStd._from_state(state["ret_rms"])
        return normalizer

    def __reduce__(self) -> tuple[Any, ...]:
        # As in SB3, a pickle holds the statistics and not the env.
        return self._from_state, (self._state(),)


class _Sb3View(VecNormalize):
    """SB3's `VecNormalize` behind rlnb's interface. SB3's object still steps the env, and holds all the state."""

    _views: ClassVar[weakref.WeakValueDictionary[int, "_Sb3View"]] = weakref.WeakValueDictionary()
    _from_state = VecNormalize._from_state  # type: ignore[assignment]

    def __init__(self, theirs: Any) -> None:
        vars(self).update(_theirs=theirs, _raw_space=theirs.venv.observation_space, _resets=1)

    @classmethod
    def of(cls, layer: Any) -> "_Sb3View | None":
        """The layer's one view, unless it is something else or a subclass that normalises in its own way."""
        owners = (getattr(type(layer), name, None) for name in ("normalize_obs", "_normalize_obs"))
        if counts_as(layer, VecNormalize) and all(each.__module__.startswith("stable_baselines3.") for each in owners):
            return cls._views.get(id(layer)) or cls._views.setdefault(id(layer), cls(layer))
        return None

    def __getattr__(self, name: str) -> Any:
        value = vars(self._theirs).get(name) if name in ("obs_rms", "old_obs") else getattr(self._theirs, name)
        return _recast(value, RunningMeanStd) if name in ("obs_rms", "ret_rms") else value

    def __setattr__(self, name: str, value: Any) -> None:
        is_statistics = name in ("obs_rms", "ret_rms")
        setattr(self._theirs, name, _recast(value, type(self._theirs.ret_rms)) if is_statistics else value)

    def reset(self) -> Obs:
        return self._theirs.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self._theirs.step_wait()

    def _raw_last(self, env: int, normalized: Obs) -> Obs:
        return self.unnormalize_obs(normalized)  # SB3 keeps no copy, so what it clipped is lost.

    def save(self, save_path: File) -> None:
        """Write SB3's file where it can, since both libraries read that."""
        save = self._theirs.save if isinstance(save_path, str | os.PathLike) else super().save
        save(save_path)


def _recast(statistics: Any, cls: type) -> Any:
    """Either library's `RunningMeanStd`, or a dict of them, as a `cls` with the very same attributes."""
    if statistics is None or isinstance(statistics, dict):
        return statistics and {key: _recast(part, cls) for key, part in statistics.items()}
    twin: Any = object.__new__(cls)
    twin.__dict__ = vars(statistics)
    return twin


def _clipped(values: Any, limit: float) -> np.ndarray:
    values = np.asarray(values, np.float32)
    # Values are seldom out of range, and on a few of them Python finds that out sooner than NumPy clips.
    if values.ndim and values.size <= 32 and max(map(abs, values.ravel().tolist()), default=0) <= limit:
        return values
    return np.minimum(np.maximum(values, -limit), limit, dtype=np.float32)


def _box_keys(space: spaces.Dict, keys: list[str] | None) -> list[str]:
    if isinstance(keys, str):
        raise UsageError(f"norm_obs_keys must be a list. Write norm_obs_keys=[{keys!r}].")
    chosen = list(space.spaces if keys is None else keys)
    for key in chosen:
        if key not in space.spaces:
            raise UsageError(f"norm_obs_keys names {key!r}, which the env does not have. {suggest(key, space.spaces)}")
        if not isinstance(space[key], spaces.Box):
            boxes = [name for name, part in space.spaces.items() if isinstance(part, spaces.Box)]
            raise UsageError(
                f"VecNormalize only supports Box values, and {key!r} is {space[key]}. "
                f"Please explicitly pass the observation keys to normalise: norm_obs_keys={boxes}."
            )
    return chosen


def as_normalizer(layer: Any) -> VecNormalize | None:
    return layer if isinstance(layer, VecNormalize) else _Sb3View.of(layer)


def normalizers(env: VecEnv) -> list[VecNormalize]:
    """Each `VecNormalize` around `env`, rlnb's or SB3's, outermost first."""
    return [each for each in map(as_normalizer, layers(env)) if each is not None]


def unwrap_vec_normalize(env: VecEnv) -> VecNormalize | None:
    """The `VecNormalize` around `env`, if there is one."""
    return next(iter(normalizers(env)), None)


def sync_envs_normalization(env: VecEnv, eval_env: VecEnv) -> None:
    """Copy the statistics of `env` into `eval_env`."""
    sources, targets = normalizers(env), normalizers(eval_env)
    if len(sources) != len(targets):
        raise UsageError(
            f"The training env has {len(sources)} VecNormalize and the evaluation env has {len(targets)}. "
            "Wrap both in the same way."
        )
    for source, target in zip(sources, targets, strict=True):
        target._copy_statistics(source)
