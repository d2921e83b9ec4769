"""Drift's false alarms and power, on simulated series of 10 rounds.

python -m tests.benchmarks.drift [SERIES]
"""

import random
import sys

import arcops
from arcops.stats.intervals import wilson

ROUNDS = 10
CHANGE_ROUND = 5


def simulated_rows(rng, *, tasks=29, spread=0.2, factor=1.0, blip=1.0, load=0.0, slower=1.0):
    """Tokens per step are log-normal about each task's own level, and one run in fifty runs away fivefold.

    From CHANGE_ROUND on they are multiplied by `factor`, and in that round alone by `blip`. `load` is the log-normal
    spread of a slowdown that all the tasks of a round share, and `slower` multiplies time from CHANGE_ROUND on.
    """
    levels = [(rng.lognormvariate(4.8, 0.4), rng.betavariate(0.4, 0.5)) for _ in range(tasks)]
    for number in range(1, ROUNDS + 1):
        scale = (factor if number >= CHANGE_ROUND else 1) * (blip if number == CHANGE_ROUND else 1)
        slowdown = rng.lognormvariate(0, load) * (slower if number >= CHANGE_ROUND else 1)
        for task, (level, rate) in enumerate(levels):
            steps, runaway = rng.randint(5, 50), 5 if rng.random() < 0.02 else 1
            yield {
                "task": task,
                "round": number,
                "passed": rng.random() < rate,
                "steps": steps,
                "tokens": round(steps * level * scale * runaway * rng.lognormvariate(0, spread)),
                "seconds": steps * slowdown * rng.lognormvariate(0, 0.2),
            }


def report(name, series, **scenario):
    rng = random.Random(name)
    changes = [arcops.drift(simulated_rows(rng, **scenario)).change for _ in range(series)]
    rate = wilson(sum(change is not None for change in changes), series)
    exact = sum(change is not None and change.round == CHANGE_ROUND for change in changes) / series
    print(
        f"{name}: {rate.estimate:.1%} [{rate.low:.1%}, {rate.high:.1%}] of {series}; {exact:.1%} at round 5", flush=True
    )


def main(series=1000):
    report("no change", series)
    report("no change, 100 tasks", series // 5, tasks=100)
    report("no change, load varies by 10% a round", series // 2, load=0.1)
    report("no change, load varies by 30% a round", series // 5, load=0.3)
    report("tokens halve for one round only", series // 5, blip=0.5)
    report("time doubles, load varies by 10% a round", series // 10, load=0.1, slower=2)
    report("tokens fall by a fifth", series // 5, factor=0.8)
    report("tokens fall by a fifth, 10 tasks", series // 5, factor=0.8, tasks=10)
    report("tokens fall by a fifth, twice the noise", series // 5, factor=0.8, spread=0.4)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
