"""Envs that go wrong on cue. Workers import this file, so it must not import torch."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
from gymnasium import spaces


class SimulatorError(Exception):
    """Like many, it cannot be rebuilt from its `args`."""

    def __init__(self, code, detail):
        super().__init__(f"simulator error {code}: {detail}")


def segfault():
    ctypes.string_at(0)


def illegal_instruction():
    signal.raise_signal(signal.SIGILL)


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


def exits():
    os._exit(3)


def raises():
    raise SimulatorError(7, "the arm fell off")


def hangs():
    time.sleep(600)


def hangs_holding_the_gil():
    ctypes.PyDLL(None).sleep(600)


def dies_leaving_a_fork():
    if os.fork() == 0:
        hangs()
    killed()


class Echo(gym.Env):
    """Observes its number, the time and the last action, so a reply that is out of step shows.

    It calls `fault` in step `at` of its life. With `once`, a file, only the first life does.
    """

    observation_space = spaces.Box(0, np.inf, (3,), np.float32)
    action_space = spaces.Discrete(1000)

    def __init__(self, number=0, fault=None, at=2, once=None, length=1000, delay=0.0, padding=0):
        self.number, self.fault, self.at, self.once = number, fault, at, once
        self.length, self.delay, self.padding = length, delay, padding
        self.age = self.time = 0

    def reset(self, *, seed=None, options=None):
        self.time, self.last_seed = 0, seed
        self.fail_on_cue()
        return np.array([self.number, 0, 0], np.float32), {"fresh": True}

    def step(self, action):
        self.time, self.age = self.time + 1, self.age + 1
        if self.delay:
            time.sleep(self.delay)
        self.fail_on_cue()
        info = {"action": int(action), "padding": bytes(self.padding)} if self.padding else {}
        obs = np.array([self.number, self.time, action], np.float32)
        return obs, float(action), self.time == self.length, False, info

    def fail_on_cue(self):
        if self.fault is not None and self.age == self.at and not (self.once and Path(self.once).exists()):
            if self.once:
                Path(self.once).touch()
            self.fault()

    def call(self, function, *args):
        return function(*args)

    def start_simulator(self):
        self.simulator = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
        return self.simulator.pid


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
