"""Small envs and comparisons that several test files use."""

import threading
import time
import warnings
from contextlib import contextmanager
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

import rlnb
from rlnb.spaces import categories

VECTOR = spaces.Box(-2, 2, (3,), np.float32)
ACTION_SPACES = {
    "discrete": spaces.Discrete(3),
    "box": spaces.Box(-1, 2, (2,), np.float32),
    "multi_discrete": spaces.MultiDiscrete([2, 4, 3]),
    "multi_binary": spaces.MultiBinary(3),
}
OBSERVATION_SPACES = {
    "vector": VECTOR,
    "matrix64": spaces.Box(-1, 1, (2, 3), np.float64),
    "discrete": spaces.Discrete(4, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 3], start=[5, 0]),
    "multi_binary": spaces.MultiBinary(4),
    "dict": spaces.Dict({"position": VECTOR, "values": spaces.Discrete(3), "flags": spaces.MultiBinary(2)}),
    "tuple": spaces.Tuple([spaces.Discrete(3), VECTOR]),
    "nested": spaces.Dict({"arm": spaces.Dict({"joints": VECTOR}), "goal": spaces.Tuple([spaces.Discrete(2)])}),
}
OFF_POLICY = ["DQN", "SAC", "TD3", "DDPG"]
ALGORITHMS = ["PPO", "A2C", *OFF_POLICY]
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)


class NoiseEnv(gym.Env):
    """Random observations in any space. Episodes end by chance or by a time limit, and actions are checked."""

    def __init__(self, observation_space=VECTOR, action_space=ACTION_SPACES["discrete"], limit=7):
        self.observation_space, self.action_space = deepcopy(observation_space), deepcopy(action_space)
        self.limit = limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        reward = float(self.np_random.normal() + 0.3 * np.sum(action))
        return self.observation_space.sample(), reward, self.np_random.random() < 0.1, self.time >= self.limit, {}


class InfoMaskEnv(NoiseEnv):
    """Draws a mask at each step, and refuses an illegal action."""

    def __init__(self, action_space=ACTION_SPACES["discrete"]):
        super().__init__(VECTOR, action_space)
        is_binary = isinstance(action_space, spaces.MultiBinary)
        self.sizes = [2] * action_space.n if is_binary else categories(action_space)

    def draw_mask(self):
        self.parts = [self.np_random.permutation(np.arange(n) <= self.np_random.integers(n)) for n in self.sizes]
        self.mask = np.concatenate(self.parts)
        return {"action_mask": self.mask}

    def reset(self, **options):
        return super().reset(**options)[0], self.draw_mask()

    def step(self, action):
        choices = np.ravel(action - getattr(self.action_space, "start", 0))
        assert all(part[int(choice)] for part, choice in zip(self.parts, choices, strict=True)), "illegal"
        return *super().step(action)[:4], self.draw_mask()


class MaskedEnv(InfoMaskEnv):
    def action_masks(self):
        return self.mask


class CountingEnv(gym.Env):
    """Observes the time and pays 1 for each step. It hands out the same array and dict again and again."""

    observation_space = spaces.Box(0, 100, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, terminates=False):
        self.length, self.terminates = length, terminates
        self.obs, self.info = np.zeros(1, np.float32), {}

    def reset(self, *, seed=None, options=None):
        self.last_reset = seed, options
        self.obs[0] = 0
        return self.obs, {"fresh": True}

    def step(self, action):
        self.obs[0] += 1
        self.info["time"] = int(self.obs[0])
        over = bool(self.obs[0] >= self.length)
        return self.obs, 1.0, over and self.terminates, over and not self.terminates, self.info


class Odd(gym.Wrapper):
    """Passes every step's result from step `start` on through `change`."""

    def __init__(self, env, change, start=40):
        super().__init__(env)
        self.change, self.start, self.count = change, start, 0

    def step(self, action):
        self.count += 1
        result = self.env.step(action)
        return self.change(*result) if self.count >= self.start else result


class AtStep(gym.Wrapper):
    """Calls `action` in the middle of the env's n-th step, for each n in `steps`."""

    def __init__(self, env, steps, action):
        super().__init__(env)
        self.steps, self.action, self.count = steps, action, 0

    def step(self, action):
        self.count += 1
        if self.count in self.steps:
            self.action()
        return self.env.step(action)


@contextmanager
def notices():
    """A list that holds the block's warnings once it has ended.

    Left out are those that depend on what ran before: of garbage being collected, and of a library's first import.
    """
    said, by_chance = [], (ResourceWarning, DeprecationWarning, PendingDeprecationWarning, ImportWarning)
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield said
    said.extend(each for each in caught if not issubclass(each.category, by_chance))


def threads_since(before, *prefixes):
    """The threads with such names that are not in `before`, where other tests' may still be ending."""
    return [each for each in threading.enumerate() if each not in before and each.name.startswith(prefixes or "")]


def policy_for(space):
    return "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"


def noise_envs(observation_space=VECTOR, action_space=ACTION_SPACES["discrete"], n_envs=2):
    return rlnb.make_vec_env(lambda: NoiseEnv(observation_space, action_space), n_envs)


def small_ppo(env="CartPole-v1", cls=None, **settings):
    return (cls or rlnb.PPO)("MlpPolicy", env, **{"n_steps": 32, "batch_size": 16, "n_epochs": 2, "seed": 0} | settings)


def small(algorithm, env=None, policy=None, **settings):
    """Any algorithm, with tiny networks and an update within a few steps."""
    algorithm = getattr(rlnb, algorithm) if isinstance(algorithm, str) else algorithm
    env = env or ("CartPole-v1" if issubclass(algorithm, rlnb.DQN | rlnb.QRDQN) else "Pendulum-v1")
    defaults = {"seed": 0, "policy_kwargs": {"net_arch": [8]}}
    if issubclass(algorithm, rlnb.OffPolicyAlgorithm):
        defaults |= {"learning_starts": 8, "batch_size": 8}
    elif issubclass(algorithm, rlnb.PPO):
        defaults |= {"n_steps": 16, "batch_size": 8, "n_epochs": 2}
    name = policy_for(getattr(env, "observation_space", None))
    if issubclass(algorithm, rlnb.RecurrentPPO):
        name, defaults["policy_kwargs"]["lstm_hidden_size"] = name.replace("Policy", "LstmPolicy"), 4
    return algorithm(policy or name, env, **defaults | settings)


def actions_for(algorithm):
    return ACTION_SPACES["discrete" if algorithm in ("DQN", "QRDQN") else "box"]


def weights(model):
    return torch.cat([value.flatten() for value in model.policy.state_dict().values()]).numpy().copy()


def assert_same_history(model, reference):
    """Where runs differ, this tells at which step and in what."""
    for name in sorted(name for name in {*model.history, *reference.history} if not name.startswith("time/")):
        np.testing.assert_equal(model.history[name], reference.history[name], err_msg=name)


def assert_same_weights(first, second):
    np.testing.assert_array_equal(weights(first), weights(second))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
