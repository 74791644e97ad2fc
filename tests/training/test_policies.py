import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3

import rlnb

from helpers import CountingEnv, MaskedEnv, small


def balance(obs):
    return int(obs[2] > 0)


def by_hand(policy, seed=3):
    env, total = gym.make("CartPole-v1"), 0.0
    obs, is_over = env.reset(seed=seed)[0], False
    while not is_over:
        obs, reward, *ends, _ = env.step(policy(obs))
        total, is_over = total + reward, any(ends)
    return total


def scored(policy, wrap=lambda env: env):
    return rlnb.evaluate_policy(policy, wrap(rlnb.make_vec_env("CartPole-v1", seed=3)), 1)[0]


def test_a_function_gets_raw_observations_and_leaves_statistics_alone():
    normalized = rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", seed=3))
    normalized.obs_rms.mean += 5
    assert scored(balance) == rlnb.evaluate_policy(balance, normalized, 1)[0] == by_hand(balance)
    assert normalized.obs_rms.count < 1 and normalized.training and normalized.norm_obs


@pytest.mark.parametrize("suffix", ["py", "pt2", "onnx"])
def test_an_exported_file_acts_as_its_model(suffix, tmp_path):
    model = small("PPO", rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 2))).learn(256)
    rlnb.export(model, path := tmp_path / f"policy.{suffix}")
    assert scored(path) == scored(str(path)) == by_hand(lambda obs: model.act(obs)[()])
    with pytest.raises(rlnb.UsageError, match="shapes"):
        rlnb.evaluate_policy(path, "Acrobot-v1")


def test_random_play_and_a_function_with_the_argument_follow_masks():
    for policy in ("random", lambda obs, action_masks: action_masks.argmax()):
        assert np.isfinite(rlnb.evaluate_policy(policy, rlnb.make_vec_env(MaskedEnv, 2), 20)[0])  # The env asserts.


@pytest.mark.parametrize("action", [2, 0.5, "left", [0, 1], None])
@pytest.mark.parametrize("use", ["evaluate", "play", "record", "plot", "imitate"])
def test_an_action_outside_the_space_is_shown(use, action, tmp_path):
    def wrong(obs):
        return action

    uses = {
        "evaluate": lambda: scored(wrong),
        "play": lambda: rlnb.play("CartPole-v1", wrong).step(),
        "record": lambda: rlnb.record(wrong, tmp_path / "a.gif", "CartPole-v1"),
        "plot": lambda: rlnb.plot_policy(wrong, env="CartPole-v1"),
        "imitate": lambda: rlnb.imitate(small("PPO", "CartPole-v1"), wrong, 10),
    }
    with pytest.raises(rlnb.UsageError, match=r"wrong chose .*not in the action space, Discrete\(2\)") as raised:
        uses[use]()
    assert repr(action) in str(raised.value)


def test_the_map_of_a_rule_is_the_rule():
    (axes, *_) = rlnb.plot_policy(balance, (0, "pole angle"), env="CartPole-v1").axes
    drawn = np.asarray((axes.images or axes.collections)[0].get_array()).reshape(81, 81)
    assert axes.get_ylabel() == "pole angle" and not drawn[:40].any() and drawn[41:].all()


def test_the_player_switches_policy_on_the_same_seed_and_keeps_episodes():
    theirs = sb3.PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
    player = rlnb.play("CartPole-v1", {"rule": balance, "sb3": theirs})
    player.reset(seed=3)
    start = player.observation.copy()
    for _ in range(5):
        player.step()
    player.keep()
    player._do_set(actor="policy sb3")
    np.testing.assert_array_equal(player.observation, start)
    player.step(), player.keep(), player.step(), player.keep()
    ruled, other = player.episodes
    assert ruled["actions"].tolist() == list(map(balance, ruled["observations"])) and len(ruled["actions"]) == 5
    assert other["actions"].tolist() == theirs.predict(other["observations"], deterministic=True)[0].tolist()
    assert len(other["actions"]) == 2


@pytest.mark.parametrize("n_envs", [1, 3])
def test_metrics_are_combined_over_each_episode_and_kept_in_a_checkpoint(n_envs, tmp_path):
    for way, expected in {"sum": 10, "mean": 2.5, "max": 4, "last": 4}.items():
        model = small("PPO", rlnb.make_vec_env(lambda: CountingEnv(4), n_envs))
        rlnb.train(model, 64, metrics={"time": way}, progress_bar=False)
        assert set(model.history["metrics/time"][1]) == {expected}
    model.save(tmp_path / "model")
    loaded = rlnb.load(tmp_path / "model", env=CountingEnv(2)).learn(32)
    assert set(loaded.history["metrics/time"][1]) == {2}


def test_a_metric_that_the_env_never_gives_is_named():
    with pytest.warns(UserWarning, match="no info has had the metric 'tme'.*'time'"):
        rlnb.train(small("PPO", CountingEnv()), 32, metrics=["tme"], progress_bar=False)


def test_baselines_of_train_are_levels_and_do_not_change_the_run():
    plain, model = (small("PPO", CountingEnv(4)) for _ in "ab")
    rlnb.train(plain, 32, progress_bar=False)
    rlnb.train(model, 32, baselines={"rule": lambda obs: 0, "record": 7}, progress_bar=False)
    levels = {name: set(model.history[name][1]) for name in model.history if name.startswith("baseline")}
    assert sorted(map(list, levels.values())) == [[4], [7]]
    np.testing.assert_equal(plain.history["train/loss"], model.history["train/loss"])


class Named(CountingEnv):
    observation_names, action_names = ("clock",), ("wait", "go")


def test_names_reach_the_widgets_and_the_export_of_a_loaded_model(tmp_path):
    small("PPO", rlnb.VecNormalize(rlnb.make_vec_env(Named))).learn(32).save(tmp_path / "model")
    loaded = rlnb.load(tmp_path / "model")
    rlnb.export(loaded, tmp_path / "policy.py")
    assert "clock" in (tmp_path / "policy.py").read_text()
    assert rlnb.play(Named)._setup["observations"] == ["clock"]
    assert "clock" in str(rlnb.inspect_normalizer(loaded).get_state())


def test_actions_that_have_changed_places_are_noticed():
    (swapped := Named()).action_names = ("go", "wait")
    with pytest.warns(UserWarning, match=r"action_names \['wait', 'go'\], and this env has \['go', 'wait'\]"):
        small("PPO", Named()).set_env(swapped)
