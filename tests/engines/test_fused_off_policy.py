"""The fused engines of DQN, SAC and TD3 against autograd, and both engines against SB3."""

import threading

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

import rlnb

from engine_helpers import replays_of
from helpers import (
    OBSERVATION_SPACES,
    OFF_POLICY,
    VECTOR,
    NoiseEnv,
    actions_for,
    noise_envs,
    policy_for,
    small,
    weights,
)

widths = st.lists(st.sampled_from([1, 2, 7, 16, 33]), max_size=3)
BOXES = [spaces.Box(-1, 2, (2,), np.float32), spaces.Box(-3, 3, (1,), np.float32), spaces.Box(0, 1, (2, 2), np.float64)]
OPTIMIZERS = [
    {"optimizer_kwargs": {"eps": 1e-4}},
    {"optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"eps": 1e-4, "weight_decay": 0.5}},
    {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"eps": 1e-3}},
]


@st.composite
def recipes(draw):
    def one_of(*choices):
        return draw(st.sampled_from(choices))

    algorithm = one_of(*OFF_POLICY)
    policy = {"activation_fn": one_of(nn.Tanh, nn.ReLU), **one_of(*OPTIMIZERS)}
    options = {
        "batch_size": one_of(1, 5, 32),
        "gamma": one_of(0, 0.9),
        "tau": one_of(0, 0.3, 1),
        "n_steps": one_of(1, 1, 3),
        "buffer_size": one_of(15, 99),
    }
    if algorithm == "DQN":
        actions, policy["net_arch"] = one_of(spaces.Discrete(1), spaces.Discrete(4, start=2)), draw(widths)
        options |= {"double_q": one_of(True, False), "dueling": one_of(True, False), "max_grad_norm": one_of(0.05, 10)}
        options |= {"replay_buffer_class": one_of(None, rlnb.PrioritizedReplayBuffer), "target_update_interval": 5}
    else:
        actions, policy["net_arch"] = one_of(*BOXES), {"pi": draw(widths), "qf": draw(widths)}
        policy |= {"n_critics": one_of(1, 2, 3), "share_features_extractor": one_of(True, False)}
    if algorithm == "SAC":
        options |= {"ent_coef": one_of("auto", "auto_0.2", 0.3), "target_update_interval": one_of(1, 2)}
    elif algorithm == "TD3":
        options |= {"policy_delay": one_of(1, 2), "target_policy_noise": one_of(0.2, 2)}
    observations, n_envs, seed = (
        one_of(*OBSERVATION_SPACES.values(), *[VECTOR] * 3),
        one_of(1, 3),
        draw(st.integers(0, 999)),
    )
    return lambda engine, **more: small(
        algorithm,
        noise_envs(observations, actions, n_envs),
        engine=engine,
        seed=seed,
        policy_kwargs=policy,
        **options | more,
    )


def filled(recipe, engine):
    """A model with 24 random steps in its buffer, and targets that differ from the networks that they follow."""
    model, generator = recipe(engine, learning_starts=99).learn(24), torch.Generator().manual_seed(0)
    for parameter in model.policy.parameters():
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    return model


def gradient(model, network):
    optimizer, arguments = model._loss_call(network, model.replay_buffer._minibatch(model.batch_size))
    return model._engines.current.gradient(model.loss, optimizer, *arguments)


@pytest.mark.slow
@given(recipes())
@settings(max_examples=60)
def test_gradients_and_diagnostics_agree_with_autograd(recipe):
    models = [filled(recipe, engine) for engine in ("fused", "torch")]
    for network in ["q_net"] if isinstance(models[0], rlnb.DQN) else ["critic", "actor"]:
        ours, theirs = (gradient(model, network) for model in models)
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_allclose(np.ravel(ours[name]), np.ravel(theirs[name]), rtol=1e-3, atol=1e-4, err_msg=name)
        for (name, fused), plain in zip(
            *(getattr(models[0], network).named_parameters(), getattr(models[1], network).parameters()), strict=True
        ):
            np.testing.assert_allclose(fused.grad, plain.grad, rtol=1e-3, atol=1e-4, err_msg=name)
        assert models[0]._engines.current.why_eager is None


@pytest.mark.slow
@given(recipes())
@settings(max_examples=50)
def test_whole_runs_agree(recipe):
    start = weights(recipe("torch"))
    fused, plain = (recipe(engine, train_freq=2, learning_rate=1e-3).learn(24) for engine in ("fused", "torch"))
    moved = weights(plain) - start
    assert np.abs(weights(fused) - start - moved).max() <= 0.02 * np.abs(moved).max() + 2e-5
    np.testing.assert_allclose(fused.replay_buffer.actions, plain.replay_buffer.actions, atol=1e-3)
    assert list(fused.history) == list(plain.history) and "train/n_updates" in plain.history
    for name in (name for name in plain.history if name.startswith("train/")):
        np.testing.assert_allclose(fused.history[name], plain.history[name], rtol=5e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("algorithm", ["SAC", "TD3"])
def test_a_wide_network_gets_the_same_weights_on_one_thread_or_two(algorithm):
    def trained(threads, engine="fused"):
        torch.set_num_threads(threads)
        options = {"net_arch": [250, 250], "optimizer_kwargs": {"eps": 1e-4}}
        return weights(small(algorithm, engine=engine, batch_size=130, policy_kwargs=options).learn(30))

    np.testing.assert_array_equal(trained(2), alone := trained(1))
    np.testing.assert_allclose(alone, trained(1, "torch"), atol=2e-4)
    assert "rlnb-kernels" in [thread.name for thread in threading.enumerate()]


def test_a_log_std_beyond_its_clamp_gets_no_gradient():
    model = small("SAC", noise_envs(action_space=BOXES[0]), engine="fused").learn(12)
    model.actor.log_std.bias.data[:] = torch.tensor([50.0, 0.0])
    gradient(model, "actor")
    assert model.actor.log_std.bias.grad[0] == 0 != model.actor.log_std.bias.grad[1]


class Scripted:
    """A generator that gives the same normal draws every time."""

    def __init__(self, draws):
        self.draws = draws

    def standard_normal(self, shape, dtype, out=None):
        if out is not None:
            out[:] = self.draws
        return self.draws.copy()


@pytest.mark.parametrize("observations", ["vector", "multi_binary"])
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("DQN", {"max_grad_norm": 0.1}),
        ("DQN", {"n_steps": 3}),
        ("SAC", {}),
        ("SAC", {"ent_coef": 0.2, "n_steps": 2}),
        ("TD3", {"target_policy_noise": 0.7}),
        ("DDPG", {}),
    ],
)
def test_updates_agree_with_sb3(algorithm, options, observations, engine, monkeypatch):
    def make_env():
        return NoiseEnv(OBSERVATION_SPACES[observations], actions_for(algorithm))

    policy = {"net_arch": [16, 16], "optimizer_kwargs": {"eps": 1e-5}}
    options = options | {"learning_starts": 99, "gamma": 0.9, "tau": 0.3, "policy_kwargs": policy, "seed": 0}
    ours = getattr(rlnb, algorithm)("MlpPolicy", make_env(), engine=engine, **options).learn(40)
    theirs = getattr(sb3, algorithm)("MlpPolicy", DummyVecEnv([make_env]), **options).learn(40)
    ours.policy.load_state_dict(theirs.policy.state_dict())
    assert list(ours.get_parameters()) == list(theirs.get_parameters())

    # Both get the same minibatch, and the same noise wherever they draw any.
    batch, draws = ours.replay_buffer._draw(32, None), np.random.default_rng(0).standard_normal((32, 2), np.float32)
    ours.replay_buffer._choose = lambda *_: type(batch)(**vars(batch))
    theirs.replay_buffer.sample = lambda *_, **__: ours.replay_buffer.sample(32)
    ours._generator = Scripted(draws)
    start = weights(theirs)
    ours.train(gradient_steps=4, batch_size=32)
    assert (replays_of(ours) >= 4) == (engine == "fused")
    monkeypatch.setattr(torch.Tensor, "normal_", lambda t, mean=0, std=1: t.copy_(mean + std * torch.from_numpy(draws)))
    theirs.train(gradient_steps=4, batch_size=32)
    moved = weights(theirs) - start
    assert np.abs(weights(ours) - start - moved).max() <= 0.005 * np.abs(moved).max()
    logged = {name: value for name, value in theirs.logger.name_to_value.items() if name.startswith("train/")}
    assert {name: ours.logger.name_to_value[name] for name in logged} == pytest.approx(logged, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_arguments_defaults_and_layers_are_sb3s(algorithm):
    from inspect import signature

    ours, theirs = (signature(getattr(package, algorithm)).parameters for package in (rlnb, sb3))
    shared = [name for name in theirs if name[0] != "_"]
    assert {name: ours[name].default for name in shared} == {name: theirs[name].default for name in shared}
    assert algorithm == "DDPG" or list(ours)[: len(shared)] == shared
    assert getattr(rlnb, algorithm).learn.__defaults__ == getattr(sb3, algorithm).learn.__defaults__
    image = spaces.Box(0, 255, (1, 36, 36), np.uint8)
    for space in (OBSERVATION_SPACES["vector"], image, spaces.Dict({"a": image, "b": spaces.Discrete(3)})):
        policy = "CnnPolicy" if space is image else policy_for(space)
        models = [
            getattr(p, algorithm)(policy, NoiseEnv(space, actions_for(algorithm)), buffer_size=9) for p in (rlnb, sb3)
        ]
        first, second = ({name: value.shape for name, value in m.policy.state_dict().items()} for m in models)
        assert first == second


class OwnSampling(rlnb.ReplayBuffer):
    def sample(self, batch_size, env=None):
        batch = super().sample(batch_size, env)
        return batch._replace(rewards=0 * batch.rewards)


CHANGES = {
    "a hook": lambda m: m.critic_target.qf0[0].register_forward_hook(lambda _, __, out: 2 * out),
    "frozen": lambda m: m.actor.mu.requires_grad_(False),
    "a new layer": lambda m: m.critic.qf1.insert(1, nn.LayerNorm(8, elementwise_affine=False)),
    "a buffer's sample": lambda m: setattr(m.replay_buffer, "__class__", OwnSampling),
    "a loss": lambda m: setattr(m, "loss", lambda b, name: rlnb.SAC.loss(m, b._replace(rewards=-b.rewards), name)),
    "an optimiser": lambda m: setattr(m, "ent_coef_optimizer", torch.optim.SGD([m.log_ent_coef], 0.1)),
    "a fixed ent_coef": lambda m: setattr(m, "ent_coef", 9.0),
    "another policy": lambda m: setattr(m, "policy", small("SAC", seed=1).policy),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_callbacks_change_counts_from_the_next_update(change):
    def trained(engine, at=12):
        model = small("SAC", engine=engine, learning_rate=0.01)
        model.learn(20, lambda *_: model.num_timesteps != at or change(model) is None or True)
        return np.append(weights(model), model.ent_coef_tensor)

    np.testing.assert_allclose(trained("fused"), expected := trained("torch"), atol=1e-4)
    assert np.abs(expected - trained("torch", at=None)).max() > 1e-3


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_switching_engines_and_loading_parameters_keep_the_optimiser_state(algorithm):
    steady, switching = small(algorithm, engine="torch"), small(algorithm)
    for engine in ("fused", "torch", "fused", "fused"):
        switching.engine = engine
        switching.set_parameters(switching.get_parameters())
        for model in (steady, switching):
            model.learn(12, reset_num_timesteps=False)
    np.testing.assert_allclose(weights(switching), weights(steady), atol=2e-4)
