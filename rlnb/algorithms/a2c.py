"""Advantage Actor-Critic: the synchronous form of A3C (Mnih et al., 2016, arXiv:1602.01783).

The critic learns what return to expect from each state. The actor makes an action more likely in proportion to how
much better than that it turned out: its advantage. Each short rollout is used for exactly one gradient step.
"""

from typing import Any

import torch
from torch import Tensor

from rlnb.buffers.rollout import RolloutBufferSamples
from rlnb.checks import Count, Finite, Flag, Fraction, Limit, NonNegative, Period, Positive
from rlnb.errors import notice
from rlnb.schedules import Rate
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.on_policy import BufferClass, OnPolicyAlgorithm, standardized


def a2c_loss(
    batch: RolloutBufferSamples, values: Tensor, log_prob: Tensor, entropy: Tensor, *, vf_coef: float, ent_coef: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """Algorithm S3, with section 4's entropy bonus. `values`, `log_prob` and `entropy` are (batch,)."""
    policy_loss = -(batch.advantages * log_prob).mean()
    value_loss = (values - batch.returns).square().mean()
    entropy_loss = -entropy.mean()
    loss = policy_loss + vf_coef * value_loss + ent_coef * entropy_loss
    return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy_loss": entropy_loss}


class A2C(OnPolicyAlgorithm):
    """Advantage Actor-Critic: the simplest policy gradient that works well, best with several envs.

    Args:
        policy: "MlpPolicy", "CnnPolicy" for images, "MultiInputPolicy" for Dicts, or a policy class.
        env: An id, an env or a vec env.
        learning_rate: A number, or a function of the progress remaining, from 1 down to 0.
        n_steps: Steps of each env in one rollout, which is also the batch.
        gae_lambda: 1 gives plain n-step advantages.
        rms_prop_eps: Added to RMSprop's denominator.
        use_rms_prop: False uses Adam. An `optimizer_class` in `policy_kwargs` overrides both.
        normalize_advantage: Standardise the advantages of each rollout.

    The other arguments are as in `PPO`.
    """

    learning_rate: Rate = 7e-4
    n_steps: Count = 5
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 1.0
    ent_coef: Finite = 0.0
    vf_coef: NonNegative = 0.5
    max_grad_norm: Limit = 0.5
    rms_prop_eps: Positive = 1e-5
    use_rms_prop: FixedFlag = True
    use_sde: FixedFlag = False
    sde_sample_freq: Period = -1
    rollout_buffer_class: BufferClass = None
    rollout_buffer_kwargs: FixedKeywords = None
    normalize_advantage: Flag = False

    learn = learn_with_defaults(log_interval=100, tb_log_name="A2C")

    def loss(self, batch: RolloutBufferSamples) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on the rollout, and diagnostics to log under `train/`. Override it to train on your own."""
        values, log_prob, entropy = self.policy.evaluate_actions(batch.observations, batch.actions)
        if self.normalize_advantage:
            batch = batch._replace(advantages=standardized(batch.advantages))
        entropy = -log_prob if entropy is None else entropy
        return a2c_loss(batch, values.flatten(), log_prob, entropy, vf_coef=self.vf_coef, ent_coef=self.ent_coef)

    def _update(self) -> dict[str, float]:
        for batch in self._minibatches(n_epochs=1, batch_size=None):
            self._gradient(batch)
            self._step()
        return self._update_progress().means()

    def _has_own_rmsprop(self) -> bool:
        own = self.use_rms_prop and "optimizer_class" not in (self.policy_kwargs or {})
        if not own and self.rms_prop_eps != A2C.rms_prop_eps:
            notice("rms_prop_eps has no effect on another optimiser. Give eps in policy_kwargs['optimizer_kwargs'].")
        return own

    def _policy_arguments(self) -> dict[str, Any]:
        arguments = super()._policy_arguments()
        if self._has_own_rmsprop():
            settings = {"alpha": 0.99, "eps": self.rms_prop_eps} | (arguments.get("optimizer_kwargs") or {})
            arguments |= {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": settings}
        return arguments

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name == "rms_prop_eps" and self._has_own_rmsprop():
            self.policy.optimizer.param_groups[0]["eps"] = self.rms_prop_eps
