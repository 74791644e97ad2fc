"""Evaluations, best models and periodic checkpoints under a full disk and a resume."""

import gymnasium as gym
import numpy as np
import pytest
from disk import full_at

import rlnb

from helpers import CountingEnv


def a2c():
    return rlnb.A2C("MlpPolicy", CountingEnv(), seed=0, engine="torch")


def evaluator(folder, *scores, **options):
    """Its evaluations give these scores in turn, and then 0."""
    left = iter(scores)
    env = rlnb.Monitor(gym.wrappers.TransformReward(CountingEnv(1), lambda _: next(left, 0)))
    options = {"log_path": folder, "best_model_save_path": folder, "n_eval_episodes": 1, "verbose": 0} | options
    return rlnb.EvalCallback(env, eval_freq=10, **options)


def stop_at(step):
    return lambda locals_, _: locals_["self"].num_timesteps != step


def stored(folder):
    with np.load(folder / "evaluations.npz") as file:
        return (
            file["timesteps"].tolist(),
            file["results"][:, 0].tolist(),
            rlnb.load(folder / "best_model").num_timesteps,
        )


def test_what_a_full_disk_refused_is_written_on_resume(tmp_path):
    model, bests = a2c(), []
    callback = evaluator(tmp_path, 5, 1, callback_on_new_best=lambda *_: bests.append(1))
    with pytest.raises(OSError, match="best_model"), full_at(100):
        model.learn(20, callback)
    model.resume()
    assert stored(tmp_path) == ([10, 20], [5, 1], 10) and len(bests) == 1
    with pytest.raises(OSError, match=r"evaluations\.npz"), full_at(100):
        model.learn(10, callback, reset_num_timesteps=False)
    assert stored(tmp_path) == ([10, 20], [5, 1], 10)
    with pytest.raises(OSError), full_at(100):
        model.learn(10, rlnb.CheckpointCallback(7, tmp_path))
    model.resume()
    assert rlnb.load(tmp_path / "rl_model_7_steps").num_timesteps == 7


@pytest.mark.parametrize(("later", "best"), [(8, 30), (10, 40)])
def test_a_best_model_from_after_the_checkpoint_must_be_beaten(tmp_path, later, best):
    a2c().learn(40, [rlnb.CheckpointCallback(23, tmp_path), evaluator(tmp_path, 1, 2, 9), stop_at(35)])
    model = rlnb.load(tmp_path / "rl_model_23_steps", CountingEnv(), engine="torch")
    with pytest.warns(UserWarning, match="without the 1 evaluations"):
        model.resume([rlnb.CheckpointCallback(23, tmp_path), evaluator(tmp_path, 3, later)])
    assert stored(tmp_path) == ([10, 20, 30, 40], [1, 2, 3, later], best)
    assert rlnb.load(tmp_path / "best_model").history["eval/mean_reward"][1][-1] == max(9, later)


def test_a_resumed_run_with_new_folders_gets_a_best_model_of_its_own(tmp_path):
    a2c().learn(30, [evaluator(tmp_path, 9), stop_at(15)]).save(tmp_path / "half")
    rlnb.load(tmp_path / "half", CountingEnv(), engine="torch").resume(evaluator(tmp_path / "new", 2, 1))
    assert stored(tmp_path / "new") == ([20, 30], [2, 1], 20)


def test_early_stopping_counts_on_from_a_checkpoint(tmp_path):
    def callbacks(*scores):
        patience = rlnb.StopTrainingOnNoModelImprovement(2)
        return [evaluator(None, *scores, callback_after_eval=patience), rlnb.CheckpointCallback(25, tmp_path)]

    assert a2c().learn(100, callbacks(5)).num_timesteps == 40
    model = rlnb.load(tmp_path / "rl_model_25_steps", CountingEnv(), engine="torch")
    assert model.resume(callbacks()).num_timesteps == 40


def test_damaged_results_are_kept_aside_and_named(tmp_path):
    for name in ("evaluations.npz", "best_model.zip"):
        (tmp_path / name).write_bytes(b"PK")
    with pytest.warns(UserWarning, match="cannot be read"), pytest.warns(UserWarning, match="what it scored"):
        a2c().learn(5).learn(10, evaluator(tmp_path, 4), reset_num_timesteps=False)
    assert stored(tmp_path) == ([15], [4], 15) and (tmp_path / "best_model.zip.1.bak").read_bytes() == b"PK"


@pytest.mark.parametrize("argument", ["save_path", "log_path", "best_model_save_path", "tensorboard_log"])
def test_a_folder_that_takes_no_files_is_named_before_training(tmp_path, argument):
    model, callback = a2c(), None
    if argument == "tensorboard_log":
        model.tensorboard_log = tmp_path
    else:
        callback = (
            rlnb.CheckpointCallback(9, tmp_path) if argument == "save_path" else evaluator(None, **{argument: tmp_path})
        )
    with pytest.raises(rlnb.UsageError, match=f"{tmp_path.name}.*{argument}"), full_at(0):
        model.learn(20, callback)
    assert model.num_timesteps == 0
