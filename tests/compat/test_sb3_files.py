"""Files that SB3 wrote. It is the oracle for what their agents do."""

import base64
import io
import json
import os
import pickle
import subprocess
import sys
import warnings
import zipfile

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common import noise, torch_layers, utils
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import rlnb
from rlnb.compat.sb3_files.safe_unpickle import rebuild_allowed, unpickle

from helpers import ALGORITHMS, IMAGE, OBSERVATION_SPACES, VECTOR, NoiseEnv, actions_for, notices, small, weights

SPACES = {
    "MlpPolicy": VECTOR,
    "CnnPolicy": IMAGE,
    "MultiInputPolicy": spaces.Dict({"z": spaces.Discrete(3), "a": IMAGE}),
}


def theirs(algorithm, env="Pendulum-v1", policy="MlpPolicy", steps=16, **options):
    quick = {"PPO": {"n_steps": 8, "batch_size": 8, "n_epochs": 1}, "A2C": {}}
    off_policy = {"learning_starts": 12, "batch_size": 4, "buffer_size": 99, "policy_kwargs": {"net_arch": [8]}}
    return getattr(sb3, algorithm)(policy, env, seed=0, **quick.get(algorithm, off_policy) | options).learn(steps)


def saved(model, data=None, tensors=None):
    """The model's file. `data` and `tensors` may edit its fields and its weights, in place."""
    original, copy = io.BytesIO(), io.BytesIO()
    model.save(original)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(copy, "w") as target:
        members = {name: source.read(name) for name in source.namelist()}
        fields, state, file = json.loads(members["data"]), model.policy.state_dict(), io.BytesIO()
        for change, value in ((data, fields), (tensors, state)):
            change and change(value)
        torch.save(state, file)
        for name, content in (members | {"data": json.dumps(fields), "policy.pth": file.getvalue()}).items():
            target.writestr(name, content)
    return copy


def serialized(value):
    return {":serialized:": base64.b64encode(value if isinstance(value, bytes) else cloudpickle.dumps(value)).decode()}


def assert_acts_alike(ours, original):
    for _ in range(5):
        obs = original.observation_space.sample()
        np.testing.assert_allclose(ours.act(obs), original.predict(obs, deterministic=True)[0], atol=1e-5)


@pytest.mark.parametrize("policy", SPACES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_and_policy_acts_as_in_sb3_and_trains_on(algorithm, policy):
    def make_env():
        return NoiseEnv(SPACES[policy], actions_for(algorithm))

    original = theirs(algorithm, make_env(), policy)
    with warnings.catch_warnings(action="error"):
        model = rlnb.load(saved(original), make_env())
    assert type(model).__name__ == algorithm and model.num_timesteps == original.num_timesteps
    assert_acts_alike(model, original)
    for name, state in original.get_parameters().items():
        if "optimizer" in name:
            torch.testing.assert_close(model.get_parameters()[name]["state"], state["state"])
    before = weights(model)
    assert (weights(model.learn(16)) != before).any()


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (
            "PPO",
            {"use_sde": True, "clip_range": 0.3, "policy_kwargs": {"squash_output": True, "activation_fn": nn.ELU}},
        ),
        ("A2C", {"policy_kwargs": {"optimizer_class": RMSpropTFLike, "net_arch": {"pi": [3], "vf": []}}}),
        ("SAC", {"use_sde": True, "ent_coef": "auto_0.3", "train_freq": (2, "step"), "n_steps": 2}),
        ("TD3", {"action_noise": noise.OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1), theta=0.5)}),
        ("DDPG", {"learning_rate": utils.LinearSchedule(1e-2, 1e-3, 0.5)}),
    ],
)
def test_settings_carry_over(algorithm, options):
    original = theirs(algorithm, **options)
    with warnings.catch_warnings(action="error"):
        model = getattr(rlnb, algorithm).load(saved(original), "Pendulum-v1")
    assert_acts_alike(model, original)
    assert model.lr_schedule(0.8) == pytest.approx(original.lr_schedule(0.8))
    assert algorithm != "PPO" or model.clip_range == 0.3
    assert algorithm != "SAC" or (model.log_ent_coef, model.n_steps) == (original.log_ent_coef, 2)
    assert algorithm != "TD3" or model.action_noise._theta == 0.5
    assert model.learn(16).num_timesteps >= 16


@pytest.mark.parametrize("strategy", ["final", sb3.her.GoalSelectionStrategy.FINAL])
def test_an_agent_trained_with_hindsight(strategy):
    options = {
        "replay_buffer_class": sb3.HerReplayBuffer,
        "replay_buffer_kwargs": {"goal_selection_strategy": strategy},
    }
    original = theirs("DQN", rlnb.BitFlippingEnv(4), "MultiInputPolicy", **options)
    assert_acts_alike(rlnb.load(saved(original)), original)
    assert rlnb.load(saved(original), rlnb.BitFlippingEnv(4)).learn(20).replay_buffer.goal_selection_strategy == "final"


def test_schedules_that_are_only_bytecode_are_replaced_with_a_notice():
    original = theirs("PPO", learning_rate=lambda left: 0.01 + left, clip_range=lambda left: 0.1)
    with notices() as said:
        model = rlnb.load(saved(original))
    assert (model.learning_rate, model.clip_range) == (0.01, 0.2)
    assert ["its last value: 0.01" in str(said[0].message), "clip_range" in str(said[1].message)] == [True, True]
    with warnings.catch_warnings(action="error"):
        assert rlnb.load(saved(original), learning_rate=0.5, custom_objects={"clip_range": 0.1}).learning_rate == 0.5


def test_a_class_from_the_users_script_is_found_by_name_and_not_run():
    class Doubling(torch_layers.FlattenExtractor):
        def forward(self, observations):
            return 2 * observations

    original = theirs("A2C", policy_kwargs={"features_extractor_class": Doubling})
    with pytest.raises(rlnb.UsageError, match="needs the class Doubling"):
        rlnb.load(saved(original))
    migrated = type("Doubling", (rlnb.FlattenExtractor,), {"forward": Doubling.forward})
    assert_acts_alike(rlnb.load(saved(original), custom_objects={"Doubling": migrated}), original)


@pytest.mark.parametrize("space", [VECTOR, IMAGE, spaces.Dict({"position": VECTOR, "flag": spaces.Discrete(2)})])
def test_statistics_files(space, tmp_path):
    keys = ["position"] if isinstance(space, spaces.Dict) else None
    env = VecNormalize(
        make_vec_env(lambda: NoiseEnv(space, actions_for("PPO"))), clip_obs=1.5, gamma=0.9, norm_obs_keys=keys
    )
    original, path = theirs("A2C", env, "MultiInputPolicy" if keys else "MlpPolicy"), tmp_path / "vecnormalize.pkl"
    env.save(path)
    ours, raw = rlnb.VecNormalize.load(path, rlnb.make_vec_env(lambda: NoiseEnv(space))), env.get_original_obs()
    np.testing.assert_equal(ours.normalize_obs(raw), env.normalize_obs(raw))
    assert (ours.gamma, ours.ret_rms.var, ours.observation_space) == (0.9, env.ret_rms.var, env.observation_space)
    with pytest.warns(UserWarning, match="evidently trained under VecNormalize"):
        rlnb.load(saved(original))
    with warnings.catch_warnings(action="error"):
        action = rlnb.load(saved(original), normalizer=path).act(raw)
    np.testing.assert_allclose(action, original.predict(env.normalize_obs(raw), deterministic=True)[0], atol=1e-5)


def test_layers_shared_as_before_sb3_1_8():
    original = theirs("PPO", policy_kwargs={"net_arch": {"pi": [7, 6, 5], "vf": [7, 6]}})
    hidden = original.policy.mlp_extractor
    hidden.value_net[0], hidden.value_net[2] = hidden.policy_net[0], hidden.policy_net[2]

    def share(state):
        for kind in ("weight", "bias"):
            for index in (0, 2):
                state[f"mlp_extractor.shared_net.{index}.{kind}"] = state.pop(
                    f"mlp_extractor.policy_net.{index}.{kind}"
                )
                del state[f"mlp_extractor.value_net.{index}.{kind}"]
            state[f"mlp_extractor.policy_net.0.{kind}"] = state.pop(f"mlp_extractor.policy_net.4.{kind}")

    with pytest.warns(UserWarning, match="shared layers"):
        model = rlnb.load(
            saved(original, lambda data: data.update(policy_kwargs={"net_arch": [7, 6, {"pi": [5]}]}), share)
        )
    np.testing.assert_array_equal(weights(model), weights(original))


def test_critics_and_arguments_as_in_sb3_0():
    def rename(state):
        for name in [name for name in state if ".qf" in name]:
            state[name.replace("qf0", "q1_net").replace("qf1", "q2_net")] = state.pop(name)

    original, old = theirs("TD3"), {"train_freq": -1, "n_episodes_rollout": 1, "policy_kwargs": {"sde_net_arch": None}}
    model = rlnb.load(saved(original, lambda data: data.update(old), rename))
    np.testing.assert_array_equal(weights(model), weights(original))
    assert model.train_freq == (1, "episode")


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"policy_class": serialized(b"csb3_contrib.ars.policies\nARSPolicy\n.")}, "ARS"),
        ({"cg_max_steps": 15}, "TRPO"),
    ],
)
def test_contrib_algorithms_are_refused_by_name(change, name):
    with pytest.raises(rlnb.UsageError, match=f"holds {name} from sb3-contrib"):
        rlnb.load(saved(theirs("A2C"), lambda data: data.update(change)))


@pytest.mark.parametrize(
    "place", ["policy_class", "policy_kwargs", "action_space", "learning_rate", "weights", "statistics"]
)
@pytest.mark.filterwarnings("ignore")
def test_a_function_that_a_pickle_names_is_never_called(place, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    try:
        if place == "statistics":
            rlnb.VecNormalize.load(io.BytesIO(pickle.dumps(Trap())), rlnb.make_vec_env("Pendulum-v1"))
        elif place == "weights":
            rlnb.load(saved(theirs("A2C"), tensors=lambda state: state.update(trap=Trap())))
        else:
            rlnb.load(saved(theirs("A2C"), lambda data: data.update({place: serialized(pickle.dumps(Trap()))})))
    except rlnb.UsageError:
        assert place != "learning_rate"
    assert not (tmp_path / "called").exists()
    pickle.loads(pickle.dumps(Trap()))
    assert (tmp_path / "called").exists()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_the_inert_reader_rebuilds_what_pickle_does(protocol):
    arrays = [
        np.arange(6, dtype=">i2").reshape(2, 3),
        np.asfortranarray(np.eye(2, 3)),
        np.float32(1.5),
        np.ones(2, bool),
    ]
    np.testing.assert_equal(rebuild_allowed(unpickle(pickle.dumps(arrays, protocol))), arrays)
    assert rebuild_allowed(unpickle(pickle.dumps(OBSERVATION_SPACES, protocol))) == OBSERVATION_SPACES


@pytest.fixture(scope="module")
def whole_file():
    model = theirs("DQN", "CartPole-v1")
    return saved(model).getvalue(), weights(model)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
@settings(max_examples=100)
def test_a_damaged_file_gives_the_right_model_or_a_clear_error(whole_file, place, bits):
    data, index = bytearray(whole_file[0]), int(place * len(whole_file[0]))
    data[index] ^= bits
    try:
        model = rlnb.load(io.BytesIO(data if bits else data[:index]))
    except rlnb.UsageError:
        return
    np.testing.assert_array_equal(weights(model), whole_file[1])


def test_neither_sb3_nor_gym_is_imported(tmp_path):
    theirs("SAC").save(tmp_path / "model")
    code = "import rlnb, sys; rlnb.load(sys.argv[1]); print({'stable_baselines3', 'gym'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True) == "set()\n"


def test_set_parameters_takes_an_sb3_file():
    original, model = theirs("TD3"), small("TD3", gym.make("Pendulum-v1"))
    model.set_parameters(saved(original))
    np.testing.assert_array_equal(weights(model), weights(original))


@pytest.mark.parametrize("options", [{}, {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "eps": 0.01}])
def test_tensorflow_like_rmsprop_steps_as_sb3s(options):
    ends = []
    for cls in (rlnb.RMSpropTFLike, RMSpropTFLike):
        point = torch.tensor([1.0, -2.0], requires_grad=True)
        optimizer = cls([point], lr=0.1, **options)
        for _ in range(5):
            optimizer.zero_grad()
            (point**4).sum().backward()
            optimizer.step()
        ends.append(point)
    torch.testing.assert_close(*ends)
