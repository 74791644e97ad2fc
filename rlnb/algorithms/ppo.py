"""Proximal Policy Optimization (Schulman et al., 2017, arXiv:1707.06347).

A policy gradient makes actions that turned out better than expected more likely. It is valid only near the policy that
collected the data, so each rollout would allow only one gradient step. PPO reuses a rollout for several epochs, and
clips the objective: once an action's probability ratio has improved by `clip_range`, its gradient is zero.

To try another loss, override `PPO.loss` in a subclass.
"""

import torch
from torch import Tensor

from rlnb.buffers.rollout import RolloutBufferSamples
from rlnb.checks import Count, Finite, Flag, Fraction, Limit, NonNegative, OptionalNonNegative, Period
from rlnb.errors import UsageError, notice
from rlnb.schedules import OptionalWidth, Rate, Width, scheduled, value_at
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.on_policy import BufferClass, OnPolicyAlgorithm, standardized


def ppo_loss(
    batch: RolloutBufferSamples,
    values: Tensor,
    log_prob: Tensor,
    entropy: Tensor,
    *,
    clip_range: float,
    clip_range_vf: float | None,
    vf_coef: float,
    ent_coef: float,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Equation 9, negated so that it is minimised. `values`, `log_prob` and `entropy` are (batch,)."""
    log_ratio = log_prob - batch.old_log_prob
    ratio = log_ratio.exp()
    clipped_ratio = ratio.clamp(1 - clip_range, 1 + clip_range)
    policy_loss = -torch.minimum(ratio * batch.advantages, clipped_ratio * batch.advantages).mean()  # eq. 7

    if clip_range_vf is not None:
        values = batch.old_values + (values - batch.old_values).clamp(-clip_range_vf, clip_range_vf)
    value_loss = (values - batch.returns).square().mean()
    entropy_loss = -entropy.mean()

    with torch.no_grad():
        approx_kl = (ratio - 1 - log_ratio).mean()
        clip_fraction = ((ratio - 1).abs() > clip_range).float().mean()
    return policy_loss + vf_coef * value_loss + ent_coef * entropy_loss, {
        "policy_gradient_loss": policy_loss,
        "value_loss": value_loss,
        "entropy_loss": entropy_loss,
        "approx_kl": approx_kl,
        "clip_fraction": clip_fraction,
    }


class PPO(OnPolicyAlgorithm):
    """Proximal Policy Optimization: the first algorithm to try, for any kind of action.

    Args:
        policy: "MlpPolicy", "CnnPolicy" for images, "MultiInputPolicy" for Dicts, or a policy class.
        env: An id, an env or a vec env.
        learning_rate: A number, or a function of the progress remaining, from 1 down to 0.
        n_steps: Steps of each env in one rollout.
        batch_size: Transitions in one minibatch.
        n_epochs: Passes over each rollout.
        gamma: The discount factor.
        gae_lambda: GAE's trade-off between bias (0: one-step TD) and variance (1: Monte Carlo returns).
        clip_range: The probability ratio is clipped to within this of 1. A number or a schedule.
        clip_range_vf: How far a value may move in one update, in units of reward. None sets no limit.
        normalize_advantage: Standardise the advantages in each minibatch.
        ent_coef: The weight of the entropy bonus, which keeps the policy exploring.
        vf_coef: The weight of the value loss.
        max_grad_norm: Gradients are clipped to this norm.
        use_sde: Explore with gSDE, for Box actions.
        sde_sample_freq: Draw new gSDE noise after this many steps. -1 draws once for each rollout.
        rollout_buffer_class, rollout_buffer_kwargs: A buffer of your own.
        target_kl: End an update early once a minibatch's KL divergence passes 1.5 times this.
        stats_window_size: How many episodes `rollout/ep_rew_mean` averages.
        tensorboard_log: A folder for TensorBoard's files.
        policy_kwargs: Arguments for `ActorCriticPolicy`, such as `net_arch`.
        verbose: 1 prints a table at each dump.
        seed: None draws one from NumPy's global generator.
        device: "auto" takes a GPU only for convolutional policies.
        engine: "auto", "fused", "cuda-graph" or "torch". The model's repr says which one trains it, and why.
    """

    learning_rate: Rate = 3e-4
    n_steps: Count = 2048
    batch_size: Count = 64
    n_epochs: Count = 10
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    clip_range: Width = 0.2
    clip_range_vf: OptionalWidth = None
    normalize_advantage: Flag = True
    ent_coef: Finite = 0.0
    vf_coef: NonNegative = 0.5
    max_grad_norm: Limit = 0.5
    use_sde: FixedFlag = False
    sde_sample_freq: Period = -1
    rollout_buffer_class: BufferClass = None
    rollout_buffer_kwargs: FixedKeywords = None
    target_kl: OptionalNonNegative = None

    learn = learn_with_defaults(log_interval=1, tb_log_name="PPO")

    def loss(self, batch: RolloutBufferSamples) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on one minibatch, and diagnostics to log under `train/`. Override it to train on your own."""
        values, log_prob, entropy = self._evaluate_actions(batch)
        if self.normalize_advantage:
            batch = batch._replace(advantages=standardized(batch.advantages))
        return ppo_loss(
            batch,
            values.flatten(),
            log_prob,
            -log_prob if entropy is None else entropy,
            clip_range=self._clip_range,
            clip_range_vf=self._clip_range_vf,
            vf_coef=self.vf_coef,
            ent_coef=self.ent_coef,
        )

    def _evaluate_actions(self, batch: RolloutBufferSamples) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.policy.evaluate_actions(batch.observations, batch.actions)

    def _update(self) -> dict[str, float]:
        """The last line of algorithm 1: optimise the loss for `n_epochs`, in minibatches."""
        for epoch in self._epochs(self.n_epochs, self.batch_size):
            for batch in epoch:
                stats = self._gradient(batch)
                if self._exceeds_target_kl(stats):
                    return self._summary()
                self._step()
        return self._summary()

    def _exceeds_target_kl(self, stats: dict[str, float]) -> bool:
        if self.target_kl is not None and "approx_kl" not in stats:
            raise UsageError("target_kl needs 'approx_kl' among the diagnostics that loss() returns. Add it there.")
        return self.target_kl is not None and stats["approx_kl"] > 1.5 * self.target_kl

    def _summary(self) -> dict[str, float]:
        progress = self._update_progress()
        summary = progress.means() | {"loss": float(progress.epochs[-1][-1]["loss"]), "clip_range": self._clip_range}
        if "approx_kl" in summary:
            summary["approx_kl"] = progress.means(last_epoch_only=True)["approx_kl"]
        return summary if self.clip_range_vf is None else summary | {"clip_range_vf": self._clip_range_vf}

    @scheduled
    def _clip_range(self) -> float:
        return value_at("clip_range", self.clip_range, self._current_progress_remaining)

    @scheduled
    def _clip_range_vf(self) -> float | None:
        schedule = self.clip_range_vf
        return None if schedule is None else value_at("clip_range_vf", schedule, self._current_progress_remaining)

    def _clip_ranges(self) -> tuple[float, float | None]:
        """For subclasses written against release 0.1."""
        return self._clip_range, self._clip_range_vf

    def _build(self) -> None:
        super()._build()
        self._check_batch_size()

    def _check_batch_size(self) -> None:
        transitions = self.n_steps * self.n_envs
        if self.normalize_advantage and min(self.batch_size, transitions) == 1:
            raise UsageError(
                f"batch_size={self.batch_size} with n_steps={self.n_steps} gives minibatches of one transition, whose "
                "advantage cannot be standardised. Make both 2 or more, or pass normalize_advantage=False."
            )
        if transitions > self.batch_size and transitions % self.batch_size:
            notice(
                f"batch_size={self.batch_size} does not divide the {transitions} transitions of a rollout, so in each "
                f"epoch there will be a truncated mini-batch of size {transitions % self.batch_size}."
            )
