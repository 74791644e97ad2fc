"""Replay buffers, against plain Python lists of what was added."""

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import rlnb
from rlnb.buffers import memory
from rlnb.buffers.prioritized import SumTree

from helpers import IMAGE, CountingEnv, NoiseEnv, small

NUMBER = spaces.Box(0, 1e6, (1,), np.float32)
GOALS = spaces.Dict(dict.fromkeys(["observation", "achieved_goal", "desired_goal"], NUMBER))
# Each step of each env continues, ends its episode, or hits a time limit.
stories = st.integers(1, 3).flatmap(
    lambda n: st.lists(st.lists(st.sampled_from("...et"), min_size=n, max_size=n), min_size=1, max_size=40)
)


def fill(buffer, story, wrap=lambda value: value):
    """Step s of env e has the id 10 s + e, as its observation, action and reward. An episode ends at id + 0.5."""
    for step, events in enumerate(story):
        ids, dones = 10.0 * step + np.arange(len(events)), np.array([event != "." for event in events])
        infos = [{"TimeLimit.truncated": event == "t", "id": ids[env]} for env, event in enumerate(events)]
        buffer.add(wrap(ids[:, None]), wrap(np.where(dones, ids + 0.5, ids + 10)[:, None]), ids, ids, dones, infos)


@given(stories, st.integers(1, 12), st.integers(1, 4), st.booleans(), st.booleans())
@settings(max_examples=200)
def test_samples_are_what_was_added(story, rows, n_steps, compact, prioritized):
    n_envs, cls = len(story[0]), rlnb.PrioritizedReplayBuffer if prioritized else rlnb.ReplayBuffer
    buffer = cls(rows * n_envs, NUMBER, NUMBER, "cpu", n_envs, optimize_memory_usage=compact)
    buffer.n_steps, buffer.gamma, buffer.generator = n_steps, 0.5, np.random.default_rng(0)
    fill(buffer, story)
    batch, seen = buffer.sample(600), set()
    for row, first in enumerate(batch.observations[:, 0].int().tolist()):
        (step, env), total, count = divmod(first, 10), 0.0, 0
        while count < n_steps and step + count < len(story) and (count == 0 or story[step + count - 1][env] == "."):
            total, count = total + 0.5**count * (first + 10 * count), count + 1
        event, last = story[step + count - 1][env], first + 10 * (count - 1)
        got = [column[row].item() for column in (batch.actions, batch.rewards, batch.dones, batch.next_observations)]
        assert got == [first, total, event == "e", last + (10 if event == "." else 0.5)]
        assert batch.discounts is None if n_steps == 1 else batch.discounts[row] == 0.5**count
        seen.add(first)
    assert seen == {10 * step + env for step in range(len(story))[-rows:] for env in range(n_envs)}


@pytest.mark.parametrize("shape", [(6,), (2, 3), (1, 6), (1, 2, 3)])
def test_one_envs_step_may_come_in_any_shape(shape):
    space, values = spaces.Box(0, 9, (2, 3)), np.arange(6).reshape(shape)
    buffer = rlnb.ReplayBuffer(4, space, space, "cpu")
    buffer.add(values, values.tolist(), values, 1.0, False, [{}])
    for column in (buffer.observations, buffer.next_observations, buffer.actions):
        assert column[0].ravel().tolist() == list(range(6))


class GoalEnv(gym.Env):
    observation_space, action_space = GOALS, NUMBER

    def compute_reward(self, achieved, desired, infos):
        self.infos = infos
        return -1 - np.abs(achieved - desired)[:, 0]


@given(stories, st.integers(6, 14), st.sampled_from(["future", "final", "episode"]), st.booleans())
@settings(max_examples=200)
def test_hindsight_goals_come_from_the_same_episode(story, rows, strategy, compact):
    story = [
        ["t" if step % 6 == 5 and event == "." else event for event in events] for step, events in enumerate(story)
    ]
    n_envs, env = len(story[0]), rlnb.DummyVecEnv([GoalEnv])
    options = {"goal_selection_strategy": strategy, "optimize_memory_usage": compact, "copy_info_dict": True}
    buffer = rlnb.HerReplayBuffer(rows * n_envs, GOALS, NUMBER, env, "cpu", n_envs, **options)
    buffer.generator = np.random.default_rng(0)
    fill(buffer, story, lambda ids: {"observation": ids, "achieved_goal": ids, "desired_goal": 0 * ids - 7})
    oldest, allowed = max(len(story) - rows, 0), set()
    for index in range(n_envs):
        ends = [-1] + [step for step, events in enumerate(story) if events[index] != "."]
        for before, end in zip(ends, ends[1:], strict=False):  # noqa: RUF007
            steps = range(max(before + 1, oldest), end + 1)
            for step in steps:
                sources = {"future": range(step, end + 1), "final": [end], "episode": steps}[strategy]
                allowed |= {(10 * step + index, 10 * s + index + (0.5 if s == end else 10)) for s in sources}
    if not allowed:
        with pytest.raises(rlnb.UsageError, match="finished episode"):
            buffer.sample(1)
        return
    batch = buffer._draw(5000, None)
    ids, goals = batch.observations["observation"][:, 0], batch.observations["desired_goal"][:, 0]
    assert set(zip(ids[:4000], goals[:4000], strict=True)) == allowed
    np.testing.assert_array_equal(batch.next_observations["desired_goal"][:, 0], goals)
    np.testing.assert_array_equal(
        batch.rewards[:4000], -1 - np.abs(batch.next_observations["achieved_goal"][:, 0] - goals)[:4000]
    )
    assert [info["id"] for info in env.envs[0].infos] == ids[:4000].tolist()
    assert (goals[4000:] == -7).all() and (batch.rewards[4000:] == ids[4000:]).all()


@given(st.lists(st.sampled_from([0.0, 0.0, 1.0, 2.5, 1e-9]), min_size=1, max_size=50), st.sampled_from([1, 30]))
def test_the_sum_tree_finds_what_a_cumulative_sum_does(values, repeats):
    values = np.array([1.0, *values] * repeats)
    tree = SumTree(len(values))
    tree.set(np.arange(len(values)), values)
    points = np.random.default_rng(0).random(200) * tree.total
    np.testing.assert_array_equal(tree.find(points), values.cumsum().searchsorted(points, side="right"))
    assert values[tree.find(np.array([0, tree.total]))].all()


def test_priorities_and_weights_worked_by_hand():
    buffer = rlnb.PrioritizedReplayBuffer(9, NUMBER, NUMBER, "cpu", alpha=0.5, beta=0.5, min_priority=1e-12)
    fill(buffer, ["..."[:1]] * 3)
    buffer.update_priorities(np.arange(3), np.array([1.0, -4.0, 16.0]))
    buffer.add([30], [40], [0], [0], [False], [{}])
    batch = buffer.sample(1100)
    np.testing.assert_allclose(np.bincount(batch.indices), [100, 200, 400, 400], atol=1)
    np.testing.assert_allclose(batch.weights[:, 0], np.array([1, 2, 4, 4])[batch.indices] ** -0.5, rtol=1e-5)
    buffer.progress_remaining = 0.0
    assert buffer.sample(11).weights.min() == pytest.approx(0.25)


def test_dqn_sets_priorities_from_its_errors(engine):
    model = small("DQN", replay_buffer_class=rlnb.PrioritizedReplayBuffer, engine=engine, learning_rate=0, gamma=0)
    buffer = model.learn(40).replay_buffer
    model.train(100)
    values = model.q_net(buffer.to_torch(buffer.observations[:40, 0])).detach().numpy()
    errors = np.abs(np.take_along_axis(values, buffer.actions[:40, 0], axis=1)[:, 0] - 1)
    np.testing.assert_allclose(buffer._tree.leaves[:40], (errors + 1e-6) ** 0.6, rtol=1e-4)


def test_raw_steps_are_stored_and_normalised_when_sampled():
    env = rlnb.VecNormalize(rlnb.make_vec_env(CountingEnv, 2), clip_obs=0.5)
    buffer = small("DQN", env, train_freq=1).learn(12).replay_buffer
    assert buffer.observations[:6, 1, 0].tolist() == [0, 1, 2, 0, 1, 2]
    assert buffer.next_observations[:6, 1, 0].tolist() == [1, 2, 3, 1, 2, 3]
    assert (buffer.rewards[:6] == 1).all() and buffer.timeouts[:6, 0].tolist() == [0, 0, 1, 0, 0, 1]
    env.obs_rms.mean[:], env.obs_rms.var[:], env.ret_rms.var, env.clip_obs = 1, 4, 16, 10
    batch = buffer.sample(99, env)
    assert set(batch.observations.ravel().tolist()) == {-0.5, 0, 0.5} and (batch.rewards == 0.25).all()
    assert not batch.dones.any()


@pytest.mark.parametrize("normalized", [[], ["vector"], ["image", "vector"]])
def test_images_stay_uint8_whatever_is_normalised(normalized):
    space = spaces.Dict({"image": IMAGE, "vector": NUMBER})
    env = rlnb.VecNormalize(rlnb.make_vec_env(lambda: NoiseEnv(space, limit=3)), norm_obs_keys=normalized)
    model = small("DQN", env, policy_kwargs={"net_arch": [4], "features_extractor_class": rlnb.FlattenExtractor}).learn(
        12
    )
    stored = model.replay_buffer.observations
    assert stored["image"].dtype == np.uint8 and stored["image"][:12].std() > 50 and stored["vector"][:12].max() > 1e4
    assert stored["image"].shape[2:] == model.observation_space["image"].shape and model._n_updates == 1


def test_frames_stacked_outside_the_normaliser_are_refused():
    with pytest.raises(rlnb.UsageError, match="make VecNormalize the outermost"):
        small("SAC", rlnb.VecFrameStack(rlnb.VecNormalize(rlnb.make_vec_env("Pendulum-v1")), 2))


def test_memory_is_taken_as_the_buffer_fills(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 3 * 10**9)
    small("DQN", rlnb.FakeImageEnv()).learn(4)  # What a first run imports or compiles takes memory too.
    model = small("DQN", rlnb.FakeImageEnv(), learning_starts=10**6)
    assert model.replay_buffer.observations.nbytes == 0
    before = psutil.Process().memory_info().rss
    model.learn(100_000, lambda *_: model.num_timesteps < 100)
    assert model.replay_buffer.observations.nbytes > 7e8 and psutil.Process().memory_info().rss - before < 1e8


def test_a_run_that_would_not_fit_is_refused_with_a_size_that_does(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**9)
    model = small("DQN", rlnb.FakeImageEnv()).learn(12)
    with pytest.raises(MemoryError, match=r"1,000,000 transitions, which needs 14.1 GB.* 1.0 GB .*buffer_size=57_000"):
        model.learn(5e6)
    assert model.num_timesteps == 12 and not model._has_work()
    model.buffer_size = 57_000
    assert model.learn(5e6, lambda *_: False).replay_buffer.size() == 13


def test_a_buffer_that_holds_steps_is_not_reshaped_silently():
    model = small("DQN", buffer_size=10).learn(12)
    with pytest.raises(rlnb.UsageError, match="reset"):
        model.buffer_size = 20
    model.set_env(rlnb.make_vec_env("CartPole-v1", 2))
    with pytest.raises(rlnb.UsageError, match="steps of 1 envs, and the model now has 2"):
        model.learn(8)
    model.replay_buffer.reset()
    assert model.buffer_size == 10 and model.learn(16).replay_buffer.rewards.shape == (5, 2)
