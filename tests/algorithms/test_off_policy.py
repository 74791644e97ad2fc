"""The off-policy loop: what it does when, what it saves, and that its agents learn."""

import io

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from torch import nn

import rlnb
from rlnb.algorithms.dqn import dqn_loss

from helpers import (
    IMAGE,
    OBSERVATION_SPACES,
    OFF_POLICY,
    CountingEnv,
    NoiseEnv,
    actions_for,
    assert_same_weights,
    noise_envs,
    notices,
    small,
    weights,
)


class Events:
    """Notes when updates were made, and what was logged. It suits SB3's models and rlnb's alike."""

    def __init__(self, package, algorithm, n_envs, **options):
        def make_env():
            env = CountingEnv(5)
            env.action_space = actions_for(algorithm)
            return env

        env = package.common.env_util.make_vec_env(make_env, n_envs)
        model = getattr(package, algorithm)("MlpPolicy", env, batch_size=4, policy_kwargs={"net_arch": [4]}, **options)
        self.updates, self.dumps = [], []
        sink = type("Sink", (package.common.logger.KVWriter,), {"write": self.write, "close": lambda _: None})()
        model.set_logger(package.common.logger.Logger(None, [sink]))
        model.learn(61, lambda *_: self.updates.append(model._n_updates) or True)
        self.end = model.num_timesteps, model._n_updates, model.replay_buffer.size()

    def write(self, values, excluded, step=0):
        self.dumps.append((step, values["time/episodes"], set(values) - {"train/entropy"}))


@pytest.mark.parametrize(
    ("algorithm", "n_envs", "options"),
    [
        ("DQN", 1, {"learning_starts": 8}),
        ("DQN", 2, {"learning_starts": 0, "train_freq": 3, "gradient_steps": -1}),
        ("SAC", 2, {"learning_starts": 9, "gradient_steps": 2}),
        ("SAC", 1, {"learning_starts": 9, "use_sde": True, "train_freq": (4, "step"), "ent_coef": 0.1}),
        ("TD3", 1, {"learning_starts": 3, "train_freq": (2, "episode"), "gradient_steps": -1}),
        ("DDPG", 1, {"learning_starts": 3, "gradient_steps": 0, "tau": 0}),
    ],
)
def test_updates_and_logs_come_when_sb3s_do(algorithm, n_envs, options):
    import stable_baselines3.common.env_util  # noqa: F401

    ours, theirs = (Events(package, algorithm, n_envs, **options) for package in (rlnb, sb3))
    assert (ours.updates, ours.end) == (theirs.updates, theirs.end)
    assert [dump[:2] for dump in ours.dumps] == [dump[:2] for dump in theirs.dumps]
    assert ours.dumps[-1][2] == theirs.dumps[-1][2]


def test_dqns_losses_worked_by_hand():
    column = lambda *values: torch.tensor(values)[:, None]  # noqa: E731
    batch = rlnb.ReplayBufferSamples(None, column(0, 1), None, column(0.0, 1.0), column(1.0, 2.0))
    values, next_values = torch.tensor([[1.0, 9], [9, 2.5]]), torch.tensor([[2.0, 6], [7, 7]])
    assert dqn_loss(batch, values, next_values, next_values, gamma=0.5)[0] == (2.5 + 0.125) / 2
    assert dqn_loss(batch, values, next_values, torch.tensor([[1.0, 0], [0, 0]]), gamma=0.5)[0] == (0.5 + 0.125) / 2


def test_a_dueling_networks_mean_value_is_its_state_value():
    network, obs = small("DQN", dueling=True).q_net, torch.randn(5, 4)
    torch.testing.assert_close(network(obs).mean(1, keepdim=True), network.value_net(obs))


def test_dqn_explores_and_copies_its_target_on_schedule(engine):
    options = {"exploration_fraction": 0.5, "exploration_final_eps": 0.2, "target_update_interval": 300}
    model = small("DQN", noise_envs(n_envs=4), engine=engine, gradient_steps=0, learning_starts=0, **options)
    model.q_net.q_net[-1].bias.data[2], copied = 99, []
    model.learn(4000, lambda *_: copied.append(bool(model.q_net_target.q_net[-1].bias[2] == 99)))
    assert copied.index(True) == 300 // 4 - 1
    actions = model.replay_buffer.actions[:1000]
    np.testing.assert_allclose(np.bincount(actions[500:].ravel()) / 2000, [0.2 / 3, 0.2 / 3, 0.8 + 0.2 / 3], atol=0.025)
    assert (actions[:500] != 2).mean() == pytest.approx(0.6 * 2 / 3, abs=0.03)
    np.random.seed(0)
    assert (model.predict(np.zeros((3000, 3)))[0] != 2).mean() == pytest.approx(0.2 * 2 / 3, abs=0.025)
    assert (model.predict(np.zeros((99, 3)), deterministic=True)[0] == 2).all()


def test_a_model_and_its_env_do_not_share_a_random_stream():
    class Dice(NoiseEnv):
        def step(self, action):
            return np.zeros(3, "f4"), self.np_random.random(), False, False, {}

    buffer = small("DQN", Dice(), learning_starts=999).learn(300).replay_buffer
    assert abs(np.corrcoef(buffer.actions[:300].ravel(), buffer.rewards[:300].ravel())[0, 1]) < 0.2


def test_action_noise_is_independent_for_each_env_and_component():
    noise = rlnb.NormalActionNoise(0, 0.1)
    model = small(
        "TD3", noise_envs(action_space=actions_for("TD3")), action_noise=noise, learning_starts=0, gradient_steps=0
    )
    for parameter in model.actor.parameters():
        parameter.data.zero_()
    draws = model.learn(3000).replay_buffer.actions[:1500].reshape(1500, 4)
    np.testing.assert_allclose(np.cov(draws.T), 0.01 * np.eye(4), atol=0.0015)
    with pytest.raises(rlnb.UsageError, match="does not fit actions of 2"):
        model.action_noise = rlnb.NormalActionNoise(np.zeros(3), np.ones(3))


def test_ornstein_uhlenbeck_noise_is_sb3s():
    from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

    paths = []
    for cls in (rlnb.OrnsteinUhlenbeckActionNoise, OrnsteinUhlenbeckActionNoise):
        noise = cls(np.array([0.5, -1]), np.array([0.2, 1]), theta=0.3, dt=0.1, initial_noise=np.ones(2))
        np.random.seed(0)
        before = [noise() for _ in range(3)]
        noise.reset()
        paths.append([*before, noise()])
    np.testing.assert_allclose(*paths, rtol=1e-6)


@pytest.mark.parametrize("algorithm", OFF_POLICY)
@pytest.mark.parametrize("observations", [*OBSERVATION_SPACES, "image"])
def test_every_space_trains_and_round_trips(algorithm, observations):
    space, file = OBSERVATION_SPACES.get(observations, IMAGE), io.BytesIO()
    actions = spaces.Discrete(3, start=-1) if algorithm == "DQN" else spaces.Box(-1, 5, (2, 2), np.float64)
    model = small(algorithm, noise_envs(space, actions), "CnnPolicy" if space is IMAGE else None, train_freq=2)
    before = weights(model)
    model.learn(16).save(file, replay_buffer=True)
    assert (weights(model) != before).any()
    loaded, obs = rlnb.load(file), space.sample()
    assert type(loaded) is type(model) and actions.contains(loaded.act(obs))
    np.testing.assert_array_equal(loaded.act(obs), model.act(obs))
    np.testing.assert_equal(loaded.replay_buffer._state(), model.replay_buffer._state())


RESUMABLE = {
    "DQN": {"replay_buffer_class": rlnb.PrioritizedReplayBuffer, "n_steps": 2, "target_update_interval": 7},
    "SAC": {"ent_coef": "auto_0.5", "train_freq": 3, "optimize_memory_usage": True, "buffer_size": 24},
    "TD3": {"action_noise": rlnb.NormalActionNoise(0, 0.3), "learning_rate": rlnb.LinearSchedule(1e-3, 0)},
}


@pytest.mark.parametrize("algorithm", RESUMABLE)
def test_a_checkpoint_with_its_buffer_goes_on_bit_for_bit(algorithm, engine, tmp_path):
    def make():
        env = rlnb.VecNormalize(noise_envs(action_space=actions_for(algorithm)))
        return small(algorithm, env, engine=engine, **RESUMABLE[algorithm])

    stopped = make().learn(60, lambda step, _: step["self"].num_timesteps != 34)
    stopped.save(tmp_path / "model", replay_buffer=True)
    loaded = rlnb.load(tmp_path / "model", engine=engine)
    loaded.set_env(stopped.env, force_reset=False)
    assert_same_weights(loaded.resume(), make().learn(60))


def test_after_a_load_with_no_buffer_updates_wait_and_say_so_once(tmp_path):
    model = small("SAC", learning_starts=10).learn(60, lambda step, _: step["self"].num_timesteps != 30)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    with notices() as said:
        assert rlnb.load(tmp_path / "model", "Pendulum-v1").resume()._n_updates == 19 + 20
    assert ["started empty" in str(each.message) for each in said] == [True]
    loaded = rlnb.load(tmp_path / "model", "Pendulum-v1")
    loaded.load_replay_buffer(tmp_path / "buffer")
    assert loaded.resume()._n_updates == 50 and loaded.replay_buffer.timeouts[:60, 0].nonzero()[0].tolist() == [29]
    with pytest.raises(rlnb.UsageError, match="does not fit this model"):
        small("DQN").load_replay_buffer(tmp_path / "buffer.pkl")


def test_sacs_entropy_coefficient_can_be_fixed_and_freed(tmp_path):
    model = small("SAC").learn(20)
    model.save(tmp_path / "model")
    assert rlnb.load(tmp_path / "model").ent_coef_tensor == model.ent_coef_tensor < 1
    fixed = rlnb.load(tmp_path / "model", "Pendulum-v1", ent_coef=0.3).learn(20)
    assert fixed.log_ent_coef is None and fixed.history["train/ent_coef"][1][-1] == pytest.approx(0.3)
    fixed.ent_coef = "auto_0.1"
    assert 0.09 < fixed.learn(20).ent_coef_tensor < 0.1 and fixed.engine == "fused"


@pytest.mark.parametrize("algorithm", ["DQN", "SAC", "TD3"])
def test_batch_norm_learns_only_in_updates_and_reaches_the_targets(algorithm):
    class Normed(rlnb.FlattenExtractor):
        def __init__(self, observation_space):
            super().__init__(observation_space)
            self.norm = nn.BatchNorm1d(self.features_dim)

        def forward(self, observations):
            return self.norm(observations)

    options = {"target_update_interval": 1} if algorithm == "DQN" else {}
    model = small(algorithm, policy_kwargs={"net_arch": [4], "features_extractor_class": Normed}, tau=0, **options)
    network, target = (part.features_extractor.norm for part in model.policy.target_pairs()[0])
    model.learn(8)
    assert not network.running_mean.any()
    model.learn(10, lambda *_: model.num_timesteps < 14, reset_num_timesteps=False) if options else model.learn(10)
    assert network.running_mean.any() and torch.equal(network.running_mean, target.running_mean)
    assert not model.policy.training and not target.bias.any()


@pytest.mark.parametrize(("algorithm", "action", "stored"), [("DQN", 1, 1), ("TD3", [1.0], 0.5)])
def test_an_overridden_predict_chooses_the_actions(algorithm, action, stored):
    cls = type("Masked", (getattr(rlnb, algorithm),), {"predict": lambda *_, **__: (np.array([action]), None)})
    assert (small(cls).learn(24).replay_buffer.actions[8:24] == stored).all()


@pytest.mark.parametrize(
    ("base", "hook", "argument"),
    [
        ("DQN", "collect_rollouts", "algorithm"),
        ("DQN", "_sample_action", "algorithm"),
        ("ReplayBuffer", "_get_samples", "replay_buffer_class"),
    ],
)
def test_hooks_of_sb3s_that_would_never_be_called_are_refused(base, hook, argument):
    with pytest.raises(rlnb.UsageError, match=f"Mine overrides {hook}"):
        small(**{"algorithm": "DQN", argument: type("Mine", (getattr(rlnb, base),), {hook: print})})


def test_an_overridden_train_and_shaped_rewards_are_used():
    calls = []

    class Counting(rlnb.DQN):
        def train(self, gradient_steps, batch_size=100):
            calls.append((gradient_steps, batch_size))
            super().train(gradient_steps, batch_size)

    model = small(Counting, gradient_steps=3).learn(16, lambda step, _: step["rewards"].fill(5))
    assert calls == [(3, 8)] * 2 and model._n_updates == 6 and (model.replay_buffer.rewards[:16] == 5).all()


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("DQN", {"env": "Pendulum-v1"}, "needs Discrete actions.*Use SAC"),
        ("TD3", {"env": "CartPole-v1"}, "needs Box actions.*Use DQN"),
        ("SAC", {"train_freq": (1, "episodes")}, "Did you mean 'episode'"),
        ("SAC", {"ent_coef": "automatic"}, "'auto_0.1'"),
        ("SAC", {"action_noise": 0.1}, "NormalActionNoise"),
        ("SAC", {"replay_buffer_class": rlnb.PrioritizedReplayBuffer}, "only DQN"),
        ("SAC", {"replay_buffer_kwargs": {"n_sampled_goal": 4}}, "no argument 'n_sampled_goal'"),
        ("DQN", {"replay_buffer_class": rlnb.PrioritizedReplayBuffer, "replay_buffer_kwargs": {"alfa": 1}}, "'alpha'"),
        ("DQN", {"replay_buffer_class": rlnb.HerReplayBuffer}, "'achieved_goal' and 'desired_goal'"),
        ("DQN", {"env": rlnb.BitFlippingEnv(), "replay_buffer_class": rlnb.HerReplayBuffer, "n_steps": 3}, "n_steps=1"),
        ("TD3", {"tau": 2}, "nearest valid value is 1"),
    ],
)
def test_bad_arguments_are_explained(algorithm, options, message):
    with pytest.raises(rlnb.UsageError, match=message):
        small(algorithm, **options)


def test_hindsight_refuses_an_env_with_no_compute_reward_and_an_episode_that_does_not_fit():
    with pytest.raises(rlnb.UsageError, match="compute_reward"):
        small("DQN", NoiseEnv(rlnb.BitFlippingEnv().observation_space), replay_buffer_class=rlnb.HerReplayBuffer)
    model = small(
        "DQN", rlnb.BitFlippingEnv(30), replay_buffer_class=rlnb.HerReplayBuffer, buffer_size=20, learning_starts=99
    )
    with pytest.raises(rlnb.UsageError, match=r"longer than the 20 steps.*Raise buffer_size"):
        model.learn(30)


@pytest.mark.parametrize("n_envs", [1, 4])
def test_hindsight_waits_for_an_episode_and_says_so_once(n_envs, tmp_path):
    def make_env():
        return rlnb.make_vec_env(lambda: rlnb.BitFlippingEnv(30, continuous=True), n_envs)

    options = {"replay_buffer_class": rlnb.HerReplayBuffer, "replay_buffer_kwargs": {"copy_info_dict": True}}
    model = small("SAC", make_env(), learning_starts=0, **options)
    for updates in (6, 12):
        with notices() as said:
            model.learn(35 * n_envs, reset_num_timesteps=False)
        assert ["finished episode" in str(each.message) for each in said] == [True] and model._n_updates == updates
        model.save(tmp_path / "whole", replay_buffer=True)
        model.save(tmp_path / "model")
        model = rlnb.load(tmp_path / "model", make_env())
    assert rlnb.load(tmp_path / "whole", make_env()).learn(3 * n_envs, reset_num_timesteps=False)._n_updates == 15


@pytest.mark.slow
def test_hindsight_solves_ten_bits_where_plain_dqn_does_not():
    def success_rate(buffer_class):
        options = {"learning_rate": 1e-3, "batch_size": 64, "target_update_interval": 200, "gamma": 0.9}
        model = rlnb.DQN(
            "MultiInputPolicy", rlnb.BitFlippingEnv(10), replay_buffer_class=buffer_class, seed=0, **options
        )
        lengths = rlnb.evaluate_policy(
            model.learn(15_000), rlnb.make_vec_env(rlnb.BitFlippingEnv, 100, seed=1), 100, return_episode_rewards=True
        )[0]
        return np.mean(np.array(lengths) > -10)

    assert success_rate(rlnb.HerReplayBuffer) >= 0.95 and success_rate(None) <= 0.3


@pytest.mark.parametrize(("algorithm", "options"), [("SAC", {}), ("TD3", {}), ("DDPG", {"n_steps": 2})])
def test_continuous_agents_learn(algorithm, options):
    env = gym.wrappers.RescaleAction(rlnb.IdentityEnvBox(eps=0.15), np.float32(2), np.float32(6))
    options = options | {"action_noise": rlnb.NormalActionNoise(0, 0.2), "policy_kwargs": {"net_arch": [32, 32]}}
    if algorithm == "SAC":
        options["ent_coef"] = "auto_0.05"
    model = small(algorithm, env, gamma=0.4, learning_starts=500, batch_size=64, learning_rate=3e-3, **options)
    assert rlnb.evaluate_policy(model.learn(3000), model.env, 2)[0] > 90


@pytest.mark.slow
def test_dqn_with_every_extension_learns_blackjack_from_its_tuples():
    extensions = {"double_q": True, "dueling": True, "replay_buffer_class": rlnb.PrioritizedReplayBuffer}
    model = rlnb.DQN("MlpPolicy", "Blackjack-v1", learning_rate=1e-3, target_update_interval=200, seed=0, **extensions)
    # Random play scores about -0.39, and never drawing a card -0.18.
    assert rlnb.evaluate_policy(model.learn(15_000), rlnb.make_vec_env("Blackjack-v1", 100, seed=1), 5000)[0] > -0.13
