"""What `tune` searches unless it is given a space: the settings that matter most, over ranges that learn quickly."""

from collections.abc import Callable
from typing import Any

from rlnb.nets.noise import NormalActionNoise

Settings = dict[str, Any]
Space = Callable[[Any], Settings]


def _shared(trial: Any, highest_rate: float) -> Settings:
    return {
        "learning_rate": trial.suggest_float("learning_rate", highest_rate / 100, highest_rate, log=True),
        "gamma": trial.suggest_categorical("gamma", [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]),
    }


def _power_of_two(trial: Any, name: str, low: int, high: int) -> int:
    """By its exponent, so that the sampler knows which sizes are neighbours."""
    return 2 ** trial.suggest_int(f"log2_{name}", low.bit_length() - 1, high.bit_length() - 1)


def _on_policy(trial: Any, shortest: int, longest: int) -> Settings:
    return _shared(trial, 1e-2) | {
        "n_steps": _power_of_two(trial, "n_steps", shortest, longest),
        "gae_lambda": trial.suggest_categorical("gae_lambda", [0.8, 0.9, 0.95, 0.98, 1.0]),
        "ent_coef": trial.suggest_float("ent_coef", 1e-5, 0.05, log=True),
    }


def ppo(trial: Any) -> Settings:
    return _on_policy(trial, 256, 2048) | {
        "batch_size": _power_of_two(trial, "batch_size", 32, 256),
        "n_epochs": trial.suggest_int("n_epochs", 3, 20, log=True),
        "clip_range": trial.suggest_categorical("clip_range", [0.1, 0.2, 0.3]),
    }


def recurrent_ppo(trial: Any) -> Settings:
    return _on_policy(trial, 32, 256) | {
        "batch_size": _power_of_two(trial, "batch_size", 32, 256),
        "n_epochs": trial.suggest_int("n_epochs", 3, 20, log=True),
        "policy_kwargs": {"lstm_hidden_size": _power_of_two(trial, "lstm_hidden_size", 32, 128)},
    }


def a2c(trial: Any) -> Settings:
    normalize = trial.suggest_categorical("normalize_advantage", [False, True])
    return _on_policy(trial, 4, 128) | {"normalize_advantage": normalize}


def _off_policy(trial: Any) -> Settings:
    return _shared(trial, 5e-3) | {
        "batch_size": _power_of_two(trial, "batch_size", 32, 256),
        "policy_kwargs": {"net_arch": [_power_of_two(trial, "width", 64, 256)] * 2},
    }


def dqn(trial: Any) -> Settings:
    return _off_policy(trial) | {
        "train_freq": _power_of_two(trial, "train_freq", 1, 8),
        "target_update_interval": trial.suggest_int("target_update_interval", 10, 5000, log=True),
        "exploration_fraction": trial.suggest_float("exploration_fraction", 0.02, 0.5, log=True),
        "exploration_final_eps": trial.suggest_float("exploration_final_eps", 0.01, 0.1, log=True),
        "n_steps": trial.suggest_int("n_steps", 1, 5),
    }


def sac(trial: Any) -> Settings:
    return _off_policy(trial) | {"tau": trial.suggest_float("tau", 0.002, 0.05, log=True)}


def tqc(trial: Any) -> Settings:
    return sac(trial) | {"top_quantiles_to_drop_per_net": trial.suggest_int("top_quantiles_to_drop_per_net", 0, 5)}


def crossq(trial: Any) -> Settings:
    return _off_policy(trial) | {"policy_delay": trial.suggest_int("policy_delay", 1, 3)}


def td3(trial: Any) -> Settings:
    return sac(trial) | {"action_noise": NormalActionNoise(0, trial.suggest_float("noise_sigma", 0.05, 0.5, log=True))}


DEFAULT_SPACES: dict[str, Space] = {"PPO": ppo, "A2C": a2c, "DQN": dqn, "SAC": sac, "TD3": td3, "DDPG": td3}
DEFAULT_SPACES |= {"MaskablePPO": ppo, "RecurrentPPO": recurrent_ppo, "QRDQN": dqn, "TQC": tqc, "CrossQ": crossq}
