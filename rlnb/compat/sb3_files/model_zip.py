"""Reading a zip that Stable-Baselines3 wrote, from 0.x to 2.9, as if it were a checkpoint of rlnb's."""

import base64
import json
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from rlnb.compat.sb3_files.safe_unpickle import Record, rebuild_allowed, unpickle
from rlnb.compat.sb3_files.settings import as_setting
from rlnb.compat.sb3_files.tensor_files import read_tensors
from rlnb.compat.sb3_files.weights import convert_old_weights
from rlnb.errors import UsageError
from rlnb.spaces import leaves, pick

# A key that only this algorithm stores. The order matters: PPO and TRPO also have A2C's.
_IDENTIFYING_KEYS = {
    "cg_max_steps": "TRPO",
    "clip_range": "PPO",
    "gae_lambda": "A2C",
    "n_quantiles": "QRDQN",
    "exploration_final_eps": "DQN",
    "top_quantiles_to_drop_per_net": "TQC",
    "target_noise_clip": "TD3",
    "policy_delay": "CrossQ",
    "target_entropy": "SAC",
}
_CONTRIB = {
    "tqc": "TQC",
    "qrdqn": "QRDQN",
    "ars": "ARS",
    "crossq": "CrossQ",
}
# Arguments of old releases that changed nothing in what was learnt, or that the model now holds itself.
_OBSOLETE_ARGUMENTS = {"use_sde", "device", "online_sampling", "max_episode_length", "env"}
# What SB3's own algorithms store, in any release. Other public attributes are the user's.
_STOCK = """action_noise action_space actor actor_batch_norm_stats actor_batch_norm_stats_target batch_norm_stats
batch_norm_stats_target batch_size buffer_size clip_range clip_range_vf critic_batch_norm_stats
critic_batch_norm_stats_target device ent_coef env ep_info_buffer ep_success_buffer eval_env exploration_final_eps
exploration_fraction exploration_initial_eps exploration_rate exploration_schedule gae_lambda gamma
goal_selection_strategy gradient_steps her_ratio learning_rate learning_starts log_ent_coef lr_schedule
max_episode_length max_grad_norm model_class n_envs n_episodes_rollout n_epochs n_sampled_goal n_steps
normalize_advantage num_timesteps observation_space online_sampling optimize_memory_usage policy_class policy_delay
policy_kwargs remove_time_limit_termination replay_buffer replay_buffer_class replay_buffer_kwargs rollout_buffer
rollout_buffer_class rollout_buffer_kwargs sde_sample_freq seed start_time target_entropy target_kl target_noise_clip
target_policy_noise target_update_interval tau tensorboard_log train_freq use_sde use_sde_at_warmup verbose vf_coef"""
SB3_ATTRIBUTES = frozenset([*_STOCK.split(), "n_quantiles", "top_quantiles_to_drop_per_net"])


def is_sb3_file(archive: zipfile.ZipFile) -> bool:
    return {"data", "policy.pth"} <= set(archive.namelist())


def read_sb3_file(archive: zipfile.ZipFile, open_zip: Callable[[IO[bytes]], zipfile.ZipFile]) -> dict[str, Any]:
    """The recipe holds all of the file's fields, and whoever restores it takes those that the algorithm has."""
    data = {name: _field(value) for name, value in json.loads(archive.read("data")).items()}
    tensors, notices = {}, list[str]()
    for name in filter(lambda name: name.endswith(".pth"), dict.fromkeys(archive.namelist())):
        try:
            tensors[name.removesuffix(".pth")] = read_tensors(archive.read(name), open_zip)
        except ValueError as error:
            if name == "policy.pth":
                raise ValueError(f"its weights cannot be read: {error}") from None
            notices.append(f"The file's {name} is left out, and that part starts from scratch, because {error}.")
    algorithm = _algorithm(data, tensors["policy"])
    variables = tensors.pop("pytorch_variables", None) or tensors.pop("tensors", None) or {}
    recipe = {name: as_setting(value) for name, value in _with_modern_names(data).items()}
    attributes = {name: value for name, value in data.items() if name[:1] != "_" and name not in SB3_ATTRIBUTES}
    lost = [name for name, value in attributes.items() if not _is_data(value)]
    lost += [name for name in ("replay_buffer", "rollout_buffer") if data.get(name) is not None]
    lost += [name for name, value in variables.items() if value is not None and "ent_coef" not in name]
    if lost:
        notices.append(f"The file's {', '.join(lost)} cannot be read as data, and is left out. Set that again.")
    tensors["policy"] = convert_old_weights(tensors["policy"], recipe, notices)

    loop = {"exploration_rate": data["exploration_rate"]} if algorithm in ("DQN", "QRDQN") else {}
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
        "attributes": {name: value for name, value in attributes.items() if name not in lost},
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


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Record | type)


def _algorithm(data: dict[str, Any], weights: dict[str, Any]) -> str:
    package, *path = getattr(data.get("policy_class"), "module", "").split(".")
    name = next((name for key, name in _IDENTIFYING_KEYS.items() if key in data), None)
    if package != "sbx" and name == "PPO":
        return _kind_of_ppo(data, weights)
    name = next((_CONTRIB[part] for part in path if part in _CONTRIB and package in ("sb3_contrib", "sbx")), name)
    if package == "sbx" or name in ("TRPO", "ARS"):
        source = "SBX" if package == "sbx" else "sb3-contrib"
        raise UsageError(f"This file holds {name} from {source}, which rlnb does not read.")
    if name is None:
        raise ValueError("it holds none of SB3's algorithms")
    return "DDPG" if name == "TD3" and (data["policy_delay"], data.get("target_noise_clip")) == (1, 0) else name


def _kind_of_ppo(data: dict[str, Any], weights: dict[str, Any]) -> str:
    """The policy's class may be the user's own, so its module alone does not tell."""
    if "lstm_actor.weight_hh_l0" in weights:
        return "RecurrentPPO"
    modules = (getattr(data.get(name), "module", "") for name in ("policy_class", "rollout_buffer_class"))
    return "MaskablePPO" if any(each.startswith("sb3_contrib.common.maskable") for each in modules) else "PPO"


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
