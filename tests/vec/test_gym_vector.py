"""Gymnasium's vector envs, in each of their ways of resetting."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import rlnb
from rlnb.vec.make import as_vec_env
from rlnb.vec.stand_ins import StandIns

from helpers import OBSERVATION_SPACES, NoiseEnv, small

LENGTHS = [3, 4, 7]


class Walk(gym.Env):
    """Observes its length and the time, and pays 10 * time + action. Odd lengths terminate, even ones are cut."""

    observation_space, action_space = spaces.Box(0, 10, (2,), np.float32), spaces.Discrete(3)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.array([self.length, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        over, odd = self.time == self.length, self.length % 2 == 1
        return (
            np.array([self.length, self.time], np.float32),
            10.0 * self.time + action,
            over and odd,
            over and not odd,
            {},
        )


def walks(mode, lengths=LENGTHS):
    # A wrapper hides that single envs can be reset, so the env is taken as a native one is.
    hidden = mode == "native"
    env = SyncVectorEnv([partial(Walk, n) for n in lengths], autoreset_mode=AutoresetMode.NEXT_STEP if hidden else mode)
    return gym.vector.VectorWrapper(env) if hidden else env


MODES = [*AutoresetMode, "native"]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("cls", [SyncVectorEnv, AsyncVectorEnv])
def test_steps_are_those_of_dummy_vec_env(cls, mode):
    class Telling(NoiseEnv):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"time": self.time, **({"odd": {"deep": 1.5}} if self.time % 2 else {})}

    make = partial(Telling, OBSERVATION_SPACES["dict"])
    with closing(as_vec_env(cls([make] * 3, autoreset_mode=mode))) as theirs:
        results = []
        for env in (theirs, rlnb.make_vec_env(make, 3)):
            env.seed(5)
            steps = [env.reset(), *(env.step([0, 1, 2]) for _ in range(30))]
            for info in (info for *_, infos in steps[1:] for info in infos if "episode" in info):
                info["episode"] = info["episode"]["l"], round(info["episode"]["r"], 3)
            env.set_attr("limit", 3)
            results.append([*steps, env.get_attr("limit", [0, 2]), env.has_attr("nothing")])
        np.testing.assert_equal(*results)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("settings", [{}, {"optimize_memory_usage": True}], ids=["plain", "compact"])
def test_the_replay_buffer_holds_only_real_transitions(mode, settings):
    model = small("DQN", walks(mode), "MlpPolicy", **settings).learn(150)
    batch = model.replay_buffer.sample(3000)
    (length, time), (next_length, next_time) = batch.observations.T, batch.next_observations.T
    assert (next_length == length).all() and (next_time == time + 1).all() and (time < length).all()
    assert (batch.rewards.flatten() == 10 * next_time + batch.actions.flatten()).all()
    assert (batch.dones.flatten().bool() == ((next_time == length) & (length % 2 == 1))).all()
    assert {episode["l"] for episode in model.ep_info_buffer} == set(LENGTHS)
    assert model._episode_num == len(model.ep_info_buffer)


@pytest.mark.parametrize("mode", MODES)
def test_the_rollout_holds_only_real_transitions(mode, engine):
    """With gae_lambda=0 each return is a reward plus the value of what followed, which can be worked out apart."""
    model = small("PPO", walks(mode), "MlpPolicy", n_steps=40, gae_lambda=0, gamma=0.5, learning_rate=0, engine=engine)
    buffer = model.learn(120, lambda *_: True).rollout_buffer
    obs, actions = buffer.observations.reshape(-1, 2), buffer.actions.flatten()
    length, time = obs.T
    following = model.policy.predict_values(torch.tensor(obs + np.float32([0, 1]))).detach().numpy().flatten()
    goes_on = (time + 1 < length) | (length % 2 == 0)
    assert (time < length).all()
    np.testing.assert_allclose(buffer.returns.flatten(), 10 * (time + 1) + actions + 0.5 * following * goes_on, 1e-5)
    log_probs = model.policy.evaluate_actions(torch.tensor(obs), torch.tensor(actions))[1]
    np.testing.assert_allclose(buffer.log_probs.flatten(), log_probs.detach(), atol=1e-5)


@given(st.lists(st.booleans(), min_size=1).filter(lambda flags: not all(flags)))
def test_a_stand_in_is_always_an_env_that_stepped(flags):
    resetting = np.array(flags)
    sources = StandIns(resetting).sources
    assert not resetting[sources].any() and (sources == np.arange(len(flags)))[~resetting].all()


def test_no_reset_step_shows_when_all_envs_end_together():
    env = as_vec_env(walks("native", [3, 3]))
    env.reset()
    assert [env.step([0, 0])[0][0, 1] for _ in range(7)] == [1, 2, 0, 1, 2, 0, 1]


def test_wrappers_evaluation_and_callbacks_count_whole_episodes_only():
    with pytest.warns(UserWarning, match="Monitor already"):
        env = rlnb.VecFrameStack(rlnb.VecMonitor(walks("native")), 2)
    stop = rlnb.StopTrainingOnMaxEpisodes(3)
    model = small("PPO", env).learn(1000, stop)
    assert {episode["l"] for episode in model.ep_info_buffer} == set(LENGTHS)
    assert stop.n_episodes == len(model.ep_info_buffer)
    assert sorted(rlnb.evaluate_policy(model, env, 6, return_episode_rewards=True)[1]) == [3, 3, 4, 4, 7, 7]


def test_a_normaliser_sees_one_envs_space_when_it_is_made_and_when_it_is_loaded(tmp_path):
    made = rlnb.VecNormalize(venv=walks("native"))
    made.reset(), made.save(tmp_path / "statistics")
    loaded = rlnb.VecNormalize.load(tmp_path / "statistics", walks("native"))
    np.testing.assert_allclose(loaded.obs_rms.mean, [np.mean(LENGTHS), 0], atol=1e-3)
    assert loaded.reset().shape == (3, 2)


def test_ppo_learns_on_native_cartpole():
    env = gym.make_vec("CartPole-v1", 8)
    assert not isinstance(env, SyncVectorEnv)
    settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    model = rlnb.PPO("MlpPolicy", env, learning_rate=1e-3, seed=0, **settings).learn(40_000)
    assert rlnb.evaluate_policy(model, env, 8)[0] > 150
    assert model._collector.stale
    with pytest.raises(rlnb.UsageError, match="Leave out indices"):
        model.env.set_attr("gravity", 1.0, indices=0)
