"""Vec envs, wrappers and monitors of SB3, PettingZoo, SuperSuit and users."""

import io
from copy import copy

import gymnasium as gym
import numpy as np
import pytest
import supersuit
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.classic import rps_v2, tictactoe_v3
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env
from stable_baselines3.common.monitor import Monitor as Sb3Monitor

import rlnb

from helpers import CountingEnv, NoiseEnv, assert_same_weights, notices, small

RAW = np.float32([1, 0, 2])


def reloaded(model, *args):
    model.save(file := io.BytesIO())
    return rlnb.load(file, *args)


def short_pendulums(make=sb3_make_vec_env):
    return make("Pendulum-v1", 2, seed=0, env_kwargs={"max_episode_steps": 5})


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_sb3s_normalizer_is_the_models(algorithm, tmp_path):
    env = sb3.VecNormalize(short_pendulums(), clip_obs=5)
    with notices() as said:
        model = small(algorithm, env).learn(32)
        right = model.predict(env.normalize_obs(RAW), deterministic=True)[0]
        loaded = reloaded(model)
    assert said == [] and model.get_env() is env and env.obs_rms.count == pytest.approx(34, abs=0.01)
    assert not np.allclose(right, model.predict(RAW, deterministic=True)[0])
    for each in (model, loaded, loaded.learn(0)):
        np.testing.assert_allclose(each.act(RAW), right, atol=1e-6)
    model.get_vec_normalize_env().save(tmp_path / "statistics")
    np.testing.assert_array_equal(sb3.VecNormalize.load(tmp_path / "statistics", env.venv).obs_rms.var, env.obs_rms.var)


def test_the_replay_buffer_is_raw_under_sb3s_normalizer():
    ours, theirs = (
        small("SAC", normalize(short_pendulums()), learning_starts=99).learn(24).replay_buffer.sample(64)
        for normalize in (rlnb.VecNormalize, sb3.VecNormalize)
    )
    for name in ("observations", "next_observations", "rewards"):
        np.testing.assert_allclose(getattr(theirs, name), getattr(ours, name), atol=1e-5)


def test_sb3s_normalizer_borrows_statistics_to_evaluate_and_takes_them_to_train():
    model = small("PPO", rlnb.VecNormalize(short_pendulums(rlnb.make_vec_env))).learn(64)
    fresh, loaded = sb3.VecNormalize(short_pendulums()), reloaded(model)
    with notices() as said:
        score = rlnb.evaluate_policy(loaded, fresh, 2)
    assert said == [] and score == rlnb.evaluate_policy(model, short_pendulums(), 2)
    assert fresh.training and fresh.obs_rms.count < 1
    loaded.set_env(fresh)
    assert type(fresh.obs_rms) is type(fresh.ret_rms) and type(fresh.obs_rms).__module__.startswith("stable")
    np.testing.assert_array_equal(fresh.obs_rms.mean, model.env.obs_rms.mean)


class Squashing(sb3.VecNormalize):
    def _normalize_obs(self, obs, obs_rms):
        return np.tanh(obs - obs_rms.mean)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rlnb.VecNormalize(sb3.VecNormalize(short_pendulums()), norm_obs=False), "2 VecNormalize"),
        (lambda: Squashing(short_pendulums()), "Squashing normalises"),
        (lambda: gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")), "NormalizeObservation"),
        (lambda: gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", 2)), "NormalizeObservation"),
    ],
)
def test_statistics_that_a_model_cannot_keep_are_named(make, message):
    with pytest.warns(UserWarning, match=f"{message}.*act, save and export"):
        small("A2C", make())


def doubled(env):
    return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    "make",
    [
        lambda: doubled(Sb3Monitor(CountingEnv())),
        lambda: sb3_make_vec_env(CountingEnv, wrapper_class=doubled),
        lambda: sb3.DummyVecEnv([lambda: doubled(rlnb.Monitor(CountingEnv()))]),
        lambda: sb3.VecNormalize(sb3.VecMonitor(sb3.DummyVecEnv([CountingEnv])), norm_obs=False),
    ],
)
def test_sb3s_monitors_give_the_unchanged_return(make):
    with notices() as said:
        model = small("A2C", make()).learn(5)
        assert (model.ep_info_buffer[0]["r"], rlnb.evaluate_policy(model, make(), 2)) == (3, (3, 0))
    assert said == []


class Careless(rlnb.VecEnvWrapper):
    """Gives bytes for dones and a column of rewards, and writes each observation over the one before."""

    def reset(self):
        self.obs = self.venv.reset()
        return self.obs

    def step_wait(self):
        self.obs[:], rewards, dones, infos = self.venv.step_wait()
        return self.obs, rewards[:, None].tolist(), dones.astype(np.uint8), tuple(infos)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_a_vec_envs_types_change_no_result(algorithm):
    def run(wrap):
        model = small(algorithm, env := wrap(rlnb.DummyVecEnv([NoiseEnv] * 3)))
        model.learn(96, rlnb.EvalCallback(env, eval_freq=7, warn=False, verbose=0))
        assert model.env is env
        return model, rlnb.evaluate_policy(model, env, 6, warn=False, return_episode_rewards=True)

    (model, scores), (reference, right) = run(Careless), run(lambda env: env)
    assert_same_weights(model, reference)
    assert scores == right


class Pair(ParallelEnv):
    """Two agents that see the time, and are truncated after three steps."""

    metadata, render_mode, possible_agents = {"name": "pair"}, None, ["left", "right"]

    def observation_space(self, agent):
        return spaces.Box(0, 3, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def for_both(self, *values):
        return [{agent: copy(value) for agent in self.possible_agents} for value in values]

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return self.for_both(np.float32([0]), {})

    def step(self, actions):
        self.time += 1
        self.agents = self.agents if self.time < 3 else []
        return self.for_both(np.float32([self.time]), 1.0, False, self.time == 3, {})


@pytest.mark.parametrize("base_class", [None, "gymnasium", "stable_baselines3"])
def test_supersuits_vector_envs(base_class):
    env = supersuit.pettingzoo_env_to_vec_env_v1(Pair())
    env = env if base_class is None else supersuit.concat_vec_envs_v1(env, 2, base_class=base_class)
    model = small("DQN", env, learning_starts=99).learn(4 * env.num_envs)
    buffer = model.replay_buffer
    assert [(each["r"], each["l"]) for each in model.ep_info_buffer] == [(3, 3)] * env.num_envs
    assert buffer.observations[:4, -1, 0].tolist() == [0, 1, 2, 0]
    assert buffer.next_observations[:4, -1, 0].tolist() == [1, 2, 3, 1]
    # SuperSuit's SB3 wrapper does not pass truncation on, as docs/environments.md says.
    assert buffer.timeouts[:4, -1].tolist() == [0, 0, base_class != "stable_baselines3", 0]


def test_a_wrapper_around_sb3s_wrappers_has_the_interfaces_attributes():
    env = rlnb.VecNormalize(sb3.VecFrameStack(sb3_make_vec_env(CountingEnv), 2))
    env.reset()
    assert env.reset_infos == [{"fresh": True}] and env.render_mode is None


@pytest.mark.parametrize("make", [tictactoe_v3.env, rps_v2.parallel_env])
@pytest.mark.parametrize(
    "use", [rlnb.check_env, lambda env: small("PPO", env), lambda env: rlnb.make_vec_env(lambda: env)]
)
def test_a_pettingzoo_env_is_called_one(make, use):
    with pytest.raises(rlnb.UsageError, match=r"is a PettingZoo env.*supersuit"):
        use(make())


def test_off_policy_training_goes_on_with_a_stack_outside_sb3s_normalizer():
    with pytest.warns(UserWarning, match="Make VecNormalize the outermost"):
        model = small("SAC", sb3.VecFrameStack(sb3.VecNormalize(short_pendulums()), 2), engine="torch")
    assert model.learn(12).replay_buffer.size() == 6


def test_a_stub_of_get_attr_gets_no_false_notice():
    stub = type("Stub", (rlnb.DummyVecEnv,), {"has_attr": lambda *_: True})([CountingEnv])
    with notices() as said:
        small("A2C", stub).learn(5)
    assert said == []
