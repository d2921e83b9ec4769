"""One task's figures, from its passes among its scored trials."""

import functools
import math

from arcops.stats.intervals import Z_95, binomial_chance

_Z_POWER_80 = 0.8416212335729143
_EXACT_TRIALS_MAX = 200


def pass_hat(passes: int, trials: int, k: int) -> float:
    """The chance that `k` trials all pass. Unbiased, which the pass rate to the power `k` is not."""
    if passes < k:
        return 0.0
    if k == 1 or trials <= _EXACT_TRIALS_MAX:
        return math.comb(passes, k) / math.comb(trials, k)
    return math.exp(_log_orderings(passes, k) - _log_orderings(trials, k))


def pass_at(passes: int, trials: int, k: int) -> float:
    """The chance that at least one of `k` trials passes."""
    return passes / trials if k == 1 else 1 - pass_hat(trials - passes, trials, k)


@functools.lru_cache(maxsize=4096)
def rerun_variance(passes: int, trials: int, k: int, rerun_trials: int) -> float:
    """The variance of `pass_hat` over fresh sets of `rerun_trials` trials. It needs two trials; unbiased for k = 1."""
    if passes in (0, trials):
        return 0.0
    rate, unbias = passes / trials, trials / (trials - 1)
    if k == 1:
        return unbias * rate * (1 - rate) / rerun_trials
    return unbias * math.fsum(
        binomial_chance(hits, rerun_trials, rate) * (pass_hat(hits, rerun_trials, k) - rate**k) ** 2
        for hits in range(rerun_trials + 1)
    )


def single_run_gap(flip_rate: float, tasks: int, *, powered: bool = False) -> float:
    """The gap that two single runs of one system stay within 95% of the time.

    A true gap of that size shows only half the time. `powered` gives the one that shows four times in five.
    """
    return (Z_95 + _Z_POWER_80 * powered) * math.sqrt(flip_rate / tasks)


def _log_orderings(items: int, k: int) -> float:
    return math.lgamma(items + 1) - math.lgamma(items - k + 1)
