"""PPO with memory, from an LSTM (Hochreiter and Schmidhuber, 1997), and optionally with action masks.

Where one observation does not show the whole state, the best action depends on earlier ones. The actor and the critic
therefore read a summary h of the episode so far, which starts at zero:

    h_t = LSTM(h_{t-1}, o_t),    a_t ~ pi(a | h_t),    V_t = V(h_t)

The loss is PPO's. Its gradient must flow back through h, so a minibatch is made of sequences of consecutive steps.
Each begins from the state that the rollout stored ("stored state", Kapturowski et al., 2019, section 3).
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from torch import Tensor

from rlnb import checks
from rlnb.algorithms.ppo import PPO
from rlnb.buffers.recurrent import RecurrentRolloutBuffer
from rlnb.buffers.rollout import Column
from rlnb.checks import Count
from rlnb.engines.protocol import LossCall
from rlnb.errors import UsageError, notice
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.ppo_variants.recurrent import (
    RecurrentActorCriticCnnPolicy,
    RecurrentActorCriticPolicy,
    RecurrentMultiInputActorCriticPolicy,
    unpacked,
)
from rlnb.spaces import Obs
from rlnb.training.agent.hyperparameters import BY_NAME, FixedFlag
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.collector import Columns
from rlnb.training.masking import TakesMasks
from rlnb.vec.base import layers


class RecurrentPPO(TakesMasks, PPO):
    """PPO with an LSTM, for envs whose observations hide part of the state.

    Args:
        policy: "MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy", or a policy class.
        n_steps: Steps of each env in one rollout. No gradient flows further back than this, or than `batch_size`.
        batch_size: Transitions in one minibatch: a multiple of `n_steps`, or a part of it. None takes them all.
        use_masking: Take only legal actions, as `MaskablePPO` does.

    The other arguments are as in `PPO`, and `policy_kwargs` go to `RecurrentActorCriticPolicy`.
    """

    n_steps: Count = 128
    batch_size: Annotated[int | None, checks.optional(checks.count)] = 128  # type: ignore[assignment]
    use_masking: Annotated[FixedFlag, BY_NAME] = False

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpLstmPolicy": RecurrentActorCriticPolicy,
        "CnnLstmPolicy": RecurrentActorCriticCnnPolicy,
        "MultiInputLstmPolicy": RecurrentMultiInputActorCriticPolicy,
    }
    policy: RecurrentActorCriticPolicy
    rollout_buffer: RecurrentRolloutBuffer
    _states: np.ndarray
    rollout_buffer_class = RecurrentRolloutBuffer
    _not_inherited = ("rollout_buffer_class", "rollout_buffer_kwargs")
    learn = learn_with_defaults(log_interval=1, tb_log_name="RecurrentPPO")

    def _evaluate_actions(self, batch: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        """What `PPO.loss` works from. `RecurrentRolloutBuffer` describes the batch."""
        masks = {"action_masks": batch.action_masks} if self.use_masking else {}
        return self.policy.evaluate_actions(
            batch.observations, batch.actions, batch.lstm_states, batch.episode_starts, **masks
        )

    def _columns(self) -> dict[str, Column]:
        """The states before each step: the actor's hidden and cell state, then the critic's."""
        depth, _, width = self.policy.lstm_hidden_state_shape
        return super()._columns() | {"lstm_states": Column((4, depth, width))}

    def _act(self, obs: Obs) -> Columns:
        if self.use_sde:
            self._reset_noise_if_due()
        if len(self._states) != self.n_envs:
            self._forget()
        masks = {"action_masks": self._action_masks()} if self.use_masking else {}
        inputs = obs, self._states, self._collector.episode_starts, masks
        actions, values, log_probs, self._next_states = self._engines.current.act(inputs)
        return {"actions": actions, "values": values, "log_probs": log_probs, "lstm_states": self._states, **masks}

    def _count_step(self, ended: list[int]) -> None:
        """Only a step that has been stored moves the state on."""
        super()._count_step(ended)
        self._states = self._next_states

    def _values_after(self, steps: np.ndarray, envs: np.ndarray, obs: Obs) -> np.ndarray:
        """A truncated episode's last observation is valued with the memory of that episode."""
        stored = self.rollout_buffer.lstm_states
        is_last = (steps == len(stored) - 1)[:, None, None, None]
        states = np.where(is_last, self._states[envs], stored[(steps + 1) % len(stored), envs])
        starts = np.zeros(len(envs), np.float32)
        return self._engines.current.evaluate(self.policy.predict_values, obs, unpacked(states).vf, starts)

    def act(self, raw_obs: Obs, deterministic: bool = True, action_masks: Any = None) -> np.ndarray:
        """The action for the first observation of an episode. For later ones, use `act_with_state`."""
        notice("act() gives a recurrent policy no memory. Use action, state = model.act_with_state(obs, state).")
        return self.act_with_state(raw_obs, None, None, deterministic, action_masks)[0]

    def act_with_state(
        self,
        raw_obs: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """`predict` for raw observations, through the model's statistics. Pass the state back, or None to start."""
        with self._control.hold():
            return self.predict(self._observe(raw_obs), state, episode_start, deterministic, action_masks)

    @property
    def _takes_masks(self) -> bool:  # type: ignore[override]
        return self.use_masking

    _needs_masks = _takes_masks

    def _forget(self) -> None:
        self._states = self._next_states = np.zeros((self.n_envs, *self._columns()["lstm_states"].shape), np.float32)

    def _restart(self) -> None:
        super()._restart()
        self._forget()

    def _check_batch_size(self) -> None:
        size, steps = self.batch_size, self.n_steps
        if size is not None and steps < size < steps * self.n_envs and size % steps:
            notice(
                f"A minibatch holds whole sequences of n_steps={steps}, so batch_size={size} is rounded down to "
                f"{size // steps * steps}."
            )

    def _prepare(self, steps: int) -> None:
        if getattr(layers(self.env)[-1], "_resets_on_next_step", False):
            raise UsageError(
                "This Gymnasium vector env spends a step on each reset, which would break the sequences that "
                "RecurrentPPO learns from. Use rlnb.make_vec_env, or make_vec(..., vectorization_mode='sync')."
            )
        super()._prepare(steps)

    def _examples(self) -> tuple[Obs, list[LossCall]]:
        obs, losses = super()._examples()
        states = np.zeros((self.n_envs, *self._states.shape[1:]), np.float32)
        masks = {"action_masks": self._all_legal()} if self.use_masking else {}
        return (obs, states, np.ones(self.n_envs, bool), masks), losses

    def _loop_state(self) -> dict[str, Any]:
        return super()._loop_state() | {"lstm_states": self._states}

    def _restore_loop(self, state: dict[str, Any]) -> None:
        super()._restore_loop(state)
        self._states = np.asarray(state["lstm_states"], np.float32).reshape(-1, *self._states.shape[1:])
