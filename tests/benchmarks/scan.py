"""How much of the ladder's flip set a scan finds, and at what cost: python -m tests.benchmarks.scan [LADDER.json]

The reference is the flip set of the support desk, on the simulated model, with nothing closed. Each round records a
fresh run of every ticket and scans it; a step that the run did not reach is missed. For comparison, each round also
makes five whole runs of every ticket, which take as many calls as five samples do.
"""

import argparse
import dataclasses
import json
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import arcops
from arcops.examples.shop import INPUTS
from arcops.examples.simulated_model import SimulatedModel
from arcops.examples.support_desk import agent
from arcops.ladder.result import LadderResult
from arcops.report.text import interval, table
from arcops.stats.intervals import ratio_interval

SCANS = {
    "5 samples": {},
    "5 samples, 40 extra calls": {"extra_calls": 40},
    "20 samples": {"samples": 20},
    "1 sample": {"samples": 1},
}
FLAGS = {"fragile": ("fragile",), "fragile or narrow": ("fragile", "narrow")}
FREQUENT = 0.1


def open_rung(runs, seed):
    with tempfile.TemporaryDirectory() as folder:
        return arcops.run_ladder(agent, INPUTS, runs=runs, order="harness", views="none", seed=seed, out=folder).rungs[
            0
        ]


def one_round(number):
    """For each method, the (ticket, step) pairs that it flagged and the calls that it took."""
    flagged, calls = defaultdict(set), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for ticket, entry in enumerate(INPUTS):
            arcops.record(agent, entry["input"], tape=(tape := Path(folder, f"{ticket}.tape")))
            for name, options in SCANS.items():
                result = arcops.scan(SimulatedModel(), tape, **options)
                for flag, statuses in FLAGS.items():
                    flagged[name, flag] |= {(ticket, step.name) for step in result.steps if step.status in statuses}
                    calls[name, flag] += result.calls
    rung = open_rung(5, seed=number + 1)
    rerun = {(step.input, step.step) for step in rung.flip_set}, rung.model_calls
    return {method: (flagged[method], calls[method]) for method in calls} | {("5 whole runs", "flipped"): rerun}


def per_step_of(reference, rounds):
    """Steps counted in each round, for each step of the reference, with tickets as the independent units."""
    counted, total = Counter(ticket for steps in rounds for ticket, _ in steps), Counter(each for each, _ in reference)
    tickets = range(len(INPUTS))
    return ratio_interval([counted[each] / len(rounds) for each in tickets], [total[each] for each in tickets])


def recall(reference, rounds):
    share = per_step_of(reference, [steps & reference for steps in rounds])
    return interval(dataclasses.replace(share, high=min(1.0, share.high)))


def row(rounds, flip_set):
    flagged, calls = zip(*rounds, strict=True)
    whole = {(step.input, step.step) for step in flip_set}
    frequent = {(step.input, step.step) for step in flip_set if step.rate >= FREQUENT}
    outside = sum(len(steps - whole) for steps in flagged) / len(rounds)
    figures = recall(whole, flagged), recall(frequent, flagged), interval(per_step_of(whole, flagged))
    return [*figures, f"{outside:.1f}", f"{sum(calls) / len(rounds):,.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ladder", nargs="?", type=Path, help="what `arcops ladder --json` printed (default: run one)")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    rung = LadderResult.from_json(json.loads(args.ladder.read_bytes())).rungs[0] if args.ladder else open_rung(40, 0)
    frequent = sum(step.rate >= FREQUENT for step in rung.flip_set)
    print(
        f"{len(rung.flip_set)} of {rung.steps} steps flip in {rung.runs} runs, which took {rung.model_calls:,} calls; "
        f"{frequent} flip {FREQUENT:.0%} of the time or more. Means of {args.rounds} rounds:"
    )
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # A new process has a new order of sets.
        rounds = list(pool.map(one_round, range(args.rounds)))
    rows = [[*method, *row([each[method] for each in rounds], rung.flip_set)] for method in rounds[0]]
    header = ["method", "flagged as", "recall", "of the frequent", "flagged for each in the set", "outside it", "calls"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
