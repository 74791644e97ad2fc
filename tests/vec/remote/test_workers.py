"""SubprocVecEnv when all goes well: it is DummyVecEnv, only elsewhere."""

import copy
import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import closing, suppress
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from worker_envs import Echo, is_gone, wait_for

import rlnb
from rlnb import SubprocVecEnv

import helpers
from helpers import IMAGE, OBSERVATION_SPACES, NoiseEnv, assert_same_weights, notices, small_ppo


@pytest.fixture(autouse=True)
def helpers_travel_by_value():
    """Importing them would bring torch into every worker."""
    cloudpickle.register_pickle_by_value(helpers)
    yield
    cloudpickle.unregister_pickle_by_value(helpers)


@pytest.fixture(scope="module")
def echoes():
    with closing(SubprocVecEnv([partial(Echo, number) for number in range(3)], n_workers=2)) as env:
        yield env


EVERYTHING = spaces.Dict({**OBSERVATION_SPACES, "image": IMAGE, "text": spaces.Text(6)})


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        ("CartPole-v1", {}),
        ("Pendulum-v1", {"n_workers": 2, "start_method": "spawn"}),
        ("FrozenLake-v1", {"n_workers": 2, "start_method": "fork"}),
        (partial(NoiseEnv, EVERYTHING, spaces.MultiDiscrete([2, 3])), {"n_workers": 2, "restart": True}),
    ],
)
def test_steps_are_those_of_dummy_vec_env(make, settings):
    here = rlnb.make_vec_env(make, 3, seed=4)
    with closing(rlnb.make_vec_env(make, 3, seed=4, vec_env_cls=SubprocVecEnv, vec_env_kwargs=settings)) as there:
        kept = [[there.reset()], [here.reset()]]
        for step in range(210):
            actions = [here.action_space.sample() for _ in range(3)]
            for results, env in zip(kept, (there, here), strict=True):
                *arrays, infos = env.step(np.array(actions) if step % 3 else actions)
                for info in infos:
                    info.get("episode", {}).pop("t", None)
                results.append((arrays, [array.dtype for array in arrays[1:]], infos, list(env.reset_infos)))
        # Compared only now, so a result that a later step overwrote would show.
        np.testing.assert_equal(*kept)
        assert any(arrays[2].any() for arrays, *_ in kept[0][1:])
        assert (there.metadata, there.render_mode) == (here.metadata, here.render_mode)


def test_training_gives_the_same_weights_as_in_one_process():
    with closing(rlnb.make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv)) as env:
        assert_same_weights(small_ppo(env).learn(256), small_ppo(rlnb.make_vec_env("CartPole-v1", 2)).learn(256))
        assert env.render().shape == (800, 600, 3)


def test_calls_reach_the_envs_named_in_the_order_named(echoes):
    echoes.set_attr("colour", "red", indices=[2, 0])
    assert echoes.get_attr("number", [2, 0, 1, -1]) == [2, 0, 1, 2]
    assert echoes.get_attr("colour", [0, 2]) == ["red", "red"]
    assert echoes.has_attr("number") and not echoes.has_attr("colour")
    assert echoes.env_method("call", lambda x: x + 1, 4, indices=1) == [5]
    assert echoes.env_is_wrapped(rlnb.Monitor) == [False] * 3
    with pytest.raises(AttributeError, match=r"Env 1 failed in get_attr\('colour'\)"):
        echoes.get_attr("colour")
    pids = echoes.env_method("call", os.getpid)
    assert pids == [echoes.processes[0].pid, *[echoes.processes[1].pid] * 2]


def test_workers_do_not_import_torch(echoes):
    assert "torch" in sys.modules
    assert echoes.env_method("call", lambda: {"torch", "numba"} & sys.modules.keys()) == [set()] * 3


def test_a_call_may_come_between_the_halves_of_a_step_or_from_another_thread(echoes):
    echoes.reset()
    echoes.step_async(np.array([5, 6, 7]))
    assert echoes.get_attr("time") == [1, 1, 1]
    assert echoes.step_wait()[1].tolist() == [5, 6, 7]
    answers = []
    asker = threading.Thread(target=lambda: answers.extend(echoes.get_attr("number") for _ in range(100)))
    asker.start()
    rewards = [echoes.step(np.full(3, action))[1].tolist() for action in range(100)]
    asker.join()
    assert rewards == [[action] * 3 for action in range(100)] and answers == [[0, 1, 2]] * 100


def test_what_cannot_be_pickled_is_refused_and_the_worker_lives(echoes):
    lock = threading.Lock()
    for call, message in [
        (lambda: echoes.env_method("call", lambda: threading.Lock()), "cannot be sent to the main process"),
        (lambda: echoes.set_attr("lock", lock), "arguments in set_attr.*cannot be sent"),
        (lambda: SubprocVecEnv([Echo, lambda: Echo(lock)]), "function for env 1 cannot be sent.*__init__"),
        (lambda: copy.deepcopy(echoes), "cannot be copied"),
        (lambda: echoes.get_attr("number", 3), "numbered 0 to 2"),
        (lambda: (echoes.reset(), echoes.step_wait()), "step_async"),
    ]:
        with pytest.raises(rlnb.UsageError, match=message):
            call()
    assert echoes.get_attr("number") == [0, 1, 2]


def test_fork_takes_what_cannot_be_pickled_and_every_worker_draws_its_own_numbers(echoes):
    lock = threading.Lock()
    with closing(SubprocVecEnv([lambda: Echo(lock.locked())] * 2, "fork")) as forked:
        for env in (forked, echoes):
            first, second = env.env_method("call", lambda: {np.random.random(), random.random()}, indices=[0, 1])
            assert not first & second


def test_an_env_may_keep_its_actions():
    class Keeper(NoiseEnv):
        def step(self, action):
            self.kept = [*getattr(self, "kept", []), action]
            return super().step(action)

    with closing(SubprocVecEnv([partial(Keeper, action_space=spaces.Box(0, 9, (1,)))], "fork")) as env:
        env.reset(), env.step(np.float32([[1]])), env.step(np.float32([[2]]))
        assert np.ravel(env.get_attr("kept")).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env_fns": [Echo()]}, "list of functions"),
        ({"n_workers": 3}, "n_workers=3.*from 1 to 2"),
        ({"step_timeout": 0}, "step_timeout=0"),
        ({"restart": "yes"}, "restart='yes'"),
        ({"start_method": "spwan"}, "Did you mean 'spawn'"),
        ({"env_fns": [Echo, lambda: None]}, "function for env 1 returned None"),
        ({"env_fns": [Echo, lambda: gym.make("CartPole-v1")]}, "Env 1 has the observation_space"),
    ],
)
def test_bad_arguments_are_refused_and_leave_no_process(arguments, message):
    before = set(psutil.Process().children())
    with pytest.raises(rlnb.UsageError, match=message):
        SubprocVecEnv(**{"env_fns": [Echo, Echo], "start_method": "fork"} | arguments)
    assert set(psutil.Process().children()) <= before


def test_warnings_come_home_once():
    def make():
        warnings.warn("the licence ends soon", FutureWarning, stacklevel=1)
        return Echo()

    with notices() as caught:
        SubprocVecEnv([make] * 2).close()
    assert [(each.category, str(each.message)) for each in caught] == [(FutureWarning, "the licence ends soon")]


def test_a_managers_proxy_reaches_the_worker():
    with multiprocessing.get_context("fork").Manager() as manager:
        levels = manager.list([41])
        with closing(SubprocVecEnv([lambda: Echo(levels[0])])) as env:
            assert env.reset()[0, 0] == 41


SCRIPT = """
import gymnasium as gym, numpy as np, rlnb
print("the script ran")

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 7, {}

print(rlnb.SubprocVecEnv([Mine, lambda: Mine()], start_method="spawn").reset())
"""


def test_a_script_needs_no_main_guard_and_no_close(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    ran = subprocess.run([sys.executable, tmp_path / "train.py"], capture_output=True, text=True, timeout=120)
    assert (ran.stdout, ran.stderr, ran.returncode) == ("the script ran\n[7 7]\n", "", 0)


@pytest.fixture
def alarms():
    """The times that SIGALRM has raised. The collector is off, as an exception in one of its callbacks is lost."""
    rung = []

    def ring(*_):
        rung.append(None)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, ring)
    gc.disable()
    yield rung
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    gc.enable()


@pytest.mark.parametrize("padding", [0, 400_000], ids=["plain steps", "messages larger than the socket"])
def test_replies_stay_in_step_wherever_an_interrupt_falls(padding, alarms):
    """A timer's handler raises between any two bytecodes, as Interrupt does."""
    chance, interrupts = random.Random(0), 0
    with closing(
        SubprocVecEnv([partial(Echo, number, length=None, padding=padding) for number in range(2)], "fork")
    ) as env:
        env.reset()
        # An exception is lost in the callback of a lock for importing, too, so whatever is imported late is done now.
        env.step(np.array([999, 999])), env.set_attr("ballast", b"")
        for action in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, 1e-3))
                while len(alarms) == action:
                    env.step(np.array([999, 999]))
                    if action % 2:
                        env.set_attr("ballast", bytes(padding))
            except KeyboardInterrupt:
                interrupts += 1
            obs, rewards, _, infos = env.step(np.array([action, action + 1]))
            assert obs[:, 2].tolist() == rewards.tolist() == [action, action + 1]
            assert obs[:, 1].tolist() == env.get_attr("time")
            assert not padding or infos[1]["action"] == action + 1
    assert interrupts == 300


def holdings():
    """Processes, open files and shared memory, each by itself, since other tests' may go at any moment."""
    process, files = psutil.Process(), set()
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):
            files.add((descriptor, os.readlink(f"/proc/self/fd/{descriptor}")))
    shared = {each.addr for each in process.memory_maps(grouped=False) if "memfd" in each.path}
    return set(process.children(recursive=True)), files, shared


def test_closed_or_dropped_envs_leak_nothing():
    gc.collect()
    before, closed = holdings(), []

    def gained():
        return [now - then for now, then in zip(holdings(), before, strict=True)]

    for start_method in ["spawn", "forkserver", *["fork"] * 4]:
        closed.append(env := SubprocVecEnv([Echo] * 4, start_method, n_workers=2))
        env.reset()
        env.step_async(np.zeros(4, int))
        assert all(gained())
        env.close()
        env.close()
    with pytest.raises(rlnb.UsageError, match="has been closed"):
        env.reset()
    SubprocVecEnv([Echo], "fork").reset()
    assert not any(gained())


def test_close_closes_the_envs_and_ends_what_they_started(tmp_path):
    class Tidy(Echo):
        def close(self):
            (tmp_path / f"closed{self.number}").touch()

    env = SubprocVecEnv([partial(Tidy, 0), partial(Tidy, 1)], n_workers=1)
    [simulator] = env.env_method("start_simulator", indices=0)
    env.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["closed0", "closed1"]
    wait_for(lambda: is_gone(simulator))
