"""`save` and `load`: a model as data, and back. docs/checkpoints.md describes the file."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch

from rlnb import checks
from rlnb.buffers.replay import ReplayBuffer
from rlnb.buffers.rollout import RolloutBuffer
from rlnb.checkpoints.archive import (
    File,
    can_store,
    path_to_read,
    path_to_write,
    read_state,
    reading,
    write_archive,
)
from rlnb.checkpoints.consistency import check_model, check_rollout
from rlnb.checkpoints.exploration import exploration_state, restore_exploration
from rlnb.checkpoints.values import class_names, pack, pack_setting, unpack
from rlnb.checkpoints.weight_limit import TooManyWeightsError, building_at_most
from rlnb.checkpoints.zips import open_zip
from rlnb.compat.sb3_files.model_zip import is_sb3_file, read_sb3_file
from rlnb.devices import get_device, get_system_info
from rlnb.errors import UsageError, notice, suggest
from rlnb.nets import rmsprop  # noqa: F401  A file may name its optimiser, and only loaded classes are found.
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.extractors import BaseFeaturesExtractor
from rlnb.training.agent import sb3_import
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
_MOMENTS = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "square_avg", "grad_avg", "momentum_buffer"}


class WeightsMismatchError(UsageError, RuntimeError):
    """Weights that do not fit the networks. torch reports this as a RuntimeError."""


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
        `exclude` may name "rollout_buffer", or attributes of your own.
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
                    **{name: pack_setting(value, name) for name, value in self._settings().items()},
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
        for name in exclude & {"policy", *self._declared}:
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
        replacements, classes = _sort_custom_objects(custom_objects or {}, state, cls)
        replacements |= overrides
        model = cls._construct(state, replacements, classes, device)
        with _as_damage():
            model._put_back(state, reseeded="seed" in replacements)
        if env is not None:
            model.set_env(env, force_reset)
            returns = state.get("discounted_returns", ())
            if not force_reset and model._unseen_statistics and np.shape(returns) == (model.n_envs,):
                model._normalizer.returns[:] = returns
        # The model was built with the replacements. These reach the parts that have been put back since.
        for name in (
            replacements.keys()
            & {"gamma", "gae_lambda", "seed", "n_steps", "buffer_size", "rms_prop_eps", "learning_rate"}
            & cls._declared.keys()
        ):
            model._setting_changed(name)
        if from_sb3:
            sb3_import.report(model._normalizer, state["sb3"])
        return model

    @classmethod
    def _construct(
        cls, state: dict[str, Any], replacements: dict[str, Any], classes: dict[str, Any], device: Any
    ) -> Any:
        stored = sb3_import.own_recipe(cls, state) if "sb3" in state else state["recipe"]
        stored = {name: value for name, value in stored.items() if name not in replacements}
        stored = sb3_import.without_code(cls, stored, state) if "sb3" in state else stored
        with _as_damage():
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
        # Code of the user's may build a large network and keep only a part of it.
        parts = (cls, policy_class, policy_kwargs.get("features_extractor_class") or cls)
        spare = 2**20 if all(str(getattr(each, "__module__", "")).startswith("rlnb.") for each in parts) else 2**29
        try:
            with building_at_most(state["parameters"]["policy"], spare):
                return cls(policy_class, stand_in, device=device, **recipe)  # type: ignore[call-arg]
        except (TooManyWeightsError, MemoryError, RuntimeError, TypeError) as error:
            is_size = isinstance(error, TooManyWeightsError | MemoryError) or re.search("alloc|[oO]verflow", str(error))
            if isinstance(error, UsageError) or not (is_size or spare == 2**20):
                raise
            raise WeightsMismatchError(
                f"The settings do not fit this checkpoint's weights, or this machine ({error}). Check any "
                "policy_kwargs or n_steps given to load. Otherwise the file is damaged: try another copy."
            ) from error

    def _put_back(self, state: dict[str, Any], reseeded: bool) -> None:
        parameters = self._parameters_in(state)
        for name, part in self._stateful_parts().items():
            if isinstance(part, torch.optim.Optimizer) and name in parameters and not _suits(part, parameters[name]):
                notice(f"The stored {name} is not the one that these settings make, so it starts from scratch.")
                del parameters[name]
        # An override such as SAC's ent_coef can add an optimiser or take one away.
        if unused := sorted(parameters.keys() - self._stateful_parts().keys()):
            notice(f"The file's {', '.join(unused)} is left out, as this model has no such part.")
        self._set_parameters({name: parameters.get(name, own) for name, own in self.get_parameters().items()}, True)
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
            self._collector.obs, self._collector.episode_starts = (
                state["cursor"]["obs"],
                state["cursor"]["episode_starts"],
            )
        if "exploration" in state and not reseeded:
            restore_exploration(self, state["exploration"])
        if state.get("normalizer") is not None:
            self._normalizer, self._unseen_statistics = VecNormalize._from_state(state["normalizer"]), True
        if state.get("replay_buffer") is not None:
            self._restore_buffer(state["replay_buffer"])

    def _parameters_in(self, state: dict[str, Any]) -> dict[str, Any]:
        if "sb3" in state:
            return sb3_import.parameters_for(self._stateful_parts(), state["parameters"])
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
        given = source if isinstance(source, dict) else self._parameters_in(read_checkpoint(source))
        parts = self._stateful_parts()
        for name in given.keys() - parts.keys():
            raise UsageError(f"The model has no part {name!r}. {suggest(name, parts)}")
        if exact_match and (missing := sorted(parts.keys() - given.keys())):
            raise UsageError(
                f"The parameters lack {', '.join(missing)}. Pass exact_match=False to set only some parts."
            )
        with self._control.hold():
            before = deepcopy(self.get_parameters())
            try:
                # Copied, because an optimiser keeps the tensors that it is given and would share them with their owner.
                _load_parts(parts, deepcopy(given), exact_match)
            except (RuntimeError, ValueError, KeyError) as error:
                _load_parts(parts, before, True)
                raise WeightsMismatchError(
                    f"The parameters do not fit this model, which is unchanged. "
                    f"Check policy_kwargs and the spaces. {error}"
                ) from None


def read_checkpoint(path: File, normalizer: File | None = None) -> dict[str, Any]:
    with reading(path_to_read(path, ".zip"), "model") as file, open_zip(file) as archive:
        if is_sb3_file(archive):
            check_model(state := read_sb3_file(archive, open_zip))
        else:
            state = read_state(archive, "model")
    return state if normalizer is None else state | {"normalizer": VecNormalize._read(normalizer)._state()}


@contextmanager
def _as_damage() -> Iterator[None]:
    """Where only a file's values are handled, any error but rlnb's own means that one is not what it should be."""
    try:
        yield
    except UsageError:
        raise
    except MemoryError as error:
        raise UsageError(f"This checkpoint is damaged, or needs more memory than there is ({error}).") from None
    except (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"This checkpoint is damaged ({type(error).__name__}: {error}). Try another copy.") from error


def _suits(optimizer: torch.optim.Optimizer, stored: dict[str, Any]) -> bool:
    def outline(groups: list[dict[str, Any]]) -> list[Any]:
        return [(len(group["params"]), {"alpha", "betas", "momentum"} & group.keys()) for group in groups]

    return outline(optimizer.param_groups) == outline(stored["param_groups"])


def _sort_custom_objects(
    custom_objects: dict[str, Any], state: dict[str, Any], cls: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split them into values that replace stored ones, and classes by name."""
    with _as_damage():
        names = set(class_names([state["class"], state["recipe"]]))
    given = dict(custom_objects)
    # SB3's users pass zeros here to get round schedules that would not unpickle.
    dummies = [name for name in ("lr_schedule", "clip_range") if name in given and _is_zero(given[name])]
    if dummies:
        notice(f"The stored schedules load without help, so they are kept in place of {' and '.join(dummies)} = 0.")
        given = {name: value for name, value in given.items() if name not in dummies}
    if "lr_schedule" in given:
        given["learning_rate"] = given.pop("lr_schedule")
    # The same dict is often passed for every algorithm, so a name that only another one has is let through.
    given = {name: value for name, value in given.items() if name != "clip_range" or name in cls._declared}
    given.pop("exploration_schedule", None)  # Also passed to get round a pickle. The stored settings rebuild it.
    for name in given.keys() - state["recipe"].keys() - cls._declared.keys() - names:
        raise UsageError(
            f"custom_objects names {name!r}, which is not in this file. {suggest(name, [*state['recipe'], *names])}"
        )
    if "sb3" in state:  # Its other attributes, such as _last_obs, are never used, so need no stand-in.
        given = {
            k: v for k, v in given.items() if k in names or k in cls._declared or k in sb3_import.own_recipe(cls, state)
        }
    return {k: v for k, v in given.items() if k not in names}, {k: v for k, v in given.items() if k in names}


def _is_zero(value: Any) -> bool:
    return all(value(progress) == 0 for progress in (0.0, 0.5, 1.0)) if callable(value) else value == 0


def _load_parts(parts: dict[str, Any], states: dict[str, Any], strict: bool) -> None:
    for name, state in states.items():
        if isinstance(parts[name], torch.optim.Optimizer):
            parts[name].load_state_dict(state)
            for parameter, moments in parts[name].state.items():  # torch does not check these.
                for key in moments.keys() & _MOMENTS if torch.is_tensor(parameter) else ():
                    if torch.is_tensor(moments[key]) and moments[key].shape != parameter.shape:
                        raise ValueError(f"The {key} of {name} has another shape than its parameter.")
        else:
            parts[name].load_state_dict(state, strict=strict)
