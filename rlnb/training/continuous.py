"""What SAC, TD3 and their relatives share: Box actions, exploring by added noise, and critics."""

from typing import Annotated, Any

import numpy as np
from gymnasium import spaces

from rlnb.buffers.prioritized import PrioritizedReplayBuffer
from rlnb.engines.protocol import Engine
from rlnb.errors import UsageError
from rlnb.nets.continuous import ContinuousCritic
from rlnb.nets.distributions import sampling_with
from rlnb.nets.noise import ActionNoise, NormalActionNoise, VectorizedActionNoise
from rlnb.spaces import Obs, get_action_dim
from rlnb.training.off_policy import OffPolicyAlgorithm


def _noise(name: str, value: Any) -> ActionNoise | None:
    if value is None or isinstance(value, ActionNoise):
        return value
    raise UsageError(f"{name}={value!r} is not valid. Give an ActionNoise, such as NormalActionNoise(0, 0.1).")


Noise = Annotated[ActionNoise | None, _noise]


class ContinuousAlgorithm(OffPolicyAlgorithm):
    action_noise: ActionNoise | None

    @property
    def actor(self) -> Any:
        return self.policy.actor

    @actor.setter
    def actor(self, network: Any) -> None:
        self.policy.actor = network

    @property
    def critic(self) -> ContinuousCritic:
        return self.policy.critic

    @critic.setter
    def critic(self, network: Any) -> None:
        self.policy.critic = network

    @property
    def critic_target(self) -> ContinuousCritic:
        return self.policy.critic_target

    @critic_target.setter
    def critic_target(self, network: Any) -> None:
        self.policy.critic_target = network

    def _policy_arguments(self) -> dict[str, Any]:
        if not isinstance(self.action_space, spaces.Box):
            others = "DQN, PPO or A2C" if isinstance(self.action_space, spaces.Discrete) else "PPO or A2C"
            raise UsageError(
                f"{type(self).__name__} needs Box actions, and these are {self.action_space}. Use {others}."
            )
        return super()._policy_arguments()

    def _build(self) -> None:
        super()._build()
        if isinstance(self.replay_buffer, PrioritizedReplayBuffer):
            raise UsageError(
                f"{type(self).__name__} does not use priorities; only DQN and QRDQN do. Leave the buffer class out."
            )
        self._fit_noise()

    def _setting_changed(self, name: str) -> None:
        super()._setting_changed(name)
        if name == "action_noise":
            self._fit_noise()

    def _fit_noise(self) -> None:
        """Give each env its own copy of the noise, and each component of an action its own draw."""
        noise, size = self.action_noise, get_action_dim(self.action_space)
        if isinstance(noise, VectorizedActionNoise) and noise.n_envs != self.n_envs:
            noise = noise.base_noise
        if isinstance(noise, NormalActionNoise):
            noise._spread_over(size)
        if noise is not None and self.n_envs > 1 and not isinstance(noise, VectorizedActionNoise):
            noise = VectorizedActionNoise(noise, self.n_envs)
        vars(self)["action_noise"] = noise

    def _start_episodes(self) -> None:
        super()._start_episodes()
        self._fit_noise()
        if self.action_noise is not None:
            self.action_noise.reset()

    def _is_warming_up(self) -> bool:
        return self.num_timesteps < self.learning_starts

    def _explore(self, engine: Engine, obs: Obs, steps_this_round: int) -> np.ndarray:
        if self._is_warming_up():
            actions = 2 * self._generator.random((self.n_envs, self.replay_buffer.action_dim), np.float32) - 1
        elif self._has_own_predict:
            actions = self.policy.scale_action(self.predict(obs, deterministic=False)[0]).reshape(self.n_envs, -1)
        else:
            actions = engine.act(obs)
        if self.action_noise is None:
            return actions
        with sampling_with(self._generator):
            noise = np.reshape(self.action_noise(), (self.n_envs, -1))
        return np.minimum(np.maximum(actions + noise, -1), 1, dtype=np.float32)

    def _stepped(self, engine: Engine, ended: list[int]) -> None:
        if ended and isinstance(self.action_noise, VectorizedActionNoise):
            self.action_noise.reset(ended)
        elif ended and self.action_noise is not None:
            self.action_noise.reset()
