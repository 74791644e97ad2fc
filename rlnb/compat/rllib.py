"""RLlib as a client: an env that its remote runners can make, and its agent as a policy. Ray is never started here."""

import sys
from copy import copy, deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.errors import UsageError, suggest


def register_with_ray(env: Any) -> str:
    """Make an env of this notebook reachable on RLlib's remote runners. Returns the name for `config.environment`.

    A runner is another process, where `gym.register` has not run. The env's code is sent there, and needs no rlnb.

    Args:
        env: A registered id, a class or a function. RLlib's `env_config` becomes its keyword arguments.
    """
    try:
        from ray.tune.registry import register_env
    except ImportError:
        raise UsageError('register_with_ray needs RLlib: pip install "ray[rllib]".') from None
    make, name = env, getattr(env, "__name__", "env").replace("<lambda>", "env")
    if isinstance(env, str):
        if env not in gym.registry:
            raise UsageError(f"No env is registered as {env!r}. {suggest(env, gym.registry)}")
        spec, name = copy(gym.registry[env]), env
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            spec.entry_point = getattr(sys.modules["__main__"], spec.entry_point.removeprefix("__main__:"))
        make = lambda **options: gym.make(spec, **options)  # noqa: E731  A lambda is pickled by value.
    elif not callable(env):
        raise UsageError(f"Each runner makes its own env, so give an id, a class or a function. This is {env!r:.200}.")
    register_env(name, lambda config: make(**config))
    return name


def is_rllib(policy: object) -> bool:
    return any(cls.__module__ == "ray.rllib.algorithms.algorithm" for cls in type(policy).__mro__)


class RllibPolicy:
    """An `Algorithm`'s module, between copies of its connectors, which scale observations and actions."""

    def __init__(self, algorithm: Any) -> None:
        runner = algorithm.env_runner
        if algorithm.config.is_multi_agent or getattr(runner, "module", None) is None:
            raise UsageError(
                "This RLlib algorithm has several agents, the old API stack, or no local env runner. Give a function "
                "from an observation to its action."
            )
        self._module, self._spaces = runner.module, algorithm.spaces["__env_single__"]
        self._to_module, self._to_env = deepcopy((runner._env_to_module, runner._module_to_env))
        for connector in self._to_module.connectors:
            if hasattr(connector, "_update_stats"):
                connector._update_stats = False

    def predict(self, obs: Any, state: Any = None, deterministic: bool = True) -> tuple[Any, Any]:
        """The state is the episode so far, which RLlib's connectors read, and the module's last outputs."""
        from ray.rllib.env.single_agent_episode import SingleAgentEpisode

        if state is None:
            episode = SingleAgentEpisode(observation_space=self._spaces[0], action_space=self._spaces[1])
            episode.add_env_reset(obs)
        else:
            episode, action, outputs = state
            episode.add_env_step(obs, action, 0.0, extra_model_outputs=outputs)
        shared = {"episodes": [episode], "rl_module": self._module, "explore": not deterministic, "shared_data": {}}
        forward = self._module.forward_inference if deterministic else self._module.forward_exploration
        batch = self._to_env(batch=forward(self._to_module(**shared)), **shared)
        outputs = {name: column[0] for name, column in batch.items()}
        action = outputs.pop("actions")
        return np.asarray(outputs.pop("actions_for_env", action)), (episode, action, outputs)
