import numpy as np
import pytest
from experiment_envs import Dial, ppo

import rlnb


class Priced(Dial):
    def step(self, action):
        obs, reward, *ends, _ = super().step(action)
        return obs, reward, *ends, {"cost": -reward}


def frozen(env, seed):
    """Always 0, which is what an untrained actor with no weights in its last layer does."""
    model = ppo(rlnb.make_vec_env(env, 3), seed, learning_rate=0.0)
    model.policy.action_net.weight.data.zero_()
    return model


def compared(variants, **options):
    return rlnb.compare(variants, Priced, seeds=2, total_timesteps=96, backend="serial", **options)


def test_baselines_play_the_variants_episodes_and_are_stored_with_metrics(tmp_path):
    baselines = {"zero": lambda obs: [0.0], "exact": lambda obs: obs, "random": "random"}
    results = compared({"frozen": frozen}, baselines=baselines, metrics=["cost"], folder=tmp_path)
    for each in (results, rlnb.Results.load(tmp_path)):
        assert each.scores["zero"] == pytest.approx(each.scores["frozen"]) and each.scores["exact"] == [0, 0]
        assert each.probability("exact", "frozen").value == 1
        assert each.metrics["cost"]["random"] == pytest.approx(-np.array(each.scores["random"]), abs=1e-4)
        assert each.table().loc["zero", "cost IQM"] == pytest.approx(-each.iqm("zero").value, abs=1e-4)
    assert "cost" in results._repr_html_()
    with pytest.raises(rlnb.UsageError, match="is a baseline"):
        results.model("zero")


def test_each_run_gets_its_own_callback():
    made = []

    def make(seed):
        made.append(seed)
        return rlnb.StopTrainingOnMaxEpisodes(1)

    results = compared({"short": ppo, "whole": ppo}, callback={"short": make})
    assert made == [0, 1] and (results.model("short").num_timesteps, results.model("whole").num_timesteps) == (2, 96)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baselines": {"ppo": "random"}}, "both a variant and a baseline"),
        ({"baselines": ["random"]}, "dict of labels"),
        ({"baselines": {"rule": lambda obs: 5}}, "baseline 'rule' chose 5"),
        ({"callback": rlnb.StopTrainingOnMaxEpisodes(1)}, "each run needs a new one"),
        ({"metrics": {"cost": "total"}}, "sum"),
    ],
)
def test_misuse_is_explained(options, message):
    with pytest.raises(rlnb.UsageError, match=message):
        compared({"ppo": ppo}, **options)


def test_a_variant_that_compiles_its_env_gets_no_note_about_rewards():
    variants = {"compiled": lambda env, seed: ppo(rlnb.compile_env(env), seed)}
    results = rlnb.compare(variants, "CartPole-v1", seeds=1, total_timesteps=32, backend="serial")
    assert not results.failures and "rewards" not in results.table().loc["compiled", "note"]
