"""Storing an on-policy rollout, and bootstrapping its truncated episodes."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter

import numpy as np
import torch

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, map_arrays, stack
from rlnb.training.callbacks import StepLocals
from rlnb.training.collector import Step

# A step, an env, and the observation that followed.
Truncation = tuple[int, int, Obs]


class RolloutStorage:
    def __init__(self, buffer: RolloutBuffer, truncations: list[Truncation]) -> None:
        self.buffer, self.truncations = buffer, truncations
        self._wants_tensors = is_overridden(buffer, "add")  # An `add` that was written for SB3 expects them.

    def is_complete(self) -> bool:
        return self.buffer.full

    def store(self, step: Step) -> None:
        buffer, row, obs, rewards, columns = self.buffer, self.buffer.pos, step.obs, step.rewards, step.columns
        if step.stand_ins is not None:
            obs, rewards, columns = step.stand_ins.rows(obs, rewards, columns)
            self.truncations += [(row, *each) for each in step.stand_ins.cuts(step.new_obs, step.dones, step.infos)]
        values, log_probs = columns["values"], columns["log_probs"]
        if self._wants_tensors:
            values, log_probs = torch.as_tensor(values), torch.as_tensor(log_probs)
        buffer.add(obs, columns["actions"], rewards, step.episode_starts, values, log_probs)
        for name in buffer.extra_columns:
            getattr(buffer, name)[row] = columns[name]
        for env in step.ended:
            if step.infos[env].get("TimeLimit.truncated") and "terminal_observation" in step.infos[env]:
                self.truncations.append((row, env, step.infos[env]["terminal_observation"]))

    def callback_locals(self, step: Step, step_locals: StepLocals) -> None:
        env_actions = step_locals["clipped_actions"] = step.env_actions
        step_locals["actions"] = step.columns["actions"].reshape(env_actions.shape).astype(env_actions.dtype)
        step_locals["n_steps"] = self.buffer.pos - 1
        for name in ("values", "log_probs", *self.buffer.extra_columns):
            step_locals.lazy[name] = partial(torch.as_tensor, step.columns[name])

    def replace_rewards(self, step: Step) -> None:
        sources = slice(None) if step.stand_ins is None else step.stand_ins.sources
        self.buffer.rewards[self.buffer.pos - 1] = step.rewards[sources]

    def truncations_by_reset(self, obs: Obs, episode_starts: np.ndarray) -> list[Truncation]:
        """A reset truncates the episodes under way, at the last stored step."""
        under_way = (~episode_starts).nonzero()[0].tolist() if self.buffer.pos else []
        return [(self.buffer.pos - 1, env, map_arrays(itemgetter(env), obs)) for env in under_way]

    def finish(self, values_of: Callable[[Obs], np.ndarray], obs: Obs, episode_starts: np.ndarray) -> None:
        """Compute returns and advantages, given the observations that follow the last step."""
        buffer, n_envs = self.buffer, self.buffer.n_envs
        # Bootstrap truncated episodes: the last reward gains the discounted value of what would have followed.
        while batch := self.truncations[-n_envs:]:
            steps, envs, observations = zip(*batch, strict=True)
            padded = stack(buffer.observation_space, [observations[i % len(batch)] for i in range(n_envs)])
            buffer.rewards[steps, envs] += buffer.gamma * values_of(padded).ravel()[: len(batch)]
            del self.truncations[-n_envs:]
        buffer.compute_returns_and_advantage(torch.from_numpy(values_of(obs).ravel()), episode_starts)
