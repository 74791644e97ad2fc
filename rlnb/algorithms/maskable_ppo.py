"""PPO with invalid action masking (Huang and Ontañón, 2020, arXiv:2006.14171).

An env says which actions are legal in each state. Before the softmax, the logit of every other action is replaced by
a very negative number M (section 3):

    pi'(a | s) = softmax(mask(l(s)))_a,    mask(l(s))_i = l_i(s) if action i is legal in s, else M

So an illegal action is never taken, and its logit gets no gradient. The mask depends on the state alone, so PPO's
gradient for pi' is still a policy gradient (proposition 1), provided that the update uses the same masks as the
rollout did. They are therefore stored with each step. All else is PPO's.
"""

from typing import Any, ClassVar, Self

from torch import Tensor

from rlnb import checks
from rlnb.algorithms.ppo import PPO
from rlnb.engines.protocol import LossCall
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.ppo_variants.maskable import (
    MaskableActorCriticCnnPolicy,
    MaskableActorCriticPolicy,
    MaskableMultiInputActorCriticPolicy,
)
from rlnb.spaces import Obs
from rlnb.training.collector import Columns
from rlnb.training.masking import TakesMasks


class MaskablePPO(TakesMasks, PPO):
    """PPO that takes only legal actions, for Discrete, MultiDiscrete and MultiBinary actions.

    The env gives a mask from `action_masks()`, or as `info["action_mask"]` from `reset` and every `step`. The
    arguments are those of `PPO`, without gSDE's.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MaskableActorCriticPolicy,
        "CnnPolicy": MaskableActorCriticCnnPolicy,
        "MultiInputPolicy": MaskableMultiInputActorCriticPolicy,
    }
    policy: MaskableActorCriticPolicy
    _not_inherited = ("use_sde", "sde_sample_freq")
    _takes_masks = _needs_masks = True

    def _evaluate_actions(self, batch: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        """What `PPO.loss` works from, under pi'. The batch also has `action_masks`, (batch, choices)."""
        return self.policy.evaluate_actions(batch.observations, batch.actions, action_masks=batch.action_masks)

    def _act(self, obs: Obs) -> Columns:
        masks = self._action_masks()
        actions, values, log_probs = self._engines.current.act((obs, masks))
        return {"actions": actions, "values": values, "log_probs": log_probs, "action_masks": masks}

    def _examples(self) -> tuple[Obs, list[LossCall]]:
        obs, losses = super()._examples()
        return (obs, self._all_legal()), losses

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str = "MaskablePPO",
        reset_num_timesteps: bool = True,
        use_masking: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As `PPO.learn`. With `use_masking=False` no masks are read, in this run and when `resume` continues it."""
        self._control.require_idle()
        self._needs_masks = checks.flag("use_masking", use_masking)
        return super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)

    def _loop_state(self) -> dict[str, Any]:
        return super()._loop_state() | {"use_masking": self._needs_masks}

    def _restore_loop(self, state: dict[str, Any]) -> None:
        super()._restore_loop(state)
        self._needs_masks = bool(state["use_masking"])
