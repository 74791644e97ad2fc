"""The private methods and attributes of SB3's models that its users override, call or set."""

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import torch

from rlnb.checkpoints.parameters import Variable
from rlnb.compat.uncalled_hooks import refuse_uncalled, refuse_uncalled_in_callbacks, refuse_uncalled_in_policy
from rlnb.errors import UsageError, notice
from rlnb.nets.edits import notice_optimizer_attributes, notice_unlike_target, outline
from rlnb.overrides import is_overridden, is_used_by_subclass
from rlnb.seeding import seeded_torch
from rlnb.training.agent.budget import Budget
from rlnb.training.agent.learning import Learns
from rlnb.training.agent.reporting import Reports
from rlnb.training.agent.saving import Saves
from rlnb.training.callbacks.base import CallbackList, as_callback
from rlnb.vec.base import layers


class Sb3Hooks(Learns, Saves, Reports):
    # The arguments of the run that is starting, while `_setup_learn` runs.
    _starting: tuple[bool, str] | None = None
    _as_built: Mapping[str, Any] = MappingProxyType({})

    def _setup_lr_schedule(self) -> None:
        """Nothing to do: `lr_schedule` always follows `learning_rate`."""

    def _convert_train_freq(self) -> None:
        """Nothing to do: `train_freq` is converted when it is set."""

    def _create_aliases(self) -> None:
        """Nothing to do: `model.actor` and the like always follow the policy."""

    def _init_callback(self, callback: Any, progress_bar: bool = False) -> Any:
        return as_callback(callback, progress_bar) or CallbackList([])

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, Any]:
        """Called as `learn` or `resume` starts, once the counters and logger are set. Gives the total and callback."""
        if not self._starting or self._starting != (reset_num_timesteps, tb_log_name):
            raise UsageError(
                "Only learn() can call _setup_learn, and reset_num_timesteps and tb_log_name have taken effect by "
                "then. Override learn, and pass the values that you want to super().learn."
            )
        return self.num_timesteps + total_timesteps, self._init_callback(callback, progress_bar)

    def _hooked_callback(self, callback: Any, fresh: bool) -> Any:
        if not (is_overridden(self, "_setup_learn") or is_overridden(self, "_init_callback")):
            return callback
        budget, self._starting = self._budget, (fresh, self._budget.tb_log_name)
        try:
            steps = budget.total - self.num_timesteps
            result = self._setup_learn(steps, budget.callback, *self._starting, budget.progress_bar)
        finally:
            self._starting = None
        if not isinstance(result, tuple):
            raise UsageError("_setup_learn must return (total_timesteps, callback), as super()._setup_learn does.")
        self._budget = replace(budget, total=int(result[0]))
        return as_callback(result[1])

    def _run(self, budget: Budget, fresh: bool) -> None:
        self._check_overrides()
        policy = getattr(self.policy, "_orig_mod", self.policy)
        policy._notice_edits()
        if any(map(torch.nn.parameter.is_lazy, policy.parameters())):
            with seeded_torch(self.seed or 0):
                policy._materialize_all()
        for pair in policy.target_pairs():
            notice_unlike_target(*pair)
        for optimizer in self._optimizers():
            notice_optimizer_attributes(optimizer)
        refuse_uncalled_in_callbacks(budget.callback)
        for layer in layers(self.env):
            refuse_uncalled(layer)
        if "policy_kwargs" in self._edited_since_built():
            notice("policy_kwargs has been edited, which has no effect on a built model. Make a new model with it.")
        self._subclass_sets_rates = is_used_by_subclass(self, "_update_learning_rate")
        super()._run(budget, fresh)

    def _constructor_state(self) -> dict[str, Any]:
        """What a load would rebuild, to compare with later."""
        flags = {name: getattr(self.policy, name) for name in ("squash_output", "normalize_images")}
        return flags | {"policy_kwargs": outline(self.policy_kwargs)}

    def _edited_since_built(self) -> list[str]:
        now = self._constructor_state()
        return [name for name, value in self._as_built.items() if value != now[name]]

    def _check_overrides(self) -> None:
        refuse_uncalled(self)
        refuse_uncalled_in_policy(getattr(self.policy, "_orig_mod", self.policy))
        for name in vars(self).keys() & {"rollout_buffer", "replay_buffer"}:
            refuse_uncalled(getattr(self, name))

    def _explores_by_predict(self) -> bool:
        """SB3's off-policy algorithms act through `predict`, so an override of any part of it applies to training."""
        overridable = (self, "predict"), (self.policy, "predict"), (self.policy, "obs_to_tensor")
        return any(is_overridden(*each) for each in overridable)

    def _excluded_save_params(self) -> list[str]:
        """Attributes of a subclass to leave out of checkpoints."""
        return []

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        """The attribute paths of what a checkpoint holds as state dicts, and as lone tensors."""
        return list(super()._stateful_parts()), []

    def _stateful_parts(self) -> dict[str, Any]:
        modules, tensors = self._get_torch_save_params()
        parts = {name: attrgetter(name)(self) for name in (*modules, *tensors)}
        extra = {name: Variable(part) if name in tensors else part for name, part in parts.items() if part is not None}
        return extra | super()._stateful_parts()

    def _users_attributes(self, exclude: set[str], include: set[str]) -> dict[str, Any]:
        if edited := [name for name in self._edited_since_built() if name != "policy_kwargs"]:
            notice(f"A checkpoint rebuilds the policy from policy_kwargs. After loading, set its {edited[0]} again.")
        elsewhere = {*self._excluded_save_params(), *self._stateful_parts()} - {"policy", *self._declared, *include}
        return super()._users_attributes(exclude | elsewhere, include)

    def _set_parameters(self, source: Any, exact_match: bool) -> None:
        try:
            super()._set_parameters(source, exact_match)
        finally:
            self._rates.accept_loaded()

    @property
    def _total_timesteps(self) -> int:
        return self._budget.total

    @_total_timesteps.setter
    def _total_timesteps(self, total: int) -> None:
        self._budget = replace(self._budget, total=int(total))

    @property
    def _logger(self) -> Any:
        return self.logger

    @_logger.setter
    def _logger(self, logger: Any) -> None:
        self.set_logger(logger)

    @property
    def _last_obs(self) -> Any:
        if "_last_obs" in vars(self):
            return vars(self)["_last_obs"]
        raise AttributeError("rlnb has no _last_obs. In a callback, read locals['obs_tensor'] or locals['new_obs'].")

    @_last_obs.setter
    def _last_obs(self, obs: Any) -> None:
        vars(self)["_last_obs"] = obs
        if obs is None:
            self._collector.mark_stale()
        elif not self._collector.stale:
            notice("Setting _last_obs does not change what the policy sees. Change observations in a wrapper.")
