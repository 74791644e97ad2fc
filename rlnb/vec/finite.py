"""Finding a NaN or an infinity in what an env gives, before anything keeps it."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import Obs, leaves, pick


class NotFiniteError(UsageError):
    """An env gave a number that would spoil every statistic and weight that it reached."""

    step: int | None = None

    def __str__(self) -> str:
        when = "" if self.step is None else f" at step {self.step:,}"
        return (
            f"{self.args[0]}{when}. Nothing from that step was kept. Look in the env for a division by zero, an "
            "overflow or an unstable simulation; if such values are to be expected, replace them with np.nan_to_num."
        )


def all_finite(values: Any) -> bool:
    # A sum of squares is the quickest test by far. It can overflow on finite values, so its "no" is checked.
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())


class FiniteCheck:
    def __init__(self, space: spaces.Space) -> None:
        self._paths = [path for path, leaf in leaves(space) if getattr(leaf.dtype, "kind", None) == "f"]

    def observations(self, batch: Obs, step: int | None = None) -> None:
        for path in self._paths:
            values = pick(batch, path) if path else batch
            if not all_finite(values):
                raise _error("observation", path, values, step)

    def step(self, batch: Obs, rewards: np.ndarray, ended: list[int], infos: Any, step: int | None = None) -> None:
        if not all_finite(rewards):
            raise _error("reward", (), rewards, step)
        for env in ended:
            for path in self._paths if "terminal_observation" in infos[env] else ():
                values = np.asarray(pick(infos[env]["terminal_observation"], path))
                if not all_finite(values):
                    raise _error("episode's last observation", path, values[None], step, first_env=env)
        self.observations(batch, step)


def _error(kind: str, path: tuple[Any, ...], batch: np.ndarray, step: int | None, first_env: int = 0) -> NotFiniteError:
    env, *component = place = np.argwhere(~np.isfinite(batch))[0].tolist()
    where = "".join(f"[{key!r}]" for key in path) + (str(component) if component else "")
    error = NotFiniteError(f"Env {first_env + env} gave {batch[tuple(place)]} as its {kind}{where}")
    error.step = step
    return error
