"""A loaded model and its env: making it again, explaining a mismatch, and noticing raw observations."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlnb

from helpers import NoiseEnv, assert_same_weights, notices, small


def reloaded(model, *args):
    file = io.BytesIO()
    model.save(file)
    return rlnb.load(file, *args)


class Buttons(NoiseEnv):
    made = 0

    def __init__(self, extra_buttons=True, sensors=3, hook=None):
        Buttons.made += 1
        super().__init__(spaces.Box(-1, 1, (sensors,)), spaces.Discrete(8 if extra_buttons else 6))


@pytest.fixture
def buttons():
    gym.register("Buttons-v0", Buttons, kwargs={"extra_buttons": True})
    yield "Buttons-v0"
    gym.registry.pop("Buttons-v0", None)


def pendulums(seed=None):
    def wrap(env):
        return gym.wrappers.RescaleAction(env, np.zeros(1, "f4"), np.ones(1, "f4"))

    env = rlnb.make_vec_env("Pendulum-v1", 2, seed, wrapper_class=wrap, env_kwargs={"g": 3.0, "max_episode_steps": 9})
    return rlnb.VecFrameStack(rlnb.VecNormalize(env, clip_obs=2), 2)


def test_training_makes_the_same_env_again():
    model = small("PPO", pendulums()).learn(96, lambda step, _: step["self"].num_timesteps != 40)
    remade, given = reloaded(model), reloaded(model, pendulums(seed=40))
    assert remade.env is None
    assert_same_weights(remade.resume(), given.resume())


def test_an_atari_env_is_made_again():
    env = rlnb.VecFrameStack(rlnb.make_atari_env("PongNoFrameskip-v4", wrapper_kwargs={"screen_size": 40}), 2)
    assert reloaded(small("A2C", env, "CnnPolicy")).learn(5).env.reset().shape == (1, 2, 40, 40)


def test_statistics_go_back_inside_a_frame_stack():
    model = small("A2C", rlnb.VecFrameStack(rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1")), 2)).learn(20)
    env = reloaded(model, rlnb.VecFrameStack(rlnb.make_vec_env("CartPole-v1"), 2)).env
    np.testing.assert_array_equal(env.venv.obs_rms.mean, model.env.obs_rms.mean)
    with pytest.raises(rlnb.UsageError, match=r"VecFrameStack\(n_stack=2\) then, no VecFrameStack now"):
        reloaded(model, "Acrobot-v1")


class Road(NoiseEnv):
    def __init__(self):
        super().__init__()
        self.config, self.key, self.laps = {"lanes": 4}, "", 0

    def step(self, action):
        self.count_lap()
        return super().step(action)

    def count_lap(self):
        self.laps += 1


@pytest.mark.parametrize(
    ("env_id", "before", "during", "changed"),
    [
        ("Road-v0", {}, {}, None),
        ("Road-v0", {"config": {"lanes": 2}, "key": "secret"}, {}, "config, key"),
        ("Road-v0", {}, {"limit": 3}, "limit"),
        ("CartPole-v1", {"gravity": 20}, {}, "gravity"),
        *((name, {}, {}, None) for name in ("CartPole-v1", "Taxi-v4", "LunarLander-v3", "HalfCheetah-v5")),
    ],
)
def test_an_env_that_is_made_again_names_the_settings_that_it_lost(env_id, before, during, changed, monkeypatch):
    monkeypatch.setitem(gym.registry, "Road-v0", gym.envs.registration.EnvSpec("Road-v0", Road))
    env = gym.make(env_id)
    vars(env.unwrapped).update(before)
    model = small("A2C", env, engine="torch").learn(10, lambda *_: vars(env.unwrapped).update(during))
    said = warnings_from(lambda: reloaded(model).learn(0))
    assert [each.partition("training in: ")[2].partition(".")[0] for each in said] == [changed] * bool(changed)
    assert "secret" not in str(model._env_recipe)


def test_an_env_that_cannot_be_made_again_is_asked_for(buttons):
    cases = {
        "does not name a registered env": Buttons(),
        "argument hook could not be stored": gym.make(buttons, hook=print),
        "had the wrapper TransformReward": gym.wrappers.TransformReward(gym.make(buttons), abs),
        "is not registered here": gym.make(buttons),
    }
    models, made = {reason: small("A2C", env) for reason, env in cases.items()}, Buttons.made
    for reason, model in models.items():
        if "here" in reason:
            del gym.registry[buttons]
        with pytest.raises(rlnb.UsageError, match=f"{reason}.*env=..."):
            reloaded(model).learn(5)
    assert Buttons.made == made


@pytest.mark.parametrize("by_id", [True, False])
def test_a_mismatch_says_whose_space_is_whose_and_which_arguments_differ(buttons, by_id):
    def make(**arguments):
        return rlnb.make_vec_env(buttons if by_id else Buttons, env_kwargs=arguments)

    model = reloaded(small("A2C", rlnb.VecNormalize(make(extra_buttons=False))))
    message = (
        r"checkpoint has Discrete\(6\), and this env has Discrete\(8\).*extra_buttons=False then, extra_buttons=True"
    )
    for use in (model.set_env, lambda env: rlnb.evaluate_policy(model, env), lambda env: reloaded(model, env)):
        with pytest.raises(rlnb.UsageError, match=message):
            use(make(extra_buttons=True))
        with pytest.raises(rlnb.UsageError, match=r"checkpoint has Box.*\(3,\).*env has Box.*\(5,\).*sensors=5 now"):
            use(make(extra_buttons=False, sensors=5))


def test_an_untrained_model_takes_its_own_env_back():
    model = small("A2C", rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1")))
    rlnb.evaluate_policy(model, model.env, 1)
    model.set_env(model.env)
    assert model.learn(5).env.obs_rms.count == pytest.approx(6, abs=0.01)


def test_bounds_must_match_to_train_but_not_to_evaluate():
    model, wider = small("A2C", NoiseEnv(spaces.Box(-1, 1, (2,)))), NoiseEnv(spaces.Box(-2, 1, (2,)))
    assert np.isfinite(rlnb.evaluate_policy(model, wider, 1, warn=False)[0])
    with pytest.raises(rlnb.UsageError, match="Observation spaces do not match: the model has"):
        model.set_env(wider)


def warnings_from(action):
    with notices() as said:
        action()
    return [str(each.message) for each in said]


@pytest.mark.parametrize("env", [None, "Pendulum-v1"])
def test_predict_warns_once_about_raw_observations_and_never_about_normalised_ones(env, tmp_path):
    trained = small("A2C", rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1"))).learn(50)
    trained.env.save(tmp_path / "statistics")
    model, raw = reloaded(trained, env), gym.make("Pendulum-v1").reset(seed=0)[0]
    separate = rlnb.VecNormalize.load(tmp_path / "statistics", rlnb.make_vec_env("Pendulum-v1", 3))

    def fair_uses():
        trained.predict(raw), model.act(raw), rlnb.evaluate_policy(model, "Pendulum-v1", 1)
        model.predict(separate.reset()[1]), model.predict(model.get_vec_normalize_env().normalize_obs(raw))
        model.predict((model.env or separate).reset())

    assert warnings_from(fair_uses) == []
    said = warnings_from(lambda: [model.predict(raw) for _ in range(3)])
    assert len(said) == 1 and "model.act(obs)" in said[0]


def test_callbacks_checkpoints_hold_the_statistics_and_the_env(tmp_path):
    model = small("SAC", rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1")))
    evaluation = rlnb.EvalCallback(
        "Pendulum-v1", None, None, 1, 20, best_model_save_path=tmp_path, verbose=0, warn=False
    )
    model.learn(20, [rlnb.CheckpointCallback(20, tmp_path, save_replay_buffer=True), evaluation])
    for name in ("best_model", "rl_model_20_steps"):
        loaded = rlnb.load(tmp_path / name)
        np.testing.assert_array_equal(loaded.get_vec_normalize_env().obs_rms.var, model.env.obs_rms.var)
        loaded.load_replay_buffer(tmp_path / "rl_model_replay_buffer_20_steps.pkl")
        assert loaded.learn(5, reset_num_timesteps=False).replay_buffer.size() == 25
