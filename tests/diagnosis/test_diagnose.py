import ast
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlnb
from rlnb.diagnosis.progress import Progress
from rlnb.diagnosis.verdict import CODES

from helpers import IMAGE, OBSERVATION_SPACES, VECTOR, CountingEnv, NoiseEnv, actions_for, assert_same_weights, small

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "benchmarks"))
from diagnosis_cases import FAULTS, HEALTHY, Slider  # noqa: E402

# For each code, a run of the benchmark.
PLANTED = [2, 6, 12, 16, 20, 24, 32, 36, 38, 42, 48, 54, 57, 62, 63, 69, 70]
OTHER_ALGORITHMS = "A2C MaskablePPO RecurrentPPO QRDQN SAC TD3 TQC CrossQ".split()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def short_probes(monkeypatch):
    monkeypatch.setattr("rlnb.notebook.diagnosis.probing.MOST_STEPS", 600)


def trained(run, seed=0):
    env = rlnb.compile_env(run.env, run.n_envs, seed=seed)
    env = rlnb.VecNormalize(env) if run.normalize else env
    return getattr(rlnb, run.algorithm)("MlpPolicy", env, seed=seed, **run.settings).learn(run.steps)


def test_each_code_has_a_planted_fault_and_a_section_in_the_docs():
    docs = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    assert [FAULTS[index][0] for index in PLANTED] == CODES and all(f"`{code}`" in docs for code in CODES)


@pytest.mark.slow
@pytest.mark.parametrize("index", PLANTED, ids=CODES)
def test_a_planted_fault_is_found(index):
    code, sound, spoil = FAULTS[index]
    run = spoil(HEALTHY[sound])
    # Processors round differently, and a fault does not show in every run.
    diagnoses = (rlnb.diagnose(trained(run, seed), run.env) for seed in range(3))
    diagnosis = next((each for each in diagnoses if code in [found.code for found in each.findings[:2]]), None)
    assert diagnosis is not None
    assert "<img" in diagnosis._repr_html_() and code in repr(diagnosis)
    assert all(ast.parse(each.fix) for each in diagnosis.findings)


def test_a_healthy_run_has_no_finding_and_nothing_to_try():
    diagnosis = rlnb.diagnose(trained(HEALTHY["ppo-slider"]), Slider)
    assert (diagnosis.findings, diagnosis.checked) == ([], CODES)
    with pytest.raises(rlnb.UsageError, match="no finding"):
        diagnosis.try_fixes()


@pytest.mark.slow
def test_a_fix_is_tried_on_the_original_rewards():
    run = replace(HEALTHY["ppo-slider"].with_mistake(scale=1e-4), steps=12_000)
    diagnosis = rlnb.diagnose(trained(run), run.env)
    tried = diagnosis.try_fixes(backend="serial")
    assert tried.helped == ["observation-scale"] and "helped" in tried._repr_html_()
    assert max(tried.scores["observation-scale"]) <= 50


@pytest.mark.parametrize(
    "algorithm",
    ["PPO", "DQN", *(pytest.param(each, marks=pytest.mark.slow) for each in OTHER_ALGORITHMS)],
)
def test_it_changes_nothing_and_serves_a_loaded_model(algorithm, tmp_path):
    def make():
        env = "Taxi-v4" if algorithm == "MaskablePPO" else None
        env = env or ("CartPole-v1" if algorithm.endswith("DQN") else "Pendulum-v1")
        return small(algorithm, rlnb.VecNormalize(rlnb.make_vec_env(env), norm_obs=env != "Taxi-v4")).learn(48)

    model, twin = make(), make()
    assert "actions-ignored" in rlnb.diagnose(model).checked
    assert_same_weights(*(each.learn(32, reset_num_timesteps=False) for each in (model, twin)))
    model.save(tmp_path / "model")
    assert "actions-ignored" in rlnb.diagnose(rlnb.load(tmp_path / "model")).checked


@pytest.mark.parametrize("space", [*OBSERVATION_SPACES.values(), IMAGE], ids=[*OBSERVATION_SPACES, "image"])
@pytest.mark.slow
def test_it_serves_every_observation_space(space):
    policy = "MultiInputPolicy" if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple) else "MlpPolicy"
    model = small("DQN", NoiseEnv(space), policy, learning_starts=300).learn(320)
    assert "reward-scale" in rlnb.diagnose(model, lambda: NoiseEnv(space)).checked


def test_an_env_of_the_users_is_not_stepped_and_skipped_checks_are_named():
    model = small("PPO", env := CountingEnv(50)).learn(32)
    before, diagnosis = env.obs.copy(), rlnb.diagnose(model)
    np.testing.assert_array_equal(env.obs, before)
    assert "needs-memory" in diagnosis.skipped and "diagnose(model, env)" in repr(diagnosis)


def test_an_untrained_model_and_another_env_are_refused():
    with pytest.raises(rlnb.UsageError, match="has not trained"):
        rlnb.diagnose(model := small("SAC", NoiseEnv(VECTOR, actions_for("SAC"))))
    with pytest.raises(rlnb.UsageError, match="space"):
        rlnb.diagnose(model.learn(16), "CartPole-v1")


@pytest.mark.parametrize(("losses", "has_learnt"), [(0.05, True), (0.4, False)])
def test_self_play_is_judged_by_its_fixed_opponents(losses, has_learnt):
    history = small("PPO", CountingEnv()).learn(64).history
    history._record(64, {"self_play/random/win_rate": 0.95 - losses, "self_play/random/loss_rate": losses})
    assert Progress.of(history).is_settled == has_learnt


def test_a_run_that_learns_in_its_first_episodes_has_improved_and_noise_has_not():
    noise, steps = np.random.default_rng(0).normal(47, 1, (200, 120)), np.arange(1, 121) * 50
    assert Progress(steps, np.r_[3, -26, -62, 23, noise[0, 4:]], np.full(120, 50)).is_settled
    assert sum(Progress(steps, each, np.full(120, 50)).has_improved for each in noise) <= 3
