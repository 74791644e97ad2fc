"""Import paths, what importing costs, and the files that set the project up."""

import ast
import contextlib
import importlib
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import FunctionType

import pytest
import stable_baselines3
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import rlnb
from rlnb.compat import unsupported
from rlnb.compat.moved_modules import MOVED_MODULES
from rlnb.compat.public_names import SB3_PATHS

ROOT = Path(__file__).parent.parent
# Names that rlnb serves at a path where SB3 does not have them. They are released, so they stay.
EXTRA_NAMES = {
    "ddpg": {"TD3Policy"},
    "ddpg.policies": {"TD3Policy"},
    "dqn": {"DQNPolicy"},
    "ppo_recurrent.policies": {"RNNStates"},
    "qrdqn": {"QRDQNPolicy"},
    "sac": {"SACPolicy"},
    "tqc": {"TQCPolicy"},
    "td3": {"TD3Policy"},
    "common.logger": {"get_latest_run_id"},
    "common.vec_env": {"VecEnvIndices", "VecEnvStepReturn", "tile_images"},
}
# One class serves both array and Dict observations, with masks and without.
ALIASES = {"DictRolloutBuffer", "DictReplayBuffer", "RecurrentDictRolloutBuffer", "BatchRenorm"}
ALIASES |= {"MaskableRolloutBuffer", "MaskableDictRolloutBuffer", "MaskableEvalCallback"}
# SB3 has several classes called CnnPolicy and MultiInputPolicy, and rlnb names each after its algorithm.
POLICY_NAMES = {
    (package, name): template.format(algorithm)
    for package, algorithm in (
        {"dqn": "DQN", "sac": "SAC", "td3": "TD3", "ddpg": "TD3", "qrdqn": "QRDQN", "tqc": "TQC"}
    ).items()
    for name, template in {"CnnPolicy": "{}CnnPolicy", "MultiInputPolicy": "MultiInput{}Policy"}.items()
} | {("sac", "Actor"): "GaussianActor", ("td3", "Actor"): "DeterministicActor"}
POLICY_NAMES |= {
    ("tqc", "Actor"): "GaussianActor",
    ("tqc", "Critic"): "QuantileCritic",
    ("crossq", "Actor"): "CrossQActor",
}


def originals(path):
    """What SB3 and sb3-contrib have at a path. Both have some, such as `common.envs`."""
    found = {}
    for package in ("sb3_contrib", "stable_baselines3"):
        with contextlib.suppress(ModuleNotFoundError):
            found |= vars(importlib.import_module(f"{package}.{path}"))
    assert found
    return found


@pytest.mark.parametrize("path", SB3_PATHS)
def test_each_path_exists_in_sb3_and_gives_rlnbs_own_objects(path):
    ours, theirs = importlib.import_module(f"rlnb.{path}"), originals(path)
    public = [getattr(rlnb, name) for name in rlnb.__all__]
    assert all(any(getattr(ours, name) is each for each in public) for name in ours.__all__)
    assert set(ours.__all__) - set(theirs) == EXTRA_NAMES.get(path, set())
    for name in set(ours.__all__) - EXTRA_NAMES.get(path, set()):
        if isinstance(original := theirs[name], type | FunctionType) and name not in ALIASES:
            assert getattr(ours, name).__name__ == POLICY_NAMES.get((path.partition(".")[0], name), original.__name__)


def sb3_names():
    """Each public class and function of SB3's, with the path of the module that defines it."""
    root = Path(stable_baselines3.__file__).parent
    for file in root.rglob("*.py"):
        path = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix("__init__").rstrip(".")
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name[0] != "_":
                yield path, node.name


def test_every_name_of_sb3s_is_served_or_says_what_to_use():
    refused = set()
    for path, name in sb3_names():
        try:
            exec(f"from rlnb.{path} import {name}".replace("rlnb. ", "rlnb "))
        except ImportError as error:
            assert re.fullmatch(r"rlnb has no \S+, which SB3 has\. .{10,}", str(error)), (path, name)
            refused.add(str(error).split()[3].rstrip(","))
    # A constant, a class whose whole module is refused, and a module that defines only private names.
    never_reached = {"KEY_TO_GOAL_STRATEGY", "StackedObservations", "common.vec_env.patch_gym"}
    of_contrib = {"ARS", "TRPO", "ars", "trpo", "common.maskable.distributions"}
    assert refused == {*unsupported.MODULES, *unsupported.NAMES} - never_reached - of_contrib
    for statement in ("from rlnb import TRPO", "import rlnb.ars", "import rlnb.common.maskable.distributions"):
        with pytest.raises(ImportError, match=r"Use (PPO|policy)"):
            exec(statement)


def test_the_page_for_sb3s_users_lists_what_the_tables_do():
    def listed(heading):
        section = (
            (ROOT / "docs" / "from-sb3.md").read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
        )
        return [re.findall(r"`([^`]+)`", line) for line in section.splitlines() if line.startswith("| `")]

    served = {path: set(names.split()) for path, names in listed("Served")}
    actual = {path: {name.partition("=")[0] for name in names.split()} for path, names in SB3_PATHS.items()}
    assert served == {path: actual.get(path) for path in served}
    for path in actual.keys() - served.keys():
        # A module needs no row of its own if its package's row has all its names.
        assert actual[path] <= served.get(path.rpartition(".")[0], set()), path
    assert {name for row in listed("Not supported") for name in row[0].split()} == {
        *unsupported.MODULES,
        *unsupported.NAMES,
    }


def test_sb3s_paths_resolve_when_unpickling_and_in_workers():
    code = "import pickle; print(pickle.loads(b'crlnb.common.vec_env\\nVecNormalize\\n.').__module__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "rlnb.vec.wrappers.normalize\n"
    env = rlnb.SubprocVecEnv([lambda: importlib.import_module("rlnb.common.envs").IdentityEnv(3)])
    assert env.action_space.n == 3
    env.close()


def test_a_pickle_from_before_modules_moved_loads():
    stored = pickle.loads((ROOT / "tests" / "files" / "vec-envs-0.1.0.pkl").read_bytes())
    assert all(each is getattr(rlnb, each.__name__) for each in stored["classes"]) and len(stored["classes"]) == 10
    (normalizer := stored["normalizer"]).set_venv(rlnb.make_vec_env("Pendulum-v1"))
    assert type(normalizer) is rlnb.VecNormalize and normalizer.clip_obs == 5
    assert normalizer.obs_rms.mean.tolist() == stored["obs_rms"].mean.tolist() == stored["mean"]


@pytest.mark.parametrize(("old", "new"), MOVED_MODULES.items())
def test_a_moved_module_is_the_same_object_under_its_old_path(old, new):
    assert importlib.import_module(f"rlnb.{old}") is importlib.import_module(f"rlnb.{new}")


def test_a_wrong_name_is_an_import_error_or_a_hint():
    with pytest.raises(ImportError):
        from rlnb.common.vec_env import VecNormalise  # noqa: F401
    with pytest.raises(AttributeError, match="Did you mean 'VecNormalize'"):
        _ = rlnb.VecNormalise


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import rlnb", "numpy gymnasium torch"),
        (
            "import rlnb; rlnb.common.vec_env.VecNormalize(rlnb.make_vec_env('Acrobot-v1')).reset()",
            "torch numba",
        ),
        (
            "import rlnb; rlnb.train(rlnb.A2C('MlpPolicy', 'CartPole-v1'), 10)",
            "IPython matplotlib ipywidgets stable_baselines3",
        ),
    ],
)
def test_nothing_is_imported_before_it_is_needed(code, absent):
    check = f"{code}\nimport sys; print([name for name in {absent!r}.split() if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "[]\n"


def test_every_requirement_is_pinned_within_its_range_and_is_in_the_conda_file():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    pins = {canonicalize_name(name): version for name, version in lines}
    extras = [
        text for texts in project["optional-dependencies"].values() for text in texts if not text.startswith("rlnb")
    ]
    for requirement in map(Requirement, project["dependencies"] + extras):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
    conda = (ROOT / "environment.yml").read_text()
    for requirement in map(Requirement, project["dependencies"]):
        assert re.search(rf"- (py)?{requirement.name}\b", conda), requirement


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.name
)
@pytest.mark.slow
def test_examples_in_the_docs_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(example, page.name, "exec"), names)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
