"""`save` and `load`: a model as data, and back. docs/checkpoints.md describes the file."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from rlnb import checks
from rlnb.buffers.replay import ReplayBuffer
from rlnb.buffers.rollout import RolloutBuffer
from rlnb.checkpoints.archive import File, can_store, path_to_write, write_archive
from rlnb.checkpoints.consistency import check_rollout
from rlnb.checkpoints.exploration import exploration_state, restore_exploration
from rlnb.checkpoints.model_file import build_for_weights, errors_as_damage, read_model, split_custom_objects
from rlnb.checkpoints.parameters import load_parts, stored_or_own
from rlnb.checkpoints.values import pack, pack_setting, unpack
from rlnb.compat.sb3_files import adapting
from rlnb.devices import get_device, get_system_info
from rlnb.errors import UsageError, notice
from rlnb.nets import rmsprop  # noqa: F401  A file may name its optimiser, and only loaded classes are found.
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.extractors import BaseFeaturesExtractor
from rlnb.training.agent.budget import Budget
from rlnb.training.agent.environment import HasEnv
from rlnb.training.callbacks.counters import counters_of
from rlnb.training.env_setup import StoredSpaces
from rlnb.vec.wrappers.normalize import VecNormalize

# A class stored under any other key must be a torch module.
_BASES: dict[str, type] = {
    "policy_class": BasePolicy,
    "features_extractor_class": BaseFeaturesExtractor,
    "optimizer_class": torch.optim.Optimizer,
    "rollout_buffer_class": RolloutBuffer,
    "replay_buffer_class": ReplayBuffer,
}


def algorithm_name(cls: type) -> str:
    """The rlnb algorithm that a class is, or derives from."""
    return next(base.__name__ for base in cls.__mro__ if base.__module__.startswith("rlnb."))


class Saves(HasEnv):
    # Only an off-policy model has these.
    replay_buffer: ReplayBuffer
    _restore_buffer: Callable[[dict[str, Any]], None]

    def save(self, path: File, exclude: Any = None, include: Any = None, *, replay_buffer: bool = False) -> None:
        """Write the whole model, with its normaliser, to one file. A name with no suffix gets `.zip`.

        `replay_buffer` adds the filled part of an off-policy model's buffer, as SB3's `include=["replay_buffer"]` does.
        `exclude` may name "rollout_buffer", attributes of your own, or hyperparameters, which then load as defaults.
        """
        wanted = {*(include or ()), *["replay_buffer"] * checks.flag("replay_buffer", replay_buffer)}
        self._write(path, set(exclude or ()) - wanted, wanted)

    def _write(self, path: File, exclude: set[str], include: set[str]) -> None:
        attributes = self._users_attributes(exclude, include)
        with self._control.hold():
            normalizer, collector = self._normalizer, self._collector
            is_training = self._control._trainer is not None
            state = {
                "system": get_system_info(print_info=False)[1],
                "algorithm": algorithm_name(type(self)),
                "class": pack(type(self), "class"),
                "recipe": {
                    "policy_class": pack(self.policy_class, "policy_class"),
                    "observation_space": self.observation_space,
                    "action_space": self.action_space,
                    "n_envs": self.n_envs,
                    **{
                        name: pack_setting(value, name)
                        for name, value in self._settings().items()
                        if name not in exclude
                    },
                },
                "parameters": pack(self.get_parameters(), "parameters"),
                "normalizer": None if normalizer is None else normalizer._state(),
                "env": self._env_recipe,
                "num_timesteps": self.num_timesteps,
                "n_updates": self._n_updates,
                "budget": self._budget.state(),
                "callbacks": self._budget.counters
                or counters_of(self._budget.callback, self.num_timesteps, self.n_envs, is_training),
                "generator": self._generator.bit_generator.state,
                "report": self._report.state(),
                "cursor": {"obs": collector.obs, "episode_starts": collector.episode_starts},
                "exploration": exploration_state(self),
                "discounted_returns": None if normalizer is None else vars(normalizer).get("returns"),
                "loop": {
                    k: v for k, v in self._loop_state().items() if k != "rollout" or "rollout_buffer" not in exclude
                },
                "attributes": attributes,
                "preset_budget": self.budget,
                "replay_buffer": self.replay_buffer._state() if "replay_buffer" in include else None,
            }
            write_archive(path_to_write(path, ".zip"), "model", state)

    def _users_attributes(self, exclude: set[str], include: set[str]) -> dict[str, Any]:
        """What a user or a subclass has put on the model, as far as it is data."""
        extra = {
            k: v
            for k, v in vars(self).items()
            if k[0] != "_" and k not in self._own_attributes and not hasattr(type(self), k)
        }
        if "replay_buffer" in include and not hasattr(self, "replay_buffer"):
            raise UsageError(f"{type(self).__name__} has no replay buffer. Leave replay_buffer=True out.")
        for name in include - {"replay_buffer", *self._declared, *extra}:
            raise UsageError(f"include names {name!r}, which a checkpoint cannot hold. Save that in a file of its own.")
        for name in exclude & {"policy", *(name for name, each in self._declared.items() if each.fixed)}:
            raise UsageError(
                f"exclude names {name!r}, which a checkpoint always holds. To replace it, give it to load()."
            )
        if lost := [name for name, value in extra.items() if name not in exclude and not can_store(value)]:
            notice(
                f"A checkpoint holds only data, so it leaves out the model's {', '.join(lost)}. Save that separately."
            )
        return {name: value for name, value in extra.items() if name not in exclude and name not in lost}

    @classmethod
    def load(
        cls,
        path: File,
        env: Any = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        force_reset: bool = True,
        *,
        normalizer: File | None = None,
        print_system_info: bool = False,
        **overrides: Any,
    ) -> Self:
        """Read a model that rlnb or SB3 saved. No code from the file is run.

        Args:
            env: The env to continue training on. It is put under the stored statistics unless it has its own.
                Without one, training makes the env again from its id.
            custom_objects: Values to use in place of stored ones, by hyperparameter, or classes by their name.
            force_reset: Start new episodes. False says that `env` still stands where the model left it.
            normalizer: The statistics file that goes with a model of SB3's.
            print_system_info: Print the versions that saved the file, and those here.
            overrides: Hyperparameters to change, and `engine`.
        """
        state = read_checkpoint(path, normalizer)
        if checks.flag("print_system_info", print_system_info):
            print(f"Saved with:\n{state['system']}\nLoaded with:\n{get_system_info(False)[1]}")
        return cls._from_state(state, env, device, custom_objects, force_reset, overrides)

    @classmethod
    def _from_state(
        cls,
        state: dict[str, Any],
        env: Any,
        device: torch.device | str,
        custom_objects: dict[str, Any] | None,
        force_reset: bool,
        overrides: dict[str, Any],
    ) -> Any:
        name, from_sb3 = state["algorithm"], "sb3" in state
        # SB3's files do not name their algorithm, and those of TD3 and DDPG differ only in settings.
        if name != algorithm_name(cls) and not (from_sb3 and {name, algorithm_name(cls)} == {"TD3", "DDPG"}):
            raise UsageError(f"This file holds {name}, not {cls.__name__}. Use {name}.load, or rlnb.load for any file.")
        cls._refuse_unknown(overrides)
        replacements, classes = split_custom_objects(custom_objects or {}, state, cls._declared)
        replacements |= overrides
        model = cls._construct(state, replacements, classes, device)
        with errors_as_damage():
            model._put_back(state, reseeded="seed" in replacements)
        if env is not None:
            model.set_env(env, force_reset)
            returns = state.get("discounted_returns", ())
            if not force_reset and model._unseen_statistics and np.shape(returns) == (model.n_envs,):
                model._normalizer.returns[:] = returns
        # The model was built with the replacements. These reach the parts that have been put back since.
        affecting_parts = {"gamma", "gae_lambda", "seed", "n_steps", "buffer_size", "rms_prop_eps", "learning_rate"}
        for name in affecting_parts & replacements.keys() & cls._declared.keys():
            model._setting_changed(name)
        if from_sb3:
            has_statistics = model._normalizer is not None and not model._normalizer._is_fresh()
            adapting.report(state["sb3"], has_statistics)
        return model

    @classmethod
    def _construct(
        cls, state: dict[str, Any], replacements: dict[str, Any], classes: dict[str, Any], device: Any
    ) -> Any:
        stored = adapting.own_recipe(state, cls._declared) if "sb3" in state else state["recipe"]
        stored = {name: value for name, value in stored.items() if name not in replacements}
        stored = adapting.without_code(cls, stored, state) if "sb3" in state else stored
        with errors_as_damage():
            recipe = {name: unpack(value, name, _BASES, classes, name) for name, value in stored.items()} | replacements
            policy_class = recipe.pop("policy_class")
            stand_in = StoredSpaces(recipe.pop("observation_space"), recipe.pop("action_space"), recipe.pop("n_envs"))
            if "gae_lambda" in cls._declared:
                check_rollout(
                    stand_in.observation_space, checks.count("n_steps", recipe.get("n_steps", 1)), stand_in.num_envs
                )
        for name in [name for name in recipe if name not in cls._signature.parameters]:
            notice(f"{cls.__name__} has no {name}, so it is left out. {state['class']['name']}.load would keep it.")
            del recipe[name]
        policy_kwargs = checks.keywords("policy_kwargs", recipe.get("policy_kwargs"))
        build = partial(cls, policy_class, stand_in, device=device, **recipe)  # type: ignore[call-arg]
        used = (cls, policy_class, policy_kwargs.get("features_extractor_class") or cls)
        return build_for_weights(build, state["parameters"]["policy"], used)

    def _put_back(self, state: dict[str, Any], reseeded: bool) -> None:
        self._set_parameters(stored_or_own(self._stateful_parts(), self._parameters_in(state)), True)
        self.num_timesteps, self._n_updates = state["num_timesteps"], state["n_updates"]
        counters = [[name, {k: v + 0 for k, v in each.items()}] for name, each in state.get("callbacks", ())]
        self._budget, self.budget = Budget(**state["budget"], counters=counters), state.get("preset_budget")
        self._env_recipe = state.get("env")
        attributes = state.get("attributes", {})
        taken = [k for k in attributes if k[0] == "_" or k in self._own_attributes or hasattr(type(self), k)]
        vars(self).update({k: v for k, v in attributes.items() if k not in taken})
        if taken and "sb3" not in state:
            notice(f"The file's attributes {', '.join(taken)} are left out, as {type(self).__name__} has its own.")
        self._restore_loop(self._loop_state() | state["loop"])
        self._report.restore(state.get("report"))
        if "sb3" not in state:
            if not reseeded:
                self._generator.bit_generator.state = state["generator"]
            self._collector.obs = state["cursor"]["obs"]
            self._collector.episode_starts = state["cursor"]["episode_starts"]
        if "exploration" in state and not reseeded:
            restore_exploration(self, state["exploration"])
        if state.get("normalizer") is not None:
            self._normalizer, self._unseen_statistics = VecNormalize._from_state(state["normalizer"]), True
        if state.get("replay_buffer") is not None:
            self._restore_buffer(state["replay_buffer"])

    def _parameters_in(self, state: dict[str, Any]) -> dict[str, Any]:
        if "sb3" in state:
            return adapting.parameters_for(self._stateful_parts(), state["parameters"])
        return unpack(state["parameters"], "parameters", {}, {})

    def get_parameters(self) -> dict[str, dict[str, Any]]:
        """The `state_dict` of the policy and of each optimiser, by attribute path."""
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        """Take weights from what `get_parameters` gave or from a checkpoint. `exact_match` wants all of them."""
        if device != "auto" and get_device(device).type != self.device.type:
            raise UsageError(f"The weights go where the model is, on {self.device}. Leave device={device!r} out.")
        self._set_parameters(load_path_or_dict, exact_match)

    def _set_parameters(self, source: Any, exact_match: bool) -> None:
        given = source if isinstance(source, dict) else self._parameters_in(read_model(source))
        with self._control.hold():
            load_parts(self._stateful_parts(), given, exact_match)


def read_checkpoint(path: File, normalizer: File | None) -> dict[str, Any]:
    state = read_model(path)
    return state if normalizer is None else state | {"normalizer": VecNormalize._read(normalizer)._state()}
