"""Quantile Regression DQN (Dabney et al., 2018, arXiv:1710.10044).

DQN learns the mean of each action's return. QRDQN learns its whole distribution, as quantiles at fixed levels. The
Bellman equation holds for distributions too: each quantile of the best next action, discounted and added to the reward,
is one sample of the target. The agent still acts on the mean, and explores as DQN does.

To try another loss, override `QRDQN.loss` in a subclass.
"""

import math
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from rlnb import checks
from rlnb.algorithms.dqn import EpsilonGreedyAlgorithm
from rlnb.buffers.replay import ReplayBufferSamples, td_targets
from rlnb.checks import Count, Fraction, NonNegative, Period, Whole
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.distributional.qrdqn_policy import MultiInputQRDQNPolicy, QRDQNCnnPolicy, QRDQNPolicy, QuantileNetwork
from rlnb.nets.distributional.quantile_loss import midpoints, quantile_losses
from rlnb.schedules import Rate
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.off_policy import BufferClass, Frequency


def _of_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From (batch, n, actions) quantiles and (batch, 1) actions to the (batch, n) quantiles of those actions."""
    return quantiles.gather(2, actions[:, None].expand(-1, quantiles.shape[1], 1)).squeeze(2)


def qrdqn_loss(
    batch: ReplayBufferSamples, quantiles: Tensor, next_quantiles: Tensor, *, gamma: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """Algorithm 1: the sum over i of the mean over j of rho(target_j - quantile_i). Both are (batch, n, actions)."""
    best = next_quantiles.mean(dim=1).argmax(dim=1, keepdim=True)
    targets = td_targets(batch, _of_actions(next_quantiles, best), gamma)
    taken = _of_actions(quantiles, batch.actions.long())
    losses = quantile_losses(taken, targets, midpoints(taken)).mean(dim=1, keepdim=True)
    weights = getattr(batch, "weights", 1.0)  # Prioritised replay's importance-sampling weights.
    # A transition's priority is its loss, as in Rainbow: equal means do not make two distributions equal.
    return (weights * losses).mean() * taken.shape[1], {"td_error": losses}


class QRDQN(EpsilonGreedyAlgorithm):
    """Quantile Regression DQN: for Discrete actions, when returns are noisy or you want to see their spread.

    Args:
        max_grad_norm: Gradients are clipped to this norm, unless it is None.

    The other arguments are as in `DQN`, and `policy_kwargs` go to `QRDQNPolicy`. Unless they name an
    `optimizer_class`, Adam's `eps` defaults to the paper's 0.01 / `batch_size`.
    """

    learning_rate: Rate = 5e-5
    buffer_size: Count = 1_000_000
    learning_starts: Whole = 100
    batch_size: Count = 32
    tau: Fraction = 1.0
    gamma: Fraction = 0.99
    train_freq: Frequency = 4
    gradient_steps: Period = 1
    replay_buffer_class: BufferClass = None
    replay_buffer_kwargs: FixedKeywords = None
    optimize_memory_usage: FixedFlag = False
    n_steps: Count = 1
    target_update_interval: Count = 10_000
    exploration_fraction: NonNegative = 0.005
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.01
    max_grad_norm: Annotated[float | None, checks.optional(checks.limit)] = None

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": QRDQNPolicy,
        "CnnPolicy": QRDQNCnnPolicy,
        "MultiInputPolicy": MultiInputQRDQNPolicy,
    }
    learn = learn_with_defaults(log_interval=4, tb_log_name="QRDQN")

    def loss(self, batch: ReplayBufferSamples) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on one minibatch, and diagnostics to log under `train/`. Override it to train on your own."""
        with torch.no_grad():
            next_quantiles = self.quantile_net_target(batch.next_observations)
        return qrdqn_loss(batch, self.quantile_net(batch.observations), next_quantiles, gamma=self.gamma)

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        max_norm = math.inf if self.max_grad_norm is None else self.max_grad_norm
        return self._with_priorities_updated(batch, self._descend("quantile_net", batch, max_norm))

    @property
    def n_quantiles(self) -> int:
        return self.policy.n_quantiles

    @property
    def quantile_net(self) -> QuantileNetwork:
        return self.policy.quantile_net

    @quantile_net.setter
    def quantile_net(self, network: Any) -> None:
        self.policy.quantile_net = network

    @property
    def quantile_net_target(self) -> QuantileNetwork:
        return self.policy.quantile_net_target

    @quantile_net_target.setter
    def quantile_net_target(self, network: Any) -> None:
        self.policy.quantile_net_target = network

    def _policy_arguments(self) -> dict[str, Any]:
        arguments = super()._policy_arguments()
        if "optimizer_class" not in arguments:
            own = checks.keywords("optimizer_kwargs", arguments.get("optimizer_kwargs"))
            arguments["optimizer_kwargs"] = {"eps": 0.01 / self.batch_size} | own
        return arguments
