"""Recording episodes for a vec env whose envs cannot each be given a `Monitor`."""

import os
import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np

from rlnb.envs.episode_file import EpisodeFile
from rlnb.envs.monitor import Monitor, take_keywords
from rlnb.errors import notice
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, VecEnvStepReturn, is_vecenv_wrapped, layers
from rlnb.vec.wrappers.base import VecEnvWrapper


class VecMonitor(VecEnvWrapper):
    """`Monitor` for a whole vec env, with one file for all its envs. Put it inside `VecNormalize`."""

    def __init__(
        self, venv: VecEnv, filename: str | os.PathLike[str] | None = None, info_keywords: tuple[str, ...] = ()
    ) -> None:
        super().__init__(venv)
        if is_monitored(venv):
            notice("These envs have a Monitor already, and VecMonitor's episode records will replace that one's.")
        self.info_keywords, self.t_start = tuple(info_keywords), time.time()
        self.episode_returns, self.episode_lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self.episode_count = 0
        spec = getattr(venv, "spec", None)
        self._file = None if filename is None else EpisodeFile(filename, self.t_start, spec, self.info_keywords)

    def reset(self) -> Obs:
        self.episode_returns[:] = self.episode_lengths[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self.episode_returns += rewards
        self.episode_lengths += 1
        infos = list(infos)
        for index in dones.nonzero()[0]:
            if "reset_step" in infos[index] and "terminal_observation" not in infos[index]:
                self.episode_lengths[index] = 0
                continue
            episode = {"r": float(self.episode_returns[index]), "l": int(self.episode_lengths[index])}
            episode |= {"t": round(time.time() - self.t_start, 6), **take_keywords(self.info_keywords, infos[index])}
            infos[index] = {**infos[index], "episode": episode}
            self.episode_returns[index] = self.episode_lengths[index] = 0
            self.episode_count += 1
            if self._file is not None:
                self._file.add(episode)
        if self._file is not None:
            self._file.flush()
        return obs, rewards, dones, infos

    def close(self) -> None:
        super().close()
        if self._file is not None:
            self._file.flush()


def sync_monitor_files(env: Any, saved_at: float | None) -> None:
    """`EpisodeFile.sync` for every monitor of a vec env."""
    for layer in layers(env):
        if isinstance(layer, VecMonitor) and layer._file is not None:
            layer._file.sync(saved_at)
    with suppress(AttributeError, NotImplementedError):  # Another library's Monitor or vec env may lack these.
        if all(env.env_is_wrapped(Monitor)):
            env.env_method("_sync_file", saved_at)


def is_monitored(env: Any) -> bool:
    """Whether every finished episode comes with `info["episode"]`."""
    classes = [Monitor]
    if not isinstance(layers(env)[-1], VecEnv):  # Another library's vec env does not take SB3's Monitor for rlnb's.
        classes.append(getattr(sys.modules.get("stable_baselines3.common.monitor"), "Monitor", Monitor))
    try:
        return is_vecenv_wrapped(env, VecMonitor) or any(all(env.env_is_wrapped(each)) for each in classes)
    except (AttributeError, NotImplementedError):
        return False
