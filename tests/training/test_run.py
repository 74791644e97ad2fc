"""`rlnb.train` and its Run, as a script sees them."""

import signal
import threading
import time

import gymnasium as gym
import pytest

import rlnb

from helpers import AtStep, assert_same_weights, small_ppo, threads_since, wait_for

ENDLESS = 10**9


def test_a_script_gets_a_bar_and_a_second_call_continues_the_curve(capsys, tmp_path):
    model = small_ppo(tensorboard_log=tmp_path)
    run = rlnb.train(model, 64)
    assert (run.state, run.model) == ("finished", model) and "64/64" in capsys.readouterr().err
    rlnb.train(model, 64, progress_bar=False)
    assert capsys.readouterr().err == "" and [path.name for path in tmp_path.iterdir()] == ["PPO_1"]
    assert model.history["train/loss"][0].tolist() == [32, 64, 96, 128]
    assert_same_weights(model, small_ppo().learn(128))


def test_an_interrupt_is_one_line_and_train_goes_on():
    model = small_ppo(AtStep(gym.make("CartPole-v1"), [40], lambda: signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt) as caught:
        rlnb.train(model, 128)
    assert caught.value._render_traceback_() == ["Paused at 40 of 128 steps. Call rlnb.train(model) to resume."]
    assert rlnb.train(model).state == "finished"
    assert_same_weights(model, small_ppo().learn(128))


def test_pausing_and_stopping_change_no_result(engine):
    total, model = 640, small_ppo(engine=engine)
    released = threading.Event()

    def brake(*_):
        """However late this test's own thread is, the run cannot end before it has been stopped."""
        time.sleep(0.002 * (not released.is_set()))
        wait_for(lambda: model.num_timesteps < 200 or model._control.attention or released.is_set())

    run = rlnb.train(model, total, background=True, callback=brake)
    for steps in (20, 50, 100):
        wait_for(lambda steps=steps: model.num_timesteps >= steps)
        run.pause()
        held = model.num_timesteps
        time.sleep(0.05)
        assert (run.state, model.num_timesteps) == ("paused", held)
        with pytest.raises(rlnb.UsageError, match="never return"):
            run.wait()
        with pytest.raises(rlnb.UsageError, match="already training"):
            model.learn(10)
        run.resume()
    run.stop()
    assert run.state == "stopped" and model.num_timesteps < total
    released.set()
    assert rlnb.train(model, background=True).wait().state == "finished"
    assert_same_weights(model, small_ppo(engine=engine).learn(total))


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("same", ["model", "env"])
def test_a_new_run_takes_over_from_the_old_one(paused, same):
    model, before = small_ppo(), threading.enumerate()
    first = rlnb.train(model, ENDLESS, background=True)
    if paused:
        first.pause()
    second = rlnb.train(model if same == "model" else small_ppo(model.env), ENDLESS, background=True)
    assert (first.state, second.state) == ("stopped", "running")
    first.stop(), first.pause()
    assert second.wait(0.05).state == "running"
    second.stop()
    wait_for(lambda: not threads_since(before, "rlnb-train", "rlnb-view"))


def test_a_failure_in_the_background_is_raised_by_wait(capsys):
    model = small_ppo(AtStep(gym.make("CartPole-v1"), [40], lambda: 1 / 0))
    run = rlnb.train(model, 128, background=True)
    with pytest.raises(ZeroDivisionError):
        run.wait()
    assert run.state == "failed" and "ZeroDivisionError" in capsys.readouterr().err
    assert rlnb.train(model).model.num_timesteps == 128
