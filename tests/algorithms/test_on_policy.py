"""PPO and A2C against SB3, against values worked by hand, and against envs that they must learn."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger as Sb3Logger

import rlnb
from rlnb.buffers.returns import generalized_advantages

from helpers import (
    ACTION_SPACES,
    IMAGE,
    OBSERVATION_SPACES,
    VECTOR,
    CountingEnv,
    NoiseEnv,
    assert_same_weights,
    noise_envs,
    policy_for,
    small_ppo,
    weights,
)


def defaults(function):
    return [(n, p.default) for n, p in inspect.signature(function).parameters.items() if n[0] != "_" and n != "engine"]


@pytest.mark.parametrize("name", ["PPO", "A2C"])
def test_arguments_have_sb3s_order_and_defaults(name):
    ours, theirs = getattr(rlnb, name), getattr(sb3, name)
    assert defaults(ours) == defaults(theirs)
    assert defaults(ours.learn) == defaults(theirs.learn)


SB3_CASES = {
    **{name: ("MlpPolicy", VECTOR, space, {}) for name, space in ACTION_SPACES.items()},
    "dict": ("MultiInputPolicy", spaces.Dict({"a": VECTOR, "b": spaces.MultiBinary(2)}), ACTION_SPACES["box"], {}),
    "cnn": ("CnnPolicy", IMAGE, ACTION_SPACES["discrete"], {}),
    "sde": ("MlpPolicy", VECTOR, ACTION_SPACES["box"], {"use_sde": True}),
    "sde_options": (
        "MlpPolicy",
        VECTOR,
        ACTION_SPACES["box"],
        {
            "use_sde": True,
            "policy_kwargs": {"squash_output": True, "use_expln": True, "full_std": False, "log_std_init": -2},
        },
    ),
}


@pytest.mark.parametrize("case", SB3_CASES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PPO", {"batch_size": 48, "n_epochs": 4, "learning_rate": 1e-3}),
        (
            "PPO",
            {
                "batch_size": 48,
                "n_epochs": 4,
                "clip_range": 0.01,
                "clip_range_vf": 0.01,
                "ent_coef": 0.1,
                "normalize_advantage": False,
            },
        ),
        ("A2C", {}),
        ("A2C", {"use_rms_prop": False, "normalize_advantage": True, "ent_coef": 0.1}),
    ],
)
def test_one_update_agrees_with_sb3(name, options, case):
    policy, observations, actions, more = SB3_CASES[case]

    def make(library, **engine):
        return getattr(library, name)(
            policy, NoiseEnv(observations, actions), n_steps=48, seed=3, **options, **more, **engine
        )

    for engine in {"torch", make(rlnb).engine}:
        ours, theirs = make(rlnb, engine=engine), make(sb3)
        theirs.policy.load_state_dict(ours.policy.state_dict())
        start, rollout = weights(ours), {}
        ours.train = lambda ours=ours, rollout=rollout: rollout.update(ours.rollout_buffer._state())
        ours.engine = "auto"
        ours.learn(48)
        del ours.train
        ours.engine = engine
        vars(theirs.rollout_buffer).update(rollout, full=True)
        theirs.set_logger(Sb3Logger(None, []))
        ours.train(), theirs.train()
        moved = weights(theirs) - start
        assert np.abs(moved).max() > 1e-4
        assert np.linalg.norm(weights(ours) - start - moved) < 0.01 * np.linalg.norm(moved)
        logged = {key: float(value) for key, value in theirs.logger.name_to_value.items()}
        assert {key: ours.logger.name_to_value[key] for key in logged} == pytest.approx(logged, rel=5e-3, abs=1e-4)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_a_seed_gives_sb3s_initial_weights(env_id):
    assert_same_weights(rlnb.PPO("MlpPolicy", env_id, seed=11), sb3.PPO("MlpPolicy", env_id, seed=11))


def test_advantages_worked_by_hand():
    rewards, values, dones = (np.array(column)[:, None] for column in ([1.0, 2, 3], [4.0, 2, 6], [0, 1, 0]))
    # The deltas are 1 + 1 - 4, then 2 - 2 at the episode's end, then 3 + 4 - 6.
    result = generalized_advantages(rewards, values, np.array([8.0]), dones, gamma=0.5, gae_lambda=0.5)
    assert result.ravel().tolist() == [-2, 0, 1]
    # Without the end the middle delta is 2 + 3 - 2, and each advantage gains a quarter of the next.
    result = generalized_advantages(rewards, values, np.array([8.0]), 0 * dones, gamma=0.5, gae_lambda=0.5)
    assert result.ravel().tolist() == [-2 + 3.25 / 4, 3.25, 1]


@pytest.mark.parametrize(("terminates", "returns"), [(False, [6.0, 11, 16, 6]), (True, [6.0, 11, 1, 6])])
def test_only_a_time_limit_bootstraps_and_from_the_true_last_observation(engine, terminates, returns):
    options = {"n_steps": 4, "gamma": 0.5, "gae_lambda": 0, "learning_rate": 0, "policy_kwargs": {"net_arch": []}}
    model = rlnb.A2C("MlpPolicy", CountingEnv(3, terminates), engine=engine, **options)
    model.policy.value_net.weight.data.fill_(10.0)  # V(t) = 10 t, so each return is 1 + 5 * (the next observation).
    assert model.learn(4).rollout_buffer.returns.ravel().tolist() == returns


@pytest.mark.parametrize("observations", OBSERVATION_SPACES.values(), ids=OBSERVATION_SPACES)
@pytest.mark.parametrize(
    "actions", [*ACTION_SPACES.values(), spaces.Discrete(2, start=5), spaces.Box(0, 1, (2, 2), np.float64)], ids=str
)
def test_predict_gives_actions_of_the_space_for_one_observation_or_many(observations, actions):
    env = noise_envs(observations, actions, n_envs=3)
    model = rlnb.A2C(policy_for(observations), env)
    single, batch = model.predict(observations.sample())[0], model.predict(env.reset())[0]
    assert actions.contains(single) and single.dtype == actions.dtype and single.shape == actions.shape
    assert batch.shape == (3, *actions.shape) and all(actions.contains(action) for action in batch)


def test_images_are_taken_in_either_channel_order():
    model, image = rlnb.A2C("CnnPolicy", NoiseEnv(IMAGE, ACTION_SPACES["box"])), IMAGE.sample()
    np.testing.assert_array_equal(model.act(image), model.act(image.transpose(2, 0, 1)))
    assert model.rollout_buffer.observations.dtype == np.uint8


def test_act_normalises_with_frozen_statistics():
    env = rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1", 2))
    model = small_ppo(env).learn(128)
    normalised, raw, count = env.reset(), env.get_original_obs(), env.obs_rms.count
    np.testing.assert_array_equal(model.act(raw), model.predict(normalised, deterministic=True)[0])
    np.testing.assert_allclose(model.act(raw[1]), model.act(raw)[1], atol=1e-7, strict=True)
    assert not np.allclose(model.act(raw), model.predict(raw, deterministic=True)[0])
    assert env.obs_rms.count == count


@pytest.mark.parametrize("space", ACTION_SPACES.values(), ids=ACTION_SPACES)
def test_samples_follow_torchs_distributions(space):
    torch.manual_seed(0)
    policy = rlnb.A2C("MlpPolicy", NoiseEnv(VECTOR, space), seed=0, policy_kwargs={"log_std_init": -1}).policy
    policy.action_net.bias.data.normal_()
    with torch.no_grad():
        ours = policy.get_distribution(torch.zeros(20_000, 3))
        samples = ours.sample().float().reshape(20_000, -1)
        parts = ours.distribution if isinstance(ours.distribution, list) else [ours.distribution]
        reference = torch.cat([part.sample().float().reshape(20_000, -1) for part in parts], dim=1)
    torch.testing.assert_close(torch.std_mean(samples, dim=0), torch.std_mean(reference, dim=0), atol=0.04, rtol=0)


def test_schedules_see_the_progress_and_never_go_below_zero():
    model = small_ppo(learning_rate=lambda left: 1e-3 * left, clip_range=rlnb.LinearSchedule(0.3, 0.1, 0.8)).learn(80)
    assert model.history["train/learning_rate"][1] == pytest.approx([6e-4, 2e-4, 0])
    assert model.history["train/clip_range"][1] == pytest.approx([0.2, 0.1, 0.1])


def test_the_global_seed_governs_models_with_no_seed(engine):
    def trained():
        return small_ppo(seed=None, engine=engine).learn(64)

    rlnb.set_random_seed(5)
    first, second = trained(), trained()
    rlnb.set_random_seed(5)
    assert_same_weights(first, trained())
    assert first.seed != second.seed and not np.array_equal(weights(first), weights(second))


def test_a_subclass_can_declare_hyperparameters(tmp_path):
    class Penalised(rlnb.PPO):
        beta: float = 0.5
        gamma = 0.9

    assert inspect.signature(Penalised).parameters["beta"].default == 0.5
    small_ppo(cls=Penalised, beta=2.0).save(tmp_path / "model")
    loaded = rlnb.load(tmp_path / "model")
    assert (type(loaded), loaded.beta, loaded.gamma, loaded.engine) == (Penalised, 2.0, 0.9, "fused")


class EchoEnv(gym.Env):
    """Pays for repeating the observation, component by component."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.target = self.observation_space.sample()
        return self.target, {}

    def step(self, action):
        return self.target, -float(np.minimum(np.abs(action - self.target), 1).mean()), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("space", ACTION_SPACES.values(), ids=ACTION_SPACES)
@pytest.mark.parametrize("algorithm", [rlnb.PPO, rlnb.A2C])
def test_every_kind_of_action_is_learnt(algorithm, space):
    options = {"n_steps": 256} if algorithm is rlnb.PPO else {"n_steps": 16}
    model = algorithm("MlpPolicy", EchoEnv(space), seed=0, learning_rate=1e-3, **options)
    assert rlnb.evaluate_policy(model, model.env, 100)[0] < -0.2
    assert rlnb.evaluate_policy(model.learn(24_000), model.env, 100)[0] > -0.15


@pytest.mark.slow
def test_ppo_balances_cartpole(engine):
    options = {
        "n_steps": 32,
        "batch_size": 256,
        "n_epochs": 20,
        "gamma": 0.98,
        "gae_lambda": 0.8,
        "learning_rate": 1e-3,
    }
    model = rlnb.PPO("MlpPolicy", rlnb.make_vec_env("CartPole-v1", 8), seed=0, engine=engine, **options).learn(40_000)
    assert rlnb.evaluate_policy(model, rlnb.make_vec_env("CartPole-v1", 10, seed=9))[0] > 300


def test_ppo_with_gsde_swings_the_pendulum_up():
    env = rlnb.make_vec_env("Pendulum-v1", 4)
    options = {"n_steps": 512, "batch_size": 128, "gamma": 0.9, "learning_rate": 2e-3, "sde_sample_freq": 4}
    # A policy that has learnt can dip for a while, and when it does depends on how the processor rounds.
    judge = rlnb.EvalCallback(
        rlnb.make_vec_env("Pendulum-v1", 20, seed=9),
        callback_on_new_best=rlnb.StopTrainingOnRewardThreshold(-300),
        n_eval_episodes=20,
        eval_freq=2048,
    )
    rlnb.PPO("MlpPolicy", env, use_sde=True, seed=0, **options).learn(40_000, callback=judge)
    assert judge.best_mean_reward > -300
