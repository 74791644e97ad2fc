"""Evaluations that end, envs that get their wrappers, and what is said before a wait."""

import io
import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation, TimeLimit
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.env_util import make_vec_env as sb3_make_vec_env

import rlnb
from rlnb.notebook.stepping.env_runner import EnvRunner

from helpers import CountingEnv, NoiseEnv, Odd, notices, small


def texts(said):
    return " ".join(str(each.message) for each in said)


class Ending(gym.Wrapper):
    def step(self, action):
        obs, reward, *_, info = self.env.step(action)
        return obs, reward, obs[0] == 4, False, info


def forgetful(env):
    env.unwrapped.length = 4
    return Odd(env, lambda *result: (*result[:4], {}), start=0)


@pytest.mark.parametrize("make", [rlnb.make_vec_env, sb3_make_vec_env])
@pytest.mark.parametrize("wrapper", [lambda env: TimeLimit(env, 4), Ending, forgetful])
def test_episodes_that_end_outside_the_monitor_are_scored(make, wrapper):
    model = small("A2C", env := make(lambda: CountingEnv(99), 2, wrapper_class=wrapper), engine="torch")
    with notices():
        assert rlnb.evaluate_policy(model, env, 3, return_episode_rewards=True) == ([4] * 3, [4] * 3)


def test_training_and_the_monitors_file_have_those_episodes_too(tmp_path):
    env = rlnb.make_vec_env(lambda: CountingEnv(99), monitor_dir=tmp_path, wrapper_class=lambda e: TimeLimit(e, 4))
    assert [each["r"] for each in small("A2C", env).learn(10).ep_info_buffer] == [4, 4]
    assert rlnb.load_results(tmp_path)["l"].tolist() == [4, 4]


@pytest.mark.parametrize("make", [rlnb.make_vec_env, sb3_make_vec_env])
def test_a_lost_life_ends_no_episode_however_many_there_are(make):
    class Lives(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = self.env.step(action)
            self.between = obs[0] % 2 == 0 and not truncated
            return obs, reward, self.between, truncated, info

        def reset(self, **kwargs):
            return (self.unwrapped.obs, {}) if getattr(self, "between", False) else self.env.reset(**kwargs)

    env = make(lambda: CountingEnv(301), wrapper_class=Lives)
    assert rlnb.evaluate_policy(small("A2C", env), env, 2) == (301, 0)


def test_a_vec_env_may_give_an_empty_list_for_no_infos():
    class Terse(rlnb.VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            *rest, dones, infos = self.venv.step_wait()
            return *rest, dones, infos if dones.any() else []

    env = Terse(rlnb.make_vec_env(lambda: CountingEnv(7), 2))
    assert rlnb.evaluate_policy(small("A2C", env).learn(20), env, 2) == (7, 0)


@pytest.mark.parametrize("limit", ["LONG_EPISODE_STEPS", "LONG_EPISODE_SECONDS"])
def test_a_long_episode_gets_one_notice_unless_it_has_a_time_limit(limit, monkeypatch):
    monkeypatch.setattr(f"rlnb.training.evaluation.{limit}", 0)
    model = small("A2C", CountingEnv())
    for env, count in [(CountingEnv(9), 1), (TimeLimit(CountingEnv(99), 9), 0)]:
        with notices() as said:
            rlnb.evaluate_policy(model, env, 2, warn=False)
        assert texts(said).count("may never end") == count


STACKS = {
    "outside": lambda env: rlnb.VecFrameStack(rlnb.VecNormalize(env()), 3),
    "inside": lambda env: rlnb.VecNormalize(rlnb.VecFrameStack(env(), 3)),
    "SB3's": lambda env: sb3.VecFrameStack(sb3.VecNormalize(env()), 3),
    "Gymnasium's": lambda env: env(wrapper_class=lambda each: FrameStackObservation(each, 3)),
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=list(STACKS))
def test_a_bare_env_gets_the_models_frame_stack(stack):
    def make(**kwargs):
        return rlnb.make_vec_env("Pendulum-v1", seed=3, env_kwargs={"max_episode_steps": 6}, **kwargs)

    model = small("A2C", stack(make), learning_rate=0.05).learn(20)
    right = rlnb.evaluate_policy(model, stack(make), 2)
    assert rlnb.evaluate_policy(model, make(), 2) == pytest.approx(right)
    model.save(file := io.BytesIO())
    runner = EnvRunner(make(), rlnb.load(file))
    with closing(runner), runner.exclusive():
        runner.reset()
        assert runner.obs.shape == (1, *model.observation_space.shape)
    loaded = rlnb.load(file, make())
    assert rlnb.evaluate_policy(loaded, loaded.env, 2) == pytest.approx(right)
    loaded.learn(5, callback := rlnb.EvalCallback(make(), None, None, 2, 1, verbose=0))
    assert callback.evaluations_length[0] == [6, 6]
    with pytest.raises(rlnb.UsageError, match="Observation spaces do not match"):
        rlnb.evaluate_policy(model, "MountainCarContinuous-v0")


@pytest.mark.parametrize(
    ("algorithm", "settings", "total"),
    [("PPO", {"n_steps": 16}, 64), ("DQN", {"train_freq": 7}, 42), ("DQN", {"train_freq": (1, "episode")}, 36)],
)
def test_a_bar_ends_at_the_steps_that_are_taken(algorithm, settings, total, capsys):
    def make():
        return small(algorithm, rlnb.make_vec_env(CountingEnv, 2), engine="torch", **settings)

    bar, totals = rlnb.ProgressBarCallback(), set()
    model = make().learn(33, lambda step, _: step["self"].num_timesteps != 10)
    model.resume([bar, lambda *_: totals.add(bar.pbar.total)])
    assert bar.pbar.n == bar.pbar.total == model.num_timesteps == total
    assert totals == {total} or settings.get("train_freq") == (1, "episode")
    capsys.readouterr()
    assert f"at {total} of {total} steps" in repr(rlnb.train(make(), 33))
    assert f"{total}/{total}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("attribute", "message"),
    [({"action_masks": lambda _: np.ones(2)}, "action_masks()"), ({"render_mode": "human"}, "'human'")],
)
@pytest.mark.parametrize("make", [rlnb.make_vec_env, sb3_make_vec_env])
def test_masks_and_windows_get_a_notice_from_check_env_and_one_from_training(attribute, message, make):
    cls = type("Special", (NoiseEnv,), attribute)
    model = small("A2C", make(cls))
    for action, count in [(lambda: rlnb.check_env(cls()), 1), (lambda: model.learn(5), 1), (lambda: model.learn(5), 0)]:
        with notices() as said:
            action()
        assert texts(said).count(message) == count


def test_a_window_in_an_evaluation_gets_a_notice_only_in_a_notebook(monkeypatch):
    model = small("A2C", env := rlnb.Monitor(type("Shown", (CountingEnv,), {"render_mode": "human"})()))
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with pytest.warns(UserWarning, match="render_mode='human'"):
        rlnb.evaluate_policy(model, env, 1)
    monkeypatch.delitem(sys.modules, "ipykernel")
    with notices() as said:
        rlnb.evaluate_policy(model, env, 1)
    assert said == []


def test_updates_that_wait_for_an_endless_episode_get_a_notice():
    model = small("DQN", CountingEnv(10_001), train_freq=(1, "episode"), learning_starts=20_000)
    with pytest.warns(UserWarning, match="train_freq waits for an episode"):
        model.learn(10)
