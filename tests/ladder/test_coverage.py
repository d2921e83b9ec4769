"""By simulation: the 95% intervals hold the truth, they rise with the count, and noise is seldom called a gain."""

import itertools
import random

import pytest

from arcops.traces.agreement import OverInputs, agreement_of
from tests.ladder.designs import DESIGNS, Design, coverage, tallies

TRIALS = 300


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("inputs", "runs"), [(2, 2), (3, 4), (6, 6), (12, 10)])
def test_every_interval_covers_93_percent(design, inputs, runs):
    shares = coverage(DESIGNS[design], inputs, runs, TRIALS)
    assert min(shares.values()) >= 0.93, shares


@pytest.mark.parametrize(("inputs", "runs"), [(1, 40), (3, 4), (6, 6), (10, 20)])
def test_no_gain_is_seldom_called_measurable(inputs, runs):
    rng, design = random.Random(0), Design(lambda u: u / 2, 1.0)
    gains = (tallies(design, [rng.random() for _ in range(inputs)], runs, rng)[1] for _ in range(TRIALS))
    assert sum(gain.p() < 0.05 for gain in gains) / TRIALS <= 0.06


def level(results):
    """`results` has a row for each input and a column for each repeat."""
    tally = OverInputs()
    for row in results:
        tally.add(agreement_of(dict(enumerate(row))))
    return tally


def every_level(inputs, runs):
    return map(level, itertools.combinations_with_replacement(itertools.product("ab", repeat=runs), inputs))


def assert_monotone(figures):
    for lower, higher in itertools.pairwise(sorted(figures, key=lambda figure: figure.estimate)):
        assert lower.low <= higher.low + 1e-9 and lower.high <= higher.high + 1e-9, (lower, higher)


@pytest.mark.parametrize(("inputs", "runs"), [(1, 8), (2, 5), (3, 4), (6, 2)])
def test_on_these_inputs_a_higher_agreement_never_has_a_lower_bound(inputs, runs):
    assert_monotone(tally.on_these_inputs() for tally in every_level(inputs, runs))


@pytest.mark.parametrize("inputs", [2, 6, 24, 100])
def test_on_other_inputs_more_steady_inputs_never_give_a_lower_bound(inputs):
    assert_monotone(level(["aa"] * steady + ["ab"] * (inputs - steady)).estimate() for steady in range(inputs + 1))


@pytest.mark.parametrize("sets", [False, True])
@pytest.mark.parametrize("interval", [OverInputs.on_these_inputs, OverInputs.estimate])
def test_no_result_has_a_higher_bound_than_a_perfect_one(interval, sets):
    best = interval(level(["aaaa"] * 3), shares_hash_seeds=sets).low
    assert all(interval(tally, shares_hash_seeds=sets).low <= best for tally in every_level(3, 4))
