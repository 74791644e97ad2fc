import pickle

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env

import rlnb

from helpers import IMAGE, VECTOR, CountingEnv, NoiseEnv

MIXED = spaces.Dict({"a": VECTOR, "b": spaces.Box(0, 9, (2, 2), np.float64), "c": spaces.Discrete(3)})


def warmed(space=VECTOR, steps=40, **settings):
    env = rlnb.VecNormalize(rlnb.make_vec_env(lambda: NoiseEnv(space), 2, seed=0), **settings)
    env.reset()
    for _ in range(steps):
        env.step([0, 1])
    return env


def assert_close(actual, expected):
    for key in expected if isinstance(expected, dict) else [...]:
        np.testing.assert_allclose(actual[key], expected[key], rtol=1e-5, atol=1e-5)


@given(
    st.lists(st.integers(0, 9), min_size=2, max_size=6).filter(sum),
    st.sampled_from([(), (3,), (2, 2)]),
    st.integers(0, 99),
)
def test_running_statistics_equal_those_of_all_the_data(sizes, shape, seed):
    batches = [np.random.default_rng([seed, i]).normal(1e4, 3, (size, *shape)) for i, size in enumerate(sizes)]
    first, second = rlnb.RunningMeanStd(0, shape), rlnb.RunningMeanStd(0, shape)
    for index, batch in enumerate(batches):
        (second if index % 2 else first).update(batch)
    combined, count_before = first.copy(), first.count
    combined.combine(second)
    everything = np.concatenate(batches)
    np.testing.assert_allclose(combined.mean, everything.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(combined.var, everything.var(axis=0), rtol=1e-8, atol=1e-12)
    assert (combined.count, first.count) == (len(everything), count_before)


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (VECTOR, {}),
        (VECTOR, {"clip_obs": 0.7, "clip_reward": 0.5, "gamma": 0.8, "epsilon": 0.1}),
        (VECTOR, {"norm_obs": False}),
        (VECTOR, {"norm_reward": False}),
        (MIXED, {"norm_obs_keys": ["a", "b"]}),
        (MIXED, {"norm_obs_keys": ["b"]}),
        (IMAGE, {}),
    ],
)
def test_every_step_agrees_with_sb3(space, settings):
    ours = rlnb.VecNormalize(rlnb.make_vec_env(lambda: NoiseEnv(space), 3, seed=1), **settings)
    theirs = sb3.VecNormalize(sb3_make_vec_env(lambda: NoiseEnv(space), 3, seed=1), **settings)
    assert ours.observation_space == theirs.observation_space
    assert_close(ours.reset(), theirs.reset())
    for step in range(50):
        ours.training = theirs.training = step < 40
        (obs, rewards, dones, infos), (their_obs, their_rewards, _, their_infos) = (
            ours.step([0, 1, 2]),
            theirs.step([0, 1, 2]),
        )
        assert_close(obs, their_obs)
        assert_close(rewards, their_rewards)
        assert_close(ours.get_original_obs(), theirs.get_original_obs())
        assert_close(ours.get_original_reward(), theirs.get_original_reward())
        if space is not MIXED:
            for index in dones.nonzero()[0]:
                assert_close(infos[index]["terminal_observation"], their_infos[index]["terminal_observation"])


def test_reward_scale_worked_by_hand():
    env = rlnb.VecNormalize(rlnb.make_vec_env(CountingEnv, env_kwargs={"length": 2}), gamma=0.5)
    env.reset()
    rewards = [env.step([0])[1][0] for _ in range(4)]
    # The discounted returns are 1, 1.5, 1, 1.5, whose standard deviation is 0.25.
    assert rewards[-1] == pytest.approx(1 / 0.25, rel=1e-3)


@pytest.mark.parametrize(("space", "keys"), [(VECTOR, None), (MIXED, ["a"])])
def test_inverse_transforms_give_back_the_originals(space, keys):
    env = warmed(space, norm_obs_keys=keys)
    obs, rewards, _, _ = env.step([1, 1])
    assert_close(env.unnormalize_obs(obs), env.get_original_obs())
    assert_close(env.unnormalize_reward(rewards), env.get_original_reward())


def test_whole_number_boxes_become_float_boxes():
    env = warmed(spaces.Box(0, 50, (2,), np.int64))
    assert env.observation_space.contains(env.reset()[0])


def test_syncing_copies_and_does_not_share():
    source, target = warmed(), warmed(steps=0)
    rlnb.sync_envs_normalization(source, target)
    np.testing.assert_array_equal(target.obs_rms.var, source.obs_rms.var)
    assert target.ret_rms.var == source.ret_rms.var
    target.step([0, 0])
    assert target.obs_rms.count == source.obs_rms.count + 2


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (VECTOR, {"clip_obs": np.inf}),
        (MIXED, {"norm_obs_keys": ["b"]}),
        (MIXED, {"norm_obs": False}),
        (IMAGE, {"training": False}),
    ],
)
@pytest.mark.parametrize("by_pickle", [False, True])
def test_a_reloaded_normaliser_goes_on_like_the_original(tmp_path, space, settings, by_pickle):
    original, fresh = warmed(space, **settings), rlnb.make_vec_env(lambda: NoiseEnv(space), 2, seed=5)
    if by_pickle:
        loaded = pickle.loads(pickle.dumps(original))
        loaded.set_venv(fresh)
    else:
        original.save(tmp_path / "stats.pkl")
        loaded = rlnb.VecNormalize.load(tmp_path / "stats.pkl", fresh)
    original.seed(5)
    assert loaded.observation_space == original.observation_space
    np.testing.assert_equal(loaded.reset(), original.reset())
    np.testing.assert_equal(loaded.step([1, 2])[:3], original.step([1, 2])[:3])


def test_loading_around_the_wrong_env_is_refused(tmp_path):
    warmed().save(tmp_path / "stats")
    with pytest.raises(rlnb.UsageError, match=r"statistics are for observations Box.*\(3,\).*gives Box"):
        rlnb.VecNormalize.load(tmp_path / "stats", rlnb.make_vec_env("CartPole-v1"))
    with pytest.raises(rlnb.UsageError, match="normalised twice"):
        rlnb.VecNormalize.load(tmp_path / "stats", warmed())
