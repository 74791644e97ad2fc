import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.callbacks import BaseCallback as Sb3Callback

import rlnb

from helpers import CountingEnv, assert_same_weights, small_ppo


def tracing(base):
    class Tracer(base):
        def __init__(self):
            super().__init__()
            self.trace = []

        def _on_step(self):
            shapes = {
                k: tuple(self.locals[k].shape)
                for k in ("new_obs", "rewards", "dones", "actions", "clipped_actions", "values", "log_probs")
            }
            self.trace.append((self.n_calls, self.num_timesteps, self.locals["total_timesteps"], shapes))
            return True

    for event in ("training_start", "rollout_start", "rollout_end", "training_end"):
        setattr(Tracer, f"_on_{event}", lambda self, event=event: self.trace.append(event))
    return Tracer()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("base", [rlnb.BaseCallback, Sb3Callback])
def test_events_and_locals_are_those_of_sb3(engine, env_id, base):
    ours, theirs = tracing(base), tracing(Sb3Callback)
    rlnb.A2C("MlpPolicy", env_id, engine=engine).learn(12, [ours])
    sb3.A2C("MlpPolicy", env_id).learn(12, [theirs])
    assert ours.trace == theirs.trace


def test_locals_hold_the_values_that_are_stored_and_reading_them_changes_nothing(engine):
    seen = []
    model = small_ppo(engine=engine).learn(
        32, lambda s, _: seen.append([s[k].item() for k in ("values", "log_probs", "actions")])
    )
    buffer = model.rollout_buffer
    np.testing.assert_allclose(seen, np.hstack([buffer.values, buffer.log_probs, buffer.actions[:, 0]]), atol=1e-6)
    assert model.engine == engine
    assert_same_weights(model, small_ppo(engine=engine).learn(32))


def test_rewards_shaped_in_place_are_learnt_from():
    model = small_ppo().learn(32, lambda step, _: step["rewards"].fill(7))
    assert set(model.rollout_buffer.rewards.ravel()) == {7}


def test_checkpoints_are_written_on_time_and_can_be_finished(tmp_path):
    env = rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 2))
    every_fifty = rlnb.EveryNTimesteps(50, rlnb.CheckpointCallback(1, tmp_path, "timed"))
    small_ppo(env).learn(128, [rlnb.CheckpointCallback(40, tmp_path, save_vecnormalize=True), every_fifty])
    names = {"rl_model_80_steps.zip", "rl_model_vecnormalize_80_steps.pkl", "timed_50_steps.zip", "timed_100_steps.zip"}
    assert {path.name for path in tmp_path.iterdir()} == names
    loaded = rlnb.load(tmp_path / "rl_model_80_steps", rlnb.make_vec_env("CartPole-v1", 2)).resume()
    assert (loaded.num_timesteps, loaded.logger.name_to_value["train/n_updates"]) == (128, 4)


class Scripted(CountingEnv):
    """Episodes of the given lengths, which succeed when they are longer than 2."""

    def __init__(self, lengths):
        super().__init__()
        self.lengths = iter(lengths)

    def step(self, action):
        if self.obs[0] == 0:
            self.length = next(self.lengths)
        self.info["is_success"] = self.length > 2
        return super().step(action)


def evaluator(lengths, **options):
    return rlnb.EvalCallback(rlnb.Monitor(Scripted(lengths)), eval_freq=10, n_eval_episodes=1, verbose=0, **options)


def test_evaluation_logs_and_keeps_the_best(tmp_path):
    model = small_ppo(CountingEnv()).learn(32, evaluator([2, 5, 3], log_path=tmp_path, best_model_save_path=tmp_path))
    np.testing.assert_equal(model.history["eval/mean_reward"], ([10, 20, 30], [2, 5, 3]))
    assert model.history["eval/success_rate"][1].tolist() == [0, 1, 1]
    assert rlnb.load(tmp_path / "best_model").num_timesteps == 20
    with np.load(tmp_path / "evaluations.npz") as log:
        assert log["results"].tolist() == [[2], [5], [3]]


@pytest.mark.parametrize(
    ("make_callback", "steps"),
    [
        (lambda: evaluator([2, 4, 5, 9], callback_on_new_best=rlnb.StopTrainingOnRewardThreshold(5)), 30),
        (lambda: evaluator([2, 1, 4, 3, 3, 9], callback_after_eval=rlnb.StopTrainingOnNoModelImprovement(1)), 50),
        (lambda: rlnb.StopTrainingOnMaxEpisodes(4), 12),
    ],
)
def test_stopping_rules(make_callback, steps):
    assert small_ppo(CountingEnv()).learn(1000, make_callback()).num_timesteps == steps


@pytest.mark.parametrize("wrapper", [lambda env: env, rlnb.VecNormalize])
def test_evaluating_on_another_env_changes_no_result(wrapper):
    def trained(callback):
        return small_ppo(rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1"))).learn(96, callback)

    evaluation = rlnb.EvalCallback(
        wrapper(rlnb.make_vec_env("CartPole-v1")), eval_freq=25, deterministic=False, verbose=0
    )
    assert_same_weights(trained(evaluation), trained(None))
    assert len(evaluation.evaluations_results) == 3


def test_evaluate_policy_does_not_favour_short_episodes():
    env = rlnb.DummyVecEnv([lambda n=n: rlnb.Monitor(CountingEnv(n)) for n in (1, 9)])
    model = small_ppo(CountingEnv())
    assert rlnb.evaluate_policy(model, env, 4) == (5, 4)
    assert rlnb.evaluate_policy(model, env, 3, return_episode_rewards=True) == ([1, 1, 9], [1, 1, 9])
    with pytest.raises(AssertionError, match="not above"):
        rlnb.evaluate_policy(model, env, 4, reward_threshold=5)


def test_evaluate_policy_reports_true_returns():
    model = small_ppo(CountingEnv())
    doubled = gym.wrappers.TransformReward(rlnb.Monitor(CountingEnv()), lambda reward: 2 * reward)
    assert rlnb.evaluate_policy(model, doubled, 2) == (3, 0)
    with pytest.warns(UserWarning, match="no Monitor"):
        assert rlnb.evaluate_policy(model, rlnb.VecNormalize(rlnb.DummyVecEnv([CountingEnv])), 2) == (3, 0)
