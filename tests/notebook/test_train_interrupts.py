"""`rlnb.train` when it is interrupted or refused."""

import signal
import threading
import time

import pytest

import rlnb
from rlnb.engines.fused.kernels import interpreter
from rlnb.interrupts import deferring_interrupts, shielded
from rlnb.notebook.dashboard import dashboard

from helpers import assert_same_weights, small


def interrupt(*_):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_shielded_work_outlives_the_wait_and_is_not_entered_twice():
    events, interrupted = [], threading.Event()

    def work():
        interrupt()
        interrupted.wait(30)
        time.sleep(0.05)
        events.append("first ended")

    with pytest.raises(KeyboardInterrupt):
        shielded(work)
    interrupted.set()
    assert shielded(events.copy) == ["first ended"]


def test_deferred_interrupts_arrive_as_one_at_the_end():
    reached = False
    with pytest.raises(KeyboardInterrupt), deferring_interrupts():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        reached = True
    assert reached


def test_an_interrupt_while_compiling_pauses_the_run(monkeypatch):
    kernels, model = interpreter.compiled(), small("PPO", "CartPole-v1")
    interpreter.compiled.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(interpreter, "_compile", lambda: interrupt() or time.sleep(0.2) or kernels)
        with pytest.raises(KeyboardInterrupt, match="Paused at 0 of 128 steps"):
            rlnb.train(model, 128, progress_bar=False)
    assert rlnb.train(model, progress_bar=False).state == "finished" and model.engine == "fused"
    assert_same_weights(model, small("PPO", "CartPole-v1").learn(128))


@pytest.mark.parametrize(
    ("argument", "advice"), [("agent", r"rlnb.train\(agent\) to"), ("agents[0]", "rlnb.train on the same model")]
)
def test_the_pause_message_has_the_users_name_for_the_model(argument, advice):
    model = small("A2C", "CartPole-v1")
    names = {"alias": model, "agent": model} if argument == "agent" else {"agents": [model]}
    with pytest.raises(KeyboardInterrupt, match=advice):
        exec(f"train({argument}, 10**6, callback=stop)", names | {"train": rlnb.train, "stop": interrupt})


def test_an_interrupt_while_the_picture_is_drawn_does_not_lose_it(monkeypatch):
    shown, draw = [], dashboard._final_picture
    monkeypatch.setattr(dashboard, "_final_picture", lambda run: signal.raise_signal(signal.SIGINT) or draw(run))
    monkeypatch.setattr(dashboard.LiveOutput, "__init__", lambda *_: None)
    monkeypatch.setattr(dashboard.LiveOutput, "replace", lambda _, obj, metadata: shown.append(obj["text/plain"]))
    monkeypatch.setattr("rlnb.notebook.dashboard.train._display", lambda *_: dashboard.StaticDashboard())
    with pytest.raises(KeyboardInterrupt, match="Paused at"):
        rlnb.train(small("A2C", "CartPole-v1"), 10**6, callback=interrupt)
    assert len(shown) == 1 and "paused" in shown[0]


@pytest.mark.parametrize(
    "wrong",
    [{"callback": [3]}, {"log_interval": 0}, {"reset_num_timesteps": "no"}, {"progress_bar": "off"}, {"steps": 5}],
    ids=str,
)
def test_a_refused_call_leaves_the_live_run_alone(wrong):
    run = rlnb.train(model := small("A2C", "CartPole-v1"), 10**9, background=True, progress_bar=False)
    try:
        with pytest.raises(rlnb.UsageError):
            rlnb.train(model, 100, **wrong)
        assert run.state == "running"
    finally:
        run.stop()
