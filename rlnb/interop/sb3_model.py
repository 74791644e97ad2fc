"""`rlnb.to_sb3`."""

import inspect
from copy import deepcopy
from enum import Enum
from functools import partial
from importlib import import_module
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import torch

from rlnb.algorithms.loading import ALGORITHMS
from rlnb.compat.sb3_files.weights import fitted_optimizer_state
from rlnb.errors import UsageError
from rlnb.nets.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from rlnb.overrides import is_overridden
from rlnb.schedules import ConstantSchedule, FloatSchedule, LinearSchedule, TableSchedule
from rlnb.seeding import generators_put_back
from rlnb.spaces import map_arrays, stack
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.saving import algorithm_name

_CONTRIB = ("MaskablePPO", "RecurrentPPO", "TQC", "CrossQ", "QRDQN")
# Where SB3 keeps the classes that settings may name. None is for those that it chooses by itself.
_HOMES = dict.fromkeys(["FlattenExtractor", "NatureCNN", "CombinedExtractor"], "common.torch_layers") | {
    "RMSpropTFLike": "common.sb2_compat.rmsprop_tf_like",
    "HerReplayBuffer": "her",
    **dict.fromkeys(["ReplayBuffer", "NStepReplayBuffer", "RolloutBuffer", "RecurrentRolloutBuffer"]),
}


def to_sb3(model: BaseAlgorithm) -> Any:
    """The same agent as a model of Stable-Baselines3 or sb3-contrib, checked to act the same.

    It has copies of the weights, optimiser states, settings, replay buffer and `VecNormalize`. It trains on the same
    envs, from new episodes. `learn(steps, reset_num_timesteps=False)` goes on from the model's step count.
    """
    if not isinstance(model, BaseAlgorithm):
        raise UsageError(f"rlnb.to_sb3 takes an rlnb model. It got {model!r:.200}.")
    name = algorithm_name(type(model))
    package = "sb3_contrib" if name in _CONTRIB else "stable_baselines3"
    try:
        cls = getattr(import_module(package), name)
    except ImportError:
        raise UsageError(f"to_sb3 needs {package} for {name}: pip install {package.replace('_', '-')}") from None
    from rlnb.interop.sb3_envs import sb3_env

    with model._control.hold(), generators_put_back():
        policy, arguments = _policy_name(model, ALGORITHMS[name]), _arguments(model, cls)
        try:
            env, has_env = sb3_env(model)
            theirs = cls(policy, env, **arguments, device=model.device)
            _copy_state(model, theirs)
        except UsageError:
            raise
        except (AssertionError, NotImplementedError, RuntimeError, TypeError, ValueError) as error:
            raise _cannot(f"this model. It says: {error}") from error
        _require_same_actions(model, theirs)
    theirs.env, theirs.seed = theirs.env if has_env else None, model.seed
    return theirs


def _cannot(what: str) -> UsageError:
    return UsageError(f"SB3 cannot express {what.rstrip('.')}. rlnb.export(model, path) gives any policy as a file.")


def _policy_name(model: Any, stock: Any) -> str:
    for method, function in inspect.getmembers(stock, inspect.isfunction):
        is_replaced = method in vars(model) or getattr(type(model), method) is not function
        if not method.startswith("__") and (is_replaced or (method == "loss" and is_overridden(model, method))):
            raise _cannot(f"your own {method}(). Load its checkpoint as rlnb.{stock.__name__} to do without")
    for name, policy in stock.policy_aliases.items():
        if policy is type(model.policy):
            return name
    raise _cannot(f"the policy class {type(model.policy).__name__}, which builds on rlnb's")


def _arguments(model: Any, cls: type) -> dict[str, Any]:
    accepted = inspect.signature(cls).parameters.keys()
    # DDPG's constructor leaves out what it fixes.
    for name in model._changed_settings().keys() - accepted:
        raise _cannot(f"{name}={getattr(model, name)!r}")
    return {name: _translated(value) for name, value in model._settings().items() if name in accepted - {"seed"}}


def _translated(value: Any) -> Any:
    """So that SB3's file of the model needs no rlnb."""
    sb3 = partial(import_module, package="stable_baselines3")
    if isinstance(value, dict):
        return {key: _translated(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_translated, value))
    if isinstance(value, type) and value.__module__.startswith("rlnb.") and value.__name__ in _HOMES:
        return (home := _HOMES[value.__name__]) and getattr(sb3(f".{home}"), value.__name__)
    if isinstance(value, type) and any(each.__module__.startswith("rlnb.buffers") for each in value.__mro__):
        raise _cannot(f"the buffer {value.__name__}")
    if type(value) is NormalActionNoise:
        return sb3(".common.noise").NormalActionNoise(value._mu, value._sigma)
    if type(value) is OrnsteinUhlenbeckActionNoise:
        arguments = value._mu, value._sigma, value._theta, value._dt, value.initial_noise
        return sb3(".common.noise").OrnsteinUhlenbeckActionNoise(*arguments)
    match value:
        case VectorizedActionNoise():
            return _translated(value.noises[0])
        case ConstantSchedule():
            return float(value)
        case FloatSchedule():
            return _translated(value.value_schedule)
        case LinearSchedule():
            return sb3(".common.utils").LinearSchedule(value.start, value.end, value.end_fraction)
        case TableSchedule():
            return partial(np.interp, xp=value.progress, fp=value.values)
        case Enum():
            return value.value if isinstance(value.value, str) else value.name.lower()
    return value


def _copy_state(model: Any, theirs: Any) -> None:
    parameters = deepcopy(model.get_parameters())
    theirs.policy.load_state_dict(parameters.pop("policy"))
    for name in set(theirs._get_torch_save_params()[0]) - {"policy"}:
        optimizer = attrgetter(name)(theirs)
        if (state := fitted_optimizer_state(optimizer, parameters.get(name))) is None:
            raise _cannot(f"the state of {name}, whose parameters were changed")
        optimizer.load_state_dict(state)
    if getattr(model, "log_ent_coef", None) is not None:
        theirs.log_ent_coef.data.fill_(model.log_ent_coef.item())
    for name in ("num_timesteps", "_n_updates", "exploration_rate"):
        if hasattr(model, name):
            setattr(theirs, name, getattr(model, name))
    if hasattr(model, "replay_buffer"):
        _copy_transitions(model.replay_buffer, theirs.replay_buffer)


def _copy_transitions(buffer: Any, theirs: Any) -> None:
    for step in range(buffer._added - buffer.size(), buffer._added):
        row, places = step % buffer.buffer_size, step * buffer.n_envs + np.arange(buffer.n_envs)
        stored = buffer.infos[row] if getattr(buffer, "copy_info_dict", False) else [{}] * buffer.n_envs
        infos = [info | {"TimeLimit.truncated": bool(t)} for info, t in zip(stored, buffer.timeouts[row], strict=True)]
        columns = buffer.actions[row], buffer.rewards[row], buffer.dones[row], infos
        theirs.add(map_arrays(itemgetter(row), buffer.observations), buffer._next_observations(places), *columns)
    if hasattr(theirs, "truncate_last_trajectory"):
        theirs.truncate_last_trajectory()


def _require_same_actions(model: Any, theirs: Any) -> None:
    """A layer may have been replaced or hooked after the policy was built."""
    (space := deepcopy(model.observation_space)).seed(0)
    obs, was_training = stack(space, [space.sample() for _ in range(16)]), model.policy.training
    with torch.no_grad():
        ours, others = (each.policy.predict(obs, deterministic=True)[0] for each in (model, theirs))
    model.policy.set_training_mode(was_training)
    if not np.allclose(ours, others, rtol=1e-4, atol=1e-4):
        raise _cannot("this policy, which acts differently there. A layer was edited, or the action space has a start")
