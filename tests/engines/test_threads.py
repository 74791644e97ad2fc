"""How many threads training and acting use, and what they leave behind."""

import multiprocessing
import sys
import threading

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlnb
from rlnb.engines.fused import helper_thread
from rlnb.notebook.stepping.policy_outputs import compute_policy_outputs

from helpers import AtStep, NoiseEnv, actions_for, noise_envs, small, weights


@pytest.fixture(autouse=True)
def two_threads():
    torch.set_num_threads(2)


def watch_threads(model):
    """A set that gains the counts under which any layer runs or any optimiser steps."""
    counts = set()
    for layer in (each for each in model.policy.modules() if isinstance(each, torch.nn.Linear)):
        layer.register_forward_hook(lambda *_: counts.add(torch.get_num_threads()))
    for optimizer in model._optimizers():
        optimizer.register_step_post_hook(lambda *_: counts.add(torch.get_num_threads()))
    return counts


def thread_counts(model, steps=16):
    counts = watch_threads(model)
    model.learn(steps)
    return counts


@pytest.mark.skipif(sys.platform == "win32", reason="torch's OpenMP cannot be reached there")
@pytest.mark.parametrize("algorithm", ["PPO", "A2C", "DQN", "SAC", "TD3"])
def test_a_small_network_trains_on_one_thread_and_the_env_keeps_its_own(algorithm):
    in_env = set()
    env = AtStep(NoiseEnv(action_space=actions_for(algorithm)), range(99), lambda: in_env.add(torch.get_num_threads()))
    assert thread_counts(small(algorithm, env)) == {1}
    assert in_env == {2} == {torch.get_num_threads()}


@pytest.mark.skipif(sys.platform == "win32", reason="torch's OpenMP cannot be reached there")
@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC", "TD3"])
@pytest.mark.parametrize(
    "use",
    [
        lambda model, batch: model.predict(batch),
        lambda model, batch: model.policy.predict(batch[0]),
        lambda model, batch: model.act(batch),
        lambda model, batch: rlnb.evaluate_policy(model, model.env, 1),
        compute_policy_outputs,
    ],
    ids=["predict", "policy.predict", "act", "evaluate_policy", "widgets"],
)
def test_a_small_network_acts_on_one_thread(algorithm, use):
    model = small(algorithm, NoiseEnv(action_space=actions_for(algorithm)))
    counts = watch_threads(model)
    use(model, np.stack([model.observation_space.sample()] * 10))
    assert counts == {1} and torch.get_num_threads() == 2


def test_the_batch_decides_how_many_threads_predict_uses():
    space = spaces.Dict(position=spaces.Box(-1, 1, (2,)))
    model = small("PPO", noise_envs(space), "MultiInputPolicy", policy_kwargs={"net_arch": [256, 256]})
    model.predict(space.sample())
    counts = watch_threads(model)
    model.predict({"position": np.zeros((128, 2), np.float32)})
    assert counts == {2}


def test_a_convolution_outside_the_extractor_keeps_its_threads():
    model = small("PPO")
    layers = torch.nn.Unflatten(1, (1, -1)), torch.nn.Conv1d(1, 1, 1), torch.nn.Flatten()
    model.policy.mlp_extractor.policy_net.extend(layers)
    counts = watch_threads(model)
    model.predict(model.observation_space.sample())
    assert counts == {2}


@pytest.mark.parametrize("layer", [lambda: torch.nn.Linear(2, 3), lambda: torch.nn.LazyLinear(3)])
@pytest.mark.parametrize("pack", [torch.as_tensor, lambda rows: {"other": torch.as_tensor(rows)}, np.ndarray.tolist])
def test_a_policy_of_the_users_own_predicts_whatever_its_inputs_and_layers(layer, pack):
    class Own(rlnb.BasePolicy):
        def obs_to_tensor(self, observation):
            return pack(observation["position"]), True

        def _predict(self, observation, deterministic=False):
            rows = observation["other"] if isinstance(observation, dict) else observation
            return self.layer(torch.as_tensor(rows)).argmax(1)

    policy = Own(spaces.Dict(position=spaces.Box(-1, 1, (2,))), spaces.Discrete(3))
    policy.layer, positions = layer(), np.eye(2, dtype=np.float32)
    actions, _ = policy.predict({"position": positions})
    assert actions.tolist() == policy.layer(torch.eye(2)).argmax(1).tolist()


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


def test_two_models_that_share_the_helper_thread_get_the_weights_that_they_get_alone():
    def train(seed):
        found[seed] = weights(small("SAC", seed=seed, batch_size=130, policy_kwargs={"net_arch": [250, 250]}).learn(40))

    found, threads = {}, [threading.Thread(target=train, args=[seed]) for seed in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    together = dict(found)
    train(0), train(1)
    np.testing.assert_equal(together, found)


def wake_the_helper():
    helper_thread.wake()
    assert "rlnb-kernels" in [thread.name for thread in threading.enumerate()]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_a_helper_of_its_own():
    wake_the_helper()
    child = multiprocessing.get_context("fork").Process(target=wake_the_helper, daemon=True)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
