import io
import json
import os
import random
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import rlnb
from rlnb.checkpoints.archive import FORMAT_VERSION
from rlnb.training.on_policy import OnPolicyAlgorithm

from helpers import (
    ACTION_SPACES,
    IMAGE,
    OBSERVATION_SPACES,
    CountingEnv,
    NoiseEnv,
    assert_same_weights,
    noise_envs,
    policy_for,
    small,
    small_ppo,
    weights,
)

FILES = Path(__file__).parents[1] / "files"


def reloaded(model, *args, **kwargs):
    file = io.BytesIO()
    model.save(file)
    return rlnb.load(file, *args, **kwargs)


@pytest.fixture(scope="module")
def normalised():
    return small_ppo(rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1", 2)), learning_rate=0.01).learn(512)


@pytest.mark.parametrize("observations", [*OBSERVATION_SPACES.values(), IMAGE], ids=[*OBSERVATION_SPACES, "image"])
@pytest.mark.parametrize("actions", ACTION_SPACES.values(), ids=ACTION_SPACES)
def test_every_kind_of_space_round_trips_in_mid_rollout(observations, actions):
    policy = "CnnPolicy" if observations is IMAGE else policy_for(observations)
    model = rlnb.A2C(policy, noise_envs(observations, actions), n_steps=9, seed=0)
    model.learn(36, lambda step, _: step["self"].num_timesteps < 34)
    loaded = reloaded(model, noise_envs(observations, actions))
    obs = model.env.reset()
    np.testing.assert_array_equal(loaded.act(obs), model.act(obs), strict=True)
    assert (loaded.observation_space, loaded.action_space) == (model.observation_space, model.action_space)
    assert loaded.resume().num_timesteps == 36


@pytest.mark.parametrize("where", ["rollout", "update"])
def test_a_loaded_model_finishes_exactly_as_the_original_does(engine, where):
    def make_env():
        return rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1", 2, seed=0))

    model = small_ppo(make_env(), engine=engine, learning_rate=rlnb.LinearSchedule(1e-2, 0))
    if where == "update":
        model._step = lambda: (OnPolicyAlgorithm._step(model), model._n_updates == 3 and model._control.stop())
    model.learn(256, lambda step, _: where == "update" or step["self"].num_timesteps != 100)
    vars(model).pop("_step", None)
    assert model.num_timesteps == {"rollout": 100, "update": 128}[where]
    loaded = reloaded(model, make_env(), engine=engine)
    model.set_env(make_env())
    assert_same_weights(loaded.resume(), model.resume())
    for name in ("train/loss", "train/learning_rate", "train/n_updates", "normalizer/obs_mean"):
        np.testing.assert_equal(loaded.history[name], model.history[name])


def test_the_statistics_travel_with_the_model(normalised):
    raw, loaded = normalised.env.get_original_obs(), reloaded(normalised)
    np.testing.assert_array_equal(loaded.act(raw), normalised.act(raw))
    scores = [rlnb.evaluate_policy(m, rlnb.make_vec_env("Pendulum-v1", seed=3), 1) for m in (loaded, normalised)]
    synced = rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1", seed=3), training=False)
    rlnb.sync_envs_normalization(normalised.env, synced)
    assert scores[0] == scores[1] == rlnb.evaluate_policy(normalised.policy, synced, 1)


def test_load_normalises_an_env_exactly_once(normalised):
    fresh, used = (rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1")) for _ in range(2))
    fresh.reset(), used.reset(), used.step([[0.0]])
    own_mean = used.obs_rms.mean
    for env, mean in (
        ("Pendulum-v1", normalised.env.obs_rms.mean),
        (fresh, normalised.env.obs_rms.mean),
        (used, own_mean),
    ):
        loaded = reloaded(normalised, env)
        assert type(loaded.env.venv) is rlnb.DummyVecEnv
        np.testing.assert_array_equal(loaded.env.obs_rms.mean, mean)


def test_loading_leaves_the_global_generators_alone(normalised):
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item()

    rlnb.set_random_seed(123)
    expected = draws()
    rlnb.set_random_seed(123)
    reloaded(normalised, "Pendulum-v1")
    assert draws() == expected


def test_a_function_is_kept_as_a_table_and_overrides_win():
    model = small_ppo(learning_rate=lambda left: 1e-3 * left**2 + 0 / left, clip_range_vf=0.3)
    loaded = reloaded(model, gamma=0.5, custom_objects={"n_epochs": 7})
    assert loaded.lr_schedule(0.3337) == pytest.approx(model.lr_schedule(0.3337), rel=1e-4)
    assert (loaded.clip_range_vf, loaded.clip_range(1.0), loaded.n_epochs, loaded.rollout_buffer.gamma) == (
        0.3,
        0.2,
        7,
        0.5,
    )
    with pytest.warns(UserWarning, match="stored schedules"):
        assert reloaded(model, custom_objects={"lr_schedule": 0, "clip_range": lambda _: 0.0}).clip_range == 0.2


def test_an_argument_that_cannot_be_stored_does_not_cost_the_weights(tmp_path):
    class Activated(rlnb.FlattenExtractor):
        def __init__(self, observation_space, make_layer):
            super().__init__(observation_space)

    policy_kwargs = {
        "features_extractor_class": Activated,
        "features_extractor_kwargs": {"make_layer": partial(nn.ELU, 2)},
    }
    model = small_ppo(policy_kwargs=policy_kwargs)
    with pytest.warns(UserWarning, match="make_layer"):
        model.save(tmp_path / "model")
    with pytest.raises(rlnb.UsageError, match=r"custom_objects=\{'policy_kwargs'"):
        rlnb.load(tmp_path / "model")
    assert_same_weights(rlnb.load(tmp_path / "model", custom_objects={"policy_kwargs": policy_kwargs}), model)


def rewritten(model, change):
    original, copy = io.BytesIO(), io.BytesIO()
    model.save(original)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(copy, "w") as target:
        manifest = json.loads(source.read("manifest.json"))
        change(manifest)
        for name in source.namelist():
            target.writestr(name, json.dumps(manifest) if name == "manifest.json" else source.read(name))
    return copy


@pytest.mark.parametrize(("module", "name"), [("os", "getcwd"), ("collections", "Counter"), ("this", "Anything")])
def test_only_imported_classes_of_the_right_kind_are_found(module, name):
    def change(manifest):
        manifest["state"]["recipe"]["policy_kwargs"]["activation_fn"].update(module=module, name=name)

    file = rewritten(small_ppo(policy_kwargs={"activation_fn": nn.ReLU}), change)
    with pytest.raises(rlnb.UsageError, match=f"needs the class {name}"):
        rlnb.load(file)
    assert rlnb.load(file, custom_objects={name: nn.ReLU}).policy.activation_fn is nn.ReLU


@pytest.mark.parametrize(
    ("name", "written"),
    [("m", "m.zip"), ("m.zip", "m.zip"), ("lr0.5", "lr0.5"), ("a/b", "a/b.zip"), ("dir.d", "dir.d.zip")],
)
def test_names(tmp_path, name, written):
    (tmp_path / "dir.d").mkdir(), (tmp_path / "m").mkdir()
    model = small_ppo()
    model.save(tmp_path / name)
    assert (tmp_path / written).is_file()
    assert_same_weights(rlnb.PPO.load(str(tmp_path / name)), model)


def test_each_wrong_file_has_its_own_error(tmp_path, normalised):
    normalised.save(tmp_path / "agent")
    normalised.env.save(tmp_path / "stats.pkl")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("notes.txt", "")
    for call, message in [
        (lambda: rlnb.load(tmp_path / "agnet"), r"agnet'\. Did you mean .*agent.zip"),
        (lambda: rlnb.load(tmp_path / "stats.pkl"), "holds a normalizer, not a model"),
        (lambda: rlnb.load(tmp_path / "other.zip"), "is a zip, but not a model"),
        (lambda: rlnb.A2C.load(tmp_path / "agent"), "holds PPO, not A2C"),
        (lambda: rlnb.load(tmp_path / "agent", gama=0.5), "Did you mean 'gamma'"),
        (lambda: rlnb.load(tmp_path / "agent", policy_kwargs={"net_arch": [3]}), "do not fit"),
        (lambda: rlnb.load(io.BytesIO((tmp_path / "agent.zip").read_bytes()[:-99])), "is truncated"),
        (lambda: rlnb.load(io.BytesIO(b"some text")), "is not a model"),
        (
            lambda: rlnb.load(rewritten(normalised, lambda manifest: manifest["state"].pop("recipe"))),
            "lacks its recipe",
        ),
        (lambda: normalised.save(tmp_path / "agent", replay_buffer=True), "has no replay buffer"),
        (lambda: rlnb.load(tmp_path / "agent", NoiseEnv()), "spaces do not match"),
        (lambda: rlnb.load(rewritten(normalised, lambda manifest: manifest.update(format=99))), "Upgrade"),
    ]:
        with pytest.raises(rlnb.UsageError, match=message):
            call()


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
@settings(max_examples=200)
def test_a_damaged_file_gives_the_right_model_or_a_clear_error(normalised, place, bits):
    file = io.BytesIO()
    normalised.save(file)
    data = bytearray(file.getvalue())
    data[int(place * len(data))] ^= bits
    try:
        loaded = rlnb.load(io.BytesIO(data if bits else data[: int(place * len(data))]))
    except rlnb.UsageError:
        return
    assert_same_weights(loaded, normalised)


@pytest.mark.parametrize(
    "failing", [(np.lib.format, "write_array"), (os, "fsync"), (os, "replace")], ids=lambda pair: pair[1]
)
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failing):
    old = small_ppo()
    old.save(tmp_path / "model")

    def disk_full(*_, **__):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(*failing, disk_full)
        small_ppo(seed=1).save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model.zip"]
    assert_same_weights(rlnb.load(tmp_path / "model"), old)


SAVE_FOR_EVER = """
import os, signal, sys, rlnb
models = [rlnb.load(f"{sys.argv[1]}/{name}") for name in ("old", "new")]
for line in sys.stdin:
    models[0].save(f"{sys.argv[1]}/model")
    if child := os.fork():
        print(os.waitpid(child, 0)[1], flush=True)
        continue
    calls = iter(range(int(line), -1, -1))
    def count(frame, event, _):
        if event == "c_call" and frame.f_code.co_filename.endswith(("archive.py", "zipfile.py", "zipfile/__init__.py")):
            if frame.f_code.co_name != "_encode" and not next(calls):
                os.kill(os.getpid(), signal.SIGKILL)
    sys.setprofile(count)
    models[1].save(f"{sys.argv[1]}/model")
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_kill_at_any_point_of_a_save_leaves_the_old_file_or_the_new(tmp_path):
    models = {"old": small("DQN"), "new": small("DQN", seed=1)}
    for name, model in models.items():
        model.save(tmp_path / name)
    with subprocess.Popen([sys.executable, "-c", SAVE_FOR_EVER, tmp_path], stdin=PIPE, stdout=PIPE, text=True) as saver:

        def outcome(calls):
            print(calls, file=saver.stdin, flush=True)
            killed, found = int(saver.stdout.readline()) != 0, weights(rlnb.load(tmp_path / "model"))
            return killed, [name for name, model in models.items() if (weights(model) == found).all()]

        calls = 0
        while (result := outcome(calls))[0]:
            assert result[1] in (["old"], ["new"])
            calls += 23
        last_calls = [outcome(each) for each in range(calls - 30, calls)]
    assert calls > 500 and result[1] == ["new"] and (True, ["old"]) in last_calls
    assert all(names in (["old"], ["new"]) for _, names in last_calls)


@pytest.mark.parametrize(
    ("member", "size", "message"), [("manifest.json", 2**30, "manifest of"), ("x", 2**40, "unpack")]
)
def test_a_file_beyond_the_limits_is_refused_unread(member, size, message):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, "{}")
        archive.getinfo(member).file_size = size
    with pytest.raises(rlnb.UsageError, match=f"{message}.*the limit"):
        rlnb.load(file)


@pytest.mark.parametrize("path", sorted(FILES.glob("format-*.zip")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:.*will wait")
def test_files_of_every_format_open_whole(path):
    """Each was saved in the middle of a run, beside a JSON file of what the model did then. Never remake them."""
    model, expected = rlnb.load(path), json.loads(path.with_suffix(".json").read_text())
    obs = expected["obs"]
    obs = {key: np.array(part) for key, part in obs.items()} if isinstance(obs, dict) else np.array(obs)
    np.testing.assert_allclose(model.act(obs), expected["actions"], atol=1e-5)
    assert [model.num_timesteps, list(model.history)] == [expected["steps"], expected["history"]]
    if "buffer" in expected:
        assert model.replay_buffer.rewards.sum() == pytest.approx(expected["buffer"])
    if isinstance(obs, dict):
        model.set_env(rlnb.BitFlippingEnv(4, continuous=True))
    assert model.resume().num_timesteps == expected["total"]


def test_there_is_a_file_of_the_present_format():
    assert list(FILES.glob(f"format-{FORMAT_VERSION}-*.zip"))


@pytest.mark.parametrize(
    ("trained", "given"), [({"norm_obs": False}, {}), ({}, {"norm_obs": False}), ({"clip_obs": 0.5}, {})]
)
def test_a_fresh_normaliser_gets_the_settings_that_the_policy_depends_on(trained, given):
    model = small("A2C", rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1"), **trained)).learn(20)
    with pytest.warns(UserWarning, match="which the model was trained with"):
        env = reloaded(model, rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1"), **given)).env
    np.testing.assert_array_equal(env.normalize_obs(np.array([1, 0, 3])), model.env.normalize_obs(np.array([1, 0, 3])))


@pytest.mark.parametrize(("n_steps", "n_envs"), [(8, 2), (40, 2), (16, 3)])
@pytest.mark.parametrize("saved_at", [30, 32])
def test_a_rollout_buffer_that_is_reset_after_a_load_starts_clean(n_steps, n_envs, saved_at, engine):
    def make_env(count):
        return rlnb.make_vec_env(CountingEnv, count)

    class Stop(rlnb.BaseCallback):
        def _on_step(self):
            return saved_at == 32 or self.num_timesteps != 30

        def _on_rollout_end(self):
            self.model._control.stop()

    model = reloaded(small("PPO", make_env(2), engine=engine).learn(64, Stop()), make_env(n_envs), engine=engine)
    buffer, model.n_steps = model.rollout_buffer, n_steps
    buffer.buffer_size, buffer.n_envs = n_steps, n_envs
    buffer.reset()
    model.learn(1, reset_num_timesteps=False)
    assert model.num_timesteps == saved_at + n_steps * n_envs
    assert ((buffer.rewards != 1) == (buffer.observations[..., 0] == 2)).all()


def test_a_users_attributes_are_kept_or_named():
    model = small("SAC", ent_coef="auto_0.1", verbose=False).learn(20)
    model.notes, model.helper, model.bulk = {"tries": np.arange(3)}, print, [0] * 9
    with pytest.warns(UserWarning, match="leaves out the model's helper"):
        model.save(file := io.BytesIO(), exclude=["bulk"])
    loaded = rlnb.load(file, ent_coef="auto_0.1")
    assert loaded.notes["tries"].tolist() == [0, 1, 2] and not hasattr(loaded, "bulk")
    assert loaded.log_ent_coef == model.log_ent_coef


def test_a_replaced_optimiser_does_not_cost_the_weights():
    model = small_ppo()
    model.policy.optimizer = torch.optim.SGD(model.policy.action_net.parameters(), 0.1)
    with pytest.warns(UserWarning, match="starts from scratch"):
        assert_same_weights(loaded := reloaded(model.learn(32)), model)
    assert loaded.learn(32).engine == "fused"


def test_set_parameters_is_all_or_nothing(tmp_path):
    model, donor = small_ppo(), small_ppo(seed=1).learn(32)
    before = weights(model)
    with pytest.raises(rlnb.UsageError, match="unchanged"):
        model.set_parameters(small_ppo(seed=2, policy_kwargs={"net_arch": [64, 8]}).get_parameters())
    np.testing.assert_array_equal(weights(model), before)
    donor.save(tmp_path / "donor")
    model.set_parameters(tmp_path / "donor")
    assert_same_weights(model, donor)
