"""Whether coupled rungs keep their agreement, and whether the intervals hold the truth. All of it is simulated.

python -m tests.benchmarks.coupling [bias|coverage]
"""

import math
import statistics
import sys
import tempfile

import arcops
from tests.ladder import known
from tests.ladder.designs import DESIGNS, INTERVALS, SIZES, coverage

INPUTS, RUNS = 100, 6
TRIALS = 2000


def bias():
    """Through the real ladder. The inputs are alike and independent, so their spread gives the standard error."""
    with tempfile.TemporaryDirectory() as folder:
        result = arcops.run_ladder(
            known.agent, range(INPUTS), runs=RUNS, order=known.ORDER, views="none", jobs=1, out=f"{folder}/ladder"
        )
    print("| Rung | True | Measured | Standard error | Model calls |\n|---|---|---|---|---|")
    for rung in result.rungs:
        error = statistics.stdev(agreeing / pairs for agreeing, pairs in rung.pairs) / math.sqrt(INPUTS)
        figures = (known.TRUTH[rung.name], rung.agreement.decisions.estimate, error)
        print(f"| {rung.name} | {' | '.join(f'{each:.3f}' for each in figures)} | {rung.model_calls} |")


def covered():
    """On the statistics alone. Each cell is the lowest and the highest coverage over the sizes."""
    print(f"| Design | {' | '.join(INTERVALS)} |\n|{'---|' * (len(INTERVALS) + 1)}")
    for name, design in DESIGNS.items():
        by_size = {size: coverage(design, *size, TRIALS, seed=1) for size in SIZES}
        columns = [[shares[interval] for shares in by_size.values()] for interval in INTERVALS]
        print(f"| {name} | {' | '.join(f'{min(each):.1%} to {max(each):.1%}' for each in columns)} |")
        for size, shares in by_size.items():
            if min(shares.values()) < 0.93:
                print(f"Under 93% at {size}: {shares}", file=sys.stderr)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["bias", "coverage"]:
        {"bias": bias, "coverage": covered}[part]()
