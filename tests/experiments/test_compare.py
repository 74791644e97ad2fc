"""`rlnb.compare`: scores, failures, folders. Only one test starts workers, since each takes seconds to import torch."""

import importlib
import json
import linecache
import logging
import math
import shutil
import sys
import threading
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas
import psutil
import pytest
import torch
from experiment_envs import Dial, normalised_a2c, ppo, score_alone
from worker_envs import segfault

import rlnb
from rlnb.experiments import jobs
from rlnb.experiments.comparison import Comparison
from rlnb.experiments.fingerprints import env_text, fingerprint
from rlnb.notebook.experiments.progress import comparison_progress

SAMPLE = Path(__file__).parents[1] / "files" / "format-1-comparison"


def compare(variants, env=Dial, **arguments):
    return rlnb.compare(variants, env, **{"seeds": 2, "total_timesteps": 64, "backend": "serial"} | arguments)


@pytest.fixture
def performed(monkeypatch):
    """The (label, seed) of each run that is begun. One that is in `performed.stop_at` is interrupted."""

    class Log(list):
        stop_at = ()

    def perform(job, ask):
        if job.key in log.stop_at:
            raise KeyboardInterrupt
        log.append(job.key)
        return jobs.perform(job, ask)

    log = Log()
    monkeypatch.setattr("rlnb.experiments.backends.base.perform", perform)
    monkeypatch.setattr("rlnb.experiments.comparison._interrupted", {})
    return log


@pytest.mark.slow
def test_workers_give_the_scores_of_runs_alone_and_outlive_failures(tmp_path, capsys):
    def fragile(env, seed):
        warnings.warn("thin ice", stacklevel=1)
        if seed == 5:
            segfault()
        return ppo(env, seed, gamma=1 / (seed - 6))

    before = set(psutil.Process().children())
    variants = {"fragile": fragile, "ppo": ppo, "a2c": normalised_a2c}
    with pytest.warns(UserWarning, match="fragile: thin ice"):
        results = compare(variants, seeds=[7, 6, 5], backend="processes", n_workers=2, folder=tmp_path)
    for label in ("ppo", "a2c"):
        assert results.scores[label] == [score_alone(variants[label], seed) for seed in (7, 6, 5)]
    assert np.isnan(results.scores["fragile"]).tolist() == [False, True, True]
    raised, crashed = results.failures
    assert raised[:3] == ("fragile", 6, "ZeroDivisionError: division by zero")
    assert "1 / (seed - 6)" in raised.traceback and "rlnb" not in raised.traceback.replace(__file__, "")
    assert "SIGSEGV" in crashed.error and "ctypes.string_at(0)" in crashed.traceback
    assert "1 / (seed - 6)" in capsys.readouterr().err
    row = results.table().loc["fragile"]
    assert (row.seeds, row.failed, row.IQM) == (1, 2, results.scores["fragile"][0]) and "6, 5 failed" in row.note
    assert rlnb.Results.load(tmp_path).failures == results.failures
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow
def test_a_learner_beats_a_model_that_stands_still_and_all_views_say_so():
    variants = {
        "<b>fast</b>": partial(ppo, learning_rate=0.01, gamma=0, n_epochs=8),
        "$still": partial(ppo, learning_rate=0),
    }
    results = compare(variants, seeds=5, total_timesteps=512, n_eval_episodes=30)
    fast, still = variants
    assert results.probability(fast, still).value > 0.9 and results.iqm(fast).value > results.iqm(still).high
    table = results.table()
    assert table.loc[fast, "IQM"] == pytest.approx(np.mean(sorted(results.scores[fast])[1:4]))
    assert table.loc[still, f"P(beats {fast})"] < 0.1 and list(table.note) == ["", ""]
    assert "<b>" not in results._repr_html_() and f"{table.loc[fast, 'IQM']:.4g}" in repr(results)
    (figure := results.plot()).canvas.draw()
    assert len(figure.axes) == 3
    drawn = [list(line.get_xdata()) for line in results.plot("scores").axes[0].lines]
    assert results.scores[still] in drawn and list(results.iqm(fast)[1:]) in drawn

    model = results.model(fast)
    assert model.seed == np.argmax(results.scores[fast])
    steps, returns = model.history["episode/return"]
    assert results._records[fast][model.seed].curve[0] == pytest.approx(returns[steps <= 13].mean())


def test_a_run_alone_with_several_threads_gives_the_same_score():
    torch.set_num_threads(2)
    assert compare({"ppo": ppo}, seeds=[3], total_timesteps=256).scores == {"ppo": [score_alone(ppo, 3, 256)]}
    assert torch.get_num_threads() == 2
    weights = ppo(Dial(), 3).policy.state_dict()
    torch.set_num_threads(1)
    torch.testing.assert_close(weights, ppo(Dial(), 3).policy.state_dict(), rtol=0, atol=0)


def test_few_seeds_and_a_seed_that_is_not_passed_on_are_told():
    results = compare({"fixed": lambda env, seed: ppo(env, 0), "none": lambda env, seed: ppo(env, None)}, seeds=3)
    for text in (repr(results), results._repr_html_()):
        assert "fixed, none: too few seeds" in text and "fixed: every model had seed=0" in text
    again = compare({"none": lambda env, seed: ppo(env, None)}, seeds=[2])
    assert again.scores["none"] == results.scores["none"][2:] and math.isnan(again.table().low.item())


def test_scores_are_on_raw_rewards_or_a_warning_says_how():
    def bribed(env):
        return gym.wrappers.TransformReward(env, lambda reward: reward + 100)

    outside = compare({"v": lambda env, seed: ppo(rlnb.make_vec_env(env, wrapper_class=bribed), seed)}, seeds=1)
    inside = {"v": lambda env, seed: ppo(bribed(env), seed)}
    assert compare(inside, seeds=1, eval_env=Dial).scores == outside.scores and outside.scores["v"][0] < 0
    with pytest.warns(UserWarning, match="pass eval_env"):
        assert compare(inside, seeds=1).scores["v"][0] > 190


def test_an_endless_evaluation_fails_and_the_model_is_kept(monkeypatch):
    monkeypatch.setattr(jobs, "LONGEST_EPISODE", 50)
    results = compare({"ppo": ppo, "nothing": lambda env, seed: None}, partial(Dial, length=-1), seeds=1)
    assert "time limit" in results.failures[0].error and "returned None" in results.failures[1].error
    assert results.model("ppo").num_timesteps == 64
    results.plot().canvas.draw()
    with pytest.raises(rlnb.UsageError, match="has no model"):
        results.model("nothing")


@pytest.mark.parametrize("stored", [False, True])
def test_after_an_interrupt_the_same_call_does_only_what_is_missing(stored, tmp_path, performed):
    call = partial(compare, {"a/b": ppo, "A/B": normalised_a2c}, folder=tmp_path / "new" if stored else None)
    performed.stop_at = [("A/B", 1)]
    with pytest.raises(KeyboardInterrupt, match="the same call does the rest"):
        call()
    if stored:
        assert "seed 1 not done yet" in rlnb.Results.load(tmp_path / "new").table().note["A/B"]
    performed.stop_at = []
    results = call()
    assert performed == [("a/b", 0), ("A/B", 0), ("a/b", 1), ("A/B", 1)]
    assert results.scores["A/B"] == [score_alone(normalised_a2c, seed) for seed in range(2)]
    assert results.model("A/B", 0).get_vec_normalize_env() is not None


def test_a_folder_takes_more_seeds_and_variants_and_fixed_runs(tmp_path, performed):
    compare({"ppo": lambda env, seed: 1 / (1 - seed) and ppo(env, seed)}, folder=tmp_path)
    with pytest.warns(UserWarning, match="code has changed"):
        results = compare({"ppo": ppo, "a2c": normalised_a2c}, seeds=[0, 1, 4], folder=tmp_path)
    assert performed[2:] == [("a2c", 0), ("ppo", 1), ("a2c", 1), ("ppo", 4), ("a2c", 4)]
    assert not results.failures and "code has changed" in results.table().note["ppo"]
    compare({"a2c": normalised_a2c}, seeds=[4], folder=tmp_path)
    loaded = rlnb.Results.load(tmp_path)
    assert len(performed) == 7 and loaded.scores["ppo"] == results.scores["ppo"]
    assert sorted(loaded.seeds["a2c"]) == [0, 1, 4] and "code has changed" in loaded.table().note["ppo"]


CELL = """
import gymnasium as gym, rlnb
from experiment_envs import Dial, ppo
RATE, SCALE = 0.001, 2
class Louder(gym.ObservationWrapper):
    def observation(self, obs):
        return obs / SCALE
class Mine(rlnb.PPO):
    def loss(self, *args, **kwargs):
        return super().loss(*args, **kwargs)  # as it was
class Short(Dial):
    def __init__(self):
        super().__init__(length=1)
def variant(env, seed):
    env = rlnb.make_vec_env(env, n_envs=1, wrapper_class=Louder)
    return Mine("MlpPolicy", env, lambda left: RATE * left, n_steps=64, n_epochs=1, gamma=0.9, seed=seed)
arguments = dict(variants={"mine": variant}, env=Short, total_timesteps=64, n_eval_episodes=2, seeds=1)
"""


def execute(source, has_source=True, **names):
    """Run code as a notebook does, which keeps each cell's text in linecache, or else as a bare `exec` does."""
    file = f"<cell {hash(source)} {has_source}>"
    if has_source:
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names := {"__name__": "__main__", **names})
    return names


@pytest.mark.parametrize("has_source", [True, False])
def test_a_folder_made_with_other_settings_is_refused_untouched(tmp_path, performed, has_source):
    def run_cell(source, folder):
        return compare(**execute(source, has_source)["arguments"], folder=folder)

    run_cell(CELL, tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for old, new, named in [
        ("total_timesteps=64", "total_timesteps=65", "total_timesteps: 64 then, 65 now"),
        ("n_eval_episodes=2", "n_eval_episodes=3", "n_eval_episodes"),
        ("env=Short", "env=Short, eval_env=Dial", "eval_env"),
        ("length=1", "length=3", "env: Short"),
        ("gamma=0.9, ", "", "gamma: 0.9 then, the default now"),
        ("n_envs=1", "n_envs=2", "n_envs"),
        ("0.001, 2", "0.002, 2", "learning_rate"),
        ("0.001, 2", "0.001, 3", "env_classes"),
        ("(*args, **kwargs)  #", "(*args[::-1], **kwargs)  #", "algorithm: Mine"),
        ('"MlpPolicy", env,', '"MlpPolicy", rlnb.VecNormalize(env),', "normalize"),
    ]:
        with pytest.raises(rlnb.UsageError, match=f"other settings .*{named}"):
            run_cell(CELL.replace(old, new), tmp_path)
    with warnings.catch_warnings(action="error"):
        run_cell("\n\n" + CELL.replace("as it was", "").replace("seed):", 'seed):\n    "A docstring."'), tmp_path)
    assert len(performed) == 1 and files == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_fingerprints_tell_what_code_does_and_not_how_it_was_compiled():
    def of(source):
        return fingerprint(execute(source, np=np)["f"])

    plain = "def f(x):\n if x:\n  x = np.sum(x, axis=0)\n return x"
    assert of(plain) == of("import numpy as np\n" + plain)
    others = [plain.replace("axis", "out"), plain.replace(" return", "  return"), plain.replace("(x)", "(x=1)")]
    others += [f"g = {value}\nf = lambda: [g for _ in 'a']" for value in ("np.zeros(9)", "np.eye(3)", "{1}", "{2}")]
    others += [f"f = lambda x: x {operator} 2" for operator in "+-*"] + ["f = lambda x: lambda: x + 2"]
    assert len({of(source) for source in [plain, *others]}) == len(others) + 1
    for line in (
        "g, f = lambda: 1, lambda x: x + 2",
        "f, g = lambda x: (x+2), lambda: 3",
        "f = (lambda: lambda x: x + 2)()",
    ):
        assert of(line) == of("f = lambda x: x + 2"), line
    assert of("f = lambda x: lambda: x + 2") != of("f = lambda y: lambda: y - 2")


def test_a_fingerprint_does_not_depend_on_the_version_of_python():
    """Folders store these, so a change in the value makes rlnb refuse its users' folders."""
    source = (
        "import dataclasses\n@dataclasses.dataclass\nclass Reward:\n    scale: float = 2.0\n"
        "    def __call__(self, xs):\n        return f'{sum([x * self.scale for x in xs if x in (1, 2)]):.1f}'\n"
    )
    assert fingerprint(execute(source)["Reward"]) == "s4f548bb9e42"


def test_counters_and_logs_that_a_run_changes_do_not_make_its_folder_foreign(tmp_path, performed):
    source = """
from experiment_envs import Dial
STEPS, LOG, SEEN, BONUS = 0, [], {}, 1
class Counting(Dial):
    resets = 0
    def reset(self, **kwargs):
        Counting.resets += len(LOG) >= 0
        return super().reset(**kwargs)
    def step(self, action):
        global STEPS, BONUS
        STEPS += BONUS
        LOG.append(STEPS)
        SEEN[STEPS] = True
        return super().step(action)
"""
    env = execute(source)["Counting"]
    for seeds in (1, 2):
        compare({"ppo": ppo}, env, seeds=seeds, folder=tmp_path)
    assert performed == [("ppo", 0), ("ppo", 1)]
    with pytest.raises(rlnb.UsageError, match="env: Counting"):
        compare({"ppo": ppo}, execute(source.replace("{}, 1", "{}, 2"))["Counting"], folder=tmp_path)


def test_a_folder_with_hashes_of_bytecode_takes_more_runs_and_then_notices_changes(tmp_path, performed):
    folder = shutil.copytree(SAMPLE.with_name("format-1-own-code"), tmp_path / "copy")
    with pytest.raises(rlnb.UsageError, match=r"gamma: 0\.9 then, 0\.8 now"):
        compare(**execute(CELL.replace("0.9", "0.8"))["arguments"], folder=folder)
    with warnings.catch_warnings(action="error"):
        compare(**execute(CELL)["arguments"], folder=folder)
        with pytest.raises(rlnb.UsageError, match="env: Short"):
            compare(**execute(CELL.replace("length=1", "length=3"))["arguments"], folder=folder)
        compare(**execute(CELL)["arguments"] | {"seeds": 2}, folder=folder)
    assert performed == [("mine", 1)] and "changed" not in rlnb.Results.load(folder).table().note["mine"]


def test_fingerprints_read_data_and_stay_out_of_the_rest_of_the_process():
    log, loop = logging.getLogger("rlnb"), []
    loop += [loop, loop]
    before = fingerprint(lambda: (log, loop))
    logging.getLogger("made since")
    assert fingerprint(lambda: (log, loop)) == before
    for make in (lambda x: pandas.DataFrame({"day": ["Mon"], "price": [x]}), lambda x: SimpleNamespace(sizes=[x])):
        assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_the_env_may_be_a_function_for_a_vec_env():
    results = compare({"ppo": ppo}, lambda: rlnb.make_vec_env(Dial, 2), seeds=1)
    assert results.model("ppo").n_envs == 2 and results.scores["ppo"][0] < 0


def test_a_folder_of_format_1_opens():
    results = rlnb.Results.load(SAMPLE)
    assert results.seeds == {"ppo": [0, 1, 2]} and results.scores["ppo"][0] == 21.5
    assert [failure[:3] for failure in results.failures] == [("ppo", 1, "ZeroDivisionError: division by zero")]
    assert "seed 2 not done yet" in results.table().note["ppo"]
    assert len(results.model("ppo").history["episode/return"][0]) > 0
    results.plot().canvas.draw()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("experiment.json", lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade rlnb"),
        ("experiment.json", lambda text: text.replace("comparison", "search"), "rlnb.tune"),
        ("experiment.json", lambda text: "[]", "damaged"),
        ("*/seed-0.json", lambda text: text[:90], "seed-0.json' is damaged"),
        ("*/seed-0.json", lambda text: json.dumps(json.loads(text) | {"score": "high"}), "damaged"),
        ("*/seed-0.json", lambda text: text.replace("CartPole", "Acrobot"), "other settings"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(file, change, message, tmp_path):
    (path,) = shutil.copytree(SAMPLE, tmp_path / "copy").glob(file)
    path.write_text(change(path.read_text()))
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.Results.load(tmp_path / "copy")
    with pytest.raises(rlnb.UsageError, match=message):
        compare({"other": ppo}, "CartPole-v1", folder=tmp_path / "copy", n_eval_episodes=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variants": [ppo]}, "must be a dict"),
        ({"variants": {0.1: ppo}}, "'lr=0.1'"),
        ({"variants": {"a": rlnb.PPO}}, r"function of \(env, seed\)"),
        ({"variants": {"a": lambda env: None}}, r"function of \(env, seed\)"),
        ({"env": Dial()}, "each run needs its own"),
        ({"env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"seeds": 0}, "seeds=0"),
        ({"seeds": [1, 1]}, "all differ"),
        ({"total_timesteps": "1000"}, "quotes"),
        ({"backend": "process"}, "Did you mean 'processes'"),
        ({"n_workers": 2}, "one run at a time"),
        ({"ray_options": {}}, "backend='ray'"),
        ({"folder": __file__}, "is a file"),
        ({"variants": {"a": partial(ppo, lock=threading.Lock())}, "backend": "processes"}, "'a' cannot be sent"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(arguments, message, performed):
    with pytest.raises(rlnb.UsageError, match=message):
        compare(**{"variants": {"a": ppo}} | arguments)
    assert not performed


def test_what_the_view_is_sent_stays_small_with_many_runs():
    def size(seeds):
        comparison = Comparison({"a": ppo, "b": ppo}, Dial, seeds, 10**9, 1, None, None)
        for runs in comparison.records.values():
            runs |= {seed: jobs.Record("finished", 10**9, [math.pi] * jobs.CURVE_POINTS, score=1.0) for seed in runs}
        return len(json.dumps(comparison_progress(comparison), allow_nan=False))

    assert size(2000) < 1.01 * size(200) < 120_000


@pytest.fixture
def register(monkeypatch):
    def register(entry_point=Dial, **options):
        monkeypatch.setitem(gym.registry, "Mine-v0", gym.envs.registration.EnvSpec("Mine-v0", entry_point, **options))

    return register


@pytest.mark.parametrize("env", ["Mine-v0", "Mine", "experiment_envs:Mine-v0", lambda: gym.make("Mine-v0")])
def test_an_env_counts_by_its_registration_however_it_is_named(env, register):
    lake, texts = "gymnasium.envs.toy_text:FrozenLakeEnv", []
    for options in [{}, {"kwargs": {"length": 3}}, {"max_episode_steps": 9}, {"entry_point": lake}, {}]:
        register(**options)
        texts.append(env_text(env))
    assert len(set(texts)) == 4 and texts[0] == texts[-1]


def test_a_fingerprint_is_the_same_before_and_after_an_import_or_a_pickling(register, tmp_path, monkeypatch):
    (tmp_path / "late_env.py").write_text("import numba\nf = numba.njit(lambda: 1)\ndef make():\n    return f()")
    monkeypatch.syspath_prepend(tmp_path)
    register("late_env:make")
    before = env_text("Mine-v0")
    importlib.import_module("late_env").f.__reduce__()
    assert env_text("Mine-v0") == before
    del sys.modules["late_env"]


def test_the_same_code_that_builds_another_model_is_refused_and_the_generators_are_left(tmp_path):
    file = tmp_path / "gamma.txt"
    call = partial(
        compare, {"v": lambda env, seed: ppo(env, seed, gamma=float(file.read_text()))}, folder=tmp_path / "f"
    )
    file.write_text("0.5")
    scores, state = call(seeds=1).scores, np.random.get_state()
    assert call(seeds=1).scores == scores
    np.testing.assert_equal(np.random.get_state(), state)
    file.write_text("0.9")
    with pytest.raises(rlnb.UsageError, match=r"gamma: 0\.5 then, 0\.9 now"):
        call(seeds=2)
    file.unlink()
    assert call(seeds=2).failures[0].seed == 1


def test_an_eval_env_of_another_kind_and_a_longer_run_are_told():
    variants = {
        "flipped": lambda env, seed: ppo(gym.wrappers.TransformObservation(env, np.negative, None), seed, n_steps=128),
        "stacked": lambda env, seed: ppo(rlnb.VecFrameStack(rlnb.make_vec_env(env), 2), seed),
        "other": lambda env, seed: ppo(gym.wrappers.TimeAwareObservation(gym.wrappers.TimeLimit(env, 9)), seed),
    }
    with pytest.warns(UserWarning, match="TransformObservation, which eval_env lacks"):
        results = compare(variants, seeds=1, eval_env=Dial)
    assert "trained for 128 steps" in results.table().note["flipped"]
    (failure,) = results.failures
    assert "spaces do not match" in failure.error and results._records["other"][0].steps == 0
    assert results._records["stacked"][0].steps == 64  # The bare eval_env gets the frame stack.
