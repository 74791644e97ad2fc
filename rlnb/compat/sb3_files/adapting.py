"""Adapting what was read from an SB3 file to one of rlnb's algorithms."""

from collections.abc import Collection
from typing import Any

import torch

from rlnb.compat.sb3_files.weights import fitted_optimizer_state
from rlnb.errors import notice

_ALWAYS = ("policy_class", "observation_space", "action_space", "n_envs")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")


def own_recipe(state: dict[str, Any], hyperparameters: Collection[str]) -> dict[str, Any]:
    """Of all the attributes that SB3 saved, those that are this algorithm's arguments."""
    return {name: value for name, value in state["recipe"].items() if name in hyperparameters or name in _ALWAYS}


def without_code(cls: type, stored: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """Stand-ins for the settings that exist only as code and that the weights do not depend on."""
    stored = dict(stored)
    groups = [part["param_groups"][0] for name, part in state["parameters"].items() if name.endswith(".optimizer")]
    for name in (*_SCHEDULES, "action_noise"):
        if not isinstance(stored.get(name), dict) or stored[name].get("@") != "omitted":
            continue
        if name == "learning_rate" and groups:
            stored[name], which = max(float(groups[0]["lr"]), 0.0), "its last value"
        else:
            stored[name], which = getattr(cls, name), "the default, as the file does not hold its last value"
        kind = "schedule " if name in _SCHEDULES else ""
        idle = ", at which nothing is learnt" if stored[name] == 0 else ""
        notice(
            f"The {kind}{name} exists in this file only as code, which is not run. It is replaced by {which}: "
            f"{stored[name]}{idle}. To train with another, load with {name}=..."
        )
    return stored


def parameters_for(parts: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    fitted = {}
    for name, part in parts.items():
        is_optimizer = isinstance(part, torch.optim.Optimizer)
        fitted[name] = fitted_optimizer_state(part, stored.get(name)) if is_optimizer else stored[name]
        if fitted[name] is None:
            fitted[name] = part.state_dict()
            notice(
                f"The moments of the file's {name} belong to other parameters, so the optimiser starts from scratch."
            )
    if unused := sorted(stored.keys() - parts.keys()):
        notice(f"The file's {', '.join(unused)} is left out, as this model has no such part.")
    return fitted


def report(findings: dict[str, Any], has_statistics: bool) -> None:
    for message in findings["notices"]:
        notice(message)
    if findings["was_normalized"] and not has_statistics:
        notice(
            "This agent was evidently trained under VecNormalize, and SB3 keeps those statistics in another file. "
            "Without them it may act badly. Load it with normalizer='vecnormalize.pkl', or with an env that has them."
        )
