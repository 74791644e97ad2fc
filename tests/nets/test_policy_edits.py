"""Edits to a built policy or its optimiser take effect, or get a notice."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import rlnb

from helpers import notices, small, weights


def rates(optimizer):
    return [group["lr"] for group in optimizer.param_groups]


def test_a_rate_set_in_param_groups_trains_as_that_learning_rate_would(engine, tmp_path):
    edited, reference = small("PPO", engine=engine), small("PPO", engine=engine, learning_rate=0.01)
    rlnb.update_learning_rate(edited.policy.optimizer, 0.01)
    np.testing.assert_array_equal(weights(edited.learn(32)), weights(reference.learn(32)))
    assert edited.history["train/learning_rate"][1].tolist() == [0.01, 0.01]

    edited.save(tmp_path / "model")
    assert rates(rlnb.load(tmp_path / "model", engine="torch").learn(16).policy.optimizer) == [0.01]
    assert rates(rlnb.load(tmp_path / "model", engine="torch", learning_rate=0.5).learn(16).policy.optimizer) == [0.5]
    edited.learning_rate = 0.002
    assert rates(edited.learn(16).policy.optimizer) == [0.002]


def test_one_optimisers_rate_can_leave_the_schedule_after_a_load(tmp_path):
    small("SAC", learning_rate=rlnb.LinearSchedule(0.1, 0.02), engine="torch").learn(10).save(tmp_path / "model")
    model = rlnb.load(tmp_path / "model", engine="torch")
    model.actor.optimizer.param_groups[0]["lr"] = 0.0
    before = model.actor.parameters_to_vector()
    with notices() as said:
        model.learn(12)
    assert len(said) == 1 and "lr=0, and keeps it" in str(said[0].message)
    assert (model.actor.parameters_to_vector() == before).all() and rates(model.critic.optimizer) == [0.02]


def test_a_new_optimiser_keeps_the_rates_that_it_was_given():
    model = small("PPO", engine="torch", learning_rate=rlnb.LinearSchedule(0.1, 0.02))
    policy = model.policy
    groups = [{"params": policy.action_net.parameters(), "lr": 0.007}, {"params": policy.value_net.parameters()}]
    policy.optimizer = torch.optim.Adam(groups)
    with notices() as said:
        model.learn(32)
    messages = " ".join(str(each.message) for each in said)
    assert rates(policy.optimizer) == [0.007, 0.02] and "lr=0.007" in messages and "class's default" in messages


def test_a_torch_scheduler_steers_the_rate():
    model = small("A2C", engine="torch", learning_rate=0.08).learn(5)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(model.policy.optimizer, 0.5)

    class Decay(rlnb.BaseCallback):
        def _on_rollout_start(self):
            scheduler.step()

    with notices():
        assert model.learn(15, Decay()).history["train/learning_rate"][1].tolist() == [0.04, 0.02, 0.01]


def test_a_subclass_that_scales_the_rate_does_not_compound_it():
    class Slower(rlnb.A2C):
        def _update_learning_rate(self, optimizers):
            super()._update_learning_rate(optimizers)
            self.policy.optimizer.param_groups[0]["lr"] /= 2

    model = small(Slower, engine="torch", learning_rate=0.08).learn(15)
    assert model.history["train/learning_rate"][1].tolist() == [0.04] * 3


@pytest.mark.parametrize(
    ("algorithm", "edit", "named"),
    [
        ("PPO", "m.policy.log_std_init = -2.0", "log_std_init"),
        ("PPO", "m.policy.activation_fn = nn.ELU", "activation_fn"),
        ("PPO", "m.policy.optimizer_kwargs['eps'] = 1.0", "optimizer_kwargs"),
        ("PPO", "m.policy.lr_schedule = lambda _: 0.1", "model.lr_schedule"),
        ("PPO", "m.policy.optimizer.lr = 0.1", "param_groups"),
        ("PPO", "m.policy_kwargs['ortho_init'] = False", "policy_kwargs"),
        ("SAC", "m.policy.optimizer = torch.optim.SGD(m.policy.parameters())", "policy.actor"),
        ("DQN", "m.policy.features_extractor = nn.Flatten()", "policy.q_net"),
        ("DQN", "m.q_net.q_net[1] = nn.ELU()", "target network"),
        ("DQN", "m.exploration_rate = 0.3", "exploration_final_eps"),
        ("DQN", "m.exploration_schedule = lambda _: 0.3", "after loading"),
        ("PPO", "m.policy.normalize_images = False", "normalize_images again"),
    ],
)
def test_an_edit_that_would_be_lost_gets_one_notice(algorithm, edit, named, tmp_path):
    model = small(algorithm, engine="torch")
    with notices() as said:
        deepcopy(model).learn(12).save(tmp_path / "unedited")
        exec(edit, {"m": model, "nn": nn, "torch": torch})
        model.learn(12).save(tmp_path / "edited")
    assert len(said) == 1 and named in str(said[0].message)


@pytest.mark.parametrize("name", ["features_extractor", "pi_features_extractor"])
def test_training_and_predict_both_use_a_replaced_extractor(name):
    policy, obs = small("PPO").policy, torch.tensor([[1.0, -2.0, 3.0]])
    expected = policy.get_distribution(obs.relu()).mode()
    setattr(policy, name, nn.ReLU())
    assert (
        policy(obs, deterministic=True)[0] == expected == policy.predict(obs[0].numpy(), deterministic=True)[0].item()
    )


def test_a_replaced_action_space_gives_the_bounds():
    policy = small("TD3").policy
    before = policy.predict(np.ones(3))[0]
    policy.action_space = type(policy.action_space)(-20, 20, (1,))
    np.testing.assert_allclose(policy.predict(np.ones(3))[0], 10 * before, atol=1e-5)


class Lazy(rlnb.BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 5)
        self.layers = nn.Sequential(nn.LazyLinear(5), nn.LazyBatchNorm1d())

    def forward(self, observations):
        return self.layers(observations)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC", "TD3"])
def test_lazy_layers_are_seeded_copied_to_targets_trained_and_saved(algorithm, tmp_path):
    options = {"policy_kwargs": {"features_extractor_class": Lazy, "net_arch": [8]}, "engine": "torch"}
    model = small(algorithm, **options)
    assert "weights" in repr(model)
    np.testing.assert_array_equal(weights(model), weights(small(algorithm, **options)))
    for network, target in model.policy.target_pairs():
        np.testing.assert_array_equal(network.parameters_to_vector(), target.parameters_to_vector())
    layer = next(each for each in model.policy.modules() if isinstance(each, Lazy)).layers[0]
    before = layer.weight.clone()
    model.learn(16).save(tmp_path / "model")
    assert not torch.equal(before, layer.weight)
    np.testing.assert_array_equal(weights(model), weights(rlnb.load(tmp_path / "model")))
