"""Truncated Quantile Critics (Kuznetsov et al., 2020, arXiv:2005.04269).

SAC counters overestimation with the minimum of two critics, which is all or nothing. TQC's critics learn the whole
distribution of the return, as quantiles. The target pools every critic's quantiles and drops the few highest, so the
number that is dropped sets how pessimistic the agent is. The actor and the temperature are SAC's.

To try other losses, override `TQC.loss` in a subclass.
"""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from rlnb.algorithms.sac import EntCoef, MaxEntropyAlgorithm, TargetEntropy
from rlnb.buffers.replay import ReplayBufferSamples, td_targets
from rlnb.checks import Count, Flag, Fraction, Period, Whole
from rlnb.errors import UsageError
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.distributional.quantile_loss import midpoints, quantile_losses
from rlnb.nets.distributional.tqc_policy import MultiInputTQCPolicy, TQCCnnPolicy, TQCPolicy
from rlnb.schedules import Rate
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.continuous import Noise
from rlnb.training.off_policy import BufferClass, Frequency


def tqc_critic_loss(
    batch: ReplayBufferSamples,
    quantiles: Tensor,
    next_quantiles: Tensor,
    next_log_prob: Tensor,
    *,
    gamma: float,
    ent_coef: float | Tensor,
    dropped: int,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Quantile regression on the truncated mixture. Quantiles are (batch, critics, n), and log-probabilities (batch,).

    With z_1 <= z_2 <= ... the pooled next quantiles, the targets are y_i = r + gamma * (z_i - ent_coef * log_prob) for
    i <= critics * (n - dropped). The loss is the mean of rho(y_i - quantile) over all pairs.
    """
    _, critics, count = next_quantiles.shape
    kept = next_quantiles.flatten(1).sort(dim=1).values[:, : critics * (count - dropped)]
    targets = td_targets(batch, kept - ent_coef * next_log_prob[:, None], gamma)
    return quantile_losses(quantiles.flatten(1), targets, midpoints(quantiles).repeat(critics)).mean(), {}


def tqc_actor_loss(
    quantiles: Tensor, log_prob: Tensor, *, ent_coef: float | Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    """ent_coef * log_prob - Q, where Q is the mean of all the quantiles: they have learnt from truncated targets."""
    return ent_coef * log_prob.mean() - quantiles.mean(), {"entropy": -log_prob.mean()}


class TQC(MaxEntropyAlgorithm):
    """Truncated Quantile Critics: SAC with distributional critics, for hard tasks with Box actions.

    Args:
        top_quantiles_to_drop_per_net: How many of the highest quantiles the target leaves out, for each critic.

    The other arguments are as in `SAC`, and `policy_kwargs` go to `TQCPolicy`.
    """

    learning_rate: Rate = 3e-4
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
    ent_coef: EntCoef = "auto"
    target_update_interval: Count = 1
    target_entropy: TargetEntropy = "auto"
    top_quantiles_to_drop_per_net: Whole = 2
    use_sde: FixedFlag = False
    sde_sample_freq: Period = -1
    use_sde_at_warmup: Flag = False

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": TQCPolicy,
        "CnnPolicy": TQCCnnPolicy,
        "MultiInputPolicy": MultiInputTQCPolicy,
    }
    learn = learn_with_defaults(log_interval=4, tb_log_name="TQC")

    def loss(self, batch: ReplayBufferSamples, network: Literal["critic", "actor"]) -> tuple[Tensor, dict[str, Tensor]]:
        """One network's loss on a minibatch, and diagnostics to log under `train/`. A subclass may override it."""
        ent_coef, dropped = self._ent_coef(), self.top_quantiles_to_drop_per_net
        if network == "actor":
            actions, log_prob = self.actor.action_log_prob(batch.observations)
            return tqc_actor_loss(self.critic(batch.observations, actions), log_prob, ent_coef=ent_coef)
        with torch.no_grad():
            next_actions, next_log_prob = self.actor.action_log_prob(batch.next_observations)
            next_quantiles = self.critic_target(batch.next_observations, next_actions)
        quantiles = self.critic(batch.observations, batch.actions)
        return tqc_critic_loss(
            batch, quantiles, next_quantiles, next_log_prob, gamma=self.gamma, ent_coef=ent_coef, dropped=dropped
        )

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        if self.use_sde:
            self._reset_noise(1)
        stats = self._descend("critic", batch) | self._improve_actor(batch)
        if self._n_updates % self.target_update_interval == 0:
            self._move_targets()
        return stats

    def _build(self) -> None:
        super()._build()
        self._setting_changed("top_quantiles_to_drop_per_net")

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name == "top_quantiles_to_drop_per_net" and getattr(self, name) >= (count := self.policy.n_quantiles):
            raise UsageError(
                f"{name}={getattr(self, name)} would leave none of each critic's {count} quantiles. Drop fewer, or "
                "pass policy_kwargs=dict(n_quantiles=...)."
            )
