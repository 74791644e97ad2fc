"""Running one torch function under the fused engine and under autograd."""

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

import rlnb
from rlnb.engines.eager import TorchEngine
from rlnb.engines.fused.engine import FusedEngine


class Holder(rlnb.BasePolicy):
    """A policy that is only a home for parameters."""

    def __init__(self, tensors=(), module=None):
        super().__init__(spaces.Discrete(2), spaces.Discrete(2))
        self.tensors, self.module = nn.ParameterList(map(nn.Parameter, tensors)), module
        self.optimizer = torch.optim.SGD(self.parameters(), 0.1)


def gradients_by(engine_name, make_policy, function, *arguments, calls=2):
    """The function's result and the gradients of a weighted sum of it, at each call, and the policy's final state."""
    torch.manual_seed(0)
    policy, generator = make_policy(), np.random.default_rng(0)
    engine = (
        FusedEngine(policy, generator, is_required=True) if engine_name == "fused" else TorchEngine(policy, generator)
    )

    def loss(*arguments):
        result = function(policy, *arguments).float()
        weights = torch.linspace(0.5, 1.5, result.numel()).reshape(result.shape)
        anchor = sum(0 * parameter.sum() for parameter in policy.parameters())
        return (result * weights).sum() + (0 if result.requires_grad else anchor), {"result": result.clone()}

    found = []
    for _ in range(calls):
        stats = engine.gradient(loss, policy.optimizer, *arguments)
        assert engine_name != "fused" or engine.why_eager is None
        grads = [None if each.grad is None else each.grad.numpy().copy() for each in policy.parameters()]
        found.append([stats["result"], *grads])
        with torch.no_grad():  # A value that the record had frozen would now be wrong.
            for parameter in policy.parameters():
                parameter.mul_(0.9)
    return found, policy.state_dict()


def assert_replay_is_autograds(make_policy, function, *arguments, tolerance=2e-5):
    (ours, our_state), (theirs, their_state) = (
        gradients_by(name, make_policy, function, *arguments) for name in ("fused", "torch")
    )
    for replayed, expected in zip(sum(ours, []), sum(theirs, []), strict=True):  # noqa: RUF017
        assert (replayed is None) == (expected is None)
        if expected is not None:
            size = np.abs(expected)[np.isfinite(expected)].max(initial=1.0)
            np.testing.assert_allclose(replayed, expected, rtol=0, atol=tolerance * size, strict=False)
            assert np.shape(replayed) == np.shape(expected)
    torch.testing.assert_close(our_state, their_state, rtol=1e-4, atol=1e-5)


def replays_of(model):
    """How many of the model's gradients were replayed."""
    return sum(site.replays for site in getattr(model._engines.current, "_gradients", {}).values())
