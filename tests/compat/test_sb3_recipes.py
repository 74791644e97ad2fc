"""What SB3's docs and maintainers tell people to do, with SB3's own answers as the reference."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import stable_baselines3
import torch
from rlnb.sac.policies import MlpPolicy
from stable_baselines3.common import preprocessing, results_plotter, torch_layers, utils

import rlnb

from helpers import ACTION_SPACES, IMAGE, NoiseEnv, small


def twins(algorithm, actions="discrete"):
    """An rlnb model and an SB3 model with the same weights, large enough to make the actions unequally likely."""
    ours = small(algorithm, NoiseEnv(action_space=ACTION_SPACES[actions]))
    env = NoiseEnv(action_space=ACTION_SPACES[actions])
    theirs = getattr(stable_baselines3, algorithm)("MlpPolicy", env, policy_kwargs={"net_arch": [8]})
    vector = np.random.default_rng(0).normal(0, 0.4, len(theirs.policy.parameters_to_vector()))
    for model in (ours, theirs):
        model.policy.load_from_vector(vector)
    return ours, theirs


OBS = np.random.default_rng(1).normal(size=(5, 3)).astype("f")


@pytest.mark.parametrize("kind", ACTION_SPACES)
@pytest.mark.parametrize(("observations", "count"), [(1, 4), (5, 1), (5, 5)])
def test_log_prob_broadcasts(kind, observations, count):
    models = twins("PPO", kind)
    models[0].action_space.seed(0)
    actions = torch.tensor(np.array([models[0].action_space.sample() for _ in range(count)])).float()
    obs = torch.as_tensor(OBS[:observations])
    torch.testing.assert_close(*(each.policy.get_distribution(obs).log_prob(actions) for each in models))


def test_a_column_of_actions_gives_each_ones_probability_for_a_whole_batch():
    ours, theirs = (each.policy.get_distribution(torch.as_tensor(OBS)) for each in twins("PPO"))
    torch.testing.assert_close(ours.log_prob(torch.arange(3)[:, None]).exp(), theirs.distribution.probs.T)


@pytest.mark.parametrize(
    "edit",
    [
        "d.distribution = torch.distributions.Categorical(logits=d.distribution.logits + mask)",
        "d.distribution.logits = (d.distribution.logits + mask).log_softmax(1)",
    ],
)
def test_masking_the_torch_distribution_changes_the_actions(edit):
    ours, theirs = (each.policy.get_distribution(torch.as_tensor(OBS)) for each in twins("PPO"))
    for each in (ours, theirs):
        exec(edit, {"d": each, "torch": torch, "mask": torch.tensor([-1e8, -1e8, 0])})
    assert ours.sample().tolist() == ours.mode().tolist() == theirs.mode().tolist() == [2] * 5
    torch.testing.assert_close(ours.log_prob(ours.mode()), theirs.log_prob(ours.mode()))


def test_a_gaussians_edited_scale_is_used():
    ours, theirs = (each.policy.get_distribution(torch.as_tensor(OBS)) for each in twins("PPO", "box"))
    for each in (ours, theirs):
        each.distribution.scale = each.distribution.scale * 3
    torch.testing.assert_close(ours.entropy(), theirs.entropy())


@pytest.mark.parametrize(
    ("algorithm", "recipe"),
    [
        ("DQN", "m.q_net(m.q_net.obs_to_tensor(obs[0])[0].to(m.q_net.device))"),
        ("DQN", "m.q_net.predict(obs)[0]"),
        ("DQN", "[m.policy.is_vectorized_observation(each) for each in (obs, obs[0])]"),
        ("SAC", "m.actor.get_action_dist_params(m.actor.obs_to_tensor(obs)[0])[:2]"),
        ("SAC", "m.actor.predict(obs, deterministic=True)[0]"),
        ("TD3", "m.actor.predict(obs[0])[0]"),
        ("TD3", "m.critic.q1_forward(m.critic.obs_to_tensor(obs)[0], m.actor(m.actor.obs_to_tensor(obs)[0]))"),
    ],
)
def test_reading_the_networks(algorithm, recipe):
    models = twins(algorithm, "discrete" if algorithm == "DQN" else "box")
    torch.testing.assert_close(*(eval(recipe, {"m": each, "obs": OBS}) for each in models))


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC", "TD3"])
def test_a_policy_is_saved_and_loaded_without_its_model(algorithm, tmp_path):
    policy = small(algorithm, policy_kwargs={"net_arch": [7], "activation_fn": torch.nn.ELU}).policy
    policy.save(tmp_path / "policy")
    loaded, obs = type(policy).load(tmp_path / "policy"), np.ones(policy.observation_space.shape)
    np.testing.assert_array_equal(loaded.parameters_to_vector(), policy.parameters_to_vector())
    assert loaded.predict(obs, deterministic=True)[0] == policy.predict(obs, deterministic=True)[0]
    if algorithm != "SAC":
        with pytest.raises(rlnb.UsageError, match=f"holds a {type(policy).__name__}"):
            MlpPolicy.load(tmp_path / "policy")


def test_the_small_helpers_agree_with_sb3s():
    x, y, net = np.arange(9), np.arange(9.0) ** 2, torch.nn.BatchNorm1d(2)
    np.testing.assert_equal(rlnb.window_func(x, y, 4, np.mean), results_plotter.window_func(x, y, 4, np.mean))
    torch.testing.assert_close(*(each.get_parameters_by_name(net, ["running_"]) for each in (rlnb, utils)))
    for arch in ([3, 4], {"pi": [1], "qf": [2]}):
        assert rlnb.get_actor_critic_arch(arch) == torch_layers.get_actor_critic_arch(arch)
    first = type(IMAGE)(0, 255, (3, 36, 40), np.uint8)
    for image in (IMAGE.sample(), IMAGE.sample()[None], first.sample()):
        np.testing.assert_equal(rlnb.maybe_transpose(image, first), preprocessing.maybe_transpose(image, first))


def test_a_policy_file_cannot_declare_more_layers_than_it_holds(tmp_path):
    policy = small("PPO").policy
    arguments = policy._get_constructor_parameters() | {"net_arch": [30_000] * 9}
    policy._get_constructor_parameters = lambda: arguments
    policy.save(tmp_path / "policy")
    with pytest.raises(rlnb.UsageError, match="far more than"):
        type(policy).load(tmp_path / "policy")


PACKAGE_TO_HUB = """
import shutil, sys
from unittest.mock import Mock
import gymnasium as gym
import huggingface_sb3
import rlnb

hub = sys.modules["huggingface_sb3.push_to_hub"]
# The Hub is a folder here, and the replay video, which needs MoviePy, is left out.
hub.HfApi = hub._generate_replay = Mock()
hub.upload_folder = lambda repo_id, folder_path, **_: shutil.copytree(folder_path, repo_id)
model = rlnb.A2C("MlpPolicy", "CartPole-v1", engine="torch").learn(10)
for name, env in {"vec": rlnb.make_vec_env("CartPole-v1"), "bare": gym.make("CartPole-v1")}.items():
    hub.package_to_hub(model, "agent", "A2C", "CartPole-v1", env, f"{sys.argv[1]}/{name}", "Add an agent")
"""


@pytest.mark.slow
def test_huggingface_sb3_packages_a_model(tmp_path):
    """In a process of its own, since rlnb's vec env stays registered with SB3's abstract class."""
    subprocess.run(
        [sys.executable, "-c", PACKAGE_TO_HUB, tmp_path], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    for folder in (tmp_path / "vec", tmp_path / "bare"):
        assert rlnb.load(folder / "agent.zip").num_timesteps == 10
        assert json.loads((folder / "config.json").read_text())["algorithm"] == "A2C"
        assert 8 <= json.loads((folder / "results.json").read_text())["mean_reward"] <= 500
