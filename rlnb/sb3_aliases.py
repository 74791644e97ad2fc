"""Small names that programs written for SB3 import, and that rlnb itself has no use for."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlnb import schedules
from rlnb.schedules import ConstantSchedule, FloatSchedule, LinearSchedule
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
