"""Small names that programs written for SB3 import, and that rlnb itself has no use for."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlnb import schedules
from rlnb.nets.extractors import NetArch, split_net_arch
from rlnb.schedules import ConstantSchedule, FloatSchedule, LinearSchedule
from rlnb.spaces import is_image_space
from rlnb.training.callbacks.base import BaseCallback
from rlnb.vec.base import VecEnv

Schedule = schedules.Schedule
GymEnv = gym.Env | VecEnv
GymObs = tuple | dict[str, Any] | np.ndarray | int
GymResetReturn = tuple[GymObs, dict]
GymStepReturn = tuple[GymObs, float, bool, bool, dict]
AtariResetReturn = tuple[np.ndarray, dict[str, Any]]
AtariStepReturn = tuple[np.ndarray, float, bool, bool, dict[str, Any]]
VecEnvObs = np.ndarray | dict[str, np.ndarray] | tuple[np.ndarray, ...]
TensorDict = dict[str, torch.Tensor]
PyTorchObs = torch.Tensor | TensorDict
OptimizerStateDict = dict[str, Any]
MaybeCallback = Callable[..., Any] | list[BaseCallback] | BaseCallback | None


def constant_fn(val: float) -> Schedule:
    """The older spelling of `ConstantSchedule`."""
    return ConstantSchedule(val)


def get_linear_fn(start: float, end: float, end_fraction: float) -> Schedule:
    """The older spelling of `LinearSchedule`."""
    return LinearSchedule(start, end, end_fraction)


def get_schedule_fn(value_schedule: float | Schedule) -> Schedule:
    """The older spelling of `FloatSchedule`."""
    return FloatSchedule(value_schedule)


def update_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    """Set the rate of each of the optimiser's parameter groups."""
    for group in optimizer.param_groups:
        group.update(lr=learning_rate)


def get_parameters_by_name(model: torch.nn.Module, included_names: Iterable[str]) -> list[torch.Tensor]:
    """The tensors in the module's state dict whose keys contain any of these strings."""
    parts = tuple(included_names)
    return [tensor for key, tensor in model.state_dict().items() if any(map(key.__contains__, parts))]


def get_actor_critic_arch(net_arch: NetArch) -> tuple[list[int], list[int]]:
    """The actor's and the critic's hidden widths, from a list for both or `dict(pi=[...], qf=[...])`."""
    return split_net_arch(net_arch, "qf")


def maybe_transpose(observation: np.ndarray, observation_space: gym.Space) -> np.ndarray:
    """Move the channels of an image, or of a batch of them, to the front if the space has them there."""
    shape = observation_space.shape
    if not is_image_space(observation_space) or np.ndim(observation) < 3 or observation.shape[-3:] == shape:
        return observation
    moved = np.moveaxis(observation, -1, -3)
    return moved if moved.shape[-3:] == shape else observation


def rolling_window(array: np.ndarray, window: int) -> np.ndarray:
    """A view of every run of `window` consecutive values along the last axis."""
    return np.lib.stride_tricks.sliding_window_view(array, window, axis=-1)


def window_func(
    var_1: np.ndarray, var_2: np.ndarray, window: int, func: Callable[..., np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth a curve: `func`, such as `np.mean`, of each window of `var_2`, with `var_1` at the windows' ends."""
    return var_1[window - 1 :], func(rolling_window(var_2, window), axis=-1)
