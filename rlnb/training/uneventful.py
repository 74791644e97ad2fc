"""A shortcut through a rollout's uneventful steps under `VecNormalize`.

With small envs, passing a step through two vec envs, the cursor and the buffer takes half as long as the envs
themselves. Where no code of the user's would see any of that, this stores the same numbers directly. A step in which
anything else is due, such as an episode's end, is finished by the collector's own loop.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rlnb.fast.coverage import why_overridden
from rlnb.vec.base import VecEnvStepReturn
from rlnb.vec.dummy import DummyVecEnv
from rlnb.vec.finite import all_finite


class Begun(NamedTuple):
    """A step that the vec env inside the normaliser has already taken."""

    chosen: tuple[np.ndarray, None, np.ndarray]
    env_actions: np.ndarray
    results: VecEnvStepReturn


def is_plain(venv: Any) -> bool:
    """Whether the vec env inside the normaliser is a stock one, with one array for each observation."""
    return type(venv) is DummyVecEnv and not why_overridden(venv) and venv._plain_array is not None


def eventful_steps(model: Any, engine: Any, noise: Any) -> Iterator[tuple[int, Begun | None]]:
    """Take the steps that can be taken here, and give each of the others to the caller."""
    while not model.rollout_buffer.full:
        is_ready = not model._cursor.stale and model._report._unmonitored is None
        begun = _take_uneventful(model, engine, noise) if is_ready else None
        yield model.rollout_buffer.pos, begun


def _take_uneventful(model: Any, engine: Any, noise: np.ndarray) -> Begun | None:
    """After each step all is as the collector would have left it, since an env may raise and a widget may look."""
    buffer, cursor, control, to_env = model.rollout_buffer, model._cursor, model._control, model.policy._action_map
    normalizer, venv, state = cursor.env, cursor.env.venv, vars(model)
    (shape, dtype), n_envs = venv._plain_array, venv.num_envs
    buffer.episode_starts[buffer.pos], no_starts = cursor.episode_starts, np.zeros(n_envs, bool)

    for step in range(buffer.pos, len(noise) - 1):
        chosen = actions, _, log_probs = engine.act(cursor.obs, noise[step])
        env_actions = to_env(actions)
        if not all_finite(env_actions):
            break
        raw, rewards = np.empty(shape, dtype), np.empty(n_envs, np.float32)
        venv._moves += 1
        events = venv._group.step(env_actions, raw, rewards)
        if control.attention or (events and any(reset_info is not None for _, reset_info in events.values())):
            dones, infos = venv._dones_and_infos(events)
            return Begun(chosen, env_actions, (raw, rewards, dones, infos))

        normalizer._take_raw(raw, rewards, (), ())
        new_obs, buffer.rewards[step] = engine.normalize_step(normalizer, raw, rewards)
        buffer.observations[step], buffer.actions[step], buffer.log_probs[step] = cursor.obs, actions, log_probs
        cursor.advance(new_obs, no_starts)
        buffer.pos = step + 1
        state["num_timesteps"] += n_envs
    return None
