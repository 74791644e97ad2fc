"""The interquartile mean and the probability of improvement, against values worked by hand."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnb.experiments.statistics import interquartile_mean, probability_of_improvement


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([7], 7),
        ([1, 2, 9], 4),  # A quarter of three is none.
        ([100, 2, 4, -50], 3),
        ([1, 2, 3, 7, 1000], 4),
        ([8, 1, 2, 3, 4, 5, 10, 900], 5),  # 3, 4, 5 and 8
    ],
)
def test_the_interquartile_mean(scores, expected):
    assert interquartile_mean(scores).value == pytest.approx(expected)


def test_the_interval_is_that_of_the_exact_bootstrap():
    # With six 0s and six 1s, a resample has k ones, binomially, and its middle six have the mean (k - 3) / 6.
    # t(0.975, 11) = 2.201, times sqrt(12 / 11) is 2.299, beyond which a normal has 1.08%.
    # P(k <= 1) = 0.32% and P(k <= 2) = 1.93%, so the ends are at k = 2 and k = 10, where the means are 0 and 1.
    assert interquartile_mean([0, 1] * 6) == (0.5, 0, 1)
    # With twenty of each, t(0.975, 39) = 2.023 leaves 2.03%. P(k <= 13) = 1.92% and P(k <= 14) = 4.03%, so the end is
    # at k = 13 or 14 as the draws fall, and the middle twenty have the mean (k - 10) / 20.
    value, low, high = interquartile_mean([0, 1] * 20)
    assert (value, 0.15 <= low <= 0.2, 0.8 <= high <= 0.85) == (0.5, True, True)


def test_the_interval_covers_the_true_value_of_normal_scores():
    intervals = [interquartile_mean(scores) for scores in np.random.default_rng(0).normal(3, 2, (200, 8))]
    assert 0.9 <= np.mean([low <= 3 <= high for _, low, high in intervals]) < 1


def test_the_probability_counts_pairs_and_ties():
    # 3 beats 1 and 2, and ties with 3. 5 beats all three. 1 ties with 1. That is 6 of 9.
    assert probability_of_improvement([3, 5, 1], [1, 2, 3]).value == pytest.approx(6 / 9)


def test_a_clean_sweep_of_five_runs_is_not_certainty():
    # At p = 0.662, (1 - p)^2 = 0.1142, and 1.96^2 p (1 - p) (1 + 4 (0.338 / 1.338 + 0.662 / 1.662)) / 25 = 0.1239.
    # At p = 0.644 they are 0.1267 and 0.1274, and at 0.643 they are 0.1274 and 0.1276.
    value, low, high = probability_of_improvement(range(5, 10), range(5))
    assert (value, high) == (1, 1) and low == pytest.approx(0.643, abs=0.001)


def test_too_few_seeds_give_no_interval():
    assert np.isnan([*interquartile_mean([1, 2])[1:], *probability_of_improvement([1, 2], [0, 1, 5])[1:]]).all()
    assert np.isnan([*interquartile_mean([]), *probability_of_improvement([], [1])]).all()


SCORES = st.lists(st.integers(-5, 5).map(float), min_size=3, max_size=9)


@settings(max_examples=40)
@given(SCORES, SCORES)
def test_estimates_lie_in_their_intervals_and_mirror(first, second):
    value, low, high = interquartile_mean(first)
    assert min(first) <= low <= value <= high <= max(first)
    assert interquartile_mean(first[::-1]) == (value, low, high)
    value, low, high = probability_of_improvement(first, second)
    wins = [(a > b) + (a == b) / 2 for a, b in itertools.product(first, second)]
    assert math.isclose(value, np.mean(wins)) and 0 <= low <= value <= high <= 1 and high - low > 0.1
    assert probability_of_improvement(second, first) == pytest.approx((1 - value, 1 - high, 1 - low))
