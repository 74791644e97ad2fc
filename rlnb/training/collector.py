"""Gathering one rollout. It can be left after any env step and taken up again."""

from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.nets.distributions import sampling_with
from rlnb.spaces import Obs, map_arrays, stack
from rlnb.training import uneventful
from rlnb.training.control import Halt


@dataclass
class Collector:
    """The part of a rollout under way that is not in the buffer."""

    # (step, env, the observation that followed) for each episode that was cut short rather than ended.
    cuts: list[tuple[int, int, Obs]] = field(default_factory=list)
    noise: np.ndarray | None = None
    values_missing: bool = False

    def collect(self, model: Any, engine: Any, callback: Any, step_locals: Any) -> None:
        """Step the env until the buffer is full."""
        buffer, cursor, control, report = model.rollout_buffer, model._cursor, model._control, model._report
        to_env, (steps, n_envs) = model.policy._action_map, buffer.rewards.shape
        if self.noise is None:
            self.noise = engine.draw_noise(model._generator, steps, n_envs)
        noise = [None] * steps if self.noise is None else self.noise
        state, use_sde = vars(model), model.use_sde  # The model's __setattr__ would be a twentieth of a step.
        is_unwatched = callback is None and type(buffer) is RolloutBuffer and "add" not in vars(buffer)
        cursor.allow_shortcut(is_unwatched)
        to_take: Any = zip(range(buffer.pos, steps), repeat(None))
        if cursor.normalize_by(engine.normalize_step) and is_unwatched and uneventful.is_plain(cursor.env.venv):
            to_take, self.values_missing = uneventful.eventful_steps(model, engine, noise), True

        for step, begun in to_take:
            if begun is None and cursor.stale:
                if model.env.num_envs != n_envs:
                    raise Halt
                self.start_episodes(model)
            if use_sde and (step == 0 or (model.sde_sample_freq > 0 and step % model.sde_sample_freq == 0)):
                with sampling_with(model._generator):
                    model.policy.reset_noise(n_envs)
            obs = cursor.obs
            if begun is None:
                actions, values, log_probs = engine.act(obs, noise[step])
                env_actions, taken = to_env(actions), None
            else:
                (actions, values, log_probs), env_actions, taken = begun
            new_obs, rewards, dones, infos, ended = cursor.step(env_actions, taken)

            if (stand_ins := cursor.stand_ins) is None:
                buffer.add(obs, actions, rewards, cursor.episode_starts, values, log_probs)
            else:
                stored = stand_ins.rows(obs, actions, rewards, values, log_probs)
                buffer.add(*stored[:3], cursor.episode_starts, *stored[3:])
                self.cuts += [(step, index, last) for index, last in stand_ins.cuts(new_obs, dones, infos)]
            cursor.advance(new_obs, dones)
            self.values_missing |= values is None
            state["num_timesteps"] += n_envs
            for index in ended:
                if infos[index].get("TimeLimit.truncated") and "terminal_observation" in infos[index]:
                    self.cuts.append((step, index, infos[index]["terminal_observation"]))
            if ended or report._unmonitored is not None:
                report.stepped(model.num_timesteps, rewards, ended, infos, model._normalizer)

            # The step is stored before callbacks run, so that one which saves, raises or stops finds the model whole.
            if callback is not None:
                step_locals.update(new_obs=new_obs, rewards=rewards, dones=dones, infos=infos, n_steps=step)
                step_locals["clipped_actions"] = env_actions
                step_locals["actions"] = actions.reshape(env_actions.shape).astype(env_actions.dtype)
                step_locals.lazy["log_probs"] = partial(torch.tensor, buffer.log_probs[step])
                step_locals.lazy["values"] = partial(_values_as_tensor, engine, obs, values)
                callback.update_locals(step_locals)
                if not callback.on_step():
                    control.stop()
                # A callback may have shaped them in place.
                buffer.rewards[step] = rewards if stand_ins is None else rewards[stand_ins.sources]
            if control.attention:
                raise Halt

    def start_episodes(self, model: Any) -> None:
        """Reset the env. The episodes under way count as cut short at the last stored step."""
        cursor, last = model._cursor, model.rollout_buffer.pos - 1
        under_way = (~cursor.episode_starts).nonzero()[0].tolist() if last >= 0 else []
        cuts = [(last, index, map_arrays(itemgetter(index), cursor.obs)) for index in under_way]
        cursor.reset()
        self.cuts += cuts
        model._report.episodes_restarted(cursor.env)

    def finish(self, model: Any, engine: Any) -> None:
        """Fill in values, returns and advantages."""
        buffer, cursor = model.rollout_buffer, model._cursor
        if self.values_missing:
            every = map_arrays(lambda array: array.reshape(-1, *array.shape[2:]), buffer.observations)
            buffer.values[:] = engine.values(every).reshape(buffer.values.shape)
        if self.cuts:
            # A time limit is no end of the world: the reward of its last step gains the value of what would follow.
            steps, envs, observations = zip(*self.cuts, strict=True)
            values = engine.values(stack(model.observation_space, list(observations)))
            buffer.rewards[steps, envs] += buffer.gamma * values
            self.cuts = []
        engine.compute_returns(buffer, engine.values(cursor.obs), cursor.episode_starts)


def _values_as_tensor(engine: Any, obs: Obs, values: torch.Tensor | None) -> torch.Tensor:
    return torch.from_numpy(engine.values(obs)).unsqueeze(1) if values is None else values
