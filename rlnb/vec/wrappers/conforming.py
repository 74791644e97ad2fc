"""Converting what a user's or another library's vec env returns to the types that training and evaluation assume."""

from typing import Any

import numpy as np

from rlnb.envs.step_results import take_last_observation
from rlnb.errors import UsageError
from rlnb.spaces import Obs, as_numbers, map_arrays
from rlnb.vec.base import VecEnv, VecEnvStepReturn, layers
from rlnb.vec.wrappers.base import VecEnvWrapper


class Conforming(VecEnvWrapper):
    """Gives new arrays of observations, float32 rewards, bool dones and a list of infos. Users never see it."""

    def reset(self) -> Obs:
        self._latest_step = None
        return map_arrays(np.array, self.venv.reset())

    def step(self, actions: np.ndarray) -> VecEnvStepReturn:
        return self._converted(self.venv.step(actions))

    def step_wait(self) -> VecEnvStepReturn:
        return self._converted(self.venv.step_wait())

    def _converted(self, result: Any) -> VecEnvStepReturn:
        source = f"step() of {type(self.venv).__name__}"
        try:
            obs, rewards, dones, infos = result
            rewards = as_numbers(rewards).astype(np.float32).reshape(self.num_envs)
            dones = as_numbers(dones).astype(bool).reshape(self.num_envs)
            infos = [(infos[index] if len(infos) else None) or {} for index in range(self.num_envs)]
        except (LookupError, TypeError, ValueError):
            raise UsageError(
                f"{source} returned {result!r:.300}. A vec env returns observations, rewards, dones and infos, with "
                f"one of each for each of its {self.num_envs} envs."
            ) from None
        for index in dones.nonzero()[0].tolist():
            if "terminal_observation" in (info := infos[index]):
                last, terminated = info["terminal_observation"], not info.get("TimeLimit.truncated")
                last = take_last_observation(self.observation_space, last, terminated, source)
                infos[index] = {**info, "terminal_observation": last}
        self._latest_step = dones, infos
        return map_arrays(np.array, obs), rewards, dones, infos


def conforming(env: VecEnv) -> VecEnv:
    """`env` itself if all its layers are rlnb's own."""
    return env if all(type(layer).__module__.startswith("rlnb.") for layer in layers(env)) else Conforming(env)
