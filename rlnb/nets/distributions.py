"""Action distributions. Log-probabilities and entropies have shape (batch,): components are independent and summed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlnb.errors import UsageError

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
# The logit of an illegal choice. It is finite, so that its probability times its logarithm is 0 and not NaN.
MASKED_LOGIT = -1e8
# (batch, choices), true where a choice is legal. See rlnb/masks.py.
Masks = Tensor | np.ndarray | None
_generator: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


class sampling_with:
    """Take this thread's samples from a model's own generator. Outside it they come from torch's global one."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def __enter__(self) -> None:
        self._token = _generator.set(self._generator)

    def __exit__(self, *_: object) -> None:
        _generator.reset(self._token)


def current_generator() -> np.random.Generator | None:
    return _generator.get()


def uniform_noise(shape: tuple[int, ...], like: Tensor) -> Tensor:
    generator = _generator.get()
    return _like(torch.rand(shape) if generator is None else generator.random(shape, np.float32), like)


def normal_noise(shape: tuple[int, ...], like: Tensor) -> Tensor:
    generator = _generator.get()
    return _like(torch.randn(shape) if generator is None else generator.standard_normal(shape, np.float32), like)


def _like(noise: Tensor | np.ndarray, like: Tensor) -> Tensor:
    tensor = torch.from_numpy(noise) if isinstance(noise, np.ndarray) else noise
    return tensor if tensor.dtype is like.dtype and tensor.is_cpu and like.is_cpu else tensor.to(like)


def _rows(actions: Tensor, parameters: Tensor) -> Tensor:
    """Actions of any shape as (rows, components), to broadcast against (batch, components) parameters."""
    return actions.reshape(-1, parameters.shape[1])


def _mask_rows(masks: Tensor | np.ndarray, choices: int, like: Tensor) -> Tensor:
    return torch.as_tensor(masks, device=like.device).bool().reshape(-1, choices)


class Distribution(ABC):
    """`log_prob` broadcasts, so one observation's distribution takes many actions, and a batch takes one action."""

    # Once `distribution` has been read or set it is the source of the parameters, so that edits to it take effect.
    _torch: Any = None

    @abstractmethod
    def sample(self) -> Tensor: ...

    @abstractmethod
    def mode(self) -> Tensor: ...

    @abstractmethod
    def log_prob(self, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self) -> Tensor | None:
        """None where there is no closed form."""

    @abstractmethod
    def _as_torch(self) -> Any: ...

    @property
    def distribution(self) -> Any:
        """The equivalent `torch.distributions` object, for its `probs`, `mean` or `stddev`. It can be replaced."""
        if self._torch is None:
            self._torch = self._as_torch()
        return self._torch

    @distribution.setter
    def distribution(self, distribution: Any) -> None:
        self._torch = distribution

    def get_actions(self, deterministic: bool = False) -> Tensor:
        return self.mode() if deterministic else self.sample()

    def apply_masking(self, masks: Masks) -> None:
        """Give illegal choices the probability 0, in place of any earlier mask. None makes them all legal."""
        if masks is not None:
            raise UsageError(f"A {type(self).__name__} has no choices to mask. Leave action_masks out.")


class Categorical(Distribution):
    """One choice among n."""

    def __init__(self, logits: Tensor) -> None:
        self._logits, self._log_probs, self._torch = logits, logits.log_softmax(dim=1), None
        self._masks: Tensor | None = None

    def apply_masking(self, masks: Masks) -> None:
        if masks is None and self._masks is None:
            return
        if self._masks is None and self._torch is not None:
            self._logits = self._torch.logits
        logits = self._logits
        self._masks = None if masks is None else _mask_rows(masks, logits.shape[1], logits)
        logits = logits if self._masks is None else torch.where(self._masks, logits, MASKED_LOGIT)
        self._log_probs, self._torch = logits.log_softmax(dim=1), None

    @property
    def log_probs(self) -> Tensor:
        return self._log_probs if self._torch is None else self._torch.logits.log_softmax(dim=1)

    def sample(self) -> Tensor:
        return self.quantile(uniform_noise((self._log_probs.shape[0], 1), self._log_probs))

    def quantile(self, levels: Tensor) -> Tensor:
        """The inverse of the cumulative distribution function, for levels in [0, 1)."""
        if self._torch is None and self._masks is None:
            return (self._log_probs[:, :-1].exp().cumsum(dim=1) <= levels).sum(dim=1)
        # Edited probabilities need not sum to 1, and what rounding leaves over must not go to an illegal last choice.
        probs = self._log_probs.exp() * cast(Tensor, self._masks) if self._torch is None else self._torch.probs
        totals = probs.cumsum(dim=1)
        return (totals[:, :-1] <= levels * totals[:, -1:]).sum(dim=1)

    def mode(self) -> Tensor:
        return (self._log_probs if self._torch is None else self._torch.probs).argmax(dim=1)

    def log_prob(self, actions: Tensor) -> Tensor:
        log_probs, choices = self.log_probs, actions.long()
        if choices.shape in (log_probs.shape[:1], (log_probs.shape[0], 1)):
            return log_probs.gather(1, choices.reshape(-1, 1)).squeeze(1)
        log_probs, choices = torch.broadcast_tensors(log_probs, choices[..., None])
        return log_probs.gather(-1, choices[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        # The clamp keeps a masked choice, with a logit of minus infinity, from giving 0 * inf.
        return -(self.log_probs.exp() * self.log_probs.clamp(min=-1e30)).sum(dim=1)

    def _as_torch(self) -> torch.distributions.Categorical:
        return torch.distributions.Categorical(logits=self.log_probs)


class MultiCategorical(Distribution):
    """Several independent choices, whose logits are concatenated."""

    def __init__(self, logits: Tensor, sizes: list[int]) -> None:
        self._parts, self._sizes = [Categorical(part) for part in logits.split(sizes, dim=1)], sizes

    def apply_masking(self, masks: Masks) -> None:
        parts, self._torch = self.parts, None
        rows = None if masks is None else _mask_rows(masks, sum(self._sizes), parts[0].log_probs).split(self._sizes, 1)
        for index, part in enumerate(parts):
            part.apply_masking(None if rows is None else rows[index])

    @property
    def parts(self) -> list[Categorical]:
        if self._torch is not None:
            for part, distribution in zip(self._parts, self._torch, strict=True):
                part.distribution = distribution
        return self._parts

    def sample(self) -> Tensor:
        like = self.parts[0].log_probs
        levels = uniform_noise((len(like), len(self.parts)), like)
        return torch.stack([part.quantile(levels[:, i, None]) for i, part in enumerate(self.parts)], dim=1)

    def mode(self) -> Tensor:
        return torch.stack([part.mode() for part in self.parts], dim=1)

    def log_prob(self, actions: Tensor) -> Tensor:
        choices = actions.reshape(-1, len(self.parts))
        return torch.stack([part.log_prob(choices[:, i]) for i, part in enumerate(self.parts)]).sum(dim=0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(dim=0)

    def _as_torch(self) -> list[torch.distributions.Categorical]:
        return [part.distribution for part in self.parts]


class Bernoulli(Distribution):
    """Independent binary choices."""

    __match_args__ = ("logits",)

    def __init__(self, logits: Tensor) -> None:
        self._logits = self._unmasked = logits

    def apply_masking(self, masks: Masks) -> None:
        if self._logits is self._unmasked:
            self._unmasked = self.logits
        logits, self._torch = self._unmasked, None
        if masks is not None:
            rows = _mask_rows(masks, 2 * logits.shape[1], logits)
            logits = torch.where(rows[:, 1::2], torch.where(rows[:, 0::2], logits, -MASKED_LOGIT), MASKED_LOGIT)
        self._logits = logits

    @property
    def logits(self) -> Tensor:
        return self._logits if self._torch is None else self._torch.logits

    def sample(self) -> Tensor:
        return (uniform_noise(self.logits.shape, self.logits) < self.logits.sigmoid()).float()

    def mode(self) -> Tensor:
        return (self.logits > 0).float()

    def log_prob(self, actions: Tensor) -> Tensor:
        return (_rows(actions, self.logits) * self.logits - functional.softplus(self.logits)).sum(dim=1)

    def entropy(self) -> Tensor:
        return (functional.softplus(self.logits) - self.logits.sigmoid() * self.logits).sum(dim=1)

    def _as_torch(self) -> torch.distributions.Bernoulli:
        return torch.distributions.Bernoulli(logits=self.logits)


class Gaussian(Distribution):
    """A normal distribution with diagonal covariance. With gSDE, `offset()` is what a sample adds to the mean."""

    __match_args__ = ("mean", "log_std")

    def __init__(self, mean: Tensor, log_std: Tensor, offset: Callable[[], Tensor] | None = None) -> None:
        self._mean, self._log_std, self.offset, self._torch = mean, log_std, offset, None

    @property
    def mean(self) -> Tensor:
        return self._mean if self._torch is None else self._torch.loc

    @property
    def log_std(self) -> Tensor:
        return self._log_std if self._torch is None else self._torch.scale.log()

    def sample(self) -> Tensor:
        if self.offset is not None:
            return self.mean + self.offset()
        return self.mean + self.log_std.exp() * normal_noise(self.mean.shape, self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (_rows(actions, self.mean) - self.mean) / self.log_std.exp()
        return (-0.5 * z * z - self.log_std - LOG_SQRT_2PI).sum(dim=1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + LOG_SQRT_2PI).expand_as(self.mean).sum(dim=1)

    def _as_torch(self) -> torch.distributions.Normal:
        return torch.distributions.Normal(self.mean, self.log_std.exp())


class Squashed(Distribution):
    """The tanh of a Gaussian (Haarnoja et al., 2018, appendix C)."""

    __match_args__ = ("gaussian",)

    def __init__(self, gaussian: Gaussian) -> None:
        self._gaussian, self._torch = gaussian, None

    @property
    def gaussian(self) -> Gaussian:
        if self._torch is not None:
            self._gaussian.distribution = self._torch
        return self._gaussian

    def sample(self) -> Tensor:
        return self.gaussian.sample().tanh()

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        """A sample that gradients flow through, and its log-probability without inverting the tanh."""
        unsquashed = self.gaussian.sample()
        return unsquashed.tanh(), self._log_prob(unsquashed)

    def mode(self) -> Tensor:
        return self.gaussian.mode().tanh()

    def log_prob(self, actions: Tensor) -> Tensor:
        edge = 1.0 - torch.finfo(actions.dtype).eps
        return self._log_prob(_rows(actions, self.gaussian.mean).clamp(-edge, edge).atanh())

    def _log_prob(self, unsquashed: Tensor) -> Tensor:
        return self.gaussian.log_prob(unsquashed) - (1.0 - unsquashed.tanh() ** 2 + 1e-6).log().sum(dim=1)

    def entropy(self) -> None:
        return None

    def _as_torch(self) -> torch.distributions.Normal:
        return self.gaussian.distribution
