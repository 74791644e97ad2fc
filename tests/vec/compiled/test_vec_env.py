"""The Python instance, the cache, errors, and the rest of rlnb on a compiled env."""

import copy
import io
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlnb
from rlnb.compiler import machine_code

import compilable_envs
from compilable_envs import Drone, Inventory, TicTacToe


class Counter(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(3)

    def __init__(self):
        self.stride, self.mode, self.prizes, self.bonus = 1.0, "up", np.array([0.0, 10.0]), [0.0]

    def reset(self, *, seed=None, options=None):
        self.total = (options or {}).get("start", 0.0)
        return np.float32([self.total]), {}

    def add(self, amount):
        self.total += amount
        return self.total

    def step(self, action):
        self.add(self.stride if self.mode == "up" else -self.stride)
        while self.mode == "stuck":
            self.total += 1
        return np.float32([self.total]), self.prizes[action] + self.bonus[0], False, False, {}


@pytest.fixture
def counters():
    env = rlnb.compile_env(Counter, 2)
    env.set_options({"start": 5.0})
    env.reset()
    return env


def totals(env):
    return env.step([0, 0])[0].ravel().tolist()


def test_the_python_instance_is_in_step_both_ways(counters):
    assert totals(counters) == counters.get_attr("total") == [6, 6]
    assert counters.env_method("add", 10, indices=1) == [16]
    counters.set_attr("stride", 3, indices=0)
    assert totals(counters) == [9, 17]
    counters.set_attr("mode", "down", indices=1)
    held = counters.envs[0].unwrapped
    assert totals(counters) == [12, 16]
    held.stride, held.prizes[1] = 0.5, 7
    counters.get_attr("bonus")[1][0] = 0.25
    obs, rewards, *_ = counters.step([1, 1])
    assert obs.ravel().tolist() == [12.5, 15] and rewards.tolist() == [7, 10.25]
    held.total = 100.0
    assert totals(copy.deepcopy(counters)) == totals(counters) == [100.5, 14]


def test_a_changed_constant_or_method_takes_effect(monkeypatch):
    ours, theirs = (make(Drone, seed=0) for make in (rlnb.compile_env, rlnb.make_vec_env))
    ours.reset(), theirs.reset()
    for change in [(compilable_envs, "GRAVITY", 50.0), (Drone, "observe", lambda self: np.full(5, self.velocity[1]))]:
        for _ in range(2):
            np.testing.assert_allclose(*(env.step(np.ones((1, 2), np.float32))[0] for env in (ours, theirs)), 1e-5)
            monkeypatch.setattr(*change)


def test_frames_show_the_compiled_state():
    ours, theirs = (make("CartPole-v1", seed=0) for make in (rlnb.compile_env, rlnb.make_vec_env))
    for env in (ours, theirs):
        env.reset(), [env.step([1]) for _ in range(8)]
    np.testing.assert_array_equal(ours.render(), theirs.render())


def test_an_exception_in_the_env_is_the_users_at_their_line(counters):
    with pytest.raises(IndexError, match="index 2 is out of bounds for an axis with size 2") as caught:
        counters.step([0, 2])
    assert "self.prizes[action]" in traceback.extract_tb(caught.tb)[-1].line
    (game := rlnb.compile_env(TicTacToe)).reset()
    with pytest.raises(AssertionError, match="Cell 4 is taken"):
        game.step([4]), game.step([4])


def test_a_loop_that_never_ends_can_be_interrupted(counters):
    totals(counters), counters.set_attr("mode", "down", indices=0), totals(counters)
    counters.set_attr("mode", "stuck")
    signal.signal(signal.SIGALRM, signal.default_int_handler), signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        totals(counters)


@pytest.mark.parametrize("actions", [[0.5, 1], [[0, 1], [1, 0]], ["a", "b"]])
def test_wrong_actions_are_refused(counters, actions):
    with pytest.raises(rlnb.UsageError, match=r"are not 2 of Discrete\(3\)"):
        counters.step(actions)


def test_a_step_before_the_reset_is_refused():
    with pytest.raises(rlnb.UsageError, match="Call reset"):
        rlnb.compile_env(Counter).step([0])


def test_an_error_that_only_compiled_code_raises_is_shown_at_its_line():
    class Squeezing(Counter):
        def step(self, action):
            return np.float32([np.squeeze(np.ones(2)).sum()]), 0.0, False, False, {}

    with pytest.raises(rlnb.UsageError, match=r"(?s)np.squeeze\(np.ones.*Leave the call out.*make_vec_env still"):
        rlnb.compile_env(Squeezing)


def test_a_difference_from_python_is_an_error():
    class Fickle(Counter):
        def step(self, action):
            self.pair = (1, 2) if action else np.array([1, 2])  # A tuple repeats where an array doubles.
            return np.float32([len(self.pair * 2)]), 0.0, False, False, {}

    with pytest.raises(rlnb.UsageError, match=r"(?s)observation is .*4\..* in Python and .*2\..*make_vec_env still"):
        rlnb.compile_env(Fickle)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Counter(), "Give what makes the env"),
        (lambda: gym.wrappers.RecordEpisodeStatistics(Counter()), "Leave it out"),
        (
            type("Typed", (Counter,), {"step": eval("lambda self, action: (np.zeros(1), 0, False, False, {})")}),
            "source of",
        ),
        (type("Short", (Counter,), {"step": lambda self, action: (np.zeros(1), 0.0)}), "must return an observation"),
        (type("Wide", (Counter,), {"step": lambda self, a: (np.zeros(2), 0.0, False, False, {})}), r"shape \(2,\)"),
    ],
)
def test_what_is_no_env_to_compile_is_explained(env, message):
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.compile_env(env)


def test_a_users_monitor_writes_its_file(tmp_path):
    env = rlnb.compile_env(lambda: rlnb.Monitor(Inventory(), tmp_path / "log", info_keywords=("profit",)))
    rlnb.A2C("MlpPolicy", env).learn(60)
    results = rlnb.load_results(tmp_path)
    np.testing.assert_allclose(results["r"], results["profit"], atol=1e-5)
    assert len(results["r"]) == 3


def test_code_is_cached_by_its_source_and_a_damaged_file_is_not_run(tmp_path):
    def compiles(thrust):
        code = f"import rlnb, compilable_envs as e; rlnb.compile_env(e.Drone, env_kwargs={{'thrust': {thrust}}})"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}
        said = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
        return said.stderr.count("rlnb: compiling Drone")

    assert (compiles(1.0), compiles(2.5)) == (1, 0)
    (file,) = tmp_path.glob("rlnb/*.o")
    file.write_bytes(file.read_bytes()[:-9])
    assert compiles(1.0) == 1


def test_a_changed_number_compiles_nothing(monkeypatch):
    env = rlnb.compile_env(Drone, seed=0)
    monkeypatch.setattr(machine_code, "_cached_object_code", None)
    env.reset(), env.set_attr("thrust", 3), env.step(np.ones((1, 2)))
    assert env.get_attr("velocity")[0][0] == pytest.approx(0.06)
    rlnb.compile_env(Drone, 3, env_kwargs={"thrust": 0.1})


@pytest.mark.parametrize("algorithm", ["RecurrentPPO", "QRDQN"])
def test_other_algorithms_wrappers_and_tools_take_it(algorithm, tmp_path):
    env = rlnb.VecFrameStack(rlnb.compile_env("CartPole-v1", 2, seed=0), 2)
    settings = {"n_steps": 16, "batch_size": 32} if algorithm == "RecurrentPPO" else {}
    model = getattr(rlnb, algorithm)("MlpLstmPolicy" if settings else "MlpPolicy", env, engine="torch", **settings)
    model.learn(128).save(file := io.BytesIO())
    assert rlnb.evaluate_policy(rlnb.load(file), env, 2)[0] >= 8
    rlnb.record(model, tmp_path / "episode.gif")
    assert (tmp_path / "episode.gif").stat().st_size > 1000
