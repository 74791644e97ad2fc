"""Vec envs, wrappers and monitors of SB3, PettingZoo and users."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.classic import rps_v2, tictactoe_v3
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env
from stable_baselines3.common.monitor import Monitor as Sb3Monitor

import rlnb

from helpers import VECTOR, CountingEnv, NoiseEnv, assert_same_weights, notices, small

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


class SuperSuitStyle(gym.vector.VectorEnv):
    """As SuperSuit's: one env's spaces, a list of infos, flags as bytes, and a reset in the same step."""

    num_envs, observation_space, action_space = 2, VECTOR, spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        return np.zeros((2, 3), "f"), [{}, {}]

    def step(self, actions):
        self.time = (self.time + 1) % 3
        info = {} if self.time else {"terminal_observation": RAW}
        flags = np.zeros(2, np.uint8), np.full(2, not self.time, np.uint8)
        return np.full((2, 3), self.time, "f"), np.ones(2), *flags, [dict(info), dict(info)]


def test_a_vector_env_in_supersuits_style():
    model = small("DQN", SuperSuitStyle(), learning_starts=99).learn(8)
    assert [(each["r"], each["l"]) for each in model.ep_info_buffer] == [(3, 3)] * 2
    assert model.replay_buffer.timeouts[:4, 0].tolist() == [0, 0, 1, 0]
    np.testing.assert_array_equal(model.replay_buffer.next_observations[2], [RAW, RAW])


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
