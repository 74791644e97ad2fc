"""Reading a zip that Stable-Baselines3 wrote, from 0.x to 2.9, as if it were a checkpoint of rlnb's."""

import base64
import io
import json
import warnings
import zipfile
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlnb.compat.sb3_files.safe_unpickle import Record, rebuild_allowed, unpickle
from rlnb.compat.sb3_files.settings import as_setting
from rlnb.compat.sb3_files.weights import convert_old_weights
from rlnb.errors import UsageError
from rlnb.spaces import leaves, pick

# A key that only this algorithm stores. The order matters: PPO and TRPO also have A2C's.
_IDENTIFYING_KEYS = {
    "cg_max_steps": "TRPO",
    "clip_range": "PPO",
    "gae_lambda": "A2C",
    "exploration_final_eps": "DQN",
    "policy_delay": "TD3",
    "target_entropy": "SAC",
}
_CONTRIB = {
    "tqc": "TQC",
    "qrdqn": "QRDQN",
    "recurrent": "RecurrentPPO",
    "maskable": "MaskablePPO",
    "ars": "ARS",
    "crossq": "CrossQ",
}
# Arguments of old releases that changed nothing in what was learnt, or that the model now holds itself.
_OBSOLETE_ARGUMENTS = {"use_sde", "device", "online_sampling", "max_episode_length", "env"}


def is_sb3_file(archive: zipfile.ZipFile) -> bool:
    return {"data", "policy.pth"} <= set(archive.namelist())


def read_sb3_file(archive: zipfile.ZipFile) -> dict[str, Any]:
    """The recipe holds all of the file's fields, and whoever restores it takes those that the algorithm has."""
    data = {name: _field(value) for name, value in json.loads(archive.read("data")).items()}
    algorithm = _algorithm(data)
    tensors = {
        name.removesuffix(".pth"): _tensors(archive, name) for name in archive.namelist() if name.endswith(".pth")
    }
    variables = tensors.pop("pytorch_variables", None) or tensors.pop("tensors", None) or {}
    recipe = {name: as_setting(value) for name, value in _with_modern_names(data).items()}
    notices: list[str] = []
    tensors["policy"] = convert_old_weights(tensors["policy"], recipe, notices)

    loop = {"exploration_rate": data["exploration_rate"]} if algorithm == "DQN" else {}
    if variables.get("log_ent_coef") is not None:
        loop["log_ent_coef"] = variables["log_ent_coef"].item()
    if "model_class" in data:
        notices.append(
            "This agent is from the HER class of SB3 1.0 or before. It reads the arrays 'observation' and "
            "'desired_goal' joined into one, in that order."
        )
    total = int(data.get("_total_timesteps") or 0)
    return {
        "system": archive.read("system_info.txt").decode() if "system_info.txt" in archive.namelist() else "SB3\n",
        "algorithm": algorithm,
        "class": {"module": "rlnb", "name": algorithm},
        "recipe": recipe,
        "parameters": {name: state for name, state in tensors.items() if state is not None},
        "num_timesteps": data.get("num_timesteps", 0),
        "n_updates": data.get("_n_updates", 0),
        "budget": {"total": total, "log_interval": 1 if "gae_lambda" in data else 4, "tb_log_name": algorithm},
        "loop": loop,
        "sb3": {"notices": notices, "was_normalized": _was_normalized(data)},
    }


def _field(value: Any) -> Any:
    if not isinstance(value, dict) or ":serialized:" not in value:
        return value
    try:
        return rebuild_allowed(unpickle(base64.b64decode(value[":serialized:"])))
    except ValueError:
        # Such as an instance of a class from the user's script. Most fields are never needed.
        return type("Unreadable", (Record,), {"name": str(value.get(":type:")), "made": []})()


def _tensors(archive: zipfile.ZipFile, name: str) -> Any:
    file = io.BytesIO(archive.read(name))
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if name == "policy.pth":
            raise ValueError(f"its weights are more than plain tensors: {type(error).__name__}") from None
        return None  # An unreadable optimiser state is replaced by a fresh one.


def _algorithm(data: dict[str, Any]) -> str:
    package, *path = getattr(data.get("policy_class"), "module", "").split(".")
    name = next((name for key, name in _IDENTIFYING_KEYS.items() if key in data), None)
    if package in ("sb3_contrib", "sbx") or name == "TRPO":
        name = next((_CONTRIB[part] for part in path if part in _CONTRIB), name)
        source = "SBX" if package == "sbx" else "sb3-contrib"
        raise UsageError(
            f"This file holds {name} from {source}. rlnb has PPO, A2C, DQN, SAC, TD3 and DDPG, and reads only those."
        )
    if name is None:
        raise ValueError("it holds none of SB3's algorithms")
    return "DDPG" if name == "TD3" and (data["policy_delay"], data.get("target_noise_clip")) == (1, 0) else name


def _with_modern_names(data: dict[str, Any]) -> dict[str, Any]:
    data = {name: value for name, value in data.items() if name not in ("device", "env", "engine")}
    for name in ("policy_kwargs", "replay_buffer_kwargs"):
        if isinstance(data.get(name), dict | None):
            kept = (data.get(name) or {}).items()
            data[name] = {
                k: v for k, v in kept if k not in _OBSOLETE_ARGUMENTS and (k, v is None) != ("sde_net_arch", True)
            }
    if data.get("n_episodes_rollout", -1) > 0:
        data["train_freq"] = (data["n_episodes_rollout"], "episode")
    if "_stats_window_size" in data:
        data["stats_window_size"] = data["_stats_window_size"]
    return data


def _was_normalized(data: dict[str, Any]) -> bool:
    """SB3 keeps the last observation both as the policy saw it and as the env gave it."""
    seen, raw = data.get("_last_obs"), data.get("_last_original_obs")
    if not isinstance(seen, np.ndarray | dict) or type(raw) is not type(seen):
        return False
    for path, leaf in leaves(data["observation_space"]):
        ours, theirs = pick(seen, path), pick(raw, path)
        if not isinstance(leaf, spaces.Box) or ours.shape[1:] != leaf.shape:
            continue
        # Off-policy files hold two successive observations there even with no normaliser, so only a value that the
        # env cannot have given is evidence.
        outside = [
            ((each < leaf.low) | (each > leaf.high)).any() for each in (ours, theirs) if each.shape == ours.shape
        ]
        if not np.array_equal(ours, theirs) if "gae_lambda" in data else outside == [True, False]:
            return True
    return False
