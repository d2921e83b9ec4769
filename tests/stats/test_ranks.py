import itertools
import random

import pytest

from arcops.stats.significance import RoundRanks, centred_ranks, last_against_rest


def test_the_rank_test_matches_listing_every_assignment():
    rng = random.Random(11)
    for _ in range(100):
        tasks = [[rng.randrange(4) for _ in range(rng.randint(1, 4))] for _ in range(rng.randint(1, 5))]
        ranks = list(map(centred_ranks, tasks))
        sums, seen = list(map(sum, itertools.product(*ranks))), sum(each[-1] for each in ranks)
        tail = min(sum(total >= seen for total in sums), sum(total <= seen for total in sums))
        assert last_against_rest(tasks).p == pytest.approx(min(1, 2 * tail / len(sums)))


def test_the_normal_limit_takes_over_smoothly():
    rng = random.Random(12)
    tasks = [[rng.random(), rng.random(), rng.random(), rng.random() + 0.03] for _ in range(200)]
    assert last_against_rest([*tasks, [1, 3, 2]]).p == pytest.approx(last_against_rest(tasks).p, abs=0.03)


def test_a_runaway_value_counts_no_more_than_any_other_highest():
    assert last_against_rest([[1, 2, 1e9], [2, 3, 1]]) == last_against_rest([[1, 2, 3], [2, 3, 1]])


def test_the_change_point_is_found_among_tasks_with_missing_rounds():
    rng = random.Random(13)
    tasks = [{at: 100 * task + rng.random() - (at >= 5) for at in range(9) if rng.random() < 0.8} for task in range(9)]
    split = RoundRanks(tasks).best_split(rng, 199)
    assert (split.first_after, split.z < 0, split.p) == (5, True, 1 / 200)


def test_choosing_the_split_is_paid_for():
    rng = random.Random(14)
    series = ([{at: rng.random() for at in range(8)} for _ in range(6)] for _ in range(300))
    assert 0.02 < sum(RoundRanks(tasks).best_split(rng, 99).p <= 0.05 for tasks in series) / 300 < 0.08
