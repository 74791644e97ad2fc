"""Small envs in different styles, written with no thought for a compiler."""

import math
import random
from collections import deque
from dataclasses import dataclass
from enum import Enum

import gymnasium as gym
import numpy as np
from gymnasium import spaces

GRAVITY = 9.81


class Actions(Enum):
    RIGHT, UP, LEFT, DOWN = range(4)


class GridWorld(gym.Env):
    """Dict observations, a dict of arrays, and a loop that draws until it succeeds."""

    def __init__(self, size=5):
        self.size = size
        cell = spaces.Box(0, size - 1, (2,), int)
        self.observation_space, self.action_space = spaces.Dict(agent=cell, target=cell), spaces.Discrete(4)
        self._moves = {a.value: np.array(d) for a, d in zip(Actions, [(1, 0), (0, 1), (-1, 0), (0, -1)], strict=True)}

    def _result(self):
        return {"agent": self._agent, "target": self._target}, {
            "distance": np.linalg.norm(self._agent - self._target, 1)
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._target = self._agent = self.np_random.integers(0, self.size, size=2, dtype=int)
        while np.array_equal(self._target, self._agent):
            self._target = self.np_random.integers(0, self.size, size=2, dtype=int)
        return self._result()

    def step(self, action):
        self._agent = np.clip(self._agent + self._moves[action], 0, self.size - 1)
        terminated = np.array_equal(self._agent, self._target)
        obs, info = self._result()
        if terminated:
            info["is_success"] = True
        return obs, 1 if terminated else 0, terminated, False, info


class Inventory(gym.Env):
    """A deque of orders, Poisson demand, and an integer that becomes a float."""

    observation_space, action_space = spaces.Box(0, np.inf, (4,)), spaces.Discrete(6, start=1)

    def __init__(self, price=3, demand=2.5):
        self.costs, self.demand = {"price": price, "holding": 0.1}, demand

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day, self.profit, self.orders = 5, 0, 0, deque([0] * 3, maxlen=3)
        return np.array([self.stock, *self.orders], dtype=np.float32), {}

    def step(self, action):
        self.stock += self.orders[0]
        self.orders.append(int(action))
        sold = min(self.stock, self.np_random.poisson(self.demand))
        self.stock, self.day = self.stock - sold, self.day + 1
        reward = self.costs["price"] * sold - self.costs["holding"] * self.stock - action
        self.profit += reward
        return (
            np.array([self.stock] + list(self.orders), np.float32),
            reward,
            False,
            self.day >= 20,
            {"profit": self.profit},
        )


class TicTacToe(gym.Env):
    """Masks, an assert, and a board of int8."""

    observation_space, action_space = spaces.Box(-1, 1, (3, 3), np.int8), spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros((3, 3), dtype=np.int8)
        return self.board.copy(), {}

    def action_masks(self):
        return self.board.flatten() == 0

    def has_won(self, player):
        mine = self.board == player
        return mine.all(axis=0).any() or mine.all(axis=1).any() or np.diag(mine).all() or np.diag(np.fliplr(mine)).all()

    def step(self, action):
        row, column = divmod(int(action), 3)
        assert self.board[row, column] == 0, f"Cell {action} is taken."
        self.board[row, column] = 1
        free = np.flatnonzero(self.action_masks())
        if self.has_won(1) or len(free) == 0:
            return self.board, float(self.has_won(1)), True, False, {"outcome": "win" if self.has_won(1) else "draw"}
        self.board.flat[self.np_random.choice(free)] = -1
        return self.board, -float(self.has_won(-1)), self.has_won(-1), False, {}


class Snake(gym.Env):
    """A list of tuples that grows, and an image."""

    observation_space, action_space = spaces.Box(0, 2, (6, 6), np.uint8), spaces.Discrete(3)

    def place_food(self):
        free = [(r, c) for r in range(6) for c in range(6) if (r, c) not in self.body]
        self.food = free[self.np_random.integers(len(free))]

    def picture(self):
        grid = np.zeros((6, 6), np.uint8)
        for cell in self.body:
            grid[cell] = 1
        grid[self.food[0]][self.food[1]] = 2
        return grid

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body, self.heading = [(3, 3)], 0
        self.place_food()
        return self.picture(), {}

    def step(self, action):
        self.heading = (self.heading + action - 1) % 4
        dr, dc = [(0, 1), (1, 0), (0, -1), (-1, 0)][self.heading]
        head = (self.body[0][0] + dr, self.body[0][1] + dc)
        if head in self.body or not all(0 <= x < 6 for x in head):
            return self.picture(), -1, True, False, {"length": len(self.body)}
        self.body.insert(0, head)
        if ate := head == self.food:
            self.place_food()
        else:
            self.body.pop()
        return self.picture(), int(ate), False, False, {"length": len(self.body)}


def drag(velocity, coefficient=0.1):
    return -coefficient * velocity * np.linalg.norm(velocity)


class Drone(gym.Env):
    """float32 arrays changed in place, a module function and a module constant."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (5,)), spaces.Box(-1, 1, (2,))

    def __init__(self, thrust=15.0):
        self.thrust, self.position, self.velocity = thrust, None, None

    def observe(self):
        return np.concatenate([self.position, self.velocity, [self.time / 50]]).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        self.velocity, self.time = np.zeros(2, np.float32), 0
        return self.observe(), {}

    def step(self, action):
        if not self.action_space.contains(action):
            raise ValueError(f"{action} is out of range")
        self.velocity += 0.02 * (self.thrust * action + drag(self.velocity) - np.array([0, GRAVITY * 0.1]))
        self.position += 0.02 * self.velocity
        self.time += 1
        distance = math.sqrt(self.position @ self.position)
        return self.observe(), -distance - 0.01 * np.sum(action**2), distance > 2, self.time == 50, {}


class Maze(gym.Env):
    """A map of strings, a set, and states with names."""

    MAP = ("#####", "#S..#", "#.#.#", "#..G#", "#####")
    observation_space, action_space = spaces.MultiDiscrete([5, 5, 2]), spaces.MultiDiscrete([4, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = 1
        self.seen, self.gait = {(1, 1)}, "walk"
        return [1, 1, 0], {}

    def step(self, action):
        direction, switches = action
        if switches:
            self.gait = "run" if self.gait == "walk" else "walk"
        for _ in range(2 if self.gait == "run" else 1):
            match direction:
                case 0:
                    row, column = self.row - 1, self.column
                case 1:
                    row, column = self.row + 1, self.column
                case _:
                    row, column = self.row, self.column + (1 if direction == 2 else -1)
            if self.MAP[row][column] != "#":
                self.row, self.column = row, column
        is_new = (self.row, self.column) not in self.seen
        self.seen.add((self.row, self.column))
        return (
            [self.row, self.column, self.gait == "run"],
            0.1 * is_new,
            self.MAP[self.row][self.column] == "G",
            False,
            {},
        )


@dataclass
class Job:
    length: int
    age: int = 0


class Machine:
    def __init__(self, speed):
        self.speed, self.queue = speed, []

    @property
    def load(self):
        return sum(job.length for job in self.queue)

    def work(self):
        for job in self.queue:
            job.age += 1
        if self.queue:
            self.queue[0].length -= self.speed
            if self.queue[0].length <= 0:
                return self.queue.pop(0).age
        return 0


class Workshop(gym.Env):
    """Objects of its own."""

    observation_space, action_space = spaces.Box(-5, 500, (3,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.machines = [Machine(speed) for speed in (1, 2, 3)]
        return np.zeros(3, np.float32), {}

    def step(self, action):
        self.machines[action].queue.append(Job(int(self.np_random.integers(1, 12))))
        waited = sum([machine.work() for machine in self.machines])
        loads = np.float32([machine.load for machine in self.machines])
        return loads, -waited, bool(loads.max() > 40), False, {}


class Trader(gym.Env):
    """A window that slides over data from __init__, and an attribute that is sometimes None."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (6,), np.float64), spaces.MultiBinary(2)

    def __init__(self):
        self.prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())

    def observe(self):
        window = self.prices[self.t - 5 : self.t]
        return np.append((window - window.mean()) / (window.std() + 1e-8), self.entry is not None)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.entry, self.trades = int(self.np_random.integers(250, 290)), None, []
        return self.observe(), {}

    def step(self, action):
        reward = 0
        if action[0] and self.entry is None:
            self.entry = self.prices[self.t]
        elif action[1] and self.entry is not None:
            reward, self.entry = round(float(self.prices[self.t] - self.entry), 2), None
            self.trades.append(reward)
        self.t += 1
        info = {"mean": np.mean(self.trades) if self.trades else 0.0}
        return self.observe(), reward, self.t == len(self.prices), False, info


class Fireflies(gym.Env):
    """Nested loops over small arrays. It is also the benchmarks' env of one's own."""

    observation_space, action_space = spaces.Box(-1, 1, (10,)), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agent, self.flies, self.steps = np.zeros(2), self.np_random.uniform(-1, 1, (4, 2)), 0
        return np.concatenate([self.agent, self.flies.ravel()], dtype=np.float32), {}

    def step(self, action):
        self.agent[action // 2] += 0.1 if action % 2 else -0.1
        self.agent, reward = np.clip(self.agent, -1, 1), 0.0
        for i in range(len(self.flies)):
            for axis in range(2):
                self.flies[i, axis] = min(1, max(-1, self.flies[i, axis] + self.np_random.normal(0, 0.02)))
            if np.linalg.norm(self.flies[i] - self.agent) < 0.2:
                self.flies[i], reward = self.np_random.uniform(-1, 1, 2), reward + 1
        self.steps += 1
        return np.concatenate([self.agent, self.flies.ravel()], dtype=np.float32), reward, False, self.steps >= 100, {}


class Shaped(gym.RewardWrapper):
    def reward(self, reward):
        return reward - 0.1 * abs(self.unwrapped.state[1])


def wrapped_pendulum():
    """Gymnasium's wrappers, which hold closures, and one of its own."""
    env = gym.wrappers.ClipAction(Shaped(gym.make("Pendulum-v1", max_episode_steps=30)))
    return gym.wrappers.TransformObservation(env, lambda obs: obs / 8, env.observation_space)


class Gambler(gym.Env):
    """It draws from Python's global generator, which no seed of the env's sets."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, random.random() * action, True, False, {}


COMPILABLE = [GridWorld, Inventory, TicTacToe, Snake, Drone, Maze, Workshop, Trader, Fireflies, wrapped_pendulum]
