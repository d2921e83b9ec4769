"""Whether a site's value changes a decision, by a test that may be looked at after every sample.

In each sample a fair coin gives the site one of two values. If the site has no effect, the decision says nothing about
how the coin fell, and no way of betting on the coin can be expected to win. The evidence is what a stake of 1 has grown
to. It ever reaches 1/alpha with a chance of at most alpha, however the samples were chosen or stopped (Ville's
inequality). A stake is spread over several sizes of effect, since the true one is not known.
"""

import math
import statistics
from collections import Counter
from dataclasses import dataclass, field

from arcops.stats.estimate import Estimate
from arcops.stats.intervals import rate_difference, wilson

_SIZES = (0.6, 0.7, 0.8, 0.9, 0.97)  # How often the decision tells the value.


@dataclass
class Evidence:
    """`counts` are by (had B's value, decided as B did). A sample that decided as neither run did is no bet."""

    counts: Counter[tuple[bool, bool]] = field(default_factory=Counter)

    def add(self, had_b: bool, decided_b: bool) -> None:
        self.counts[had_b, decided_b] += 1

    @property
    def samples(self) -> int:
        return self.counts.total()

    @property
    def strength(self) -> float:
        """Half the stake is on one size for both decisions. The rest allows for a site that only acts with another."""
        shared = statistics.fmean(self._won(size, True) * self._won(size, False) for size in _SIZES)
        apart = math.prod(statistics.fmean(self._won(size, side) for size in (0.5, *_SIZES)) for side in (False, True))
        return (shared + apart) / 2

    def _won(self, size: float, decided_b: bool) -> float:
        right, wrong = self.counts[decided_b, decided_b], self.counts[not decided_b, decided_b]
        return math.exp(right * math.log(2 * size) + wrong * math.log(2 - 2 * size))

    def rate(self, had_b: bool) -> Estimate:
        """How often B's decision came with that value."""
        samples = self.counts[had_b, True] + self.counts[had_b, False]
        return wilson(self.counts[had_b, True], samples) if samples else Estimate(0.0, 0.0, 1.0)

    @property
    def effect(self) -> Estimate:
        return rate_difference(self.rate(True), self.rate(False))
