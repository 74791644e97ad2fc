"""The CUDA graph engine against plain torch: on a GPU where there is one, and always on fake_cuda's imitation."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlnb

import fake_cuda
from helpers import ACTION_SPACES, ALGORITHMS, IMAGE, VECTOR, actions_for, noise_envs, small

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        fake_cuda.imitate(monkeypatch)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return request.param


def make(algorithm, device, engine="cuda-graph", observations=VECTOR, actions=None, **settings):
    # A large eps keeps Adam from blowing rounding up into whole steps.
    policy_kwargs = {"net_arch": [8], "optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"eps": 1e-3}}
    settings = {"policy_kwargs": policy_kwargs, "learning_rate": 0.003} | settings
    if algorithm == "DQN":
        settings = {"train_freq": 1, "target_update_interval": 4, "tau": 0.5} | settings
    policy = "CnnPolicy" if observations is IMAGE else None
    env = noise_envs(observations, actions or actions_for(algorithm))
    return small(algorithm, env, policy, device=device, engine=engine, **settings)


def weights(model):
    return torch.cat([value.flatten().cpu() for value in model.policy.state_dict().values()]).numpy()


def assert_agree(graphed, plain, start):
    moved = weights(plain) - start
    assert np.abs(moved).max() > 1e-3
    np.testing.assert_allclose(weights(graphed) - start, moved, atol=0.01 * np.abs(moved).max())
    assert set(graphed.history) == set(plain.history)
    for name in [name for name in plain.history if name.startswith("train/")]:
        np.testing.assert_allclose(graphed.history[name], plain.history[name], rtol=0.01, atol=2e-3, err_msg=name)


CASES = [
    *((algorithm, {}) for algorithm in ALGORITHMS),
    *(("PPO", {"actions": space}) for space in ACTION_SPACES.values() if not isinstance(space, spaces.Box)),
    *((algorithm, {"observations": IMAGE, "learning_rate": 3e-4}) for algorithm in ("PPO", "DQN", "SAC", "TD3")),
    ("PPO", {"observations": spaces.Dict({"a": VECTOR, "b": spaces.MultiBinary(2)}), "batch_size": 12}),
    ("PPO", {"clip_range": lambda left: 0.001 + 0.02 * left, "clip_range_vf": 0.01, "target_kl": 10.0}),
    ("PPO", {"learning_rate": rlnb.LinearSchedule(0.01, 0.0), "max_grad_norm": 0.01}),
    ("SAC", {"observations": spaces.Dict({"a": VECTOR, "b": VECTOR})}),
    ("DQN", {"double_q": True, "dueling": True, "n_steps": 3}),
    ("DQN", {"replay_buffer_class": rlnb.PrioritizedReplayBuffer}),
    ("SAC", {"ent_coef": 0.2, "learning_rate": rlnb.LinearSchedule(0.01, 0.0)}),
]


@pytest.mark.filterwarnings("ignore:.*truncated mini-batch")
@pytest.mark.parametrize(("algorithm", "settings"), CASES)
def test_whole_runs_agree_with_plain_torch(device, algorithm, settings):
    graphed, plain = (make(algorithm, device, engine, **settings) for engine in ("cuda-graph", "torch"))
    start, replays, steps = weights(plain), fake_cuda.Graph.replays, 96 if algorithm in ("PPO", "A2C") else 32
    assert_agree(graphed.learn(steps), plain.learn(steps), start)
    assert graphed.engine == graphed._engines.name_in_use == "cuda-graph"
    assert device == "cuda" or fake_cuda.Graph.replays > replays + 10


def halve_in_new_storage(model):
    for parameter in model.policy.parameters():
        parameter.data = parameter.data / 2


CHANGES = [
    ("PPO", {"ent_coef": 2.0}),
    ("PPO", {"vf_coef": 0.0}),
    ("PPO", {"normalize_advantage": False}),
    ("PPO", {"clip_range_vf": 1e-4}),
    ("PPO", {"n_steps": 8}),
    ("PPO", halve_in_new_storage),
    ("PPO", lambda model: model.policy.optimizer.param_groups[0].update(betas=(0.1, 0.5))),
    ("PPO", lambda model: model.policy.optimizer.state.clear()),
    ("DQN", {"gamma": 0.0, "tau": 1.0}),
    ("SAC", {"ent_coef": 5.0}),
    ("SAC", {"learning_rate": 0.03}),
    ("TD3", {"tau": 0.9, "target_policy_noise": 3.0, "target_noise_clip": 2.0}),
]


@pytest.mark.parametrize(("algorithm", "change"), CHANGES)
def test_changes_after_the_capture_take_effect(device, algorithm, change):
    graphed, plain, unchanged = (make(algorithm, device, engine) for engine in ("cuda-graph", "torch", "torch"))
    start = weights(plain)
    for model in (graphed, plain, unchanged):
        model.learn(32)
        if model is not unchanged:
            change(model) if callable(change) else [setattr(model, *pair) for pair in change.items()]
        model.learn(32, reset_num_timesteps=False)
    assert_agree(graphed, plain, start)
    assert np.abs(weights(plain) - weights(unchanged)).max() > 0.02 * np.abs(weights(plain) - start).max()


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_a_checkpoint_moves_to_the_cpu_and_back(device, algorithm, tmp_path):
    def through_a_file(model, device, engine):
        model.save(tmp_path / "agent", **({"replay_buffer": True} if algorithm == "SAC" else {}))
        loaded = type(model).load(tmp_path / "agent", model.env, device, force_reset=False, engine=engine)
        return loaded.learn(32, reset_num_timesteps=False)

    moving, steady = make(algorithm, device), make(algorithm, device, "torch")
    start = weights(steady)
    moved = through_a_file(through_a_file(moving.learn(32), "cpu", "fused"), device, "cuda-graph")
    assert_agree(moved, through_a_file(through_a_file(steady.learn(32), device, "torch"), device, "torch"), start)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
def test_a_gradient_that_is_not_finite_stops_the_run_and_spares_the_weights(device, algorithm):
    model = make(algorithm, device).learn(32)
    if algorithm == "PPO":
        model.env.envs[0] = gym.wrappers.TransformReward(model.env.envs[0], lambda _: 1e30)
    else:
        model.replay_buffer.observations[:] = np.inf
    with pytest.raises(rlnb.DivergenceError):
        model.learn(32, reset_num_timesteps=False)
    assert np.isfinite(weights(model)).all()


class OwnLoss(rlnb.PPO):
    fine: float = 2.0

    def loss(self, batch):
        loss, stats = super().loss(batch)
        values = self.policy.predict_values(batch.observations)
        return loss - self.fine * torch.distributions.Normal(values, 1.0).log_prob(values.detach() + 1).mean(), stats


class Branching(rlnb.PPO):
    def loss(self, batch):
        loss, stats = super().loss(batch)
        return 2 * loss if loss > 0 else loss, stats


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (OwnLoss, {"actions": ACTION_SPACES["box"]}),
        ("PPO", {"use_sde": True}),
        ("SAC", {"policy_kwargs": {"activation_fn": nn.Mish, "net_arch": [8], "optimizer_kwargs": {"eps": 1e-3}}}),
        ("A2C", {"policy_kwargs": {}, "learning_rate": 3e-4}),
    ],
)
def test_a_users_loss_and_layers_are_captured_too(device, algorithm, settings):
    graphed, plain = (make(algorithm, device, engine, **settings) for engine in ("cuda-graph", "torch"))
    start = weights(plain)
    assert_agree(graphed.learn(64), plain.learn(64), start)
    assert graphed._engines.name_in_use == "cuda-graph"


def test_what_cannot_be_captured_says_why(device):
    with pytest.raises(rlnb.UsageError, match=r"'cuda-graph' cannot serve.*Branching.loss.*branches on a tensor"):
        make(Branching, device)


def test_auto_never_takes_it(device):
    assert make("SAC", device, "auto").engine != "cuda-graph"


@pytest.mark.parametrize(
    ("algorithm", "env_id", "steps", "score"),
    [
        pytest.param(*case, marks=needs_gpu)
        for case in [("PPO", "CartPole-v1", 30_000, 300), ("SAC", "Pendulum-v1", 10_000, -300)]
    ],
)
def test_agents_learn_on_a_gpu(algorithm, env_id, steps, score):
    model = getattr(rlnb, algorithm)("MlpPolicy", env_id, seed=0, engine="cuda-graph").learn(steps)
    assert rlnb.evaluate_policy(model, rlnb.make_vec_env(env_id, seed=1), 10)[0] > score


def test_the_parts_of_a_dict_are_matched_by_key_and_not_by_place(device):
    def difference(parts):
        return parts["a"] - parts["b"]

    engine, one, two = make("SAC", device)._engines.current, np.ones(1, "f4"), np.full(1, 2, "f4")
    for parts in [{"a": two, "b": one}] * 5 + [{"b": one, "a": two}] * 5:
        assert engine.evaluate(difference, parts) == 1
