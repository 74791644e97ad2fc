"""Loading a checkpoint without knowing which algorithm wrote it."""

from typing import Any

from rlnb.algorithms.a2c import A2C
from rlnb.algorithms.crossq import CrossQ
from rlnb.algorithms.dqn import DQN
from rlnb.algorithms.maskable_ppo import MaskablePPO
from rlnb.algorithms.ppo import PPO
from rlnb.algorithms.qrdqn import QRDQN
from rlnb.algorithms.recurrent_ppo import RecurrentPPO
from rlnb.algorithms.sac import SAC
from rlnb.algorithms.td3 import DDPG, TD3
from rlnb.algorithms.tqc import TQC
from rlnb.checkpoints.archive import File
from rlnb.checkpoints.values import find_class
from rlnb.errors import UsageError
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.agent.saving import read_checkpoint

ALGORITHMS: dict[str, Any] = {
    algorithm.__name__: algorithm
    for algorithm in (PPO, A2C, DQN, SAC, TD3, DDPG, MaskablePPO, RecurrentPPO, QRDQN, TQC, CrossQ)
}


def algorithm_named(name: str) -> Any:
    """The algorithm of that name in any case, or None."""
    return next((algorithm for known, algorithm in ALGORITHMS.items() if known.lower() == name.lower()), None)


def load(
    path: File,
    env: Any = None,
    *,
    normalizer: File | None = None,
    device: str = "auto",
    custom_objects: dict[str, Any] | None = None,
    **overrides: Any,
) -> BaseAlgorithm:
    """Read any checkpoint of rlnb's or SB3's. See `PPO.load` for the arguments."""
    state = read_checkpoint(path, normalizer)
    if state["algorithm"] not in ALGORITHMS:
        raise UsageError(f"This file holds {state['algorithm']}, which this rlnb does not have. Upgrade rlnb.")
    cls = find_class(
        state["class"]["module"], state["class"]["name"], ALGORITHMS[state["algorithm"]], custom_objects or {}
    )
    return cls._from_state(state, env, device, custom_objects, True, overrides)
