"""A NaN never reaches a buffer, a statistic or a weight, and the error says where it came from."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlnb

from helpers import ALGORITHMS, VECTOR, NoiseEnv, actions_for, small, weights

SPACE = spaces.Dict({"arm": VECTOR, "goal": VECTOR})


class Spoilt(gym.Wrapper):
    """Gives one bad number, in the env's twelfth step or the reset that follows it."""

    def __init__(self, env, where, value):
        super().__init__(env)
        self.where, self.value, self.count = where, value, 0

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        if self.where == "reset" and self.count == 12:
            obs["goal"][2], self.count = self.value, 13
        return obs, info

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.count += 1
        if self.count == 12 and self.where is not None:
            reward = self.value if self.where == "reward" else reward
            obs["goal"][2] = self.value if "observation" in self.where else 0
            terminated = truncated = self.where in ("reset", "episode's last observation")
        return obs, reward, terminated, truncated, info


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "TD3"])
@pytest.mark.parametrize(
    ("where", "value"),
    [("observation", np.nan), ("reward", np.inf), ("episode's last observation", -np.inf), ("reset", np.nan)],
)
def test_a_bad_number_from_the_env_is_named_and_the_run_can_go_on(algorithm, normalized, where, value):
    env = rlnb.DummyVecEnv(
        [lambda w=w: Spoilt(NoiseEnv(SPACE, actions_for(algorithm)), w, value) for w in (None, where)]
    )
    model = small(algorithm, rlnb.VecNormalize(env) if normalized else env)
    with pytest.raises(rlnb.UsageError) as caught:
        model.learn(64)
    what = "reward" if where == "reward" else f"{where.replace('reset', 'observation')}['goal'][2]"
    assert f"Env 1 gave {value} as its {what} at step 24" in str(caught.value) and model.num_timesteps == 22
    assert np.isfinite(weights(model.resume())).all() and model.num_timesteps == 64
    assert not normalized or np.isfinite([*model.env.obs_rms["goal"].var, model.env.ret_rms.var]).all()


def test_large_finite_numbers_pass():
    env = rlnb.make_vec_env(lambda: NoiseEnv(spaces.Box(1e30, 2e30, (2,), np.float32)))
    assert np.isfinite(small("A2C", rlnb.VecNormalize(env)).learn(10).env.obs_rms.mean).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_diverging_run_names_the_quantity_and_keeps_finite_weights(algorithm, engine):
    model = small(algorithm, learning_rate=1e18, engine=engine, policy_kwargs={"net_arch": [8, 8, 8]})
    with pytest.raises(rlnb.DivergenceError, match=r"(loss is (nan|-?inf)|is NaN or infinite).*learning_rate"):
        model.learn(500)
    assert np.isfinite(weights(model)).all()
