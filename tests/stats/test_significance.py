import itertools
import random

import pytest

from arcops.stats.significance import holm, sign_flip_p, sign_test


def test_sign_flips_match_listing_every_assignment():
    rng = random.Random(4)
    for _ in range(100):
        values = [rng.choice([0, 1 / 3, -1 / 3, 0.25, 2 / 3, rng.uniform(-1, 1)]) for _ in range(rng.randint(1, 8))]
        sums = [abs(sum(signed)) for signed in itertools.product(*((value, -value) for value in values))]
        assert sign_flip_p(values, rng) == pytest.approx(sum(s >= abs(sum(values)) - 1e-9 for s in sums) / len(sums))


def test_many_differences_of_one_size_give_the_exact_sign_test():
    assert sign_flip_p([0.25] * 70 + [-0.25] * 30, rng=None) == pytest.approx(sign_test(70, 30))


@pytest.mark.parametrize(("better", "worse"), [(24, 16), (2060, 1940)])
def test_sampled_and_limiting_p_values_are_near_the_exact_one(better, worse):
    rng = random.Random(5)
    values = [sign * rng.uniform(0.9999, 1.0001) for sign in [1] * better + [-1] * worse]
    assert sign_test(better + 1, worse - 1) - 0.01 < sign_flip_p(values, rng) < sign_test(better, worse) + 0.01


def test_sign_test_matches_reference_values():
    assert [sign_test(0, 10), sign_test(11, 3), sign_test(0, 0)] == pytest.approx([0.001953125, 0.05737304688, 1])


def test_holm_keeps_order_and_never_ranks_a_larger_p_lower():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
