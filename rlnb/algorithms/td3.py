"""Twin Delayed DDPG (Fujimoto et al., 2018, arXiv:1802.09477), and DDPG itself (Lillicrap et al., 2016).

DDPG is DQN for continuous actions. The best action cannot be found by enumeration, so an actor learns it by gradient
ascent on the critic. The actor also exploits the critic's errors. TD3 adds three remedies: the minimum of two critics
(clipped double Q-learning), noise on the next action (target policy smoothing), and delayed actor updates.

To try other losses, override `TD3.loss` in a subclass.
"""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from rlnb.buffers.replay import ReplayBufferSamples, td_targets
from rlnb.checks import Count, Fraction, NonNegative, Period, Whole
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.continuous import DeterministicActor, MultiInputTD3Policy, TD3CnnPolicy, TD3Policy, least
from rlnb.nets.distributions import normal_noise
from rlnb.schedules import Rate
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.continuous import ContinuousAlgorithm, Noise
from rlnb.training.off_policy import BufferClass, Frequency


def smoothed(actions: Tensor, *, sigma: float, clip: float) -> Tensor:
    """Equation 14's next actions: similar actions should have similar values."""
    return (actions + (sigma * normal_noise(actions.shape, actions)).clamp(-clip, clip)).clamp(-1, 1)


def td3_critic_loss(
    batch: ReplayBufferSamples, values: tuple[Tensor, ...], next_values: tuple[Tensor, ...], *, gamma: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each critic's squared distance from equation 10's target, summed. Values are (batch, 1) for each critic."""
    targets = td_targets(batch, least(next_values), gamma)
    return (torch.cat(values, dim=1) - targets).square().mean(dim=0).sum(), {}


class TD3(ContinuousAlgorithm):
    """Twin Delayed DDPG: a deterministic policy for Box actions. Give it `action_noise`, or it will not explore.

    Args:
        tau: The target networks' Polyak averaging coefficient.
        action_noise: Added to actions, scaled to [-1, 1], while training: `NormalActionNoise(0, 0.1)`, say.
        policy_delay: Update the actor and the targets once in this many updates of the critics.
        target_policy_noise, target_noise_clip: The standard deviation and the limit of the smoothing noise.

    The other arguments are as in `DQN`, and `policy_kwargs` go to `TD3Policy`.
    """

    learning_rate: Rate = 1e-3
    buffer_size: Count = 1_000_000
    learning_starts: Whole = 100
    batch_size: Count = 256
    tau: Fraction = 0.005
    gamma: Fraction = 0.99
    train_freq: Frequency = 1
    gradient_steps: Period = 1
    action_noise: Noise = None
    replay_buffer_class: BufferClass = None
    replay_buffer_kwargs: FixedKeywords = None
    optimize_memory_usage: FixedFlag = False
    n_steps: Count = 1
    policy_delay: Count = 2
    target_policy_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": TD3Policy,
        "CnnPolicy": TD3CnnPolicy,
        "MultiInputPolicy": MultiInputTD3Policy,
    }
    learn = learn_with_defaults(log_interval=4, tb_log_name="TD3")

    def loss(self, batch: ReplayBufferSamples, network: Literal["critic", "actor"]) -> tuple[Tensor, dict[str, Tensor]]:
        """One network's loss on a minibatch, and diagnostics to log under `train/`. A subclass may override it."""
        if network == "actor":
            return -self.critic.q1_forward(batch.observations, self.actor(batch.observations)).mean(), {}  # eq. 1
        with torch.no_grad():
            next_actions = self.actor_target(batch.next_observations)
            next_actions = smoothed(next_actions, sigma=self.target_policy_noise, clip=self.target_noise_clip)
            next_values = self.critic_target(batch.next_observations, next_actions)
        return td3_critic_loss(batch, self.critic(batch.observations, batch.actions), next_values, gamma=self.gamma)

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        stats = self._descend("critic", batch)
        if (self._n_updates + 1) % self.policy_delay == 0:
            stats |= self._descend("actor", batch)
            self._move_targets()
        return stats

    @property
    def actor_target(self) -> DeterministicActor:
        return self.policy.actor_target

    @actor_target.setter
    def actor_target(self, network: Any) -> None:
        self.policy.actor_target = network


class DDPG(TD3):
    """Deep Deterministic Policy Gradient: `TD3` with one critic, no target policy smoothing and no delay."""

    policy_delay: Count = 1
    target_policy_noise: NonNegative = 0.0

    learn = learn_with_defaults(log_interval=4, tb_log_name="DDPG")

    def _policy_arguments(self) -> dict[str, Any]:
        return {"n_critics": 1} | super()._policy_arguments()
