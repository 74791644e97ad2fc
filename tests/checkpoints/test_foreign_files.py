"""Files from elsewhere: what they declare is checked, and what is left out of them is named."""

import base64
import io
import json
import pickle
import shutil
import tracemalloc
import warnings
import zipfile
from functools import reduce

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

import rlnb
from rlnb.compat.sb3_files.safe_unpickle import unpickle

from helpers import assert_same_weights, small


def members_of(save):
    save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zip_of(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


def edited(members, path, value):
    manifest, (*parents, last) = json.loads(members["manifest.json"]), path.split(".")
    parent = reduce(dict.__getitem__, parents, manifest["state"])
    parent.pop(last) if value is ... else parent.update({last: value})
    return zip_of(members | {"manifest.json": json.dumps(manifest)})


@pytest.fixture(scope="module")
def model():
    env = rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1"))
    return small("PPO", env, engine="torch").learn(32, lambda step, _: step["self"].num_timesteps < 20)


@pytest.fixture(scope="module")
def ours(model):
    return members_of(model.save)


@pytest.fixture(scope="module")
def theirs():
    model = sb3.A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [4]}).learn(5)
    model.notes, model.helper = {"tries": [1, 2]}, print
    return members_of(lambda file: model.save(file))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("recipe.policy_kwargs.net_arch", [6000, 6000], "far more than the .* weights"),
        ("recipe.policy_kwargs.net_arch", [1] * 10**5, "far more than the .* weights"),
        ("recipe.policy_kwargs.net_arch", [10**15], "do not fit"),
        ("recipe.n_steps", 10**12, "n_steps"),
        ("recipe.n_envs", 10**6, "1,000,000 envs"),
        ("loop.shape", [10**12, 1], "more memory"),
        ("loop.shape", [1, 1], "damaged"),
        ("recipe.action_space", {"$space": ["Box", {"low": 0, "high": 1, "shape": [10**9]}]}, "a Box declares"),
        ("env.vec_wrappers", [["VecFrameStack", {"n_stack": 10**9}]], "stacks"),
        ("attributes", {"again": {"$array": 0}}, "damaged"),
        ("normalizer.ret_rms.mean", "0", "its mean is '0'"),
        ("num_timesteps", -1, "its num_timesteps is -1"),
        ("generator", ..., "lacks its generator"),
        ("generator.state", ..., "damaged"),
        ("budget.total", "9", "its total is '9'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_a_manifest_declares_is_checked_before_it_is_built(ours, monkeypatch, path, value, message):
    sizes, initialize = [0], torch.nn.Linear.reset_parameters
    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", lambda m: (sizes.append(m.weight.numel()), initialize(m)))
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.load(edited(ours, path, value))
    assert max(sizes) < 10**5 and len(sizes) < 1000


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_arrays_must_be_what_the_file_says(ours):
    state = json.loads(ours["manifest.json"])["state"]
    moment = state["parameters"]["policy.optimizer"]["state"]["$dict"][1][1]["exp_avg"]["array"]["$array"]
    mean = state["normalizer"]["obs_rms"]["$dict"][0][1]["mean"]["$array"]
    huge = npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }")
    for index, content, message in [
        (moment, npy(np.zeros(1, np.float32)), "exp_avg"),
        (mean, npy(np.zeros(2)), "observation statistics"),
        (mean, huge, "declares the shape"),
    ]:
        with pytest.raises(rlnb.UsageError, match=message):
            rlnb.load(zip_of(ours | {f"arrays/{index}.npy": content}))
    with pytest.raises(rlnb.UsageError, match="would unpack"):
        rlnb.load(zip_of({"manifest.json": bytes(2**21)}, zipfile.ZIP_BZIP2))


@pytest.mark.parametrize(("field", "value"), [("added", 9), ("n_envs", 2), ("steps", 0)])
def test_a_replay_buffer_holds_the_steps_that_it_declares(field, value):
    model = small("DQN", engine="torch").learn(4)
    with pytest.raises(rlnb.UsageError, match="its replay buffer"):
        model.load_replay_buffer(edited(members_of(model.save_replay_buffer), field, value))


def test_a_checkpoint_loads_unzipped_and_zipped_again(tmp_path, model, ours, theirs):
    zipfile.ZipFile(zip_of(ours)).extractall(tmp_path / "agent")
    shutil.make_archive(tmp_path / "again", "zip", tmp_path, "agent")
    with zipfile.ZipFile(tmp_path / "again.zip", "a") as archive:
        archive.writestr("__MACOSX/agent/._manifest.json", "")
    for name in ("agent", "agent.zip", "again"):
        assert_same_weights(rlnb.load(tmp_path / name), model)
    with pytest.warns(UserWarning, match="helper"):
        assert rlnb.load(zip_of({f"top/{name}": content for name, content in theirs.items()})).num_timesteps == 5
    for source, message in [
        (tmp_path, "is a folder.*again.zip"),
        (zip_of({"a/manifest.json": "", "b/manifest.json": ""}), "in the folders a, b"),
        (zip_of({"runs/agent.zip": ""}), "such as 'runs/agent.zip'"),
    ]:
        with pytest.raises(rlnb.UsageError, match=message):
            rlnb.load(source)


def pth(value):
    torch.save(value, file := io.BytesIO())
    return file.getvalue()


def test_what_is_left_out_of_a_file_is_named(ours, theirs):
    state = torch.load(io.BytesIO(theirs["policy.optimizer.pth"]))
    state["state"][0]["square_avg"] = torch.zeros(1)
    for file, names in [
        (zip_of(theirs | {"policy.optimizer.pth": b"?", "curiosity.pth": pth({})}), ["optimizer.pth", "curiosity"]),
        (edited(ours, "attributes", {"policy": 1}), ["attributes policy"]),
        (zip_of(theirs | {"policy.optimizer.pth": pth(state)}), ["starts from scratch", "helper"]),
    ]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            loaded = rlnb.load(file)
        assert all(name in "".join(str(each.message) for each in caught) for name in names)
    assert loaded.notes == {"tries": [1, 2]}


def doubled(kind):
    return reduce(lambda inner, _: kind([inner, inner]), range(40), 0)


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(doubled(list)),
        b"\x80\x02}" + pickle.dumps(doubled(tuple), 2)[2:-1] + b"Ns.",  # As a key, which is hashed.
        b"\x80\x02}N" + b"\x85" * 10**6 + b"Ns.",
        b"\x80\x02Nr" + (10**8).to_bytes(4, "little") + b".",
        b"\x80\x05\x96" + (10**9).to_bytes(8, "little") + b".",
    ],
    ids=["shared lists", "shared tuples", "deep tuples", "far memo index", "declared bytes"],
)
@pytest.mark.filterwarnings("ignore")
def test_a_small_pickle_cannot_cost_much(theirs, data):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cannot be read"):
            unpickle(data)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
    fields = json.loads(theirs["data"]) | {"_last_obs": {":serialized:": base64.b64encode(data).decode()}}
    assert rlnb.load(zip_of(theirs | {"data": json.dumps(fields)})).num_timesteps == 5


@pytest.mark.parametrize("value", [torch.zeros(1).expand(10**5, 10**5), doubled(list)], ids=["strides", "shared"])
def test_sb3s_weights_cannot_declare_more_than_they_hold(theirs, value):
    weights = torch.load(io.BytesIO(theirs["policy.pth"])) | {"mlp_extractor.policy_net.0.weight": value}
    with pytest.raises(rlnb.UsageError, match="weights cannot be read"):
        rlnb.load(zip_of(theirs | {"policy.pth": pth(weights)}))
