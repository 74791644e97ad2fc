"""Deep Q-Network (Mnih et al., 2015, Nature 518).

An action's value is its reward plus the discounted value of the best action after it. A network is fitted to that
Bellman equation on transitions sampled from a replay buffer. The right-hand side comes from a target network, a delayed
copy that keeps the targets stable. The agent is epsilon-greedy: it takes the best action, or sometimes a random one.

To try another loss, override `DQN.loss` in a subclass.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from rlnb.buffers.prioritized import PrioritizedReplayBuffer
from rlnb.buffers.replay import ReplayBufferSamples, td_targets
from rlnb.checks import Count, Flag, Fraction, Limit, NonNegative, Period, Whole
from rlnb.engines.protocol import Engine, Stats
from rlnb.errors import UsageError, notice
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.q_networks import DQNCnnPolicy, DQNPolicy, MultiInputDQNPolicy, QNetwork
from rlnb.schedules import LinearSchedule, Rate
from rlnb.spaces import Obs
from rlnb.training.agent.hyperparameters import BY_NAME, FixedFlag, FixedKeywords
from rlnb.training.agent.learning import learn_with_defaults
from rlnb.training.off_policy import BufferClass, Frequency, OffPolicyAlgorithm


def dqn_loss(
    batch: ReplayBufferSamples, values: Tensor, next_values: Tensor, next_scores: Tensor, *, gamma: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss of algorithm 1, with the paper's error clipping. The three tensors are (batch, actions).

    `next_scores` choose the next action and `next_values` evaluate it. Standard DQN takes both from the target
    network. Double DQN chooses with the online network (van Hasselt et al., 2016, eq. 4), and so overestimates less.
    """
    best = next_scores.argmax(dim=1, keepdim=True)
    targets = td_targets(batch, next_values.gather(1, best), gamma)
    taken = values.gather(1, batch.actions.long())
    losses = functional.smooth_l1_loss(taken, targets, reduction="none")
    weights = getattr(batch, "weights", 1.0)  # Prioritised replay's importance-sampling weights.
    return (weights * losses).mean(), {"td_error": taken - targets}


class EpsilonGreedyAlgorithm(OffPolicyAlgorithm):
    """What DQN shares with QRDQN: exploration, the timing of the target network's updates, and priorities."""

    target_update_interval: int
    exploration_fraction: float
    exploration_initial_eps: float
    exploration_final_eps: float
    exploration_rate: float
    _scheduled_rate: float | None = None

    def _with_priorities_updated(self, batch: ReplayBufferSamples, stats: Stats) -> dict[str, float]:
        errors = stats.pop("td_error", None)
        if isinstance(self.replay_buffer, PrioritizedReplayBuffer):
            if errors is None:
                raise UsageError(
                    "Priorities need each transition's 'td_error' among the diagnostics of loss(). Add it."
                )
            self.replay_buffer.update_priorities(batch.indices, errors)  # type: ignore[attr-defined]
        return stats

    def _explore(self, engine: Engine, obs: Obs, steps_this_round: int) -> np.ndarray:
        if (chance := self.exploration_schedule(self._current_progress_remaining)) != self.exploration_rate:
            self._follow_schedule(chance)
        if self.num_timesteps < self.learning_starts:
            chance = 1.0
        elif self._has_own_predict:
            return np.asarray(self.predict(obs, deterministic=False)[0]) - self.action_space.start
        actions = engine.act(obs) if chance < 1 else np.empty(self.n_envs, np.int64)
        for env in range(self.n_envs):
            if (draw := self._generator.random()) < chance:
                actions[env] = draw / chance * self._choices  # Below `chance` a draw is still uniform.
        return actions

    def _follow_schedule(self, rate: float) -> None:
        if self._scheduled_rate not in (None, self.exploration_rate):
            notice(
                "Training takes exploration_rate from a schedule, so the value that was set is replaced. Set "
                "exploration_initial_eps and exploration_final_eps, or exploration_schedule."
            )
        vars(self).update(exploration_rate=rate, _scheduled_rate=rate)

    def _stepped(self, engine: Engine, ended: list[int]) -> None:
        vec_steps = (self._steps_before + self.num_timesteps) // self.n_envs
        if vec_steps % (self.target_update_interval // self.n_envs or 1) == 0:
            self._move_targets()

    def _restart(self) -> None:
        # The interval between target updates continues when a new run counts from 0.
        self._steps_before += self.num_timesteps
        super()._restart()

    def predict(
        self, observation: Obs, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """`(action, state)`. Unless `deterministic`, each action is random with the chance `exploration_rate`."""
        actions, state = super().predict(observation, state, episode_start, deterministic)
        if deterministic:
            return actions, state
        random = np.random.randint(self._choices, size=actions.shape) + self.action_space.start
        return np.where(np.random.random(actions.shape) < self.exploration_rate, random, actions).astype(
            actions.dtype
        ), state

    def _policy_arguments(self) -> dict[str, Any]:
        if not isinstance(self.action_space, spaces.Discrete):
            others = "SAC, TD3 or PPO" if isinstance(self.action_space, spaces.Box) else "PPO or A2C"
            raise UsageError(
                f"{type(self).__name__} needs Discrete actions, and these are {self.action_space}. Use {others}."
            )
        return super()._policy_arguments()

    def _build(self) -> None:
        self._choices, self._steps_before, self.exploration_rate = int(self.action_space.n), 0, 0.0
        self._scheduled_rate = self.exploration_rate
        super()._build()
        self._setting_changed("exploration_fraction")

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name.startswith("exploration_"):
            self.exploration_schedule = self._stock_schedule()

    def _stock_schedule(self) -> LinearSchedule:
        return LinearSchedule(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction)

    def _gauges(self) -> dict[str, float]:
        return {"rollout/exploration_rate": self.exploration_rate}

    def _users_attributes(self, exclude: set[str], include: set[str]) -> dict[str, Any]:
        if self.exploration_schedule != self._stock_schedule():
            notice("A checkpoint does not hold an exploration_schedule of your own. Set it again after loading.")
        return super()._users_attributes(exclude, include)

    def _loop_state(self) -> dict[str, Any]:
        return super()._loop_state() | {"steps_before": self._steps_before, "exploration_rate": self.exploration_rate}

    def _restore_loop(self, state: dict[str, Any]) -> None:
        super()._restore_loop(state)
        self._steps_before, self.exploration_rate = state["steps_before"], state["exploration_rate"]
        self._scheduled_rate = self.exploration_rate


class DQN(EpsilonGreedyAlgorithm):
    """Deep Q-Network: for Discrete actions, when env steps are expensive.

    Args:
        policy: "MlpPolicy", "CnnPolicy" for images, "MultiInputPolicy" for Dicts, or a policy class.
        env: An id, an env or a vec env.
        learning_rate: A number, or a function of the progress remaining, from 1 down to 0.
        buffer_size: The replay buffer's capacity. Memory is allocated as it fills.
        learning_starts: Steps of random actions before the first update.
        batch_size: Transitions in one update.
        tau: The target network's Polyak averaging coefficient. 1 copies the online network.
        gamma: The discount factor.
        train_freq: Update after this many steps of the vec env, or after `(n, "episode")`.
        gradient_steps: How many updates to make then. -1 makes one for each transition collected.
        replay_buffer_class, replay_buffer_kwargs: `HerReplayBuffer`, `PrioritizedReplayBuffer`, or your own.
        optimize_memory_usage: Store each observation once rather than twice. Sampling is slower.
        n_steps: Use n-step returns: sum this many rewards before bootstrapping.
        target_update_interval: Update the target network after this many env steps.
        exploration_fraction: The fraction of the run over which epsilon, the chance of a random action, falls.
        exploration_initial_eps, exploration_final_eps: Epsilon at the start, and after that fraction.
        max_grad_norm: Gradients are clipped to this norm.
        double_q: Double DQN.
        dueling: Learn each state's value and each action's advantage separately (Wang et al., 2016).

    The other arguments are as in `PPO`, and `policy_kwargs` go to `DQNPolicy`.
    """

    learning_rate: Rate = 1e-4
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
    exploration_fraction: NonNegative = 0.1
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.05
    max_grad_norm: Limit = 10
    double_q: Annotated[Flag, BY_NAME] = False
    dueling: Annotated[FixedFlag, BY_NAME] = False

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": DQNPolicy,
        "CnnPolicy": DQNCnnPolicy,
        "MultiInputPolicy": MultiInputDQNPolicy,
    }
    learn = learn_with_defaults(log_interval=4, tb_log_name="DQN")

    def loss(self, batch: ReplayBufferSamples) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on one minibatch, and diagnostics to log under `train/`. Override it to train on your own."""
        with torch.no_grad():
            next_values = self.q_net_target(batch.next_observations)
            next_scores = self.q_net(batch.next_observations) if self.double_q else next_values
        return dqn_loss(batch, self.q_net(batch.observations), next_values, next_scores, gamma=self.gamma)

    def _update(self, batch: ReplayBufferSamples) -> dict[str, float]:
        return self._with_priorities_updated(batch, self._descend("q_net", batch, self.max_grad_norm))

    @property
    def q_net(self) -> QNetwork:
        return self.policy.q_net

    @q_net.setter
    def q_net(self, network: Any) -> None:
        self.policy.q_net = network

    @property
    def q_net_target(self) -> QNetwork:
        return self.policy.q_net_target

    @q_net_target.setter
    def q_net_target(self, network: Any) -> None:
        self.policy.q_net_target = network

    def _policy_arguments(self) -> dict[str, Any]:
        return super()._policy_arguments() | ({"dueling": True} if self.dueling else {})
