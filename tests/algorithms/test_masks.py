"""MaskablePPO, and masks wherever a model acts. sb3-contrib is the oracle."""

import io
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import torch
from gymnasium import spaces

import rlnb

from helpers import ACTION_SPACES, InfoMaskEnv, MaskedEnv, assert_same_weights, notices, small, weights

DISCRETE = [ACTION_SPACES[name] for name in ("discrete", "multi_discrete", "multi_binary")]


def masked(name, env, **settings):
    return small(name, env, **({"use_masking": True} if name == "RecurrentPPO" else {}) | settings)


@pytest.mark.parametrize("space", DISCRETE, ids=str)
def test_an_update_agrees_with_sb3_contrib(space, engine):
    settings = {"n_steps": 24, "batch_size": 24, "n_epochs": 4, "ent_coef": 0.1, "learning_rate": 0.01, "seed": 0}
    theirs = sb3_contrib.MaskablePPO("MlpPolicy", MaskedEnv(space), **settings)
    ours = rlnb.MaskablePPO("MlpPolicy", MaskedEnv(space), engine=engine, **settings).learn(24)
    theirs.learn(0).policy.load_state_dict(ours.policy.state_dict())
    theirs.policy.optimizer.load_state_dict(deepcopy(ours.policy.optimizer.state_dict()))
    for name in ("observations", "actions", "values", "log_probs", "advantages", "returns", "action_masks"):
        getattr(theirs.rollout_buffer, name)[:] = getattr(ours.rollout_buffer, name)
    theirs.rollout_buffer.full, before = True, weights(ours)
    ours.train(), theirs.train()
    assert np.abs(weights(ours) - before).max() > 0.01 and not ours.rollout_buffer.action_masks.all()
    np.testing.assert_allclose(weights(ours), weights(theirs), atol=1e-4)


@pytest.mark.parametrize("name", ["MaskablePPO", "RecurrentPPO"])
@pytest.mark.parametrize(
    ("space", "in_info"), [*((each, False) for each in DISCRETE), (spaces.Discrete(4, start=3), True)]
)
def test_training_and_evaluation_take_only_legal_actions(name, space, in_info):
    make = partial(InfoMaskEnv if in_info else MaskedEnv, space)
    check = rlnb.EvalCallback(rlnb.make_vec_env(make), eval_freq=10, n_eval_episodes=2, verbose=0)
    model = masked(name, rlnb.VecNormalize(rlnb.make_vec_env(make, 2))).learn(64, check)
    assert model.engine == "fused" and np.isfinite(check.last_mean_reward)
    with pytest.raises(AssertionError, match="illegal"):
        rlnb.evaluate_policy(model, rlnb.make_vec_env(make), use_masking=False)


def test_a_worker_sends_its_masks_with_the_step():
    local, remote = (rlnb.make_vec_env(MaskedEnv, 2, vec_env_cls=kind) for kind in (None, rlnb.SubprocVecEnv))
    model, asked, ask = masked("MaskablePPO", remote), [], remote._ask
    remote._ask = lambda method, *args: asked.append(method) or ask(method, *args)
    try:
        assert_same_weights(model.learn(96), masked("MaskablePPO", local).learn(96))
    finally:
        remote.close()
    assert asked.count("send_masks") == 1 and "env_method" not in asked


@pytest.mark.parametrize(
    ("mask", "message"),
    [([True, False], r"has 2 entries.*shape \(3,\)"), ([0, 0, 0], "leaves no legal action"), (None, "is None")],
)
def test_a_bad_mask_names_its_env_and_step(mask, message):
    env = rlnb.make_vec_env(MaskedEnv, 2)
    faulty = env.envs[1].unwrapped
    faulty.action_masks = lambda: mask if faulty.time == 1 else faulty.mask
    with pytest.raises(rlnb.UsageError, match=rf"env 1 \(MaskedEnv\) at step \d+ {message}"):
        masked("MaskablePPO", env).learn(64)


def test_an_env_without_masks_is_refused_and_one_with_unread_masks_is_noticed():
    with pytest.raises(rlnb.UsageError, match="gives no action masks"):
        masked("MaskablePPO", "CartPole-v1").learn(16)
    assert masked("MaskablePPO", "CartPole-v1").learn(16, use_masking=False).num_timesteps == 16
    with notices() as said:
        small("RecurrentPPO", rlnb.InvalidActionEnvDiscrete(3)).learn(16)
    assert ["use_masking=True" in str(each.message) for each in said] == [True]
    with pytest.raises(rlnb.UsageError, match="no hyperparameter 'use_sde'"):
        masked("MaskablePPO", "CartPole-v1").use_sde = True


def test_taxis_masks_come_from_its_info():
    env = gym.make("Taxi-v4", max_episode_steps=20)
    rewards = []
    masked("MaskablePPO", env).learn(320, lambda step, _: rewards.append(step["rewards"][0]))
    assert min(rewards) == -1  # An illegal pickup or dropoff costs 10.


@pytest.mark.parametrize("space", DISCRETE, ids=str)
def test_sb3_contribs_file_acts_alike(space):
    original, file = sb3_contrib.MaskablePPO("MlpPolicy", env := MaskedEnv(space), n_steps=64).learn(64), io.BytesIO()
    original.save(file)
    with notices() as said:
        model = rlnb.load(file, env)
    assert type(model) is rlnb.MaskablePPO and not said
    for seed in range(10):
        obs, masks = env.reset(seed=seed)[0], env.action_masks()
        expected = original.predict(obs, deterministic=True, action_masks=masks)[0]
        np.testing.assert_array_equal(model.act(obs, action_masks=masks), expected)
    model.learn(64)


def test_rounding_never_gives_an_illegal_choice():
    distribution = rlnb.nets.distributions.Categorical(torch.randn(500, 6, generator=torch.Generator().manual_seed(0)))
    distribution.apply_masking(np.tile([0, 1, 1, 0, 1, 0], (500, 1)))
    for level, expected in [(0.0, 1), (1 - 2**-24, 4)]:
        assert distribution.quantile(torch.full((500, 1), level)).unique().tolist() == [expected]
