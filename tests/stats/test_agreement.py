import itertools
import random
from collections import Counter

from arcops.stats.agreement import edit_distance, pair_agreement


def table_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def test_pair_agreement_is_the_share_of_identical_pairs():
    rng = random.Random(2)
    for _ in range(200):
        runs = rng.choices("abc", k=rng.randint(2, 9))
        same = [a == b for a, b in itertools.combinations(runs, 2)]
        assert pair_agreement(Counter(runs).values()) == sum(same) / len(same)


def test_edit_distance_matches_the_textbook_table():
    rng = random.Random(3)
    for _ in range(500):
        a, b = (rng.choices("abc", k=rng.choice([0, 1, 2, 5, 9, 70])) for _ in range(2))
        assert edit_distance(a, b) == table_distance(a, b)


def test_one_inserted_call_is_one_edit():
    assert edit_distance(["find", "book", "pay"], ["login", "find", "book", "pay"]) == 1
