"""The callback that a model adds by itself when it trains on `self_play` envs."""

from collections import deque
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym

from rlnb.errors import UsageError
from rlnb.training.callbacks.base import BaseCallback, CallbackList
from rlnb.training.self_play.opponents import WRAP_THE_GAME, Snapshot, require_fit
from rlnb.vec.base import VecEnv, layers

# Each model's snapshots, which outlast a run and a change of env.
_pools: WeakKeyDictionary[Any, deque[Snapshot]] = WeakKeyDictionary()


def with_self_play(callback: BaseCallback | None, env: VecEnv) -> BaseCallback | None:
    metadata = getattr(layers(env)[-1], "metadata", None)
    if not isinstance(metadata, dict) or "self_play" not in metadata:
        return callback
    return CallbackList([SelfPlayCallback(**metadata["self_play"]), callback])


class SelfPlayCallback(BaseCallback):
    """Sends snapshots of the model to its envs, and logs the scores that come back."""

    def __init__(self, pool_size: int, snapshot_freq: int, evaluates: bool, eval_freq: int) -> None:
        super().__init__()
        self._pool_size, self._snapshot_freq = pool_size, snapshot_freq
        self._evaluates, self._eval_freq = evaluates, eval_freq

    def _on_training_start(self) -> None:
        if self._pool_size or self._evaluates:
            self._require_same_view()
        if self._pool_size:
            _pools[self.model] = pool = deque(_pools.get(self.model) or [Snapshot(self.model)], self._pool_size)
            self.training_env.env_method("_take_snapshots", list(pool), replace=True)

    def _require_same_view(self) -> None:
        """A snapshot plays on the game itself, without the wrappers between the game and the model."""
        env = self.training_env
        require_fit("The model", self.model, *(env.env_method("_game_spaces", indices=[0])[0]))
        for kind in (gym.ObservationWrapper, gym.ActionWrapper):
            if any(env.env_is_wrapped(kind)):
                raise UsageError(f"The self_play env is inside an {kind.__name__}. {WRAP_THE_GAME}")

    def _has_passed(self, frequency: int) -> bool:
        return self.num_timesteps % frequency < self.model.n_envs

    def _on_step(self) -> bool:
        if scores := self.locals["infos"][0].get("self_play"):
            self.model._report.measured(self.num_timesteps, scores)
        if self._pool_size and self._has_passed(self._snapshot_freq):
            _pools[self.model].append(snapshot := Snapshot(self.model))
            self.training_env.env_method("_take_snapshots", [snapshot])
        if self._evaluates and self._has_passed(self._eval_freq):
            self.training_env.env_method("_request_evaluation", Snapshot(self.model), indices=[0])
        return True
