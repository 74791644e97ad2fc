"""One form for whatever can act: a function, an object with `predict`, a model, an exported file, or "random"."""

import inspect
import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.compat.rllib import RllibPolicy, is_rllib
from rlnb.errors import UsageError
from rlnb.masks import MaskLayout
from rlnb.nets.inputs import rows_in
from rlnb.spaces import Obs, map_arrays

_KINDS = "a model, a function from an observation to an action, an object with predict(), an exported file or 'random'"


def is_model(policy: object) -> bool:
    return hasattr(type(policy), "_evaluating_on")


def require_policy(name: str, policy: Any) -> None:
    is_file = isinstance(policy, str | os.PathLike) or isinstance(getattr(policy, "path", None), Path)
    if isinstance(policy, type) or not (is_file or is_rllib(policy) or hasattr(policy, "predict") or callable(policy)):
        raise UsageError(f"{name} is {policy!r:.200}, which cannot act. Give {_KINDS}.")
    if is_file and policy != "random" and not hasattr(policy, "predict"):
        from rlnb.exporting.running import require_exported

        require_exported(Path(getattr(policy, "path", policy)).expanduser())


def labelled(name: str, policies: Any) -> dict[str, Any]:
    if not isinstance(policies, Mapping) or not all(isinstance(label, str) and label for label in policies):
        raise UsageError(f"{name} must be a dict of labels and policies, such as {{'rule': f, 'random': 'random'}}.")
    return dict(policies)


def name_of(policy: Any) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.path.basename(policy)
    return getattr(policy, "__name__", type(policy).__name__).replace("<lambda>", "A function")


def as_action(action: Any, space: spaces.Space) -> Any:
    """In the space's shape and dtype, or None if it is not in the space. It is never rounded or clipped to fit."""
    try:
        member = action if space.shape is None else np.reshape(action, space.shape).astype(space.dtype)
        if space.contains(member) and (space.shape is None or np.allclose(np.ravel(member), np.ravel(action))):
            return member
    except (TypeError, ValueError):
        pass
    return None


class Policy:
    """SB3's `predict`, on batches of raw observations. The source is asked about one at a time."""

    # It is given masks where the env has any, and needs none.
    _takes_masks = True

    def __init__(
        self, source: Any, observation_space: spaces.Space, action_space: spaces.Space, seed: Any = None, name: str = ""
    ) -> None:
        self.name, self._space = name or name_of(source), deepcopy(action_space)
        require_policy(name or "The policy", source)
        self._generator = np.random.default_rng(seed)
        self._space.seed(int(self._generator.integers(2**31)))
        if isinstance(source, str) and source == "random":
            source = self._random
        elif is_rllib(source):
            source = RllibPolicy(source)
        elif not callable(source) and not hasattr(source, "predict"):
            from rlnb.exporting.running import ExportedPolicy

            source = ExportedPolicy(Path(getattr(source, "path", source)).expanduser(), observation_space)
        self._has_state, self._prepare = hasattr(source, "predict"), _preparation(source)
        self._function = source.predict if self._has_state else source
        self._keywords = _keywords_of(self._function) & (_STATEFUL if self._has_state else {"action_masks"})
        self.reads_masks = "action_masks" in self._keywords and getattr(source, "_takes_masks", True)

    def _random(self, obs: Obs, action_masks: np.ndarray | None = None) -> Any:
        if action_masks is None:
            return self._space.sample()
        return MaskLayout(self._space).sample(action_masks[None], self._generator)[0]

    def one(self, obs: Obs, state: Any, mask: np.ndarray | None, deterministic: bool = True) -> tuple[Any, Any]:
        """The action, and the state for the next call. None is the state at an episode's start."""
        given = {"state": state, "episode_start": np.array([state is None]), "deterministic": deterministic}
        given |= {"action_masks": mask} if self.reads_masks else {}
        result = self._function(self._prepare(obs), **{name: given[name] for name in self._keywords & given.keys()})
        if self._has_state and not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError(f"{self.name}.predict returned {result!r:.200}. As in SB3, it must give (action, state).")
        chosen, state = result if self._has_state else (result, None)
        if (action := as_action(chosen, self._space)) is None:
            raise UsageError(
                f"{self.name} chose {chosen!r:.200} for the observation {obs!r:.200}, and that is not in the action "
                f"space, {self._space}. Round or clip it there."
            )
        return action, state

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[Any, list[Any]]:
        results = []
        for row in range(rows_in(observation)):
            is_start = state is None or (episode_start is not None and episode_start[row])
            mask = None if action_masks is None else action_masks[row]
            obs = map_arrays(itemgetter(row), map_arrays(np.array, observation))
            results.append(self.one(obs, None if is_start else state[row], mask, deterministic))
        actions, states = zip(*results, strict=True)
        return actions if self._space.shape is None else np.array(actions), list(states)


_STATEFUL = {"state", "episode_start", "deterministic", "action_masks"}


def _keywords_of(function: Callable[..., Any]) -> set[str]:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # A built-in function.
        return set()
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {*parameters, *(_STATEFUL - {"action_masks"} if takes_any else ())}


def _preparation(source: Any) -> Callable[[Obs], Obs]:
    """A model of rlnb's or SB3's needs its own statistics applied."""
    if is_model(source):
        return source._observe
    normalizer = source.get_vec_normalize_env() if hasattr(source, "get_vec_normalize_env") else None
    return (lambda obs: obs) if normalizer is None else normalizer.normalize_obs
