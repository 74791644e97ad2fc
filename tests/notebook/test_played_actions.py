"""The actions that the player, recordings, previews, plots and evaluation send to an env."""

from contextlib import closing

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from gymnasium.wrappers import RescaleAction, TransformAction, TransformObservation

import rlnb
from rlnb.notebook.dashboard.preview import Preview

from helpers import MaskedEnv, assert_same_weights, notices, small, wait_for

ONE = np.float32(1)


class Echo(gym.Env):
    """Logs its actions, in episodes of three steps."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gym.spaces.Box(0, 300, (1,), np.float32)

    def __init__(self, log=None):
        self.log = [] if log is None else log

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.log.append(float(action[0]))
        self.time += 1
        return np.zeros(2, np.float32), 0.0, self.time == 3, False, {}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class Counting(rlnb.PPO):
    """Acts by the number of steps in the episode, which it keeps in `state`."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        count = np.where(episode_start, 0, 0 if state is None else state) + 1
        return np.float32(count[:, None]), count


def played(env, model, steps=3):
    with closing(rlnb.play(env, model)) as player:
        player.reset(seed=0)
        for _ in range(steps):
            player.step()
        return player.observation


def test_every_view_acts_by_an_overridden_predict_and_carries_its_state(tmp_path):
    model = small(Counting, Echo())
    played(Echo(log := []), model, 5)
    assert log == [1, 2, 3, 1, 2]
    rlnb.record(model, tmp_path / "episode.gif", Echo(log := []))
    assert log == [1, 2, 3]
    with closing(Preview(model, Echo(log := []))) as preview:
        preview.start(lambda _: None)
        wait_for(lambda: len(log) >= 3)
    assert log == [1, 2, 3]


def test_plot_policy_draws_an_overridden_predict():
    model = small("PPO", Echo())
    model.predict = lambda obs, deterministic: (100 + 50 * obs[:, :1], None)
    drawn = rlnb.plot_policy(model).axes[1].collections[0].get_array()
    np.testing.assert_allclose(drawn[0], np.linspace(50, 150, 81), rtol=1e-5)
    model.predict = lambda obs, deterministic: (np.ones(1), None)
    with pytest.raises(rlnb.UsageError, match="one action for each"):
        rlnb.plot_policy(model)
    plt.close("all")


def test_playing_an_override_that_counts_and_draws_does_not_change_training():
    class Jittery(rlnb.TD3):
        calls = 0

        def predict(self, observation, **options):
            self.calls += 1
            noise = np.random.uniform() + torch.rand(()).item() + self.calls / 100
            return np.clip(super().predict(observation, **options)[0] + noise, -2, 2), None

    def watch(step, _):
        if step["self"].num_timesteps == 12:
            played("Pendulum-v1", step["self"])

    assert_same_weights(small(Jittery).learn(20, watch), small(Jittery).learn(20))


def test_an_env_without_rescale_action_gets_the_actions_of_training(tmp_path):
    model = small("TD3", RescaleAction(Echo(), -ONE, ONE))
    expected = pytest.approx([150 + 150 * model.act(np.zeros(2, np.float32)).item()] * 3)
    for use in (
        lambda env: played(env, model),
        lambda env: played(RescaleAction(env, -ONE, ONE), model),
        lambda env: rlnb.record(model, tmp_path / "episode.gif", env),
        lambda env: rlnb.evaluate_policy(model, env, 1, warn=False),
    ):
        with notices() as said:
            use(Echo(log := []))
        assert log == expected and not said


@pytest.mark.parametrize("stacked", [False, True])
def test_vec_wrappers_do_not_hide_that_an_env_lacks_rescale_action(stacked):
    env = rlnb.VecNormalize(rlnb.make_vec_env(lambda: RescaleAction(Echo(), -ONE, ONE)))
    model = small("PPO", rlnb.VecFrameStack(env, 2) if stacked else env)
    played(Echo(log := []), model)
    bare = rlnb.make_vec_env(lambda: Echo(log))
    rlnb.evaluate_policy(model, rlnb.VecFrameStack(bare, 2) if stacked else bare, 1)
    assert log == pytest.approx([150] * 6)  # An untrained network maps zeros to 0, the middle of the range.


@pytest.mark.parametrize("loaded", [False, True])
def test_the_models_id_is_played_under_its_wrappers(loaded, tmp_path):
    env = gym.wrappers.RescaleObservation(RescaleAction(gym.make("Pendulum-v1"), -ONE, ONE), 0 * ONE, ONE)
    (model := small("TD3", env)).save(tmp_path / "model")
    obs = env.reset(seed=0)[0]
    for _ in range(3):
        obs = env.step(model.act(obs))[0]
    with notices() as said:
        np.testing.assert_allclose(played("Pendulum-v1", rlnb.load(tmp_path / "model") if loaded else model), obs)
    assert not any("lacks" in str(each.message) for each in said)


def test_wrappers_that_an_env_lacks_are_named():
    model = small("TD3", TransformObservation(TransformAction(Echo(), np.sqrt, None), np.negative, None))
    for use in (lambda: played(Echo, model), lambda: rlnb.evaluate_policy(model, Echo(), 1, warn=False)):
        with pytest.warns(UserWarning, match="trained under TransformAction, TransformObservation, which this env"):
            use()


def test_the_player_keeps_to_the_masks_and_remembers_what_others_did():
    model = small("RecurrentPPO", MaskedEnv(), use_masking=True, learning_rate=0.05).learn(32)
    player, state = rlnb.play(env := MaskedEnv(), model), None
    player.reset(seed=1)
    for actor in ["random", "deterministic", "sampled"] * 6:
        if player._runner.needs_reset:
            state = player.reset()
        action, state = model.act_with_state(player.observation, state, action_masks=env.mask)
        shown = np.frombuffer(player._snapshot["policy"]["numbers"], "<f4")
        assert player._snapshot["illegal"] == np.flatnonzero(~env.mask).tolist() == np.flatnonzero(shown == 0).tolist()
        assert shown.argmax() == action
        np.testing.assert_allclose(player._policy_outputs.next_state.pi, state, atol=1e-6)
        player._do_set(actor=actor)
        player.step()
        assert actor != "deterministic" or player._snapshot["action"] == action
    player.close()


@pytest.mark.parametrize(("name", "rows"), [("QRDQN", 2), ("TQC", 1)])
def test_the_player_shows_the_distribution_whose_mean_is_the_value(name, rows):
    player = rlnb.play((model := small(name).learn(16)).env, model)
    outputs = player._snapshot["policy"]
    low, high, bins = (outputs["returns"][key] for key in ("low", "high", "bins"))
    shares = np.frombuffer(outputs["returns"]["shares"], "<f4").reshape(rows, bins)
    means = shares @ (low + (np.arange(bins) + 0.5) * (high - low) / bins)
    assert means.max() == pytest.approx(float(outputs["value"]), abs=(high - low) / bins / 2)
    player.close()
