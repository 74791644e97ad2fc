"""Workers that die, raise or hang: what is said, and how things continue."""

import csv
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import worker_envs as faults
from worker_envs import Echo, SimulatorError, is_gone, wait_for

import rlnb
from rlnb import SubprocVecEnv
from rlnb.vec.remote.exit_codes import explain_exit_code
from rlnb.vec.remote.workers import process

from helpers import small_ppo, weights

ONES = np.ones(3, int)


def three(fault, start_method="fork", *, at=2, once=None, others=Echo, **settings):
    """Env 1 is the faulty one. Forking is quick; each kind of fault is tried under spawn as well."""
    functions = [others, partial(Echo, 1, fault, at, once), others]
    return closing(SubprocVecEnv(functions, start_method, **settings))


@pytest.mark.parametrize(
    ("fault", "start_method", "message"),
    [
        (faults.segfault, "spawn", r"SIGSEGV.*compiled code.*worker_envs.py.*in step.*in segfault\s+ctypes.string_at"),
        (faults.illegal_instruction, "forkserver", r"SIGILL.*processor lacks.*in illegal_instruction\s+signal.raise"),
        (faults.killed, "spawn", "SIGKILL.*out of memory"),
        (faults.segfault, "fork", r"SIGSEGV.*in step.*in segfault"),
        (faults.exits, "forkserver", "exited with code 3"),
        (faults.dies_leaving_a_fork, "fork", "SIGKILL"),
    ],
)
def test_a_death_is_explained_and_reset_starts_the_env_again(fault, start_method, message):
    # A fork server is started only for several workers.
    with three(fault, start_method, n_workers=2 if start_method == "forkserver" else 1) as env:
        env.reset(), env.step(ONES)
        with pytest.raises(RuntimeError, match=rf"(?s)^Env 1 died in step\(\).*{message}") as caught:
            env.step(ONES)
        assert __file__ not in str(caught.value)
        with pytest.raises(rlnb.UsageError, match=r"Call reset\(\) first.*Env 1 died"):
            env.step(ONES)
        env.reset()
        assert env.step(ONES)[0].tolist() == [[0, 1, 1], [1, 1, 1], [0, 1, 1]]


def test_a_death_is_reported_although_an_earlier_env_hangs():
    with three(faults.killed, at=1, others=partial(Echo, 0, faults.hangs, 1)) as env:
        env.reset()
        with pytest.raises(RuntimeError, match="Env 1 died"):
            env.step(ONES)


def test_a_worker_killed_while_idle_is_named_by_its_envs():
    with three(None, n_workers=2) as env:
        env.reset()
        env.processes[1].kill()
        wait_for(lambda: is_gone(env.processes[1].pid))
        with pytest.raises(RuntimeError, match=r"The worker of envs 1 to 2 died between calls.*SIGKILL"):
            env.step(ONES)


@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
def test_a_python_that_cannot_start_is_reported(start_method, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(5)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RuntimeError, match=r"Env 0 died while it was being made.*exited with code 5"):
        SubprocVecEnv([Echo, Echo], start_method)


def test_windows_exit_codes_get_the_same_names():
    assert explain_exit_code(0xC0000005) == explain_exit_code(-11) and "SIGSEGV" in explain_exit_code(-11)[0]


@pytest.mark.parametrize("fault", [faults.segfault, faults.raises])
def test_the_model_is_intact_and_goes_on(fault, tmp_path):
    functions = [partial(Echo, k, fault, 40, tmp_path / str(k), length=9) for k in range(2)]
    with closing(SubprocVecEnv(functions)) as env:
        model = small_ppo(env)
        with pytest.raises(RuntimeError, match="Env 0"):
            model.learn(192)
        assert model.num_timesteps == 78
        halfway = weights(model)
        assert model.resume().num_timesteps == 192
    assert np.isfinite(weights(model)).all() and (weights(model) != halfway).any()


def test_an_exception_comes_with_its_index_class_message_and_traceback():
    with three(faults.raises, "spawn", n_workers=1) as env:
        env.reset(), env.step(ONES)
        with pytest.raises(SimulatorError) as caught:
            env.step(ONES)
        headline, _, details = str(caught.value).partition("\n")
        assert headline == "Env 1 failed in step(): worker_envs.SimulatorError: simulator error 7: the arm fell off"
        assert "worker_envs.py" in details and "raise SimulatorError(7" in details and "serve.py" not in details
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
        assert env.get_attr("age") == [2, 2, 1]


def throw(error):
    raise error


def test_every_class_of_exception_comes_home():
    errors = [KeyError("k"), FileNotFoundError(2, "gone"), UnicodeDecodeError("ascii", b"", 0, 1, "odd")]
    errors += [SyntaxError("odd"), ImportError("no"), ExceptionGroup("both", [KeyError(1)]), StopIteration()]
    with three(None, n_workers=1) as env:
        for error in [*errors, SystemExit(2), KeyboardInterrupt()]:
            expected = type(error) if error in errors and not isinstance(error, ExceptionGroup) else RuntimeError
            with pytest.raises(expected, match=rf"(?s)^Env 2 failed in env_method\('call'\).*{type(error).__name__}"):
                env.env_method("call", throw, error, indices=2)


@pytest.mark.parametrize(
    ("fault", "message"), [(faults.raises, "failed while it was being made"), (faults.segfault, "died while it was")]
)
def test_an_env_that_cannot_be_made_is_not_tried_again(fault, message, caplog):
    with pytest.raises(RuntimeError, match=f"(?s)Env 1 {message}.*in {fault.__name__}"):
        SubprocVecEnv([Echo, fault], "fork", n_workers=1, restart=True)
    assert not caplog.records


@pytest.mark.parametrize(("fault", "start_method"), [(faults.hangs, "spawn"), (faults.hangs_holding_the_gil, "fork")])
def test_step_timeout_names_the_env_and_its_line(fault, start_method):
    with three(fault, start_method, at=1, n_workers=1) as env:
        env.reset()
        env.step_timeout, pid = 2.0, env.processes[0].pid
        with pytest.raises(TimeoutError, match=rf"(?s)Env 1 hung in step\(\).*step_timeout=2.*in {fault.__name__}"):
            env.step(ONES)
        assert is_gone(pid)
        env.step_timeout = None
        assert env.reset()[:, 0].tolist() == [0, 1, 0]


def test_close_returns_and_frees_a_thread_that_waits_for_a_hung_env(tmp_path):
    with three(faults.hangs_holding_the_gil, at=1, once=tmp_path / "hung") as env:
        env.reset()
        step = ThreadPoolExecutor().submit(env.step, ONES)
        wait_for((tmp_path / "hung").exists)
    assert "has been closed" in str(step.exception(30)) and all(is_gone(worker.pid) for worker in env.processes)


def test_close_returns_when_an_envs_own_close_hangs(monkeypatch):
    class Stubborn(Echo):
        def close(self):
            time.sleep(600)

    monkeypatch.setattr(process, "SECONDS_TO_CLOSE", 0.2)
    env = SubprocVecEnv([Stubborn], "fork")
    with pytest.warns(UserWarning, match=r"Env 0 was still in close\(\)"):
        env.close()
    assert is_gone(env.processes[0].pid)


@pytest.mark.parametrize(
    ("fault", "start_method"), [(faults.segfault, "spawn"), (faults.raises, "fork"), (faults.hangs, "fork")]
)
def test_restart_truncates_the_episode_and_logs_why(fault, start_method, tmp_path, caplog):
    settings = {"n_workers": 2, "restart": True, "step_timeout": 4 if fault is faults.hangs else 60}
    with three(fault, start_method, at=3, once=tmp_path / "failed", **settings) as env:
        env.set_attr("padding", 1)
        env.reset(), env.step(ONES)
        env.step(np.array([4, 5, 6]))[0][:] = -1
        obs, rewards, dones, infos = env.step(ONES)
        assert obs.tolist() == [[0, 3, 1], [1, 0, 0], [0, 0, 0]]
        assert (rewards.tolist(), dones.tolist()) == ([1, 0, 0], [False, True, True])
        assert [info["terminal_observation"].tolist() for info in infos[1:]] == [[1, 2, 5], [0, 2, 6]]
        assert [(info["TimeLimit.truncated"], info["action"]) for info in infos] == [(False, 1), (True, 5), (True, 6)]
        assert env.step(ONES)[0][:, 1].tolist() == [4, 1, 1]
        assert env.get_attr("padding") == [1, 1, 1]
    [record] = caplog.records
    assert "Restarting" in record.message and "Env 1" in record.message and fault.__name__ in record.message


@pytest.mark.parametrize("at", [0, 1], ids=["in reset", "in step"])
def test_restart_gives_up_on_repeated_failure(at, caplog):
    message = "gave up after 5 failures.*Env 1 died"
    with three(faults.killed, at=at, restart=True) as env, pytest.raises(RuntimeError, match=message):
        env.reset()
        for _ in range(5):
            env.step(ONES)
    assert len(caplog.records) == 4


def test_restart_goes_on_for_ever_if_failures_are_rare_and_repeats_with_the_seed(caplog):
    def seeds_of_a_run():
        with three(faults.raises, at=15, restart=True) as env:
            env.seed(0), env.reset()
            return [env.get_attr("last_seed", 1)[0] for _ in range(7 * 15) if env.step(ONES)[2][1]]

    seeds = seeds_of_a_run()
    assert len(set(seeds)) == len(caplog.records) == 7 and 1 not in seeds
    assert seeds_of_a_run() == seeds


def test_restart_covers_a_death_between_steps_that_a_callback_meets(caplog):
    with three(None, restart=True) as env:
        env.reset()
        env.processes[1].kill()
        assert env.get_attr("number") == [0, 1, 0]
        assert env.step(ONES)[2].tolist() == [False, True, False]
    assert "SIGKILL" in caplog.text


def test_training_finishes_on_a_flaky_env_and_its_monitor_file_is_kept(tmp_path):
    arguments = {"fault": faults.segfault, "at": 25, "length": 10}
    settings = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"restart": True}}
    with closing(rlnb.make_vec_env(Echo, monitor_dir=tmp_path, env_kwargs=arguments, **settings)) as env:
        model = small_ppo(env).learn(64)
    # Each life has two whole episodes, and the third life gets 14 steps.
    rows = list(csv.DictReader((tmp_path / "0.monitor.csv").read_text().splitlines()[1:]))
    assert [row["l"] for row in rows] == ["10"] * 5 and len(model.ep_info_buffer) == 5
