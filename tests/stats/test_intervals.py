import math
import random

import pytest

from arcops.stats.intervals import Z_95, median_interval, ratio_interval, t_quantile, task_interval, wilson, zero_bound


@pytest.mark.parametrize(
    ("df", "expected"), [(1, 12.70620474), (2, 4.30265273), (9, 2.262157163), (49, 2.009575237), (100, 1.983971519)]
)
def test_t_quantiles_match_the_tables(df, expected):
    assert t_quantile(0.975, df) == pytest.approx(expected, abs=1e-7)
    assert t_quantile(0.025, df) == pytest.approx(-expected, abs=1e-7)


def test_t_becomes_normal_with_a_million_tasks():
    assert t_quantile(0.975, 1_000_000) == pytest.approx(Z_95, abs=1e-5)


@pytest.mark.parametrize(
    ("hits", "n", "low", "high"),
    [(0, 2, 0, 0.6576197725), (21, 96, 0.1477634508, 0.3113790674), (16, 16, 0.8063923, 1)],
)
def test_wilson_matches_reference_values(hits, n, low, high):
    found = wilson(hits, n)
    assert (found.estimate, found.low, found.high, found.n) == pytest.approx((hits / n, low, high, n))


def test_zero_flips_is_an_upper_bound():
    assert [zero_bound(n) for n in (0, 2, 420)] == pytest.approx([1, 0.7763932023, 0.007107318586])


def test_tasks_that_all_agree_never_give_a_zero_width_interval():
    assert task_interval([1.0] * 10).low == pytest.approx(1 - zero_bound(10))
    no_change = task_interval([0.0] * 10, low=-1)
    assert (no_change.low, no_change.high) == pytest.approx((-zero_bound(10), zero_bound(10)))
    rounded = task_interval([0.1 + 0.2, 0.3, 0.3])
    assert rounded.high - rounded.low == pytest.approx(zero_bound(3))


def test_one_task_says_nothing_about_others():
    found = task_interval([0.4])
    assert (found.estimate, found.low, found.high, found.n) == (0.4, 0, 1, 1)


def test_extra_variance_adds_to_the_variance_of_the_mean():
    values = [0.4, 0.5, 0.6] * 10
    plain, wider = task_interval(values), task_interval(values, extra_variance=0.001)
    assert (wider.high - 0.5) ** 2 - (plain.high - 0.5) ** 2 == pytest.approx(0.001 * t_quantile(0.975, 29) ** 2)


def test_task_intervals_cover_the_true_mean_about_95_times_in_100():
    rng = random.Random(1)
    found = [task_interval([rng.betavariate(0.5, 0.5) for _ in range(25)]) for _ in range(2000)]
    assert 0.93 < sum(each.low <= 0.5 <= each.high for each in found) / len(found) < 0.97


def test_a_ratio_with_equal_denominators_is_a_task_interval():
    ratio, mean = ratio_interval([2, 6, 4, 5], [2] * 4), task_interval([1, 3, 2, 2.5], high=math.inf)
    assert (ratio.estimate, ratio.low, ratio.high) == pytest.approx((mean.estimate, mean.low, mean.high))


@pytest.mark.parametrize(("tops", "bottoms"), [([6], [3]), ([6, 0], [3, 0]), ([2, 4, 6], [1, 2, 3])])
def test_a_ratio_without_spread_has_a_finite_interval(tops, bottoms):
    found = ratio_interval(tops, bottoms, low=1)
    assert 1 <= found.low < found.estimate == 2 < found.high < 4


def test_the_median_of_twenty_lies_between_the_sixth_and_the_fifteenth():
    found = median_interval(range(20, 0, -1))
    assert (found.estimate, found.low, found.high) == (10.5, 6, 15)
