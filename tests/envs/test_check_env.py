"""check_env: silent on sound envs, and for each fault an error or a warning with its fix."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import rlnb

from helpers import ACTION_SPACES, IMAGE, OBSERVATION_SPACES, VECTOR, CountingEnv, NoiseEnv, notices

GOOD = np.zeros(3, np.float32)
GOALS = spaces.Dict(observation=VECTOR, achieved_goal=VECTOR, desired_goal=VECTOR)


def patched(space=VECTOR, **attributes):
    env = NoiseEnv(space)
    vars(env).update(attributes)
    return env


def stepping(*result, space=VECTOR):
    return patched(space, step=lambda _: result)


def observing(obs, space=VECTOR):
    return stepping(obs, 0.0, False, False, {}, space=space)


def goal_env(compute_reward):
    obs = {"observation": GOOD, "achieved_goal": GOOD, "desired_goal": GOOD + 1}
    return patched(GOALS, step=lambda _: (obs, -3.0, False, True, {}), compute_reward=compute_reward)


def long_episodes(last=None, middle=GOOD):
    """Episodes of 300 steps, whose last step has these changes."""
    env = NoiseEnv()

    def step(_):
        env.time += 1
        result = {"obs": middle if env.time > 100 else GOOD, "reward": 0.0, "ends": False, "cut": False, "info": {}}
        return tuple((result | {"ends": True} | (last or {}) if env.time == 300 else result).values())

    env.step = step
    return env


def findings(env, **options):
    with notices() as caught:
        rlnb.check_env(env, **options)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    "env",
    [
        *(NoiseEnv(space) for name, space in OBSERVATION_SPACES.items() if name != "matrix64"),
        *(NoiseEnv(IMAGE, ACTION_SPACES[name]) for name in ("multi_discrete", "multi_binary")),
        NoiseEnv(spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (2,))),
        goal_env(lambda achieved, desired, info: -np.abs(achieved - desired).sum(axis=-1)),
        *map(gym.make, ("CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "MountainCarContinuous-v0")),
    ],
    ids=str,
)
def test_a_sound_env_gets_no_word(env):
    assert findings(env) == []


BROKEN = [
    ("CartPole-v1", "an env that is made"),
    (NoiseEnv, "an env that is made"),
    (rlnb.make_vec_env("CartPole-v1"), "is a vec env"),
    (patched(action_space=None), "no action_space"),
    (patched(action_space=3), r"action_space is 3, which is not a space.*Discrete\(3\)"),
    (patched(action_space=["left", "right"]), r"Discrete\(2\)"),
    (patched(observation_space={"a": VECTOR}), r"observation_space is .*spaces.Dict"),
    (long_episodes({"obs": GOOD[:2]}), r"at an episode's end.*shape \(2,\)"),
    (long_episodes({"obs": GOOD + 3}), "at an episode's end.*outside -2.0 to 2.0"),
    (long_episodes({"reward": None}), "the reward None"),
    (patched(reset=lambda: (GOOD, {})), r"old gym API.*takes no seed.*super\(\).reset"),
    (patched(reset=lambda seed=None: GOOD), r"old gym API.*no info.*\(observation, info\)"),
    (stepping(GOOD, 0.0, False, {}), "old gym API.*four values.*terminated, truncated"),
    (TimeLimit(stepping(GOOD, 0.0, False, {}), 5), "four values"),
    (stepping(GOOD, 0.0, False), "not a tuple of 5"),
    (stepping(GOOD, np.ones(1), False, False, {}), "one finite number"),
    (stepping(GOOD, np.nan, False, False, {}), "one finite number"),
    (stepping(GOOD, 0.0, 1, False, {}), r"bool\(terminated\)"),
    (stepping(GOOD, 0.0, False, None, {}), r"bool\(truncated\)"),
    (stepping(GOOD, 0.0, False, False, None), "must be a dict"),
    (observing(GOOD[:2]), r"shape \(2,\).*shape \(3,\)"),
    (observing([0, 0, 0]), r"type list.*np.array"),
    (observing(np.zeros(3)), r"float64, not float32.*astype"),
    (observing(np.float32([0, 5, 9])), r"observation\[1\] is 5.0, outside -2.0 to 2.0 \(2 of 3"),
    (observing(np.float32([0, 0, np.inf]), spaces.Box(-np.inf, np.inf, (3,))), r"observation\[2\] is not finite"),
    (observing(3, spaces.Discrete(3)), r"is 3, and Discrete\(3\)"),
    (observing({"a": GOOD}, spaces.Dict(a=VECTOR, b=VECTOR)), r"without \['b'\]"),
    (observing({"a": GOOD, "c": 1}, spaces.Dict(a=VECTOR)), r"keys \['c'\].*put them in info"),
    (observing({"a": GOOD + 3}, spaces.Dict(a=VECTOR)), r"observation\['a'\]\[0\] is 3.0"),
    (NoiseEnv(action_space=spaces.Box(-np.inf, 1)), "finite lower and upper"),
    (goal_env(lambda *_: 0.0), "reward -3.0, but compute_reward gives 0.0"),
    (goal_env(lambda achieved, desired, _: -np.abs(achieved - desired).sum()), "axis=-1"),
    (goal_env(lambda achieved, desired, info: info.get("reward", -3.0)), "failed on 2 goals at once"),
    (patched(render_mode="rgb_array", render=lambda: np.zeros((4, 4, 3))), r"float64 array.*uint8"),
]


@pytest.mark.parametrize(("env", "message"), BROKEN, ids=[message for _, message in BROKEN])
def test_a_broken_contract_raises(env, message):
    before = repr(env)
    with pytest.raises(rlnb.UsageError, match=f"(?s){message}") as caught:
        rlnb.check_env(env, warn=False, skip_render_check=False)
    assert isinstance(caught.value, TypeError) == ("no seed" in message) and repr(env) == before


def unseeded(method):
    generator = np.random.default_rng(0)
    rest = ({},) if method == "reset" else (0.0, False, True, {})
    return patched(time=0, **{method: lambda *_, **__: (generator.random(3, np.float32), *rest)})


HINDERED = [
    (NoiseEnv(spaces.Box(0, 1, (40, 40, 3))), ["uint8 from 0 to 255"]),
    (NoiseEnv(spaces.Dict(eye=spaces.Box(0, 255, (3, 20, 40), np.uint8))), [r"\['eye'\] is an image of 20x40"]),
    (NoiseEnv(spaces.Box(0, 255, (40, 40), np.uint8)), [r"\(height, width, channels\)"]),
    (NoiseEnv(spaces.Text(4)), ["Text.*ObservationWrapper"]),
    (NoiseEnv(spaces.Dict(a=spaces.Sequence(VECTOR))), ["Sequence.*ObservationWrapper"]),
    (NoiseEnv(spaces.Graph(VECTOR, None)), ["Graph.*ObservationWrapper"]),
    (NoiseEnv(action_space=spaces.Tuple([spaces.Discrete(2)])), ["ActionWrapper"]),
    (NoiseEnv(action_space=spaces.Box(0, 100, (2,), np.float64)), ["RescaleAction", "float32"]),
    (NoiseEnv(GOALS), ["needs compute_reward"]),
    (NoiseEnv(spaces.Dict(desired_goal=VECTOR)), ["both of the keys"]),
    (CountingEnv(), ["An observation changed.*Return a copy", "An info changed"]),
    (long_episodes(middle=GOOD + 3), ["After 101 steps.*outside -2.0 to 2.0"]),
    (observing(GOOD), ["No episode ended in .* random steps.*TimeLimit"]),
    (patched(reset=lambda seed=None: (GOOD, {}), step=lambda _: (GOOD, 0, True, False, {})), ["takes no options"]),
    (unseeded("reset"), [r"two different observations.*super\(\).reset"]),
    (unseeded("step"), ["same seed and actions"]),
]


@pytest.mark.parametrize(("env", "messages"), HINDERED, ids=[messages[0] for _, messages in HINDERED])
def test_a_hindrance_only_warns(env, messages):
    found = findings(env)
    assert len(found) == len(messages) and all(map(re.search, messages, found)), found
    assert findings(env, warn=False) == []


def test_render_is_called_only_on_request():
    assert findings(gym.make("CartPole-v1", render_mode="rgb_array"), skip_render_check=False) == []
    assert "render_mode is None" in findings(NoiseEnv(), skip_render_check=False)[0]
    assert findings(patched(render_mode="rgb_array", render=pytest.fail)) == []
