"""`rlnb.tune`: searching, pruning, continuing, and the check on fresh seeds."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pytest
from experiment_envs import Dial, rates
from torch import nn

import rlnb
from rlnb.experiments import jobs
from rlnb.experiments.search import Recipe, Search
from rlnb.experiments.search_spaces import DEFAULT_SPACES
from rlnb.vec.remote.serialization import pack

from helpers import notices

SAMPLE = Path(__file__).parents[1] / "files" / "format-1-search"


def tune(algo="PPO", env=Dial, **arguments):
    usual = {"n_trials": 3, "total_timesteps": 64, "space": rates, "check_seeds": 0, "backend": "serial"}
    return rlnb.tune(algo, env, **usual | arguments)


@pytest.mark.slow
def test_a_search_prunes_idlers_finds_the_learner_and_checks_it_on_other_seeds():
    def space(trial):
        trial.suggest_float("decoy", 0.001, 1, log=True)
        rate = 0.005 if trial.number < 3 else 0.0
        return {"learning_rate": rate, "n_steps": 16, "gamma": 0, "n_envs": 4, "normalize": True}

    class Impatient(rlnb.PPO):
        """With the default of 2,048 steps, the check would take ten times as long."""

        n_steps: int = 64
        learning_rate: float = 0.0

    found = tune(Impatient, space=space, n_trials=6, total_timesteps=1024, check_seeds=3, n_eval_episodes=40)
    trials = found.study.trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 3 + ["PRUNED"] * 3
    assert list(trials[0].intermediate_values) == [256, 512, 768] and trials[5].user_attrs["record"]["steps"] < 1024
    assert found.best_settings == {"learning_rate": 0.005, "n_steps": 16, "gamma": 0, "n_envs": 4, "normalize": True}
    assert found.check.seeds["tuned"] == [100_000, 100_001, 100_002]
    assert found.check.probability("tuned", "default").value == 1

    # The scores along the way have not changed the training.
    model = found.make_model(Dial, seed := found.study.best_trial.number).learn(1024)
    env = rlnb.make_vec_env(Dial, seed=1_000_000 + 1000 * seed)
    assert rlnb.evaluate_policy(model, env, 40)[0] == found.study.best_value and model.n_envs == 4
    assert b"optuna" not in pack(found.make_model)
    (figure := found.plot()).canvas.draw()
    assert [axes.get_xlabel() for axes in figure.axes] == ["trial", "steps", "decoy", "mean return in evaluation"]
    assert all("did not use" in text and "tuned" in text for text in (repr(found), found._repr_html_()))


@pytest.mark.parametrize("stored", [False, True])
def test_an_interrupted_search_goes_on_with_new_settings(stored, tmp_path, monkeypatch):
    def perform(job, ask):
        begun.append(job.label)
        if job.label == "2":
            raise KeyboardInterrupt
        return jobs.perform(job, ask)

    begun, verbosity = [], optuna.logging.get_verbosity()
    monkeypatch.setattr("rlnb.experiments.backends.base.perform", perform)
    call = partial(tune, n_trials=4, folder=tmp_path if stored else None)
    with pytest.raises(KeyboardInterrupt, match="the same call does the rest"):
        call()
    if stored:
        with open(tmp_path / "study.log", "a") as log:
            log.write('{"op_code": 4, "wor')
    found = call()
    assert begun == ["0", "1", "2", "3", "4"] and not found.failures
    assert len({trial.params["learning_rate"] for trial in found.study.trials}) == 5
    assert optuna.logging.get_verbosity() == verbosity
    if stored:
        assert call().best_settings == found.best_settings and len(begun) == 5


def test_a_folder_of_another_search_is_refused(tmp_path):
    tune(n_trials=1, folder=tmp_path)
    for arguments, message in [
        ({"algo": "SAC"}, "algorithm: PPO then, SAC now"),
        ({"total_timesteps": 128}, "total_timesteps"),
        ({"seed": 1}, "seed"),
        ({"space": lambda trial: rates(trial) | {"n_epochs": 3}}, "n_epochs: 2 then, 3 now"),
        ({"space": lambda trial: {"learning_rate": trial.suggest_float("learning_rate", 0, 1)}}, "the range of"),
        ({"space": None}, "another search space"),
    ]:
        with pytest.raises(rlnb.UsageError, match=message):
            tune(folder=tmp_path, **arguments)
    with pytest.raises(rlnb.UsageError, match=r"holds the work of rlnb\.tune"):
        rlnb.Results.load(tmp_path)
    assert len(tune(n_trials=2, folder=tmp_path).study.trials) == 2


def test_a_search_of_format_1_goes_on(tmp_path):
    found = tune(env="CartPole-v1", n_trials=2, n_eval_episodes=2, folder=shutil.copytree(SAMPLE, tmp_path / "copy"))
    assert [trial.state.name for trial in found.study.trials] == ["COMPLETE"] * 2
    assert found.study.trials[0].params == {"learning_rate": pytest.approx(0.00044303752)}


def test_failed_trials_are_shown_and_stop_no_other():
    found = tune(space=lambda trial: rates(trial) | {"gamma": 2 if trial.number == 1 else 0.9})
    assert [(failure.label, "gamma=2" in failure.error) for failure in found.failures] == [("1", True)]
    assert found.best_settings["gamma"] == 0.9 and "Trial 1 failed" in repr(found)
    with pytest.raises(rlnb.UsageError, match=r"No trial has finished.*Discrete"):
        tune("DQN", space=None, n_trials=1)


def test_a_space_may_refuse_a_combination(tmp_path):
    def space(trial):
        settings = rates(trial)
        if trial.number == 0:
            raise optuna.TrialPruned
        return settings

    with pytest.raises(rlnb.UsageError, match="pruned them all"):
        tune(space=space, n_trials=1, folder=tmp_path)
    found = tune(space=space, n_trials=2, folder=tmp_path)
    assert [trial.state.name for trial in found.study.trials] == ["PRUNED", "COMPLETE"]
    assert len(found.plot().axes[2].lines) == 1


def test_a_verdict_stands_however_often_a_score_is_reported(monkeypatch):
    search = Search("PPO", Dial, 1, 64, rates, None, 0, 2)
    search.resume()
    job = search.next_job()
    monkeypatch.setattr(optuna.Trial, "should_prune", lambda trial: True)
    reports = [jobs.Record("running", stage_scores=scores) for scores in ([], [1.0], [1.0], [])]
    assert [search.progressed(job, report) for report in reports] == [True, False, False, False]


@pytest.mark.parametrize("name", DEFAULT_SPACES)
def test_each_default_space_gives_arguments_that_its_algorithm_takes(name):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(3):
        settings = DEFAULT_SPACES[name](study.ask())
        model = Recipe(getattr(rlnb, name), settings)(
            "CartPole-v1" if name in ("DQN", "QRDQN", "MaskablePPO") else Dial, 0
        )
        assert model.learning_rate == settings["learning_rate"]
        assert settings.keys() <= model._declared.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algo": "PP0"}, "Did you mean 'PPO'"),
        ({"n_trials": 0}, "n_trials=0"),
        ({"space": {"gamma": [0.9]}}, "space must be a function"),
        ({"space": lambda trial: None}, "must return a dict"),
        ({"space": lambda trial: {"lr": 1}}, "Did you mean 'learning_rate'"),
        ({"space": lambda trial: {"seed": 1}}, "Leave it out"),
        ({"check_seeds": -1}, "check_seeds"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(rlnb.UsageError, match=message):
        tune(**arguments)


def test_the_env_may_be_a_function_for_a_vec_env_whose_statistics_the_evaluation_shares():
    def stacked():
        return rlnb.VecNormalize(rlnb.VecFrameStack(rlnb.make_vec_env(Dial), 2))

    found = tune(env=stacked, n_trials=1)
    model = found.make_model(stacked, 0).learn(64)
    model.env.seed(1_000_000)
    assert found.study.best_value == pytest.approx(rlnb.evaluate_policy(model, model.env, 10)[0])


def test_a_space_with_chance_of_its_own_is_refused():
    gammas = iter([0.5, 0.6])
    with pytest.raises(rlnb.UsageError, match="draw only through"):
        tune(n_trials=1, space=lambda trial: rates(trial) | {"gamma": next(gammas)})


@pytest.mark.parametrize("stored", [False, True])
def test_choices_may_be_tuples_lists_classes_and_numpy_numbers(stored, tmp_path):
    class Tanh(nn.Tanh):
        pass

    def space(trial):
        network = {
            "net_arch": trial.suggest_categorical("net_arch", [(4,), [4, 4], {"pi": [3], "vf": [5]}]),
            "activation_fn": trial.suggest_categorical("activation", (nn.ReLU, nn.Tanh, Tanh)),
        }
        drawn[trial.number] = network
        steps = trial.suggest_categorical("n_steps", np.array([16, 32]))
        return {"policy_kwargs": network, "n_steps": steps, "batch_size": 16, "n_epochs": 1}

    drawn, call = {}, partial(tune, space=space, folder=tmp_path if stored else None, n_eval_episodes=2)
    with notices() as said:
        call(n_trials=2)
        found = call(n_trials=7)
    assert not said and not found.failures and len(found.study.trials) == 7
    assert {type(each["net_arch"]) for each in drawn.values()} == {tuple, list, dict}
    network = found.best_settings["policy_kwargs"]
    assert found.study.best_params["activation"].startswith(network["activation_fn"].__name__)
    assert network["activation_fn"] in map(type, found.make_model(Dial, 0).policy.modules())
    (figure := found.plot()).canvas.draw()
    assert [label.get_text() for label in figure.axes[3].get_xticklabels()] == ["ReLU", "Tanh", "Tanh"]


def test_a_study_that_stored_lists_as_its_choices_goes_on(tmp_path, monkeypatch):
    def space(trial):
        return rates(trial) | {"policy_kwargs": {"net_arch": trial.suggest_categorical("net_arch", [[4], [4, 4]])}}

    with monkeypatch.context() as patch, notices():
        patch.setattr("rlnb.experiments.search.accept_any_choices", lambda *_: None)
        tune(space=space, n_trials=1, folder=tmp_path)
    with notices():  # Optuna warns of those choices.
        found = tune(space=space, n_trials=2, folder=tmp_path)
    assert [trial.params["net_arch"] in ([4], [4, 4]) for trial in found.study.trials] == [True, True]
