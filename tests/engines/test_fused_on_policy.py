"""The torch losses are the specification, and autograd is the judge."""

import copy
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import threadpoolctl
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import rlnb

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
            "activation_fn": draw(st.sampled_from([nn.Tanh, nn.ReLU])),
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


def off_policy_pair(recipe):
    """Two engines with the same rollout, moved far enough from it that both kinds of clipping bite."""
    fused, plain = with_rollout(recipe("fused")), with_rollout(recipe("torch"))
    generator = np.random.default_rng(0)
    for name in ("log_probs", "values"):
        getattr(plain.rollout_buffer, name)[:] += generator.normal(0, 0.2, plain.rollout_buffer.values.shape)
    fused.rollout_buffer._restore(plain.rollout_buffer._state())
    return fused, plain


@given(recipes())
@settings(max_examples=100)
def test_rollouts_agree(recipe):
    fused, plain = (with_rollout(recipe(engine)).rollout_buffer for engine in ("fused", "torch"))
    np.testing.assert_equal(fused.observations, plain.observations)
    for name in ("actions", "rewards", "values", "log_probs", "advantages", "returns", "episode_starts"):
        np.testing.assert_allclose(getattr(fused, name), getattr(plain, name), rtol=1e-4, atol=2e-5, err_msg=name)


@given(recipes(), st.integers(1, 51))
@settings(max_examples=250)
def test_gradients_and_diagnostics_agree_with_autograd(recipe, size):
    fused, plain = off_policy_pair(recipe)
    batch = np.random.default_rng(size).permutation(plain.rollout_buffer.rewards.size)[:size]
    loss, expected = plain.loss(plain.rollout_buffer._get_samples(batch))
    loss.backward()
    engine = fused._engines.current
    engine.load(fused.rollout_buffer)
    stats = engine.gradient(fused, batch)
    assert stats == pytest.approx({k: v.item() for k, v in {"loss": loss, **expected}.items()}, rel=1e-4, abs=1e-5)
    for (name, ours), theirs in zip(fused.policy.named_parameters(), plain.policy.parameters(), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad, rtol=1e-4, atol=2e-5, err_msg=name)


@given(recipes())
@settings(max_examples=150)
def test_updates_agree_with_torch_optimisers(recipe):
    fused, plain = off_policy_pair(recipe)
    start = weights(plain)
    for model in (fused, plain, fused, plain):
        model.train()
    moved = weights(plain) - start
    assert np.abs(weights(fused) - start - moved).max() <= 0.01 * np.abs(moved).max() + 2e-5
    assert fused.logger.name_to_value == pytest.approx(plain.logger.name_to_value, rel=2e-3, abs=2e-4, nan_ok=True)
    if plain.policy.optimizer.state:
        states = (model.policy.optimizer.state_dict()["state"] for model in (fused, plain))
        torch.testing.assert_close(*states, rtol=1e-2, atol=1e-4)


def test_the_tanh_is_as_good_as_float32():
    from rlnb.fast import mlp
    from rlnb.fast.kernel import compile_kernels

    compile_kernels(*mlp.KERNELS)
    x = np.concatenate(
        [np.linspace(-12, 12, 200_001), np.geomspace(1e-30, 1e30, 999), [np.inf, -np.inf, np.nan]]
    ).astype("f4")
    out = np.zeros_like(x)
    mlp.forward(np.array([1, 0], "f4"), np.array([[1, 1, 0, 1, mlp.TANH]]), x[:, None].copy(), out)
    np.testing.assert_allclose(out, np.tanh(x.astype("f8")), rtol=5e-7)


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


UNCOVERED = {
    "OwnLoss.loss is overridden": lambda: small_ppo(cls=OwnLoss),
    "OwnForward.forward is overridden": lambda: rlnb.A2C(OwnForward, "CartPole-v1"),
    "OwnBuffer.get is overridden": lambda: small_ppo(rollout_buffer_class=OwnBuffer),
    "no kernel for GELU": lambda: small_ppo(policy_kwargs={"activation_fn": nn.GELU}),
    "optimiser SGD": lambda: small_ppo(policy_kwargs={"optimizer_class": torch.optim.SGD}),
    "Adam with amsgrad": lambda: small_ppo(policy_kwargs={"optimizer_kwargs": {"amsgrad": True}}),
    "gSDE": lambda: small_ppo("Pendulum-v1", use_sde=True),
    "NatureCNN": lambda: rlnb.A2C("CnnPolicy", noise_envs(IMAGE)),
    "images": lambda: rlnb.A2C("MlpPolicy", noise_envs(IMAGE)),
}
CHANGES = {
    "Linear has a hook": lambda model: model.policy.action_net.register_forward_hook(lambda *_: None),
    "gradient hook": lambda model: model.policy.action_net.weight.register_hook(lambda grad: grad),
    "frozen": lambda model: model.policy.value_net.bias.requires_grad_(False),
    "scheduler": lambda model: torch.optim.lr_scheduler.StepLR(model.policy.optimizer, 1),
    "PPO.loss is overridden": lambda model: setattr(model, "loss", lambda batch: rlnb.PPO.loss(model, batch)),
    "LayerNorm": lambda model: model.policy.mlp_extractor.value_net.append(nn.LayerNorm(64)),
    "exactly the networks' parameters": lambda model: setattr(model.policy, "action_net", nn.Linear(64, 2)),
}


@pytest.mark.parametrize("reason", [*UNCOVERED, *CHANGES])
def test_what_is_not_covered_trains_on_torch_and_says_why(reason):
    if reason in UNCOVERED:
        model = UNCOVERED[reason]()
    else:
        model = small_ppo().learn(32)
        assert model.engine == "fused"
        CHANGES[reason](model)
    assert model.engine == "torch" and reason in repr(model)
    assert model.learn(32)._engines.current.name == "torch"
    with pytest.raises(rlnb.UsageError, match="cannot serve"):
        model.engine = "fused"


def test_an_overridden_loss_is_what_trains_and_what_is_logged():
    model = small_ppo(cls=OwnLoss)
    before = weights(model)
    np.testing.assert_array_equal(weights(model.learn(64)), before)
    assert model.history["train/answer"][1].tolist() == [42, 42]


def test_a_monkeypatched_class_is_noticed(monkeypatch):
    monkeypatch.setattr(rlnb.PPO, "loss", OwnLoss.loss)
    assert small_ppo().engine == "torch"


def test_thread_limits_are_restored():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    during, model = [], small_ppo().learn(0)
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = blas_threads()
        model.learn(32, lambda *_: during.append(blas_threads()))
        assert during[-1] <= {1} and blas_threads() == before


def run_python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_compilation_is_announced_the_first_time_only(tmp_path):
    code = "import rlnb; print(rlnb.A2C('MlpPolicy', 'CartPole-v1').learn(10).engine)"
    first, second = (run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stdout == second.stdout == "fused\n"
    assert (first.stderr.count("compiling"), second.stderr.count("compiling")) == (1, 0)


def test_the_library_works_without_numba():
    code = "import sys; sys.modules['numba'] = None; import rlnb; print(rlnb.A2C('MlpPolicy', 'CartPole-v1').learn(10))"
    assert "torch (not fused, because numba does not work" in run_python(code).stdout


def test_blas_is_limited_and_restored_whichever_thread_trains():
    def counts():
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    def train():
        small_ppo().learn(32, lambda *_: during.update(counts()))

    small_ppo().learn(32)
    before, during, thread = counts(), set(), threading.Thread(target=train)
    thread.start()
    thread.join()
    train()
    assert during == {1} and counts() == before
