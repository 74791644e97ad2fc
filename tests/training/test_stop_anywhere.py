"""However a run is broken off, finishing it gives the very same weights."""

import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import rlnb
from rlnb.training.on_policy import OnPolicyAlgorithm

from helpers import AtStep, CountingEnv, assert_same_history, assert_same_weights, small_ppo, weights

TOTAL = 96


def interrupt():
    signal.raise_signal(signal.SIGINT)


class Dropping(rlnb.FlattenExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.3))

    def forward(self, observations):
        return self.layers(observations)


REPLAY = {"learning_starts": 10, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}
VARIANTS = {
    "ppo": (rlnb.PPO, {"n_steps": 16, "batch_size": 8, "n_epochs": 2}),
    "ppo-torch": (rlnb.PPO, {"n_steps": 16, "batch_size": 8, "n_epochs": 2, "engine": "torch"}),
    "ppo-sde": (rlnb.PPO, {"n_steps": 16, "batch_size": 16, "n_epochs": 2, "use_sde": True, "sde_sample_freq": 3}),
    "ppo-dropout": (
        rlnb.PPO,
        {"n_steps": 16, "batch_size": 16, "n_epochs": 2, "policy_kwargs": {"features_extractor_class": Dropping}},
    ),
    "a2c": (rlnb.A2C, {}),
    "dqn": (rlnb.DQN, REPLAY | {"gradient_steps": 3, "target_update_interval": 10, "exploration_fraction": 0.5}),
    "dqn-torch": (
        rlnb.DQN,
        REPLAY | {"engine": "torch", "n_steps": 3, "replay_buffer_class": rlnb.PrioritizedReplayBuffer},
    ),
    "sac": (rlnb.SAC, REPLAY | {"train_freq": 3, "gradient_steps": 2}),
    "sac-sde": (rlnb.SAC, REPLAY | {"use_sde": True, "sde_sample_freq": 2, "train_freq": 4}),
    "td3": (rlnb.TD3, REPLAY | {"action_noise": rlnb.OrnsteinUhlenbeckActionNoise(0, 1), "buffer_size": 30}),
    "ddpg": (rlnb.DDPG, REPLAY | {"train_freq": (1, "episode"), "gradient_steps": -1}),
}


def make(variant="ppo", at_env_steps=(), action=interrupt):
    algorithm, options = VARIANTS[variant]
    env_id = "Acrobot-v1" if algorithm is rlnb.DQN else "Pendulum-v1"
    functions = [
        lambda steps=steps: AtStep(gym.make(env_id, max_episode_steps=11), steps, action)
        for steps in (at_env_steps, ())
    ]
    env = rlnb.VecNormalize(rlnb.DummyVecEnv(functions))
    return algorithm("MlpPolicy", env, seed=1, learning_rate=lambda left: 1e-3 * left, **options)


def meddle(model):
    """All that someone might do between an interrupt and continuing."""
    model.predict(np.zeros(model.observation_space.shape))
    rlnb.evaluate_policy(
        model, gym.make(model.env.get_attr("spec")[0].id, max_episode_steps=3), 1, deterministic=False, warn=False
    )
    torch.rand(3), np.random.rand(3)
    rlnb.A2C("MlpPolicy", "CartPole-v1", seed=9).learn(5)


def finish(model, callback=None):
    """Train to the end through any number of interrupts, and count them."""
    interrupts, go = 0, lambda: model.learn(TOTAL, callback)
    while interrupts == 0 or model._has_work():
        try:
            go()
            break
        except KeyboardInterrupt:
            interrupts, go = interrupts + 1, model.resume
            meddle(model)
    return interrupts


def assert_same_run(model, reference):
    assert_same_weights(model, reference)
    assert model.num_timesteps == reference.num_timesteps
    np.testing.assert_array_equal(model.env.obs_rms.mean, reference.env.obs_rms.mean)
    assert_same_history(model, reference)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@given(st.sets(st.integers(1, TOTAL // 2), min_size=1, max_size=4))
@settings(max_examples=5)
def test_interrupts_during_env_steps(variant, steps):
    model = make(variant, steps)
    assert finish(model) == len(steps)
    assert_same_run(model, make(variant).learn(TOTAL))


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@given(st.sets(st.integers(1, 10), min_size=1, max_size=3))
@settings(max_examples=4)
def test_interrupts_during_minibatches(variant, minibatches):
    model, calls = make(variant), []
    name = "_step" if isinstance(model, OnPolicyAlgorithm) else "_update"

    def interrupted_step(*batch):
        calls.append(None)
        if len(calls) in minibatches:
            interrupt()
        return getattr(type(model), name)(model, *batch)

    setattr(model, name, interrupted_step)
    assert finish(model) == len(minibatches)
    assert_same_run(model, make(variant).learn(TOTAL))


def test_the_loop_stops_at_the_very_next_safe_point(engine):
    model = small_ppo(AtStep(gym.make("CartPole-v1"), [5], interrupt), engine=engine, n_epochs=50)
    with pytest.raises(KeyboardInterrupt):
        model.learn(64)
    assert model.num_timesteps == 5
    model._step = lambda: (interrupt(), OnPolicyAlgorithm._step(model))
    with pytest.raises(KeyboardInterrupt):
        model.resume()
    assert model.get_parameters()["policy.optimizer"]["state"][0]["step"] == 1


@pytest.mark.parametrize("step", [1, 16, 17, 48])
@pytest.mark.parametrize("how", ["stop", "raise"])
@pytest.mark.parametrize("variant", ["ppo", "dqn", "td3"])
def test_a_callback_may_stop_or_raise(step, how, variant):
    class Breaker(rlnb.BaseCallback):
        def _on_step(self):
            if self.n_calls == step and how == "raise":
                raise KeyboardInterrupt
            return self.n_calls != step

    model = make(variant)
    with pytest.raises(KeyboardInterrupt) if how == "raise" else np.errstate():
        model.learn(TOTAL, Breaker())
    assert model.num_timesteps == 2 * step
    assert_same_run(model.resume(), make(variant).learn(TOTAL, lambda *_: True))


def test_an_interrupt_ends_callbacks_and_bars_and_restores_the_handler():
    events = []

    class Recorder(rlnb.BaseCallback):
        def _on_training_start(self):
            events.append("start")

        def _on_training_end(self):
            events.append("end")

    model, bar = make(at_env_steps=[20]), rlnb.ProgressBarCallback()
    with pytest.raises(KeyboardInterrupt):
        model.learn(TOTAL, [Recorder(), bar])
    assert events == ["start", "end"] and bar.pbar.disable and bar.pbar.n == 40
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert "40 steps of 96" in repr(model)
    model.resume()
    assert events == ["start", "end"] * 2 and bar.pbar.n == TOTAL


def test_a_second_interrupt_gets_out_of_a_stuck_env_and_the_run_can_go_on():
    reached = []
    model = make(at_env_steps=[20], action=lambda: (interrupt(), reached.append(1), interrupt(), reached.append(2)))
    with pytest.raises(KeyboardInterrupt):
        model.learn(TOTAL)
    assert reached == [1] and model.num_timesteps == 38
    assert model.resume().num_timesteps == TOTAL


def test_an_interrupt_does_not_wait_for_an_evaluation():
    eval_env = AtStep(gym.make("Pendulum-v1", max_episode_steps=30), [3], interrupt)
    model, evaluation = make(), rlnb.EvalCallback(eval_env, eval_freq=40, n_eval_episodes=1, verbose=0, warn=False)
    with pytest.raises(KeyboardInterrupt):
        model.learn(TOTAL, evaluation)
    assert eval_env.count == 3
    model.resume()
    assert evaluation.evaluations_timesteps == [82]
    assert_same_weights(model, make().learn(TOTAL))


def test_a_users_signal_handler_is_left_in_place():
    heard = []
    previous = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    try:
        assert make(at_env_steps=[3]).learn(TOTAL).num_timesteps == TOTAL and heard == [1]
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("how", ["evaluate", "evaluate the inner env", "reset", "load"])
def test_after_someone_else_moves_the_env_the_cut_episode_bootstraps(engine, how, tmp_path):
    inner = CountingEnv(length=9, terminates=True)
    options = {"n_steps": 4, "gamma": 0.5, "gae_lambda": 0, "learning_rate": 0, "policy_kwargs": {"net_arch": []}}
    model = rlnb.A2C("MlpPolicy", inner, engine=engine, **options)
    model.policy.value_net.weight.data.fill_(10.0)
    model.learn(4, lambda step, _: step["self"].num_timesteps != 2)
    if how == "reset":
        model.env.reset()
    elif how == "load":
        model.save(tmp_path / "model")
        model = rlnb.load(tmp_path / "model", CountingEnv(9))
    else:
        rlnb.evaluate_policy(model, model.env if how == "evaluate" else inner, 1, warn=False)
    buffer = model.resume().rollout_buffer
    assert buffer.observations.ravel().tolist() == [0, 1, 0, 1]
    assert buffer.returns.ravel().tolist() == [6, 11, 6, 11]


def test_evaluating_on_the_training_env_leaves_its_statistics_alone():
    model = make().learn(TOTAL)
    before = model.env._state()
    rlnb.evaluate_policy(model, model.env, 2, warn=False)
    np.testing.assert_equal(model.env._state(), before)


@pytest.mark.parametrize("variant", ["ppo", "ppo-torch", "ppo-sde", "dqn", "td3"])
@pytest.mark.slow
def test_models_in_threads_and_onlookers_do_not_disturb_each_other(variant, tmp_path):
    models = [make(variant), make(variant)]
    threads = [threading.Thread(target=model.learn, args=(10 * TOTAL,)) for model in models]
    for thread in threads:
        thread.start()
    for _ in range(5):
        meddle(models[0])
        models[0].save(tmp_path / "model")
        assert np.isfinite(weights(rlnb.load(tmp_path / "model"))).all()
    for thread in threads:
        thread.join()
    reference = make(variant).learn(10 * TOTAL)
    for model in models:
        assert_same_run(model, reference)


def test_resume_with_nothing_to_finish():
    model = small_ppo()
    with pytest.raises(rlnb.UsageError, match="no run to resume"):
        model.resume()
    with pytest.warns(UserWarning, match="All 32 steps"):
        assert model.learn(32).resume().num_timesteps == 32
