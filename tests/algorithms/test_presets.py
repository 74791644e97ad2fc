import sys

import pytest

import rlnb
from rlnb.algorithms.presets import PRESETS

from helpers import ACTION_SPACES, IMAGE, OBSERVATION_SPACES, MaskedEnv, NoiseEnv, assert_same_weights


@pytest.mark.parametrize("env_id", PRESETS)
def test_each_preset_trains_for_its_budget(env_id):
    model = rlnb.preset(env_id, budget=320, seed=0)
    run = rlnb.train(model, progress_bar=False)
    assert run.state == "finished" and model.num_timesteps >= 320 and "train/learning_rate" in model.history
    assert model.engine == "fused" or model.use_sde


@pytest.mark.slow
def test_a_preset_learns_and_keeps_its_budget_in_a_checkpoint(tmp_path):
    rlnb.preset("Pendulum", seed=0).save(tmp_path / "model")
    model = rlnb.train(rlnb.load(tmp_path / "model"), progress_bar=False).model
    assert model.num_timesteps == model.budget == 8000
    assert rlnb.evaluate_policy(model, rlnb.make_vec_env("Pendulum-v1", 50, seed=1), 50)[0] > -200


def test_overrides_change_only_what_they_name():
    class Mine(rlnb.PPO):
        pass

    model = rlnb.preset("MountainCarContinuous-v0", Mine, n_envs=2, gamma=0.9, policy_kwargs={"net_arch": [5]})
    assert (type(model), model.n_envs, model.env.gamma, model.n_steps) == (Mine, 2, 0.9, 128)
    assert (model.policy.net_arch, model.policy.log_std_init) == ([5], -1)
    assert rlnb.preset("MountainCarContinuous-v0", "ppo", normalize=False).get_vec_normalize_env() is None
    assert "net_arch" not in rlnb.preset("MountainCarContinuous-v0").policy_kwargs


@pytest.mark.parametrize(
    ("arguments", "overrides", "message"),
    [
        (["Cartpole-v0"], {}, "Did you mean 'CartPole-v1'.*Acrobot-v1.*FetchReach-v4"),
        (["Acrobot-v1", "SAC"], {}, "SAC.*Box"),
        (["CartPole-v1"], {"gama": 0.9}, "Did you mean 'gamma'"),
    ],
)
def test_what_has_no_preset_lists_what_does(arguments, overrides, message):
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.preset(*arguments, **overrides)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(rlnb.UsageError, match=r"rlnb\[box2d\]"):
        rlnb.preset("LunarLander-v3")


@pytest.mark.parametrize("space", [*OBSERVATION_SPACES.values(), IMAGE], ids=[*OBSERVATION_SPACES, "image"])
def test_the_printed_first_settings_build_the_same_model(space, capsys):
    def make_env():
        return NoiseEnv(space, ACTION_SPACES["box"])

    model = rlnb.preset(make_env, seed=0, budget=1, n_steps=4, batch_size=32, n_epochs=1)
    exec(capsys.readouterr().out, names := {"rlnb": rlnb, "make_env": make_env})
    assert_same_weights(rlnb.train(model, progress_bar=False).model, names["model"])


def test_masks_goals_and_the_cost_of_a_step_choose_the_algorithm(monkeypatch):
    assert type(rlnb.preset(MaskedEnv)) is rlnb.MaskablePPO and type(rlnb.preset(NoiseEnv)) is rlnb.PPO
    with_goals = rlnb.preset(lambda: rlnb.BitFlippingEnv(4))
    assert (type(with_goals), type(with_goals.replay_buffer)) == (rlnb.DQN, rlnb.HerReplayBuffer)
    monkeypatch.setattr("rlnb.algorithms.first_settings.EXPENSIVE", 0)
    assert type(rlnb.preset(lambda: NoiseEnv(action_space=ACTION_SPACES["box"]))) is rlnb.SAC


def test_a_compiled_preset_gives_way_to_what_cannot_be_compiled_unless_that_was_asked_for():
    assert type(rlnb.preset("Pendulum-v1").env) is not rlnb.DummyVecEnv
    assert type(rlnb.preset("Pendulum-v1", env_wrapper=rlnb.TimeFeatureWrapper).env) is rlnb.DummyVecEnv
    with pytest.raises(rlnb.UsageError, match="takes no wrappers"):
        rlnb.preset("Pendulum-v1", env_wrapper=rlnb.TimeFeatureWrapper, compiled=True)
