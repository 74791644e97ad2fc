"""The runs of diagnosis.py: sound set-ups, and the faults that are planted in them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rlnb

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Slider(gym.Env):
    """Push a mass to the origin. With a cliff, leaving the track ends the episode."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, forgets: str = "", cliff: bool = False, bonus: float = 1.0) -> None:
        self.forgets, self.cliff, self.bonus, self.x, self.v, self.t = forgets, cliff, bonus, 0.0, 0.0, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.x = self.x + 0.5 if self.forgets == "position" else self.np_random.uniform(-1, 1)
        self.v, self.t = 0.0, self.t if self.forgets == "clock" else 0
        return np.float32([self.x, self.v]), {}

    def step(self, action: Any) -> Step:
        self.v = 0.95 * self.v + 0.3 * float(action[0])
        self.x, self.t = self.x + 0.15 * self.v, self.t + 1
        self.x = self.x if self.forgets == "position" else min(max(self.x, -3.0), 3.0)
        has_fallen = self.cliff and abs(self.x) > 1.5
        return np.float32([self.x, self.v]), self.bonus - min(abs(self.x), 3.0), has_fallen, self.t >= 50, {}


class Room(gym.Env):
    """Walk to the far corner. A pit, if there is one, lies beside the start."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(4)

    def __init__(self, size: int = 5, cost: float = 0.01, pit: bool = False, limit: int = 60) -> None:
        self.size, self.cost, self.pit, self.limit = size, cost, pit, limit

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.x = self.y = self.t = 0
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> Step:
        dx, dy = [(1, 0), (0, 1), (-1, 0), (0, -1)][action]
        self.x, self.y = min(max(self.x + dx, 0), self.size - 1), min(max(self.y + dy, 0), self.size - 1)
        self.t += 1
        is_home, in_pit = self.x == self.y == self.size - 1, self.pit and (self.x, self.y) == (0, 2)
        reward = 1.0 if is_home else -self.cost - 0.5 * in_pit
        obs = np.float32([self.x, self.y]) / np.float32(self.size)
        return obs, reward, is_home or in_pit, self.t >= self.limit, {"score": float(is_home)}


class Orchard(gym.Env):
    """Each day, eat a seed or plant it. The trees bear at the end."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.day = self.trees = 0
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> Step:
        self.day, self.trees = self.day + 1, self.trees + int(action)
        reward = 0.1 * (1 - int(action)) + 0.3 * self.trees * (self.day == 30)
        return np.float32([self.day / 30, self.trees / 30]), reward, self.day == 30, False, {}


class Junction(gym.Env):
    """A sign at the start says which way to turn at the end. It may stay in sight."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, visible: bool = True) -> None:
        self.visible = visible

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.way, self.t = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.way - 1, 0]), {}

    def step(self, action: Any) -> Step:
        self.t += 1
        reward = float(action == self.way) if self.t == 6 else 0.0
        return np.float32([(2 * self.way - 1) * self.visible, self.t / 6]), reward, self.t == 6, False, {}


class Shelves(gym.Env):
    """Fill each shelf once. Choosing a full one ends the episode."""

    def __init__(self, count: int = 24) -> None:
        self.count, self.observation_space, self.action_space = (
            count,
            spaces.Box(0, 1, (count,)),
            spaces.Discrete(count),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.full = (self.np_random.random(self.count) < 0.5).astype(np.float32)
        self.full[0] = 0
        return self.full.copy(), {}

    def action_masks(self) -> np.ndarray:
        return self.full == 0

    def step(self, action: Any) -> Step:
        is_free, self.full[action] = bool(self.full[action] == 0), 1
        return self.full.copy(), float(is_free), not is_free or bool(self.full.all()), False, {}


class Slots(gym.Env):
    """A bandit with noisy prizes."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: Any) -> Step:
        return 0, self.np_random.normal(action / 3, 1), True, False, {}


class Planted(gym.Wrapper):
    """An env with a mistake. The reward that it should have given is in `info["score"]`."""

    def __init__(
        self,
        env: gym.Env,
        reward: tuple[float, float] = (1.0, 0.0),
        scale: Any = 1.0,
        offset: float = 0.0,
        frozen: bool = False,
        bounds: tuple[float, float] | None = None,
        ignores: bool = False,
        limit: int = 0,
    ) -> None:
        super().__init__(env)
        self.reward, self.offset, self.frozen, self.ignores, self.limit = reward, offset, frozen, ignores, limit
        self.scale, self.is_rescaled = np.full(env.observation_space.shape, scale, np.float32), bounds is not None
        self.observation_space = spaces.Box(-np.inf, np.inf, env.observation_space.shape)
        self.low, self.high = bounds or (0.0, 1.0)
        if bounds is not None:
            self.action_space = spaces.Box(*bounds, env.action_space.shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self.first, self.t = obs * self.scale + self.offset, 0
        return self.first, info

    def step(self, action: Any) -> Step:
        if self.is_rescaled:
            action = (2 * (action - self.low) / (self.high - self.low) - 1) * self.env.action_space.high
        obs, reward, terminated, truncated, info = self.env.step(action * 0 if self.ignores else action)
        self.t += 1
        if self.limit:
            terminated, truncated = terminated or self.t >= self.limit, False
        obs = self.first if self.frozen else obs * self.scale + self.offset
        return (
            obs,
            reward * self.reward[0] + self.reward[1],
            terminated,
            truncated,
            {"score": info.get("score", reward)},
        )


def planted(make: Callable[[], gym.Env], **mistake: Any) -> gym.Env:
    return Planted(make(), **mistake)


@dataclass(frozen=True)
class Run:
    algorithm: str
    env: Callable[[], gym.Env]
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)
    n_envs: int = 1
    normalize: bool = False

    def but(self, **settings: Any) -> "Run":
        return replace(self, settings=self.settings | settings)

    def with_mistake(self, **mistake: Any) -> "Run":
        return replace(self, env=partial(planted, self.env, **mistake))

    def on(self, env: Any, **arguments: Any) -> "Run":
        return replace(self, env=partial(env, **arguments))


def stock(name: str) -> Callable[[], gym.Env]:
    return partial(gym.make, name)


SMALL = {"policy_kwargs": {"net_arch": [64, 64]}, "learning_rate": 1e-3}
QUICK = {"n_steps": 256, "batch_size": 128, "learning_rate": 1e-3}
Q = SMALL | {"target_update_interval": 250, "batch_size": 64, "exploration_fraction": 0.3, "learning_starts": 500}
SOFT = SMALL | {"batch_size": 64, "gamma": 0.95}
CARTPOLE, PENDULUM = stock("CartPole-v1"), stock("Pendulum-v1")
HEALTHY = {
    "ppo-cartpole": Run("PPO", CARTPOLE, 40_000),
    "ppo-slider": Run("PPO", Slider, 40_000, QUICK | {"gamma": 0.95}, 4),
    "dqn-room": Run("DQN", Room, 15_000, Q),
    "sac-slider": Run("SAC", Slider, 4000, SOFT),
    "a2c-cartpole": Run("A2C", CARTPOLE, 80_000, {"n_steps": 16}, 8),
    "ppo-room": Run("PPO", Room, 30_000, QUICK, 4),
    "sac-pendulum": Run("SAC", PENDULUM, 8000, SOFT | {"gamma": 0.98, "tau": 0.02}),
    "dqn-cartpole": Run(
        "DQN",
        CARTPOLE,
        50_000,
        Q | {"n_steps": 20, "gamma": 0.98, "double_q": True, "learning_rate": rlnb.LinearSchedule(2e-3, 0)},
    ),
    "ppo-pendulum": Run("PPO", PENDULUM, 120_000, QUICK | {"gamma": 0.9}, 4, normalize=True),
    "ppo-orchard": Run("PPO", Orchard, 30_000, QUICK, 4),
    "ppo-junction": Run("PPO", Junction, 20_000, QUICK, 4),
    "td3-slider": Run("TD3", Slider, 6000, SOFT),
    "maskable-shelves": Run("MaskablePPO", Shelves, 10_000, QUICK, 4),
    "ppo-acrobot": Run("PPO", stock("Acrobot-v1"), 60_000, QUICK, 4, normalize=True),
    "ppo-slots": Run("PPO", Slots, 20_000, QUICK, 4),
    "dqn-junction": Run("DQN", Junction, 10_000, Q),
    "ppo-frozenlake": Run("PPO", stock("FrozenLake-v1"), 80_000, QUICK, 4),
    "dqn-acrobot": Run("DQN", stock("Acrobot-v1"), 50_000, Q),
    "dqn-orchard": Run("DQN", Orchard, 30_000, Q),
    "ppo-cliff": Run("PPO", partial(Slider, cliff=True), 40_000, QUICK, 4),
    "ppo-toll-room": Run("PPO", partial(Room, cost=1.0), 40_000, QUICK, 4),
    "qrdqn-room": Run("QRDQN", Room, 15_000, Q | {"policy_kwargs": {"net_arch": [64], "n_quantiles": 10}}),
    "tqc-slider": Run("TQC", Slider, 3000, SOFT),
    "a2c-room": Run("A2C", Room, 60_000, {}, 8),
    "dqn-pit": Run("DQN", partial(Room, pit=True), 20_000, Q),
    "sac-cliff": Run("SAC", partial(Slider, cliff=True), 4000, SOFT),
}
# The code, the sound run, and how to spoil it.
FAULTS: list[tuple[str, str, Callable[[Run], Run]]] = [
    ("reward-scale", "dqn-room", lambda run: run.with_mistake(reward=(1e-4, 0))),
    ("reward-scale", "sac-slider", lambda run: run.with_mistake(reward=(1e-4, 0))),
    ("reward-scale", "ppo-slider", lambda run: run.with_mistake(reward=(1e5, 0))),
    ("reward-scale", "a2c-cartpole", lambda run: run.with_mistake(reward=(1e4, 0))),
    ("reward-scale", "dqn-cartpole", lambda run: run.with_mistake(reward=(1e-5, 0))),
    ("reward-scale", "ppo-cartpole", lambda run: run.with_mistake(reward=(1e5, 0))),
    ("observation-scale", "ppo-cartpole", lambda run: run.with_mistake(offset=500.0)),
    ("observation-scale", "dqn-cartpole", lambda run: run.with_mistake(scale=[1e4, 1, 1, 1])),
    ("observation-scale", "sac-slider", lambda run: run.with_mistake(scale=1e-4)),
    ("observation-scale", "ppo-slider", lambda run: run.with_mistake(scale=[1e-4, 1])),
    ("observation-scale", "sac-pendulum", lambda run: run.with_mistake(scale=[1, 1, 1000])),
    ("observation-scale", "a2c-cartpole", lambda run: run.with_mistake(scale=1e-3)),
    ("observation-constant", "ppo-cartpole", lambda run: run.with_mistake(frozen=True)),
    ("observation-constant", "sac-pendulum", lambda run: run.with_mistake(scale=0.0)),
    ("observation-constant", "dqn-cartpole", lambda run: run.with_mistake(scale=0.0)),
    ("observation-constant", "ppo-slider", lambda run: run.with_mistake(frozen=True)),
    ("action-range", "ppo-slider", lambda run: run.with_mistake(bounds=(-500.0, 500.0))),
    ("action-range", "ppo-pendulum", lambda run: run.with_mistake(bounds=(-200.0, 200.0))),
    ("action-range", "ppo-pendulum", lambda run: run.with_mistake(bounds=(10.0, 14.0))),
    ("action-range", "ppo-slider", lambda run: run.with_mistake(bounds=(0.0, 100.0))),
    ("actions-ignored", "ppo-cartpole", lambda run: run.with_mistake(ignores=True)),
    ("actions-ignored", "sac-slider", lambda run: run.with_mistake(ignores=True)),
    ("actions-ignored", "ppo-pendulum", lambda run: run.with_mistake(ignores=True)),
    ("actions-ignored", "dqn-cartpole", lambda run: run.with_mistake(ignores=True)),
    ("ending-pays", "ppo-cartpole", lambda run: run.with_mistake(reward=(1, -2))),
    ("ending-pays", "dqn-cartpole", lambda run: run.with_mistake(reward=(0, -0.1))),
    ("ending-pays", "sac-cliff", lambda run: run.with_mistake(reward=(1, -3))),
    ("ending-pays", "ppo-cliff", lambda run: run.with_mistake(reward=(1, -3))),
    ("ending-pays", "dqn-pit", lambda run: run.with_mistake(reward=(1, -1))),
    ("short-horizon", "ppo-orchard", lambda run: run.but(gamma=0.8)),
    ("short-horizon", "ppo-cartpole", lambda run: run.but(gamma=0.4)),
    ("short-horizon", "dqn-orchard", lambda run: run.but(gamma=0.7)),
    ("short-horizon", "sac-pendulum", lambda run: run.but(gamma=0.5)),
    ("short-horizon", "dqn-cartpole", lambda run: run.but(gamma=0.3)),
    ("no-reward", "ppo-room", lambda run: run.on(Room, size=25, cost=0.0)),
    ("no-reward", "dqn-room", lambda run: run.on(Room, size=28)),
    ("no-reward", "a2c-room", lambda run: run.on(Room, size=22)),
    ("needs-memory", "ppo-cartpole", lambda run: run.with_mistake(scale=[1, 0, 1, 0])),
    ("needs-memory", "dqn-junction", lambda run: run.on(Junction, visible=False)),
    ("needs-memory", "ppo-junction", lambda run: run.on(Junction, visible=False)),
    ("needs-memory", "sac-pendulum", lambda run: run.with_mistake(scale=[1, 1, 0])),
    ("needs-memory", "dqn-cartpole", lambda run: run.with_mistake(scale=[1, 0, 1, 0])),
    ("step-too-large", "ppo-cartpole", lambda run: run.but(learning_rate=0.1)),
    ("step-too-large", "sac-pendulum", lambda run: run.but(learning_rate=0.2)),
    ("step-too-large", "dqn-cartpole", lambda run: run.but(learning_rate=0.3)),
    ("step-too-large", "ppo-slider", lambda run: run.but(learning_rate=0.08)),
    ("step-too-large", "a2c-cartpole", lambda run: run.but(learning_rate=0.05)),
    ("step-too-small", "ppo-cartpole", lambda run: run.but(learning_rate=1e-7)),
    ("step-too-small", "dqn-room", lambda run: run.but(learning_rate=1e-7)),
    ("step-too-small", "sac-pendulum", lambda run: run.but(learning_rate=3e-6)),
    ("step-too-small", "ppo-pendulum", lambda run: run.but(clip_range=1e-4)),
    ("entropy-collapse", "ppo-cartpole", lambda run: run.but(ent_coef=-2.0)),
    ("entropy-collapse", "a2c-cartpole", lambda run: run.but(ent_coef=-5.0)),
    ("entropy-collapse", "ppo-pendulum", lambda run: run.but(policy_kwargs={"log_std_init": -6.0})),
    ("entropy-collapse", "ppo-acrobot", lambda run: run.but(ent_coef=-3.0)),
    ("value-divergence", "dqn-cartpole", lambda run: run.but(target_update_interval=1, gamma=1.0, learning_rate=3e-3)),
    ("value-divergence", "dqn-cartpole", lambda run: run.but(target_update_interval=1, learning_rate=5e-3)),
    ("value-divergence", "dqn-room", lambda run: run.but(target_update_interval=1, gamma=1.0, learning_rate=5e-3)),
    ("value-divergence", "td3-slider", lambda run: run.but(tau=1.0, gamma=1.0, learning_rate=5e-3)),
    ("time-limit-as-terminal", "sac-pendulum", lambda run: run.with_mistake(limit=12)),
    ("time-limit-as-terminal", "ppo-pendulum", lambda run: run.with_mistake(limit=10)),
    ("time-limit-as-terminal", "dqn-cartpole", lambda run: run.with_mistake(limit=25)),
    ("time-limit-as-terminal", "ppo-cartpole", lambda run: run.with_mistake(limit=15)),
    ("incomplete-reset", "ppo-slider", lambda run: run.on(Slider, forgets="clock")),
    ("incomplete-reset", "sac-slider", lambda run: run.on(Slider, forgets="clock")),
    ("incomplete-reset", "td3-slider", lambda run: run.on(Slider, forgets="position")),
    ("incomplete-reset", "ppo-slider", lambda run: run.on(Slider, forgets="position")),
    ("masks-unused", "maskable-shelves", lambda run: replace(run, algorithm="PPO")),
    ("masks-unused", "maskable-shelves", lambda run: replace(run, algorithm="DQN", settings=Q, n_envs=1)),
    ("masks-unused", "maskable-shelves", lambda run: replace(run, algorithm="A2C", settings={})),
    ("still-improving", "ppo-cartpole", lambda run: replace(run, steps=8000)),
    ("still-improving", "ppo-pendulum", lambda run: replace(run, steps=30_000)),
    ("still-improving", "ppo-orchard", lambda run: replace(run, steps=5000)),
    ("still-improving", "a2c-cartpole", lambda run: replace(run, steps=15_000)),
]
