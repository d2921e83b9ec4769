"""By simulation: the 95% intervals hold the truth at least 92% of the time, and noise is seldom called a gain."""

import random

import pytest

from arcops.traces.agreement import OverInputs, agreement_of

TRIALS = 400


def one_input(rng, rate, runs, shared=None):
    draws = shared or [rng.random() for _ in range(runs)]
    return agreement_of({repeat: draw < rate for repeat, draw in enumerate(draws)})


def share_covered(truth, tally_of):
    rng = random.Random(0)
    estimates = [tally_of(rng).estimate() for _ in range(TRIALS)]
    return sum(figure.low <= truth <= figure.high for figure in estimates) / TRIALS


def tally(figures, low=0.0):
    made = OverInputs(low)
    for figure in figures:
        made.add(figure)
    return made


@pytest.mark.parametrize(("inputs", "runs"), [(24, 40), (6, 6), (12, 3)])
def test_agreement(inputs, runs):
    """Each input flips at a rate uniform on 0 to 1/2, so the mean of p² + (1 - p)² is 2/3."""
    assert (
        share_covered(2 / 3, lambda rng: tally(one_input(rng, rng.random() / 2, runs) for _ in range(inputs))) >= 0.92
    )


def test_agreement_when_most_inputs_never_flip():
    def tally_of(rng):
        return tally(one_input(rng, rng.random() / 2 * (rng.random() < 0.5), 40) for _ in range(24))

    assert share_covered(5 / 6, tally_of) >= 0.92


def test_agreement_when_one_hash_seed_moves_every_input():
    def tally_of(rng):
        shared = [rng.random() for _ in range(40)]
        return tally(one_input(rng, 0.2 + rng.random() / 10, 40, shared) for _ in range(24))

    assert share_covered(1 - 2 * 0.25 + 2 * (0.25**2 + 0.1**2 / 12), tally_of) >= 0.92


def gains(rng, inputs, runs, factor):
    rates = [rng.random() / 2 for _ in range(inputs)]
    return tally((one_input(rng, rate * factor, runs).minus(one_input(rng, rate, runs)) for rate in rates), -1.0)


@pytest.mark.parametrize(("inputs", "runs"), [(24, 20), (6, 6)])
def test_gain(inputs, runs):
    """Halving every rate raises the mean agreement from 2/3 to 19/24."""
    assert share_covered(19 / 24 - 2 / 3, lambda rng: gains(rng, inputs, runs, 0.5)) >= 0.92


@pytest.mark.parametrize(("inputs", "runs"), [(1, 40), (3, 4), (6, 6), (10, 20)])
def test_no_gain_is_seldom_called_measurable(inputs, runs):
    rng = random.Random(0)
    assert sum(gains(rng, inputs, runs, 1.0).p() < 0.05 for _ in range(TRIALS)) / TRIALS <= 0.06
