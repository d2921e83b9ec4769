"""The test that `why` looks at after every sample."""

import random

import pytest

from arcops.causes.evidence import Evidence


def ever_reaches(threshold, chance, chance_of_b, samples):
    evidence = Evidence()
    for _ in range(samples):
        had_b = chance.random() < 0.5
        evidence.add(had_b, chance.random() < chance_of_b(had_b, evidence))
        if evidence.strength >= threshold:
            return True
    return False


@pytest.mark.parametrize(
    "chance_of_b",
    [lambda *_: 0.5, lambda *_: 0.1, lambda _, so_far: 0.9 if so_far.samples % 20 < 10 else 0.2],
    ids=["a coin", "a rare slip", "a model that drifts"],
)
def test_a_site_with_no_effect_seldom_looks_like_a_cause_however_often_one_looks(chance_of_b):
    chance = random.Random(1)
    assert sum(ever_reaches(20, chance, chance_of_b, 60) for _ in range(300)) <= 300 / 20


def test_a_site_that_decides_nine_times_in_ten_is_soon_shown():
    chance = random.Random(2)
    assert sum(ever_reaches(200, chance, lambda had_b, _: 0.9 if had_b else 0.1, 40) for _ in range(200)) >= 180
