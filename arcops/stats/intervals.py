"""95% intervals. Tasks are the independent unit; trials and pairs are not."""

import functools
import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import replace

from arcops.stats.estimate import Estimate

Z_95 = 1.959963984540054
_FRACTION_TERMS_MAX = 10_000
# Spread below this share of the values' size is rounding error.
_NO_SPREAD = 1e-12


def task_interval(
    values: Sequence[float], *, low: float = 0.0, high: float = 1.0, extra_variance: float = 0.0
) -> Estimate:
    """The mean of one value a task, with its t interval, clipped to the valid range `low` to `high`.

    `extra_variance` is added to the variance of the mean. When all tasks agree, the interval allows for the share of
    other tasks that could lie at either end of the range without one having been drawn. One task gives the whole range.
    """
    return tallied_interval([(value, 1) for value in values], low=low, high=high, extra_variance=extra_variance)


def tallied_interval(
    tally: Sequence[tuple[float, int]], *, low: float = 0.0, high: float = 1.0, extra_variance: float = 0.0
) -> Estimate:
    """`task_interval` from pairs of a value and the number of tasks that have it."""
    count = sum(tasks for _, tasks in tally)
    if not count:
        raise ValueError("an interval needs at least one value")
    mean = min(high, max(low, math.fsum(value * tasks for value, tasks in tally) / count))
    if count == 1:
        return Estimate(mean, low, high, 1)
    variance = math.fsum((value - mean) ** 2 * tasks for value, tasks in tally) / (count - 1)
    below = above = t_quantile(0.975, count - 1) * math.sqrt(variance / count + extra_variance)
    if math.sqrt(variance) <= _NO_SPREAD * max(1.0, abs(mean)):
        unseen = zero_bound(count)
        below, above = max(below, unseen * (mean - low)), max(above, unseen * (high - mean))
    return Estimate(mean, max(low, mean - below), min(high, mean + above), count)


def cluster_interval(values: Sequence[float], clusters: Sequence[Hashable], *, low: float = 0.0) -> Estimate:
    """`task_interval` for tasks that are independent only between clusters. `n` counts clusters."""
    mean = math.fsum(values) / len(values)
    excess = dict.fromkeys(clusters, 0.0)
    for cluster, value in zip(clusters, values, strict=True):
        excess[cluster] += value - mean
    return task_interval([mean + total * len(excess) / len(values) for total in excess.values()], low=low)


def median_interval(values: Sequence[float]) -> Estimate:
    """The median, between the order statistics that hold it 95% of the time. Below six values, that is their range."""
    ordered, count = sorted(values), len(values)
    outside, tail = 0, 0.0
    while (tail := tail + binomial_chance(outside, count, 0.5)) <= 0.025:
        outside += 1
    edge = max(0, outside - 1)
    return Estimate(statistics.median(ordered), ordered[edge], ordered[-1 - edge], count)


def binomial_chance(hits: int, n: int, rate: float) -> float:
    """The chance of exactly `hits` in `n` trials, for a rate strictly between 0 and 1."""
    ways = math.lgamma(n + 1) - math.lgamma(hits + 1) - math.lgamma(n - hits + 1)
    return math.exp(ways + hits * math.log(rate) + (n - hits) * math.log1p(-rate))


def ratio_interval(numerators: Sequence[float], denominators: Sequence[float], *, low: float = 0.0) -> Estimate:
    """Sum over sum, from one pair a task, with a task-clustered error. `n` counts tasks with a denominator.

    A ratio has no upper limit to fall back on. Where spread cannot be measured, the interval is as wide as if the
    unseen tasks could lie anywhere from `low` to twice the ratio.
    """
    pairs = list(zip(numerators, denominators, strict=True))
    total = math.fsum(denominators)
    if total <= 0:
        raise ValueError("a ratio needs a denominator above zero")
    ratio, count = math.fsum(numerators) / total, len(pairs)
    contributing = sum(denominator > 0 for denominator in denominators)
    squares = math.fsum((numerator - ratio * denominator) ** 2 for numerator, denominator in pairs)
    if contributing == 1 or math.sqrt(squares) <= _NO_SPREAD * total * max(1.0, abs(ratio)):
        half = zero_bound(contributing) * abs(ratio)
    else:
        half = t_quantile(0.975, count - 1) * math.sqrt(squares * count / (count - 1)) / total
    return Estimate(ratio, min(ratio, max(low, ratio - half)), ratio + half, contributing)


def wilson(hits: int, n: int) -> Estimate:
    """A rate from `n` independent trials."""
    if not 0 <= hits <= n or not n:
        raise ValueError(f"{hits} of {n} is not a rate")
    return replace(score_interval(hits / n, n), n=n)


def score_interval(rate: float, n: float) -> Estimate:
    """Wilson's interval for a rate that is as well known as it would be from `n` independent trials."""
    shrink = Z_95**2 / max(n, _NO_SPREAD)
    centre = (rate + shrink / 2) / (1 + shrink)
    half = math.sqrt(shrink * (rate * (1 - rate) + shrink / 4)) / (1 + shrink)
    return Estimate(
        rate, max(0.0, centre - half) if rate else 0.0, min(1.0, centre + half) if rate < 1 else 1.0, round(n)
    )


def rate_difference(after: Estimate, before: Estimate) -> Estimate:
    """The difference between two independent rates, from their Wilson intervals (Newcombe's method)."""
    change = after.estimate - before.estimate
    below = math.hypot(after.estimate - after.low, before.high - before.estimate)
    above = math.hypot(after.high - after.estimate, before.estimate - before.low)
    return Estimate(change, change - below, change + above, after.n + before.n)


def zero_bound(n: int) -> float:
    """The one-sided 95% upper bound on a rate seen zero times in `n` independent trials."""
    return -math.expm1(math.log(0.05) / n) if n else 1.0


@functools.lru_cache(maxsize=1024)
def t_quantile(p: float, df: float) -> float:
    """The value below which Student's t with `df` degrees of freedom falls with probability `p`."""
    if not 0 < p < 1 or df <= 0:
        raise ValueError(f"no t quantile for p={p} and df={df}")
    if p <= 0.5:
        return -t_quantile(1 - p, df) if p < 0.5 else 0.0
    low, high = 0.0, 1.0
    while t_upper_tail(high, df) > 1 - p:
        low, high = high, high * 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if t_upper_tail(middle, df) > 1 - p else (low, middle)
    return (low + high) / 2


def t_upper_tail(t: float, df: float) -> float:
    return _incomplete_beta(df / (df + t * t), df / 2, 0.5) / 2


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(1 - x, b, a)  # The fraction converges quickly only on one side.
    log_front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for index in range(1, _FRACTION_TERMS_MAX):
        m = index // 2
        term = (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) * x / ((a + index - 1) * (a + index))
        lower = 1 / (1 + term * lower or 1e-300)
        upper = 1 + term / upper or 1e-300
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return math.exp(log_front) / (a * fraction)
