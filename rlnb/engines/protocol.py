"""What an algorithm asks of an engine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor
from torch.optim import Optimizer

from rlnb.errors import UsageError
from rlnb.spaces import Obs

# A loss's diagnostics: numbers, or arrays where there is one for each transition.
Stats = dict[str, Any]
Loss = Callable[..., tuple[Tensor, dict[str, Any]]]


class LossCall(NamedTuple):
    """The arguments of `Engine.gradient`."""

    loss: Loss
    optimizer: Optimizer
    arguments: tuple[Any, ...]


class Engine(Protocol):
    """Runs torch code for one policy, with random draws from one generator.

    Arguments are arrays, or tuples and dicts of them, which the torch code receives as tensors on the policy's device.
    Results come back as arrays. Every engine gives the results of `TorchEngine`, up to rounding.
    """

    name: str

    @property
    def why_eager(self) -> str | None:
        """Why one of its latest calls ran in eager torch, or None if they were replayed. Any thread may ask."""

    def act(self, obs: Obs) -> Any:
        """What the policy gives for a batch of observations while training: see `BasePolicy._act`."""

    def evaluate(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function in evaluation mode, without gradients."""

    def gradient(self, loss: Loss, optimizer: Optimizer, *arguments: Any) -> Stats:
        """Call a loss in training mode, and leave its gradient in the `.grad` of the optimiser's parameters."""

    def step(self, optimizer: Optimizer, max_norm: float) -> bool:
        """Clip the gradient and step. False means that the gradient was not finite, and nothing has changed."""

    def move_targets(self, tau: float) -> None:
        """Move each target network that share of the way to the network that it follows."""

    def examine(self, obs: Obs, losses: Sequence[LossCall]) -> str | None:
        """Why such calls would run in eager torch, or None if they would be replayed. It changes nothing."""

    def refresh(self) -> None:
        """Called when training starts or continues, since the policy's layers may have been replaced."""

    def compile(self) -> None:
        """Compile whatever the examined calls need."""


def cannot_serve(name: str, reason: str) -> UsageError:
    return UsageError(f"engine={name!r} cannot serve this model, because {reason}. Use engine='auto'.")
