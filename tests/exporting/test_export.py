"""Exports, run by the lines that rlnb tells users to run them with, on observations that it has not checked."""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlnb

from helpers import ACTION_SPACES, ALGORITHMS, IMAGE, OBSERVATION_SPACES, VECTOR, actions_for, noise_envs, small

SUFFIXES = [".onnx", ".pt2", ".py"]
ACTIONS = [
    spaces.Discrete(4, start=2),
    spaces.Box(np.array([[-1.0, 0], [2, 3]]), 4.0, dtype=np.float64),
    spaces.MultiDiscrete([2, 4], start=[1, -1]),
    ACTION_SPACES["multi_binary"],
]
# Keys that are also the output's name, and the name of a node in the graph.
AWKWARD = spaces.Dict({"action": VECTOR, "linear": spaces.Discrete(2), "picture": IMAGE})


def varied(model):
    """Untrained policies give nearly the same action everywhere, which any export would match."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.policy.parameters():
        parameter.data = torch.randn(parameter.shape, generator=generator) / max(parameter[0].numel(), 9) ** 0.5
        parameter.data *= 3 if parameter.ndim == 2 else 0.3
    return model


def assert_exports(model, raw_space, path):
    report, names = rlnb.export(model, path), {}
    assert report.largest_difference < 1e-4 and "largest difference" in repr(report)
    *set_up, last_line = report.usage.split("\n")
    exec("\n".join(set_up), names)
    raw_space.seed(1)
    actions = []
    for _ in range(20):
        names["obs"] = raw_space.sample()
        exec(last_line, names)
        np.testing.assert_allclose(names["action"], model.act(names["obs"]), atol=1e-4, strict=True)
        actions.append(names["action"])
    return np.array(actions)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "TQC", "CrossQ", "QRDQN"])
@pytest.mark.slow
def test_every_algorithm_under_a_normaliser(algorithm, suffix, tmp_path):
    env = rlnb.VecNormalize(noise_envs(VECTOR, actions_for(algorithm)), clip_obs=1.2)
    options = {"PPO": {"use_sde": True}, "SAC": {"use_sde": suffix != ".pt2"}, "DQN": {"dueling": True}}.get(
        algorithm, {}
    )
    model = varied(small(algorithm, env, **options).learn(32))
    assert assert_exports(model, VECTOR, tmp_path / f"policy{suffix}").std(axis=0).max() > 0


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("index", "name"), list(enumerate(list(OBSERVATION_SPACES)[1:])))
def test_every_kind_of_space(index, name, suffix, tmp_path):
    space = OBSERVATION_SPACES[name]
    assert_exports(varied(small("A2C", noise_envs(space, ACTIONS[index % 4]))), space, tmp_path / f"policy{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frames_stacked_after_normalising_float64(suffix, tmp_path):
    space = spaces.Dict({"far": spaces.Box(1e5, 1e5 + 0.01, (2,), np.float64), "near": VECTOR})
    env = rlnb.VecFrameStack(rlnb.VecNormalize(noise_envs(space, actions_for("PPO"))), 3)
    model = varied(small("A2C", env).learn(20))
    model.get_vec_normalize_env().obs_rms["far"].var[:], model.get_vec_normalize_env().obs_rms["far"].mean[:] = (
        1e-5,
        1e5,
    )
    assert_exports(model, rlnb.VecFrameStack(noise_envs(space), 3).observation_space, tmp_path / f"policy{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_images_are_taken_as_the_env_gives_them_after_a_load(suffix, tmp_path):
    space, policy = (IMAGE, "MlpPolicy") if suffix == ".py" else (AWKWARD, "MultiInputPolicy")
    varied(small("TD3", noise_envs(space, actions_for("TD3")), policy)).save(tmp_path / "model")
    assert_exports(rlnb.load(tmp_path / "model"), space, tmp_path / f"policy{suffix}")
    if suffix == ".onnx":
        graph = onnx.load(tmp_path / "policy.onnx").graph
        assert [each.name for each in (*graph.input, *graph.output)] == ["obs_action", "linear", "picture", "action"]


@pytest.mark.parametrize("activation", [nn.LeakyReLU, nn.ELU, nn.Sigmoid, nn.SiLU, nn.Mish, nn.GELU])
def test_numpy_activations(activation, tmp_path):
    model = varied(small("TD3", policy_kwargs={"net_arch": [8, 8], "activation_fn": activation}))
    assert_exports(model, model.observation_space, tmp_path / "policy.py")


PLAY = """
import json, sys, gymnasium, onnxruntime
session, env = onnxruntime.InferenceSession(sys.argv[1]), gymnasium.make("Pendulum-v1")
obs, total = env.reset(seed=3)[0], 0.0
for _ in range(200):
    obs, reward, *_ = env.step(session.run(None, {"obs": obs[None]})[0][0])
    total += float(reward)
print(json.dumps([total, session.get_modelmeta().custom_metadata_map, sorted({"rlnb", "torch"} & set(sys.modules))]))
"""


def test_onnxruntime_alone_gets_the_same_return(tmp_path):
    env = rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1", 4))
    model = rlnb.PPO("MlpPolicy", env, n_steps=256, gamma=0.9, learning_rate=2e-3, seed=0).learn(20_000)
    rlnb.export(model, tmp_path / "policy.onnx")
    total, metadata, imported = json.loads(
        subprocess.check_output([sys.executable, "-c", PLAY, tmp_path / "policy.onnx"])
    )
    assert total == pytest.approx(rlnb.evaluate_policy(model, rlnb.make_vec_env("Pendulum-v1", seed=3), 1)[0], rel=1e-3)
    assert imported == [] and [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]
    assert json.loads(metadata["observation_space"])["obs"]["high"] == [1, 1, 8] and metadata["env_id"] == "Pendulum-v1"


def test_a_numpy_export_needs_only_numpy_and_describes_itself(tmp_path):
    rlnb.export(small("DQN", rlnb.VecFrameStack(rlnb.make_vec_env("CartPole-v1"), 2)), tmp_path / "agent.py")
    code = "import agent, sys; print(agent.act([0] * 8).shape, agent.METADATA['frame_stack'], 'rlnb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "() 2 False\n"


def test_exporting_does_not_disturb_training(tmp_path):
    exported = small("SAC").learn(30, lambda step, _: bool(rlnb.export(step["self"], tmp_path / "policy.py")))
    torch.testing.assert_close(exported.policy.state_dict(), small("SAC").learn(30).policy.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("algorithm", ["DQN", "TD3"])
def test_a_failed_export_explains_itself_and_leaves_nothing(algorithm, tmp_path):
    model = varied(small(algorithm))
    (tmp_path / "old.py").write_text("kept")
    model.predict = lambda obs, deterministic: (1 - model.policy.predict(obs, deterministic=True)[0], None)
    for call, message in [
        (lambda: rlnb.export(model, tmp_path / "old.py"), "does not act as the model does: the largest difference"),
        (lambda: rlnb.export(model, tmp_path / "new" / "policy.onx"), r"Did you mean '\.onnx'"),
        (lambda: rlnb.export(small("A2C", noise_envs(IMAGE), "CnnPolicy"), tmp_path / "a.py"), "NatureCNN. Use .onnx"),
        (lambda: rlnb.export(gym.make("CartPole-v1"), "policy.py"), "takes a model"),
    ]:
        with pytest.raises(rlnb.UsageError, match=message):
            call()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.py", "kept")]
