"""Noise added to a deterministic policy's actions so that it explores. It acts on actions scaled to [-1, 1]."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.nets.distributions import current_generator


def _standard_normal(*like: np.ndarray) -> np.ndarray:
    """From the training model's own generator, or outside training from NumPy's global one."""
    return (current_generator() or np.random).standard_normal(np.broadcast(*like).shape)


class ActionNoise(ABC):
    """Noise for the actions of SAC, TD3 and DDPG. A subclass defines `__call__`, and `reset` if it has a state."""

    @abstractmethod
    def __call__(self) -> np.ndarray:
        """The noise for one step."""

    def reset(self) -> None:  # noqa: B027
        """Called when an episode ends."""


class NormalActionNoise(ActionNoise):
    """Independent Gaussian noise at each step."""

    def __init__(self, mean: Any, sigma: Any, dtype: Any = np.float32) -> None:
        self._mu, self._sigma, self._dtype = np.asarray(mean, float), np.asarray(sigma, float), np.dtype(dtype).name
        checks.non_negative("sigma", self._sigma.min())

    def __call__(self) -> np.ndarray:
        return (self._mu + self._sigma * _standard_normal(self._mu, self._sigma)).astype(self._dtype)

    def _spread_over(self, size: int) -> None:
        """Broadcast a single mean and sigma to an action of this size, with independent components."""
        if {np.size(self._mu), np.size(self._sigma)} - {1, size}:
            raise UsageError(f"{self!r} does not fit actions of {size} components. Give one value, or one for each.")
        if np.size(self._mu) == np.size(self._sigma) == 1:
            self._mu = np.full(size, np.ravel(self._mu)[0])

    def _arguments(self) -> dict[str, Any]:
        return {"mean": np.asarray(self._mu), "sigma": np.asarray(self._sigma), "dtype": self._dtype}

    def __repr__(self) -> str:
        return f"NormalActionNoise(mean={self._mu}, sigma={self._sigma})"


class OrnsteinUhlenbeckActionNoise(NormalActionNoise):
    """Temporally correlated noise: a random walk that reverts to `mean` at the rate `theta`."""

    def __init__(
        self,
        mean: Any,
        sigma: Any,
        theta: float = 0.15,
        dt: float = 1e-2,
        initial_noise: np.ndarray | None = None,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(mean, sigma, dtype)
        self._theta, self._dt = checks.non_negative("theta", theta), checks.positive("dt", dt)
        self.initial_noise = initial_noise
        self.reset()

    def __call__(self) -> np.ndarray:
        diffusion = self._sigma * np.sqrt(self._dt) * _standard_normal(self._mu, self._sigma)
        self.noise_prev: Any = self.noise_prev + self._theta * self._dt * (self._mu - self.noise_prev) + diffusion
        return self.noise_prev.astype(self._dtype)

    def reset(self) -> None:
        self.noise_prev = np.zeros_like(self._mu) if self.initial_noise is None else self.initial_noise

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"theta": self._theta, "dt": self._dt, "initial_noise": self.initial_noise}

    def __repr__(self) -> str:
        return f"OrnsteinUhlenbeckActionNoise(mean={self._mu}, sigma={self._sigma})"


class VectorizedActionNoise(ActionNoise):
    """An independent copy of `base_noise` for each env. Models make one automatically for several envs."""

    def __init__(self, base_noise: ActionNoise, n_envs: int) -> None:
        self.base_noise, self.n_envs = base_noise, checks.count("n_envs", n_envs)
        self.noises = [deepcopy(base_noise) for _ in range(self.n_envs)]

    def __call__(self) -> np.ndarray:
        return np.array([np.atleast_1d(noise()) for noise in self.noises])

    def reset(self, indices: Iterable[int] | None = None) -> None:
        for index in range(self.n_envs) if indices is None else indices:
            self.noises[index].reset()

    def _arguments(self) -> dict[str, Any]:
        return {"base_noise": self.base_noise, "n_envs": self.n_envs}

    def __repr__(self) -> str:
        return f"{self.base_noise!r} x {self.n_envs}"
