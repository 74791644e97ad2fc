"""Frame stacks, the other observation wrappers, Atari, and learning from pixels."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common import vec_env as sb3

import rlnb

from helpers import IMAGE, VECTOR, CountingEnv, NoiseEnv, noise_envs, small

STACKABLE = [
    VECTOR,
    spaces.Box(-1, 1, (2, 3), np.float64),
    IMAGE,
    spaces.Box(0, 255, (1, 8, 8), np.uint8),
    spaces.Dict({"image": IMAGE, "vector": VECTOR}),
]


@given(st.sampled_from(STACKABLE), st.integers(1, 4), st.sampled_from([None, "first", "last"]))
def test_frame_stacks_are_sb3s(space, n_stack, order):
    ours, theirs = (
        p.VecFrameStack(p.DummyVecEnv([lambda: NoiseEnv(space, limit=5)] * 2), n_stack, order) for p in (rlnb, sb3)
    )
    assert ours.observation_space == theirs.observation_space
    for env in (ours, theirs):
        env.seed(0)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for _ in range(12):
        np.testing.assert_equal(ours.step([0, 1]), theirs.step([0, 1]))


@pytest.mark.parametrize("stack_outside", [True, False])
@pytest.mark.parametrize("space", [VECTOR, spaces.Dict({"image": IMAGE, "vector": VECTOR})])
def test_act_on_stacked_raw_frames_is_predict_on_the_training_envs(space, stack_outside, tmp_path):
    def make():
        return rlnb.make_vec_env(lambda: NoiseEnv(space, spaces.Box(-9, 9, (2,))), 2, seed=0)

    def normalized(env):
        return rlnb.VecNormalize(env, norm_obs_keys=["vector"] if isinstance(space, spaces.Dict) else None)

    env = rlnb.VecFrameStack(normalized(make()), 3) if stack_outside else normalized(rlnb.VecFrameStack(make(), 3))
    trained = small("A2C", env, policy_kwargs={"ortho_init": False}).learn(20)
    trained.save(tmp_path / "model")
    model, raw_env = rlnb.load(tmp_path / "model"), rlnb.VecFrameStack(make(), 3)
    trained.get_vec_normalize_env().training = False
    env.seed(0)
    obs, raw = env.reset(), raw_env.reset()
    for _ in range(10):
        np.testing.assert_allclose(model.act(raw), trained.predict(obs, deterministic=True)[0], atol=1e-6)
        obs, raw = (each.step(np.zeros((2, 2), "f4"))[0] for each in (env, raw_env))


def test_one_key_is_extracted_from_last_observations_too():
    space = spaces.Dict({"a": VECTOR, "b": spaces.Discrete(2)})
    env = rlnb.VecExtractDictObs(rlnb.make_vec_env(lambda: NoiseEnv(space, limit=1)), "a")
    assert env.reset().shape == (1, 3) and env.step([0])[3][0]["terminal_observation"].shape == (3,)
    with pytest.raises(rlnb.UsageError, match="no key 'c'"):
        rlnb.VecExtractDictObs(noise_envs(space), "c")


def test_vec_monitor_records_what_sb3_reads(tmp_path):
    from stable_baselines3.common.monitor import load_results

    inner = rlnb.DummyVecEnv([lambda: CountingEnv(2), lambda: CountingEnv(3)])
    env = rlnb.VecMonitor(inner, tmp_path, info_keywords=("time",))
    model = small("A2C", rlnb.VecNormalize(env), n_steps=6).learn(12)
    table = load_results(tmp_path).sort_values("index")  # The last two episodes may end in the same microsecond.
    assert table["r"].tolist() == table["l"].tolist() == table["time"].tolist() == [2, 3, 2, 2, 3]
    assert [episode["r"] for episode in model.ep_info_buffer] == [2, 3, 2, 2, 3]


def test_warp_frame_takes_the_grey_mean_of_each_area():
    env = rlnb.WarpFrame(NoiseEnv(spaces.Box(0, 255, (3, 4, 3), np.uint8)), width=2, height=2)
    grey = np.array([[0, 0, 90, 90], [30, 30, 0, 0], [60, 120, 0, 30]], np.uint8)
    assert env.observation(np.repeat(grey[..., None], 3, axis=2))[..., 0].tolist() == [[10, 60], [70, 10]]
    assert env.observation(np.full((3, 4, 3), [255, 0, 0], np.uint8)).min() == 76


def test_atari_wrappers_play_the_same_game_as_sb3s():
    import ale_py  # noqa: F401
    from stable_baselines3.common import atari_wrappers

    def make(package):
        env = gym.make("BreakoutNoFrameskip-v4")
        env = package.MaxAndSkipEnv(package.NoopResetEnv(package.StickyActionEnv(env, 0.25)))
        return package.ClipRewardEnv(package.FireResetEnv(package.EpisodicLifeEnv(env)))

    ours, theirs, lives_lost = make(rlnb), make(atari_wrappers), 0
    np.testing.assert_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for action in np.random.default_rng(0).integers(4, size=300):
        step, expected = ours.step(action), theirs.step(action)
        assert step[1:] == expected[1:]
        if step[2]:
            lives_lost += 1
            np.testing.assert_equal(ours.reset()[0], theirs.reset()[0])
        else:
            np.testing.assert_equal(step[0], expected[0])
    assert lives_lost > 5


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_cnn_policies_run_on_pong(algorithm):
    env = rlnb.VecFrameStack(rlnb.make_atari_env("PongNoFrameskip-v4", 2, seed=0), 4)
    model = small(algorithm, env, "CnnPolicy", policy_kwargs={}).learn(32)
    assert model.observation_space.shape == (4, 84, 84) and model.engine == "torch"
    assert np.isfinite(model.history["train/loss"][1]).all() and model.act(env.reset()).shape == (2,)


class FindTheSquare(gym.Env):
    """A bright square lies in one of four corners of a noisy picture, and naming that corner pays 1."""

    observation_space, action_space = spaces.Box(0, 255, (36, 36, 1), np.uint8), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.corner, image = self.np_random.integers(4), self.np_random.integers(0, 60, (36, 36, 1), np.uint8)
        top, left = 18 * np.array(divmod(self.corner, 2)) + self.np_random.integers(2, 8, 2)
        image[top : top + 9, left : left + 9] = 255
        return image, {}

    def step(self, action):
        return np.zeros((36, 36, 1), np.uint8), float(action == self.corner), True, False, {}


def test_ppo_learns_from_pixels():
    model = rlnb.PPO("CnnPolicy", rlnb.make_vec_env(FindTheSquare, 16), n_steps=8, n_epochs=3, seed=0).learn(1536)
    assert rlnb.evaluate_policy(model, rlnb.make_vec_env(FindTheSquare, 20, seed=99), 200)[0] > 0.95


@pytest.mark.parametrize(
    "env",
    [
        rlnb.IdentityEnv(3),
        rlnb.IdentityEnvBox(),
        rlnb.IdentityEnvMultiBinary(2),
        rlnb.IdentityEnvMultiDiscrete(2),
        rlnb.FakeImageEnv(discrete=False, channel_first=True),
        rlnb.SimpleMultiObsEnv(),
        rlnb.BitFlippingEnv(4, discrete_obs_space=True),
        rlnb.BitFlippingEnv(4, continuous=True, image_obs_space=True),
    ],
    ids=lambda env: type(env).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_the_toy_envs_keep_gymnasiums_contract(env):
    from gymnasium.utils.env_checker import check_env

    check_env(env, skip_render_check=True)
    assert env.observation_space.contains(env.reset()[0])
