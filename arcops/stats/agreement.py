"""How often two runs agree, and how far apart they are when they do not."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


def pair_agreement(class_sizes: Iterable[int]) -> float:
    """The share of pairs of runs that are identical, given the size of each class of identical runs.

    Unlike the sum of squared shares, this is unbiased. Give a run that agrees with nothing a class of its own.
    """
    sizes = list(class_sizes)
    runs = sum(sizes)
    if runs < 2:
        raise ValueError("agreement needs at least two runs")
    return sum(size * (size - 1) for size in sizes) / (runs * (runs - 1))


def cross_agreement(a: Sequence[Hashable], b: Sequence[Hashable]) -> float:
    """The share of pairs, one run from each side, that are identical."""
    counts = Counter(b)
    return sum(counts[run] for run in a) / (len(a) * len(b))


def edit_distance(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    """The fewest insertions, deletions and substitutions that turn `a` into `b`.

    Myers's bit-parallel method: one column of the usual table is two integers, with a bit set where it rises or falls.
    """
    if len(a) < len(b):
        a, b = b, a
    places: dict[Hashable, int] = {}
    for position, item in enumerate(a):
        places[item] = places.get(item, 0) | 1 << position
    column = (1 << len(a)) - 1
    rises, falls = column, 0
    for item in b:
        matches = places.get(item, 0) | falls
        level = (((matches & rises) + rises) ^ rises) | matches
        rises_across = (falls | ~(level | rises)) << 1 | 1
        falls_across = (rises & level) << 1
        rises = (falls_across | ~(level | rises_across)) & column
        falls = rises_across & level & column
    return len(b) + rises.bit_count() - falls.bit_count()
