"""Two coupled rungs with a known truth, simulated on the statistics alone.

An input's run takes the rarer of two actions at some rate, so two of its runs agree with chance r² + (1 - r)².
"""

import random
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from arcops.traces.agreement import OverInputs, agreement_of

_GRID = 1000


class Design(NamedTuple):
    """`rate` turns a uniform number into an input's rate, which closing multiplies by `factor`.

    In a share `coupled` of repeats, both rungs have the same luck. With `one_seed`, so do all inputs of a repeat.
    """

    rate: Callable[[float], float]
    factor: float
    coupled: float = 0.0
    one_seed: bool = False


DESIGNS = {
    "noisy, halved": Design(lambda u: u / 2, 0.5),
    "noisy, halved, coupled": Design(lambda u: u / 2, 0.5, coupled=1.0),
    "noisy, cured": Design(lambda u: u / 2, 0.0),
    "noisy, no gain": Design(lambda u: u / 2, 1.0, coupled=0.5),
    "coins, cured": Design(lambda u: 0.5, 0.0),
    "one input in five flips": Design(lambda u: 0.4 * (u < 0.2), 0.0),
    "near 1, halved, coupled": Design(lambda u: u / 25, 0.5, coupled=1.0),
    "near 1, cured": Design(lambda u: u / 25, 0.0),
    "one hash seed for all": Design(lambda u: 0.2 + u / 10, 0.0, one_seed=True),
    "one hash seed, near 1": Design(lambda u: 0.05, 0.0, one_seed=True),
}
SIZES = ((1, 10), (2, 2), (3, 4), (6, 6), (24, 3), (3, 40), (24, 10))  # Inputs and runs.
INTERVALS = ("level, these", "level, others", "gain, these", "gain, others")


def truth(design, places):
    """The first rung's agreement and the gain, over the inputs at these uniform numbers."""
    before, after = (
        sum(1 - 2 * (rate := design.rate(u) * factor) * (1 - rate) for u in places) / len(places)
        for factor in (1, design.factor)
    )
    return before, after - before


def tallies(design, places, runs, rng):
    level, gain = OverInputs(), OverInputs(low=-1.0)
    seeds = [rng.random() for _ in range(runs)]
    for rate in map(design.rate, places):
        luck = seeds if design.one_seed else [rng.random() for _ in range(runs)]
        later = [each if rng.random() < design.coupled else rng.random() for each in luck]
        before = agreement_of({repeat: each < rate for repeat, each in enumerate(luck)})
        after = agreement_of({repeat: each < rate * design.factor for repeat, each in enumerate(later)})
        level.add(before)
        gain.add(after.minus(before))
    return level, gain


def coverage(design, inputs, runs, trials, seed=0):
    """The share of trials in which each of INTERVALS held its truth."""
    rng, held = random.Random(seed), Counter()
    level_of_all, gain_of_all = truth(design, [(at + 0.5) / _GRID for at in range(_GRID)])
    for _ in range(trials):
        places = [rng.random() for _ in range(inputs)]
        (level, gain), (own_level, own_gain) = tallies(design, places, runs, rng), truth(design, places)
        figures = [
            (level.on_these_inputs(shares_hash_seeds=design.one_seed), own_level),
            (level.estimate(shares_hash_seeds=design.one_seed), level_of_all),
            (gain.on_these_inputs(shares_hash_seeds=design.one_seed), own_gain),
            (gain.estimate(shares_hash_seeds=design.one_seed), gain_of_all),
        ]
        for name, (figure, true) in zip(INTERVALS, figures, strict=True):
            held[name] += figure.low - 1e-9 <= true <= figure.high + 1e-9
    return {name: held[name] / trials for name in INTERVALS}
