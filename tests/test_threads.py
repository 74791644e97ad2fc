"""How many threads training uses, and what it leaves behind."""

import multiprocessing
import signal
import sys
import threading
import time

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlnb
from rlnb.fast.halves import both

from helpers import AtStep, NoiseEnv, actions_for, noise_envs, small


@pytest.fixture(autouse=True)
def two_threads():
    torch.set_num_threads(2)


def thread_counts(model, steps=16):
    """Those under which any layer ran or any optimiser stepped."""
    counts = set()
    for layer in (each for each in model.policy.modules() if isinstance(each, torch.nn.Linear)):
        layer.register_forward_hook(lambda *_: counts.add(torch.get_num_threads()))
    for optimizer in model._optimizers():
        optimizer.register_step_post_hook(lambda *_: counts.add(torch.get_num_threads()))
    model.learn(steps)
    return counts


@pytest.mark.skipif(sys.platform == "win32", reason="torch's OpenMP cannot be reached there")
@pytest.mark.parametrize("algorithm", ["PPO", "A2C", "DQN", "SAC", "TD3"])
def test_a_small_network_trains_on_one_thread_and_the_env_keeps_its_own(algorithm):
    in_env = set()
    env = AtStep(NoiseEnv(action_space=actions_for(algorithm)), range(99), lambda: in_env.add(torch.get_num_threads()))
    assert thread_counts(small(algorithm, env)) == {1}
    assert in_env == {2} == {torch.get_num_threads()}


def test_wide_and_convolutional_networks_keep_their_threads():
    assert 2 in thread_counts(small("SAC", batch_size=256, policy_kwargs={"net_arch": [256, 256]}), 10)
    assert thread_counts(small("A2C", noise_envs(spaces.Box(0, 255, (3, 48, 48), np.uint8)), "CnnPolicy"), 1) == {2}


def test_a_failing_loss_gives_the_threads_back():
    class Failing(rlnb.PPO):
        def loss(self, batch):
            raise ArithmeticError

    with pytest.raises(ArithmeticError):
        small(Failing).learn(16)
    assert torch.get_num_threads() == 2


def test_a_thread_that_starts_during_an_update_has_its_usual_count():
    counts = []

    class Spawning(rlnb.PPO):
        def loss(self, batch):
            thread = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
            thread.start()
            thread.join()
            return super().loss(batch)

    before = torch.__config__.parallel_info()
    small(Spawning).learn(16)
    assert set(counts) == {2} and torch.__config__.parallel_info() == before


def test_the_halves_run_in_two_threads():
    own, other = both(threading.get_ident, threading.get_ident)
    assert own == threading.get_ident() != other


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_either_half_is_raised_once_the_other_has_ended(failing):
    ended = []
    halves = [lambda: time.sleep(0.05) or ended.append(1)]
    halves.insert(failing, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        both(*halves)
    assert ended and both(lambda: 1, lambda: 2) == (1, 2)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_a_helper_of_its_own():
    both(int, int)
    child = multiprocessing.get_context("fork").Process(target=both, args=(int, int), daemon=True)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals to a thread")
def test_an_interrupt_waits_for_the_other_half():
    def slow():
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        ended.append(1)

    ended = []
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread")
    with pytest.raises(KeyboardInterrupt):
        both(int, slow)
    assert ended
