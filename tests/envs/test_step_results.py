"""Every entrance takes the same results of `step`, and refuses the same ones."""

from types import MappingProxyType

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces

import rlnb

from helpers import VECTOR, NoiseEnv, notices, small

ROW = np.float32([0.5, -1, 2])
TABLE = pd.DataFrame({"price": [0.5], "change": [-1], "count": np.array([2], object)})


class Scripted(gym.Env):
    """Episodes of four steps that pay 2 each. `each` changes every step's result, and `last` the last one's."""

    action_space = spaces.Discrete(2)

    def __init__(self, each=None, last=None, space=VECTOR):
        self.each, self.last, self.observation_space = each or {}, last or {}, space

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.each.get("obs", ROW), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        result = {"obs": ROW, "reward": 2.0, "terminated": over, "truncated": False, "info": {}} | self.each
        return tuple((result | self.last if over else result).values())


def bare(env):
    return rlnb.DummyVecEnv([lambda: env])


def trained(env):
    return [(each["r"], each["l"]) for each in small("A2C", env, engine="torch").learn(10).ep_info_buffer]


def evaluated(env):
    model = small("A2C", Scripted(), engine="torch")
    return list(zip(*rlnb.evaluate_policy(model, env, 2, warn=False, return_episode_rewards=True), strict=True))


ENTRANCES = {
    "training": trained,
    "training with no Monitor": lambda env: trained(bare(env)),
    "evaluation": evaluated,
    "evaluation with a Monitor": lambda env: evaluated(rlnb.Monitor(env)),
}
circular = {}
circular["self"] = circular
UNMISTAKABLE = [
    *({"each": {"obs": obs}} for obs in (ROW[None], ROW[:, None], TABLE, TABLE.iloc[0])),
    *({"each": {"reward": reward}} for reward in ([2], pd.Series([2.0]), torch.tensor([2.0]), np.full((1, 1), 2))),
    *({"each": {"truncated": flag}} for flag in (None, np.uint8(0), np.array([False]), pd.Series([False]))),
    *({"each": {"info": info}} for info in (None, TABLE.iloc[0], MappingProxyType({"a": 1}), circular)),
    *({"each": {"info": {"episode": value}}} for value in (7, "pilot", {"number": 7})),
    *({"last": {"obs": obs}} for obs in (ROW[:2], None)),
]


@pytest.mark.parametrize("entrance", ENTRANCES)
def test_what_cannot_be_misread_is_taken(entrance):
    for changes in UNMISTAKABLE:
        assert ENTRANCES[entrance](Scripted(**changes)) == [(8.0, 4)] * 2, changes


@pytest.mark.parametrize("entrance", ENTRANCES)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"each": {"reward": None}}, "the reward None"),
        ({"last": {"reward": np.ones(2)}}, "the reward array"),
        ({"last": {"reward": np.nan}}, "nan as its reward"),
        ({"each": {"obs": ROW * np.nan}}, r"nan as its observation\[0\]"),
        ({"each": {"terminated": {"__all__": False}}}, "terminated={'__all__': False}"),
        ({"each": {"truncated": np.zeros(2, bool)}}, "truncated=array"),
        ({"last": {"info": "won"}}, "the info 'won'"),
        ({"last": {"extra": 6}}, "It must return an observation, one number"),
        ({"last": {"obs": ROW[:2], "terminated": False, "truncated": True}}, r"of shape \(2,\)"),
    ],
)
def test_anything_else_is_named(entrance, changes, message):
    with pytest.raises(rlnb.UsageError, match=message):
        ENTRANCES[entrance](Scripted(**changes))


def test_a_terminal_observation_that_does_not_fit_changes_no_weight():
    whole, short = (small("DQN", Scripted(last={"obs": obs})).learn(24) for obs in (ROW, ROW[:1]))
    torch.testing.assert_close(short.policy.state_dict(), whole.policy.state_dict(), rtol=0, atol=0)


def test_hindsight_replay_needs_the_terminal_observation():
    goals = spaces.Dict(achieved_goal=VECTOR, desired_goal=VECTOR)
    env = bare(Scripted({"obs": dict.fromkeys(goals, ROW)}, {"obs": None}, goals))
    with pytest.raises(rlnb.UsageError, match="of type NoneType"):
        env.reset(), [env.step([0]) for _ in range(4)]


@pytest.mark.parametrize(("value", "rate"), [(np.array([True]), 1.0), (pd.Series([0.5]), 0.5), ("yes", None)])
def test_a_success_is_one_number_in_any_container(value, rate):
    def make():
        return rlnb.Monitor(Scripted(last={"info": {"is_success": value}}))

    with notices() as said:
        model = small("A2C", make()).learn(10, rlnb.EvalCallback(make(), eval_freq=10, verbose=0))
    for name in ("rollout/success_rate", "eval/success_rate"):
        assert (model.history[name][1][-1] if name in model.history else None) == rate
    assert any("is_success" in str(each.message) for each in said) == (rate is None)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_predict_and_act_take_and_refuse_what_training_does(algorithm):
    model = small(algorithm, rlnb.VecNormalize(bare(Scripted())))
    for obs, shape in [(TABLE.iloc[0], (3,)), (ROW[:, None], (3,)), (TABLE, (1, 3)), (ROW[None, None], (1, 3))]:
        np.testing.assert_array_equal(model.policy.obs_to_tensor(obs)[0], ROW[None])
        assert model.act(obs).shape == model.predict(obs)[0].shape == shape[:-1]
    for ask in (model.predict, model.act, model.policy.predict):
        for value in (np.nan, -np.inf, 1e300):
            with pytest.raises(rlnb.UsageError, match=rf"observation\[1, 2\] is {str(value)[:2]}"):
                ask(np.array([ROW, [0, 0, value]]))
        with pytest.raises(rlnb.UsageError, match="Give numbers"):
            ask(pd.Series([1, pd.NA, 2]))
        with pytest.raises(rlnb.UsageError, match="Unexpected observation shape"):
            ask(np.zeros((3, 2)))


def test_a_row_beside_a_number_is_one_observation():
    model = small("PPO", NoiseEnv(spaces.Dict(row=VECTOR, cash=spaces.Box(0, 9, (1,)))))
    plain = model.act({"row": ROW, "cash": np.float32([3])})
    np.testing.assert_array_equal(model.act({"row": TABLE, "cash": 3.0}), plain, strict=True)


def test_a_reset_without_options_works_inside_gymnasiums_wrappers():
    class Terse(Scripted):
        def reset(self, seed=None):
            return super().reset()

    assert trained(gym.wrappers.TimeLimit(Terse(), 3)) == [(6.0, 3)] * 3
