import itertools
import math

import pytest

from arcops.stats.agreement import pass_at, pass_hat, rerun_variance
from arcops.stats.intervals import binomial_chance


def test_pass_hat_and_pass_at_count_the_subsets_of_k_trials():
    for passes, k in itertools.product(range(7), range(1, 7)):
        subsets = list(itertools.combinations([True] * passes + [False] * (6 - passes), k))
        assert pass_hat(passes, 6, k) == pytest.approx(sum(map(all, subsets)) / len(subsets))
        assert pass_at(passes, 6, k) == pytest.approx(sum(map(any, subsets)) / len(subsets))


def test_many_trials_lose_no_accuracy():
    assert pass_hat(900, 1000, 30) == pytest.approx(math.comb(900, 30) / math.comb(1000, 30))


def test_the_rerun_variance_of_the_mean_is_unbiased():
    average = sum(binomial_chance(passes, 4, 0.3) * rerun_variance(passes, 4, 1, 2) for passes in range(5))
    assert average == pytest.approx(0.3 * 0.7 / 2)
