"""Soft Actor-Critic (Haarnoja et al., 2018, arXiv:1812.05905).

The agent maximises reward plus the policy's entropy, weighted by the temperature `ent_coef`. Critics learn that soft
value from replayed transitions, and their minimum is used, since an actor would exploit any one critic's errors. The
actor does gradient ascent on the critics. The temperature is tuned automatically to hold the entropy at a target.

To try other losses, override `SAC.loss` in a subclass.
"""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from rlnb import checks
from rlnb.buffers.replay import ReplayBufferSamples, td_targets
from rlnb.checks import Count, Flag, Fraction, Period, Whole
from rlnb.engines.protocol import Engine
from rlnb.errors import UsageError
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.continuous import MultiInputSACPolicy, SACCnnPolicy, SACPolicy, least
from rlnb.nets.distributions import sampling_with
from rlnb.schedules import Rate
from rlnb.spaces import Obs, get_action_dim
from rlnb.training.agent.hyperparameters import FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.agent.policy_choice import sde_arguments
from rlnb.training.continuous import ContinuousAlgorithm, Noise
from rlnb.training.off_policy import BufferClass, Frequency

Values = tuple[Tensor, ...]


def sac_critic_loss(
    batch: ReplayBufferSamples,
    values: Values,
    next_values: Values,
    next_log_prob: Tensor,
    *,
    gamma: float,
    ent_coef: float | Tensor,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Equation 5, summed over the critics. Values are (batch, 1) for each critic, and `next_log_prob` is (batch,)."""
    soft_value = least(next_values) - ent_coef * next_log_prob[:, None]  # eq. 3
    targets = td_targets(batch, soft_value, gamma)
    return 0.5 * (torch.cat(values, dim=1) - targets).square().mean(dim=0).sum(), {}


def sac_actor_loss(values: Values, log_prob: Tensor, *, ent_coef: float | Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Equation 9, for actions that the actor has just sampled."""
    return (ent_coef * log_prob[:, None] - least(values)).mean(), {"entropy": -log_prob.mean()}


def _ent_coef(name: str, value: Any) -> str | float:
    if isinstance(value, str) and value != "auto":
        try:
            start = float(value.removeprefix("auto_"))
        except ValueError:
            raise UsageError(
                f"{name}={value!r} is not valid. Give a number, 'auto', or 'auto_0.1' to start there."
            ) from None
        if not value.startswith("auto_"):
            return checks.non_negative(name, start)
        checks.positive(f"{name}'s start", start)
    return value if isinstance(value, str) else checks.non_negative(name, value)


def _target_entropy(name: str, value: Any) -> str | float:
    return checks.one_of(name, value, ["auto"]) if isinstance(value, str) else checks.finite(name, value)


EntCoef = Annotated[str | float, _ent_coef]
TargetEntropy = Annotated[str | float, _target_entropy]


class MaxEntropyAlgorithm(ContinuousAlgorithm):
    """What SAC shares with TQC and CrossQ: a stochastic actor, and the tuning of its temperature."""

    ent_coef: str | float
    target_entropy: str | float
    use_sde: bool
    sde_sample_freq: int
    use_sde_at_warmup: bool

    def _improve_actor(self, batch: ReplayBufferSamples) -> dict[str, float]:
        """One step for the actor, and then one for the temperature."""
        stats = self._descend("actor", batch)
        if self.log_ent_coef is None:
            return stats | {"ent_coef": float(self.ent_coef)}
        if "entropy" not in stats:
            raise UsageError("ent_coef='auto' needs 'entropy' among the actor's diagnostics from loss(). Add it.")
        return stats | self._adjust_ent_coef(stats["entropy"])

    def _ent_coef_loss(self, entropy: float) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 18, in the coefficient's logarithm: it falls while the entropy is above its target."""
        return (self.log_ent_coef * (entropy - self.target_entropy)).sum(), {"ent_coef": self.log_ent_coef.exp()}  # type: ignore[operator]

    def _adjust_ent_coef(self, entropy: float) -> dict[str, float]:
        stats = self._engines.current.gradient(self._ent_coef_loss, self.ent_coef_optimizer, entropy)
        self._engines.current.step(self.ent_coef_optimizer, math.inf)
        return {"ent_coef": stats["ent_coef"], "ent_coef_loss": stats["loss"]}

    def _ent_coef(self) -> Any:
        """A number if it is fixed, and a tensor of one number if it is learnt."""
        return self.ent_coef if self.log_ent_coef is None else self.log_ent_coef.detach().exp()[0]

    @property
    def ent_coef_tensor(self) -> Tensor:
        """The entropy coefficient's current value, whether it is fixed or learnt."""
        return torch.as_tensor(self._ent_coef(), device=self.device)

    def _explore(self, engine: Engine, obs: Obs, steps_this_round: int) -> np.ndarray:
        if self.use_sde and steps_this_round % (self.sde_sample_freq if self.sde_sample_freq > 0 else math.inf) == 0:
            self._reset_noise(self.n_envs)
        return super()._explore(engine, obs, steps_this_round)

    def _is_warming_up(self) -> bool:
        return super()._is_warming_up() and not (self.use_sde and self.use_sde_at_warmup)

    def _reset_noise(self, draws: int) -> None:
        with sampling_with(self._generator):
            self.actor.reset_noise(draws)

    def _gauges(self) -> dict[str, float]:
        return {"train/std": self.actor.get_std().mean().item()} if self.use_sde else {}

    def _policy_arguments(self) -> dict[str, Any]:
        options = {"sde_sample_freq": self.sde_sample_freq > 0, "use_sde_at_warmup": self.use_sde_at_warmup}
        return super()._policy_arguments() | sde_arguments(self.use_sde, **options)

    def _build(self) -> None:
        super()._build()
        self._setting_changed("ent_coef")
        self._setting_changed("target_entropy")

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name == "target_entropy" and self.target_entropy == "auto":
            vars(self)[name] = -float(get_action_dim(self.action_space))
        elif name == "ent_coef" and not isinstance(self.ent_coef, str):
            self.log_ent_coef: Any = None
            self.ent_coef_optimizer: Any = None
        elif name == "ent_coef" and (self.ent_coef != "auto" or getattr(self, "log_ent_coef", None) is None):
            start = float(str(self.ent_coef).partition("_")[2] or 1)
            self.log_ent_coef = torch.full((1,), math.log(start), device=self.device, requires_grad=True)
            self.ent_coef_optimizer = torch.optim.Adam([self.log_ent_coef], lr=self.lr_schedule(1.0))

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return super()._optimizers() + ([] if self.log_ent_coef is None else [self.ent_coef_optimizer])

    def _stateful_parts(self) -> dict[str, Any]:
        own = {} if self.log_ent_coef is None else {"ent_coef_optimizer": self.ent_coef_optimizer}
        return super()._stateful_parts() | own

    def _loop_state(self) -> dict[str, Any]:
        return super()._loop_state() | {"log_ent_coef": None if self.log_ent_coef is None else self.log_ent_coef.item()}

    def _restore_loop(self, state: dict[str, Any]) -> None:
        super()._restore_loop(state)
        if self.log_ent_coef is not None and state["log_ent_coef"] is not None:
            self.log_ent_coef.data.fill_(state["log_ent_coef"])


class SAC(MaxEntropyAlgorithm):
    """Soft Actor-Critic: the first algorithm to try for Box actions when env steps are expensive.

    Args:
        tau: The target critics' Polyak averaging coefficient.
        action_noise: More noise for the actions, on top of the policy's own.
        ent_coef: The weight of the entropy bonus. "auto" learns it, and "auto_0.1" learns it from 0.1.
        target_update_interval: Update the target critics after this many updates.
        target_entropy: The entropy that "auto" aims at. By default, minus the number of action components.
        use_sde: Explore with gSDE.
        sde_sample_freq: Draw new gSDE noise after this many steps. -1 draws once between updates.
        use_sde_at_warmup: Use gSDE in place of uniform actions before `learning_starts`.

    The other arguments are as in `DQN`, and `policy_kwargs` go to `SACPolicy`.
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
    use_sde: FixedFlag = False
    sde_sample_freq: Period = -1
    use_sde_at_warmup: Flag = False

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": SACPolicy,
        "CnnPolicy": SACCnnPolicy,
        "MultiInputPolicy": MultiInputSACPolicy,
    }
    learn = learn_with_defaults(log_interval=4, tb_log_name="SAC")

    def loss(self, batch: ReplayBufferSamples, network: Literal["critic", "actor"]) -> tuple[Tensor, dict[str, Tensor]]:
        """One network's loss on a minibatch, and diagnostics to log under `train/`. A subclass may override it."""
        if network == "actor":
            actions, log_prob = self.actor.action_log_prob(batch.observations)
            return sac_actor_loss(self.critic(batch.observations, actions), log_prob, ent_coef=self._ent_coef())
        with torch.no_grad():
            next_actions, next_log_prob = self.actor.action_log_prob(batch.next_observations)
            next_values = self.critic_target(batch.next_observations, next_actions)
        values = self.critic(batch.observations, batch.actions)
        return sac_critic_loss(batch, values, next_values, next_log_prob, gamma=self.gamma, ent_coef=self._ent_coef())

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        if self.use_sde:
            self._reset_noise(1)
        stats = self._descend("critic", batch) | self._improve_actor(batch)
        if self._n_updates % self.target_update_interval == 0:
            self._move_targets()
        return stats
