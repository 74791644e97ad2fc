import io
import threading

import gymnasium as gym
import numpy as np
import PIL.Image
import pytest

import rlnb

QUICK = {"total_timesteps": 256, "seeds": 2, "n_envs": 2, "n_steps": 64, "batch_size": 128, "n_epochs": 1}


class Wage(gym.Env):
    """An episode's return is its length, times the wage, plus the tip."""

    observation_space, action_space, tip = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), 0.0

    def __init__(self, wage=1.0, days=4, gamma=0.5):
        self.daily, self.days, self.gamma, self.day = wage, days, gamma, 0

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.day += 1
        return np.zeros(1, np.float32), self.daily + self.tip * (self.day == 1), self.day == self.days, False, {}


@pytest.mark.parametrize("compiled", [False, True])
def test_each_slider_reaches_the_env_or_the_algorithm(compiled):
    env = rlnb.compile_env(Wage, env_kwargs={"days": 2}) if compiled else Wage
    before, more = np.random.get_state()[1].copy(), {} if compiled else {"env_kwargs": {"days": 2}}
    widget = rlnb.what_if(env, ["wage", "tip", "days", "gamma", "env.gamma"], **QUICK, **more)
    widget.set(wage=3).set(tip=0.5, days=5, gamma=0.7, **{"env.gamma": 0.2})
    assert [np.nanmean(trial.curves, axis=1).tolist() for trial in widget.trials] == [[2, 2], [6, 6], [15.5, 15.5]]
    first, second = widget.trials[-1].models
    assert (first.gamma, first.env.gamma, first.env.get_attr("gamma"), second.seed) == (0.7, 0.7, [0.2, 0.2], 1)
    assert (type(first.env.venv).__name__ == "CompiledVecEnv") == compiled
    assert (np.random.get_state()[1] == before).all()
    assert [line["label"] for line in widget._state["lines"]][1].startswith("wage=3, tip=0, days=2, gamma=0.99")
    assert PIL.Image.open(io.BytesIO(widget._picture())).width > 700
    widget.close()


def test_a_newer_move_cancels_the_older_run():
    class Gated(Wage):
        def step(self, action):
            if self.daily == 2:
                started.set()
                moved.wait()
            return super().step(action)

    started, moved, widget = threading.Event(), threading.Event(), rlnb.what_if(Gated, ["wage"], **QUICK)
    widget._is_live, widget._on_seed = True, lambda *_: None
    older = widget.set(wage=2).trials[-1]
    started.wait()
    model = older._training
    widget.set(wage=3), moved.set(), widget.wait()
    assert [trial.values["wage"] for trial in widget.trials] == [1, 3] and model.num_timesteps == 2
    widget.close()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sliders": ["wgae"]}, "Did you mean 'wage'"),
        ({"sliders": "wage"}, "Give names"),
        ({"sliders": {"wage": (2, 1)}}, r"Give \(lowest, highest\)"),
        ({"sliders": {"day": (1, 2)}}, "undoes the slider"),
        ({"env": Wage()}, "makes its own envs"),
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"algo": "SAC", "n_epochs": None}, "SAC"),
        ({"seed": 1}, "seeds=3"),
    ],
)
def test_a_wrong_set_up_is_refused_in_the_cell(arguments, message):
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.what_if(**{"env": Wage} | QUICK | arguments)
