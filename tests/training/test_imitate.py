import signal

import gymnasium as gym
import numpy as np
import pytest

import rlnb
from rlnb.training.imitation import imitate as module

from helpers import ACTION_SPACES, VECTOR, AtStep, MaskedEnv, NoiseEnv, small, weights

POINTS = np.random.default_rng(0).uniform(-2, 2, (200, 3)).astype(np.float32)


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(module, "FEWEST_UPDATES", 320)


def choose(obs):
    return int(np.argmax(obs))


def steer(obs):
    return 0.5 + 0.5 * obs[:2]


def taught(algorithm, teacher, space="discrete", wrap=lambda env: env):
    env = wrap(rlnb.make_vec_env(lambda: NoiseEnv(VECTOR, ACTION_SPACES[space]), 2))
    options = {"net_arch": [32]} | ({"n_quantiles": 5} if algorithm in ("QRDQN", "TQC") else {})
    options |= {"lstm_hidden_size": 16} if algorithm == "RecurrentPPO" else {}
    return rlnb.imitate(small(algorithm, env, policy_kwargs=options), teacher, 800, progress_bar=False)


@pytest.mark.parametrize("algorithm", ["PPO", "A2C", "RecurrentPPO", "DQN", "QRDQN"])
def test_it_learns_a_teachers_choices_on_the_fused_engine(algorithm, briefly):
    model = taught(algorithm, choose)
    assert np.mean(model.predict(POINTS, deterministic=True)[0] == POINTS.argmax(axis=1)) > 0.8
    assert model.num_timesteps == 0 and not list(model.history)
    assert model.learn(32).engine == "fused"


@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "TD3", "TQC", "CrossQ"])
@pytest.mark.slow
def test_it_learns_a_teachers_box_actions_from_raw_observations(algorithm, briefly):
    model = taught(algorithm, steer, "box", rlnb.VecNormalize)
    assert np.abs(model.act(POINTS) - (0.5 + 0.5 * POINTS[:, :2])).mean() < 0.1


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_it_learns_from_recorded_episodes(algorithm, briefly):
    model = taught(algorithm, [(part, part.argmax(axis=1)) for part in np.split(POINTS, 4)], wrap=rlnb.VecNormalize)
    assert np.mean(model.act(POINTS) == POINTS.argmax(axis=1)) > 0.85


def test_masks_reach_the_teacher_and_an_illegal_choice_is_refused(briefly):
    model = small("MaskablePPO", MaskedEnv())
    rlnb.imitate(model, lambda obs, action_masks: action_masks.nonzero()[0][-1], 400, progress_bar=False)
    assert (model.predict(POINTS, deterministic=True, action_masks=np.ones((200, 3), bool))[0] == 2).all()
    with pytest.raises(rlnb.UsageError, match="illegal"):
        rlnb.imitate(model, lambda obs: 0, 400, progress_bar=False)


def test_the_critic_gets_the_teachers_values(briefly):
    def balance(obs):
        return int(obs @ [0.05, 0.1, 1, 0.5] > 0)

    model = rlnb.imitate(rlnb.PPO("MlpPolicy", "CartPole-v1", gamma=0.9, seed=0), balance, 3000, progress_bar=False)
    value = model.policy.predict_values(model.policy.obs_to_tensor(np.zeros(4, np.float32))[0])
    assert value.item() == pytest.approx(1 / (1 - 0.9), abs=1)


def test_an_interrupt_keeps_what_was_learnt_and_learn_goes_on(briefly):
    model = small("PPO", AtStep(gym.make("CartPole-v1"), {200}, lambda: signal.raise_signal(signal.SIGINT)))
    before = weights(model)
    with pytest.raises(KeyboardInterrupt):
        rlnb.imitate(model, lambda obs: 0, 1000, progress_bar=False)
    assert (weights(model) != before).any() and model.learn(32).num_timesteps == 32


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        ([], "no recorded episode"),
        ((POINTS, [0] * 5), "200 observations and 5 actions"),
        ((POINTS[:2], [0, 7]), "action 7 at step 1"),
        ({"observations": POINTS, "actions": [0] * 200, "reward": 0}, "'rewards'"),
        (3, "cannot act"),
    ],
)
def test_a_teacher_that_does_not_fit_is_explained(teacher, message):
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.imitate(small("PPO", NoiseEnv()), teacher, 10)
