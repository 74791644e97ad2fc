"""Integer and extreme action bounds, in training and in `act`."""

import pickle

import numpy as np
import pytest
from gymnasium import spaces

import rlnb
from rlnb.nets.outputs import ActionMap

from helpers import VECTOR, NoiseEnv, small

HUGE32, HUGE64, INT64 = np.finfo(np.float32).max, np.finfo(np.float64).max, np.iinfo(np.int64)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "expected"),
    [
        (np.int64, -2, 2, [-2, -1, 0, 1, 2]),
        (np.uint8, 0, 1, [0, 0, 0, 1, 1]),
        (np.bool_, 0, 1, [0, 0, 0, 1, 1]),
        (np.int8, -128, 126, [-128, -52, -1, 50, 126]),
        (np.int32, 7, 7, [7] * 5),
        (np.int64, INT64.min, INT64.max, np.array([-1, -0.4, 0, 0.4, 1]) * 2.0**63),
        (np.float16, -60_000, 60_000, [-60_000, -24_000, 0, 24_000, 60_000]),
        (np.float32, -HUGE32, HUGE32, np.array([-1, -0.4, 0, 0.4, 1]) * HUGE32),
        (np.float64, -HUGE64, HUGE64, np.array([-1, -0.4, 0, 0.4, 1]) * HUGE64),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_squashed_outputs_span_the_bounds(dtype, low, high, expected):
    space = spaces.Box(np.array([low], dtype), np.array([high], dtype), dtype=dtype)
    to_env = pickle.loads(pickle.dumps(ActionMap(space, squashed=True)))
    actions = to_env(np.float32([[-1], [-0.4], [0], [0.4], [1]]))
    assert actions.dtype == dtype
    np.testing.assert_allclose(actions.ravel().astype(float), expected, rtol=1e-6)
    np.testing.assert_allclose(to_env(to_env.scale(actions)).astype(float), actions.astype(float), rtol=1e-6)


def test_unsquashed_outputs_are_rounded_and_nan_is_not_cast():
    to_env = ActionMap(spaces.Box(-2, 3, (1,), np.int16), squashed=False)
    assert to_env(np.float32([-1e30, -0.6, -0.4, 0.6, 2.7, 1e30])).ravel().tolist() == [-2, -1, 0, 1, 3, 3]
    with pytest.raises(rlnb.DivergenceError, match="action"):
        to_env(np.float32([np.nan]))


def test_a_component_with_equal_bounds_scales_to_a_number():
    to_env = ActionMap(spaces.Box(np.float32([0, 5]), np.float32([4, 5])), squashed=True)
    assert to_env.scale(np.float32([3, 5])).tolist() == [0.5, -1]


@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "TD3"])
def test_training_reaches_every_whole_number(algorithm):
    class Seen(NoiseEnv):
        def step(self, action):
            seen.add(int(action[0]))
            return super().step(action)

    seen = set()
    model = small(algorithm, Seen(VECTOR, spaces.Box(-1, 1, (1,), np.int32))).learn(48)
    assert seen == {-1, 0, 1} and model.act(np.zeros(3, np.float32)).dtype == np.int32
