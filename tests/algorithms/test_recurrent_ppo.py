"""RecurrentPPO, with sb3-contrib and `nn.LSTM` as oracles."""

import io
import signal
from copy import deepcopy
from inspect import signature

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

import rlnb
from rlnb.nets.ppo_variants.lstm import run_lstm

from engine_helpers import Holder, assert_replay_is_autograds
from helpers import ACTION_SPACES, VECTOR, AtStep, NoiseEnv, assert_same_weights, noise_envs, notices, small, weights

SHAPES = {
    "own": {"n_lstm_layers": 2},
    "shared": {"shared_lstm": True, "enable_critic_lstm": False},
    "none": {"enable_critic_lstm": False, "share_features_extractor": False, "lstm_kwargs": {"bias": False}},
}


@pytest.mark.parametrize(("sequences", "steps", "width"), [(1, 1, 3), (2, 5, 16), (7, 3, 5), (20, 2, 4)])
def test_the_lstm_is_torchs_with_resets_and_its_replay_is_autograds(sequences, steps, width):
    rng = np.random.default_rng(0)
    x, starts = rng.standard_normal((sequences * steps, 3), np.float32), rng.random(sequences * steps) < 0.3

    def make(cls=nn.LSTM):
        torch.manual_seed(0)
        return Holder(torch.randn(2, 2, sequences, width), cls(3, width, 2))

    def outputs(policy, x, starts):
        result, state = run_lstm(x, tuple(policy.tensors), starts, policy.module)
        return torch.cat([each.flatten() for each in (result, *state)])

    tensors = torch.from_numpy(x), torch.from_numpy(starts)
    torch.testing.assert_close(outputs(make(), *tensors), outputs(make(type("Own", (nn.LSTM,), {})), *tensors))
    assert_replay_is_autograds(make, outputs, x, starts)


@pytest.mark.parametrize(("critic", "actions"), [("own", "discrete"), ("shared", "box"), ("none", "multi_binary")])
def test_a_rollout_and_its_update_agree_with_sb3_contrib(critic, actions, engine, monkeypatch):
    settings = {"n_steps": 12, "batch_size": 36, "n_epochs": 3, "learning_rate": 0.01, "ent_coef": 0.1, "gamma": 0.9}
    settings |= {"seed": 0, "policy_kwargs": {"lstm_hidden_size": 5, "net_arch": [6], **SHAPES[critic]}}
    envs = [make(lambda: NoiseEnv(VECTOR, ACTION_SPACES[actions], 4), 3) for make in (rlnb.make_vec_env, make_vec_env)]
    ours = rlnb.RecurrentPPO("MlpLstmPolicy", envs[0], engine=engine, **settings)
    theirs = sb3_contrib.RecurrentPPO("MlpLstmPolicy", envs[1], **deepcopy(settings))
    theirs.policy.load_state_dict(ours.policy.state_dict())
    taken, before, dtype = [], weights(ours), torch.int64 if actions == "discrete" else torch.float32
    ours.learn(72, lambda step, _: taken.append(torch.tensor(step["actions"]).to(dtype)))
    # sb3-contrib takes the same actions, and does not cut its sequences at a random step.
    monkeypatch.setattr(type(theirs.policy.action_dist), "sample", lambda _: taken.pop(0))
    monkeypatch.setattr(np.random, "randint", lambda _: 0)
    log_prob = (distribution := type(theirs.policy.action_dist)).log_prob  # It cannot take its buffer's int8.
    monkeypatch.setattr(distribution, "log_prob", lambda self, given: log_prob(self, given.to(dtype)))
    theirs.learn(72)
    np.testing.assert_allclose(ours.rollout_buffer.returns.T.ravel(), theirs.rollout_buffer.returns.ravel(), atol=1e-4)
    assert np.abs(weights(ours) - before).max() > 0.03
    np.testing.assert_allclose(weights(ours), weights(theirs), atol=3e-4)


@pytest.mark.parametrize(("n_steps", "batch_size", "n_envs"), [(8, 16, 3), (10, 4, 2), (6, None, 2), (5, 12, 5)])
def test_minibatches_are_sequences_that_give_the_rollouts_log_probabilities(n_steps, batch_size, n_envs):
    with notices() as said:
        model = small(
            "RecurrentPPO", noise_envs(n_envs=n_envs), n_steps=n_steps, batch_size=batch_size, learning_rate=0
        )
    assert ["rounded down to 10" in str(each.message) for each in said] == [True] * (batch_size == 12)
    buffer = model.learn(2 * n_steps * n_envs).rollout_buffer
    assert sorted(np.concatenate(buffer.shuffled_indices(batch_size), axis=None)) == list(range(n_steps * n_envs))
    for batch in buffer.get(batch_size):
        values, log_probs, _ = model._evaluate_actions(batch)
        assert (
            len(values) <= (batch_size or len(values))
            and batch.lstm_states.pi[0].any() | batch.episode_starts[0].bool()
        )
        torch.testing.assert_close((values.flatten(), log_probs), (batch.old_values, batch.old_log_prob))


@pytest.mark.parametrize("step", [5, 16, 23])
def test_the_memory_survives_an_interrupt_and_a_checkpoint(step):
    reference = small("RecurrentPPO", NoiseEnv(limit=30)).learn(48)
    model = small("RecurrentPPO", AtStep(NoiseEnv(limit=30), [step], lambda: signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        model.learn(48)
    model.save(file := io.BytesIO())
    assert_same_weights(rlnb.RecurrentPPO.load(file, model.env, force_reset=False).resume(), reference)


@pytest.mark.parametrize("critic", SHAPES)
def test_sb3_contribs_file_acts_alike_over_an_episode(critic):
    env, file = NoiseEnv(spaces.Dict({"a": VECTOR}), ACTION_SPACES["box"]), io.BytesIO()
    settings = {"n_steps": 16, "policy_kwargs": {"lstm_hidden_size": 5, **SHAPES[critic]}}
    original = sb3_contrib.RecurrentPPO("MultiInputLstmPolicy", env, **settings).learn(16)
    original.save(file)
    with notices() as said:
        model = rlnb.load(file, env)
    assert type(model) is rlnb.RecurrentPPO and not said
    torch.testing.assert_close(*(each.policy.optimizer.state_dict()["state"] for each in (model, original)))
    state = expected_state = None
    for step in range(8):
        obs, start = env.observation_space.sample(), np.array([step == 5])
        action, state = model.act_with_state(obs, state, start)
        expected, expected_state = original.predict(obs, expected_state, start, deterministic=True)
        np.testing.assert_allclose([*action, *np.ravel(state)], [*expected, *np.ravel(expected_state)], atol=1e-6)
    model.learn(16)


@pytest.mark.parametrize(("name", "policy"), [("RecurrentPPO", "MlpLstmPolicy"), ("MaskablePPO", "MlpPolicy")])
def test_arguments_and_defaults_are_sb3_contribs(name, policy):
    ours, theirs = (getattr(package, name)(policy, "CartPole-v1") for package in (rlnb, sb3_contrib))
    for part in (type, lambda model: type(model.policy), lambda model: model.learn):
        own, expected = (signature(part(model)).parameters for model in (ours, theirs))
        shared = [each for each in expected if each[0] != "_"]
        assert list(own)[: len(shared)] == shared
        assert all(own[each].default == expected[each].default for each in shared if each != "features_extractor_class")


def test_misuse_is_explained():
    model, obs = small("RecurrentPPO", "CartPole-v1"), np.zeros((3, 4))
    with pytest.raises(rlnb.UsageError, match=r"two arrays of the shape \(1, 3, 4\)"):
        model.predict(obs, model.predict(obs[0])[1])
    with pytest.warns(UserWarning, match="act_with_state"):
        model.act(obs)
    with pytest.raises(rlnb.UsageError, match="Did you mean 'MlpLstmPolicy'"):
        rlnb.RecurrentPPO("MlpPolicy", "CartPole-v1")
    with pytest.raises(rlnb.UsageError, match="spends a step on each reset"):
        small("RecurrentPPO", gym.make_vec("CartPole-v1", 2)).learn(32)
    with pytest.raises(rlnb.UsageError, match="lstm_kwargs"):
        small("RecurrentPPO", policy_kwargs={"lstm_kwargs": {"bidirectional": True}})


class Recall(gym.Env):
    """Shows a cue, then nothing, and at the fifth step pays for repeating it."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.time += 1
        return np.float32([0]), float(self.time == 5 and action == self.cue), self.time == 5, False, {}


def test_it_learns_to_remember():
    settings = {"n_steps": 32, "batch_size": 128, "learning_rate": 0.01, "policy_kwargs": {"lstm_hidden_size": 8}}
    model = small("RecurrentPPO", rlnb.make_vec_env(Recall, 8), **settings).learn(8000)
    assert rlnb.evaluate_policy(model, rlnb.make_vec_env(Recall, 3), 30) == (1, 0)
