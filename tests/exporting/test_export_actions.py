"""What an export gives the env: odd bounds, wrappers and overrides, by its usage lines as they are shown."""

import runpy
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import RescaleAction, RescaleObservation, TransformAction

import rlnb

from helpers import VECTOR, NoiseEnv, notices, small

SUFFIXES = [".onnx", ".pt2", ".py"]
ORDERS = spaces.Box(np.float32([0, -7]), np.float32([300, -5]))
HUGE = np.finfo(np.float32).max
ONE = np.float32(1)


class Receiver(NoiseEnv):
    def step(self, action):
        self.received = action
        return super().step(action)


def rescaled():
    return RescaleAction(RescaleAction(Receiver(VECTOR, ORDERS), 0 * ONE, 5 * ONE), -ONE, 2 * ONE)


def lively(algorithm, env):
    model, generator = small(algorithm, env), torch.Generator().manual_seed(0)
    for parameter in model.policy.parameters():
        parameter.data = 0.5 * torch.randn(parameter.shape, generator=generator)
    return model


def run_usage(report, observations):
    *set_up, last_line = report.usage.split("\n")
    exec("\n".join(set_up), names := {})
    return [eval(last_line.removeprefix("action = "), names | {"obs": obs}) for obs in observations]


OBSERVATIONS = np.random.default_rng(1).uniform(-2, 2, (12, 3))  # float64, as many envs give for a float32 space.


@pytest.mark.parametrize(("algorithm", "suffix"), [("PPO", ".onnx"), ("SAC", ".pt2"), ("PPO", ".py"), ("TD3", ".py")])
def test_a_file_gives_what_the_env_received_through_rescale_action(algorithm, suffix, tmp_path):
    (model := lively(algorithm, env := rescaled())).save(tmp_path / "model")
    with pytest.warns(UserWarning, match="RescaleAction is in the file"):
        report = rlnb.export(rlnb.load(tmp_path / "model"), tmp_path / "new" / f"policy{suffix}")
    env.reset()
    for obs, action in zip(OBSERVATIONS, run_usage(report, OBSERVATIONS), strict=True):
        env.step(model.act(obs))
        np.testing.assert_allclose(action, env.unwrapped.received, atol=1e-3)
        assert ORDERS.contains(action)


@pytest.mark.parametrize("kind", ["workers", "gymnasium", "sb3"])
def test_rescale_action_is_seen_in_any_vec_env(kind, tmp_path):
    def make():
        return RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))

    if kind == "sb3":
        env = pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv([make])
    else:
        env = rlnb.SubprocVecEnv([make]) if kind == "workers" else gym.vector.SyncVectorEnv([make])
    model = lively("TD3", env)
    env.close()
    with pytest.warns(UserWarning, match="RescaleAction is in the file"):
        report = rlnb.export(model, tmp_path / "policy.py")
    np.testing.assert_allclose(run_usage(report, OBSERVATIONS), 2 * model.act(OBSERVATIONS), atol=1e-5)


def test_wrappers_that_a_file_cannot_hold_are_named(tmp_path):
    class Halved(gym.Wrapper):
        def step(self, action):
            return self.env.step(action / 2)

    env = RescaleObservation(TransformAction(Halved(rescaled()), np.square, None), -ONE, ONE)
    with notices() as said:
        report = rlnb.export(model := lively("TD3", env), tmp_path / "policy.py")
    assert ["RescaleObservation" in str(each.message) for each in said] == [True, False]
    for name in ("RescaleObservation", "RescaleAction", "TransformAction", "Halved"):
        assert name in repr(report) and name in report.usage
    assert runpy.run_path(str(report.path))["METADATA"]["wrappers_outside"] == {
        "observations": ["RescaleObservation"],
        "actions": ["RescaleAction", "RescaleAction", "TransformAction"],
        "unknown": ["Halved"],
    }
    np.testing.assert_allclose(run_usage(report, OBSERVATIONS), model.act(OBSERVATIONS), atol=1e-5)


def test_wrappers_in_another_librarys_workers_are_named(tmp_path):
    env = gym.vector.AsyncVectorEnv([lambda: gym.Wrapper(rescaled())], context="fork")
    model = small("TD3", env)
    env.close()
    with pytest.warns(UserWarning, match="Not in the file: RescaleAction"):
        assert "Not in the file: Wrapper." in repr(rlnb.export(model, tmp_path / "policy.py"))


def test_a_checkpoint_that_holds_only_the_wrappers_name_gets_a_notice(tmp_path):
    model = small("TD3", RescaleAction(gym.make("Pendulum-v1"), -ONE, ONE))
    del model._env_recipe["transforms"]
    with pytest.warns(UserWarning, match="Not in the file: RescaleAction"):
        rlnb.export(model, tmp_path / "policy.py")


ODD_BOXES = [
    ("SAC", spaces.Box(-100, 100, (2,), np.int8)),
    ("PPO", spaces.Box(0, 3, (2,), np.uint8)),
    ("TD3", spaces.Box(-HUGE, HUGE, (2,), np.float32)),
    ("TD3", spaces.Box(1e6, 1e6 + 1, (2,), np.float32)),
    ("TD3", spaces.Box(-60_000, 60_000, (2,), np.float16)),
    ("TD3", spaces.Box(0, 1, (2,), np.bool_)),
]


@pytest.mark.parametrize(
    ("algorithm", "space", "suffix"),
    [(*ODD_BOXES[0], ".onnx"), (*ODD_BOXES[1], ".pt2"), *((*each, ".py") for each in ODD_BOXES)],
)
def test_integer_and_extreme_bounds(algorithm, space, suffix, tmp_path):
    model = lively(algorithm, NoiseEnv(VECTOR, space))
    with notices() as said:
        actions = np.array(run_usage(rlnb.export(model, tmp_path / f"policy{suffix}"), OBSERVATIONS))
    assert not said and all(map(space.contains, actions)) and len(np.unique(actions)) > 1
    np.testing.assert_allclose(actions.astype(float), model.act(OBSERVATIONS).astype(float), rtol=1e-3)


@pytest.mark.parametrize("suffix", [".pt2", ".py"])
def test_a_discrete_action_can_index_a_dict(suffix, tmp_path):
    report = rlnb.export(small("DQN", env := gym.make("FrozenLake-v1")), tmp_path / f"policy{suffix}")
    assert env.step(run_usage(report, [env.reset(seed=0)[0]])[0])[1] == 0


@pytest.mark.parametrize("name", ["fresh_policy", "class", "json", "test", "my policy", "folder/policy", "~/home"])
def test_the_usage_runs_the_file_that_was_just_written(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    reports = []
    for seed in range(2):
        reports.append(rlnb.export(model := small("TD3", seed=seed), f"{name}.py"))
        for report in reports:  # Lines that were copied from the first export load the new file too.
            np.testing.assert_allclose(run_usage(report, OBSERVATIONS), model.act(OBSERVATIONS), atol=1e-5)


def test_an_override_that_the_check_cannot_reach_is_named(tmp_path):
    class Shielded(rlnb.TD3):
        def predict(self, obs, **options):
            actions, state = super().predict(obs, **options)
            return actions * (obs[..., :1] < self.limit), state

    (model := small(Shielded)).limit = 5
    with pytest.warns(UserWarning, match=r"Not in the file: your predict\(\)"):
        rlnb.export(model, tmp_path / "policy.py")
    model.limit = 0
    with pytest.raises(rlnb.UsageError, match=r"has an overridden predict\(\)"):
        rlnb.export(model, tmp_path / "policy.py")


def test_huge_bounds_do_not_hide_a_mismatch(tmp_path):
    model = small("PPO", NoiseEnv(VECTOR, spaces.Box(-HUGE, HUGE, (1,), np.float32)))
    model.policy.action_net.register_forward_hook(lambda _, __, output: output + 5)  # A .py file holds no hooks.
    with pytest.raises(rlnb.UsageError, match="largest difference is 5"):
        rlnb.export(model, tmp_path / "policy.py")
