"""Many steps in one call give, bit for bit, what the Python loop gives on the same compiled env."""

import io
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlnb
from rlnb.engines.replaying import ReplayingEngine
from rlnb.training.compiled_loop import base

from compilable_envs import GridWorld, Inventory, Maze, TicTacToe, Trader
from helpers import assert_same_weights

SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0}
# Wide enough for a few envs to act through transposed copies of the weights, which must never be stale.
WIDE = {"policy_kwargs": {"net_arch": [24, 16]}}
OFF = {"learning_starts": 50, "batch_size": 8}
CASES = {
    "ppo": ("PPO", "CartPole-v1", 1, None, {"n_steps": 128, "n_epochs": 1}),
    "ppo-normalized": ("PPO", "Pendulum-v1", 9, {}, {"n_steps": 32, "batch_size": 144, "n_epochs": 1}),
    "ppo-wide": ("PPO", "Pendulum-v1", 4, None, {"n_steps": 64, "n_epochs": 1} | WIDE),
    "ppo-dict": ("PPO", GridWorld, 3, {"norm_obs_keys": ["agent"]}, {"n_steps": 64, "n_epochs": 1}),
    "ppo-choices": ("PPO", Maze, 2, None, {"n_steps": 64, "n_epochs": 1}),
    "a2c-switches": ("A2C", Trader, 2, {"clip_obs": 0.7, "norm_reward": False}, {"n_steps": 20}),
    "maskable": ("MaskablePPO", TicTacToe, 2, None, {"n_steps": 64, "n_epochs": 1}),
    "dqn": ("DQN", "CartPole-v1", 1, None, OFF | {"target_update_interval": 30, "buffer_size": 100}),
    "dqn-scheduled": ("DQN", Inventory, 3, {}, OFF | {"learning_rate": lambda left: 1e-2 * left, "gradient_steps": -1}),
    "dqn-n-step": ("DQN", "FrozenLake-v1", 2, None, OFF | {"n_steps": 3, "train_freq": 16}),
    "dqn-n-step-wrapped": ("DQN", "CartPole-v1", 2, {}, OFF | {"n_steps": 5, "buffer_size": 60}),
    "sac": ("SAC", "Pendulum-v1", 2, {}, OFF | {"target_update_interval": 3}),
    "sac-wide": ("SAC", "Pendulum-v1", 4, None, OFF | WIDE),
    "td3": ("TD3", "Pendulum-v1", 2, None, OFF | {"action_noise": rlnb.NormalActionNoise(0, 0.3)}),
}


def make(name, **more):
    algorithm, env, n_envs, normalize, settings = CASES[name]
    env = rlnb.compile_env(env, n_envs, seed=0)
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    env = env if normalize is None else rlnb.VecNormalize(env, **normalize)
    return getattr(rlnb, algorithm)(policy, env, **SMALL | settings | more)


@pytest.fixture
def calls(monkeypatch):
    """The steps and updates of each compiled call."""
    made, store = [], base.Loop._store

    def spy(loop, obs):
        made.append((loop.kernel.steps, getattr(loop.kernel, "updates", 0)))
        store(loop, obs)

    monkeypatch.setattr(base.Loop, "_store", spy)
    return made


def stepwise(model):
    model._compiled_loop = lambda _: None
    return model


def assert_same_run(ours, theirs):
    assert_same_weights(ours, theirs)
    assert (ours.num_timesteps, ours._n_updates) == (theirs.num_timesteps, theirs._n_updates)
    assert ours._generator.bit_generator.state == theirs._generator.bit_generator.state
    assert sorted(ours.history) == sorted(theirs.history)
    for name in set(ours.history) - {"time/fps", "time/time_elapsed"}:
        np.testing.assert_equal(tuple(ours.history[name]), tuple(theirs.history[name]), name)
    assert ours.env.env_method("get_episode_rewards") == theirs.env.env_method("get_episode_rewards")


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_python_loop(name, calls):
    steps = 600 * CASES[name][2] if name.startswith("ppo") else 1300
    ours, theirs = make(name).learn(steps), stepwise(make(name)).learn(steps)
    assert_same_run(ours, theirs)
    taken, updates = np.sum(calls, axis=0)
    assert taken * ours.n_envs > 0.8 * steps
    assert updates > 0.8 * ours._n_updates or not hasattr(ours, "replay_buffer") or name == "dqn-n-step"
    if hasattr(ours, "replay_buffer"):
        np.testing.assert_equal(ours.replay_buffer._state(), theirs.replay_buffer._state())
    if (normalizer := ours.get_vec_normalize_env()) is not None:
        np.testing.assert_equal(normalizer._state(), theirs.env._state())
        np.testing.assert_equal(normalizer.get_original_obs(), theirs.env.get_original_obs())


def test_an_epochs_minibatches_are_taken_together_unless_a_limit_on_kl_may_end_it(monkeypatch):
    taken, gradient = [], ReplayingEngine.gradient
    monkeypatch.setattr(ReplayingEngine, "gradient", lambda *a: taken.append(1) or gradient(*a))
    for target_kl, in_python in [(None, 1), (9.0, 32)]:
        taken.clear()
        model = make("ppo", batch_size=16, n_epochs=2, target_kl=target_kl).learn(256)
        assert len(taken) == in_python
    assert_same_run(model, make("ppo", batch_size=16, n_epochs=2).learn(256))


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_periodic_callbacks_come_on_time_and_any_other_gets_every_step(name, calls, tmp_path):
    def run(model, folder):
        evaluation = rlnb.EvalCallback("CartPole-v1", n_eval_episodes=1, eval_freq=300, verbose=0)
        saving = rlnb.CheckpointCallback(250, tmp_path / folder)
        model.learn(640, [evaluation, saving, rlnb.EveryNTimesteps(190, rlnb.CallbackList([]))])
        return model, evaluation.evaluations_timesteps, sorted(each.name for each in (tmp_path / folder).iterdir())

    ours, theirs = run(make(name), "ours"), run(stepwise(make(name)), "theirs")
    assert ours[1:] == theirs[1:] == ([300, 600], ["rl_model_250_steps.zip", "rl_model_500_steps.zip"])
    assert_same_weights(ours[0], theirs[0])
    assert np.sum(calls, axis=0)[0] > 500
    calls.clear(), (seen := [])
    assert_same_weights(make(name).learn(640, lambda step, _: seen.append(step["self"].num_timesteps)), ours[0])
    assert seen == list(range(1, 641)) and not calls


@pytest.mark.parametrize("name", ["ppo-normalized", "sac"])
def test_a_run_that_is_stopped_between_calls_and_saved_goes_on_exactly(name, monkeypatch):
    reference, model, store = make(name).learn(900), make(name), base.Loop._store
    with monkeypatch.context() as patch:
        patch.setattr(
            base.Loop, "_store", lambda *given: (store(*given), model.num_timesteps > 300 and model._control.stop())
        )
        model.learn(900)
    assert 300 < model.num_timesteps < 900
    model.save(file := io.BytesIO())
    loaded = type(model).load(file, model.env, force_reset=False)
    if name == "sac":
        loaded.replay_buffer = model.replay_buffer
    assert_same_weights(loaded.resume(), reference)


def test_another_thread_can_read_the_env_and_stop_the_run():
    model = make("ppo", n_steps=100_000, batch_size=50_000)
    (thread := threading.Thread(target=model.learn, args=(10**9,))).start()
    while model.num_timesteps < 20_000 and thread.is_alive():
        time.sleep(0.001)
        assert np.shape(model.env.get_attr("state")[0]) in ((4,), ())
    model._control.stop()
    thread.join()
    assert 20_000 <= model.num_timesteps < 10**9


class Faulty(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, fault):
        self.fault, self.age = fault, 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        if self.age == 300 and self.fault == "raise":
            raise KeyError(self.age)
        reward = (np.nan if self.fault == "nan" else 3e38) if self.age >= 300 else 1.0
        return np.zeros(1, np.float32), reward, self.age % 7 == 0, False, {}


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
@pytest.mark.parametrize(("fault", "error", "text"), [("raise", KeyError, "300"), ("nan", rlnb.UsageError, "step 300")])
def test_a_fault_of_the_env_is_raised_and_the_steps_before_it_are_kept(algorithm, fault, error, text, calls):
    model = getattr(rlnb, algorithm)("MlpPolicy", rlnb.compile_env(Faulty, env_kwargs={"fault": fault}), **SMALL)
    with pytest.raises(error, match=text):
        model.learn(1000)
    assert model.num_timesteps == 299 and len(model.history["episode/return"][0]) == 42 and calls


class Squared(rlnb.DQN):
    def loss(self, batch):
        return (self.q_net(batch.observations) - batch.rewards).square().mean(), {}


def test_divergence_inside_a_call_is_named_and_does_not_reach_the_weights(calls):
    model = Squared("MlpPolicy", rlnb.compile_env(Faulty, env_kwargs={"fault": "huge"}), **SMALL)
    with pytest.raises(ValueError, match="diverged: loss is inf"):
        model.learn(1000)
    assert np.sum(calls, axis=0)[1] > 10 and all(torch.isfinite(each).all() for each in model.policy.parameters())


@pytest.mark.parametrize("read", [lambda model: model.num_timesteps, lambda model: model.replay_buffer._added])
def test_a_loss_that_reads_what_a_step_changes_sees_each_change(read):
    class Annealed(rlnb.DQN):
        def loss(self, batch):
            return super().loss(batch)[0] + self.q_net(batch.observations).mean() * 100 / read(self), {}

    ours, theirs = (Annealed("MlpPolicy", rlnb.compile_env("CartPole-v1", seed=0), **SMALL) for _ in range(2))
    assert_same_weights(ours.learn(300), stepwise(theirs).learn(300))
