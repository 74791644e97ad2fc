"""Detecting NaN and infinity in a vec env's actions, observations and rewards."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, VecEnvStepReturn
from rlnb.vec.wrappers.base import VecEnvWrapper


class VecCheckNan(VecEnvWrapper):
    """Reports a NaN in actions, observations or rewards. Training does not need it: the loop has its own check.

    Args:
        venv: The vec env to watch.
        raise_exception: Raise a ValueError instead of warning.
        warn_once: Warn only the first time.
        check_inf: Report infinities too.
    """

    def __init__(
        self, venv: VecEnv, raise_exception: bool = False, warn_once: bool = True, check_inf: bool = True
    ) -> None:
        super().__init__(venv)
        self.raise_exception = checks.flag("raise_exception", raise_exception)
        self.warn_once, self.check_inf = checks.flag("warn_once", warn_once), checks.flag("check_inf", check_inf)
        self._warned = False

    def reset(self) -> Obs:
        obs = self.venv.reset()
        self._check("They came from the env's reset().", observations=obs)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._check("They came from the policy, or from whatever else chose the actions.", actions=actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        last = {index: infos[index].get("terminal_observation") for index in np.flatnonzero(dones).tolist()}
        self._check("They came from the env's step().", observations=obs, rewards=rewards, terminal_observations=last)
        return obs, rewards, dones, infos

    def _check(self, origin: str, **batches: Any) -> None:
        if self._warned and self.warn_once and not self.raise_exception:
            return
        if found := [fault for name, batch in batches.items() for fault in self._faults(name, batch)]:
            message = f"Some numbers are not finite: {', '.join(found)}. In an array the first index is the env's. "
            if self.raise_exception:
                raise UsageError(message + origin)
            self._warned = True
            notice(message + origin)

    def _faults(self, name: str, value: Any) -> Iterator[str]:
        """Describes the first non-finite number in each array."""
        if isinstance(value, dict | tuple | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._faults(f"{name}[{key!r}]", part)
        elif (array := np.asarray(value)).dtype.kind == "f":
            bad = ~np.isfinite(array) if self.check_inf else np.isnan(array)
            if bad.any():
                place = np.argwhere(bad)[0].tolist()
                yield f"{name}{place or ''} is {array[tuple(place)]}"
