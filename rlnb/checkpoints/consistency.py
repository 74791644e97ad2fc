"""Checks that a file has its fields, and that the sizes which it declares fit the data which it holds."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil
from gymnasium import spaces

from rlnb.spaces import leaves, pick

MAX_ENVS = 2**16
_MODEL = {"algorithm": str, "class": dict, "recipe": dict, "parameters": dict, "budget": dict, "loop": dict}
_LOOP = {"iteration": int, "episodes": int, "due": int, "collector": dict, "explorer": dict | None}
_RECIPE = {"policy_class": dict, "observation_space": spaces.Space, "action_space": spaces.Space, "n_envs": int}


def _require(state: Any, fields: dict[str, Any]) -> None:
    for name, kind in fields.items():
        if not isinstance(state, dict) or name not in state:
            raise ValueError(f"it lacks its {name}")
        if not isinstance(state[name], kind) or (kind is int and state[name] < 0):
            raise ValueError(f"its {name} is {state[name]!r:.60}")


def arrays_in(value: Any) -> Iterator[Any]:
    """The arrays and tensors among nested values."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
    elif hasattr(value, "nbytes"):
        yield value


def check_model(state: dict[str, Any]) -> None:
    _require(state, _MODEL | {"num_timesteps": int, "n_updates": int})
    _require(state["class"], {"module": str, "name": str})
    _require(state["budget"], {"total": int, "log_interval": int | None, "tb_log_name": str})
    _require(state["parameters"], {"policy": dict})
    if "sb3" in state:  # A space that SB3's file holds only as code can be given in custom_objects.
        return
    _require(state, {"system": str, "generator": dict, "report": dict, "cursor": dict})
    _require(state["report"], {"history": dict, "episodes": list, "successes": list, "run_folder": str | None})
    _require(state["cursor"], {"obs": np.ndarray | dict | tuple | list | None, "episode_starts": np.ndarray})
    _require(recipe := state["recipe"], _RECIPE)
    if not 0 < recipe["n_envs"] <= max(MAX_ENVS, len(state["cursor"]["episode_starts"])):
        raise ValueError(f"it declares {recipe['n_envs']:,} envs")
    _require(state["loop"], {name: kind for name, kind in _LOOP.items() if name in state["loop"]})
    if "shape" in state["loop"]:
        check_rollout(recipe["observation_space"], *state["loop"]["shape"])
    if state.get("env") is not None:
        _require(env := state["env"], {"id": str | None, "arguments": dict, "wrappers": list, "vec_wrappers": list})
        _require(env, {"other_arguments": list})
        for name, arguments in env["wrappers"] + env["vec_wrappers"]:
            frames = (arguments or {}).get("n_stack", (arguments or {}).get("stack_size", 0))
            if frames > max(1000, _numbers(recipe["observation_space"])):
                raise ValueError(f"its {name} stacks {frames:,} frames, which its observations cannot hold")
    for name, check in (("normalizer", check_normalizer), ("replay_buffer", check_replay_buffer)):
        if state.get(name) is not None:
            check(state[name])


def _numbers(space: spaces.Space) -> int:
    return sum(math.prod(leaf.shape) for _, leaf in leaves(space))


def check_rollout(space: spaces.Space, n_steps: int, n_envs: int) -> None:
    """A rollout is allocated whole, though the file holds at most its beginning."""
    step_bytes = 28 + sum(math.prod(leaf.shape) * leaf.dtype.itemsize for _, leaf in leaves(space))
    size, memory = n_steps * n_envs * step_bytes, psutil.virtual_memory().total
    # Swap is asked about only if need be, since that fails on a Windows whose performance counters are off.
    if size > memory and size > memory + psutil.swap_memory().total:
        raise MemoryError(f"a rollout of n_steps={n_steps:,} in {n_envs:,} envs takes {size / 1e9:,.0f} GB")


def check_normalizer(state: dict[str, Any]) -> None:
    _require(state, {"settings": dict, "raw_space": spaces.Space, "obs_rms": dict, "ret_rms": dict})
    _require(
        state["settings"], dict.fromkeys(("clip_obs", "clip_reward", "gamma", "epsilon"), float | int | np.ndarray)
    )
    for key, moments in state["obs_rms"].items():
        shape = pick(state["raw_space"], () if key is None else (key,)).shape
        _check_moments(moments, shape, "observation statistics")
    _check_moments(state["ret_rms"], (), "return statistics")


def _check_moments(moments: dict[str, Any], shape: tuple[int, ...], name: str) -> None:
    _require(moments, {"mean": np.ndarray, "var": np.ndarray, "count": float | int})
    for array in (moments["mean"], moments["var"]):
        # People set a single number by hand, which is broadcast.
        if array.dtype.kind not in "iuf" or (array.shape != shape and array.size != 1):
            raise ValueError(f"its {name} are {array.dtype} {array.shape}, for values of shape {shape}")
    if (moments["var"] < 0).any():
        raise ValueError(f"its {name} have a negative variance")


def check_policy(state: dict[str, Any]) -> None:
    _require(state, {"class": dict, "arguments": dict, "weights": dict})
    _require(state["class"], {"module": str, "name": str})


def check_replay_buffer(state: dict[str, Any]) -> None:
    _require(state, {"steps": int, "n_envs": int, "added": int, "columns": dict, "loose": dict})
    declared = min(state["added"], state["steps"]), state["n_envs"]
    if not state["steps"] or not 0 < state["n_envs"] <= max(MAX_ENVS, math.prod(declared)):
        raise ValueError(f"its replay buffer has room for {state['steps']:,} steps of {state['n_envs']:,} envs")
    for array in arrays_in(state["columns"]):
        if array.shape[:2] != declared:
            raise ValueError(f"its replay buffer declares (steps, envs) = {declared}, and holds {array.shape[:2]}")
