"""The player's Python API, which envs it may step or copy, and the dashboard's preview and sliders."""

import os
import pickle
import random
import threading
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlnb
from rlnb.notebook.dashboard import sliders
from rlnb.notebook.dashboard.dashboard import DashboardWidget
from rlnb.notebook.dashboard.preview import Preview
from rlnb.notebook.player import snapshots
from rlnb.notebook.player.action_controls import describe_controls
from rlnb.notebook.player.throttle import Throttle
from rlnb.notebook.stepping.labels import action_names

from helpers import (
    ACTION_SPACES,
    IMAGE,
    OBSERVATION_SPACES,
    AtStep,
    CountingEnv,
    NoiseEnv,
    assert_same_weights,
    policy_for,
    small_ppo,
    threads_since,
    wait_for,
)


@pytest.fixture
def play():
    players, before = [], threading.enumerate()
    yield lambda *arguments: players.append(rlnb.play(*arguments)) or players[-1]
    for player in players:
        player.close()
    assert not threads_since(before, "rlnb-env", "rlnb-player")


def policy_outputs(player):
    shown = player._snapshot["policy"]
    return *(np.frombuffer(shown[name] or b"", "<f4") for name in ("numbers", "spreads")), float(shown["value"])


class Robot(CountingEnv):
    made = 0

    def __new__(cls):  # Copying calls this too.
        cls.made += 1
        return super().__new__(cls)


class GlobalRandomEnv(NoiseEnv):
    """Draws from the global generators."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.normal() + random.random(), *rest


@pytest.mark.parametrize("mode", [None, "human", "rgb_array"])
def test_an_episode_is_gymnasiums_own_to_its_last_frame_and_opens_no_window(play, mode, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("pygame.display.set_mode", lambda *_: pytest.fail("A window was opened."))
    env, twin = gym.make("CartPole-v1", render_mode=mode), gym.make("CartPole-v1", render_mode="rgb_array")
    player, terminated = play(env), False
    player.reset(seed=5)
    twin.reset(seed=5)
    while not terminated:
        player.step(1)
        obs, _, terminated, _, _ = twin.step(1)
        np.testing.assert_array_equal(player.observation, obs)
    np.testing.assert_array_equal(player.frame, twin.render())
    assert player._snapshot["tiles"][0]["ending"] == "terminated" and env.render_mode == mode
    player.step(0)
    assert player._snapshot["step"] == 1


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("normalised_first", [True, False])
def test_a_bare_id_gets_the_models_stack_and_statistics(play, normalised_first, loaded, tmp_path):
    def wrapped():
        env, stack = rlnb.make_vec_env("Pendulum-v1"), partial(rlnb.VecFrameStack, n_stack=3)
        return stack(rlnb.VecNormalize(env)) if normalised_first else rlnb.VecNormalize(stack(env))

    model, twin = small_ppo(wrapped(), learning_rate=0.01).learn(64), wrapped()
    rlnb.sync_envs_normalization(model.env, twin)
    rlnb.unwrap_vec_normalize(twin).training = False
    if loaded:
        model.save(tmp_path / "model")
        model = rlnb.load(tmp_path / "model")
    with closing(rlnb.inspect_normalizer(model)) as inspector:
        assert inspector._statistics["samples"] > 0
    player = play("Pendulum-v1", model)
    player.reset(seed=1)
    twin.seed(1)
    obs = twin.reset()
    for _ in range(5):
        player.step()
        obs = twin.step(model.predict(obs, deterministic=True)[0])[0]
        np.testing.assert_allclose(np.frombuffer(player._snapshot["normalised"], "<f4"), obs[0], atol=1e-5)


@pytest.mark.parametrize("observations", [*OBSERVATION_SPACES.values(), IMAGE], ids=[*OBSERVATION_SPACES, "image"])
def test_every_kind_of_space_is_played(play, observations):
    for actions in ACTION_SPACES.values():
        make = partial(NoiseEnv, observations, actions)
        player = play(make, rlnb.A2C(policy_for(observations), make()))
        for actor in ("deterministic", "sampled", "random"):
            player._do_set(actor=actor)
            player.step()
        player.step(actions.sample())
        assert observations.contains(player.observation)
        assert len(policy_outputs(player)[0]) == len(player._setup["outputs"])
        assert len(player._snapshot["raw"]) == 4 * len(player._setup["observations"])
        assert ("picture" in player._snapshot["tiles"][0]) == (observations is IMAGE) != ("trace" in player._snapshot)


@torch.no_grad()
def test_each_algorithm_shows_its_own_networks_numbers(play):
    def shown(cls, env_id):
        model = cls("MlpPolicy", env_id, seed=0, policy_kwargs={"net_arch": [8]})
        player = play(env_id, model)
        player.reset(seed=0)
        return model, torch.tensor(player.observation)[None], *policy_outputs(player)

    model, obs, numbers, _, value = shown(rlnb.DQN, "CartPole-v1")
    np.testing.assert_allclose([*numbers, value], [*model.q_net(obs)[0], model.q_net(obs).max()], rtol=1e-3)
    model, obs, numbers, spreads, value = shown(rlnb.PPO, "Pendulum-v1")
    expected = [model.policy(obs, deterministic=True)[0].item(), 1, model.policy.predict_values(obs).item()]
    np.testing.assert_allclose([*numbers, *spreads, value], expected, rtol=1e-3)
    for cls in (rlnb.TD3, rlnb.DDPG, rlnb.SAC):
        model, obs, numbers, spreads, value = shown(cls, "Pendulum-v1")
        action = model.act(obs.numpy())
        expected = [action.item(), min(model.critic(obs, torch.tensor(action / 2))).item()]
        np.testing.assert_allclose([*numbers, value], expected, rtol=1e-3)
    low, high = np.quantile(model.predict(obs.numpy().repeat(20_000, 0))[0], [0.1587, 0.8413])
    assert spreads.tolist() == pytest.approx([(high - low) / 2], rel=0.05)


@pytest.mark.parametrize("actor", ["sampled", "random"])
def test_a_seed_fixes_the_sampled_and_random_actions(play, actor):
    player = play("Pendulum-v1", small_ppo("Pendulum-v1"))
    player._do_set(actor=actor)

    def first_action(seed):
        player.reset(seed=seed)
        player.step()
        return player._snapshot["action"]

    assert first_action(0) == first_action(0) != first_action(1)


def test_mujoco_draws_without_a_screen_for_several_envs_and_from_any_thread(play):
    drivers = {name: os.environ.get(name) for name in ("MUJOCO_GL", "SDL_VIDEODRIVER")}
    player = play(rlnb.make_vec_env("InvertedPendulum-v5", 2, env_kwargs={"width": 64, "height": 64}))
    player.reset(seed=0)
    thread = threading.Thread(target=lambda: [player.step([[3], [-3]]) for _ in range(2)])
    thread.start(), thread.join()
    first, second = np.split(player.frame, 2)
    assert first.std() > 5 and second.std() > 5 and not np.array_equal(first, second)
    assert drivers == {name: os.environ.get(name) for name in drivers}


def test_a_copy_has_the_training_envs_wrappers_and_settings_and_writes_no_files(play, tmp_path):
    # The time limit must be inside the Monitor, or it would see no episode end and have nothing to write.
    short, clipped = {"max_episode_steps": 2}, partial(gym.wrappers.ClipReward, min_reward=3, max_reward=4)
    env = rlnb.make_vec_env("Pendulum-v1", 2, monitor_dir=tmp_path, env_kwargs=short, wrapper_class=clipped)
    env.set_attr("max_speed", 0.01)
    env.reset()
    player = play(env, small_ppo(env))
    player.step(), player.step()
    assert [tile["previous"] for tile in player._snapshot["tiles"]] == [{"ending": "truncated", "return": "6"}] * 2
    player.step()
    assert np.abs(player.observation[:, 2]).max() <= 0.011 and player.frame.shape == (1000, 500, 3)
    assert env.get_attr("total_steps") == [0, 0] and len(rlnb.load_results(tmp_path)) == 0


def test_envs_in_other_processes_are_made_again_from_their_specs(play):
    far = rlnb.make_vec_env("Pendulum-v1", 2, env_kwargs={"g": 3.0}, wrapper_class=gym.wrappers.TimeAwareObservation)
    # All that a vec env with workers offers: no `envs`, and it must not be stepped.
    moves = dict.fromkeys(("reset", "step_async", "step_wait"), pytest.fail)
    player = play(SimpleNamespace(num_envs=2, get_attr=far.get_attr, **moves))
    player.step()
    assert player.observation[:, 3].tolist() == [1, 1] and player._runner.base_env.g == 3 and player.frame is not None


def test_an_env_that_may_exist_only_once_is_never_copied(tmp_path):
    model = small_ppo(rlnb.VecNormalize(rlnb.make_vec_env(Robot)))
    made, clips = Robot.made, []
    for call in (partial(rlnb.play, model.env, model), partial(rlnb.record, model, tmp_path / "robot.gif")):
        with pytest.raises(rlnb.UsageError, match=r"Robot is not one of Gymnasium's own.*function that makes"):
            call()
    inspector = rlnb.inspect_normalizer(model)
    with pytest.raises(rlnb.UsageError, match="env=make_env"):
        inspector._do_step(1)
    inspector.close()
    # A wrapper of the user's own may do anything too.
    for watched in (model, small_ppo(AtStep(gym.make("CartPole-v1"), [1], pytest.fail))):
        Preview(watched, None).start(clips.append)
    assert all("preview_env" in clip["note"] for clip in clips) and len(clips) == 2
    assert Robot.made == made and model.env.get_attr("total_steps") == [0]


def test_the_preview_shows_a_given_env_and_its_failure(monkeypatch):
    for budget in ("FREE_SECONDS", "MAX_RECORDING_SECONDS"):  # A busy machine would get fewer, shorter clips.
        monkeypatch.setattr(f"rlnb.notebook.dashboard.preview.{budget}", float("inf"))
    model, clips = small_ppo(), []
    preview = Preview(model, lambda: AtStep(gym.make("CartPole-v1", max_episode_steps=7), [9], lambda: 1 / 0))
    preview.start(clips.append)
    wait_for(lambda: len(clips) == 2)
    model.learn(32)
    wait_for(lambda: len(clips) == 3)
    preview.close()
    assert clips[1]["caption"] == "at 0 steps · return 7" and len(clips[1]["frames"]) == 3
    assert "ZeroDivisionError" in clips[2]["note"]


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
def test_watching_from_other_threads_changes_no_weight_even_through_global_generators(algorithm):
    make = partial(GlobalRandomEnv, action_space=ACTION_SPACES["box" if algorithm == "SAC" else "discrete"])
    settings = {"n_steps": 32, "batch_size": 16} if algorithm == "PPO" else {"learning_starts": 20, "batch_size": 8}

    def new_model():
        env = rlnb.VecNormalize(rlnb.make_vec_env(make))
        return getattr(rlnb, algorithm)("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [8]}, **settings)

    model = new_model()
    player, inspector = rlnb.play(make, model), rlnb.inspect_normalizer(model, env=make)
    player._do_set(actor="sampled")
    # Training pauses by itself every few steps, so that the widgets get their turns on any machine.
    run = rlnb.train(model, 96, background=True, callback=lambda *_: model.num_timesteps % 8 or model._control.pause())
    for steps in range(8, 96, 8):
        wait_for(lambda steps=steps: model.num_timesteps == steps and run.state == "paused")
        run.resume()
        player.step()
        inspector._tick()
    inspector._do_step(5)
    wait_for(lambda: run.state == "paused")
    run.resume()
    player.close(), inspector.close(), run.wait()
    assert not inspector._error
    assert_same_weights(model, new_model().learn(96))


def test_a_borrowed_env_is_given_up_to_training_and_left_open(play):
    env = CountingEnv(100)
    env.close = pytest.fail
    player = play(env)
    player.step(0)
    assert env.obs == 1
    run = rlnb.train(small_ppo(env), 10**9, background=True, progress_bar=False)
    with pytest.raises(rlnb.UsageError, match="begun to train on this env"):
        player.step()
    run.stop()


def test_ten_times_the_steps_leave_messages_and_memory_bounded(play, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOTS", 100)
    player, sizes = play(CountingEnv(10**6)), []
    for steps in (120, 1080):
        for _ in range(steps):
            player.step()
        sizes.append([len(pickle.dumps(player._snapshot)), player._buffer.size])
    assert (np.array(sizes[1]) < 1.1 * np.array(sizes[0])).all()
    player._do_rewind(0)
    assert player._snapshot["step"] == 1101
    monkeypatch.setattr(snapshots, "MAX_BYTES", 50_000)
    pictures = play(gym.make("Pendulum-v1"))
    for _ in range(30):
        pictures.step()
        assert pictures._buffer.size <= 50_000
    assert pictures._buffer.first > 0


def test_rewind_reaches_earlier_episodes_and_a_trace_stays_within_one(play):
    player = play(CountingEnv(3))
    player.reset(), player.reset()
    for _ in range(5):
        player.step()
    seen = []
    for position in range(player._snapshot["last"] + 1):
        player._do_rewind(position)
        shown = player._snapshot
        seen.append((shown["step"], bool(shown["tiles"][0]["ending"]), len(shown["trace"]) // len(shown["raw"])))
    assert seen == [(step, step == 3, step + 1) for step in (0, 1, 2, 3, 0, 1, 2)]


def test_the_outputs_follow_edited_weights_once_they_are_at_rest(play):
    player = play("CartPole-v1", model := small_ppo())
    for bias in ([5, -5], [-5, 5]):
        before = policy_outputs(player)[0]
        model.policy.action_net.bias.data = torch.tensor(bias, dtype=torch.float32)
        player._poll_policy()
        np.testing.assert_array_equal(policy_outputs(player)[0], before)
        player._poll_policy()
        assert policy_outputs(player)[0][np.argmax(bias)] > 0.99 and player._snapshot["last"] == 0


def test_ten_times_the_steps_leave_the_dashboard_and_the_inspector_bounded(monkeypatch):
    monkeypatch.setattr("rlnb.metrics.history.CAPACITY", 100)
    model, sizes = rlnb.A2C("MlpPolicy", rlnb.VecNormalize(rlnb.make_vec_env(CountingEnv)), n_steps=3), []
    for steps in (300, 2700):
        charts, inspector = (
            DashboardWidget(rlnb.train(model, steps, progress_bar=False)),
            rlnb.inspect_normalizer(model),
        )
        charts.refresh()
        states = [charts._base, charts._status, inspector._statistics, model.history]
        sizes.append(np.array([len(pickle.dumps(state)) for state in states]))
        charts.close(), inspector.close()
    assert sizes[0][0] > 10_000 and (sizes[1] < 1.2 * sizes[0]).all()


def test_playing_waits_for_a_browser_that_does_not_acknowledge(play):
    player = play(CountingEnv(10**6))
    player._do_play()
    for _ in range(2):
        wait_for(lambda: player._throttle.is_stalled(time.monotonic()))
        sent = player._snapshot["number"]
        player._autoplay.join(0.3)
        # One more may have been under way.
        assert player._snapshot["number"] <= sent + 1
        player._do_acknowledge(player._snapshot["number"], player._snapshot["sent"])
        wait_for(lambda sent=sent: player._snapshot["number"] > sent + 1)


def test_a_page_that_was_hidden_resumes_at_full_speed():
    throttle = Throttle()
    stamp = throttle.stamp(0.0)
    assert throttle.is_stalled(60.0)
    throttle.acknowledge(stamp["number"], stamp["sent"], 60.0)
    assert not throttle.is_stalled(60.0) and throttle.next_at <= 60.0


def simulated_browser(throttle, seconds_per_snapshot, start):
    """Play 20 s at 50 snapshots a second. Return (time, lag, was acknowledged) for each one of the last 10 s."""
    now, drawn, acked, acked_at, acks, snapshots = start, start, 0, 0, [], []
    while now < start + 20 or acks:
        if acks and (acks[0][2] <= now or throttle.is_stalled(now) or now >= start + 20):
            now = max(now, acks[0][2])
            throttle.acknowledge(*acks.pop(0))
        elif now < throttle.next_at:
            now = throttle.next_at
        else:
            stamp, drawn = throttle.stamp(now), max(drawn, now) + seconds_per_snapshot
            if is_acked := stamp["ack_requested"] > acked or (drawn - now > 0.2 and drawn > acked_at + 0.5):
                acked, acked_at = stamp["number"], drawn
                acks.append((acked, now, drawn))
            snapshots.append((now, drawn - now, is_acked))
            now += 0.02
    return np.array([snapshot for snapshot in snapshots if snapshot[0] > start + 10])


@pytest.mark.parametrize("seconds_per_snapshot", [0.025, 0.03, 0.04, 0.06, 0.1])
def test_a_slow_browser_gets_what_it_can_draw_and_a_quick_one_gets_all(seconds_per_snapshot):
    throttle = Throttle()
    slow = simulated_browser(throttle, seconds_per_snapshot, start=0)
    assert slow[:, 1].max() < 0.5 and len(slow) > 0.25 * 10 / seconds_per_snapshot
    quick = simulated_browser(throttle, 0.005, start=21)
    assert len(quick) >= 499 and quick[:, 2].sum() < 15


@pytest.mark.parametrize(
    ("cls", "settings", "hyperparameter"),
    [
        (rlnb.A2C, {}, "ent_coef"),
        (rlnb.DQN, {}, "exploration_final_eps"),
        (rlnb.SAC, {}, "target_entropy"),
        (rlnb.SAC, {"ent_coef": 0.9}, "ent_coef"),
        (rlnb.TD3, {"learning_rate": 0}, "target_policy_noise"),
        (rlnb.DDPG, {}, "tau"),
    ],
)
def test_each_algorithms_sliders_start_at_its_settings_and_reach_their_ends(cls, settings, hyperparameter):
    model = cls(
        "MlpPolicy", "CartPole-v1" if cls is rlnb.DQN else "Pendulum-v1", policy_kwargs={"net_arch": []}, **settings
    )
    described = sliders.describe(model)
    assert [(s["name"], s["value"]) for s in described] == [
        (n, getattr(model, n)) for n in ("learning_rate", hyperparameter)
    ]
    for slider in described:
        for end in ("low", "high"):
            sliders.set_hyperparameter(model, slider["name"], slider[end])
            assert getattr(model, slider["name"]) == slider[end] == model.history[f"change/{slider['name']}"][1][-1]


def test_action_names_give_keys():
    class Console(CountingEnv):
        def get_action_meanings(self):
            return ["UPRIGHTFIRE", "NOOP", "pickup"]

    controls = describe_controls(action_names(Console(), space := gym.spaces.Discrete(3, start=1)), space)
    assert [button["keys"] for button in controls["buttons"]] == [["ArrowUp", "ArrowRight", " "], [], []]
    assert controls["idle"] == 2


@pytest.mark.parametrize(
    ("env_id", "settings", "last"),
    [
        ("LunarLander-v3", {}, "right engine"),
        ("LunarLander-v3", {"continuous": True}, "side engines"),
        ("CarRacing-v3", {}, "brake"),
        ("CarRacing-v3", {"continuous": False}, "brake"),
    ],
)
def test_each_variant_of_an_env_has_its_own_action_names(env_id, settings, last):
    env = gym.make(env_id, **settings)
    assert action_names(env.unwrapped, env.action_space)[-1] == last


def test_action_names_may_be_an_array():
    assert action_names(SimpleNamespace(action_names=np.array(["a", "b"])), gym.spaces.Discrete(2)) == ["a", "b"]


def test_sliders_for_actions_without_bounds_stay_inside_the_space():
    space = gym.spaces.Box(np.float32([-np.inf, 5, -np.inf, -3e38, -2]), np.float32([np.inf, np.inf, -5, 3e38, 0]))
    described = describe_controls(list("abcde"), space)["sliders"]
    assert [(each["low"], each["high"]) for each in described] == [(-1, 1), (5, 6), (-6, -5), (-1, 1), (-2, 0)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda play: play(small_ppo()), "env first"),
        (lambda play: play("CartPole-v1", "model.zip"), r"rlnb.load\(path\)"),
        (lambda play: play("Cartpole"), "Did you mean 'CartPole-v1'"),
        (lambda play: play(3), "env must be an id"),
        (lambda play: play("Acrobot-v1", small_ppo()), "Observation spaces do not match"),
        (lambda play: play(CountingEnv).step(2), "not in the env's action space"),
        (lambda play: play(CountingEnv).step(0.5), "not in the env's action space"),
        (lambda play: play(rlnb.make_vec_env(CountingEnv, 2)).step(1), "one action for each of the 2"),
        (lambda play: play(CountingEnv).reset(-1), "seed=-1"),
        (lambda play: (player := play(CountingEnv)).close() or player.step(), "closed"),
        (lambda _: Preview(small_ppo(), True), "Leave it out"),
        (lambda _: Preview(small_ppo(), "Acrobot-v1"), "do not match"),
    ],
)
def test_misuse_is_explained(play, call, message):
    with pytest.raises(rlnb.UsageError, match=message):
        call(play)
