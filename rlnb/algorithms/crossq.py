"""CrossQ (Bhatt et al., 2024, arXiv:1902.05605).

A target network keeps SAC's critics stable, and also slows their learning. CrossQ has none, and relies on batch
normalisation instead. That used to fail, because the stored pairs (s, a) and the next pairs (s', a') come from
different policies, and so have different statistics. CrossQ passes both through the critics as one batch.

To try other losses, override `CrossQ.loss` in a subclass.
"""

from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor

from rlnb.algorithms.sac import EntCoef, MaxEntropyAlgorithm, TargetEntropy, sac_actor_loss, sac_critic_loss
from rlnb.buffers.replay import ReplayBufferSamples
from rlnb.checks import Count, Flag, Fraction, Number, Period, Whole
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.crossq.policy import CrossQCnnPolicy, CrossQPolicy, MultiInputCrossQPolicy
from rlnb.schedules import Rate
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.continuous import Noise
from rlnb.training.off_policy import BufferClass, Frequency


def joined(first: Any, second: Any) -> Any:
    """Two batches as one, in float32. Each is a tensor, or a dict or tuple of batches."""
    if isinstance(first, dict):
        return {key: joined(part, second[key]) for key, part in first.items()}
    if isinstance(first, tuple):
        return tuple(map(joined, first, second))
    return torch.cat([first.float(), second.float()])


def crossq_critic_loss(
    batch: ReplayBufferSamples,
    joint_values: tuple[Tensor, ...],
    next_log_prob: Tensor,
    *,
    gamma: float,
    ent_coef: float | Tensor,
) -> tuple[Tensor, dict[str, Tensor]]:
    """(Q(s, a) - r - gamma * (min Q(s', a') - ent_coef * log_prob))^2 / 2, with no gradient through Q(s', a').

    Each critic's values are (2 * batch, 1): those of (s, a), and then those of (s', a').
    """
    size = len(next_log_prob)
    values = tuple(each[:size] for each in joint_values)
    next_values = tuple(each[size:].detach() for each in joint_values)
    return sac_critic_loss(batch, values, next_values, next_log_prob, gamma=gamma, ent_coef=ent_coef)


class CrossQ(MaxEntropyAlgorithm):
    """CrossQ: SAC with batch normalisation in place of target networks, for Box actions and very few env steps.

    Args:
        policy_delay: Update the actor and the temperature once in this many updates of the critics.

    The other arguments are as in `SAC`, and `policy_kwargs` go to `CrossQPolicy`.
    """

    learning_rate: Rate = 1e-3
    buffer_size: Count = 1_000_000
    learning_starts: Whole = 100
    batch_size: Annotated[int, Number(2, whole=True)] = 256  # One transition has no variance.
    gamma: Fraction = 0.99
    train_freq: Frequency = 1
    gradient_steps: Period = 1
    action_noise: Noise = None
    replay_buffer_class: BufferClass = None
    replay_buffer_kwargs: FixedKeywords = None
    optimize_memory_usage: FixedFlag = False
    n_steps: Count = 1
    ent_coef: EntCoef = "auto"
    target_entropy: TargetEntropy = "auto"
    policy_delay: Count = 3
    use_sde: FixedFlag = False
    sde_sample_freq: Period = -1
    use_sde_at_warmup: Flag = False

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": CrossQPolicy,
        "CnnPolicy": CrossQCnnPolicy,
        "MultiInputPolicy": MultiInputCrossQPolicy,
    }
    learn = learn_with_defaults(log_interval=4, tb_log_name="CrossQ")

    def loss(self, batch: ReplayBufferSamples, network: Literal["critic", "actor"]) -> tuple[Tensor, dict[str, Tensor]]:
        """One network's loss on a minibatch, and diagnostics to log under `train/`. A subclass may override it."""
        # Only the network that is being trained normalises by the batch. The other uses its running statistics.
        if network == "actor":
            actions, log_prob = self.actor.action_log_prob(batch.observations, training=True)
            values = self.critic(batch.observations, actions, training=False)
            return sac_actor_loss(values, log_prob, ent_coef=self._ent_coef())
        with torch.no_grad():
            next_actions, next_log_prob = self.actor.action_log_prob(batch.next_observations, training=False)
        both = joined(batch.observations, batch.next_observations), joined(batch.actions, next_actions)
        joint_values = self.critic(*both, training=True)
        return crossq_critic_loss(batch, joint_values, next_log_prob, gamma=self.gamma, ent_coef=self._ent_coef())

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        if self.use_sde:
            self._reset_noise(1)
        stats = self._descend("critic", batch)
        if (self._n_updates + 1) % self.policy_delay == 0:
            stats |= self._improve_actor(batch)
        return stats
