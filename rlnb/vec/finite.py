"""Finding a NaN or an infinity in what an env gives, before anything keeps it."""

import math
import sys
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import Obs, leaves, pick

_FLOAT32, _HIGHEST_BYTES = np.dtype(np.float32), slice(3 if sys.byteorder == "little" else 0, None, 4)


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
    # A sum is the quickest test by far, and on a few values Python's own. It can overflow, so its "no" is checked.
    total = sum(values.ravel().tolist()) if values.size <= 16 else np.vdot(values, values)
    return math.isfinite(total) or bool(np.isfinite(values).all())


class FiniteCheck:
    def __init__(self, space: spaces.Space) -> None:
        self._paths = [path for path, leaf in leaves(space) if getattr(leaf.dtype, "kind", None) == "f"]
        self._is_small_vector = isinstance(space, spaces.Box) and math.prod(space.shape) <= 128

    def observations(self, batch: Obs, step: int | None = None) -> None:
        for path in self._paths:
            values = np.asarray(pick(batch, path) if path else batch)
            if not all_finite(values):
                raise _error("observation", path, values, step)

    def step(self, batch: Obs, rewards: np.ndarray, ended: list[int], infos: Any, step: int | None = None) -> None:
        if (
            self._is_small_vector
            and not ended
            and getattr(rewards, "dtype", 0) is getattr(batch, "dtype", 1) is _FLOAT32
        ):
            # A float32 whose highest byte is neither of these is finite. For a few values this beats any NumPy call.
            highest = (batch.tobytes() + rewards.tobytes())[_HIGHEST_BYTES]
            if 0x7F not in highest and 0xFF not in highest:
                return
        if not all_finite(rewards := np.asarray(rewards)):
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
