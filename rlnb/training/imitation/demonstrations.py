"""Recorded episodes, checked and put in the form in which a model stores its own steps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError, suggest
from rlnb.masks import MaskLayout
from rlnb.nets.inputs import as_batch, rows_in
from rlnb.spaces import Obs, map_leaves, stack
from rlnb.training.policies import as_action

_KEYS = ("observations", "actions", "rewards", "episode_starts", "action_masks")


class Demonstrations(NamedTuple):
    # As the policy gets them, and as its network gives them.
    inputs: Obs
    actions: np.ndarray
    episode_starts: np.ndarray
    masks: np.ndarray | None


def is_recorded(teacher: object) -> bool:
    return isinstance(teacher, Mapping | list | tuple) or hasattr(teacher, "episodes")


def network_actions(policy: Any, actions: np.ndarray) -> np.ndarray:
    """The inverse of the policy's `ActionMap`."""
    space = policy.action_space
    if isinstance(space, spaces.Box):
        actions = policy.scale_action(actions) if policy.squash_output else actions
    else:
        actions = actions - getattr(space, "start", 0)
    return np.reshape(actions, (len(actions), -1)).astype(np.float32)


def _episode(model: Any, given: Any) -> tuple[Obs, np.ndarray, np.ndarray, np.ndarray | None]:
    if isinstance(given, tuple) and len(given) == 2:
        given = dict(zip(_KEYS, given, strict=False))
    if not hasattr(given, "keys") or not {"observations", "actions"} <= given.keys():
        raise UsageError("A recorded episode is (observations, actions), or a dict with those two keys.")
    for key in given.keys() - _KEYS:
        raise UsageError(f"A recorded episode has the key {key!r}. {suggest(key, _KEYS)}")
    observations, actions, space = given["observations"], list(given["actions"]), model.action_space
    if (
        isinstance(observations, list)
        and observations
        and isinstance(model.observation_space, spaces.Dict | spaces.Tuple)
    ):
        observations = stack(model.observation_space, observations)
    batch = as_batch(observations, model.observation_space)[0]
    if not actions or rows_in(batch) - len(actions) not in (0, 1):  # The last observation may be there too.
        raise UsageError(
            f"A recorded episode has {rows_in(batch)} observations and {len(actions)} actions. Give one each."
        )
    for step, action in enumerate(actions):
        if as_action(action, space) is None:
            raise UsageError(f"The recorded action {action!r} at step {step} is not in the action space, {space}.")
    taken, masks = np.array([as_action(each, space) for each in actions]), given.get("action_masks")
    if model._takes_masks:
        layout = MaskLayout(space)
        masks = np.ones((len(taken), layout.size), bool) if masks is None else layout.given(masks, len(taken))
        if not (is_legal := layout.allows(masks, taken)).all():
            raise UsageError(f"The recorded action at step {is_legal.argmin()} is one that its mask rules out.")
    starts = np.array(given.get("episode_starts", np.arange(len(taken)) == 0), bool)
    if starts.shape != (len(taken),):
        raise UsageError(f"episode_starts has the shape {starts.shape}. Give one bool for each action.")
    return map_leaves(lambda _, part: part[: len(taken)], model.observation_space, batch), taken, starts, masks


class Recording:
    def __init__(self, model: Any, teacher: Any) -> None:
        given = getattr(teacher, "episodes", teacher)
        episodes = [_episode(model, each) for each in (given if isinstance(given, list) else [given])]
        if not episodes:
            raise UsageError("There is no recorded episode. In the player, press 'Keep episode' after playing one.")
        observations, actions, starts, masks = zip(*episodes, strict=True)
        self._raw = map_leaves(lambda _, *parts: np.concatenate(parts), model.observation_space, *observations)
        self._rest = network_actions(model.policy, np.concatenate(actions)), np.concatenate(starts)
        self._masks = np.concatenate(masks) if model._takes_masks else None

    def under_statistics_of(self, model: Any) -> Demonstrations:
        return Demonstrations(model._observe(self._raw), *self._rest, self._masks)
