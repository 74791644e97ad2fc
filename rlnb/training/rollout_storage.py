"""Storing an on-policy rollout, and bootstrapping its truncated episodes."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from operator import itemgetter

import numpy as np
import torch

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, map_arrays, stack
from rlnb.training.callbacks.base import StepLocals
from rlnb.training.collector import Columns
from rlnb.vec.base import VecEnvStepReturn
from rlnb.vec.stand_ins import StandIns

# A step, an env, and the observation that followed.
Truncation = tuple[int, int, Obs]
# From steps, envs and the observations that followed, to their values.
ValuesAfter = Callable[[np.ndarray, np.ndarray, Obs], np.ndarray]


class RolloutStorage:
    def __init__(self, buffer: RolloutBuffer, truncations: list[Truncation]) -> None:
        self.buffer, self.truncations = buffer, truncations
        self._add = self._add_tensors if is_overridden(buffer, "add") else buffer._store

    def is_complete(self) -> bool:
        return self.buffer.pos == len(self.buffer.rewards)

    def store(
        self,
        obs: Obs,
        episode_starts: np.ndarray,
        columns: Columns,
        outcome: VecEnvStepReturn,
        ended: Sequence[int],
        stand_ins: StandIns | None,
    ) -> bool:
        buffer, rewards = self.buffer, outcome[1]
        if stand_ins is not None:
            obs, rewards, columns = stand_ins.rows(obs, rewards, columns)
            self.truncations += self._borrowed_truncations(stand_ins, outcome)
        self._add(obs, columns["actions"], rewards, episode_starts, columns["values"], columns["log_probs"])
        for name in buffer.extra_columns:
            getattr(buffer, name)[buffer.pos - 1] = columns[name]
        for env in ended:
            if (info := outcome[3][env]).get("TimeLimit.truncated") and "terminal_observation" in info:
                self.truncations.append((buffer.pos - 1, env, info["terminal_observation"]))
        return buffer.pos == len(buffer.rewards)

    def _add_tensors(self, obs: Obs, actions: np.ndarray, *columns: np.ndarray) -> None:
        """An `add` of the user's gets what SB3 would give it."""
        rewards, episode_starts, values, log_probs = columns
        actions = actions.reshape(-1, *self.buffer.action_space.shape or ())
        self.buffer.add(obs, actions, rewards, episode_starts, torch.tensor(values)[:, None], torch.tensor(log_probs))

    def _borrowed_truncations(self, stand_ins: StandIns, outcome: VecEnvStepReturn) -> list[Truncation]:
        new_obs, _, dones, infos = outcome
        return [(self.buffer.pos, env, last) for env, last in stand_ins.truncations(new_obs, dones, infos)]

    def callback_locals(self, obs: Obs, columns: Columns, env_actions: np.ndarray, step_locals: StepLocals) -> None:
        actions = columns["actions"].reshape(env_actions.shape).astype(env_actions.dtype)
        step_locals.update(actions=actions, clipped_actions=env_actions, n_steps=self.buffer.pos - 1)
        step_locals.columns = columns | {"obs_tensor": obs}

    def replace_rewards(self, rewards: np.ndarray) -> None:
        self.buffer.rewards[self.buffer.pos - 1] = rewards

    def truncations_by_reset(self, obs: Obs, episode_starts: np.ndarray) -> list[Truncation]:
        """A reset truncates the episodes under way, at the last stored step."""
        under_way = (~episode_starts).nonzero()[0].tolist() if self.buffer.pos else []
        return [(self.buffer.pos - 1, env, map_arrays(itemgetter(env), obs)) for env in under_way]

    def finish(self, values_after: ValuesAfter, obs: Obs, episode_starts: np.ndarray) -> None:
        """Compute returns and advantages, given the observations that follow the last step."""
        buffer, n_envs = self.buffer, self.buffer.n_envs
        # Bootstrap truncated episodes: the last reward gains the discounted value of what would have followed.
        while batch := self.truncations[-n_envs:]:
            # The batch is repeated up to one size, which an engine has to record only once.
            steps, envs, observations = zip(*islice(cycle(batch), n_envs), strict=True)
            values = values_after(np.array(steps), np.array(envs), stack(buffer.observation_space, observations))
            buffer.rewards[steps[: len(batch)], envs[: len(batch)]] += buffer.gamma * values.ravel()[: len(batch)]
            del self.truncations[-n_envs:]
        last_values = values_after(np.full(n_envs, buffer.pos - 1), np.arange(n_envs), obs)
        buffer.compute_returns_and_advantage(torch.from_numpy(last_values.ravel()), episode_starts)
