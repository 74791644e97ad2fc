"""The torch losses are the specification, and autograd is the judge."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import rlnb

from engine_helpers import replays_of
from helpers import ACTION_SPACES, IMAGE, OBSERVATION_SPACES, noise_envs, policy_for, small_ppo, weights

pytestmark = pytest.mark.filterwarnings("ignore:.*truncated mini-batch")
ODD_ACTIONS = [
    spaces.Discrete(1),
    spaces.Discrete(4, start=2),
    spaces.Box(-1, 1, (2, 2), np.float64),
    spaces.MultiBinary([2, 2]),
]
widths = st.lists(st.sampled_from([1, 2, 7, 16, 33, 64]), max_size=3)
OPTIMIZERS = [
    {},
    {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"eps": 1e-4, "betas": (0.8, 0.95), "weight_decay": 0.1}},
    {"optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"eps": 1e-4, "weight_decay": 0.5}},
    {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"eps": 1e-3, "alpha": 0.9, "weight_decay": 0.1}},
]


@st.composite
def recipes(draw):
    algorithm = draw(st.sampled_from([rlnb.PPO, rlnb.A2C]))
    options = {
        "n_steps": draw(st.integers(2, 17)),
        "gamma": draw(st.sampled_from([0.0, 0.9, 1.0])),
        "gae_lambda": draw(st.sampled_from([0.0, 0.95, 1.0])),
        "normalize_advantage": draw(st.booleans()),
        "ent_coef": draw(st.sampled_from([0.0, 0.3])),
        "vf_coef": draw(st.sampled_from([0.0, 0.5, 2.0])),
        "max_grad_norm": draw(st.sampled_from([0.05, 0.5, np.inf])),
        "seed": draw(st.integers(0, 999)),
        "policy_kwargs": {
            "net_arch": {"pi": draw(widths), "vf": draw(widths)},
            "activation_fn": draw(st.sampled_from([nn.Tanh, nn.ReLU, nn.ELU, nn.SiLU])),
            "ortho_init": draw(st.booleans()),
            "log_std_init": draw(st.sampled_from([0.0, -1.0])),
            "share_features_extractor": draw(st.booleans()),
            **draw(st.sampled_from(OPTIMIZERS)),
        },
    }
    if algorithm is rlnb.PPO:
        options |= {
            "batch_size": draw(st.integers(2, 20)),
            "n_epochs": draw(st.integers(1, 3)),
            "clip_range": draw(st.sampled_from([0.02, 0.2])),
            "clip_range_vf": draw(st.sampled_from([None, 0.05])),
            "target_kl": draw(st.sampled_from([None, None, 0.02])),
        }
    observations = draw(st.sampled_from(list(OBSERVATION_SPACES.values())))
    actions = draw(st.sampled_from([*ACTION_SPACES.values(), *ODD_ACTIONS]))
    n_envs = draw(st.integers(1, 3))
    return lambda engine: algorithm(
        policy_for(observations), noise_envs(observations, actions, n_envs), engine=engine, **options
    )


def with_rollout(model):
    """Collect one rollout, and stop before the update."""

    class StopBeforeUpdate(rlnb.BaseCallback):
        def _on_rollout_end(self):
            self.model._control.stop()

    return model.learn(1, StopBeforeUpdate())


def assert_rollouts_agree(fused, plain):
    np.testing.assert_equal(fused.observations, plain.observations)
    for name in ("actions", "rewards", "values", "log_probs", "advantages", "returns", "episode_starts"):
        np.testing.assert_allclose(getattr(fused, name), getattr(plain, name), rtol=1e-4, atol=2e-5, err_msg=name)


def assert_gradients_agree(fused, plain, size):
    batch = np.random.default_rng(size).permutation(plain.rollout_buffer.rewards.size)[:size]
    loss, expected = plain.loss(plain.rollout_buffer._get_samples(batch))
    loss.backward()
    stats = fused._engines.current.gradient(fused.loss, fused.policy.optimizer, fused.rollout_buffer._take(batch))
    assert replays_of(fused) == 1
    assert stats == pytest.approx({k: v.item() for k, v in {"loss": loss, **expected}.items()}, rel=1e-4, abs=1e-5)
    for (name, ours), theirs in zip(fused.policy.named_parameters(), plain.policy.parameters(), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad, rtol=1e-4, atol=2e-5, err_msg=name)


def assert_updates_agree(fused, plain):
    start = weights(plain)
    for model in (fused, plain, fused, plain):
        model.train()
    moved = weights(plain) - start
    assert np.abs(weights(fused) - start - moved).max() <= 0.01 * np.abs(moved).max() + 2e-5
    assert fused.logger.name_to_value == pytest.approx(plain.logger.name_to_value, rel=2e-3, abs=2e-4, nan_ok=True)
    if plain.policy.optimizer.state:
        states = (model.policy.optimizer.state_dict()["state"] for model in (fused, plain))
        torch.testing.assert_close(*states, rtol=1e-2, atol=1e-4)


@pytest.mark.slow
@given(recipes(), st.integers(1, 51))
@settings(max_examples=120)
def test_rollouts_gradients_and_updates_agree_with_autograd(recipe, size):
    fused, plain = with_rollout(recipe("fused")), with_rollout(recipe("torch"))
    assert_rollouts_agree(fused.rollout_buffer, plain.rollout_buffer)
    # Move far enough from the rollout that both kinds of clipping apply.
    generator = np.random.default_rng(0)
    for name in ("log_probs", "values"):
        getattr(plain.rollout_buffer, name)[:] += generator.normal(0, 0.2, plain.rollout_buffer.values.shape)
    fused.rollout_buffer._restore(plain.rollout_buffer._state())
    assert_gradients_agree(fused, plain, size)
    assert_updates_agree(fused, plain)


def test_switching_engines_mid_run_keeps_the_optimiser_state():
    steady, switching = small_ppo(engine="torch").learn(192), small_ppo().learn(0)
    for engine in ("fused", "torch", "fused"):
        switching.engine = engine
        switching.learn(64, reset_num_timesteps=False)
    np.testing.assert_allclose(weights(switching), weights(steady), atol=1e-5)


def replace_storage(model):
    nn.utils.vector_to_parameters(
        0.5 * nn.utils.parameters_to_vector(model.policy.parameters()), model.policy.parameters()
    )


def replace_optimizer(model):
    model.policy.optimizer = torch.optim.RMSprop(model.policy.parameters(), eps=1e-3)


EDITS = {
    "in place": lambda model: model.policy.value_net.bias.data.add_(3.0),
    "new storage": replace_storage,
    "new optimiser": replace_optimizer,
    "cleared state": lambda model: model.policy.optimizer.state.clear(),
    "loaded parameters": lambda model: model.set_parameters(
        small_ppo(seed=5, engine="torch").learn(32).get_parameters()
    ),
    "new activation": lambda model: model.policy.mlp_extractor.policy_net.__setitem__(1, nn.ReLU()),
    "hyperparameters": lambda model: [
        setattr(model, k, v) for k, v in {"ent_coef": 1, "gamma": 0.5, "n_steps": 16, "learning_rate": 0.003}.items()
    ],
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_edits_between_updates_count_as_they_do_in_torch(edit):
    fused, plain, unedited = (small_ppo(engine=engine).learn(64) for engine in ("fused", "torch", "fused"))
    edit(fused), edit(plain)
    for model in (fused, plain, unedited):
        model.learn(64, reset_num_timesteps=False)
    np.testing.assert_allclose(weights(fused), weights(plain), atol=5e-5)
    assert np.abs(weights(fused) - weights(unedited)).max() > 5e-4


def test_a_deep_copy_trains_by_itself():
    original = small_ppo().learn(64)
    twin, before = copy.deepcopy(original), weights(original)
    twin.learn(64, reset_num_timesteps=False)
    np.testing.assert_array_equal(weights(original), before)
    np.testing.assert_array_equal(weights(original.learn(64, reset_num_timesteps=False)), weights(twin))


class OwnLoss(rlnb.PPO):
    def loss(self, batch):
        loss, stats = super().loss(batch)
        return 0 * loss, stats | {"answer": 42}


class OwnForward(rlnb.ActorCriticPolicy):
    def forward(self, obs, deterministic=False):
        return super().forward(obs, deterministic=True)


class OwnBuffer(rlnb.RolloutBuffer):
    def get(self, batch_size=None):
        yield next(super().get(batch_size))


class Residual(rlnb.BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 8)
        self.embed = nn.Linear(observation_space.shape[0], 8)
        self.block = nn.Sequential(
            nn.LayerNorm(8), nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8), nn.SiLU(), nn.Dropout()
        )

    def forward(self, observations):
        return (features := self.embed(observations)) + self.block(features)


class WithHead(rlnb.PPO):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.policy.head = nn.Linear(64, 1)
        self.policy.optimizer.add_param_group({"params": self.policy.head.parameters(), "weight_decay": 0.1})

    def loss(self, batch):
        loss, stats = super().loss(batch)
        guess = self.policy.head(self.policy.mlp_extractor.forward_actor(batch.observations))
        return loss + (guess.flatten() - batch.returns).square().mean(), stats


def own_loss_on_the_instance(model):
    model.loss = lambda batch: rlnb.PPO.loss(model, batch._replace(returns=2 * batch.returns))


def with_policy(**policy_kwargs):
    return {"policy_kwargs": policy_kwargs}


# Arguments for small_ppo, and a change to make once it has trained a little.
VARIANTS = {
    "an auxiliary head": ({"cls": WithHead}, None),
    "a buffer's get": ({"rollout_buffer_class": OwnBuffer}, None),
    "GELU": (with_policy(activation_fn=nn.GELU), None),
    "SGD": (with_policy(optimizer_class=torch.optim.SGD), None),
    "amsgrad": (with_policy(optimizer_kwargs={"amsgrad": True, "eps": 1e-5}), None),
    "an extractor": (with_policy(features_extractor_class=Residual), None),
    "gSDE": ({"env": "Pendulum-v1", "use_sde": True, "sde_sample_freq": 4}, None),
    "squashed gSDE": (
        {"env": "Pendulum-v1", "use_sde": True, **with_policy(squash_output=True, use_expln=True, log_std_init=-2)},
        None,
    ),
    "images without convolutions": ({"env": lambda: noise_envs(IMAGE), **with_policy(net_arch=[4])}, None),
    "a policy's forward": ({}, lambda model: setattr(model.policy, "__class__", OwnForward)),
    "a pure hook": ({}, lambda model: model.policy.action_net.register_forward_hook(lambda _, __, out: 3 * out)),
    "frozen": ({}, lambda model: model.policy.value_net.requires_grad_(False)),
    "a scheduler": ({}, lambda model: torch.optim.lr_scheduler.StepLR(model.policy.optimizer, 1)),
    "a loss on the instance": ({}, own_loss_on_the_instance),
    "a new layer": (
        {},
        lambda model: model.policy.mlp_extractor.value_net.append(nn.LayerNorm(64, elementwise_affine=False)),
    ),
}


@pytest.mark.parametrize(("options", "change"), VARIANTS.values(), ids=VARIANTS)
def test_a_researchers_variant_is_replayed_and_trains_as_in_eager_torch(options, change):
    def trained(engine):
        model = small_ppo(
            engine=engine, **options | ({"env": options["env"]()} if callable(options.get("env")) else {})
        )
        model.learn(32)
        if change is not None:
            change(model)
        return model.learn(64, reset_num_timesteps=False)

    fused, plain = trained("fused"), trained("torch")
    assert fused.engine == "fused" and replays_of(fused) >= 6 and fused._engines.name_in_use == "fused"
    np.testing.assert_allclose(weights(fused), weights(plain), atol=5e-5)


def test_convolutions_train_in_eager_torch_and_the_repr_says_why():
    model = rlnb.A2C("CnnPolicy", noise_envs(IMAGE))
    assert model.engine == "torch" and "uses the operation convolution" in repr(model)
    assert model.learn(10)._engines.name_in_use == "torch"
    with pytest.raises(rlnb.UsageError, match="cannot serve"):
        model.engine = "fused"


def test_an_optimiser_without_a_kernel_is_named():
    assert "SGD takes its own step" in repr(small_ppo(**with_policy(optimizer_class=torch.optim.SGD)))


def test_a_head_that_no_optimiser_holds_is_named_and_its_gradients_add_up():
    def trained(engine):
        model = small_ppo(cls=WithHead, engine=engine)
        del model.policy.optimizer.param_groups[1]
        with pytest.warns(UserWarning, match="policy.head.bias, policy.head.weight, but none"):
            return model.learn(64).policy.head.weight.grad

    torch.testing.assert_close(trained("fused"), trained("torch"), rtol=1e-4, atol=1e-4)


def test_a_lazy_layer_is_replayed_once_it_has_its_weights():
    class Lazy(rlnb.BaseFeaturesExtractor):
        def __init__(self, observation_space):
            super().__init__(observation_space, 4)
            self.layer = nn.LazyBatchNorm1d()

        def forward(self, observations):
            return self.layer(observations)

    fused, plain = (
        small_ppo(engine=e, **with_policy(features_extractor_class=Lazy)).learn(64) for e in ("auto", "torch")
    )
    assert fused.engine == "fused" and replays_of(fused) == 8
    np.testing.assert_allclose(weights(fused), weights(plain), atol=5e-5)


def test_an_overridden_loss_is_what_trains_and_what_is_logged():
    model = small_ppo(cls=OwnLoss)
    before = weights(model)
    np.testing.assert_array_equal(weights(model.learn(64)), before)
    assert model.history["train/answer"][1].tolist() == [42, 42]


def test_a_monkeypatched_class_is_noticed(monkeypatch):
    model, loss = small_ppo().learn(32), rlnb.PPO.loss
    monkeypatch.setattr(rlnb.PPO, "loss", lambda self, batch: (loss(self, batch)[0], {"answer": 42}))
    assert model.learn(32).history["train/answer"][1].tolist() == [42] and model.engine == "fused"


def run_python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.slow
def test_compilation_is_announced_the_first_time_only(tmp_path):
    code = "import rlnb; print(rlnb.A2C('MlpPolicy', 'CartPole-v1').learn(10).engine)"
    first, second = (run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stdout == second.stdout == "fused\n"
    assert (first.stderr.count("compiling"), second.stderr.count("compiling")) == (1, 0)


def test_the_library_works_without_numba():
    code = "import sys; sys.modules['numba'] = None; import rlnb; print(rlnb.A2C('MlpPolicy', 'CartPole-v1').learn(10))"
    assert "torch (not fused, because numba does not work" in run_python(code).stdout


@pytest.mark.parametrize(
    "removal",
    [
        "del torch._decomp.decomposition_table",
        "del torch._fused_adam_",
        "sys.modules['rlnb.engines.fused.engine'] = None",
    ],
)
@pytest.mark.slow
def test_the_library_works_without_a_private_part_of_torch_or_the_fused_engine(removal):
    code = f"import sys, torch._dynamo, rlnb; {removal}; print(rlnb.A2C('MlpPolicy', 'CartPole-v1').learn(10))"
    assert "torch (not fused, because it cannot be loaded" in run_python(code).stdout
