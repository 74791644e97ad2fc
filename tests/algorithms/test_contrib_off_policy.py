"""TQC, CrossQ and QRDQN, with sb3-contrib as the oracle."""

import importlib
import io
import warnings
from copy import deepcopy
from inspect import signature

import numpy as np
import pytest
import sb3_contrib
import torch
from gymnasium import spaces
from sb3_contrib.common.utils import quantile_huber_loss

import rlnb

from engine_helpers import Holder, assert_replay_is_autograds, replays_of
from helpers import IMAGE, VECTOR, NoiseEnv, actions_for, assert_same_weights, small, weights

NAMES = ["TQC", "CrossQ", "QRDQN"]
FEW = {"TQC": {"n_quantiles": 5}, "QRDQN": {"n_quantiles": 7}, "CrossQ": {"renorm_warmup_steps": 1}}


def env_for(name, space=VECTOR):
    return NoiseEnv(space, actions_for(name))


def pair(name, space=VECTOR, policy="MlpPolicy", engine="torch", policy_kwargs=None, **options):
    """rlnb's model and sb3-contrib's."""
    options["policy_kwargs"] = {"net_arch": [16, 16], **FEW[name], **(policy_kwargs or {})}
    options |= {"seed": 0, "buffer_size": 99}
    ours = getattr(rlnb, name)(policy, env_for(name, space), engine=engine, **deepcopy(options))
    return ours, getattr(sb3_contrib, name)(policy, env_for(name, space), **options)


@pytest.mark.parametrize("summed", [True, False])
@pytest.mark.parametrize(
    ("shape", "target_shape", "levels"), [((6, 5), (6, 9), None), ((6, 2, 3), (6, 1, 4), torch.rand(1, 1, 3, 1))]
)
def test_the_quantile_loss_and_both_its_gradients_are_sb3_contribs(shape, target_shape, levels, summed):
    torch.manual_seed(0)
    inputs = [(20 + 2 * torch.randn(each)).requires_grad_() for each in (shape, target_shape)]
    ours, theirs = (loss(*inputs, levels, summed) for loss in (rlnb.quantile_huber_loss, quantile_huber_loss))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs))
    for learnt in (1, 2):  # The kernel serves only where the targets have no gradient.
        assert_replay_is_autograds(
            lambda learnt=learnt: Holder([each.detach().clone() for each in inputs[:learnt]]),
            lambda policy, targets: rlnb.quantile_huber_loss(*[*policy.tensors, targets][:2], levels, summed),
            inputs[1].detach().numpy(),
        )


class SameNoise:
    """A generator that gives the same normal draws every time."""

    draws = np.random.default_rng(0).standard_normal((32, 2), np.float32)

    def __init__(self):
        self.bit_generator = np.random.PCG64(0)

    def standard_normal(self, shape, dtype, out=None):
        if out is not None:
            out[:] = self.draws
        return self.draws.copy()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("QRDQN", {"max_grad_norm": 0.1, "n_steps": 3}),
        ("TQC", {"tau": 0.3, "top_quantiles_to_drop_per_net": 1}),
        ("CrossQ", {"policy_delay": 2}),
        pytest.param("QRDQN", {"policy_kwargs": {"n_quantiles": 200}}, marks=pytest.mark.slow),
        pytest.param("TQC", {"ent_coef": 0.2, "n_steps": 2, "policy_kwargs": {"n_critics": 3}}, marks=pytest.mark.slow),
        pytest.param("CrossQ", {"ent_coef": 0.2, "n_steps": 2}, marks=pytest.mark.slow),
    ],
)
def test_updates_agree_with_sb3_contrib(name, options, engine, monkeypatch):
    options = deepcopy(options)
    if name != "QRDQN":  # With Adam's default eps, rounding errors in a gradient that should be zero become steps.
        options.setdefault("policy_kwargs", {})["optimizer_kwargs"] = {"eps": 1e-4}
    ours, theirs = (model.learn(40) for model in pair(name, engine=engine, learning_starts=99, gamma=0.9, **options))
    generator = torch.Generator().manual_seed(0)
    for parameter in theirs.policy.parameters():  # The targets differ from the networks that they follow.
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    if name == "CrossQ":  # Its large features saturate the tanh, where log(1 - tanh^2) magnifies rounding errors.
        for head in (theirs.actor.mu, theirs.actor.log_std):
            head.weight.data *= 0.2
    ours.policy.load_state_dict(theirs.policy.state_dict())
    assert list(ours.get_parameters()) == list(theirs.get_parameters())

    batch = ours.replay_buffer._draw(32, None)
    ours.replay_buffer._choose = lambda *_: type(batch)(**vars(batch))
    theirs.replay_buffer.sample = lambda *_, **__: ours.replay_buffer.sample(32)
    ours._generator, start = SameNoise(), deepcopy(theirs.policy.state_dict())
    ours.train(gradient_steps=9, batch_size=32)
    assert (replays_of(ours) >= 9) == (engine == "fused") and ours.engine == engine
    noise = torch.from_numpy(SameNoise.draws)
    monkeypatch.setattr(torch.Tensor, "normal_", lambda tensor, mean=0, std=1: tensor.copy_(mean + std * noise))
    theirs.train(gradient_steps=9, batch_size=32)
    for key, expected in theirs.policy.state_dict().items():
        error, moved = (ours.policy.state_dict()[key] - expected).abs().max(), (expected - start[key]).abs().max()
        assert error <= 0.005 * moved + 2e-6, key
    logged = {key: value for key, value in theirs.logger.name_to_value.items() if key.startswith("train/")}
    if name == "CrossQ":  # rlnb logs the temperature only with the updates that use it for the actor.
        assert ours.logger.name_to_value["train/ent_coef"] == pytest.approx(logged.pop("train/ent_coef"), rel=1e-2)
    assert {key: ours.logger.name_to_value[key] for key in logged} == pytest.approx(logged, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_arguments_defaults_layers_and_import_paths_are_sb3_contribs(name):
    ours, theirs = (
        getattr(package, name)("MlpPolicy", env_for(name), buffer_size=9) for package in (rlnb, sb3_contrib)
    )
    for part in (type, lambda model: type(model.policy), lambda model: model.learn):
        own, expected = (signature(part(model)).parameters for model in (ours, theirs))
        shared = [each for each in expected if each[0] != "_"]
        assert list(own)[: len(shared)] == shared
        assert all(own[each].default == expected[each].default for each in shared if each != "features_extractor_class")
    first, second = ([(key, value.shape) for key, value in m.policy.state_dict().items()] for m in (ours, theirs))
    assert sorted(first) == sorted(second)
    for key, state in ours.get_parameters().items():
        for setting in ("lr", "betas", "eps") if "optimizer" in key else ():
            assert state["param_groups"][0][setting] == theirs.get_parameters()[key]["param_groups"][0][setting]
    for path in (name.lower(), f"{name.lower()}.policies", f"{name.lower()}.{name.lower()}"):
        module = importlib.import_module(f"sb3_contrib.{path}")
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        for key in getattr(module, "__all__", [key for key in defined if not key.startswith("Self")]):
            assert isinstance(getattr(importlib.import_module(f"rlnb.{path}"), key), type)


@pytest.mark.parametrize(
    ("name", "policy", "space", "options"),
    [
        ("TQC", "MlpPolicy", VECTOR, {"top_quantiles_to_drop_per_net": 3, "use_sde": True}),
        ("TQC", "MultiInputPolicy", spaces.Dict({"z": spaces.Discrete(3), "a": VECTOR}), {"ent_coef": 0.3}),
        ("CrossQ", "MlpPolicy", VECTOR, {"policy_delay": 2, "policy_kwargs": {"n_critics": 3}}),
        ("QRDQN", "MlpPolicy", VECTOR, {"exploration_final_eps": 0.2}),
        ("QRDQN", "CnnPolicy", IMAGE, {"max_grad_norm": 2}),
    ],
)
def test_sb3_contribs_files_act_alike_and_train_on(name, policy, space, options):
    original, file = pair(name, space, policy, learning_starts=8, batch_size=4, **options)[1].learn(16), io.BytesIO()
    original.save(file)
    with warnings.catch_warnings(action="error"):
        model = rlnb.load(file, env_for(name, space), engine="torch")
    assert type(model) is getattr(rlnb, name)
    assert all(getattr(model, key) == value for key, value in options.items() if key != "policy_kwargs")
    for obs in (original.observation_space.sample() for _ in range(5)):
        np.testing.assert_allclose(model.act(obs), original.predict(obs, deterministic=True)[0], atol=1e-5)
    for key, state in original.get_parameters().items():
        own = model.get_parameters()[key]
        torch.testing.assert_close(*((own["state"], state["state"]) if "optimizer" in key else (own, state)))
    before = weights(model)
    assert (weights(model.learn(16)) != before).any()


@pytest.mark.parametrize("name", NAMES)
def test_hindsight_trains_on_the_fused_engine_and_a_checkpoint_keeps_everything(name):
    env, file = rlnb.BitFlippingEnv(3, continuous=name != "QRDQN", render_mode="ansi"), io.BytesIO()
    options = {"replay_buffer_class": rlnb.HerReplayBuffer, "policy_kwargs": {"net_arch": [8], **FEW[name]}}
    model = small(name, env, engine="fused", **options).learn(24)
    assert replays_of(model) >= model._n_updates >= 4
    model.save(file)
    loaded = rlnb.load(file, env)
    assert type(loaded) is type(model) and loaded._settings() == model._settings()
    assert_same_weights(loaded, model)


def test_qrdqns_priorities_are_its_losses_and_their_weights_count():
    model = small("QRDQN", env_for("QRDQN"), replay_buffer_class=rlnb.PrioritizedReplayBuffer, engine="torch").learn(24)
    batch = model.replay_buffer.sample(8)
    loss, stats = model.loss(batch)
    assert batch.weights.min() < 1
    torch.testing.assert_close(loss, (batch.weights * stats["td_error"]).mean() * model.n_quantiles)
    model._update(batch)
    expected = (
        stats["td_error"].detach().numpy()[:, 0] + model.replay_buffer.min_priority
    ) ** model.replay_buffer.alpha
    np.testing.assert_allclose(model.replay_buffer._tree.leaves[batch.indices], expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["QRDQN", "TQC"])
def test_the_quantiles_of_a_known_return_are_learnt(name):
    class Lottery(NoiseEnv):
        def reset(self, **options):
            return 0 * super().reset(**options)[0], {}

        def step(self, action):
            return np.zeros(3, "f4"), self.np_random.uniform(0, 40), True, False, {}

    env = Lottery(VECTOR, actions_for(name))
    options = {"policy_kwargs": {"net_arch": [16], "n_quantiles": 4}, "batch_size": 128, "train_freq": 1}
    model = small(name, env, learning_rate=lambda left: 0.02 * left, **options).learn(3000)
    obs = torch.zeros(1, 3)
    if name == "QRDQN":
        found = model.quantile_net(obs)[0, :, int(model.act(obs[0].numpy()))]
    else:
        found = model.critic(obs, model.actor(obs, deterministic=True))[0, 0]
    np.testing.assert_allclose(found.detach(), [5, 15, 25, 35], atol=2.5)


def test_a_constant_feature_keeps_batch_renorms_gradient_finite():
    layer, x = rlnb.BatchRenorm1d(2, warmup_steps=0), torch.tensor([[1.0, 3], [2, 3], [4, 3]], requires_grad=True)
    (layer(x).square().sum() + layer(x).square().sum()).backward()
    assert x.grad.isfinite().all() and layer.steps == 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("TQC", {"policy_kwargs": {"n_quantiles": 2}}, "would leave none of each critic's 2 quantiles"),
        ("TQC", {"replay_buffer_class": rlnb.PrioritizedReplayBuffer}, "only DQN and QRDQN"),
        ("CrossQ", {"batch_size": 1}, "batch_size"),
        ("CrossQ", {"tau": 0.1}, "no argument 'tau'"),
        ("QRDQN", {"n_quantiles": 5}, "belongs to the policy"),
        ("QRDQN", {"env": "Pendulum-v1"}, "QRDQN needs Discrete actions"),
    ],
)
def test_bad_settings_are_explained(name, options, message):
    with pytest.raises(rlnb.UsageError, match=message):
        small(name, **options)
